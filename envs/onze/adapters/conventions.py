"""What the environments have in common: spaces, seeds, and the handling of illegal actions."""

import difflib
import inspect
import secrets
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from onze.core.errors import IllegalActionError, OnzeError, one_of, whole_number
from onze.core.game_array import MAX_SEED
from onze.core.observations import observation_bounds
from onze.core.options import NAMES, Options

RESET_FIRST = "call reset() first"


def refuse_misspelt_arguments(environment: type, options: Iterable[str]) -> None:
    """They end up among the game's options, whose own check could only suggest other options."""
    for name in options:
        if name == "seed":
            raise OnzeError("unknown option 'seed'; give it to reset(seed=...)")
        if name not in NAMES:
            *known, _ = inspect.signature(environment).parameters  # the last is **options
            for meant in difflib.get_close_matches(name, [*known, *NAMES], n=1):
                raise OnzeError(f"unknown option {name!r}; did you mean {meant!r}?")


def vector_space(kind: str, options: Options) -> spaces.Space[Any]:
    highest = observation_bounds(kind, options)
    return spaces.Box(np.zeros_like(highest), highest, dtype=np.float32)


def chosen_seed(seed: Any, dealt_before: bool) -> int | None:
    """The seed for a reset. None goes on to the one that follows the last game's."""
    if seed is not None:
        return whole_number(seed, "seed", 0, MAX_SEED)
    return None if dealt_before else secrets.randbits(64)


class IllegalActionRule:
    """Raises for an illegal action, or lets it forfeit and warns the first time."""

    def __init__(self, rule: str) -> None:
        self._forfeits = one_of(rule, "illegal_action", ("raise", "forfeit")) == "forfeit"
        self._warned = False

    def apply(self, error: IllegalActionError, in_action_space: bool) -> None:
        if not (self._forfeits and in_action_space):
            raise error
        if not self._warned:
            message = f"{error} It forfeits the game, as later ones will without this warning."
            warnings.warn(message, stacklevel=2)
            self._warned = True
