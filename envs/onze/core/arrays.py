"""Arrays from callers, checked and put into the one form that the kernels were compiled for."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from onze.core.errors import OnzeError


def kernel_array(values: Any, dtype: DTypeLike) -> NDArray[Any]:
    """Contiguous, aligned and writable: numba compiles a kernel again for any other array."""
    array = np.ascontiguousarray(values, dtype)
    return array if array.flags.carray else array.copy()


def number_array(values: Any, name: str) -> NDArray[Any]:
    """An array of booleans, integers or floats, of any shape."""
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:  # the last two are torch's
        raise OnzeError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise OnzeError(f"{name} must be an array of numbers, not {values!r:.80}")
    return array


def integer_array(values: Any, name: str, count: int) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise OnzeError(f"{name} must be {count} integers: {error}") from None
    if array.dtype.kind not in "iu":
        raise OnzeError(f"{name} must be integers, not {array.dtype}")
    if array.shape != (count,):
        raise OnzeError(f"{name} must have shape ({count},), not {array.shape}")
    return array
