"""`review` and `onze review`."""

import collections
import json

import numpy as np
import pytest

import onze
from bot_helpers import answer, deck_of
from onze_agents import load
from onze_agents.cli import main
from onze_agents.interactive.advice import MoveValues
from onze_agents.interactive.reviews import mark_for, review
from reference_game import action

ROUND = {"episode": "round", "deck": deck_of(2, 5, 6, 7, 10, 11)}
# Seat 0 throws a sure win away on a guess that cannot hit, and seat 1 then wins with its 6.
THROWN_AWAY = {
    "options": ROUND,
    "cards": [2, 7, 5, 6, 11, 10],
    "actions": [action(11, on=1, value=2), action(10)],
}


def next_cards(game):
    """The chance outcomes, with the two cards aside in ascending order only."""
    outcomes, taken = game.chance_outcomes(), game.record()["cards"]
    if len(taken) == 1:
        return [(card, 2 * chance) for card, chance in outcomes if card > taken[0]]
    return outcomes


def endings(game, players, probability=1.0):
    """Every way that the game can end, with its probability."""
    if game.actor == onze.OVER:
        yield game, probability
        return
    if game.actor == onze.CHANCE:
        branches = next_cards(game)
    else:
        odds = answer(players[game.actor], game).astype(float)
        branches = [(move, odds[move] / odds.sum()) for move in np.flatnonzero(odds)]
    for choice, chance in branches:
        yield from endings(after(game, choice), players, probability * chance)


def best_response_value(worlds, seat, opponent):
    """The seat's best summed return over (game, probability) pairs that it cannot tell apart."""
    total, decisions, waiting = 0.0, collections.defaultdict(list), list(worlds)
    while waiting:
        game, probability = waiting.pop()
        if game.actor == onze.OVER:
            total += probability * game.returns[seat]
        elif game.actor == seat:
            decisions[game.observe(seat, "history").tobytes()].append((game, probability))
        else:
            is_chance = game.actor == onze.CHANCE
            branches = next_cards(game) if is_chance else enumerate(answer(opponent, game))
            waiting += [(after(game, step), probability * odds) for step, odds in branches if odds]
    for alike in decisions.values():
        total += max(
            best_response_value([(after(game, move), p) for game, p in alike], seat, opponent)
            for move in alike[0][0].legal_actions()
        )
    return total


def after(game, step):
    child = game.clone()
    child.apply(step)
    return child


def expected_summary(options, seat, name):
    """The means of a seat's figures over every game that a policy can play against `perfect`."""
    players = [load("perfect", **options)] * 2
    players[seat] = load(name, **options)
    means = collections.Counter()
    for game, probability in endings(onze.Game(**options), players):
        summary = review(game).seats[seat]
        for figure in ("total_loss", "result", "value", "result_without_luck"):
            means[figure] += probability * getattr(summary, figure)
    return means


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cards", "reward", "seat", "name"),
    [
        ((2, 3, 5, 7, 9, 10), "win", 0, "greedy"),
        ((1, 3, 5, 6, 9, 11), "points", 1, "random"),
    ],
)
def test_expected_losses_against_perfect_are_the_value_minus_the_result(cards, reward, seat, name):
    options = {"episode": "round", "deck": deck_of(*cards), "reward": reward}
    means = expected_summary(options, seat, name)
    best = best_response_value([(onze.Game(**options), 1.0)], seat, load("perfect", **options))
    best = best if reward == "points" else (best + 1) / 2
    assert means["total_loss"] > 0.02
    assert means["total_loss"] == pytest.approx(best - means["result"], abs=1e-4)
    assert means["value"] == pytest.approx(best, abs=0.002)
    assert means["result_without_luck"] == pytest.approx(means["result"], abs=0.002)


@pytest.mark.slow
@pytest.mark.parametrize("reward", ["win", "points"])
def test_in_a_match_the_result_without_luck_has_the_results_mean_and_less_spread(reward):
    options = {"deck": deck_of(2, 3, 5, 7, 10, 11), "target_score": 12, "reward": reward}
    players, dice = [load("perfect", **options), load("random")], np.random.default_rng(0)
    results, without_luck = [], []
    for _ in range(150):
        game = onze.Game(**options)
        while game.actor != onze.OVER:
            if game.actor == onze.CHANCE:
                game.apply(dice.choice([card for card, _ in game.chance_outcomes()]))
            else:
                game.apply(onze.sample_actions(answer(players[game.actor], game)[None], dice)[0])
        perfect, weak = review(game).seats
        assert perfect.result + weak.result == pytest.approx(1 if reward == "win" else 0)
        results.append(weak.result)
        without_luck.append(weak.result_without_luck)
    luck = np.subtract(results, without_luck)
    assert abs(luck.mean()) < 3 * luck.std() / np.sqrt(len(luck))
    assert np.std(without_luck) < np.std(results)


def test_a_blunder_is_found_and_counted():
    graded = review(THROWN_AWAY)
    blunder, reply = graded.moves
    assert (blunder.loss, blunder.mark) == (pytest.approx(1), "blunder")
    assert (reply.loss, reply.mark) == (0, None)
    first, second = graded.seats
    assert (first.decisions, first.error_rate, first.result) == (1, pytest.approx(1), 0)
    assert first.result_without_luck == pytest.approx(first.value - 1)
    assert first.result_without_luck + second.result_without_luck == pytest.approx(1)


def test_a_grade_that_rests_on_a_slip_is_flagged():
    options = ROUND | {"deck": deck_of(2, 3, 5, 6, 7, 10, 11)}
    actions = [action(11, on=1, value=2), action(5, on=1)]
    graded = review({"options": options, "cards": [2, 7, 10, 5, 11, 3], "actions": actions})
    assert [move.after_slip for move in graded.moves] == [False, True]
    assert "%* 5 on Player 0" in str(graded)
    assert "* After another seat's slip" in str(graded)


def test_forced_moves_do_not_count_towards_the_error_rate():
    graded = review({"options": ROUND, "cards": [2, 5, 7, 6, 10], "actions": [action(10)]})
    assert graded.moves[0].forced
    assert (graded.seats[0].decisions, graded.seats[0].error_rate) == (0, None)
    assert graded.seats[0].result is None
    assert "stops before the end" in str(graded)


def test_a_random_move_after_invalid_replies_is_no_mistake_of_the_model():
    graded = review(THROWN_AWAY | {"invalid_replies": [1]})
    first = graded.seats[0]
    assert graded.moves[0].mark is None
    assert (first.decisions, first.invalid_replies, first.error_rate) == (0, 1, None)
    assert first.total_loss == pytest.approx(1)
    assert review(THROWN_AWAY | {"invalid_replies": None}) == review(THROWN_AWAY)


def test_a_forfeited_game_has_grades_and_no_result():
    graded = review(THROWN_AWAY | {"actions": THROWN_AWAY["actions"][:1], "forfeit": 0})
    assert (graded.forfeited_by, graded.seats[1].result, len(graded.moves)) == (1, None, 1)
    assert "Player 1 then forfeited" in str(graded)


def test_a_record_that_starts_in_the_middle_of_a_match_starts_from_that_value():
    options = {"deck": ROUND["deck"], "target_score": 12}
    start = {"scores": [5, 7], "first_player": 1}
    record = {"version": 2, "options": options, "start": start, "cards": [2, 7, 6, 11, 5]}
    graded = review(record | {"actions": [action(6)]})
    value = load("perfect", **options).round_value((7, 5))
    assert graded.seats[1].value == pytest.approx((value + 1) / 2)
    assert graded.seats[1].value > 0.5


def test_a_review_by_search_is_labelled_and_leaves_the_luck_in():
    graded = review(THROWN_AWAY, method="search")
    assert (graded.method, graded.moves[0].mark) == ("search", "blunder")
    assert (graded.seats[0].result, graded.seats[0].result_without_luck) == (0, None)
    assert "estimates" in str(graded)


@pytest.mark.parametrize(
    ("loss", "mark"), [(0.019, None), (0.021, "inaccuracy"), (0.051, "mistake"), (0.11, "blunder")]
)
def test_marks_have_fixed_thresholds(loss, mark):
    assert mark_for(MoveValues({0: 0.5, 1: 0.5 - loss}, {}, "chance"), 1) == mark
    assert mark_for(MoveValues({0: 0.5, 1: 0.5 - 2 * loss}, {}, "return"), 1) == mark
    unsure = {1: (0.0, 2 * loss)}
    assert (
        mark_for(MoveValues({0: 0.5, 1: 0.5 - loss}, {}, "chance", False, unsure, unsure), 1)
        is None
    )


def test_the_command_prints_the_review_with_names_as_text(tmp_path, capsys):
    record = THROWN_AWAY | {"players": ["a\x1b[2J", "b"]}
    (tmp_path / "game.json").write_text(json.dumps(record))
    assert main(["review", str(tmp_path / "game.json"), "--seat", "0"]) == 0
    output = capsys.readouterr().out
    assert output == f"Game 1 of 1\n{review(record).text(seat=0)}\n"
    assert "blunder: loses 100.0%" in output
    assert "best  100.0%  5 on Player 1" in output
    assert "Player 0 (a\\x1b[2J)" in output
    assert "(b)" not in output
