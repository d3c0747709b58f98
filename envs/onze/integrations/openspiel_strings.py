"""Observations as OpenSpiel's strings. A string is made from a row alone, and so leaks no more."""

import functools

import numpy as np

from onze.core.observations import observation_layout
from onze.engine import history
from onze.engine.state import MAX_DRAWS, MAX_PLAYERS, VALUES, Floats


def in_words(observation: Floats, kind: str) -> str:
    """The entries of a "features" or "history" observation that are not 0, by name."""
    names = _entry_names(kind)
    places = np.flatnonzero(observation)
    return " ".join(
        names[place] if value == 1 else f"{names[place]}={value:.4g}"
        for place, value in zip(places.tolist(), observation[places].tolist(), strict=True)
    )


@functools.cache
def _entry_names(kind: str) -> list[str]:
    if kind == "features":
        blocks = observation_layout("features")
    else:
        blocks = history.HEADER_LAYOUT | {
            f"draw{draw + 1}.{name}": block
            for draw in range(MAX_DRAWS)
            for name, block in history.DRAW_LAYOUT.items()
        }
    return [
        name + suffix
        for name, block in blocks.items()
        for suffix in _suffixes(block.stop - block.start)
    ]


def _suffixes(length: int) -> list[str]:
    """Values are numbered from 1, and anything else from 0."""
    values = range(1, VALUES + 1)
    if length == 1:
        return [""]
    if length == VALUES:
        return [f"[{value}]" for value in values]
    if length == MAX_PLAYERS * VALUES:
        return [f"[{seat},{value}]" for seat in range(MAX_PLAYERS) for value in values]
    return [f"[{place}]" for place in range(length)]
