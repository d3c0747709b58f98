"""Mixtures and policies for each seat, against OpenSpiel's aggregator, NashConv and values."""

import numpy as np
import pytest

import onze_agents
from exploitability_helpers import RandomTable, round_of
from onze_agents import BySeat, Mixture
from openspiel_helpers import load_for_walking, tabulated

pytest.importorskip("pyspiel")

from open_spiel.python.algorithms import (
    exploitability,
    policy_aggregator,
)

# In each, a seat can choose twice, so that its first move tells something about its member.
GAMES = {
    "two": round_of(2, 2, 2, 2, 3, 3, 3),
    "three": round_of(1, 1, 1, 2, 2, 2, 2, num_players=3),
    "two, hidden aside": round_of(1, 1, 4, 4, 6, 6, 9, aside_face_up=False, reward="points"),
}
CASES = [
    pytest.param(options, id=name, marks=[pytest.mark.slow] * ("," in name))
    for name, options in GAMES.items()
]


class Tabled:
    def __init__(self, table):
        self.table = {name: dict(answer) for name, answer in table.items()}

    def action_probabilities(self, state, player_id=None):
        return self.table[state.information_state_string()]


def assert_same_figures(game, theirs, ours):
    gains = exploitability.nash_conv(game, theirs, return_only_nash_conv=False)
    result = onze_agents.exploitability(ours, progress=False)
    assert result.kind == "exact"
    assert result.value * game.num_players() == pytest.approx(gains.nash_conv, abs=1e-6)
    assert result.by_seat == pytest.approx(gains.player_improvements, abs=1e-6)


@pytest.mark.parametrize("options", CASES)
def test_a_mixture_for_each_seat_equals_openspiels_aggregate(options):
    game = load_for_walking(**options)
    seats = list(range(game.num_players()))
    members = [RandomTable("features"), RandomTable("history", 1), RandomTable("features", 2, 0.5)]
    weights = np.random.default_rng(0).dirichlet([2, 2, 2], len(seats))
    tables = [Tabled(table) for table in tabulated(game, members)]
    theirs = policy_aggregator.PolicyAggregator(game).aggregate(
        seats, [tables] * len(seats), weights.tolist()
    )
    mixtures = [Mixture(members, own, **options) for own in weights]
    # The last seat's is the same mixture, nested.
    inner = Mixture(members[1:], weights[-1, 1:], **options)
    mixtures[-1] = Mixture([members[0], inner], [weights[-1, 0], weights[-1, 1:].sum()])
    profile = BySeat(mixtures)

    (ours,) = tabulated(game, [profile])
    differences_from_mean = []
    for own, table in zip(weights, theirs.policy, strict=True):
        for name, answer in table.items():
            assert dict(ours[name]) == pytest.approx(answer, abs=1e-6)
            first = min(answer)
            mean = own @ [member.table[name][first] for member in tables]
            differences_from_mean.append(abs(mean - answer[first]))
    assert max(differences_from_mean) > 0.1
    assert_same_figures(game, theirs, profile)


@pytest.mark.parametrize("options", CASES)
def test_independent_learners_have_openspiels_nash_conv(options):
    game = load_for_walking(**options)
    members = [RandomTable("features", seat) for seat in range(game.num_players())]
    tables = list(tabulated(game, members))
    joint = {name: tables[int(name.split()[1])][name] for name in tables[0]}  # "seat 0 ..."
    assert_same_figures(game, Tabled(joint), BySeat(members, **options))
