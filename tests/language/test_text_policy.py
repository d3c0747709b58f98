"""`TextPolicy` and its prompt."""

import threading

import numpy as np
import pytest

import onze
import onze_agents
from bot_helpers import OPTION_SETS, deck_of, mask_of, position, random_steps
from onze_agents import TextPolicy, move_prompt, parse_move
from reference_game import action

SMALL = {"episode": "round", "deck": deck_of(2, 5, 6, 7, 10, 11)}


def last_line(prompt):
    return prompt.splitlines()[-1]


def mute(prompt):
    return "I am only a language model."


def never(prompt):
    raise AssertionError("a call was made")


def prompt_at(game):
    return move_prompt(game.observe(game.actor, "match_history"), mask_of(game), **game.options)


def decisions(count=16, **options):
    *_, (_, step) = random_steps(4, count, observation="match_history", **options)
    return step.observations, step.masks


def choices_in(masks):
    return int((masks.sum(axis=1) > 1).sum())


@pytest.mark.parametrize("options", OPTION_SETS)
def test_the_prompt_ends_with_the_legal_moves_and_each_is_a_valid_reply(options):
    for row, mask in zip(*decisions(6, **options), strict=True):
        prompt = move_prompt(row, mask, **options)
        ask, *moves = prompt.splitlines()[-1 - mask.sum() :]
        assert prompt.isascii()
        assert ask.endswith(":")
        assert [parse_move(move, mask, **options) for move in moves] == np.flatnonzero(
            mask
        ).tolist()


@pytest.mark.parametrize(
    "change",
    [
        {"target_score": 20},
        {"episode": "round"},
        {"reward": "points"},
        {"aside_face_up": False},
        {"four_trigger": "held"},
        {"forced_discard": "inert"},
        {"empty_deck": "cancelled"},
        {"deck": [2] + [1] * 10},
    ],
    ids=str,
)
def test_the_rules_follow_every_option(change):
    default, changed = (prompt_at(position(2, 3, 5, 9, 7, **given)) for given in ({}, change))
    assert default.split("What you have seen")[0] != changed.split("What you have seen")[0]


def test_the_prompt_tells_earlier_rounds_and_what_a_2_showed():
    first_round = (2, 3, 5, 9, 11, action(11, on=1, value=9))
    second_round = (3, 4, 2, 10, 5, action(2, on=1), 7, action(10), 9)
    prompt = prompt_at(position(*first_round, *second_round))
    assert "You won round 1 as the last one left, holding 5." in prompt
    assert "You saw that Player 1 held 10 (France)." in prompt


def test_the_prompt_has_no_card_that_the_seat_has_not_seen():
    one, other = (
        position(*aside, hidden, 9, 7, action(7), 5, aside_face_up=False)
        for aside, hidden in [((2, 3), 4), ((11, 8), 1)]
    )
    assert prompt_at(one) == prompt_at(other)


def test_it_plays_the_move_that_the_reply_names():
    rows, masks = decisions()
    policy = TextPolicy(
        lambda prompt: f"<think>7?</think> I'll play **{last_line(prompt).upper()}**"
    )
    assert policy(rows, masks).argmax(axis=1).tolist() == [np.flatnonzero(m)[-1] for m in masks]
    assert (policy.prompts_sent, policy.invalid_replies) == (choices_in(masks), 0)


def test_a_forced_move_costs_no_call():
    game = position(2, 3, 7, 9, 10)
    answer = TextPolicy(never)(game.observe(0, "match_history")[None], mask_of(game)[None])
    assert answer[0, action(10)] == 1


def test_it_asks_once_more_and_says_what_was_wrong():
    game, prompts = position(2, 3, 5, 9, 7), []

    def second_time_lucky(prompt):
        prompts.append(prompt)
        return "I play 11." if len(prompts) == 1 else "italia"

    policy = TextPolicy(second_time_lucky)
    assert policy(game.observe(0, "match_history")[None], mask_of(game)[None])[0, action(7)] == 1
    assert (prompts[0], policy.invalid_replies) == (prompt_at(game), 0)
    assert "could not be used. You can play 5 or 7." in prompts[1]
    assert prompts[1].splitlines()[-3:] == prompts[0].splitlines()[-3:]


@pytest.mark.parametrize("reply", [mute, lambda prompt: None])
def test_after_two_invalid_replies_it_makes_a_seeded_random_move_and_counts_it(reply):
    rows, masks = decisions(32)
    policy = TextPolicy(reply)
    answers = policy(rows, masks)
    assert (answers * masks).sum(axis=1).tolist() == [1] * len(rows)
    assert (policy.invalid_replies, policy.prompts_sent) == (
        choices_in(masks),
        2 * choices_in(masks),
    )
    assert np.array_equal(policy.last_invalid, masks.sum(axis=1) > 1)
    assert np.array_equal(TextPolicy(reply)(rows[:7:-1], masks[:7:-1]), answers[:7:-1])
    assert not np.array_equal(TextPolicy(reply, seed=1)(rows, masks), answers)


def test_prompts_go_in_batches():
    rows, masks = decisions()
    sizes = []

    def replies(prompts):
        sizes.append(len(prompts))
        return [last_line(prompt) for prompt in prompts]

    answers = TextPolicy(replies, batch_size=5)(rows, masks)
    assert np.array_equal(answers, TextPolicy(last_line)(rows, masks))
    assert (set(sizes[:-1]), sum(sizes)) == ({5}, choices_in(masks))


def test_calls_run_side_by_side():
    rows, masks = decisions()
    open_rows = np.flatnonzero(masks.sum(axis=1) > 1)[:8]
    all_four = threading.Barrier(4, timeout=60)

    def reply(prompt):
        all_four.wait()
        return last_line(prompt)

    view = rows[open_rows], masks[open_rows]
    assert np.array_equal(TextPolicy(reply, threads=4)(*view), TextPolicy(last_line)(*view))


@pytest.mark.parametrize("threads", [1, 2])
def test_a_failed_call_is_no_move(threads):
    policy = TextPolicy(never, threads=threads)
    with pytest.raises(AssertionError, match="a call was made"):
        policy(*decisions())
    assert policy.invalid_replies == 0


@pytest.mark.parametrize(
    ("reply", "arguments", "message"),
    [
        ("gpt", {}, "reply must be a function"),
        (lambda prompt: {"content": "7"}, {}, "as a str"),
        (lambda prompts: ["7"], {"batch_size": 4}, "one reply for each"),
        (last_line, {"threads": 0}, "threads must be"),
        (last_line, {"num_player": 3}, "did you mean 'num_players'"),
    ],
)
def test_a_wrong_argument_or_kind_of_reply_is_refused(reply, arguments, message):
    with pytest.raises(onze.OnzeError, match=message):
        TextPolicy(reply, **arguments)(*decisions())


def test_a_win_rate_counts_the_invalid_replies_apart():
    policy = TextPolicy(mute, **SMALL)
    result = onze_agents.evaluate(policy, "random", games=20)
    assert result.invalid_replies == policy.invalid_replies > 0
    assert policy.prompts_sent == 2 * policy.invalid_replies <= 2 * 20  # one move in each game


def test_exploitability_refuses_it_without_a_call():
    with pytest.raises(onze.OnzeError, match="cost"):
        onze_agents.exploitability(TextPolicy(never, **SMALL))
