"""What a viewer can tell of the hidden hands from the draws it has seen. Never wrong."""

from typing import NamedTuple

import numpy as np

from onze.engine.actions import ARGENTINA, CARD_OF, ENGLAND, NO_TARGET, VALUE_OF
from onze.engine.jit import compiled
from onze.engine.rules import may_play, overloaded, target_of
from onze.engine.sight import HIDDEN, SeenDraw, seen_draw
from onze.engine.state import MAX_PLAYERS, NO_ACTION, NO_CARD, VALUES, State

# A set of values is the bits 1 to 11 of an integer. A "table" packs one set for each seat.
_SET_BITS = VALUES + 1
ANY_VALUE = (1 << _SET_BITS) - 2
_ANY_TABLE = sum(ANY_VALUE << (_SET_BITS * seat) for seat in range(MAX_PLAYERS))

# What a player who is still in may have kept after playing each card on a turn.
_KEPT_AFTER = np.array(
    [
        sum(
            1 << kept
            for kept in range(1, VALUES + 1)
            if may_play(card, kept) and not overloaded(card, kept)
        )
        for card in range(VALUES + 1)
    ]
)


class Deductions(NamedTuple):
    private: int  # table: the values that the viewer cannot rule out
    public: int  # table: the same for someone who saw no private card
    kept_over: int  # table: the cards played on turns when the present one may have been kept
    last_played: int  # table: one value at most
    shown_card: int  # the viewer's card, if it was shown to another seat
    shown_to: int  # those seats, as bits


@compiled
def only(value: int) -> int:
    return 1 << value


@compiled
def set_of(table: int, seat: int) -> int:
    return (table >> (_SET_BITS * seat)) & ANY_VALUE


@compiled
def _replaced(table: int, seat: int, values: int) -> int:
    shift = _SET_BITS * seat
    return (table & ~(ANY_VALUE << shift)) | (values << shift)


@compiled
def _narrowed(table: int, seat: int, values: int) -> int:
    return _replaced(table, seat, set_of(table, seat) & values)


@compiled
def _swapped(table: int, seat: int, other: int) -> int:
    return _replaced(_replaced(table, seat, set_of(table, other)), other, set_of(table, seat))


@compiled
def _from_lowest_up(values: int) -> int:
    return ANY_VALUE & -(values & -values)


@compiled
def _from_highest_down(values: int) -> int:
    for shift in (1, 2, 4, 8):
        values |= values >> shift
    return values & ANY_VALUE


@compiled
def _after_draw(game: State, table: int, draw: SeenDraw, card: int, target: int) -> int:
    """Update the possible hands with the public side of a draw. `target` is one really hit."""
    values = set_of(table, draw.seat)
    if draw.shuffled and game.four_when_held:
        values = only(4)
    if card != NO_CARD and not draw.forced:
        if values & only(card):  # the old card may be the one played
            values = ANY_VALUE
        values &= _KEPT_AFTER[card]
        if card == 4 and not draw.shuffled:
            values &= ~only(ENGLAND)
    if draw.shuffled and not game.four_when_held:
        values = ANY_VALUE
    if card == ARGENTINA and draw.exposed != NO_CARD:
        values = only(VALUE_OF[draw.action])
    table = _replaced(table, draw.seat, values)

    if target == NO_TARGET:
        return table
    if card == 1 and draw.exposed != NO_CARD:
        return _replaced(table, target, ANY_VALUE)
    if card == 3:
        return _swapped(table, draw.seat, target)
    if card == 5 and draw.put_out:
        return _narrowed(table, draw.seat, _from_lowest_up(only(draw.exposed + 1)))
    if card == 5:
        table = _narrowed(table, target, _from_lowest_up(values))
        return _narrowed(table, draw.seat, _from_highest_down(set_of(table, target)))
    if card == 11:
        return _narrowed(table, target, ~only(VALUE_OF[draw.action]))
    return table


@compiled
def _after_glimpse(table: int, draw: SeenDraw, card: int, target: int) -> int:
    """Add the cards that a 2, 3 or 5 showed to the viewer."""
    table = _replaced(table, target, only(draw.target_card))
    if draw.actor_card != NO_CARD:
        table = _replaced(table, draw.seat, only(draw.actor_card))
    return _swapped(table, draw.seat, target) if card == 3 else table


@compiled
def deduce(game: State, viewer: int) -> Deductions:
    private = public = _ANY_TABLE
    kept_over = last_played = shown_card = shown_to = 0
    for index in range(game.draw_count):
        draw = seen_draw(game, viewer, index)
        seat = draw.seat
        card, target = NO_CARD, NO_TARGET
        if draw.action != NO_ACTION:
            card = CARD_OF[draw.action]
            target = NO_TARGET if draw.blocked else target_of(game, seat, draw.action)

        if card != NO_CARD and not draw.forced:
            held = set_of(public if seat == viewer else private, seat)
            earlier = 0 if held == only(card) else set_of(kept_over, seat)
            kept_over = _replaced(kept_over, seat, earlier | only(card))
            last_played = _replaced(last_played, seat, only(card))
            if seat == viewer and card == shown_card:
                shown_to = 0
        renewed = _seat_with_new_card(draw, card, target)
        if renewed != NO_TARGET:
            kept_over = _replaced(kept_over, renewed, 0)
            shown_to = 0 if renewed == viewer else shown_to
        if card == 3 and target != NO_TARGET:
            kept_over = _swapped(kept_over, seat, target)

        public = _after_draw(game, public, draw, card, target)
        private = _after_draw(game, private, draw, card, target)
        if NO_CARD < draw.target_card < HIDDEN:
            private = _after_glimpse(private, draw, card, target)
            if viewer == target or card != 2:
                other = seat + target - viewer
                shown_to = only(other) | (0 if card == 3 else shown_to)
                holds_targets_card = (viewer == target) != (card == 3)
                shown_card = draw.target_card if holds_targets_card else draw.actor_card
    shown_card = shown_card if shown_to else NO_CARD
    return Deductions(private, public, kept_over, last_played, shown_card, shown_to)


@compiled
def _seat_with_new_card(draw: SeenDraw, card: int, target: int) -> int:
    """Who lost their card to the deck or a pile, other than by playing it."""
    if draw.shuffled or (card == ARGENTINA and draw.exposed != NO_CARD):
        return draw.seat
    return target if card == 1 and draw.exposed != NO_CARD else NO_TARGET
