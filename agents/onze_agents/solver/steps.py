"""One step of the engine from each position of a node: every action, or every run of cards.

This is all that the solver knows of the rules: what they can still read of a game, what a seat
sees of a step, and that nobody chooses after the decision that follows the last card.
"""

import numpy as np

from onze.engine import rules
from onze.engine.actions import ARGENTINA, NUM_ACTIONS, count_of, first_of, without_first
from onze.engine.chance import Hash, mix
from onze.engine.compiler.jit import compiled, kernel
from onze.engine.counts import from_copies
from onze.engine.sight import SeenDraw, seen_dealt, seen_draw
from onze.engine.state import DECIDING, NO_CARD, REDRAWING, VALUES, Ints, State, States

SEATS = 2
NO_ROOM = -1
GOES_ON = -1  # as an outcome
OUTCOMES = 3 * VALUES  # the first seat, the second or both win, with any card
_DEALING_DEPTH = VALUES * 10  # at most 8 cards leave the deck between two decisions

# A game, of a parallel array, with what each seat knows of it.
POSITION = np.dtype(
    [
        ("rows", "i4", SEATS),  # each seat's private state; after a step, the row that it took
        ("labels", "u8", SEATS),  # what each seat saw of the step
        ("key", "u8"),
        ("weight", "f8"),  # its chance, up to a factor for each private state
        ("outcome", "i8"),
    ]
)


@compiled
def outcome_number(first_wins: int, second_wins: int, card: int) -> int:
    return (first_wins + 2 * second_wins - 1) * VALUES + card - 1


@compiled
def is_last_decision(game: State) -> bool:
    """R3."""
    return bool(game.phase == DECIDING and game.deck_size == 0)


@compiled
def _future_key(game: State) -> Hash:
    """Equal for games in which the rest of the round is the same, whatever led to them."""
    number = ((game.phase * 2 + game.turn) * 2 + game.mover) * 16 + game.discarded
    piles_matter = game.deck[ARGENTINA] > 0 or game.discarded == ARGENTINA
    for seat in range(SEATS):
        held, drawn = game.hand[seat], game.drawn if seat == game.mover else NO_CARD
        number = ((number * 2 + game.protected[seat]) * 16 + min(held, drawn)) * 16
        number += max(held, drawn)
        piles_matter |= held == ARGENTINA or drawn == ARGENTINA
    key = mix(mix(0, number), from_copies(game.deck))
    if piles_matter:
        key = mix(mix(key, game.pile_cards[0]), game.pile_cards[1])
    return key


@compiled
def effects_label(draw: SeenDraw, four_when_held: bool) -> Hash:
    """What a seat saw an action do."""
    shuffled = draw.shuffled and not four_when_held  # if held, that came before the action
    number = (draw.blocked * 2 + draw.put_out) * 2 + shuffled
    return mix(0, ((number * 16 + draw.exposed) * 16 + draw.actor_card) * 16 + draw.target_card)


@compiled
def draw_label(label: Hash, draw: SeenDraw) -> Hash:
    """Add a draw to the label of a run of cards. It starts as `mix(0, dealt or redrawn card)`."""
    return mix(label, ((draw.seat * 2 + draw.shuffled) * 16 + draw.card) * 16 + draw.redrawn)


@compiled
def _cards_label(before: State, after: State, seat: int) -> Hash:
    card = NO_CARD
    if before.draw_count == 0:
        card = seen_dealt(after, seat, seat)
    elif before.phase == REDRAWING:
        card = seen_draw(after, seat, before.draw_count - 1).redrawn
    label = mix(0, card)
    for index in range(before.draw_count, after.draw_count):
        label = draw_label(label, seen_draw(after, seat, index))
    return label


@compiled
def _note_result(game: State, position: State) -> None:
    if rules.round_is_over(game):
        card = max(game.hand[0], game.hand[1])
        position.outcome = outcome_number(game.round_winners[0], game.round_winners[1], card)
        position.key = position.outcome
        position.labels[0] = position.labels[1] = 0
    else:
        position.outcome = GOES_ON
        position.key = _future_key(game)


@kernel
def deal_every_card(games: States, positions: States, later: States, results: States) -> int:
    """Deal up to the next decision in every way. Return the number of results, or NO_ROOM."""
    stack, chances = np.empty(_DEALING_DEPTH, games.dtype), np.empty(_DEALING_DEPTH)
    count = 0
    for index in range(len(games)):
        stack[0], chances[0], top = games[index], positions[index].weight, 0
        while top >= 0:
            game = stack[top]
            if game.phase != DECIDING and not rules.round_is_over(game):
                stack[-1], chance = game, chances[top] / game.deck_size
                top -= 1
                for card in range(1, VALUES + 1):
                    if stack[-1].deck[card]:
                        top += 1
                        stack[top], chances[top] = stack[-1], chance * stack[-1].deck[card]
                        rules.deal(stack[top], card)
                continue
            if count == len(later):
                return NO_ROOM
            later[count], results[count] = game, positions[index]
            results[count].weight = chances[top]
            for seat in range(SEATS):
                results[count].labels[seat] = _cards_label(games[index], game, seat)
            _note_result(game, results[count])
            count, top = count + 1, top - 1
    return count


@kernel
def play_every_action(
    games: States, positions: States, later: States, results: States, legal: Ints, alike: Ints
) -> int:
    """Play each action in each position. Return the number of results, or NO_ROOM.

    Actions that do the same in every position, such as guesses that cannot hit, are played once:
    `alike` gets their set under the lowest of them, and `legal` that one alone, by private state.
    """
    mover, actions = games[0].mover, 0
    for index in range(len(games)):
        legal[positions[index].rows[mover]] = rules.legal_actions(games[index])
        actions |= legal[positions[index].rows[mover]]
    signatures = np.empty(NUM_ACTIONS, np.uint64)
    played = np.empty(len(games) * count_of(actions), np.int64)
    if len(played) > len(later):
        return NO_ROOM
    count = distinct = 0
    while actions:
        action, actions = first_of(actions), without_first(actions)
        start, signature = count, np.uint64(0)
        for index in range(len(games)):
            if legal[positions[index].rows[mover]] >> action & 1:
                later[count], results[count], played[count] = games[index], positions[index], action
                game, result = later[count], results[count]
                rules.play(game, action)
                for seat in range(SEATS):
                    draw = seen_draw(game, seat, game.draw_count - 1)
                    result.labels[seat] = effects_label(draw, game.four_when_held)
                _note_result(game, result)
                signature = mix(mix(signature, index), result.key)
                signature = mix(mix(signature, result.labels[0]), result.labels[1])
                count += 1
        signatures[action], alike[action] = signature, 0
        same = distinct | 1 << action
        while signatures[first_of(same)] != signature:
            same = without_first(same)
        alike[first_of(same)] |= 1 << action
        distinct |= 1 << first_of(same)
        if first_of(same) != action:
            count = start

    first_rows = np.zeros(len(legal) + 1, np.int64)
    for state in range(len(legal)):
        legal[state] &= distinct
        first_rows[state + 1] = first_rows[state] + count_of(legal[state])
    for index in range(count):
        result, action = results[index], played[index]
        state = result.rows[mover]
        result.rows[mover] = first_rows[state] + count_of(legal[state] & ((1 << action) - 1))
        for seat in range(SEATS):
            result.labels[seat] = mix(result.labels[seat], action)
    return count
