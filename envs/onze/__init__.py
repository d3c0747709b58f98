"""Onze: a card game of deduction for 2 to 4 players, as reinforcement-learning environments."""

from onze.adapters.registration import register_environments
from onze.batch import GameBatch
from onze.engine.state import CHANCE, OVER
from onze.errors import IllegalActionError, OnzeError
from onze.game import Game
from onze.observations import observation_layout
from onze.policy import Policy, sample_actions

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
