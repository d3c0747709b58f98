"""A game as text, as a picture or in a window. pygame is imported only to draw."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import one_of
from onze.rendering.scene import View, moments
from onze.rendering.text import table_text

if TYPE_CHECKING:
    from onze.rendering.window import Window

MODES = ("ansi", "rgb_array", "human")
FPS = 1


class Renderer:
    def __init__(self, mode: str) -> None:
        self.mode = one_of(mode, "render_mode", MODES)
        self._window: Window | None = None

    def render(self, record: Mapping[str, Any], view: View) -> str | NDArray[np.uint8] | None:
        """Show where a record stops, to a seat, to the "mover", or with "all" cards face up."""
        scene = moments(record)[-1].scene(view)
        if self.mode == "ansi":
            return table_text(scene)
        from onze.rendering import picture, window

        frame = picture.table_picture(scene)
        if self.mode == "rgb_array":
            return frame
        self._window = self._window or window.Window(FPS)
        self._window.show(frame)
        return None

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
            self._window = None

    def __reduce__(self) -> tuple[type["Renderer"], tuple[str]]:
        return Renderer, (self.mode,)  # a copy opens a window of its own
