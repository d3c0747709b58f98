"""Positions and option sets for the tests of the baselines and the search."""

import numpy as np

import onze
from onze.engine.actions import NUM_ACTIONS

VARIANTS = {
    "aside_face_up": False,
    "four_trigger": "held",
    "forced_discard": "inert",
    "empty_deck": "cancelled",
}
OPTION_SETS = [
    {},
    {"num_players": 3, "reward": "points"},
    {"num_players": 4, "aside_face_up": False},
    {"episode": "round", **VARIANTS},
    {"num_players": 3, "deck": [4, 0, 2, 3, 2, 4, 2, 2, 3, 1, 2], "target_score": 100},
    {"num_players": 4, "deck": [3, 3, 3, 3, 3, 3, 3, 2, 3, 3, 3], **VARIANTS},
    {"deck": [0, 0, 0, 0, 0, 4, 0, 1, 0, 0, 0]},
]


def deck_of(*cards):
    return [cards.count(value) for value in range(1, 12)]


def mask_of(game):
    return np.isin(np.arange(NUM_ACTIONS), game.legal_actions())


def answer(policy, game):
    return policy(game.observe(game.actor, policy.observation)[None], mask_of(game)[None])[0]


def position(*steps, **options):
    """The game after these cards and actions."""
    game = onze.Game(**options)
    for step in steps:
        game.apply(step)
    return game


def random_steps(count, games=64, seed=0, observation="features", **options):
    """A batch under random play, with its latest step. It mostly spares England, to get far."""
    generator = np.random.default_rng(seed)
    batch = onze.GameBatch(games, seed, observation, **options)
    step = batch.reset()
    weights = np.where(np.arange(NUM_ACTIONS) == 14, 0.1, 1.0)
    for _ in range(count):
        yield batch, step
        step = batch.step(onze.sample_actions(step.masks * weights, generator))
