"""The kinds of observation: their names, layouts and bounds."""

import functools
from typing import Literal, TypeAlias, Unpack

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import one_of
from onze.core.options import GameOptions, Options
from onze.engine import features, history, kernels, match_history, overview
from onze.engine.layout import Blocks, lay_out, upper_bounds

ObservationKind: TypeAlias = Literal["features", "history", "match_history"]
View: TypeAlias = int | Literal["mover", "all"]  # whose cards a text or a picture shows

KINDS: dict[ObservationKind, int] = {
    "features": kernels.FEATURES,
    "history": kernels.HISTORY,
    "match_history": kernels.MATCH_HISTORY,
}
_NAMES = tuple(KINDS)


def kind_number(kind: str) -> int:
    """The engine's number for a kind of observation."""
    return KINDS[one_of(kind, "observation", _NAMES)]


def _blocks(kind: str, draws: int) -> Blocks:
    match one_of(kind, "observation", (*KINDS, "state")):
        case "features":
            return features.BLOCKS
        case "history":
            return history.blocks(draws)
        case "match_history":
            return match_history.blocks(draws)
        case _:
            return overview.BLOCKS


@functools.cache
def _size(kind: str, draws: int) -> int:
    return sum(length for length, _ in _blocks(kind, draws).values())


def observation_size(kind: str, options: Options) -> int:
    return _size(kind, options.max_draws)


def observation_bounds(kind: str, options: Options) -> NDArray[np.float32]:
    """The highest value of each entry. The lowest is 0."""
    if kind == "match_history":
        rounds = np.tile(observation_bounds("history", options), match_history.ROUNDS)
        return np.concatenate([rounds, upper_bounds(match_history.LAST_BLOCKS)])
    return upper_bounds(_blocks(kind, options.max_draws))


def observation_layout(
    kind: ObservationKind | Literal["state"] = "features", **options: Unpack[GameOptions]
) -> dict[str, slice]:
    """Name the blocks of an observation.

    Args:
        kind: A kind of observation, or "state" for the vector that centralised critics get.
        **options: The game's options. The size of a history follows the deck and the players.

    Returns:
        The slice of each block, by name and in order. The last one ends at the vector's size.

    Raises:
        OnzeError: If the kind or an option is unknown.

    Example:
        >>> import onze
        >>> game = onze.Game.from_record({"cards": [1, 3, 9, 4, 5]})
        >>> hand = game.observe(0)[onze.observation_layout("features")["hand"]]
        >>> (hand.nonzero()[0] + 1).tolist()
        [5, 9]
    """
    return lay_out(_blocks(kind, Options.parse(options).max_draws))
