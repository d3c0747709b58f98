"""What an SB3 zip tells about the observations that its model was trained on.

SB3 stores the observation space and the last observations as pickles. These are never loaded:
their arrays are picked out as plain bytes.
"""

import base64
import contextlib
import dataclasses
import math
import pickletools
from typing import Any

import numpy as np

from onze.core.errors import OnzeError
from onze.core.observations import KINDS, ObservationKind, observation_bounds, observation_size
from onze.core.options import MAX_CARDS, Options
from onze.engine import features
from onze.engine.state import Floats

WRAPPER_ADVICE = (
    "load the model yourself and write a Policy that prepares its observations as in training. "
    "If you train under SB3's VecNormalize instead, `onze.sb3.as_policy(model)` follows that"
)


def observation_kind(data: dict[str, Any], game: Options) -> ObservationKind:
    """The kind of observation whose space the model has. Any other space is refused."""
    space = data.get("observation_space")
    if not isinstance(space, dict):
        raise OnzeError("its data has no observation space")
    arrays = _byte_strings(space)
    for kind in KINDS:
        if _is_space_of(space, arrays, kind, game):
            return kind
    # A history's space depends on nothing but the number of cards that can be drawn.
    dealt = sum(game.deck) - game.max_draws
    for draws in range(1, MAX_CARDS):
        other_game = dataclasses.replace(game, deck=(dealt + draws,))
        for kind in KINDS:
            if _is_space_of(space, arrays, kind, other_game):
                raise OnzeError(
                    f"it reads the {kind!r} of a game with another number of cards; "
                    "give the game options that it was trained on"
                )
    raise OnzeError(
        f"its observation space is not Onze's own, so it was probably trained under "
        f"{_likely_wrapper(space, game)}; {WRAPPER_ADVICE}"
    )


def _is_space_of(space: dict[str, Any], arrays: list[bytes], kind: str, game: Options) -> bool:
    highest = observation_bounds(kind, game)
    return (
        space.get("_shape") == [len(highest)]
        and space.get("dtype") == "float32"
        and highest.tobytes() in arrays
        and np.zeros_like(highest).tobytes() in arrays
    )


def _likely_wrapper(space: dict[str, Any], game: Options) -> str:
    shape = space.get("_shape")
    if not isinstance(shape, list) or not all(isinstance(length, int) for length in shape):
        return "a wrapper that gives dictionaries or tuples"
    width = math.prod(shape)
    sizes = [observation_size(kind, game) for kind in KINDS]
    if "inf" in str(space.get("low")):
        return "gymnasium's NormalizeObservation"
    if width in sizes and space.get("dtype") != "float32":
        return "gymnasium's DtypeObservation"
    for size in sizes:
        if width > size and width % size == 0:
            return f"VecFrameStack({width // size}) or gymnasium's FrameStackObservation"
    if width - 1 in sizes:
        return "gymnasium's TimeAwareObservation"
    if width in sizes:
        return "gymnasium's RescaleObservation or TransformObservation"
    return "a wrapper that changes observations, or on another environment"


def last_observations(data: dict[str, Any], kind: str, game: Options) -> Floats | None:
    """The rows that the model saw last, if it has been trained."""
    width, count = observation_size(kind, game), data.get("n_envs")
    if isinstance(count, int) and count > 0:
        for array in _byte_strings(data.get("_last_obs")):
            for dtype in (np.float32, np.float64):
                if len(array) == count * width * np.dtype(dtype).itemsize:
                    return np.frombuffer(array, dtype).reshape(count, width).astype(np.float32)
    return None


def options_shown(row: Floats) -> dict[str, Any]:
    """The options that a "features" row shows: all but the target score."""
    is_round, points, face_up, held, inert, cancelled = row[features.LAYOUT["rules"]]
    return {
        "num_players": int(row[features.LAYOUT["seated"]].sum()),
        "deck": row[features.LAYOUT["full_deck"]].astype(int).tolist(),
        "episode": "round" if is_round else "match",
        "reward": "points" if points else "win",
        "aside_face_up": bool(face_up),
        "four_trigger": "held" if held else "played",
        "forced_discard": "inert" if inert else "applied",
        "empty_deck": "cancelled" if cancelled else "out",
    }


def _byte_strings(stored: Any) -> list[bytes]:
    """The byte strings in one of SB3's pickled fields. `genops` only parses the opcodes."""
    found = []
    with contextlib.suppress(TypeError, ValueError, LookupError):  # not pickled, or damaged
        for _, argument, _ in pickletools.genops(base64.b64decode(stored[":serialized:"])):
            if isinstance(argument, bytes | bytearray):
                found.append(bytes(argument))
    return found
