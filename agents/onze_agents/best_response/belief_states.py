"""What the responder can believe: sets of positions that look the same to it, with their odds.

The responder always sits in seat 0. Policies see every seat from their own, so another seat's
view is the same round with another first player.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onze.core.options import Options, joined_games, take_games
from onze.engine import kernels
from onze.engine.state import Floats, Ints, States
from onze_agents.best_response.rounds import Scores

RESPONDER = 0


class BeliefStates(NamedTuple):
    """The positions of each belief state lie next to each other."""

    games: States
    weights: Floats  # by position; those of one belief state sum to 1
    starts: Ints  # each belief state's first position, and then the number of positions
    reaches: Floats  # by belief state: the policy's reach probability of its likeliest position

    @property
    def size(self) -> int:
        return len(self.reaches)

    def take(self, indices: Ints) -> "BeliefStates":
        """A copy of some of the belief states."""
        sizes = np.diff(self.starts)[indices]
        starts = np.append(0, np.cumsum(sizes))
        rows = np.arange(starts[-1]) + np.repeat(self.starts[indices] - starts[:-1], sizes)
        games = take_games(self.games, rows)
        return BeliefStates(games, self.weights[rows], starts, self.reaches[indices])

    def likeliest(self, index: int) -> int:
        """The row of a belief state's likeliest position."""
        start, stop = self.starts[index : index + 2]
        return int(start + self.weights[start:stop].argmax())


def belief_states(worlds: Sequence[tuple[States, Floats]]) -> BeliefStates:
    """A belief state for each set of games, whose weights need not sum to 1."""
    kept = [(take_games(games, weights > 0), weights[weights > 0]) for games, weights in worlds]
    return BeliefStates(
        joined_games(*(games for games, _ in kept)),
        np.concatenate([weights / weights.sum() for _, weights in kept]),
        np.cumsum([0] + [len(games) for games, _ in kept]),
        np.ones(len(kept)),
    )


def joined_states(batches: Sequence[BeliefStates]) -> BeliefStates:
    return BeliefStates(
        joined_games(*(batch.games for batch in batches)),
        np.concatenate([batch.weights for batch in batches]),
        np.append(0, np.cumsum(np.concatenate([np.diff(batch.starts) for batch in batches]))),
        np.concatenate([batch.reaches for batch in batches]),
    )


def before_the_deal(
    options: Options, scores: Scores, aside: Sequence[int], seats: Sequence[int]
) -> BeliefStates:
    """A round's start, for each of the responder's places in the order of play."""
    games = options.new_games(len(seats))
    for row, seat in enumerate(seats):
        first = -seat % options.num_players
        games["first"][row] = games["turn"][row] = games["mover"][row] = first
        games["scores"][row, : len(scores)] = np.roll(scores, first)
        for card in aside:
            kernels.deal(games[row:], card)
    return BeliefStates(games, np.ones(len(seats)), np.arange(len(seats) + 1), np.ones(len(seats)))
