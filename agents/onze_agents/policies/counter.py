"""`counter`: a script that counts cards, uses what it saw, and plays the odds and the score.

It rates each legal action by the chance of winning the round afterwards, times what that win is
worth. The chance is a product over the rivals of `odds.duel`, averaged over what each may hold.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from onze.engine import features
from onze.engine.actions import (
    AIMED_AT,
    ARGENTINA,
    CARD_OF,
    ENGLAND,
    ITALIA,
    OFFSET_OF,
    VALUE_OF,
    WITH_CARD,
    first_of,
    without_first,
)
from onze.engine.jit import compiled, kernel
from onze.engine.state import MAX_PLAYERS, NO_CARD, VALUES, Floats, Masks
from onze.options import Options
from onze_agents.policies.odds import (
    NOTES,
    Notes,
    Player,
    chance_of,
    deck_without,
    duel,
    holding,
    player,
    take_notes,
)
from onze_agents.policies.scripted import card_kept, checked_rows, legal_set

LOOK = 0.03  # what seeing a card adds
BACKFIRE = 0.7  # what is left when a 1 makes a rival apply a 1, 3, 5 or 11
OWN_DISCARD = 0.9
POINTS = 1.0  # what reaching the target adds to a round's worth
LEADER = 0.1  # what removing a rival who is about to reach it adds
USUAL_WINNER = 8.0

NOBODY = 0  # as a rival


class CounterPolicy:
    """The strongest script: counts cards, remembers what it saw, plays the odds and the score."""

    observation = "features"

    def __init__(self, **options: Any) -> None:
        Options.parse(options)

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        return _counter_rows(*checked_rows(observations, masks, features.SIZE), np.zeros(1, NOTES))


@compiled
def _progress(row: Floats, seat: int, card: float) -> float:
    """The share of a seat's missing points that a win with this card brings."""
    needed = row[features.POINTS_NEEDED + seat] * VALUES
    if row[features.RULES + 1]:  # the reward is in points
        return card / VALUES
    return float(min(card / needed, 1.0)) if needed else 0.0


@compiled
def _worth(row: Floats, card: int, turns: int) -> float:
    return 1 + POINTS * _progress(row, 0, max(float(card), USUAL_WINNER) if turns else float(card))


@compiled
def _rival(row: Floats, notes: Notes, seat: int, drawn: int, shown: bool) -> Player:
    known = shown or without_first(notes.may_hold[seat]) == 0
    return player(notes, seat, NO_CARD, drawn, row[features.PROTECTED + seat] > 0, known)


@compiled
def _outlook(row: Floats, notes: Notes, me: Player, drawn: int, apart: int, gone: int) -> float:
    """The value of a position against every rival but one. `gone` is no longer an unseen card."""
    chance = 1.0
    for seat in range(1, MAX_PLAYERS):
        values = notes.may_hold[seat]
        if values and seat != apart:
            rival = _rival(row, notes, seat, drawn, False)
            ahead, total = 1e-9, 2e-9
            while values:
                value = first_of(values)
                values = without_first(values)
                if value != gone or notes.unseen[value] > 1:
                    deck = deck_without(notes, value, gone)
                    ahead += notes.belief[seat, value] * duel(
                        notes, deck, me, holding(rival, value)
                    )
                    total += notes.belief[seat, value]
            chance *= ahead / total
    return chance * _worth(row, me.card, me.turns)


@compiled
def _new_card(row: Floats, notes: Notes, drawn: int) -> float:
    """The value of trading the card for one from the deck."""
    me = player(notes, 0, NO_CARD, drawn, False, False)
    deck = deck_without(notes, NO_CARD, NO_CARD)
    total = weights = 0.0
    for value in range(1, VALUES + 1):
        weight = chance_of(notes, deck, value)
        for seat in range(1, MAX_PLAYERS):
            if notes.may_hold[seat]:
                weight -= notes.belief[seat, value] * deck.each
        if weight > 1e-6:
            total += weight * _outlook(row, notes, holding(me, value), drawn, NOBODY, value)
            weights += weight
    return total / max(weights, 1e-6)


@compiled
def _after_discard(row: Floats, notes: Notes, me: Player, target: int, discard: int) -> float:
    """The chance of finishing ahead of a rival that discards through a 1 and draws again."""
    me = player(notes, 0, me.card, 1, False, me.shown)
    rival = player(notes, target, NO_CARD, 1, discard == ITALIA, False)
    deck = deck_without(notes, discard, NO_CARD)
    applied = not row[features.RULES + 4]
    ahead = 0.0
    for value in range(1, VALUES + 1):
        chance = chance_of(notes, deck, value)
        if chance > 0:
            mine, theirs = me.card, value
            if applied and discard == 3:
                mine, theirs = theirs, mine
            elif applied and discard == ARGENTINA:
                theirs = max(theirs, rival.best_in_pile)
            elif applied and discard == 5 and theirs > mine:
                continue
            rest = deck_without(notes, discard, value)
            ahead += chance * duel(notes, rest, holding(me, mine), holding(rival, theirs))
    return ahead * (BACKFIRE if applied and (discard == 1 or discard == 11) else 1.0)


@compiled
def _rate_attack(
    row: Floats, notes: Notes, me: Player, card: int, target: int
) -> tuple[float, int]:
    """The value of a 1, 3, 5 or 11 that reaches its target, and the value that an 11 names."""
    last_rival = notes.still_in == 2
    others = _outlook(row, notes, me, 0, target, NO_CARD)
    removed = _worth(row, me.card, 0) if last_rival else others
    removed *= 1 + LEADER * _progress(row, target, USUAL_WINNER) * (not last_rival)
    if card == 3 or card == 5:
        me = player(notes, 0, me.card, 0, False, True)
    rival = _rival(row, notes, target, 0, card == 3 or card == 5)
    total = best_gain = 0.0
    named = NO_CARD
    values = notes.may_hold[target]
    while values:
        value = first_of(values)
        values = without_first(values)
        deck = deck_without(notes, value, NO_CARD)
        if card == 3:
            taken = holding(me, value)
            outcome = duel(notes, deck, taken, holding(rival, me.card))
            outcome *= _outlook(row, notes, taken, 0, target, value)
        elif (card == 5 and me.card > value) or (
            card == 1 and (value == ENGLAND or notes.deck_size == 0)
        ):
            outcome = removed
        elif card == 1:
            outcome = others * _after_discard(row, notes, me, target, value)
        else:
            outcome = others * duel(notes, deck, me, holding(rival, value))
        total += notes.belief[target, value] * outcome
        gain = notes.belief[target, value] * (removed - outcome)
        if card == 11 and (named == NO_CARD or gain > best_gain):
            named, best_gain = value, gain
    return total + max(best_gain, 0.0), named


@compiled
def _rate(row: Floats, notes: Notes, action: int) -> tuple[float, int]:
    """The value of an action and, for an 11, the best value to name at its target."""
    card, target = CARD_OF[action], OFFSET_OF[action]
    kept = card_kept(row, card)
    shown = kept != NO_CARD and row[features.SHOWN_CARD + kept - 1] > 0
    if card == ARGENTINA and VALUE_OF[action] != NO_CARD:
        kept, shown = VALUE_OF[action], True
    me = player(notes, 0, kept, 0, card == ITALIA, shown)
    if card > me.best_in_pile:
        me = Player(kept, me.turns, me.draws_last, me.protected, shown, card)
    empty_deck = notes.deck_size == 0
    no_effect = target >= 0 and row[features.PROTECTED + target] > 0
    no_effect |= card == 1 and empty_deck and not notes.last_one_removes
    if card == ENGLAND or (target == 0 and not no_effect and (kept == ENGLAND or empty_deck)):
        return -1.0, NO_CARD
    if target > 0 and not no_effect and card != 2:
        return _rate_attack(row, notes, me, card, target)
    discards = target == 0 and not no_effect
    sheds = card == 4 and kept == ENGLAND and not empty_deck and not row[features.RULES + 3]
    if discards or sheds:
        return _new_card(row, notes, np.int64(discards)) * (OWN_DISCARD if discards else 1), NO_CARD
    value = _outlook(row, notes, me, 0, NOBODY, NO_CARD)
    if card == 2 and not no_effect and me.turns and without_first(notes.may_hold[target]):
        value *= 1 + LOOK
    return value, NO_CARD


@compiled
def counter_action(row: Floats, legal: int, notes: Notes) -> int:
    """Choose from a set of legal actions. `notes` is scratch space."""
    best, best_value = first_of(legal), -np.inf
    if without_first(legal) == 0:
        return best
    take_notes(row, notes)
    while legal:
        action = first_of(legal)
        value, named = _rate(row, notes, action)
        rated = 1 << action
        if CARD_OF[action] == 11:  # one rating covers every guess at a target
            rated = legal & WITH_CARD[11] & AIMED_AT[OFFSET_OF[action]]
            guess = action + named - VALUE_OF[action]
            action = guess if named != NO_CARD and (rated >> guess) & 1 else action
        if value > best_value:
            best, best_value = action, value
        legal &= ~rated
    return best


@kernel
def _counter_rows(observations: Floats, masks: Masks, notes: Any) -> Floats:
    answers = np.zeros(masks.shape, np.float32)
    for index in range(len(masks)):
        legal = legal_set(masks[index])
        if legal:
            answers[index, counter_action(observations[index], legal, notes[0])] = 1
    return answers
