"""The Gymnasium environment in the form in which Tianshou reads masks."""

from collections.abc import Mapping
from typing import Any, SupportsIndex, Unpack

import numpy as np
from gymnasium import spaces

from onze.core.observations import ObservationKind, View
from onze.core.options import GameOptions
from onze.engine.actions import NUM_ACTIONS
from onze.envs.conventions import IllegalAction
from onze.envs.gymnasium_env import OnzeEnv
from onze.envs.opponents import Opponent
from onze.rendering import RenderMode

__all__ = ["Env"]


# A subclass and no wrapper, because Tianshou reads the spaces from underneath wrappers.
class Env(OnzeEnv):
    """One seat against opponents, with observations of the form `{"obs": ..., "mask": ...}`.

    It takes the Gymnasium environment's `opponent`, `seat`, `observation`, `illegal_action`,
    `render_mode`, `render_view` and game `options`. An illegal action raises by default.

    Example:
        >>> import onze.tianshou
        >>> seen, info = onze.tianshou.Env(opponent="greedy").reset(seed=0)
        >>> seen["obs"].shape, seen["mask"].shape
        ((274,), (63,))
    """

    observation_space: Any

    def __init__(
        self,
        *,
        opponent: Opponent = "random",
        seat: int | None = None,
        observation: ObservationKind = "features",
        illegal_action: IllegalAction = "raise",
        render_mode: RenderMode | None = None,
        render_view: View | None = None,
        **options: Unpack[GameOptions],
    ) -> None:
        super().__init__(
            opponent, seat, observation, illegal_action, render_mode, render_view, **options
        )
        mask_space = spaces.Box(0, 1, (NUM_ACTIONS,), np.int8)
        self.observation_space = spaces.Dict(obs=self.observation_space, mask=mask_space)

    def reset(self, *, seed: int | None = None, options: Mapping[str, Any] | None = None) -> Any:
        """Deal a new game as the Gymnasium environment does, with the mask in the observation."""
        observation, info = super().reset(seed=seed, options=options)
        return {"obs": observation, "mask": info.pop("action_mask")}, info

    def step(self, action: SupportsIndex) -> Any:
        """Take an action as the Gymnasium environment does, with the mask in the observation."""
        observation, *outcome, info = super().step(action)
        return {"obs": observation, "mask": info.pop("action_mask")}, *outcome, info
