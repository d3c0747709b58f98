"""Whether a policy, such as a checkpoint, was made for the game that it is asked to play."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from onze.core.errors import OnzeError
from onze.core.options import Options


def differing_options(own: Mapping[str, Any], game: Options) -> dict[str, Any]:
    """Those of `own` that have another value in the game."""
    played = game.as_dict()
    return {name: value for name, value in own.items() if not np.array_equal(value, played[name])}


def as_keywords(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


def check_options(name: str, own: Mapping[str, Any], game: Options) -> None:
    if made := differing_options(own, game):
        asked = {option: game.as_dict()[option] for option in made}
        raise OnzeError(
            f"{name} was made for {as_keywords(made)}, but this game has {as_keywords(asked)}"
        )
