"""Games in a resume file: one array for each field, so the engine is free to reorder its record."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onze.engine.state import States

# Version 1 held raw bytes in this layout, which must never change.
_VERSION_1_DRAW = [
    "seat",
    "marks",
    "card",
    "redrawn",
    "action",
    "exposed",
    "actor_card",
    "target_card",
]
_VERSION_1_GAME = np.dtype(
    [
        ("seed", "<u8"),
        ("round", "<i2"),
        *((name, "i1") for name in ("cards_taken", "players", "target_score")),
        *((name, "?") for name in ("single_round", "points_reward", "aside_face_up")),
        *((name, "?") for name in ("four_when_held", "inert_discards", "empty_deck_cancels")),
        ("full_deck", "i1", 12),
        ("returns", "<i2", 4),
        *((name, "i1", 4) for name in ("scores", "winners")),
        *((name, "i1") for name in ("phase", "first", "turn", "mover")),
        ("deck", "i1", 12),
        ("deck_size", "i1"),
        ("aside", "i1", 2),
        *((name, "i1", 4) for name in ("dealt", "hand")),
        *((name, "i1") for name in ("drawn", "discarded", "still_in")),
        *((name, "i1", 4) for name in ("out", "protected", "round_winners")),
        ("draw_count", "i1"),
        *((name, "i1", 4) for name in ("pile_size", "last_played", "shown_to")),
        *((name, "<i8", 4) for name in ("possible", "kept_over", "pile_cards")),
        ("piles", "i1", (4, 19)),
        ("draws", [(name, "i1") for name in _VERSION_1_DRAW], 28),
    ],
    align=True,
)


def games_by_name(games: States, prefix: str = "games") -> dict[str, NDArray[Any]]:
    """A view of each field, under a name such as "games.draws.card"."""
    if games.dtype.names is None:
        return {prefix: games}
    fields: dict[str, NDArray[Any]] = {}
    for name in games.dtype.names:
        fields |= games_by_name(games[name], f"{prefix}.{name}")
    return fields


def version_1_by_name(raw_bytes: NDArray[np.uint8]) -> dict[str, NDArray[Any]]:
    return games_by_name(raw_bytes.view(_VERSION_1_GAME))


def fill_games(games: States, stored: Mapping[str, NDArray[Any]]) -> None:
    """Raises KeyError for a field that is missing, and ValueError for one of another shape."""
    for name, field in games_by_name(games).items():
        if stored[name].shape != field.shape:
            raise ValueError(f"{name} has shape {stored[name].shape}, not {field.shape}")
        field[...] = stored[name]
