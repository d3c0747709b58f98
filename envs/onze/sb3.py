"""A Stable-Baselines3 `VecEnv` with all its games in one array."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from onze.adapters.conventions import refuse_misspelt_arguments, vector_space
from onze.adapters.game_log import refuse_cards
from onze.adapters.opponents import Opponent
from onze.adapters.screen import METADATA, Screen
from onze.adapters.solo import SoloGames
from onze.core.errors import OnzeError, require, whole_number
from onze.engine.actions import NUM_ACTIONS
from onze.engine.state import Masks

if TYPE_CHECKING:
    from stable_baselines3.common import vec_env
else:
    vec_env = require("stable_baselines3.common.vec_env", "train")

__all__ = ["VecEnv"]


class VecEnv(vec_env.VecEnv):
    """Gives what a `DummyVecEnv` of single environments gives, seed for seed."""

    def __init__(
        self,
        num_envs: int = 1024,
        opponent: Opponent = "random",
        seed: int | None = None,
        seat: int | None = None,
        observation: str = "features",
        illegal_action: str = "raise",
        render_mode: str | None = None,
        render_view: int | str | None = None,
        **options: Any,
    ) -> None:
        refuse_misspelt_arguments(VecEnv, options)
        rendered = render_mode is not None
        self._solo = SoloGames(
            num_envs, opponent, seat, observation, illegal_action, options, keep_records=rendered
        )
        self._screen = Screen(render_mode, render_view, self._solo.options.num_players)
        self._actions: Any = None
        self.render_mode = render_mode
        observation_space = vector_space(observation, self._solo.options)
        super().__init__(int(num_envs), observation_space, spaces.Discrete(NUM_ACTIONS))
        self.metadata = dict(METADATA)
        if seed is not None:
            self.seed(whole_number(seed, "seed", 0))

    def reset(self) -> NDArray[np.float32]:
        for options in self._options:
            refuse_cards(options, self._solo.options)
        observations = self._solo.reset(self._seeds)
        self._reset_seeds()
        self._reset_options()
        if self.render_mode == "human":
            self.render()
        return observations

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = actions

    def step_wait(
        self,
    ) -> tuple[NDArray[np.float32], NDArray[np.float32], Masks, list[dict[str, Any]]]:
        step = self._solo.step(self._actions, AutoresetMode.SAME_STEP)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        if endings := step.endings:
            for index, row in enumerate(endings.rows.tolist()):
                infos[row] = endings.info(index)
                infos[row]["terminal_observation"] = endings.observations[index]
                infos[row]["TimeLimit.truncated"] = False
        if self.render_mode == "human":
            self.render()
        return step.observations, step.rewards.astype(np.float32), step.done, infos

    def action_masks(self) -> Masks:
        """The legal actions in each game. Where the game is over, that is 62 alone."""
        return self._solo.action_masks()

    def set_opponent(self, opponent: Opponent) -> None:
        """Each game faces this opponent from its next episode on."""
        self._solo.opponents.replace(opponent)

    def get_images(self) -> Sequence[Any]:
        return self._screen.draw_games(self._solo)

    def render(self, mode: str | None = None) -> Any:
        if self.render_mode not in ("ansi", "human") or mode not in (None, self.render_mode):
            return super().render(mode)
        frames = self._screen.draw_games(self._solo)
        return "\n\n".join(frames) if self.render_mode == "ansi" else None

    def close(self) -> None:
        self._screen.close()

    # SB3 reaches single environments through the methods below. Here, one object is all of them.

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        if method_name == "action_masks":
            masks = self.action_masks()
            return masks if indices is None else masks[list(self._get_indices(indices))]
        self._check_all(indices, method_name)
        return [getattr(self, method_name)(*args, **kwargs)] * self.num_envs

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name)] * len(list(self._get_indices(indices)))

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        if attr_name == "opponent":
            raise OnzeError('to change the opponent, use env_method("set_opponent", opponent)')
        self._check_all(indices, attr_name)
        setattr(self, attr_name, value)

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def _check_all(self, indices: Any, name: str) -> None:
        if sorted(self._get_indices(indices)) != list(range(self.num_envs)):
            raise OnzeError(f"{name!r} concerns all the games at once, so it takes no indices")
