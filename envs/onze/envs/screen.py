"""An environment's render mode and view."""

import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeWarning
from onze.core.observations import View
from onze.core.user_input import read_choice, read_integer
from onze.records.record import Record
from onze.rendering import FPS, MODES, Renderer, RenderMode

Frame: TypeAlias = str | NDArray[np.uint8] | None

METADATA: dict[str, Any] = {"render_modes": list(MODES), "render_fps": FPS}


class Screen:
    def __init__(self, mode: RenderMode | None, view: View | None, players: int) -> None:
        self._renderer = None if mode is None else Renderer(mode)
        self._view: Any = None
        if isinstance(view, str):
            self._view = read_choice(view, "render_view, unless it is a seat,", ("mover", "all"))
        elif view is not None:
            self._view = read_integer(view, "render_view", 0, players - 1)

    def draw(self, record: Callable[[], Record], default_view: View) -> Frame:
        if self._renderer is None:
            message = "render() needs an environment made with a render_mode"
            warnings.warn(message, OnzeWarning, stacklevel=3)
            return None
        return self._renderer.render(record(), default_view if self._view is None else self._view)

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
