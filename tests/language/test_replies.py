"""Reading the move out of a language model's reply."""

import re
from pathlib import Path

import numpy as np
import pytest

import onze
from bot_helpers import mask_of
from onze.core.words import move_words, player_names
from onze.rendering.scene import moments
from onze_agents.language.replies import parse_move
from reference_game import action
from scripted_games import Table, recorded_games

SEVEN, FIVE = action(7), action(11, on=1, value=5)
SEVEN_OR_GUESS = mask_of(Table([8, 9], [7, 3]).deal(11).game)
GUESS = "11 on Player 1, naming 5"


@pytest.mark.parametrize(
    "reply",
    [
        "7",
        " ITALIA. ",
        "Italia (7)",
        "7 - Italia",
        "**7 (Italia)**",
        "`7`",
        '"7 (Italia)"',
        "```\n7 (Italia)\n```",
        "- 7 (Italia)",
        "1. 7 (Italia)",
        "> 7<|im_end|>",
        "\N{FULLWIDTH DIGIT SEVEN}",
        "I\N{RIGHT SINGLE QUOTATION MARK}ll play the seven.",
        "Play card 7 on myself",
        "7. It protects me for 1 turn.",
        "7 (Italia) \N{EM DASH} it keeps me safe",
        '{"reason": "11 is a high card", "move": "7 (Italia)"}',
        "<answer>7</answer>",
        r"The best is $\boxed{\text{7 (Italia)}}$",
        f"<think>I'll play {GUESS}.</think>\n\n7 (Italia)",
        f"I'll play {GUESS}.\nAnswer: 11\n</THINK>7",
        f"7 (Italia)\n<reasoning>Or I play {GUESS}.</reasoning>",
        f"I hold 7 and 11. I could play {GUESS}, but it is a 1 in 7 chance. So 7.",
        f"I won't play {GUESS}. I'll play 7.",
        f"I'll play 7, not {GUESS}.",
        f"I will play 7 rather than {GUESS}.",
        f"Instead of {GUESS} I choose 7",
        f"Playing {GUESS} is too risky, so I'll go with **Italia**.",
        f"{GUESS}? No. 7 is better.",
        f"I'll play {GUESS}. Wait, no. Let me play 7 instead.",
        f"Move: {GUESS}\nActually, that gives up my best card. I'll play 7.",
        f"~~{GUESS}~~ 7",
        f"7 (Italia)\n\nIf I play {GUESS}, I lose my best card.",
        f"Move: 7\nReason: I will play {GUESS} when I know more.",
        f"I play 7 now, and I will play {GUESS} next turn.",
        f"I will play 7.\n\n**7 (Italia)**\nSafe.\n**{GUESS}**\nA long shot.",
        f"### Options\n1. **7 (Italia)**: safe\n2. **{GUESS}**: 14%\n\n### Final Answer:\n\n7",
        f"The options:\n7 (Italia)\n{GUESS}\nThe first is safer.\n7 (Italia)",
        f"Player 1 played {GUESS} last round. My best move is 7.",
        f"I want to play {GUESS}, but that gives up my best card. Instead, 7.",
        f"Answer: {GUESS}\nHmm, that loses.\n7 (Italia)",
        "Move: 7\nMy reasons:\n1. It is safe.\n2.",
        "1. I hold 7 and 11.\n2. A guess is a long shot.\n7. It protects me.",
        "After considering all the options I choose 7.",
        "I don't know their card and I'll play 7",
    ],
)
def test_a_reply_that_settles_on_a_plain_card(reply):
    assert parse_move(reply, SEVEN_OR_GUESS) == SEVEN


@pytest.mark.parametrize(
    "reply",
    [
        GUESS,
        GUESS.upper(),
        "11 1 5",
        "Card: 11\nTarget: Player 1\nGuess: 5",
        "11 naming 5",
        "I play **11** on **Player 1**, naming **5**!",
        "I'll use the 11 against my opponent and guess 5.",
        "I choose to play card 11, targeting Player 1 and naming the five.",
        "Play 11 and guess that Player 1 has a 5",
        "I play 11, naming 5 for Player 1",
        '{\n  "card": 11,\n  "target": 1,\n  "guess": 5\n}',
        f"7 (Italia) would protect me, but I saw their card.\r\n\r\n{GUESS}",
        f"{GUESS}\nI play the 11 because I saw a 5.",
        f"I'll play 7. Actually, 7 is a mistake. {GUESS} wins.",
        f"I'll play {GUESS}, not 11 on Player 1, naming 6 (England).",
        f"I'll play {GUESS} and keep my 7.",
        "I'll play 11 naming England. Hmm, on second thought I'll play 11 naming 5.",
    ],
)
def test_a_reply_that_settles_on_a_guess(reply):
    assert parse_move(reply, SEVEN_OR_GUESS) == FIVE


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        ("", "names no move"),
        ("I cannot help with gambling.", "names no move"),
        ("You hold 7 (Italia) and 11. The deck has 6 cards.", "names no move"),
        ("<think>I'll play 7. But then", "names no move"),
        ("7 cards are left, and 7, 11 are mine.", "names no move"),
        ("I should not play 7.", "names no move"),
        ("I'll play 7. No, that's wrong.", "names no move"),
        ("I will play 7 or 11.", "names no move"),
        (f"7 (Italia)\n{GUESS}", "several moves"),
        (f"{GUESS}\n11 on Player 1, naming 6", "several moves"),
        ("I play 11.", "not complete. You can name 1, 2"),
        ("Playing 7 is safe. Final answer: 5 on Player 1", "You can play 7 or 11"),
        ("11 on Player 2, naming 5", "Choose player 1"),
        ("Answer: 11 on Player 1, naming 12", "You can name 1, 2"),
        ("7 11 " * 200, "no move|several"),
    ],
    ids=lambda value: value[:30],
)
def test_a_reply_in_doubt_is_refused_with_the_reason(reply, complaint):
    with pytest.raises(onze.OnzeError, match=complaint):
        parse_move(reply, SEVEN_OR_GUESS)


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
                for reply in (own, f"I could play {other}.\n\n**{own}**", f"So I'll play {own}."):
                    assert parse_move(reply, mask_of(game), num_players=players) == move, reply
    assert len({move for _, move in seen}) >= 60


@pytest.mark.parametrize(("reply", "mask"), [(7, SEVEN_OR_GUESS), ("7", [15]), ("7", [0] * 63)])
def test_wrong_arguments_are_refused(reply, mask):
    with pytest.raises(onze.OnzeError, match="must be"):
        parse_move(reply, mask)


def test_the_manuals_replies_are_read_as_it_says():
    page = (Path(__file__).parents[2] / "docs" / "language-models.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(.+)` \| (\d.+|invalid.+) \|$", page, re.MULTILINE)
    mask = mask_of(Table([8, 9], [7, 3]).deal(5).game)
    assert len(rows) == 6
    for reply, meaning in rows:
        if meaning.startswith("invalid"):
            with pytest.raises(onze.OnzeError):
                parse_move(reply, mask)
        else:
            assert move_words(parse_move(reply, mask), 0, player_names(2, you=0)) == meaning
