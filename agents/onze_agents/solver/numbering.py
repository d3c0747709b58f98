"""Numbering and grouping for compiled code, where NumPy's own sorting is slow on short arrays."""

import numpy as np
from numpy.typing import NDArray

from onze.engine.jit import compiled, kernel
from onze.engine.state import Ints

EMPTY = -1


@compiled
def first_with_key(slots: Ints, keys: NDArray[np.uint64], index: int) -> int:
    """Enter `keys[index]` in a hash table, and return the first index that had this key."""
    last = len(slots) - 1  # the length is a power of two
    slot = np.int64(keys[index]) & last
    while slots[slot] != EMPTY and keys[slots[slot]] != keys[index]:
        slot = (slot + 1) & last
    if slots[slot] == EMPTY:
        slots[slot] = index
    return int(slots[slot])


@kernel
def empty_slots(entries: int) -> Ints:
    size = 4
    while size < 2 * entries:
        size *= 2
    return np.full(size, EMPTY, np.int32)


@kernel
def firsts_with_keys(keys: NDArray[np.uint64]) -> Ints:
    """For each key, the first index that has it."""
    slots = empty_slots(len(keys))
    firsts = np.empty(len(keys), np.int64)
    for index in range(len(keys)):
        firsts[index] = first_with_key(slots, keys, index)
    return firsts


@kernel
def grouped(groups: Ints) -> tuple[Ints, Ints]:
    """The indices in order of their groups, and where each group starts among them.

    A group is named by one of the indices. Those whose group is EMPTY are left out.
    """
    starts = np.zeros(len(groups) + 2, np.int64)
    for group in groups:
        if group != EMPTY:
            starts[group + 2] += 1
    for place in range(2, len(starts)):
        starts[place] += starts[place - 1]
    order = np.empty(starts[-1], np.int64)
    for index, group in enumerate(groups):
        if group != EMPTY:
            order[starts[group + 1]] = index
            starts[group + 1] += 1
    return order, starts
