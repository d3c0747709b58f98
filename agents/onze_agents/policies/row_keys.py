"""A 64-bit hash of each observation. Saved tables are keyed on it, so it must never change."""

import numpy as np
from numpy.typing import NDArray

from onze.engine.chance import mix
from onze.engine.compiler.jit import kernel

_FRACTION_BITS = 23  # of a float32


@kernel
def multipliers(size: int) -> NDArray[np.uint64]:
    """One for each entry of an observation. Setting one to 0 makes the hash ignore that entry."""
    factors = np.empty(size, np.uint64)
    for index in range(size):
        factors[index] = mix(0, index) | np.uint64(1)
    return factors


@kernel
def row_keys(observations: NDArray[np.float32], factors: NDArray[np.uint64]) -> NDArray[np.uint64]:
    words = observations.view(np.uint32)
    keys = np.empty(len(words), np.uint64)
    for row in range(len(words)):
        total = np.uint64(0)
        for index in range(len(factors)):
            word = np.uint64(words[row, index])
            # Whole numbers end in many zero bits, which would waste the factor's top ones.
            total += (word ^ (word >> np.uint64(_FRACTION_BITS))) * factors[index]
        keys[row] = mix(total, 0)
    return keys
