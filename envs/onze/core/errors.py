"""Errors that name their cause. Commands print these as one line."""

import difflib
import importlib
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any


class OnzeError(ValueError):
    """Raised for bad input, with a message that names the cause. Nothing was changed."""


class IllegalActionError(OnzeError):
    """Raised for an action that the mask forbids. The message lists the legal ones."""


class OnzeWarning(UserWarning):
    """The category of Onze's warnings: a figure or a run may differ from what was meant.

    `warnings.simplefilter("error", onze.OnzeWarning)` turns them into errors.
    """


class MissingExtraError(ImportError):
    """An optional part of Onze is not installed."""


def illegal_action(action: int, legal: Sequence[int], where: str = "") -> IllegalActionError:
    return IllegalActionError(
        f"action {action} is illegal{where}; the legal actions are {list(legal)}. The usual cause "
        "is a missing mask: `predict` without `action_masks=`, or `EvalCallback` in place of "
        "`MaskableEvalCallback`."
    )


def closest(given: Any, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that was probably meant, if any is close."""
    matches = difflib.get_close_matches(str(given).lower(), list(known), n=1, cutoff=cutoff)
    return matches[0] if matches else None


def did_you_mean(given: Any, known: Iterable[str], otherwise: str | None = None) -> str:
    """The end of a message about an unknown name. By default it falls back on listing them all."""
    known = list(known)
    if meant := closest(given, known):
        return f"did you mean {meant!r}?"
    return otherwise or f"use {', '.join(known)}"


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed; it comes with Onze's '{extra}' extra "
            f'(in a checkout: pip install ".[{extra}]")'
        ) from error


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:300]
