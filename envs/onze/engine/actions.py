"""The cards' names, the table of action numbers, and sets of actions as the bits of an integer."""

import numpy as np

from onze.engine.compiler.intrinsics import count_bits, lowest_bit
from onze.engine.compiler.jit import compiled
from onze.engine.state import MAX_PLAYERS, NO_CARD, VALUES, ActionSet, ValueSet

# The rules name four cards after countries. The others are named here after what they do.
DISCARD = 1
LOOK = 2
SWAP = 3
SHUFFLE = 4
COMPARE = 5
ENGLAND = 6
ITALIA = 7
LIMIT = 8
ARGENTINA = 9
FRANCE = 10
GUESS = 11

NO_TARGET = -1
_OTHERS = range(1, MAX_PLAYERS)
_VALUES = range(1, VALUES + 1)

# (card, seats after the actor, value taken back or named), in the order of the action numbers.
TABLE = (
    *((DISCARD, offset, NO_CARD) for offset in range(MAX_PLAYERS)),  # 0-3
    *((LOOK, offset, NO_CARD) for offset in _OTHERS),  # 4-6
    *((SWAP, offset, NO_CARD) for offset in _OTHERS),  # 7-9
    (SHUFFLE, NO_TARGET, NO_CARD),  # 10
    *((COMPARE, offset, NO_CARD) for offset in _OTHERS),  # 11-13
    *((card, NO_TARGET, NO_CARD) for card in (ENGLAND, ITALIA, LIMIT, ARGENTINA)),  # 14-17
    *((ARGENTINA, NO_TARGET, value) for value in _VALUES if value != ARGENTINA),  # 18-27
    (FRANCE, NO_TARGET, NO_CARD),  # 28
    *((GUESS, offset, value) for offset in _OTHERS for value in _VALUES),  # 29-61
    (NO_CARD, NO_TARGET, NO_CARD),  # 62
)
NUM_ACTIONS = len(TABLE)
WAIT = NUM_ACTIONS - 1
CARD_OF, OFFSET_OF, VALUE_OF = (np.array(column) for column in zip(*TABLE, strict=True))


def _sets_by(column: np.ndarray, keys: range) -> np.ndarray:
    return np.array([sum(1 << int(a) for a in np.flatnonzero(column == key)) for key in keys])


# Sets of actions.
WITH_CARD = _sets_by(CARD_OF, range(VALUES + 1))
WITH_VALUE = _sets_by(VALUE_OF, range(VALUES + 1))
AIMED_AT = _sets_by(OFFSET_OF, range(MAX_PLAYERS))
UNAIMED = int(_sets_by(OFFSET_OF, range(NO_TARGET, 0))[0])
# A row for each set of values, at `values >> 1`, with a 1 under each value that the set has.
MEMBERS = np.arange(2**VALUES)[:, None] >> np.arange(VALUES) & 1
_NAMING = MEMBERS @ WITH_VALUE[1:]


@compiled
def naming(values: ValueSet) -> ActionSet:
    """The actions that take back or name a value in the set."""
    return int(_NAMING[values >> 1])


@compiled
def contains(actions: ActionSet, action: int) -> bool:
    return 0 <= action < NUM_ACTIONS and (actions >> action) & 1 == 1


@compiled
def first_of(actions: ActionSet) -> int:
    return int(lowest_bit(actions))


@compiled
def without_first(actions: ActionSet) -> ActionSet:
    return actions & (actions - 1)


@compiled
def count_of(actions: ActionSet) -> int:
    return int(count_bits(actions))


@compiled
def nth_of(actions: ActionSet, place: int) -> int:
    """The action at a place, from 0: a binary search without branches."""
    action = 0
    for width in (32, 16, 8, 4, 2, 1):
        action += width * (count_of(actions & ((1 << (action + width)) - 1)) <= place)
    return action


def listed(actions: ActionSet) -> list[int]:
    return [action for action in range(NUM_ACTIONS) if (actions >> action) & 1]
