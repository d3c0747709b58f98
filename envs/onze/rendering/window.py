"""Pictures in a window, at a pace that a person can follow."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.rendering.canvas import pygame

_UNSEEN_DRIVERS = ("dummy", "offscreen")  # SDL falls back on these where there is no display


class Window:
    def __init__(self, fps: int) -> None:
        self._fps = fps
        self._clock = pygame.time.Clock()
        self._dismissed = False

    def show(self, frame: NDArray[np.uint8]) -> None:
        if self._dismissed:
            return
        picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        screen = pygame.display.get_surface()
        if screen is None or screen.get_size() != picture.get_size():
            screen = _open(picture.get_size())
        if pygame.display.get_driver() not in _UNSEEN_DRIVERS:
            self._clock.tick(self._fps)
        screen.blit(picture, (0, 0))
        pygame.display.flip()
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            self.close()

    def close(self) -> None:
        self._dismissed = True
        pygame.display.quit()


def _open(size: tuple[int, int]) -> Any:
    try:
        pygame.display.init()
        pygame.display.set_caption("Onze")
        return pygame.display.set_mode(size)
    except pygame.error as error:
        raise OnzeError(f"cannot open a window ({error}); use render_mode 'rgb_array'") from None
