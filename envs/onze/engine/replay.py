"""From lists of cards and actions to games, and back. Every card and action is checked."""

import numpy as np

from onze.engine import rules
from onze.engine.actions import contains
from onze.engine.chance import mix, random_card
from onze.engine.compiler.intrinsics import write_actions
from onze.engine.compiler.jit import compiled, in_place_kernel, kernel
from onze.engine.history import keep_ended_round, write_match_history
from onze.engine.kernels import MATCH_HISTORY, write_observation
from onze.engine.state import (
    BETWEEN_ROUNDS,
    CHANCE,
    MAX_DRAWS,
    MAX_PLAYERS,
    NO_ACTION,
    NO_CARD,
    VALUES,
    Card,
    Floats,
    Ints,
    Masks,
    State,
    States,
)

_MOST_CARDS_IN_A_ROUND = 2 + MAX_PLAYERS + 2 * MAX_DRAWS


@compiled
def _may_come(game: State, card: Card) -> bool:
    deck = game.full_deck if game.phase == BETWEEN_ROUNDS else game.deck
    return bool(1 <= card <= VALUES and deck[card] > 0)


@compiled
def _deal_on(game: State, earlier: States, cards: Ints, dealt: int, then_random: bool) -> int:
    """Deal up to the next decision, if the cards allow. Return how many of them are now dealt."""
    while rules.actor(game) == CHANCE:
        is_given = dealt < len(cards)
        if not (_may_come(game, cards[dealt]) if is_given else then_random):
            break
        keep_ended_round(game, earlier)
        rules.gather_cards(game)
        rules.deal(game, cards[dealt] if is_given else random_card(game))
        dealt += is_given
    return dealt


@in_place_kernel
def replay_game(
    games: States, earlier: States, cards: Ints, actions: Ints, then_random: bool
) -> tuple[int, int]:
    """Play the first game as far as the lists allow. Return how much of each was used."""
    game = games[0]
    dealt = played = 0
    while True:
        dealt = _deal_on(game, earlier, cards, dealt, then_random)
        if played == len(actions) or not contains(rules.legal_actions(game), actions[played]):
            return dealt, played
        rules.play(game, actions[played])
        played += 1


@compiled
def _hash_of(cards: Ints) -> int:
    """In 32 bits, which survive a float64 or JSON."""
    key = mix(0, 0)
    for card in cards:
        key = mix(key, card)
    return int(np.int64(key >> np.uint64(32)))


@in_place_kernel
def observe_decisions(
    games: States,
    earlier: States,
    cards: Ints,
    card_starts: Ints,
    actions: Ints,
    action_starts: Ints,
    kind: int,
    actors: Ints,
    observations: Floats,
    masks: Masks,
    deals: Ints,
    is_used_up: Masks,
) -> None:
    """Replay each game from its part of the lists, and write the mover's view before each action.

    A game stops at what it cannot take, and `is_used_up` tells whether it took everything.
    `deals` gets a hash of the cards before its first decision, which no player can have changed.
    """
    for row in range(len(games)):
        game, own_cards = games[row], cards[: card_starts[row + 1]]
        dealt, played = card_starts[row], action_starts[row]
        while True:
            dealt = _deal_on(game, earlier, own_cards, dealt, False)
            if played == action_starts[row]:
                deals[row] = _hash_of(own_cards[card_starts[row] : dealt])
            legal = rules.legal_actions(game)
            if played == action_starts[row + 1] or not contains(legal, actions[played]):
                break
            actors[played] = game.mover
            if kind == MATCH_HISTORY:
                write_match_history(game, earlier, actors[played], observations[played])
            else:
                write_observation(game, kind, actors[played], observations[played])
            write_actions(masks[played], legal)
            rules.play(game, actions[played])
            played += 1
        is_used_up[row] = dealt == len(own_cards) and played == action_starts[row + 1]


@kernel
def cards_and_actions(rounds: States) -> tuple[Ints, Ints]:
    """For each round, the cards that left the deck and the actions: in order, with gaps."""
    cards = np.full((len(rounds), _MOST_CARDS_IN_A_ROUND), NO_CARD, np.int64)
    actions = np.full((len(rounds), MAX_DRAWS), NO_ACTION, np.int64)
    for number in range(len(rounds)):
        game = rounds[number]
        cards[number, 0], cards[number, 1] = game.aside[0], game.aside[1]
        for offset in rules.seats(game):
            cards[number, 2 + offset] = game.dealt[rules.seat_after(game, game.first, offset)]
        for index in range(game.draw_count):
            draw, place = game.draws[index], 2 + MAX_PLAYERS + 2 * index
            cards[number, place], cards[number, place + 1] = draw.card, draw.redrawn
            actions[number, index] = draw.action
    return cards, actions
