"""Exact returns against OpenSpiel's `policy_value`."""

import numpy as np
import pytest

from exploitability_helpers import RandomTable, round_of
from onze_agents import BySeat, Mixture, evaluate
from openspiel_helpers import load_for_walking, tabulated

pytest.importorskip("pyspiel")

from open_spiel.python.algorithms.expected_game_score import policy_value

GAMES = {
    "two": round_of(2, 2, 2, 2, 3, 3, 3),
    "three": round_of(1, 1, 1, 2, 2, 2, 2, num_players=3, reward="points"),
    "two, hidden aside": round_of(1, 1, 4, 4, 6, 6, 11, aside_face_up=False),
    "three, guesses": round_of(2, 3, 3, 5, 5, 11, 11, num_players=3),
    "four, one each": round_of(2, 2, 2, 2, 3, 3, 3, num_players=4),
}


class Table:
    def __init__(self, answers):
        self._answers = answers

    def action_probabilities(self, state):
        return dict(self._answers[state.information_state_string()])


@pytest.mark.parametrize(
    "options",
    [pytest.param(game, id=n, marks=[pytest.mark.slow] * ("," in n)) for n, game in GAMES.items()],
)
def test_each_seats_return_equals_openspiels(options):
    game = load_for_walking(**options)
    seats = game.num_players()
    members = [RandomTable("features"), RandomTable("history", 1, zeros=0.3)]
    mixture = Mixture(members, [1, 2], **options)
    policies = [mixture, BySeat([*members, mixture, mixture][:seats], **options), *members][:seats]
    tables = [Table(answers) for answers in tabulated(game, policies)]

    def returns_with_the_first_in(seat):
        return policy_value(game.new_initial_state(), list(np.roll(tables, seat)))

    theirs = np.array([returns_with_the_first_in(seat) for seat in range(seats)])
    rotated = evaluate(policies[0], policies[1:], exact=True)
    fixed = evaluate(BySeat(policies), exact=True)
    assert rotated.kind == fixed.kind == "exact"
    assert [seat.mean_return for seat in rotated.by_seat] == pytest.approx(
        theirs.diagonal(), abs=1e-6
    )
    assert [seat.mean_return for seat in fixed.by_seat] == pytest.approx(theirs[0], abs=1e-6)
    assert np.abs(theirs).max() > 0.001
