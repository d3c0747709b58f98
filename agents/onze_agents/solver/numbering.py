"""Numbering and grouping for compiled code, where NumPy's own sorting is slow on short arrays."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onze.engine.compiler.jit import kernel
from onze.engine.state import Ints
from onze_agents.best_response.keys import EMPTY, first_index

# numba compiles a kernel again for each literal that it is given, so callers pass NumPy scalars.
Integer: TypeAlias = int | np.integer[Any]


@kernel
def small_table(entries: int) -> Ints:
    """Empty slots for `first_index`."""
    size = 4
    while size < 2 * entries:
        size *= 2
    return np.full(size, EMPTY, np.int32)


@kernel
def firsts_with_keys(keys: NDArray[np.uint64]) -> Ints:
    """For each key, the first index that has it."""
    slots = small_table(len(keys))
    firsts = np.empty(len(keys), np.int64)
    for index in range(len(keys)):
        firsts[index] = first_index(slots, keys, index)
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
