"""The shipped values of the default game."""

import math

import numpy as np
import pytest

import onze
import onze_agents
from exploitability_helpers import EIGHT_CARDS, round_of
from onze.core.options import Options
from onze_agents.solver.match_values import match_values, seconds_to_solve
from onze_agents.solver.parts import part_tree

MATCH, ROUND = Options.parse({}), Options.parse({"episode": "round"})


def test_every_chance_is_proven_to_a_thousandth():
    values = match_values(MATCH)
    assert values.lower.shape == (211, 55)
    assert (values.lower <= values.upper + 1e-12).all()
    for scores in values.starts:
        for aside in (None, (2, 7), (11, 10)):
            lower, upper = onze_agents.winning_chance_bounds(scores, aside)
            assert onze_agents.winning_chance(scores, aside) == (lower + upper) / 2
    assert (values.upper - values.lower).max() / 4 <= 0.001


def test_when_any_win_ends_the_match_it_is_a_single_round():
    match, single = match_values(MATCH), match_values(ROUND)
    row = match.row_of((14, 14))
    assert (match.lower[row] <= single.upper[0] + 1e-12).all()
    assert (single.lower[0] <= match.upper[row] + 1e-12).all()


def test_a_point_never_hurts():
    chances = np.array(
        [[onze_agents.winning_chance((own, other)) for other in range(15)] for own in range(1, 15)]
    )
    assert np.diff(chances, axis=0).min() > -0.002
    assert np.diff(chances, axis=1).max() < 0.002


@pytest.mark.parametrize(("scores", "aside"), [((0, 0), (9, 11)), ((3, 9), (1, 11))])
def test_solving_a_part_again_gives_its_shipped_bounds(scores, aside):
    values = match_values(MATCH)
    part, goal = part_tree(MATCH, aside), values.goal(scores)
    again = part.solve(values.payoffs(scores), goal, with_strategy=False)
    assert again[:2] == pytest.approx(values.bounds(scores, aside), abs=1e-9)


@pytest.mark.slow
def test_perfect_plays_the_default_match():
    batch, perfect = onze.GameBatch(1, seed=0, observation="history"), onze_agents.load("perfect")
    step, generator = batch.reset(), np.random.default_rng(0)
    while not step.done[0]:
        probabilities = perfect(step.observations, step.masks)
        values = perfect.action_values(step.observations, step.masks).values
        assert np.nansum(probabilities * values) > np.nanmax(values) - 0.02
        step = batch.step(onze.sample_actions(probabilities, generator))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([(0, 5)], "no round starts"),
        ([(15, 3)], "no round starts"),
        ([(-1, 3)], "no round starts"),
        ([(1, 2, 3)], "no round starts"),
        ([(1.5, 2)], "must be an integer"),
        ([3], "must be a list"),
        ([(3, 9), (7, 7)], "cannot be the two"),
        ([(3, 9), (7,)], "cannot be the two"),
    ],
)
def test_what_cannot_occur_is_refused(arguments, cause):
    with pytest.raises(onze.OnzeError, match=cause):
        onze_agents.winning_chance(*arguments)


def test_values_cost_nothing_once_they_are_at_hand(empty_cache):
    small = Options.parse(round_of(1, 2, 3, 5, 7, 11))
    assert seconds_to_solve(MATCH) == seconds_to_solve(ROUND) == 0 < seconds_to_solve(small) < 10
    match_values(small)
    assert seconds_to_solve(small) == 0
    assert seconds_to_solve(Options.parse({"num_players": 3})) == math.inf


def test_values_that_missed_the_tolerance_are_refused(empty_cache, monkeypatch):
    monkeypatch.setattr("onze_agents.solver.match_values.MAX_ITERATIONS", 1)
    with pytest.raises(onze.OnzeError, match="could be solved only to"):
        onze_agents.load("perfect", **EIGHT_CARDS).round_value((0, 0))
