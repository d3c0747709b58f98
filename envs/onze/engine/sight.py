"""Who sees what. Observations, texts and search keys read hands and draws only through here."""

from typing import NamedTuple

from onze.engine.chance import Hash, mix
from onze.engine.compiler.intrinsics import larger, smaller
from onze.engine.compiler.jit import compiled
from onze.engine.rules import round_is_over, target_of
from onze.engine.state import (
    BLOCKED,
    FORCED,
    MAX_PLAYERS,
    NO_ACTION,
    NO_CARD,
    PUT_OUT,
    SHUFFLED,
    Card,
    State,
)

SPECTATOR = -1  # sees what everyone sees
REFEREE = -2  # sees every card
HIDDEN = 12  # a card that is there, but face down to this viewer


class SeenDraw(NamedTuple):
    """The fields of `state.DRAW` as one viewer saw them."""

    seat: int
    forced: bool
    card: Card
    shuffled: bool
    redrawn: Card
    action: int
    blocked: bool
    exposed: Card
    put_out: bool
    actor_card: Card
    target_card: Card


@compiled
def _face(card: Card, visible: bool) -> Card:
    return card if visible or card == NO_CARD else HIDDEN


@compiled
def _owns(viewer: int, seat: int) -> bool:
    return viewer == seat or viewer == REFEREE


@compiled
def seen_aside(game: State, viewer: int, place: int) -> Card:
    return _face(game.aside[place], game.aside_face_up or viewer == REFEREE)


@compiled
def seen_dealt(game: State, viewer: int, seat: int) -> Card:
    return _face(game.dealt[seat], _owns(viewer, seat))


@compiled
def seen_hand(game: State, viewer: int, seat: int) -> tuple[Card, Card]:
    """A seat's card, and the second one that it holds while it chooses."""
    visible = _owns(viewer, seat) or round_is_over(game)
    second = game.drawn if seat == game.mover else NO_CARD
    return _face(game.hand[seat], visible), _face(second, visible)


@compiled
def seen_draw(game: State, viewer: int, index: int) -> SeenDraw:
    draw = game.draws[index]
    own = _owns(viewer, draw.seat)
    involved = own or (
        viewer != SPECTATOR
        and draw.action != NO_ACTION
        and viewer == target_of(game, draw.seat, draw.action)
    )
    return SeenDraw(
        draw.seat,
        draw.marks & FORCED != 0,
        _face(draw.card, own),
        draw.marks & SHUFFLED != 0,
        _face(draw.redrawn, own),
        draw.action,
        draw.marks & BLOCKED != 0,
        draw.exposed,
        draw.marks & PUT_OUT != 0,
        _face(draw.actor_card, involved),
        _face(draw.target_card, involved),
    )


@compiled
def packed(draw: SeenDraw) -> int:
    """A seen draw as one integer: equal only for equal draws."""
    number = ((draw.action + 1) * 4 + draw.seat) * 16
    number += draw.blocked * 8 + draw.forced * 4 + draw.shuffled * 2 + draw.put_out
    number = (number * 16 + draw.card) * 16 + draw.redrawn
    return ((number * 16 + draw.exposed) * 16 + draw.actor_card) * 16 + draw.target_card


@compiled
def sight_key(game: State, viewer: int) -> Hash:
    """A hash of all that the viewer has seen of a round still in play."""
    aside = seen_aside(game, viewer, 0), seen_aside(game, viewer, 1)
    dealt = seen_dealt(game, viewer, viewer) if viewer >= 0 else NO_CARD
    key = mix(0, ((min(aside) * 16 + max(aside)) * 16 + dealt) * 8 + viewer)
    for index in range(game.draw_count):
        key = mix(key, packed(seen_draw(game, viewer, index)))
    return key


@compiled
def hidden_key(game: State) -> int:
    """The hidden cards as one number: the drawn card, the cards aside in any order, and the hands.

    Games that look alike to a spectator and have the same key have the same deck and future.
    """
    first, second = game.aside[0], game.aside[1]
    key = (game.drawn * HIDDEN + larger(first, second)) * HIDDEN + smaller(first, second)
    for seat in range(MAX_PLAYERS - 1, -1, -1):
        key = key * HIDDEN + game.hand[seat]
    return int(key)
