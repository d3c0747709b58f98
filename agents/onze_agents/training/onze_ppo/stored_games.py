"""Games in a resume file: one array for each field, so the engine is free to reorder its record."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from onze.engine.state import States


def games_by_name(games: States, prefix: str = "games") -> dict[str, NDArray[Any]]:
    """A view of each field, under a name such as "games.draws.card"."""
    if games.dtype.names is None:
        return {prefix: games}
    fields: dict[str, NDArray[Any]] = {}
    for name in games.dtype.names:
        fields |= games_by_name(games[name], f"{prefix}.{name}")
    return fields


def fill_games(games: States, stored: Mapping[str, NDArray[Any]], prefix: str = "games") -> None:
    """Raises KeyError for a field that is missing, and ValueError for one of another shape."""
    for name, field in games_by_name(games, prefix).items():
        if stored[name].shape != field.shape:
            raise ValueError(f"{name} has shape {stored[name].shape}, not {field.shape}")
        field[...] = stored[name]
