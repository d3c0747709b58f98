"""The rules of Onze. R1 to R14 are the rulings in the manual.

A game waits either for a card (`deal`) or for an action (`play`). Neither checks its argument.
"""

import numpy as np

from onze.engine import knowledge
from onze.engine.actions import (
    AIMED_AT,
    ARGENTINA,
    CARD_OF,
    COMPARE,
    DISCARD,
    ENGLAND,
    FRANCE,
    GUESS,
    ITALIA,
    LIMIT,
    LOOK,
    NO_TARGET,
    OFFSET_OF,
    SHUFFLE,
    SWAP,
    UNAIMED,
    VALUE_OF,
    WITH_CARD,
    WITH_VALUE,
    naming,
)
from onze.engine.compiler.intrinsics import larger, read_values, smaller
from onze.engine.compiler.jit import compiled, compiled_apart
from onze.engine.counts import one, values_in
from onze.engine.knowledge import ANY_VALUE, higher_than, only
from onze.engine.state import (
    BETWEEN_ROUNDS,
    BLOCKED,
    CHANCE,
    DEALING,
    DECIDING,
    DRAWING,
    FINISHED,
    FORCED,
    MAX_PLAYERS,
    NO_ACTION,
    NO_CARD,
    OVER,
    PUT_OUT,
    REDRAWING,
    REWARD_UNIT,
    SETTING_ASIDE,
    SHUFFLED,
    VALUES,
    ActionSet,
    Card,
    State,
    ValueSet,
)

HIGHEST_SUM = 13  # of a hand that holds an 8 and stays in
_WITHOUT_CHOICE = sum(map(only, (SHUFFLE, ITALIA, LIMIT, FRANCE)))  # cards with a single action

# Seats


@compiled
def as_seat(number: int) -> int:
    """The same seat. The compiler now knows that it is not negative, and indexes by it at once."""
    return number & (MAX_PLAYERS - 1)


@compiled
def mover(game: State) -> int:
    return as_seat(game.mover)


@compiled
def actor(game: State) -> int:
    if game.phase == DECIDING:
        return int(game.mover)
    return OVER if game.phase == FINISHED else CHANCE


@compiled
def seats(game: State) -> range:
    return range(smaller(game.players, MAX_PLAYERS))  # the bound lets the compiler unroll a loop


@compiled
def seat_among(players: int, seat: int, offset: int) -> int:
    later = seat + offset
    return as_seat(later - players if later >= players else later)


@compiled
def seat_after(game: State, seat: int, offset: int) -> int:
    return seat_among(game.players, seat, offset)


@compiled
def offset_from(game: State, viewer: int, seat: int) -> int:
    return as_seat(seat - viewer if seat >= viewer else seat - viewer + game.players)


@compiled
def target_of(game: State, seat: int, action: int) -> int:
    offset = OFFSET_OF[action]
    return NO_TARGET if offset == NO_TARGET else seat_after(game, seat, offset)


@compiled
def round_is_over(game: State) -> bool:
    return bool(game.phase == BETWEEN_ROUNDS or game.phase == FINISHED)


@compiled
def latest_draw(game: State) -> State:
    return game.draws[game.draw_count - 1]


# Legal actions


@compiled
def overloaded(card: Card, other: Card) -> bool:
    """R12: an 8 in a hand that sums to more than 13."""
    return card == LIMIT and card + other > HIGHEST_SUM


@compiled
def may_play(card: Card, kept: Card) -> bool:
    """Whether a hand of these two cards may play the first."""
    if overloaded(kept, card):
        return card == LIMIT
    return not (card == ITALIA and kept == FRANCE)


def _kept_with(card: Card) -> ValueSet:
    """What someone who plays the card on a turn, and stays in, may have kept."""
    values = range(1, VALUES + 1)
    return sum(only(kept) for kept in values if may_play(card, kept) and not overloaded(card, kept))


def _playable(held: Card, drawn: Card) -> ActionSet:
    """The actions of those of the two cards that may be played."""
    actions = 0
    for card, kept in ((held, drawn), (drawn, held)):
        if may_play(card, kept):
            actions |= int(WITH_CARD[card])
    return actions


_CARDS = range(VALUES + 1)
_KEPT_WITH = np.array([_kept_with(card) for card in _CARDS])
_PLAYABLE = np.array([[_playable(held, drawn) for drawn in _CARDS] for held in _CARDS])


@compiled
def legal_actions(game: State) -> ActionSet:
    """The mover's actions as a set of bits; empty unless a seat is to move."""
    if game.phase != DECIDING:
        return 0
    # Tables instead of branches on the cards, which the processor cannot predict.
    seat = mover(game)
    on_turn = _PLAYABLE[game.hand[seat], game.drawn]
    actions = on_turn if game.discarded == NO_CARD else WITH_CARD[game.discarded]
    actions &= (
        WITH_VALUE[NO_CARD]
        | WITH_CARD[ARGENTINA] & naming(values_in(game.pile_cards[seat]))  # R13
        | WITH_CARD[GUESS] & naming(read_values(game.full_deck))  # R14
    )
    in_reach = UNAIMED
    for offset in seats(game):  # R6; the protected too (R7)
        if not game.out[seat_after(game, seat, offset)]:
            in_reach |= AIMED_AT[offset]
    return int(actions & in_reach)


# The end of a round


@compiled
def payoff(players: int, winners: int, has_won: bool) -> int:
    """(n * share - 1) / (n - 1), in reward units."""
    share = REWARD_UNIT // winners if has_won else 0
    return (players * share - REWARD_UNIT) // (players - 1)


@compiled_apart
def end_round(game: State) -> None:
    highest = NO_CARD
    for seat in seats(game):
        highest = larger(highest, game.hand[seat])
    winners = 0
    top_score = 0
    for seat in seats(game):
        if game.hand[seat] == highest:  # R4
            game.round_winners[seat] = True
            game.scores[seat] += highest
            winners += 1
        top_score = larger(top_score, game.scores[seat])
    if game.points_reward:
        for seat in seats(game):
            stake = payoff(game.players, winners, game.round_winners[seat])
            game.returns[seat] += stake * highest // VALUES
    game.phase = BETWEEN_ROUNDS
    if game.single_round or top_score >= game.target_score:
        _end_episode(game, top_score)


@compiled
def _end_episode(game: State, top_score: int) -> None:
    winners = 0
    for seat in seats(game):
        game.winners[seat] = game.scores[seat] == top_score  # R4
        winners += game.winners[seat]
    if not game.points_reward:
        for seat in seats(game):
            game.returns[seat] += payoff(game.players, winners, game.winners[seat])
    game.phase = FINISHED


@compiled
def _end_turn(game: State) -> None:
    game.discarded = NO_CARD
    if game.still_in == 1 or game.deck_size == 0:  # R3
        end_round(game)
        return
    seat = seat_after(game, game.turn, 1)
    while game.out[seat]:
        seat = seat_after(game, seat, 1)
    _start_turn(game, seat)


@compiled
def _start_turn(game: State, seat: int) -> None:
    game.turn = game.mover = seat
    game.protected[seat] = False
    game.phase = DRAWING


# The cards' actions


@compiled
def _add_to_pile(game: State, seat: int, card: Card) -> None:
    game.piles[seat, game.pile_size[seat]] = card
    game.pile_size[seat] += 1
    game.pile_cards[seat] += one(card)


@compiled
def _discard_hand(game: State, seat: int) -> None:
    latest_draw(game).exposed = game.hand[seat]
    _add_to_pile(game, seat, game.hand[seat])
    game.hand[seat] = NO_CARD
    knowledge.new_card(game, seat, ANY_VALUE)


@compiled_apart
def _put_out(game: State, seat: int) -> None:
    _discard_hand(game, seat)
    latest_draw(game).marks |= PUT_OUT
    game.out[seat] = True
    game.still_in -= 1


@compiled
def _shuffle_england_in(game: State) -> None:
    latest_draw(game).marks |= SHUFFLED
    game.deck[ENGLAND] += 1
    game.deck_size += 1
    game.phase = REDRAWING


@compiled
def _force_discard(game: State, target: int) -> None:
    """Card 1 (R8, R9)."""
    if game.deck_size == 0 and game.empty_deck_cancels:
        return
    if game.deck_size == 0 or game.hand[target] == ENGLAND:
        _put_out(game, target)
        return
    game.discarded = game.hand[target]
    _discard_hand(game, target)
    game.mover = target
    game.phase = DRAWING


@compiled
def _look(game: State, target: int) -> None:
    """Card 2."""
    latest_draw(game).target_card = game.hand[target]
    knowledge.shown(game, target, game.mover)


@compiled
def _show_each_other(game: State, target: int) -> None:
    _look(game, target)
    latest_draw(game).actor_card = game.hand[game.mover]
    knowledge.shown(game, game.mover, target)


@compiled
def _exchange(game: State, target: int) -> None:
    """Card 3."""
    _show_each_other(game, target)
    game.hand[game.mover], game.hand[target] = game.hand[target], game.hand[game.mover]
    knowledge.exchanged(game, game.mover, target)


@compiled
def _shed_england(game: State) -> None:
    """Card 4 (R10)."""
    if game.four_when_held:
        return
    if game.hand[game.mover] == ENGLAND:
        game.hand[game.mover] = NO_CARD
        _shuffle_england_in(game)
        knowledge.new_card(game, game.mover, ANY_VALUE)
    else:
        knowledge.narrow(game, game.mover, ANY_VALUE & ~only(ENGLAND))


@compiled
def _compare(game: State, target: int) -> None:
    """Card 5 (R11)."""
    _show_each_other(game, target)
    if game.hand[game.mover] > game.hand[target]:
        knowledge.narrow(game, game.mover, higher_than(game.hand[target]))
        _put_out(game, target)
    else:
        knowledge.not_higher(game, game.mover, target)


@compiled
def _take_back(game: State, value: Card) -> None:
    """Card 9 (R13)."""
    seat = game.mover
    for place in range(game.pile_size[seat]):
        if game.piles[seat, place] == value:
            latest_draw(game).exposed = game.piles[seat, place] = game.hand[seat]
            game.pile_cards[seat] += one(game.hand[seat]) - one(value)
            game.hand[seat] = value
            knowledge.new_card(game, seat, only(value))
            return


@compiled
def _guess(game: State, target: int, value: Card) -> None:
    """Card 11 (R14)."""
    if game.hand[target] == value:
        _put_out(game, target)
    else:
        knowledge.narrow(game, target, ANY_VALUE & ~only(value))


@compiled
def _apply_card(game: State, card: Card, target: int, value: Card) -> None:
    """Apply the mover's card, and end the turn unless that leaves a card to draw."""
    on_turn = game.discarded == NO_CARD
    game.discarded = NO_CARD
    if target != NO_TARGET and game.protected[target]:
        latest_draw(game).marks |= BLOCKED  # R7
    elif card == DISCARD:
        _force_discard(game, target)
    elif card == LOOK:
        _look(game, target)
    elif card == SWAP:
        _exchange(game, target)
    elif card == SHUFFLE:
        _shed_england(game)
    elif card == COMPARE:
        _compare(game, target)
    elif card == ENGLAND or (on_turn and overloaded(card, game.hand[game.mover])):
        _put_out(game, game.mover)
    elif card == ITALIA:
        game.protected[game.mover] = True
    elif card == ARGENTINA:
        _take_back(game, value)
    elif card == GUESS:
        _guess(game, target, value)
    if game.phase == DECIDING:
        _end_turn(game)


@compiled
def play(game: State, action: int) -> None:
    """Take one of the mover's legal actions."""
    seat, card = mover(game), CARD_OF[action]
    latest_draw(game).action = action
    if game.discarded == NO_CARD:
        knowledge.played_on_turn(game, seat, card)
        knowledge.narrow(game, seat, _KEPT_WITH[card])
        game.hand[seat] += game.drawn - card  # whichever of the two is left
        game.drawn = NO_CARD
        _add_to_pile(game, seat, card)
    _apply_card(game, card, target_of(game, seat, action), VALUE_OF[action])


# The start of a round, and cards that leave the deck


@compiled
def start_round(game: State, first: int) -> None:
    game.deck_size = 0
    for value in range(VALUES + 1):
        game.deck[value] = game.full_deck[value]
        game.deck_size += game.full_deck[value]
    for seat in range(MAX_PLAYERS):
        game.dealt[seat] = game.hand[seat] = NO_CARD
        game.out[seat] = game.protected[seat] = game.round_winners[seat] = False
        game.pile_size[seat] = game.pile_cards[seat] = 0
        knowledge.new_round(game, seat)
    game.aside[0] = game.aside[1] = game.drawn = game.discarded = NO_CARD
    game.draw_count = game.cards_taken = 0
    game.still_in = game.players
    game.first = game.turn = game.mover = first
    game.phase = SETTING_ASIDE


@compiled
def start_game(game: State) -> None:
    for seat in range(MAX_PLAYERS):
        game.returns[seat] = game.scores[seat] = 0
        game.winners[seat] = False
    game.round = 0
    start_round(game, 0)


@compiled
def next_first_player(game: State) -> int:
    """R5."""
    seat = int(game.first)
    while not game.round_winners[seat]:
        seat = seat_after(game, seat, 1)
    return seat


@compiled
def gather_cards(game: State) -> None:
    """Clear a finished round off the table. Call this before choosing a card for `deal`."""
    if game.phase == BETWEEN_ROUNDS:
        game.round += 1
        start_round(game, next_first_player(game))


@compiled
def cards_aside(players: int) -> int:
    """R2."""
    return 2 if players == 2 else 1


@compiled
def _set_aside(game: State, card: Card) -> None:
    game.aside[game.cards_taken - 1] = card
    if game.cards_taken == cards_aside(game.players):
        game.phase = DEALING


@compiled
def _deal_hand(game: State, card: Card) -> None:
    seat = mover(game)
    game.dealt[seat] = game.hand[seat] = card
    game.mover = seat_after(game, seat, 1)
    if game.mover == game.first:
        _start_turn(game, game.first)


@compiled
def _log_draw(game: State, card: Card) -> None:
    game.draw_count += 1
    draw = latest_draw(game)
    draw.seat = game.mover
    draw.marks = 0 if game.discarded == NO_CARD else FORCED
    draw.card = card
    draw.action = NO_ACTION
    draw.redrawn = draw.exposed = draw.actor_card = draw.target_card = NO_CARD


@compiled
def _draw_on_turn(game: State, card: Card) -> None:
    held = game.hand[game.mover]
    if game.four_when_held and smaller(held, card) == SHUFFLE and larger(held, card) == ENGLAND:
        game.hand[game.mover] = SHUFFLE
        knowledge.new_card(game, game.mover, only(SHUFFLE))
        _shuffle_england_in(game)
    else:
        game.drawn = card
        game.phase = DECIDING


@compiled_apart
def _draw_after_discard(game: State, card: Card) -> None:
    """R8: the discarded card is a decision, applies itself, or does nothing."""
    game.hand[game.mover] = card
    game.phase = DECIDING
    if game.inert_discards:
        _end_turn(game)
    elif only(game.discarded) & _WITHOUT_CHOICE:
        _apply_card(game, game.discarded, NO_TARGET, NO_CARD)


@compiled
def _redraw(game: State, card: Card) -> None:
    latest_draw(game).redrawn = card
    if game.four_when_held:
        game.drawn = card
        game.phase = DECIDING
    else:
        game.hand[game.mover] = card
        _end_turn(game)


@compiled
def deal(game: State, card: Card) -> None:
    """Take a card that is in the deck, and put it where the game is waiting for one."""
    game.deck[card] -= 1
    game.deck_size -= 1
    game.cards_taken += 1
    if game.phase == SETTING_ASIDE:
        _set_aside(game, card)
    elif game.phase == DEALING:
        _deal_hand(game, card)
    elif game.phase == REDRAWING:
        _redraw(game, card)
    else:
        _log_draw(game, card)
        if game.discarded == NO_CARD:
            _draw_on_turn(game, card)
        else:
            _draw_after_discard(game, card)
