"""Smooth shapes and text on pygame, with no display."""

import os
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import require

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # or a window swallows SIGTERM
pygame: Any = require("pygame", "render")

Box: TypeAlias = tuple[float, float, float, float]  # left, top, width, height
Anchor: TypeAlias = Literal["midleft", "center", "midright"]

_SCALE = 2  # pygame's shapes have hard edges, so draw large and shrink


class Canvas:
    def __init__(self, width: int, height: int, colour: str) -> None:
        pygame.font.init()
        self._size = width, height
        self._surface = pygame.Surface((width * _SCALE, height * _SCALE), depth=32)
        self._surface.fill(colour)
        self._fonts: dict[int, Any] = {}  # not shared: anyone's `pygame.quit` would void them

    def box(self, box: Box, fill: str | None, edge: str | None = None, radius: int = 0) -> None:
        rect = pygame.Rect([round(length * _SCALE) for length in box])
        if fill:
            pygame.draw.rect(self._surface, fill, rect, border_radius=radius * _SCALE)
        if edge:
            pygame.draw.rect(self._surface, edge, rect, _SCALE + 1, border_radius=radius * _SCALE)

    def text(
        self, text: str, x: float, y: float, size: int, colour: str, anchor: Anchor = "midleft"
    ) -> None:
        letters = self._font(size).render(text, True, colour)
        self._surface.blit(letters, letters.get_rect(**{anchor: (x * _SCALE, y * _SCALE)}))

    def width_of(self, text: str, size: int) -> float:
        return float(self._font(size).size(text)[0] / _SCALE)

    def wrapped(self, text: str, size: int, width: float) -> list[str]:
        lines: list[str] = []
        for word in text.split():
            if lines and self.width_of(f"{lines[-1]} {word}", size) <= width:
                lines[-1] += f" {word}"
            else:
                lines.append(word)
        return lines

    def pixels(self) -> NDArray[np.uint8]:
        """Rows, columns, RGB."""
        width, height = self._size
        data = pygame.image.tobytes(pygame.transform.smoothscale(self._surface, self._size), "RGB")
        return np.frombuffer(data, np.uint8).reshape(height, width, 3).copy()

    def _font(self, size: int) -> Any:
        if size not in self._fonts:
            self._fonts[size] = pygame.font.Font(pygame.font.get_default_font(), size * _SCALE)
        return self._fonts[size]
