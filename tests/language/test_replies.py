"""Reading the move out of a language model's reply."""

import contextlib
import json
import re
from pathlib import Path

import numpy as np
import pytest

import onze
from bot_helpers import mask_of
from onze.core.words import move_words, player_names
from onze.rendering.scene import moments
from onze_agents import move_prompt, parse_move
from reference_game import action
from scripted_games import Table, recorded_games

GAME = Table([8, 9], [7, 3]).deal(5).game
FIVE_OR_SEVEN = mask_of(GAME)
SEVEN_OR_GUESS = mask_of(Table([8, 9], [7, 3]).deal(11).game)
PROMPT = move_prompt(GAME.observe(0, "match_history"), FIVE_OR_SEVEN)
FIVE, GUESS = "5 on Player 1", "11 on Player 1, naming 5"


def short(value):
    return value[-40:]


@pytest.mark.parametrize(
    "reply",
    [
        # A last line or sentence
        "7",
        " ITALIA. ",
        "Italia (7)",
        "7 - Italia",
        "**7 (Italia)**",
        '"7 (Italia)"',
        "```\n7 (Italia)\n```",
        "7<|im_end|>",
        "I\N{RIGHT SINGLE QUOTATION MARK}ll play the 7",
        f"{FIVE} is risky\r\n\r\n7\r\n",
        f"I won't play {FIVE}. I'll play 7.",
        f"Should I play {FIVE}? I choose card 7!",
        "The 5 is risky. 7.",
        "The 5 is risky. Given that, my move is:\n\n7 (Italia)",
        f"Answer: {FIVE}\nHmm, that loses.\n7 (Italia)",
        "1. I hold 5 and 7.\n2. The 5 is a long shot.\n7",
        "- The 5 is a long shot\n- The 7 is safe\n7 (Italia)",
        "```text\n7 (Italia)\n```",
        "So the safest move is:\n\n7 (Italia)",
        "So the safest move is:\n\n7",
        "Since I can't risk the 5, the sensible thing to do here is:\n**7 (Italia)**.",
        "I keep the 5 and put down:\n7 (Italia)",
        "The best move to avoid losing if they hold a 9 is:\n7 (Italia)",
        "### Conclusion\n7 (Italia)",
        "Weighing all this:\n```\n7 (Italia)\n```",
        "Chance that the 5 wins = 3/8\n7 (Italia)",
        "Unseen: {'1': 2}.\n7 (Italia)",
        'I count {\'1\': 2} and {"3": {"}": 1}} so far\n7 (Italia)',
        # Special tokens
        "7 (Italia)<end_of_turn>",
        "7<end_of_turn>\n<eos><pad><pad>",
        "7<turn|>",
        "7 </s>",
        "7[EOS]",
        "7[|endofturn|]",
        "7<|user|>",
        "7<\uff5cend\u2581of\u2581sentence\uff5c>",
        "<start_of_turn>model\n7<end_of_turn>",
        '{"move": "7"}<end_of_turn>',
        # A marked answer
        "The 5 is risky.\n\n**Final Answer**\n7 (Italia)",
        f"I'll play {FIVE}.\nFinal answer: 7",
        f"- {FIVE}\n- 7 (Italia)\n\n### Final Answer:\n\n7",
        "The 5 is risky. **Move:** I play 7",
        "The 5 is risky <answer>\n7\n</answer>",
        r"Therefore, the best move is $\boxed{\text{7 (Italia)}}$",
        # JSON
        '{"reason":"Playing 5 on Player 1 risks a lot","move":"7"}',
        '{"reason":"Playing 5 on Player 1 risks a lot","final_answer":"7"}',
        '{"reason":"Playing 5 on Player 1 risks a lot","best_move":"7"}',
        '{"reason":"safe","move":"7"}',
        '{"Move": 7, "reason": "Final answer: 5"}',
        '{"move": "Italia", "finalAnswer": "7", "rejected": {"move": "5"}}',
        'I could play 5.\n```json\n{\n  "move": "7 (Italia)"\n}\n```\n',
        '{"move": "5"}\nNo, that loses.\n7',
        'Unseen: {\'1\': 2}.\n{"move": "7"}',
        # After thoughts, or after the prompt
        "<|channel>thought\nRisky.\n<channel|>7 (Italia)",
        "Play 5<channel|>7<turn|>",
        "<unused94>thought\nPlay 5<unused95>7",
        "<|START_THINKING|>Play 5<|END_THINKING|><|START_RESPONSE|>7<|END_RESPONSE|>",
        "<|channel>thought\nHmm.<channel|>Thinking it over. I play 7.",
        "[THINK]Play 5[/THINK]7",
        f"<think>I'll play {FIVE}.</think>\n\n7 (Italia)",
        'Answer: 5\n{"move": "5\n</THINK>7',
        "<|channel|>analysis<|message|>Play 5.<|end|><|channel|>final<|message|>7<|return|>",
        "◁think▷Play 5.◁/think▷7",
        "<seed:think>Play 5.</seed:think>7",
        f"{PROMPT}\n7",
        f"{PROMPT} 7 (Italia)",
    ],
    ids=short,
)
def test_the_end_of_a_reply_is_its_move(reply):
    assert parse_move(reply, FIVE_OR_SEVEN) == action(7)


def test_a_repeated_prompt_may_be_followed_by_any_of_its_moves():
    assert parse_move(f"{PROMPT}\n{FIVE}", FIVE_OR_SEVEN) == action(5, on=1)


@pytest.mark.parametrize(
    "reply",
    [
        GUESS.upper(),
        "11 naming 5",
        "I play **11** on **Player 1**, naming **5**!",
        "I'll use the 11 against my opponent and guess 5.",
        "I choose to play card 11, targeting Player 1 and naming 5.",
    ],
)
def test_a_move_with_a_target_and_a_value(reply):
    assert parse_move(reply, SEVEN_OR_GUESS) == action(11, on=1, value=5)


@pytest.mark.parametrize(
    "reply",
    [
        # No move at the end
        "",
        "I cannot help with gambling.",
        "Playing 7 is safe.\nFinal answer: pass",
        "I'll play 7. No, that's wrong.",
        f"Move: {FIVE}\nOn reflection the other card is better.",
        "7\n<think>Or the 5, which is better.</think>",
        # A move that is not chosen
        "Not the 5.",
        "I won't play 7",
        "I will not play\n7",
        "I won't\nplay 7",
        "I must avoid:\n7",
        "I won't play... 7.",
        "Worst move: 5",
        "Player 1's move: 5",
        "Final answer: not 7",
        r"Not \boxed{5}",
        "~~5~~",
        "5 (no)",
        "If they hold a 3, I will play 5.",
        "I will play 5 next turn.",
        "7?",
        "Should I play 7?",
        "What do they hold? 5.",
        f"I choose 7.\n\n**Rejected option**\n{FIVE}",
        f"7 (Italia)\n\nWhy not the other move?\n{FIVE}",
        f"I play 7 instead of\n{FIVE}",
        f"If they hold a 3,\nplay {FIVE}.",
        f"Final answer: {FIVE}\n\nConfidence (1-10)\n7",
        "I'll play 7. That leaves me one card. The 5.",
        f"I must avoid:\n{FIVE}",
        f"The worst move is:\n\n{FIVE}",
        f"Player 1's best reply is:\n{FIVE}",
        f"The losing move is:\n{FIVE}",
        "My hand:\n7 (Italia)",
        "Confidence:\n7",
        "I am unsure.\n<confidence>7</confidence>",
        "<del>5</del>",
        "5 [rejected]",
        "If they hold one of {'3': 1} play 5.",
        # Cut off
        f"<|channel>thought\nThere are two options.\nPlay {FIVE}.",
        f"<|channel>thought\nI use <answer> tags.\nPlay {FIVE}.<turn|>",
        "<|START_THINKING|>Hmm. Play 5.",
        "<|channel|>analysis We hold two. Play 5.",
        "Play 5.\n<answer>",
        f"Option A:\n{FIVE}",
        f"Let me look at each:\n{FIVE}",
        "<|channel|>analysis<|message|>We hold two cards. Play 5.",
        "◁think▷Hmm. Play 5.",
        "<|begin_of_thought|>\nHmm. Play 5.",
        "<seed:think>Hmm. Play 5.",
        "I could play 5",
        f"Playing {FIVE} would show me whether",
        "Let me think. I will play 5",
        "Let me think. 5",
        "Let me think.\nThe 5",
        "Let me think.\nSo 5",
        "Let me think.\nPlaying 5",
        "I'll play 5,",
        "I'll play 5...",
        "5 on Player",
        "<think>Hmm.\nI'll play 7.",
        "<think>Hmm.</think><think>\n7",
        f"My options are:\n{FIVE}",
        f"Let me see.\n### {FIVE}",
        "4. The deck is short.\nSo it ends soon.\n5.",
        PROMPT.removesuffix("\n7 (Italia)"),
        # Two moves, or a list
        f"7<end_of_turn>\n<start_of_turn>user\nAgain.\n<start_of_turn>model\n{FIVE}",
        f"7<|user|>Again.<|assistant|>\n{FIVE}",
        f"7 (Italia)\n\nUser: Your turn again.\nAssistant: Fine.\n{FIVE}",
        PROMPT,
        PROMPT.replace("Choose your move.", ""),
        "5 7",
        "5 and 1",
        "5 or 7",
        "5 or\n7",
        "5. 7.",
        "The 5 vs. 7.",
        "5 (Italia)",
        f"{FIVE}, 7 (Italia)",
        f"{FIVE},\n7 (Italia)",
        "Move: 5\nMove: 7",
        "<answer>5</answer> or <answer>7</answer>",
        f"* {FIVE} is risky\n* 7 (Italia)",
        f"1. {FIVE} is risky\n2. 7 (Italia).",
        # JSON without one move
        '{"reason": "I will play 5."}',
        '{"move": "5", "final_answer": "7"}',
        '{"move": "5", "move": "7"}',
        '{"move": "5", "final_answer": null}',
        '{"move": "not 5"}',
        '{"move": ["5", "7"]}',
        '{"rejected": {"move": "5"}}',
        '{"rejected":\n{"move": "5"}',
        '[\n{"move": "5"}',
        '{"move": "5"}\n{"move": "7"}',
        'I will not answer {"move": "5"}',
        '{"move": "5"} would be a mistake.',
        '{"reason": "Hmm. I will play 5.',
        '{\n"move": "5"',
        "{'reason': 'Hmm. I will play 5.",
    ],
    ids=short,
)
def test_any_other_reply_is_invalid(reply):
    with pytest.raises(onze.OnzeError):
        parse_move(reply, FIVE_OR_SEVEN)


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        ("11 and 7", "does not end with one move"),
        ("I play 11.", "not complete. You can name 1, 2"),
        (f"Playing 7 is safe. Final answer: {FIVE}", "You can play 7 or 11"),
        ("11 on Player 2, naming 5", "Choose player 1"),
        ("Answer: 11 on Player 1, naming 12", "You can name 1, 2"),
        (f"{GUESS}\n11 on Player 1, naming 4", "ends with a list"),
    ],
)
def test_the_model_is_told_what_was_wrong(reply, complaint):
    with pytest.raises(onze.OnzeError, match=complaint):
        parse_move(reply, SEVEN_OR_GUESS)


def test_a_last_1_that_may_be_half_of_an_11_needs_a_full_stop_or_the_prompts_words():
    mask = np.isin(np.arange(63), [action(1, on=1), action(11, on=1, value=1)])
    for reply in ("1", "Answer: 1", "11 naming 1"):
        with pytest.raises(onze.OnzeError, match="cut off"):
            parse_move(reply, mask)
    assert parse_move("1.", mask) == parse_move("1 on Player 1", mask) == action(1, on=1)
    assert parse_move("11 naming 1.", mask) == parse_move("11 on Player 1, naming 1", mask)


def test_my_opponent_is_no_target_among_several():
    mask = np.isin(np.arange(63), [action(5, on=1), action(5, on=2)])
    with pytest.raises(onze.OnzeError, match="Choose player 1 or player 2"):
        parse_move("5 against my opponent", mask, num_players=3)


def test_reasoning_gives_no_other_move_wherever_it_is_cut_off():
    reply = (
        f"I hold 5 and 7. I could play {FIVE}. The 5 wins if they hold a 3, so 5 is tempting.\n"
        f"My options:\n1. {FIVE}: risky\n2. 7 (Italia): safe\n\nFinal answer: 7 (Italia)"
    )
    moves = set()
    for length in range(len(reply) + 1):
        with contextlib.suppress(onze.OnzeError):
            moves.add(parse_move(reply[:length], FIVE_OR_SEVEN))
    assert moves == {action(7)}


@pytest.mark.parametrize(
    "piece", ["7 5 ", "7", " ", "{ ", '{"a":', "<think>", "<answer> ", "so, ", "<a>", "{'a'} "]
)
def test_a_very_long_reply_is_read_like_a_short_one(piece):
    with pytest.raises(onze.OnzeError):
        parse_move(piece * 50_000 + "?", FIVE_OR_SEVEN)
    assert parse_move(piece * 50_000 + "</think>7", FIVE_OR_SEVEN) == action(7)


def test_every_legal_move_is_read_back_alone_and_after_reasoning():
    seen = set()
    for record in recorded_games()[::4]:
        for game in (moment.game for moment in moments(record)):
            players, legal = len(game.scores), game.legal_actions()
            words = [move_words(move, 0, player_names(players, you=0)) for move in legal]
            for move, own, other in zip(legal, words, np.roll(words, 1), strict=True):
                if (players, move) in seen:
                    continue
                seen.add((players, move))
                for reply in (
                    own,
                    f"I could play {other}.\n\n{own}",
                    f"Let me think. I will play **{own}**.",
                    f"Not {other}. Final answer: {own}",
                    json.dumps({"reason": other, "move": own}),
                ):
                    assert parse_move(reply, mask_of(game), num_players=players) == move, reply
    assert len({move for _, move in seen}) >= 60


@pytest.mark.parametrize(("reply", "mask"), [(7, SEVEN_OR_GUESS), ("7", [15]), ("7", [0] * 63)])
def test_wrong_arguments_are_refused(reply, mask):
    with pytest.raises(onze.OnzeError, match="must be"):
        parse_move(reply, mask)


def test_the_manuals_replies_are_read_as_it_says():
    page = (Path(__file__).parents[2] / "docs" / "language-models.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(.+)` \| (\d.+|invalid.+) \|$", page, re.MULTILINE)
    mask = FIVE_OR_SEVEN
    assert len(rows) == 10
    for reply, meaning in rows:
        if meaning.startswith("invalid"):
            with pytest.raises(onze.OnzeError):
                parse_move(reply, mask)
        else:
            assert move_words(parse_move(reply, mask), 0, player_names(2, you=0)) == meaning
