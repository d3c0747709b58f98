"""The responder's decision problem: its belief states, and what the end of a round pays it.

A belief state is a set of positions that look the same to the responder, with their odds. A value
is three numbers: a proven lower bound, an estimate, and a proven upper bound.

The responder always sits in seat 0. Policies see every seat from their own, so another seat's
view is the same round with another first player.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from onze.core.options import Options, joined_games, take_games
from onze.engine import kernels, rules
from onze.engine.actions import ENGLAND, first_of, without_first
from onze.engine.chance import mix
from onze.engine.compiler.jit import compiled
from onze.engine.state import FINISHED, REDRAWING, REWARD_UNIT, Floats, Ints, State, States
from onze_agents.rounds import Scores

Value: TypeAlias = tuple[float, float, float]

RESPONDER = 0
LOW, ESTIMATE, HIGH = range(3)
LAST_DECISION = np.dtype(
    [("key", "u8"), ("best", "f8", 3), ("is_moot", "?")],  # moot: every action is worth the same
    align=True,
)
_SCORE_BASE = 128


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

    def first(self, count: int) -> "BeliefStates":
        """A view of the first belief states."""
        end = self.starts[count]
        return BeliefStates(
            self.games[:end], self.weights[:end], self.starts[: count + 1], self.reaches[:count]
        )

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


class Payoffs(NamedTuple):
    """The continuation values of a match, and the range of what a round's ending can be worth."""

    starts: Ints  # each start's scores as digits, the lowest for its first player; ascending
    values: Floats  # by start, its first player, and the responder's place in the order of play
    lowest: float
    highest: float
    only_wins: bool = False  # a single round pays as under reward="win", whatever its reward


def payoffs_for(
    options: Options, continuation: Mapping[Scores, ArrayLike], first_seat: int = 0
) -> Payoffs:
    """`continuation` has, for each start that can follow, a value for each place in the order.

    Where the seats play differently, it has these for each seat that may start that round, and
    `first_seat` starts the present one.
    """
    players = options.num_players
    starts = sorted(continuation, key=lambda scores: scores[::-1])
    digits = np.array(starts, np.int64).reshape(len(starts), players)
    values = np.array([continuation[scores] for scores in starts], np.float64)
    values = values.reshape(len(starts), -1 if starts else 1, players, 3)
    values = np.roll(values, -first_seat, axis=1)
    lowest, highest = -1 / (players - 1), 1.0
    if options.reward == "points":  # which pays in every round
        lowest, highest = lowest + values.min(initial=0), highest + values.max(initial=0)
    return Payoffs(digits @ _SCORE_BASE ** np.arange(players), values, lowest, highest)


@compiled
def ending_value(game: State, payoffs: Payoffs) -> Value:
    reward = game.returns[RESPONDER] * (1 / REWARD_UNIT)
    if payoffs.only_wins:
        winners = 0
        for seat in rules.seats(game):
            winners += game.winners[seat]
        reward = rules.payoff(game.players, winners, game.winners[RESPONDER]) * (1 / REWARD_UNIT)
    if game.phase == FINISHED or len(payoffs.starts) == 0:
        return reward, reward, reward
    first = rules.next_first_player(game)
    scores = 0
    for offset in range(game.players - 1, -1, -1):
        scores = scores * _SCORE_BASE + game.scores[rules.seat_after(game, first, offset)]
    start, last = 0, len(payoffs.starts) - 1
    while start < last:
        middle = (start + last) // 2
        start, last = (middle + 1, last) if payoffs.starts[middle] < scores else (start, middle)
    next_first = rules.offset_from(game, game.first, first) if payoffs.values.shape[1] > 1 else 0
    later = payoffs.values[start, next_first, rules.offset_from(game, first, RESPONDER)]
    return reward + later[LOW], reward + later[ESTIMATE], reward + later[HIGH]


@compiled
def last_decision(game: State, payoffs: Payoffs, known: States, spare: State) -> State:
    """The entry of `known` for a decision with an empty deck. Every action then ends the round."""
    actions = rules.legal_actions(game)
    cards = ((game.first * 4 + game.mover) * 16 + game.discarded) * 16 + game.drawn
    scores = 0
    for seat in rules.seats(game):
        cards = (cards * 16 + game.hand[seat]) * 2 + game.protected[seat]
        scores = scores * _SCORE_BASE + game.scores[seat]
    key = mix(mix(0, actions), cards << 28 | scores)
    entry = known[np.int64(key) & (len(known) - 1)]
    if entry.key == key:
        return entry

    entry.key, entry.is_moot = key, True
    is_first = True
    while actions:
        spare[0] = game
        rules.play(spare[0], first_of(actions))
        if spare[0].phase == REDRAWING:
            rules.deal(spare[0], ENGLAND)  # the deck's only card
        value = ending_value(spare[0], payoffs)
        for bound in range(3):
            entry.is_moot &= is_first or value[bound] == entry.best[bound]
            entry.best[bound] = value[bound] if is_first else max(value[bound], entry.best[bound])
        actions, is_first = without_first(actions), False
    return entry
