"""An environment's render mode and view."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

from onze.adapters.solo import SoloGames
from onze.core.errors import one_of, whole_number
from onze.core.record import Record
from onze.rendering import FPS, MODES, Renderer

METADATA: dict[str, Any] = {"render_modes": list(MODES), "render_fps": FPS}


class Screen:
    def __init__(self, mode: str | None, view: int | str | None, players: int) -> None:
        self._renderer = None if mode is None else Renderer(mode)
        if isinstance(view, str):
            one_of(view, "render_view, unless it is a seat,", ("mover", "all"))
        elif view is not None:
            view = whole_number(view, "render_view", 0, players - 1)
        self._view = view

    def draw(self, record: Callable[[], Record], default_view: int | str) -> Any:
        if self._renderer is None:
            warnings.warn("render() needs an environment made with a render_mode", stacklevel=3)
            return None
        return self._renderer.render(record(), default_view if self._view is None else self._view)

    def draw_games(self, solo: SoloGames) -> list[Any]:
        """A frame for each game, by default as its learner sees it. A window shows the first."""
        shown = solo.seats if self._renderer and self._renderer.mode != "human" else solo.seats[:1]
        return [
            self.draw(functools.partial(solo.record, row), int(seat))
            for row, seat in enumerate(shown)
        ]

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
