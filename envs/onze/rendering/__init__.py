"""A game as text, as a picture or in a window. pygame is imported only to draw."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import MissingExtraError
from onze.core.game import Game
from onze.core.observations import View
from onze.core.user_input import one_of
from onze.rendering.scene import Moment

if TYPE_CHECKING:
    from onze.rendering.picture import Window

RenderMode: TypeAlias = Literal["ansi", "rgb_array", "human"]

MODES: tuple[RenderMode, ...] = get_args(RenderMode)
FPS = 1


def game_text(game: Game, view: View) -> str:
    return Moment(game).text(view)


def game_png(game: Game) -> bytes | None:
    """The mover's view as a PNG file's content, or None without the `render` extra."""
    try:
        from onze.rendering.picture import png_bytes, table_picture

        return png_bytes(table_picture(Moment(game).scene("mover")))
    except MissingExtraError:
        return None


class Renderer:
    def __init__(self, mode: str) -> None:
        self.mode = one_of(mode, "render_mode", MODES)
        self._window: Window | None = None

    def render(self, record: Mapping[str, Any], view: View) -> str | NDArray[np.uint8] | None:
        """Show where a record stops, to a seat, to the "mover", or with "all" cards face up."""
        moment = Moment(Game.from_record(record))
        if self.mode == "ansi":
            return moment.text(view)
        from onze.rendering import picture

        frame = picture.table_picture(moment.scene(view))
        if self.mode == "rgb_array":
            return frame
        self._window = self._window or picture.Window(FPS)
        self._window.show(frame)
        return None

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
            self._window = None

    def __reduce__(self) -> tuple[type["Renderer"], tuple[str]]:
        return Renderer, (self.mode,)  # a copy opens a window of its own
