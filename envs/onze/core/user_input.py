"""One reading of numbers, names, paths and arrays, for flags, settings files and arguments.

Each function takes the text that a person typed, or the value that a file or a program gave.
"""

import itertools
import math
import os
import re
import sys
from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any, TypeGuard, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from onze.core.errors import OnzeError, closest

Choice = TypeVar("Choice", bound=str)

_MOST_DIGITS = 40
_DOTTED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+")
_COMMA_THOUSANDS = re.compile(r"^\d,\d{3}\b|\d,0\d")
_SWITCHES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def read_integer(
    value: Any, name: str, lowest: int | None = None, highest: int | None = None
) -> int:
    """Take 5000, 5_000, 5e3 and 5000.0 alike."""
    number = value if type(value) is int else _integer(value, name)
    if (lowest is not None and number < lowest) or (highest is not None and number > highest):
        limits = f"at least {lowest}" if highest is None else f"from {lowest} to {highest}"
        raise OnzeError(f"{name} must be {limits}, not {number}")
    return number


def read_action(value: Any, name: str = "an action") -> int:
    """Take only a Python or NumPy integer: a float here is a network's output, not its choice."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise OnzeError(f"{name} must be an integer, not {value!r:.80}")
    return int(value)


def _integer(value: Any, name: str) -> int:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if not isinstance(value, str | float | np.floating):
        return read_action(value, name)
    if isinstance(value, str) and _DOTTED_THOUSANDS.fullmatch(value.strip()):
        raise OnzeError(f"{name} is {value!r}, where the dot may mark thousands; leave it out")
    number = _decimal(value, name, "an integer")
    if number.adjusted() >= _MOST_DIGITS:
        raise OnzeError(f"{name} is too large: {value!r:.80}")
    if number != number.to_integral_value():
        raise OnzeError(f"{name} must be an integer, not {value!r:.80}")
    if isinstance(value, str):
        return int(number)
    if abs(number) > 2 ** (np.finfo(np.asarray(value).dtype).nmant + 1):
        raise OnzeError(
            f"{name} is {value!r}, a float too large to keep its last digits; "
            "write it as an integer"
        )
    return int(value)


def read_number(value: Any, name: str, lowest: float = 0, highest: float = math.inf) -> float:
    """Take 0.001 and 1e-3 alike, and "inf" where the limits allow it. NaN never passes."""
    if isinstance(value, str) and plain_name(value) in ("inf", "infinity"):
        value = math.inf
    elif isinstance(value, str) or (type(value) is int and abs(value) > sys.float_info.max):
        value = float(_decimal(value, name, "a number"))
        if math.isinf(value):
            raise OnzeError(f"{name} is too large")
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        raise OnzeError(f"{name} must be a number, not {value!r:.80}")
    if not lowest <= value <= highest:
        limits = (
            f"at least {lowest:g}" if highest == math.inf else f"from {lowest:g} to {highest:g}"
        )
        raise OnzeError(f"{name} must be a number {limits}, not {value!r:.80}")
    return float(value)


def _decimal(value: Any, name: str, expected: str) -> Decimal:
    if "," in str(value):
        raise OnzeError(
            f"{name} is {value!r:.80}, where the comma may mark thousands or decimals; "
            "write it as 10000 or as 0.5"
        )
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        raise OnzeError(f"{name} must be {expected}, not {value!r:.80}") from None
    if not number.is_finite():
        raise OnzeError(f"{name} must be a finite number, not {value!r:.80}")
    return number


def is_list(value: Any) -> TypeGuard[Sequence[Any]]:
    """Whether a value reads as a list: any sequence but text, such as a tuple or OmegaConf's."""
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray)


def read_integers(value: Any, name: str) -> list[int]:
    """Take a list, or text such as "64,64", "64 64" and "[64, 64]"."""
    if isinstance(value, str):
        text = value.strip().strip("[]()").strip()
        if _COMMA_THOUSANDS.search(text):
            raise OnzeError(
                f"{name} is {value!r:.80}, where a comma may mark thousands; write one number "
                "without commas, and put a space after a comma that parts two"
            )
        value = re.split(r"\s*,\s*|\s+", text.removesuffix(","))
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if not is_list(value):
        raise OnzeError(f"{name} must be a list of integers, not {value!r:.80}")
    return [read_integer(entry, f"an entry of {name}") for entry in value]


def read_switch(value: Any, name: str) -> bool:
    """Take true or false in any letter case, yes or no, and 1 or 0."""
    switch = _SWITCHES.get(str(value).strip().lower())
    if switch is None:
        raise OnzeError(f"{name} must be true or false, not {value!r:.80}")
    return switch


def plain_name(text: str) -> str:
    """The form in which names are compared: in lower case, and with "_" for a hyphen or a space."""
    return text.strip().lower().replace("-", "_").replace(" ", "_")


def one_of(value: Any, name: str, choices: Sequence[Choice]) -> Choice:
    """Take one of the choices, as it is spelt."""
    if not isinstance(value, str) or value not in choices:
        raise OnzeError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r:.80}")
    return choices[choices.index(value)]


def read_choice(value: Any, name: str, choices: Sequence[Choice]) -> Choice:
    """Take one of the choices, however its `plain_name` was typed."""
    for choice in choices:
        if isinstance(value, str) and plain_name(value) == plain_name(choice):
            return choice
    meant = closest(value, choices) if len(choices) > 2 else None
    hint = f"; did you mean {meant!r}?" if meant else ""
    raise OnzeError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r:.80}{hint}")


def read_path(value: Any, name: str) -> Path:
    """Take the path of a file or a folder. A leading ~ is the home folder, as in a shell."""
    if not isinstance(value, str | os.PathLike):
        raise OnzeError(f"{name} must be a path, not {value!r:.80}")
    text = os.fsdecode(value)
    if not text.strip() or "\0" in text:
        raise OnzeError(f"{name} must be a path, not {text!r:.80}")
    if text == "-":
        raise OnzeError(f"{name} needs a path, and cannot use standard input or output ('-')")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (pathlib's raises for a name like ~draft)


def read_file_path(value: Any, name: str) -> Path:
    """Take the path of a file, which therefore does not end like a folder's."""
    path = read_path(value, name)
    if os.fsdecode(value).endswith(("/", os.sep)):
        raise OnzeError(f"{name} needs a file's name, and {os.fsdecode(value)!r} names a folder")
    return path


# Arrays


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
    if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):  # such as JAX's bfloat16
        array = array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise OnzeError(f"{name} must be an array of numbers, not {values!r:.80}")
    return array


def integer_array(values: Any, name: str, count: int) -> NDArray[Any]:
    array = number_array(values, name)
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
