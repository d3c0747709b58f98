"""Arrays from callers, checked and put into the one form that the kernels were compiled for."""

import itertools
from collections.abc import Mapping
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


def check_fillable(array: Any, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> None:
    """Refuse a caller's array that a kernel cannot write into as it is."""
    if not isinstance(array, np.ndarray) or isinstance(array, np.ma.MaskedArray):
        raise OnzeError(f"{name} must be a NumPy array, not {type(array).__name__}")
    if array.shape != shape:
        raise OnzeError(f"{name} must have shape {shape}, not {array.shape}")
    if array.dtype != dtype:
        raise OnzeError(f"{name} must have dtype {np.dtype(dtype)}, not {array.dtype}")
    flags = array.flags
    if not flags.writeable:
        raise OnzeError(f"{name} is read-only")
    if not flags.carray:
        raise OnzeError(f"{name} must be C-contiguous and aligned, as a new array is")


def check_apart(arrays: Mapping[str, NDArray[Any]]) -> None:
    """Refuse contiguous arrays that overlap, since filling one would spoil the other."""
    owners = {id(array) for array in arrays.values() if array.flags.owndata}
    if len(owners) == len(arrays):  # the usual case, and far quicker to see
        return
    for (name, array), (other_name, other) in itertools.combinations(arrays.items(), 2):
        if np.may_share_memory(array, other):
            raise OnzeError(f"{name} and {other_name} must not share memory")
