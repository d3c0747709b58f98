"""How `counter` reads the table: what the others may hold, and its odds against each of them.

Seats are counted from the viewer, which is seat 0. The odds are rules of thumb, not exact.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from onze.engine import features
from onze.engine.actions import ARGENTINA, COMPARE, DISCARD, ENGLAND, GUESS, LIMIT, SWAP
from onze.engine.compiler.extremes import larger, smaller
from onze.engine.compiler.jit import compiled
from onze.engine.state import MAX_PLAYERS, NO_CARD, VALUES, Floats

KEPT_LOWER = 0.45  # how readily a player keeps a card lower than one that it played
ATTACK = 0.45  # how often a 1, a 5 or an 11 does the harm that it could
BAD_DRAW = 0.7  # how often a draw that could cost the lead does
COMEBACK = 0.25  # how much each of the leader's turns does to win a lost lead back
MARGIN = 0.015  # how much safer each point of a lead makes it

_SAFE_WITH_LIMIT = 5  # the highest card that may be held with an 8
_RULE_CANCELLED = features.RULES + 5

Notes: TypeAlias = Any  # one record of NOTES
NOTES = np.dtype(
    [
        ("draw", "f8", VALUES + 1),  # the chance of drawing each value
        ("higher", "f8", VALUES + 1),  # the chance of drawing a higher one
        ("one_card", "f8"),  # the chance of drawing a given copy
        ("belief", "f8", (MAX_PLAYERS, VALUES + 1)),  # the chance that a rival holds a value
        ("may_hold", "i8", MAX_PLAYERS),  # the values with a chance, as bits; none if out
        ("wait", "i8", MAX_PLAYERS),  # turns by others before the seat's next
        ("best_in_pile", "i8", MAX_PLAYERS),  # if above England
        ("still_in", "i8"),
        ("deck_size", "i8"),
        ("last_one_removes", "?"),  # a 1 on an empty deck
    ],
    align=True,
)


class Player(NamedTuple):
    """A seat as it would stand after the move."""

    card: int
    turns: float  # still to come
    draws_last: bool  # on its next turn
    protected: bool
    shown: bool  # the other side knows the card
    best_in_pile: int


@compiled
def _note_deck(row: Floats, notes: Notes) -> None:
    unseen = 0.0
    for value in range(VALUES):
        unseen += row[features.UNSEEN + value]
    notes.one_card = 1 / larger(unseen - 1, 1.0)  # the rival in a duel holds one
    notes.higher[VALUES] = 0
    for value in range(VALUES, NO_CARD, -1):
        notes.draw[value] = row[features.UNSEEN + value - 1] * notes.one_card
        notes.higher[value - 1] = notes.higher[value] + notes.draw[value]
    notes.deck_size = int(row[features.DECK_SIZE] * VALUES + 0.5)
    notes.last_one_removes = not row[_RULE_CANCELLED]


@compiled
def _note_belief(row: Floats, seat: int, notes: Notes) -> None:
    """Weigh the cards that a rival may hold by the cards that it chose to play instead."""
    may_hold = row[features.MAY_HOLD + seat * VALUES :]
    kept_over = row[features.KEPT_OVER + seat * VALUES :]
    weight, total, values = 1.0, 0.0, 0
    for value in range(VALUES, NO_CARD, -1):
        belief = may_hold[value - 1] * (1.0 if value == ENGLAND else weight)  # nobody plays it
        notes.belief[seat, value] = belief
        values |= (belief > 0) << value
        total += belief
        weight *= 1 - (1 - KEPT_LOWER) * kept_over[value - 1]
    notes.may_hold[seat] = values
    scale = 1 / total
    for value in range(1, VALUES + 1):
        notes.belief[seat, value] *= scale


@compiled
def take_notes(row: Floats, notes: Notes) -> None:
    _note_deck(row, notes)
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
                best = larger(
                    best, value * int(row[features.PILES + seat * VALUES + value - 1] > 0)
                )
            notes.best_in_pile[seat] = best
            if seat:
                _note_belief(row, seat, notes)


@compiled
def player(notes: Notes, seat: int, card: int, drawn: int, protected: bool, shown: bool) -> Player:
    """A seat after a move that takes `drawn` more cards from the deck."""
    left_after_next_turn = notes.deck_size - drawn - notes.wait[seat] - 1
    turns = larger(np.floor(left_after_next_turn / larger(notes.still_in, 2)) + 1, 0.0)
    draws_last = left_after_next_turn == 0
    return Player(card, turns, draws_last, protected, shown, notes.best_in_pile[seat])


@compiled
def holding(seat: Player, card: int) -> Player:
    return Player(card, seat.turns, seat.draws_last, seat.protected, seat.shown, seat.best_in_pile)


@compiled
def rank(seat: Player) -> int:
    """A 9 that can still be played is as good as the best card in its holder's pile."""
    return larger(seat.card, seat.best_in_pile * (seat.card == ARGENTINA) * (seat.turns > 0))


@compiled
def _chance_to_play(notes: Notes, seat: Player, value: int, turns: float) -> float:
    """The chance that a seat has a card to play in so many turns."""
    return float(smaller(turns * larger(notes.draw[value], seat.card == value), 1.0))


@compiled
def _survival(notes: Notes, seat: Player, rival: Player) -> float:
    """The chance of not being put out, by an 8 or by the rival."""
    overload = notes.draw[LIMIT] * (seat.card > _SAFE_WITH_LIMIT)
    if seat.card == LIMIT:
        overload = notes.higher[_SAFE_WITH_LIMIT] - notes.one_card * (rival.card > _SAFE_WITH_LIMIT)
    safe = 1 - smaller(smaller(seat.turns, overload), 1.0)

    attacks = larger(rival.turns - seat.protected, 0.0)
    sure_removal = rival.draws_last and notes.last_one_removes
    one_removes = 1.0 if sure_removal else ATTACK * (seat.card == ENGLAND)
    five_removes = ATTACK * smaller(larger(notes.higher[seat.card], rival.card > seat.card), 1.0)
    safe *= 1 - one_removes * _chance_to_play(notes, rival, DISCARD, attacks)
    safe *= 1 - five_removes * _chance_to_play(notes, rival, COMPARE, attacks)
    safe *= 1 - ATTACK * seat.shown * _chance_to_play(notes, rival, GUESS, attacks)
    return float(safe)


@compiled
def _lead_holds(notes: Notes, leader: Player, rival: Player) -> float:
    """The chance that the higher card is still the higher when the deck runs out."""
    lead = rank(leader)
    attacks = larger(rival.turns - leader.protected, 0.0)
    holds = 1 - BAD_DRAW * smaller(rival.turns * notes.higher[lead], 1.0)
    holds *= 1 - _chance_to_play(notes, rival, SWAP, attacks)
    holds *= 1 - ATTACK * _chance_to_play(notes, rival, DISCARD, attacks)
    holds *= 1 - (rival.best_in_pile > lead) * _chance_to_play(notes, rival, ARGENTINA, rival.turns)
    # Whoever draws England or a 3 must part with the high card, unless it waits in the pile.
    must_part = (notes.draw[ENGLAND] + notes.draw[SWAP]) * (lead == leader.card)
    holds *= 1 - BAD_DRAW * smaller(leader.turns * must_part, 1.0)
    lost = (1 - holds) * (1 - MARGIN * (lead - rank(rival)))
    return float(1 - lost / (1 + COMEBACK * leader.turns))


@compiled
def duel(notes: Notes, me: Player, rival: Player, unseen: int) -> float:
    """The chance of finishing the round ahead of one rival. One of the two holds `unseen`."""
    chance = notes.draw[unseen]
    notes.draw[unseen] -= notes.one_card
    ahead = 0.5
    if rank(me) > rank(rival):
        ahead = _lead_holds(notes, me, rival)
    elif rank(me) < rank(rival):
        ahead = 1 - _lead_holds(notes, rival, me)
    mine, theirs = _survival(notes, me, rival), _survival(notes, rival, me)
    notes.draw[unseen] = chance
    return mine * theirs * ahead + (1 - theirs) * (1 + mine) / 2
