"""The kinds of observation: their names, layouts and bounds."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import one_of
from onze.core.options import Options
from onze.engine import features, history, kernels, overview
from onze.engine.layout import Blocks, lay_out, upper_bounds

ObservationKind: TypeAlias = Literal["features", "history"]

KINDS = {"features": kernels.FEATURES, "history": kernels.HISTORY}


def kind_number(kind: str) -> int:
    """The engine's number for a kind of observation."""
    return KINDS[one_of(kind, "observation", tuple(KINDS))]


def _blocks(kind: str, options: Options) -> Blocks:
    if one_of(kind, "observation", (*KINDS, "state")) == "history":
        return history.blocks(options.max_draws)
    return features.BLOCKS if kind == "features" else overview.BLOCKS


def observation_size(kind: str, options: Options) -> int:
    return sum(length for length, _ in _blocks(kind, options).values())


def observation_bounds(kind: str, options: Options) -> NDArray[np.float32]:
    """The highest value of each entry. The lowest is 0."""
    return upper_bounds(_blocks(kind, options))


def observation_layout(kind: str = "features", **options: Any) -> dict[str, slice]:
    """Name the blocks of a "features" or "history" observation, or of the "state" vector."""
    return lay_out(_blocks(kind, Options.parse(options)))
