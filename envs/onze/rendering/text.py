"""A scene as plain ASCII text."""

import textwrap
from collections.abc import Sequence

from onze.core.observations import View
from onze.core.words import counted
from onze.engine.sight import HIDDEN
from onze.rendering.scene import Moment, Scene

WIDTH = 79


def view_text(moment: Moment, view: View, you: int | None = None) -> str:
    """The table, and under it all that a seat has seen from its last move on."""
    return table_text(moment.scene(view, you)._replace(last_move=moment.news(view, you)))


def table_text(scene: Scene) -> str:
    deck = counted(scene.deck_size, "card")
    if scene.deck:
        deck += f" ({' '.join(map(str, scene.deck))})"
    goal = f", playing to {scene.target_score}" if scene.target_score else ""
    rows = [("", "Score", "Hand", "Pile", "")] + [
        (seat.name, str(seat.score), _cards(seat.hand), _cards(seat.pile), ", ".join(seat.status))
        for seat in scene.seats
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        f"{scene.title}{goal}, {scene.viewpoint}",
        f"Deck: {deck}   Aside: {_cards(scene.aside)}",
        *("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows),
        *textwrap.wrap(scene.last_move, WIDTH),
    ]
    return "\n".join(lines)


def _cards(cards: Sequence[int]) -> str:
    return " ".join("?" if card == HIDDEN else str(card) for card in cards) or "-"
