"""Gymnasium's vector environment, with all its games in one array."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from onze.adapters.conventions import refuse_misspelt_arguments, vector_space
from onze.adapters.game_log import refuse_cards
from onze.adapters.opponents import Opponent
from onze.adapters.screen import METADATA, Screen
from onze.adapters.solo import Endings, SoloGames
from onze.core.errors import OnzeError, one_of, whole_number
from onze.engine.actions import NUM_ACTIONS, WAIT
from onze.engine.state import Ints, Masks

Infos: TypeAlias = dict[str, Any]

_MODES = tuple(mode.value for mode in AutoresetMode)


class OnzeVectorEnv(VectorEnv[Any, Any, Any]):
    """Gives what a `SyncVectorEnv` of single environments gives, seed for seed."""

    def __init__(
        self,
        num_envs: int = 1,
        opponent: Opponent = "random",
        seat: int | None = None,
        observation: str = "features",
        illegal_action: str = "raise",
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        render_view: int | str | None = None,
        **options: Any,
    ) -> None:
        refuse_misspelt_arguments(OnzeVectorEnv, options)
        mode = getattr(autoreset_mode, "value", autoreset_mode)
        self.autoreset_mode = AutoresetMode(one_of(mode, "autoreset_mode", _MODES))
        self.metadata = METADATA | {"autoreset_mode": self.autoreset_mode}
        rendered = render_mode is not None
        self._solo = SoloGames(
            num_envs, opponent, seat, observation, illegal_action, options, keep_records=rendered
        )
        self._screen = Screen(render_mode, render_view, self._solo.options.num_players)
        self.render_mode = render_mode
        self.num_envs = int(num_envs)
        self.single_observation_space = vector_space(observation, self._solo.options)
        self.single_action_space = spaces.Discrete(NUM_ACTIONS)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> tuple[NDArray[np.float32], Infos]:
        """Game `i` gets `seed + i`. `options={"reset_mask": ...}` restarts only some games."""
        refuse_cards(options, self._solo.options)
        only = options.get("reset_mask") if options else None
        if only is not None:
            only = np.asarray(only)
            if only.dtype != np.bool_ or only.shape != (self.num_envs,):
                raise OnzeError(
                    f"reset_mask must be {self.num_envs} booleans, "
                    f"not {only.dtype} of shape {only.shape}"
                )
        observations = self._solo.reset(self._seed_list(seed), only)
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
        if self.render_mode == "human":
            self.render()
        return observations, self._infos()

    def step(
        self, actions: ArrayLike
    ) -> tuple[NDArray[np.float32], NDArray[np.float64], Masks, Masks, Infos]:
        observations, rewards, done, endings = self._solo.step(actions, self.autoreset_mode)
        infos = self._infos()
        if endings and self.autoreset_mode == AutoresetMode.SAME_STEP:
            infos |= self._final_infos(endings, done)
        elif endings:
            infos |= self._ending_infos(endings)
        if self.render_mode == "human":
            self.render()
        return observations, rewards, done, np.zeros_like(done), infos

    def action_masks(self) -> Masks:
        """The legal actions in each game. Where the game is over, that is 62 alone."""
        return self._solo.action_masks()

    def set_opponent(self, opponent: Opponent) -> None:
        """Each game faces this opponent from its next episode on."""
        self._solo.opponents.replace(opponent)

    def render(self) -> Any:
        frames = tuple(self._screen.draw_games(self._solo))
        return None if frames[0] is None else frames

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "_screen"):  # Gymnasium 1.2 also closes one whose arguments were refused
            self._screen.close()

    def _seed_list(self, seed: Any) -> Sequence[Any]:
        if seed is None:
            return [None] * self.num_envs
        if not isinstance(seed, list | tuple) and np.ndim(seed) == 0:
            first = whole_number(seed, "seed", 0)
            return range(first, first + self.num_envs)
        if len(seed) != self.num_envs:
            raise OnzeError(f"seed must be one integer or {self.num_envs}, not {len(seed)}")
        return list(seed)

    def _infos(self) -> Infos:
        everywhere = np.ones(self.num_envs, np.bool_)
        return {
            "action_mask": self.action_masks().view(np.int8),
            "_action_mask": everywhere,
            "seat": self._solo.seats.copy(),
            "_seat": everywhere.copy(),
        }

    def _ending_infos(self, endings: Endings) -> Infos:
        won = endings.winners[np.arange(len(endings.rows)), endings.seats]
        infos = self._at(endings.rows, winners=endings.winners, is_success=won)
        if endings.illegal.any():
            infos |= self._at(endings.rows[endings.illegal], illegal_action=np.ones(1, np.bool_))
        return infos

    def _final_infos(self, endings: Endings, done: Masks) -> Infos:
        observations = np.full(self.num_envs, None, object)
        for row, observation in zip(endings.rows.tolist(), endings.observations, strict=True):
            observations[row] = observation
        wait_alone = np.eye(1, NUM_ACTIONS, WAIT, np.int8)
        infos = self._at(endings.rows, action_mask=wait_alone, seat=endings.seats)
        return {
            "final_obs": observations,
            "_final_obs": done.copy(),
            "final_info": infos | self._ending_infos(endings),
            "_final_info": done.copy(),
        }

    def _at(self, rows: Ints, **values: NDArray[Any]) -> Infos:
        """Gymnasium's form for what only some games report: `_key` says which."""
        infos = {}
        for key, value in values.items():
            infos[key] = np.zeros((self.num_envs, *value.shape[1:]), value.dtype)
            infos[f"_{key}"] = np.zeros(self.num_envs, np.bool_)
            infos[key][rows], infos[f"_{key}"][rows] = value, True
        return infos
