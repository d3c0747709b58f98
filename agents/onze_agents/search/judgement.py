"""Where a search stops, and which moves it tries. The searcher is seat 0 of its worlds."""

import math

import numpy as np

from onze.core.options import MAX_TARGET
from onze.engine.actions import CARD_OF, ENGLAND, GUESS, OFFSET_OF, VALUE_OF
from onze.engine.compiler.jit import compiled, kernel
from onze.engine.state import FINISHED, REWARD_UNIT, Floats, Ints, Masks, State, States

# Roughly how often each card, from 1 to 11, is the one that wins a round.
_WINNING_CARD = (0.02, 0.03, 0.03, 0.04, 0.04, 0.05, 0.10, 0.05, 0.18, 0.22, 0.24)
# Fits a race of even rounds: who needs one win against two has 3/4, one against three 7/8.
_STEEPNESS = 2.6


def _standings() -> Floats:
    """By points needed, a weight in proportion to the chance of winning the match."""
    wins_needed = np.zeros(MAX_TARGET + 1)
    for points in range(1, MAX_TARGET + 1):
        wins_needed[points] = 1 + sum(
            chance * wins_needed[max(points - card, 0)]
            for card, chance in enumerate(_WINNING_CARD, start=1)
        )
    return np.array([math.exp(-_STEEPNESS * math.sqrt(wins)) for wins in wins_needed])


_STANDING = _standings()


@compiled
def value_after_round(game: State) -> float:
    """Seat 0's return: the real one, or an estimate if the match is still to be won."""
    if game.phase == FINISHED or game.points_reward:
        return float(game.returns[0] / REWARD_UNIT)
    total = 0.0
    for seat in range(game.players):
        total += _STANDING[game.target_score - game.scores[seat]]
    share = _STANDING[game.target_score - game.scores[0]] / total
    return float((game.players * share - 1) / (game.players - 1))


@kernel
def values_after_round(games: States) -> Floats:
    values = np.empty(len(games))
    for index in range(len(games)):
        values[index] = value_after_round(games[index])
    return values


def worth_trying(mask: Masks, worlds: States) -> Ints:
    """The legal actions, without England and with only one of the guesses that cannot hit."""
    tried, has_sure_miss = [], False
    hands, protected = worlds["hand"], worlds["protected"][0]
    for action in np.flatnonzero(mask).tolist():
        card, target = CARD_OF[action], OFFSET_OF[action]
        is_sure_miss = card == GUESS and (
            protected[target] or VALUE_OF[action] not in hands[:, target]
        )
        if card == ENGLAND or (is_sure_miss and has_sure_miss):
            continue
        has_sure_miss = has_sure_miss or is_sure_miss
        tried.append(action)
    return np.array(tried, np.int64) if tried else np.flatnonzero(mask)
