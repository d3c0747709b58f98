"""The "features" observation, a summary with one shape under every option, and the state vector.

An observation is a row of named blocks. Those by seat start with the viewer, and those by value run
from 1 to 11.
"""

from typing import TypeAlias

import numpy as np

from onze.engine.actions import count_of, first_of
from onze.engine.compiler.intrinsics import larger, smaller, write_counts, write_values
from onze.engine.compiler.jit import compiled
from onze.engine.counts import among, from_copies, one, size_of
from onze.engine.knowledge import PUBLIC, set_of
from onze.engine.rules import as_seat, offset_from, round_is_over, seat_among, seats
from onze.engine.sight import HIDDEN, REFEREE, seen_aside, seen_hand
from onze.engine.state import (
    DECIDING,
    MAX_PLAYERS,
    NO_CARD,
    VALUES,
    Card,
    CardCounts,
    Floats,
    State,
)

Blocks: TypeAlias = dict[str, tuple[int, int]]  # name: (length, highest entry)


def lay_out(blocks: Blocks) -> dict[str, slice]:
    layout = {}
    start = 0
    for name, (length, _) in blocks.items():
        layout[name] = slice(start, start + length)
        start += length
    return layout


DECK_STEPS = 8
_BY_SEAT_AND_VALUE = MAX_PLAYERS * VALUES

BLOCKS: Blocks = {
    "hand": (VALUES, 2),  # copies held
    "forced_discard": (VALUES, 1),  # discarded through a 1, and still to be applied
    "unseen": (VALUES, 4),  # copies not in the viewer's hand, a pile or face up aside
    "piles": (_BY_SEAT_AND_VALUE, 4),  # copies in each pile
    "may_hold": (_BY_SEAT_AND_VALUE, 1),  # shares of 1; the viewer's row is the public view
    "last_played": (_BY_SEAT_AND_VALUE, 1),  # on the seat's own turn
    "kept_over": (_BY_SEAT_AND_VALUE, 1),  # cards played in preference to the one now held
    "shown_card": (VALUES, 1),  # the viewer's card, if another seat was shown it
    "shown_to": (MAX_PLAYERS, 1),
    "seated": (MAX_PLAYERS, 1),
    "out": (MAX_PLAYERS, 1),
    "protected": (MAX_PLAYERS, 1),
    "turn": (MAX_PLAYERS, 1),
    "to_move": (MAX_PLAYERS, 1),
    "points_needed": (MAX_PLAYERS, 10),  # divided by 11; 0 when the episode is a round
    "deck_size": (1, 3),  # divided by 11
    "deck_size_one_hot": (DECK_STEPS, 1),  # 0 to 6, then 7 or more
    "full_deck": (VALUES, 4),
    "rules": (6, 1),  # round, points, aside face up, held, inert, cancelled
}
LAYOUT = lay_out(BLOCKS)
(
    HAND,
    FORCED_DISCARD,
    UNSEEN,
    PILES,
    MAY_HOLD,
    LAST_PLAYED,
    KEPT_OVER,
    SHOWN_CARD,
    SHOWN_TO,
    SEATED,
    OUT,
    PROTECTED,
    TURN,
    TO_MOVE,
    POINTS_NEEDED,
    DECK_SIZE,
    DECK_SIZE_ONE_HOT,
    FULL_DECK,
    RULES,
) = (block.start for block in LAYOUT.values())
SIZE = LAYOUT["rules"].stop

_ELEVENTHS = (np.arange(256) / VALUES).astype(np.float32)  # quicker than dividing


@compiled
def count_card(row: Floats, block: int, card: Card, copies: int) -> None:
    """Add to a card's entry in a block by value, if the viewer can see the card."""
    if NO_CARD < card < HIDDEN:
        row[block + card - 1] += copies


@compiled
def _mark_card(row: Floats, block: int, card: Card) -> None:
    """Flag a card in an empty block by value. NO_CARD leaves it empty, and takes no branch."""
    row[block + larger(card - 1, 0)] = card != NO_CARD


@compiled
def _write_cards(
    game: State, players: int, viewer: int, row: Floats
) -> tuple[CardCounts, CardCounts]:
    """Return the viewer's hand and the cards it has not seen."""
    unseen = from_copies(game.full_deck)
    write_counts(row, FULL_DECK, unseen, 1)
    for offset in range(players):
        pile = game.pile_cards[seat_among(players, viewer, offset)]
        write_counts(row, PILES + offset * VALUES, pile, 1)
        unseen -= pile
    held, drawn = seen_hand(game, viewer, viewer)
    hand = one(held) + one(drawn)
    unseen -= hand + one(seen_aside(game, viewer, 0)) + one(seen_aside(game, viewer, 1))
    write_counts(row, HAND, hand, 1)
    write_counts(row, UNSEEN, unseen, 1)
    _mark_card(row, FORCED_DISCARD, game.discarded)
    return hand, unseen


@compiled
def _may_hold(
    game: State, players: int, viewer: int, offset: int, hand: CardCounts, unseen: CardCounts
) -> CardCounts:
    seat = seat_among(players, viewer, offset)
    if round_is_over(game) or game.hand[seat] == NO_CARD:
        return one(seen_hand(game, viewer, seat)[0])
    if offset == 0:
        return among(unseen + hand, set_of(game.possible[seat], PUBLIC))
    for other in range(players if players > 2 else 0):  # a third seat's known card
        values = set_of(game.possible[other], viewer)
        if other != seat and other != viewer and not game.out[other] and count_of(values) == 1:
            unseen -= one(first_of(values))
    return among(unseen, set_of(game.possible[seat], viewer))


@compiled
def _write_seat(game: State, viewer: int, seat: int, offset: int, row: Floats) -> None:
    row[SEATED + offset] = 1
    row[OUT + offset] = game.out[seat]
    row[PROTECTED + offset] = game.protected[seat]
    row[SHOWN_TO + offset] = (game.shown_to[viewer] >> seat) & 1
    if not game.single_round:
        row[POINTS_NEEDED + offset] = _ELEVENTHS[larger(game.target_score - game.scores[seat], 0)]
    _mark_card(row, LAST_PLAYED + offset * VALUES, game.last_played[seat])
    kept_over = 0 if game.out[seat] else set_of(game.kept_over[seat], viewer if offset else PUBLIC)
    write_values(row, KEPT_OVER + offset * VALUES, kept_over)


@compiled
def _write_table(game: State, players: int, viewer: int, row: Floats) -> None:
    hand, unseen = _write_cards(game, players, viewer, row)
    for offset in range(players):
        _write_seat(game, viewer, seat_among(players, viewer, offset), offset, row)
        cards = _may_hold(game, players, viewer, offset, hand, unseen)
        write_counts(row, MAY_HOLD + offset * VALUES, cards, larger(size_of(cards), 1))


@compiled
def _write_rule(row: Floats, place: int, is_on: bool) -> None:
    if is_on:  # alike in all the games of an array, so the processor always guesses right
        row[RULES + place] = 1


@compiled
def write_features(game: State, viewer: int, row: Floats) -> None:
    for index in range(SIZE):
        row[index] = 0
    viewer = as_seat(viewer)
    if game.players == 2:  # with a constant, the compiler unrolls the loops over the seats
        _write_table(game, 2, viewer, row)
    else:
        _write_table(game, smaller(game.players, MAX_PLAYERS), viewer, row)
    _mark_card(row, SHOWN_CARD, game.hand[viewer] * (game.shown_to[viewer] != 0))
    if not round_is_over(game):
        row[TURN + offset_from(game, viewer, game.turn)] = 1
    if game.phase == DECIDING:
        row[TO_MOVE + offset_from(game, viewer, game.mover)] = 1
    deck_size = larger(game.deck_size, 0)  # the bound spares tests for negative indices
    row[DECK_SIZE] = _ELEVENTHS[deck_size]
    row[DECK_SIZE_ONE_HOT + smaller(deck_size, DECK_STEPS - 1)] = 1
    _write_rule(row, 0, game.single_round)
    _write_rule(row, 1, game.points_reward)
    _write_rule(row, 2, game.aside_face_up)
    _write_rule(row, 3, game.four_when_held)
    _write_rule(row, 4, game.inert_discards)
    _write_rule(row, 5, game.empty_deck_cancels)


# The state vector, for centralised critics: seat 0's features, then every hidden card.
STATE_BLOCKS = BLOCKS | {
    "hands": (MAX_PLAYERS * VALUES, 2),
    "deck": (VALUES, 4),
    "aside": (VALUES, 2),
    "first_player": (MAX_PLAYERS, 1),
}
HANDS, DECK, ASIDE, FIRST_PLAYER = (
    lay_out(STATE_BLOCKS)[name].start for name in ("hands", "deck", "aside", "first_player")
)


@compiled
def write_state_vector(game: State, row: Floats) -> None:
    write_features(game, 0, row)
    for index in range(HANDS, len(row)):
        row[index] = 0
    for seat in seats(game):
        for card in seen_hand(game, REFEREE, seat):
            count_card(row, HANDS + seat * VALUES, card, 1)
    for value in range(VALUES):
        row[DECK + value] = game.deck[value + 1]
    for place in range(2):
        count_card(row, ASIDE, seen_aside(game, REFEREE, place), 1)
    row[FIRST_PLAYER + game.first] = 1
