"""Onze: a card game of deduction for 2 to 4 players, as reinforcement-learning environments."""

from onze.adapters.registration import register_environments
from onze.core.batch import GameBatch
from onze.core.errors import IllegalActionError, OnzeError
from onze.core.game import Game
from onze.core.observations import observation_layout
from onze.core.policy import Policy, sample_actions
from onze.engine.state import CHANCE, OVER

__version__ = "0.1.0"
__all__ = [
    "CHANCE",
    "OVER",
    "Game",
    "GameBatch",
    "IllegalActionError",
    "OnzeError",
    "Policy",
    "observation_layout",
    "sample_actions",
]

register_environments()
