"""A scene as a picture. Its size depends only on the number of players, as video needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.core.words import CARD_LABELS
from onze.engine.actions import ARGENTINA, ENGLAND, FRANCE, ITALIA
from onze.engine.sight import HIDDEN
from onze.rendering.canvas import Canvas
from onze.rendering.scene import Scene, Seat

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
