"""Onze: a card game of deduction for 2 to 4 players, as reinforcement-learning environments.

Where to start:

- `gymnasium.make("onze:Onze-v0")` seats one learner among opponents.
- `onze.onze_v0.env()` is the PettingZoo environment, in which you move for every seat.
- `onze.sb3`, `onze.rllib`, `onze.tianshou` and `onze.openspiel` serve those libraries.
- `onze.GameBatch` plays many games at once, and `onze.Game` one game card by card.
- `onze.read_records`, `onze.write_records` and `onze.dataset` handle saved games.

Constants:
    NUM_ACTIONS: The number of actions, which is 63 under all options.
    ACTIONS: What each action number means; see `onze.Action`.
    CHANCE: A game's `actor` while it waits for a card.
    OVER: A game's `actor` once it has ended.
"""

import importlib
from typing import TYPE_CHECKING

from onze.core.batch import GameBatch, Step
from onze.core.errors import IllegalActionError, OnzeError, OnzeWarning
from onze.core.game import Game
from onze.core.observations import ObservationKind, observation_layout
from onze.core.options import GameOptions
from onze.core.policy import Policy
from onze.core.record import Record
from onze.core.sampling import sample_actions
from onze.core.words import ACTIONS, Action
from onze.engine.actions import NUM_ACTIONS
from onze.engine.state import CHANCE, OVER
from onze.envs import register_environments
from onze.envs.opponents import Pool
from onze.records.datasets import Dataset, dataset
from onze.records.record_files import read_records, write_records

__version__ = "0.3.0"
__all__ = [
    "ACTIONS",
    "CHANCE",
    "NUM_ACTIONS",
    "OVER",
    "Action",
    "Dataset",
    "Game",
    "GameBatch",
    "GameOptions",
    "IllegalActionError",
    "ObservationKind",
    "OnzeError",
    "OnzeWarning",
    "Policy",
    "Pool",
    "Record",
    "Step",
    "dataset",
    "observation_layout",
    "read_records",
    "sample_actions",
    "write_records",
]

# Each of these modules imports a large or optional library, so it is imported when first used.
if TYPE_CHECKING:
    from onze import onze_v0 as onze_v0
    from onze import openspiel as openspiel
    from onze import rllib as rllib
    from onze import sb3 as sb3
    from onze import tianshou as tianshou
else:

    def __getattr__(name: str) -> object:
        if name in ("onze_v0", "openspiel", "rllib", "sb3", "tianshou"):
            return importlib.import_module(f"onze.{name}")
        raise AttributeError(f"module 'onze' has no attribute {name!r}")


register_environments()
