"""Errors that name their cause. Commands print these as one line."""

import importlib
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np


class OnzeError(ValueError):
    """Bad input. Nothing was changed."""


class IllegalActionError(OnzeError):
    """An action that the mask forbids."""


class MissingExtraError(ImportError):
    """An optional part of Onze is not installed."""


def illegal_action(action: int, legal: Sequence[int], where: str = "") -> IllegalActionError:
    return IllegalActionError(
        f"action {action} is illegal{where}; the legal actions are {list(legal)}. The usual cause "
        "is a missing mask: `predict` without `action_masks=`, or `EvalCallback` in place of "
        "`MaskableEvalCallback`."
    )


def whole_number(
    value: Any, name: str, lowest: int | None = None, highest: int | None = None
) -> int:
    """Return a Python or NumPy integer as an int. Booleans and floats are refused."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise OnzeError(f"{name} must be an integer, not {value!r}")
    if (lowest is not None and value < lowest) or (highest is not None and value > highest):
        limits = f"at least {lowest}" if highest is None else f"from {lowest} to {highest}"
        raise OnzeError(f"{name} must be {limits}, not {value}")
    return int(value)


def one_of(value: Any, name: str, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise OnzeError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return value


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed; it comes with Onze's '{extra}' extra "
            f'(in a checkout: pip install ".[{extra}]")'
        ) from error
