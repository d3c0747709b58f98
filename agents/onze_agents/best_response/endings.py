"""What the end of a round is worth to the responder, and its last decision.

A value is three numbers: a proven lower bound, the best guess, and a proven upper bound.
"""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from onze.core.options import Options
from onze.engine import rules
from onze.engine.actions import ENGLAND, first_of, without_first
from onze.engine.chance import mix
from onze.engine.compiler.jit import compiled
from onze.engine.state import FINISHED, REDRAWING, REWARD_UNIT, Floats, Ints, State, States
from onze_agents.best_response.belief_states import RESPONDER
from onze_agents.best_response.rounds import Scores

Value: TypeAlias = tuple[float, float, float]

LOW, GUESS, HIGH = range(3)
LAST_DECISION = np.dtype(
    [("key", "u8"), ("best", "f8", 3), ("is_moot", "?")],  # moot: every action is worth the same
    align=True,
)
_SCORE_BASE = 128


class Payoffs(NamedTuple):
    """The continuation values of a match, and the range of what a round's ending can be worth."""

    starts: Ints  # each start's scores as digits, the lowest for its first player; ascending
    values: Floats  # by start and the responder's place in the order of play
    lowest: float
    highest: float


def payoffs_for(options: Options, continuation: Mapping[Scores, ArrayLike]) -> Payoffs:
    """`continuation` has, for each start that can follow, a value for each place in the order."""
    players = options.num_players
    starts = sorted(continuation, key=lambda scores: scores[::-1])
    digits = np.array(starts, np.int64).reshape(len(starts), players)
    values = np.array([continuation[scores] for scores in starts], np.float64)
    values = values.reshape(len(starts), players, 3)
    lowest, highest = -1 / (players - 1), 1.0
    if options.reward == "points":  # which pays in every round
        lowest, highest = lowest + values.min(initial=0), highest + values.max(initial=0)
    return Payoffs(digits @ _SCORE_BASE ** np.arange(players), values, lowest, highest)


@compiled
def ending_value(game: State, payoffs: Payoffs) -> Value:
    reward = game.returns[RESPONDER] * (1 / REWARD_UNIT)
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
    later = payoffs.values[start, rules.offset_from(game, first, RESPONDER)]
    return reward + later[LOW], reward + later[GUESS], reward + later[HIGH]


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
