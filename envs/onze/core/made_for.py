"""Whether a policy, such as a checkpoint, was made for the game that it is asked to play."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from onze.core.errors import OnzeError
from onze.core.options import NAMES, Options
from onze.core.policy import Policy


def own_options(policy: Policy) -> Mapping[str, Any]:
    """The game options that a policy was made for. A user's `options` may mean something else."""
    options = getattr(policy, "options", None)
    if not isinstance(options, Mapping):
        return {}
    return {name: options[name] for name in NAMES if options.get(name) is not None}


def check_options(name: str, own: Mapping[str, Any], game: Options) -> None:
    wanted = game.as_dict()
    differing = [key for key in own if not np.array_equal(own[key], wanted[key])]
    if differing:
        made, asked = (", ".join(f"{k}={side[k]!r}" for k in differing) for side in (own, wanted))
        raise OnzeError(f"{name} was made for {made}, but this game has {asked}")
