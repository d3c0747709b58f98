"""A scene as a picture, in a file or a window. Its size depends only on the number of players."""

import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError, require
from onze.core.files import write_atomically
from onze.core.words import CARD_LABELS
from onze.engine.actions import ARGENTINA, ENGLAND, FRANCE, ITALIA
from onze.engine.sight import HIDDEN
from onze.rendering.scene import Scene, Seat

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # or a window swallows SIGTERM
pygame: Any = require("pygame", "render")

Box: TypeAlias = tuple[float, float, float, float]  # left, top, width, height
Anchor: TypeAlias = Literal["midleft", "center", "midright"]

_SCALE = 2  # pygame's shapes have hard edges, so draw large and shrink
_UNSEEN_DRIVERS = ("dummy", "offscreen")  # SDL falls back on these where there is no display

WIDTH, ODDS_WIDTH = 896, 336
HEADER, ROW, FOOTER, MARGIN = 160, 112, 80, 16
CARD_WIDTH, CARD_HEIGHT, GAP = 64, 88, 8
HAND_X, PILE_X = 196, 364
RIGHT = WIDTH - MARGIN - 12

PAPER, PANEL, LINE, INK, FAINT = "#ffffff", "#f1f3f5", "#c3c9d1", "#1d2733", "#66717f"
NAVY, BLUE, PALE_BLUE = "#27476e", "#1f6fb2", "#e3effa"
STATUS_COLOURS = {"to move": BLUE, "protected": "#1b8a5a", "out": "#b5382e", "winner": "#a86f00"}
FLAG_STRIPES = {
    ITALIA: ("#008c45", PAPER, "#cd212a"),
    ARGENTINA: ("#74acdf", PAPER, "#74acdf"),
    FRANCE: ("#0055a4", PAPER, "#ef4135"),
}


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


class Odds(NamedTuple):
    title: str
    bars: Sequence[tuple[str, float, bool]]  # a move, its probability, and whether it was played


def table_picture(scene: Scene, odds: Odds | None = None) -> NDArray[np.uint8]:
    """Draw the table and, if `odds` is given, a panel of moves with their probabilities."""
    height = HEADER + ROW * len(scene.seats) + FOOTER
    canvas = Canvas(WIDTH + (0 if odds is None else ODDS_WIDTH), height, PAPER)
    _draw_header(canvas, scene)
    for place, seat in enumerate(scene.seats):
        _draw_seat(canvas, seat, scene.target_score, HEADER + ROW * place)
    _draw_caption(canvas, scene.last_move, height - FOOTER)
    if odds is not None:
        _draw_odds(canvas, odds, height)
    return canvas.pixels()


def _draw_header(canvas: Canvas, scene: Scene) -> None:
    top = 38
    canvas.text(scene.title, MARGIN + 12, top + 28, 28, INK)
    canvas.text(scene.viewpoint, MARGIN + 12, top + 58, 14, FAINT)
    canvas.text("Set aside", PILE_X, top - 14, 13, FAINT)
    _draw_cards(canvas, scene.aside, PILE_X, top)
    deck_x = PILE_X + 3 * (CARD_WIDTH + GAP)
    canvas.text(f"Deck: {scene.deck_size}", deck_x, top - 14, 13, FAINT)
    if scene.deck_size == 0:
        canvas.box((deck_x, top, CARD_WIDTH, CARD_HEIGHT), None, LINE, radius=7)
    for layer in range(min(scene.deck_size, 9)):
        _draw_back(canvas, deck_x + 5 * layer, top)
    if scene.deck:
        list_x = deck_x + CARD_WIDTH + 52
        lines = canvas.wrapped(", ".join(map(str, scene.deck)), 14, RIGHT - list_x)
        canvas.text("holds, in no order", list_x, top + 10, 13, FAINT)
        for place, line in enumerate(lines):
            canvas.text(line, list_x, top + 32 + 19 * place, 14, INK)
    canvas.text("Hand", HAND_X, HEADER - 10, 13, FAINT)
    canvas.text("Pile, oldest first", PILE_X, HEADER - 10, 13, FAINT)


def _draw_seat(canvas: Canvas, seat: Seat, target_score: int | None, top: int) -> None:
    is_mover = "to move" in seat.status
    panel = (MARGIN, top + 2, WIDTH - 2 * MARGIN, ROW - 6)
    canvas.box(panel, PALE_BLUE if is_mover else PANEL, BLUE if is_mover else None, radius=10)
    x = MARGIN + 12.0
    canvas.text(seat.name, x, top + 25, 20, FAINT if "out" in seat.status else INK)
    goal = f" of {target_score}" if target_score else ""
    canvas.text(f"Score {seat.score}{goal}", x, top + 52, 14, FAINT)
    for word in seat.status:
        width = canvas.width_of(word, 13) + 16
        canvas.box((x, top + 74, width, 22), STATUS_COLOURS[word], radius=11)
        canvas.text(word, x + width / 2, top + 85, 13, PAPER, "center")
        x += width + 4
    canvas.box((PILE_X - 17, top + 16, 1.5, ROW - 34), LINE)
    _draw_cards(canvas, seat.hand, HAND_X, top + 11)
    _draw_cards(canvas, seat.pile, PILE_X, top + 11)


def _draw_cards(canvas: Canvas, cards: Sequence[int], left: float, top: float) -> None:
    """A row of cards, which overlap if they must."""
    step = min(CARD_WIDTH + GAP, (RIGHT - left - CARD_WIDTH) / max(len(cards) - 1, 1))
    for place, card in enumerate(cards):
        if card == HIDDEN:
            _draw_back(canvas, left + step * place, top)
        else:
            visible = CARD_WIDTH if place == len(cards) - 1 else min(step, CARD_WIDTH)
            _draw_face(canvas, card, left + step * place, top, visible)


def _draw_back(canvas: Canvas, left: float, top: float) -> None:
    canvas.box((left, top, CARD_WIDTH, CARD_HEIGHT), NAVY, PAPER, radius=7)
    canvas.box((left + 7, top + 7, CARD_WIDTH - 14, CARD_HEIGHT - 14), None, "#7f9cc0", radius=4)
    canvas.text("ONZE", left + CARD_WIDTH / 2, top + CARD_HEIGHT / 2, 13, "#c9d8ea", "center")


def _draw_face(canvas: Canvas, card: int, left: float, top: float, visible: float) -> None:
    """Only the card's left `visible` pixels stay uncovered, so the number goes there."""
    canvas.box((left, top, CARD_WIDTH, CARD_HEIGHT), PAPER, FAINT, radius=7)
    middle = left + visible / 2
    if visible < CARD_WIDTH:
        middle += 1  # clear of the card's edge
    canvas.text(str(card), middle, top + 27, min(32, int(visible * 0.68)), INK, "center")
    _draw_flag(canvas, card, middle, top + 55, min(24, visible - 10))
    if visible == CARD_WIDTH:
        canvas.text(CARD_LABELS[card], middle, top + 75, 10, FAINT, "center")


def _draw_flag(canvas: Canvas, card: int, x: float, y: float, width: float) -> None:
    if card != ENGLAND and card not in FLAG_STRIPES:
        return
    height = width * 0.625
    left, top = x - width / 2, y - height / 2
    canvas.box((left - 1, top - 1, width + 2, height + 2), LINE)
    canvas.box((left, top, width, height), PAPER)
    if card == ENGLAND:
        canvas.box((left, y - 1.5, width, 3), "#ce1124")
        canvas.box((x - 1.5, top, 3, height), "#ce1124")
    for place, colour in enumerate(FLAG_STRIPES.get(card, ())):
        across = left, top + place * height / 3, width, height / 3
        upright = left + place * width / 3, top, width / 3, height
        canvas.box(across if card == ARGENTINA else upright, colour)


def _draw_caption(canvas: Canvas, text: str, top: int) -> None:
    for size in (17, 15, 13, 11):
        lines = canvas.wrapped(text, size, RIGHT - MARGIN - 12)
        if len(lines) * (size + 6) <= FOOTER - 10:
            break
    for place, line in enumerate(lines):
        y = top + FOOTER / 2 - 3 + (place - (len(lines) - 1) / 2) * (size + 6)
        canvas.text(line, MARGIN + 12, y, size, INK)


def _draw_odds(canvas: Canvas, odds: Odds, height: int) -> None:
    canvas.box((WIDTH, MARGIN, ODDS_WIDTH - MARGIN, height - 2 * MARGIN), PANEL, radius=10)
    left, width, title = WIDTH + 14, ODDS_WIDTH - MARGIN - 28, odds.title
    while canvas.width_of(title, 15) > width:
        title = "..." + title[4:]
    canvas.text(title, left, MARGIN + 24, 15, INK)
    for place, (words, probability, played) in enumerate(odds.bars):
        top, colour = 66 + 38 * place, BLUE if played else FAINT
        canvas.text(words, left, top + 8, 13, colour)
        canvas.text(f"{probability:.0%}", left + width, top + 8, 13, colour, "midright")
        canvas.box((left, top + 20, width, 6), PAPER, radius=3)
        canvas.box((left, top + 20, width * probability, 6), colour, radius=3)
    if not odds.bars:
        canvas.text("no move to rank", left, 74, 13, FAINT)
    if any(played for _, _, played in odds.bars):
        canvas.text("blue: the move that was made", left, height - MARGIN - 18, 13, BLUE)


def write_gif(path: Path, frames: Iterable[NDArray[np.uint8]], seconds_each: float) -> None:
    image = require("PIL.Image", "render")
    # Of Pillow's methods this is the quick one that leaves white exactly white.
    method = image.Quantize.MAXCOVERAGE
    first, *others = (image.fromarray(frame).quantize(method=method) for frame in frames)
    content, duration = io.BytesIO(), round(1000 * seconds_each)
    first.save(content, "GIF", save_all=True, append_images=others, duration=duration, loop=0)
    write_atomically(path, content.getvalue())


def png_bytes(frame: NDArray[np.uint8]) -> bytes:
    content = io.BytesIO()
    require("PIL.Image", "render").fromarray(frame).save(content, "PNG", optimize=True)
    return content.getvalue()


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
