"""The two simplest baselines, and what every compiled script shares."""

from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from onze.core.options import GameOptions, Options
from onze.core.policy import checked_rows
from onze.engine import features
from onze.engine.actions import (
    ARGENTINA,
    CARD_OF,
    ENGLAND,
    GUESS,
    NUM_ACTIONS,
    OFFSET_OF,
    SWAP,
    VALUE_OF,
    first_of,
    without_first,
)
from onze.engine.compiler.intrinsics import larger, read_actions, smaller
from onze.engine.compiler.jit import compiled, kernel
from onze.engine.state import NO_CARD, VALUES, Floats, Masks


@compiled
def card_kept(row: Floats, played: int) -> int:
    """The card that playing another leaves in a "features" row's hand."""
    total = 0.0
    for value in range(VALUES):
        total += (value + 1) * (row[features.HAND + value] + row[features.FORCED_DISCARD + value])
    return smaller(larger(int(total) - played, NO_CARD), VALUES)


class RandomPolicy:
    """Uniform over the legal actions."""

    observation = "features"
    rows_are_independent = True

    def __init__(self, **options: Unpack[GameOptions]) -> None:
        Options.parse(options)

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        return _uniform_rows(checked_rows(observations, masks, features.SIZE)[1])


@kernel
def _uniform_rows(masks: Masks) -> Floats:
    answers = np.zeros(masks.shape)
    for index in range(len(masks)):
        count = 0
        for action in range(NUM_ACTIONS):
            count += masks[index, action]
        share = 1 / max(count, 1)
        for action in range(NUM_ACTIONS):
            answers[index, action] = share * masks[index, action]
    return answers


class GreedyPolicy:
    """Keeps the highest card that it can without going out, and remembers nothing."""

    observation = "features"
    rows_are_independent = True

    def __init__(self, **options: Unpack[GameOptions]) -> None:
        Options.parse(options)

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        return _greedy_rows(*checked_rows(observations, masks, features.SIZE))


@compiled
def _greedy_rank(row: Floats, action: int) -> float:
    card, target = CARD_OF[action], OFFSET_OF[action]
    if card == ENGLAND or target == 0:
        return -1.0
    blocked = target > 0 and row[features.PROTECTED + target] > 0
    if card == SWAP and not blocked:
        return 0.0  # the card would go to the target
    kept = card_kept(row, card)
    if card == ARGENTINA and VALUE_OF[action] != NO_CARD:
        kept = VALUE_OF[action]
    # England is the likeliest guess, since nobody gets rid of it.
    names_england = card == GUESS and VALUE_OF[action] == ENGLAND and kept != ENGLAND
    return float(kept - 0.5 * blocked + 0.25 * names_england)


@kernel
def _greedy_rows(observations: Floats, masks: Masks) -> Floats:
    answers = np.zeros(masks.shape, np.float32)
    for index in range(len(masks)):
        legal = read_actions(masks[index])
        best, best_rank = -1, -np.inf
        while legal:
            rank = _greedy_rank(observations[index], first_of(legal))
            if rank > best_rank:
                best, best_rank = first_of(legal), rank
            legal = without_first(legal)
        if best >= 0:
            answers[index, best] = 1
    return answers
