"""`counter`: a script that counts cards, uses what it saw, and plays the odds and the score.

It rates each legal action by the chance of winning the round afterwards, times what that win is
worth. The chance is a product over the rivals of `odds.duel`, averaged over what each may hold.
"""

from typing import Any, Unpack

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
    LOOK,
    OFFSET_OF,
    SWAP,
    VALUE_OF,
    WITH_CARD,
    contains,
    first_of,
    without_first,
)
from onze.engine.compiler.extremes import larger, smaller
from onze.engine.compiler.jit import compiled, in_place_kernel
from onze.engine.compiler.lanes import read_actions
from onze.engine.state import MAX_PLAYERS, NO_CARD, VALUES, ActionSet, Floats, Masks
from onze_agents.policies.odds import NOTES, Notes, Player, duel, holding, player, rank, take_notes
from onze_agents.policies.scripted import card_kept

COMPILED_PART = "the policy counter"

POINTS = 1.2  # what scoring all the missing points adds to a round's worth of 1
LOOK_BONUS = 0.03  # what seeing a rival's card adds
BACKFIRE = 0.5  # how often a 3 or an 11 that a rival is made to discard ruins us
FADE = 0.5  # how fast today's order of the hands loses meaning, for each card in the deck

_RULE_POINTS = features.RULES + 1
_RULE_INERT = features.RULES + 4
_NOBODY = 0  # as a rival
_GOING_OUT = -1.0
_TINY = 1e-6  # above the rounding in a row


class CounterPolicy:
    """Counts cards, remembers what it saw, and plays the odds and the score."""

    observation = "features"

    def __init__(self, **options: Unpack[GameOptions]) -> None:
        Options.parse(options)

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        observations, masks = checked_rows(observations, masks, features.SIZE)
        answers = np.zeros(masks.shape, np.float32)
        _counter_rows(observations, masks, np.zeros(1, NOTES), answers)
        return answers


@compiled
def _worth(row: Floats, card: int) -> float:
    """What it is worth to win the round with this card."""
    if row[_RULE_POINTS]:
        return 1 + POINTS * card / VALUES
    needed = row[features.POINTS_NEEDED] * VALUES
    return float(1 + POINTS * smaller(card / needed, 1.0)) if needed else 1.0


@compiled
def _rival(row: Floats, notes: Notes, seat: int, shown: bool) -> Player:
    known = shown or without_first(notes.may_hold[seat]) == 0
    return player(notes, seat, NO_CARD, 0, row[features.PROTECTED + seat] > 0, known)


@compiled
def _rate_position(row: Floats, notes: Notes, me: Player, except_seat: int) -> float:
    """The chance of finishing ahead of every rival but one, times the worth of it."""
    rating = _worth(row, rank(me))
    for seat in range(1, MAX_PLAYERS):
        values = notes.may_hold[seat]
        if values and seat != except_seat:
            rival = _rival(row, notes, seat, False)
            ahead = 0.0
            while values:
                value = first_of(values)
                ahead += notes.belief[seat, value] * duel(notes, me, holding(rival, value), value)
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
def _ahead_after_discard(row: Floats, notes: Notes, me: Player, target: int) -> float:
    """The chance that a 1 makes a rival draw again, and that we then finish ahead of it."""
    me = player(notes, 0, me.card, 1, False, me.shown)
    rival = player(notes, target, NO_CARD, 1, False, False)
    belief = notes.belief[target]
    ahead = 0.0
    for value in range(1, VALUES + 1):
        chance = notes.draw[value] * (1 - belief[ENGLAND])
        chance -= notes.one_card * belief[value] * (value != ENGLAND)
        if chance > _TINY:
            ahead += chance * duel(notes, me, holding(rival, value), value)
    if not row[_RULE_INERT]:
        backfires = BACKFIRE * (belief[SWAP] + belief[GUESS])
        ahead *= 1 - backfires - belief[COMPARE] * notes.higher[me.card]
    return ahead


@compiled
def _rate_aimed(row: Floats, notes: Notes, me: Player, card: int, target: int) -> tuple[float, int]:
    """Rate a 1, 3, 5 or 11 that reaches a rival, and give the value that an 11 should name."""
    reveals = card == SWAP or card == COMPARE
    me = player(notes, 0, me.card, 0, False, me.shown or reveals)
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
            outcome = others * duel(notes, holding(me, mine), holding(rival, theirs), value)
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
    me = player(notes, 0, kept, 0, card == ITALIA, shown)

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
    take_notes(row, notes)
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
