"""The walk's shortcuts change no value, and what it leaves out stays within its bounds."""

import numpy as np
import pytest

from exploitability_helpers import RandomTable, Sharp, round_of
from onze.core.options import Options
from onze_agents.best_response import keys, policy_answers, walk
from onze_agents.best_response.belief_states import (
    ESTIMATE,
    HIGH,
    LOW,
    before_the_deal,
    payoffs_for,
)
from onze_agents.best_response.policy_answers import PolicyAnswers
from onze_agents.evaluation.exploitability.leaks import find_losses
from onze_agents.rounds import round_parts

ROUNDS = [
    round_of(1, 2, 3, 4, 5, 6, 7, 9, 11),
    round_of(2, 3, 4, 4, 6, 6, 6, 7, 7, aside_face_up=False),
    round_of(1, 1, 2, 3, 5, 9, 9, 11, forced_discard="inert", empty_deck="cancelled"),
    round_of(1, 2, 4, 4, 6, 6, 6, 9, num_players=3, four_trigger="held"),
    round_of(1, 2, 3, 5, 8, 9, 11, num_players=4, reward="points"),
]


def walk_of(policy, options, **settings):
    """A walk, and the start of one part for each seat."""
    game = Options.parse(options)
    seats = range(game.num_players)
    roots = before_the_deal(game, (0,) * len(seats), round_parts(game)[len(seats) - 2].aside, seats)
    return walk.Walk(game, PolicyAnswers(policy, game), payoffs_for(game, {}), **settings), roots


def values_of(policy, options, **settings):
    walker, roots = walk_of(policy, options, **settings)
    return walker.values(roots)


@pytest.mark.parametrize("options", ROUNDS)
def test_merging_what_features_cannot_tell_apart_loses_nothing(options, monkeypatch):
    """Fails if "features" ever comes to read a part of the state that the keys leave out."""
    merged = values_of(RandomTable("features"), options)
    monkeypatch.setattr(walk, "recall_of", lambda policy: keys.EVERYTHING)
    assert merged == pytest.approx(values_of(RandomTable("features"), options), abs=1e-9)


@pytest.mark.parametrize("observation", ["features", "history"])
@pytest.mark.parametrize("options", [round_of(1, 2, 3, 4, 6, 9, 11), ROUNDS[2]])
def test_the_losses_at_all_decisions_add_up_to_the_gain(observation, options):
    policy = RandomTable(observation, zeros=0.6)
    walker, roots = walk_of(policy, options)
    gains = walker.values(roots) - values_of(policy, options, responds=False)
    losses = find_losses(walker, roots, np.ones(roots.size))
    assert not losses.is_sampled
    assert losses.by_card.sum() == pytest.approx(gains[:, ESTIMATE].mean(), abs=1e-6)


@pytest.mark.parametrize("responds", [True, False])
@pytest.mark.parametrize("options", [ROUNDS[0], ROUNDS[3], ROUNDS[4]])
def test_the_bounds_hold_however_much_is_left_out(options, responds):
    exact = values_of(Sharp(), options, responds=responds)[:, ESTIMATE]
    for threshold in (1e-4, 0.05, 0.9):
        values = values_of(Sharp(), options, responds=responds, threshold=threshold)
        assert (values[:, LOW] < exact).all()
        assert (exact < values[:, HIGH]).all()
        assert (np.diff(values) >= 0).all()


def test_the_size_of_batches_and_of_the_cache_changes_nothing(monkeypatch):
    options = round_of(1, 3, 5, 7, 9, 9, 11, num_players=3)
    whole = values_of(RandomTable("features"), options)
    monkeypatch.setattr(walk, "BATCH_SIZE", 16)
    monkeypatch.setattr(policy_answers, "TABLE_BITS", 5)
    monkeypatch.setattr(walk, "TRANSPOSITION_BITS", 5)
    assert values_of(RandomTable("features"), options) == pytest.approx(whole, abs=1e-9)
