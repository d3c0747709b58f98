"""The Gymnasium environment in the form in which Tianshou reads masks."""

from typing import Any

import numpy as np
from gymnasium import spaces

from onze.adapters.gymnasium_env import OnzeEnv
from onze.engine.actions import NUM_ACTIONS

__all__ = ["Env"]


class Env(OnzeEnv):
    """Observations hold "obs" and "mask". No wrapper, as Tianshou reads spaces from under those."""

    observation_space: Any

    def __init__(self, *, illegal_action: str = "raise", **arguments: Any) -> None:
        super().__init__(illegal_action=illegal_action, **arguments)
        mask_space = spaces.Box(0, 1, (NUM_ACTIONS,), np.int8)
        self.observation_space = spaces.Dict(obs=self.observation_space, mask=mask_space)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        observation, info = super().reset(seed=seed, options=options)
        return {"obs": observation, "mask": info.pop("action_mask")}, info

    def step(self, action: Any) -> Any:
        observation, *outcome, info = super().step(action)
        return {"obs": observation, "mask": info.pop("action_mask")}, *outcome, info
