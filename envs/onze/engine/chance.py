"""The generator. It counts instead of chaining, so a round's cards ignore earlier rounds' play."""

from typing import Any, TypeAlias

import numpy as np

from onze.engine.compiler.jit import compiled
from onze.engine.counts import card_at
from onze.engine.rules import actor, deal, gather_cards, start_game
from onze.engine.state import CHANCE, Card, State

Hash: TypeAlias = Any  # an unsigned 64-bit integer

_CARDS_PER_ROUND = 128  # more than a round can take, redraws included
_NEXT_GAME = -1


@compiled
def mix(key: Hash, number: Hash) -> Hash:
    """Hash a number into a key: the output of SplitMix64 at that place in the key's stream."""
    bits = np.uint64(key) + (np.uint64(number) + np.uint64(2)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compiled
def uniform(key: Hash) -> float:
    """A hash as a number in [0, 1)."""
    return float(np.int64(key >> np.uint64(11))) * 2.0**-53


@compiled
def random_card(game: State) -> Card:
    key = mix(game.seed, game.round * _CARDS_PER_ROUND + game.cards_taken)
    return card_at(game.deck, (np.int64(key >> np.uint64(11)) * game.deck_size) >> 53)


@compiled
def deal_until_decision(game: State) -> None:
    while actor(game) == CHANCE:
        gather_cards(game)
        deal(game, random_card(game))


@compiled
def start_next_game(game: State) -> None:
    """Start the game whose seed follows this one's."""
    game.seed = mix(game.seed, _NEXT_GAME)
    start_game(game)
