"""`counter`: a script that counts cards, uses what it saw, and plays the odds and the score.

It rates each legal action by the chance of winning the round afterwards, times what that win is
worth. The chance is a product over the rivals of `_duel`, averaged over what each may hold. These
odds are rules of thumb. Seats are counted from the viewer, which is seat 0.
"""

from typing import Any, NamedTuple, TypeAlias, Unpack

import numpy as np
from numpy.typing import NDArray

from onze.core.options import GameOptions, Options
from onze.core.policy import checked_rows
from onze.engine import features
from onze.engine.actions import (
    AIMED_AT,
    ARGENTINA,
    CARD_OF,
    COMPARE,
    DISCARD,
    ENGLAND,
    GUESS,
    ITALIA,
    LIMIT,
    LOOK,
    OFFSET_OF,
    SWAP,
    VALUE_OF,
    WITH_CARD,
    contains,
    first_of,
    without_first,
)
from onze.engine.compiler.intrinsics import larger, read_actions, smaller
from onze.engine.compiler.jit import compiled, in_place_kernel
from onze.engine.state import MAX_PLAYERS, NO_CARD, VALUES, ActionSet, Floats, Masks
from onze_agents.policies.scripted import card_kept

POINTS = 1.2  # what scoring all the missing points adds to a round's worth of 1
LOOK_BONUS = 0.03  # what seeing a rival's card adds
BACKFIRE = 0.5  # how often a 3 or an 11 that a rival is made to discard ruins us
FADE = 0.5  # how fast today's order of the hands loses meaning, for each card in the deck
KEPT_LOWER = 0.45  # how readily a player keeps a card lower than one that it played
ATTACK = 0.45  # how often a 1, a 5 or an 11 does the harm that it could
BAD_DRAW = 0.7  # how often a draw that could cost the lead does
COMEBACK = 0.25  # how much each of the leader's turns does to win a lost lead back
MARGIN = 0.015  # how much safer each point of a lead makes it

_SAFE_WITH_LIMIT = 5  # the highest card that may be held with an 8
_RULE_POINTS = features.RULES + 1
_RULE_INERT = features.RULES + 4
_RULE_CANCELLED = features.RULES + 5
_NOBODY = 0  # as a rival
_GOING_OUT = -1.0
_TINY = 1e-6  # above the rounding in a row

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


class _Player(NamedTuple):
    """A seat as it would stand after the move."""

    card: int
    turns: float  # still to come
    draws_last: bool  # on its next turn
    protected: bool
    shown: bool  # the other side knows the card
    best_in_pile: int


class CounterPolicy:
    """Counts cards, remembers what it saw, and plays the odds and the score."""

    observation = "features"
    rows_are_independent = True

    def __init__(self, **options: Unpack[GameOptions]) -> None:
        Options.parse(options)

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        observations, masks = checked_rows(observations, masks, features.SIZE)
        answers = np.zeros(masks.shape, np.float32)
        _counter_rows(observations, masks, np.zeros(1, NOTES), answers)
        return answers


# What each rival may hold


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
def _take_notes(row: Floats, notes: Notes) -> None:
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


# The odds against one rival


@compiled
def _player(
    notes: Notes, seat: int, card: int, drawn: int, protected: bool, shown: bool
) -> _Player:
    """A seat after a move that takes `drawn` more cards from the deck."""
    left_after_next_turn = notes.deck_size - drawn - notes.wait[seat] - 1
    turns = larger(np.floor(left_after_next_turn / larger(notes.still_in, 2)) + 1, 0.0)
    draws_last = left_after_next_turn == 0
    return _Player(card, turns, draws_last, protected, shown, notes.best_in_pile[seat])


@compiled
def _holding(seat: _Player, card: int) -> _Player:
    return _Player(card, seat.turns, seat.draws_last, seat.protected, seat.shown, seat.best_in_pile)


@compiled
def _rank(seat: _Player) -> int:
    """A 9 that can still be played is as good as the best card in its holder's pile."""
    return larger(seat.card, seat.best_in_pile * (seat.card == ARGENTINA) * (seat.turns > 0))


@compiled
def _chance_to_play(notes: Notes, seat: _Player, value: int, turns: float) -> float:
    """The chance that a seat has a card to play in so many turns."""
    return float(smaller(turns * larger(notes.draw[value], seat.card == value), 1.0))


@compiled
def _survival(notes: Notes, seat: _Player, rival: _Player) -> float:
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
def _lead_holds(notes: Notes, leader: _Player, rival: _Player) -> float:
    """The chance that the higher card is still the higher when the deck runs out."""
    lead = _rank(leader)
    attacks = larger(rival.turns - leader.protected, 0.0)
    holds = 1 - BAD_DRAW * smaller(rival.turns * notes.higher[lead], 1.0)
    holds *= 1 - _chance_to_play(notes, rival, SWAP, attacks)
    holds *= 1 - ATTACK * _chance_to_play(notes, rival, DISCARD, attacks)
    holds *= 1 - (rival.best_in_pile > lead) * _chance_to_play(notes, rival, ARGENTINA, rival.turns)
    # Whoever draws England or a 3 must part with the high card, unless it waits in the pile.
    must_part = (notes.draw[ENGLAND] + notes.draw[SWAP]) * (lead == leader.card)
    holds *= 1 - BAD_DRAW * smaller(leader.turns * must_part, 1.0)
    lost = (1 - holds) * (1 - MARGIN * (lead - _rank(rival)))
    return float(1 - lost / (1 + COMEBACK * leader.turns))


@compiled
def _duel(notes: Notes, me: _Player, rival: _Player, unseen: int) -> float:
    """The chance of finishing the round ahead of one rival. One of the two holds `unseen`."""
    chance = notes.draw[unseen]
    notes.draw[unseen] -= notes.one_card
    ahead = 0.5
    if _rank(me) > _rank(rival):
        ahead = _lead_holds(notes, me, rival)
    elif _rank(me) < _rank(rival):
        ahead = 1 - _lead_holds(notes, rival, me)
    mine, theirs = _survival(notes, me, rival), _survival(notes, rival, me)
    notes.draw[unseen] = chance
    return mine * theirs * ahead + (1 - theirs) * (1 + mine) / 2


# The rating of each action


@compiled
def _worth(row: Floats, card: int) -> float:
    """What it is worth to win the round with this card."""
    if row[_RULE_POINTS]:
        return 1 + POINTS * card / VALUES
    needed = row[features.POINTS_NEEDED] * VALUES
    return float(1 + POINTS * smaller(card / needed, 1.0)) if needed else 1.0


@compiled
def _rival(row: Floats, notes: Notes, seat: int, shown: bool) -> _Player:
    known = shown or without_first(notes.may_hold[seat]) == 0
    return _player(notes, seat, NO_CARD, 0, row[features.PROTECTED + seat] > 0, known)


@compiled
def _rate_position(row: Floats, notes: Notes, me: _Player, except_seat: int) -> float:
    """The chance of finishing ahead of every rival but one, times the worth of it."""
    rating = _worth(row, _rank(me))
    for seat in range(1, MAX_PLAYERS):
        values = notes.may_hold[seat]
        if values and seat != except_seat:
            rival = _rival(row, notes, seat, False)
            ahead = 0.0
            while values:
                value = first_of(values)
                ahead += notes.belief[seat, value] * _duel(notes, me, _holding(rival, value), value)
                values = without_first(values)
            rating *= ahead
    return rating


@compiled
def _roughly_ahead(notes: Notes, card: int, cards_left: int, except_seat: int) -> float:
    """A cheap chance of finishing ahead of every rival but one, with a card not yet held."""
    chance = 1.0
    for seat in range(1, MAX_PLAYERS):
        if notes.may_hold[seat] and seat != except_seat:
            lower = 0.0
            for value in range(1, VALUES):
                lower += notes.belief[seat, value] * (value < card)
            lower = smaller(lower / larger(1 - notes.belief[seat, card], _TINY), 1.0)
            chance *= 0.5 + (lower - 0.5) / (1 + FADE * cards_left)
    return chance


@compiled
def _rate_own_discard(row: Floats, notes: Notes, discard: int) -> float:
    """A 1 on ourselves: a fresh card, and then the action of the old one."""
    applied = NO_CARD if row[_RULE_INERT] else discard
    total = cards = 0.0
    for value in range(1, VALUES + 1):
        copies = float(row[features.UNSEEN + value - 1])
        for seat in range(1, MAX_PLAYERS):
            copies -= notes.belief[seat, value] if notes.may_hold[seat] else 0.0
        if copies > _TINY:
            chance = _roughly_ahead(notes, value, notes.deck_size - 1, _NOBODY)
            if applied == SWAP:
                chance = (1 - chance) / (notes.still_in - 1)
            elif applied == COMPARE:
                chance += (1 - chance) * _roughly_ahead(notes, value, 0, _NOBODY)
            total += copies * chance * _worth(row, value)
            cards += copies
    return total / larger(cards, _TINY)


@compiled
def _ahead_after_discard(row: Floats, notes: Notes, me: _Player, target: int) -> float:
    """The chance that a 1 makes a rival draw again, and that we then finish ahead of it."""
    me = _player(notes, 0, me.card, 1, False, me.shown)
    rival = _player(notes, target, NO_CARD, 1, False, False)
    belief = notes.belief[target]
    ahead = 0.0
    for value in range(1, VALUES + 1):
        chance = notes.draw[value] * (1 - belief[ENGLAND])
        chance -= notes.one_card * belief[value] * (value != ENGLAND)
        if chance > _TINY:
            ahead += chance * _duel(notes, me, _holding(rival, value), value)
    if not row[_RULE_INERT]:
        backfires = BACKFIRE * (belief[SWAP] + belief[GUESS])
        ahead *= 1 - backfires - belief[COMPARE] * notes.higher[me.card]
    return ahead


@compiled
def _rate_aimed(
    row: Floats, notes: Notes, me: _Player, card: int, target: int
) -> tuple[float, int]:
    """Rate a 1, 3, 5 or 11 that reaches a rival, and give the value that an 11 should name."""
    reveals = card == SWAP or card == COMPARE
    me = _player(notes, 0, me.card, 0, False, me.shown or reveals)
    rival = _rival(row, notes, target, reveals)
    others = 0.0 if card == SWAP else _rate_position(row, notes, me, target)
    removed = _worth(row, me.card) if notes.still_in == 2 else others
    if card == DISCARD and notes.deck_size == 0:
        return removed, NO_CARD
    if card == DISCARD:
        ahead = _ahead_after_discard(row, notes, me, target)
        return removed * notes.belief[target, ENGLAND] + others * ahead, NO_CARD

    rating = best_gain = 0.0
    named = NO_CARD
    values = notes.may_hold[target]
    while values:
        value = first_of(values)
        values = without_first(values)
        mine, theirs = (value, me.card) if card == SWAP else (me.card, value)
        if card == SWAP:
            others = _roughly_ahead(notes, mine, notes.deck_size, target) * _worth(row, mine)
        if card == COMPARE and mine > theirs:
            outcome = removed
        else:
            outcome = others * _duel(notes, _holding(me, mine), _holding(rival, theirs), value)
        rating += notes.belief[target, value] * outcome
        gain = notes.belief[target, value] * (removed - outcome)
        if card == GUESS and (named == NO_CARD or gain > best_gain):
            named, best_gain = value, gain
    return rating + best_gain, named


@compiled
def _rate(row: Floats, notes: Notes, action: int) -> tuple[float, int]:
    """Rate an action and, for an 11, give the best value to name at its target."""
    card, target = CARD_OF[action], OFFSET_OF[action]
    kept = card_kept(row, card)
    shown = kept != NO_CARD and row[features.SHOWN_CARD + kept - 1] > 0
    if card == ARGENTINA and VALUE_OF[action] != NO_CARD:
        kept, shown = VALUE_OF[action], True
    best_in_pile = notes.best_in_pile[0]
    notes.best_in_pile[0] = larger(best_in_pile, card)
    me = _player(notes, 0, kept, 0, card == ITALIA, shown)

    empty_deck = notes.deck_size == 0
    cancelled = card == DISCARD and empty_deck and not notes.last_one_removes
    reaches = target >= 0 and not row[features.PROTECTED + target] and not cancelled
    named = NO_CARD
    if card == ENGLAND or (reaches and target == 0 and (kept == ENGLAND or empty_deck)):
        rating = _GOING_OUT
    elif reaches and target == 0:
        rating = _rate_own_discard(row, notes, kept)
    elif reaches and card != LOOK:
        rating, named = _rate_aimed(row, notes, me, card, target)
    else:
        learns = reaches and me.turns > 0 and without_first(notes.may_hold[target]) != 0
        rating = _rate_position(row, notes, me, _NOBODY) * (1 + LOOK_BONUS * learns)
    notes.best_in_pile[0] = best_in_pile
    return rating, named


@compiled
def counter_action(row: Floats, legal: ActionSet, notes: Notes) -> int:
    """Choose from a set of legal actions. `notes` is scratch space."""
    best, best_rating = first_of(legal), -np.inf
    if without_first(legal) == 0:
        return best
    _take_notes(row, notes)
    while legal:
        action = first_of(legal)
        rating, named = _rate(row, notes, action)
        rated = 1 << action
        if CARD_OF[action] == GUESS:  # one rating covers every guess at a target
            rated = legal & WITH_CARD[GUESS] & AIMED_AT[OFFSET_OF[action]]
            guess = action + named - VALUE_OF[action]
            action = guess if contains(rated, guess) else action
        if rating > best_rating:
            best, best_rating = action, rating
        legal &= ~rated
    return best


@in_place_kernel
def _counter_rows(observations: Floats, masks: Masks, notes: NDArray[Any], answers: Floats) -> None:
    for index in range(len(masks)):
        legal = read_actions(masks[index])
        if legal:
            answers[index, counter_action(observations[index], legal, notes[0])] = 1
