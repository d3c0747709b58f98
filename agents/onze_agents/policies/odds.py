"""How `counter` reads the table: what the others may hold, and its odds against each of them.

Seats are counted from the viewer, which is seat 0.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from onze.engine import features
from onze.engine.actions import ARGENTINA, ENGLAND
from onze.engine.jit import compiled
from onze.engine.state import MAX_PLAYERS, NO_CARD, VALUES, Floats

KEPT_LOWER = 0.3  # how readily a player keeps a card lower than one that it played
LAST_ONE = 0.8  # a 1 is saved for the last turn, where it is a sure removal
ONE_ON_ENGLAND = 0.6  # a 1 is aimed at whoever holds England
FIVE = 0.7  # a 5 is played when it would win
GUESS = 0.5  # an 11 names a card that was shown
SWAP = 0.7  # a 3 takes the lead
DISCARD = 0.4  # a 1 takes the lead
CLOG = 0.6  # drawing England or a 3 loses the lead
COMEBACK = 0.25  # each turn left wins a lost lead back
HIGH_CARD = 0.005  # each point of difference, while there are cards to draw
LATER = 0.5
NINE = 0.8

Notes: TypeAlias = Any  # one record of NOTES
NOTES = np.dtype(
    [
        ("unseen", "f8", VALUES + 1),  # copies of each value
        ("above", "f8", VALUES + 1),  # unseen cards higher than each value
        ("belief", "f8", (MAX_PLAYERS, VALUES + 1)),  # the chance that a seat holds a value
        ("may_hold", "i8", MAX_PLAYERS),  # the values with a chance, as bits; none if out
        ("wait", "i8", MAX_PLAYERS),  # turns by others before the seat's next
        ("best_in_pile", "i8", MAX_PLAYERS),
        ("still_in", "i8"),
        ("deck_size", "i8"),
        ("last_one_removes", "?"),
    ],
    align=True,
)


class Player(NamedTuple):
    """A seat as it would stand after the move."""

    card: int
    turns: int  # still to come
    draws_last: bool
    protected: bool
    shown: bool  # the other side knows the card
    best_in_pile: int


@compiled
def _note_belief(row: Floats, seat: int, notes: Notes) -> None:
    """Weigh the cards that a seat may hold by the cards that it chose to play instead."""
    weight, total = 1.0, 0.0
    for value in range(VALUES, NO_CARD, -1):
        entry = seat * VALUES + value - 1
        belief = row[features.MAY_HOLD + entry] * (1.0 if value == ENGLAND else weight)
        notes.belief[seat, value] = belief
        notes.may_hold[seat] |= (belief > 0) << value
        total += belief
        weight *= KEPT_LOWER if row[features.KEPT_OVER + entry] else 1.0
    scale = 1 / total
    for value in range(1, VALUES + 1):
        notes.belief[seat, value] *= scale


@compiled
def take_notes(row: Floats, notes: Notes) -> None:
    notes.unseen[NO_CARD] = notes.above[VALUES] = 0
    for value in range(VALUES, NO_CARD, -1):
        notes.unseen[value] = row[features.UNSEEN + value - 1]
        notes.above[value - 1] = notes.above[value] + notes.unseen[value]
    notes.deck_size = int(row[features.DECK_SIZE] * VALUES + 0.5)
    notes.last_one_removes = not row[features.RULES + 5]
    turn = 0
    for seat in range(MAX_PLAYERS):
        turn = seat if row[features.TURN + seat] else turn
    notes.still_in = 0
    for step in range(1, MAX_PLAYERS + 1):
        seat = (turn + step) % MAX_PLAYERS
        notes.may_hold[seat] = 0
        if row[features.SEATED + seat] and not row[features.OUT + seat]:
            notes.wait[seat] = notes.still_in
            notes.still_in += 1
            best = NO_CARD
            for value in range(ENGLAND + 1, VALUES + 1):
                best = value if row[features.PILES + seat * VALUES + value - 1] else best
            notes.best_in_pile[seat] = best
            if seat:
                _note_belief(row, seat, notes)


@compiled
def player(notes: Notes, seat: int, card: int, drawn: int, protected: bool, shown: bool) -> Player:
    """A seat after a move that takes `drawn` more cards from the deck."""
    cards = np.uint32(max(notes.deck_size - drawn - notes.wait[seat], 0))
    seats = np.uint32(max(notes.still_in, 2))
    turns = np.int64(np.uint32(cards + seats - 1) // seats)
    draws_last = (turns - 1) * np.int64(seats) + 1 == cards
    return Player(card, turns, draws_last, protected, shown, notes.best_in_pile[seat])


@compiled
def holding(seat: Player, card: int) -> Player:
    return Player(card, seat.turns, seat.draws_last, seat.protected, seat.shown, seat.best_in_pile)


class Deck(NamedTuple):
    """The unseen cards, but for two that a line of play has placed elsewhere."""

    first: int
    second: int
    each: float  # the chance of drawing one given card


@compiled
def deck_without(notes: Notes, first: int, second: int) -> Deck:
    size = notes.above[NO_CARD] - (first != NO_CARD) - (second != NO_CARD)
    return Deck(first, second, 1 / max(size, 1.0))


@compiled
def chance_of(notes: Notes, deck: Deck, value: int) -> float:
    copies = notes.unseen[value] - (deck.first == value) - (deck.second == value)
    return float(max(copies, 0.0) * deck.each)


@compiled
def _chance_above(notes: Notes, deck: Deck, value: int) -> float:
    copies = notes.above[value] - (deck.first > value) - (deck.second > value)
    return float(max(copies, 0.0) * deck.each)


@compiled
def _gets(notes: Notes, deck: Deck, seat: Player, value: int, turns: int) -> float:
    """The chance that a seat has a card to play in so many turns."""
    return min(turns * (1.0 if seat.card == value else chance_of(notes, deck, value)), 1.0)


@compiled
def _survival(notes: Notes, deck: Deck, seat: Player, rival: Player) -> float:
    """The chance of not being put out, by an 8 or by the rival."""
    if seat.card == 8:
        safe = 1 - min(seat.turns, 1) * _chance_above(notes, deck, 5)
    else:
        turns = min(seat.turns, 1) * (seat.card > 5) + LATER * max(seat.turns - 1, 0)
        safe = 1 - min(turns * chance_of(notes, deck, 8), 1.0)
    attacks = max(rival.turns - seat.protected, 0)
    if rival.draws_last and notes.last_one_removes:
        kept = _gets(notes, deck, rival, 1, attacks)
        safe *= 1 - kept * (LAST_ONE if rival.turns > 1 else 1.0)
    elif seat.card == ENGLAND:
        safe *= 1 - ONE_ON_ENGLAND * _gets(notes, deck, rival, 1, attacks)
    higher = 1.0 if rival.card > seat.card else _chance_above(notes, deck, seat.card)
    safe *= 1 - FIVE * higher * _gets(notes, deck, rival, 5, attacks)
    if seat.shown:
        safe *= 1 - GUESS * _gets(notes, deck, rival, 11, attacks)
    return safe


@compiled
def _lead_holds(notes: Notes, deck: Deck, leader: Player, rival: Player) -> float:
    """The chance that the higher card is still the higher when the deck runs out."""
    attacks = max(rival.turns - leader.protected, 0)
    holds = 1.0
    higher = _chance_above(notes, deck, leader.card)
    for _ in range(rival.turns):
        holds *= 1 - higher
    holds *= 1 - SWAP * _gets(notes, deck, rival, 3, attacks)
    holds *= 1 - DISCARD * _gets(notes, deck, rival, 1, attacks)
    if rival.best_in_pile > leader.card:
        holds *= 1 - NINE * _gets(notes, deck, rival, ARGENTINA, rival.turns)
    clogs = chance_of(notes, deck, ENGLAND) + chance_of(notes, deck, 3)
    holds *= 1 - CLOG * min(leader.turns * clogs, 1.0)
    margin = HIGH_CARD * (leader.card - rival.card) * (notes.deck_size > 0)
    return 1 - (1 - holds) * (1 - margin) / (1 + COMEBACK * leader.turns)


@compiled
def duel(notes: Notes, deck: Deck, me: Player, rival: Player) -> float:
    """The chance of finishing the round ahead of one rival."""
    ahead = 0.5
    if me.card > rival.card:
        ahead = _lead_holds(notes, deck, me, rival)
    elif me.card < rival.card:
        ahead = 1 - _lead_holds(notes, deck, rival, me)
    mine, theirs = _survival(notes, deck, me, rival), _survival(notes, deck, rival, me)
    return mine * theirs * ahead + (1 - theirs) * (1 + mine) / 2
