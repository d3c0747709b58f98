"""A small two-player round in sequence form, solved by SciPy. It shares no code with the solver."""

import collections

import numpy as np
from scipy import optimize, sparse

import onze


class SequenceForm:
    def __init__(self, **options):
        self.histories = 0
        # For each seat: its information states, each with its parent sequence and its own ones.
        self.states = [{}, {}]
        self._sizes = [1, 1]
        self._payoffs = collections.Counter()
        self._visit(onze.Game(**options), 1.0, (0, 0))

    def _visit(self, game, chance, sequences):
        self.histories += 1
        seat = game.actor
        if seat == onze.OVER:
            self._payoffs[sequences] += chance * game.returns[0]
        elif seat == onze.CHANCE:
            for card, odds in game.chance_outcomes():
                self._visit(_after(game, card), chance * odds, sequences)
        else:
            seen, actions = game.observe(seat, "history").tobytes(), game.legal_actions()
            if seen not in self.states[seat]:
                first = self._sizes[seat]
                self._sizes[seat] += len(actions)
                self.states[seat][seen] = sequences[seat], range(first, self._sizes[seat])
            for action, own in zip(actions, self.states[seat][seen][1], strict=True):
                later = (own, sequences[1]) if seat == 0 else (sequences[0], own)
                self._visit(_after(game, action), chance, later)

    def _constraints(self, seat):
        matrix = sparse.lil_array((1 + len(self.states[seat]), self._sizes[seat]))
        matrix[0, 0] = 1
        for row, (parent, own) in enumerate(self.states[seat].values(), start=1):
            matrix[row, parent] = -1
            matrix[row, own.start : own.stop] = 1
        return matrix.tocsr()

    def guarantee(self, seat, *, pure=False):
        """The most that a seat can be sure of, if need be without ever mixing."""
        places = tuple(np.array(list(self._payoffs)).T)
        payoffs = sparse.coo_array((list(self._payoffs.values()), places), shape=self._sizes)
        payoffs = payoffs.T if seat == 0 else -payoffs
        own, other = self._constraints(seat), self._constraints(1 - seat)
        is_plan = np.arange(own.shape[1] + other.shape[0]) < own.shape[1]
        root = np.arange(own.shape[0]) == 0
        no_values = sparse.csr_array((own.shape[0], other.shape[0]))
        result = optimize.milp(
            -1.0 * (np.arange(len(is_plan)) == own.shape[1]),
            constraints=[
                optimize.LinearConstraint(sparse.hstack([own, no_values]), root, root),
                optimize.LinearConstraint(sparse.hstack([payoffs, -other.T]), 0),
            ],
            bounds=optimize.Bounds(np.where(is_plan, 0, -np.inf), np.where(is_plan, 1, np.inf)),
            integrality=is_plan & pure,
            options={"mip_rel_gap": 0},
        )
        assert result.success
        return -result.fun


def _after(game, move):
    child = game.clone()
    child.apply(move)
    return child
