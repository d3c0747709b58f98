"""Onze for Stable-Baselines3: a fast `VecEnv`, self-play, and a model as a policy."""

import copy
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from onze.core.errors import OnzeError, require
from onze.core.observations import ObservationKind, View
from onze.core.options import GameOptions
from onze.core.policy import Policy
from onze.core.user_input import read_integer, read_number
from onze.engine.actions import NUM_ACTIONS
from onze.engine.state import Masks
from onze.envs.conventions import METADATA, IllegalAction, parse_options
from onze.envs.game_log import refuse_cards
from onze.envs.learner_env import GameView, LearnerVectorEnv
from onze.envs.learner_seat import LearnerGames
from onze.envs.opponents import Opponent, Pool
from onze.integrations.sb3_policy import as_policy
from onze.rendering import RenderMode

if TYPE_CHECKING:
    from stable_baselines3.common import callbacks, vec_env
else:
    callbacks = require("stable_baselines3.common.callbacks", "train")
    vec_env = require("stable_baselines3.common.vec_env", "train")

__all__ = ["SelfPlay", "VecEnv", "as_policy"]

Indices: TypeAlias = int | Iterable[int] | None


class VecEnv(LearnerVectorEnv, vec_env.VecEnv):
    """Many games against opponents, as a Stable-Baselines3 `VecEnv` for `MaskablePPO`.

    It plays what a `DummyVecEnv` of single environments plays, seed for seed, and is far faster. A
    game restarts in the step that ends it. Wrap it in `VecMonitor` for episode statistics.

    SB3's `n_steps` counts for each game, so its default of 2048 is far too long for this many. The
    example has settings that work.

    Args:
        num_envs: The number of games.
        opponent: A policy, a policy's name, a checkpoint's path, a MaskablePPO model or an
            `onze.Pool`; or a list with a policy for each other seat, in playing order.
        seed: Game `i` gets `seed + i`, so keep the seeds of independent runs at least `num_envs`
            apart. A model's own `seed` replaces this one, and needs the same care.
        seat: The learner's seat. By default it is drawn for each episode.
        observation: "features", "history" or "match_history".
        illegal_action: "raise" an `onze.IllegalActionError`, or "forfeit" the episode.
        render_mode: "ansi" for text, "rgb_array" for pictures, or "human" for a window.
        render_view: Whose cards are shown: a seat, "mover" or "all". By default, the learner's.
        **options: The game's options, such as `num_players=3` or `episode="round"`.

    Example:
        >>> import onze.sb3
        >>> from sb3_contrib import MaskablePPO
        >>> env = onze.sb3.VecEnv(512, opponent="greedy")
        >>> model = MaskablePPO(
        ...     "MlpPolicy", env, n_steps=16, batch_size=1024, n_epochs=2, learning_rate=2e-3
        ... )
        >>> model.learn(8192).num_timesteps
        8192
    """

    def __init__(
        self,
        num_envs: int = 1024,
        opponent: Opponent = "random",
        seed: int | None = None,
        seat: int | None = None,
        observation: ObservationKind = "features",
        illegal_action: IllegalAction = "raise",
        render_mode: RenderMode | None = None,
        render_view: View | None = None,
        **options: Unpack[GameOptions],
    ) -> None:
        game = parse_options(VecEnv, options)
        keep_records = render_mode is not None
        learner = LearnerGames(
            num_envs, opponent, seat, observation, illegal_action, game, keep_records
        )
        self._set_up(learner, render_mode, render_view)
        self._actions: Any = None
        self._first_masks = np.zeros((num_envs, NUM_ACTIONS), np.int8)  # of each game's episode
        super().__init__(int(num_envs), self._game_observation_space, self._game_action_space)
        self.metadata = dict(METADATA)
        if seed is not None:
            self.seed(seed)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Give game `i` the seed `seed + i` at the next `reset`. A seeded model calls this."""
        return super().seed(None if seed is None else read_integer(seed, "seed", 0))

    def reset(self) -> NDArray[np.float32]:
        """Deal new games, and return the learner's first observation in each."""
        reset_options = self._options
        self._reset_options()
        for options in reset_options:
            refuse_cards(options, self._learner.options)
        observations = self._learner.reset(self._seeds)
        self._reset_seeds()
        self._first_masks[:] = self.action_masks()
        if self.render_mode == "human":
            self.render()
        return observations

    @property
    def reset_infos(self) -> list[dict[str, Any]]:
        """The "action_mask" and the "seat" with which each game's present episode began."""
        if not self._learner.started:
            return [{} for _ in range(self.num_envs)]
        starts = zip(self._first_masks.copy(), self._learner.seats.tolist(), strict=True)
        return [{"action_mask": mask, "seat": seat} for mask, seat in starts]

    @reset_infos.setter
    def reset_infos(self, infos: list[dict[str, Any]]) -> None:
        pass  # SB3's constructor assigns empty ones; building them at every restart would be slow

    def step_async(self, actions: NDArray[Any]) -> None:
        """Note an action for each game. `step` calls this and then `step_wait`."""
        self._actions = actions

    def step_wait(
        self,
    ) -> tuple[NDArray[np.float32], NDArray[np.float32], Masks, list[dict[str, Any]]]:
        """Take the actions, let the opponents move, and restart the games that ended.

        Returns:
            The observations, rewards, endings and infos. A game's info is empty unless it ended.
            Then it has "terminal_observation", "seat", "winners", "is_success" and, with a pool,
            "opponent".

        Raises:
            IllegalActionError: If an action is illegal and does not forfeit. No game changes.
        """
        step = self._learner.step(self._actions, AutoresetMode.SAME_STEP)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        if endings := step.endings:
            self._first_masks[endings.rows] = self._learner.action_masks(endings.rows)
            for index, row in enumerate(endings.rows.tolist()):
                infos[row] = endings.info(index)
                infos[row]["terminal_observation"] = endings.observations[index]
                infos[row]["TimeLimit.truncated"] = False
        if self.render_mode == "human":
            self.render()
        return step.observations, step.rewards.astype(np.float32), step.done, infos

    def get_images(self) -> Sequence[Any]:
        """Return each game's picture, if `render_mode` is "rgb_array"."""
        return self._draw_all()

    def render(self, mode: str | None = None) -> Any:
        """Return all games as one text or one tiled picture. A window shows the first game."""
        if self.render_mode not in ("ansi", "human") or mode not in (None, self.render_mode):
            return super().render(mode)
        frames: list[Any] = self._draw_all()
        return "\n\n".join(frames) if self.render_mode == "ansi" else None

    def close(self) -> None:
        """Close the window, if there is one."""
        self._screen.close()

    def env_method(
        self, method_name: str, *args: Any, indices: Indices = None, **kwargs: Any
    ) -> Any:
        """Call a method, such as "set_opponent", as `DummyVecEnv.env_method` does.

        The "action_masks" come as one matrix. A method that concerns all games at once refuses
        `indices` that leave some out.
        """
        if method_name == "action_masks":
            masks = self.action_masks()
            return masks if indices is None else masks[self._rows(indices)]
        return self._call(method_name, self._rows(indices), *args, **kwargs)

    def get_attr(self, attr_name: str, indices: Indices = None) -> list[Any]:
        """Read an attribute of all games or of some, as `DummyVecEnv.get_attr` does."""
        return [GameView(self, row).get_wrapper_attr(attr_name) for row in self._rows(indices)]

    def has_attr(self, attr_name: str) -> bool:
        """Say whether the games have an attribute."""
        return GameView(self, 0).has_wrapper_attr(attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: Indices = None) -> None:
        """Set an attribute of all games, or the "opponent" of some."""
        self._set(attr_name, self._rows(indices), value)

    def env_is_wrapped(self, wrapper_class: type, indices: Indices = None) -> list[bool]:
        """Return False for each game, since none has a Gymnasium wrapper."""
        return [False for _ in self._rows(indices)]

    def _rows(self, indices: Indices) -> list[int]:
        rows = range(self.num_envs)
        return [rows[index] for index in self._get_indices(indices)]


class SelfPlay(callbacks.BaseCallback):
    """A callback that makes a MaskablePPO model play against itself, and optionally its past.

    Before each rollout it freezes a copy of the model, normaliser included, and makes that the
    opponent of every episode that starts from then on. So the episodes that `learn` deals first are
    still against the environment's own opponent, and after `learn` the last copy stays in place.

    It works with `onze.sb3.VecEnv`, and with Gymnasium environments alone or under `DummyVecEnv`
    and `SubprocVecEnv`. The mean reward stays near 0 in self-play, so follow progress by playing a
    fixed opponent, with `MaskableEvalCallback` or `onze_agents.evaluate`.

    Args:
        past: How many earlier copies stay in the pool. The oldest makes way for the newest.
        every: The number of steps between two such copies.
        past_weight: The weight that the earlier copies share. The present one has the weight 1.
        pool: An `onze.Pool` with further opponents, to which the callback adds its copies.

    Attributes:
        pool: The opponents. `info["opponent"]` calls the copies "self" and, say, "step 100000".

    Example:
        >>> import onze.sb3
        >>> from sb3_contrib import MaskablePPO
        >>> model = MaskablePPO("MlpPolicy", onze.sb3.VecEnv(16), n_steps=4, n_epochs=1)
        >>> self_play = onze.sb3.SelfPlay(past=2, every=64)
        >>> model = model.learn(256, callback=self_play)
        >>> self_play.pool.weights
        {'self': 1.0, 'step 128': 0.5, 'step 192': 0.5}
    """

    def __init__(
        self,
        past: int = 0,
        every: int = 100_000,
        past_weight: float = 1.0,
        pool: Pool | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(pool, Pool | None):
            raise OnzeError(f"pool must be an onze.Pool, not {pool!r:.80}")
        self.pool = Pool() if pool is None else pool
        self._past = read_integer(past, "past", 0)
        self._every = read_integer(every, "every", 1)
        self._past_weight = read_number(past_weight, "past_weight", highest=1e9)
        self._past_names: list[str] = []  # oldest first
        self._steps_at_last_rollout = 0

    def remember(self, policy: Policy, steps: int) -> None:
        """Add an earlier self by hand, such as a checkpoint when a run is resumed.

        Args:
            policy: The earlier self. It counts as the newest of the `past` copies.
            steps: How long it had trained, which gives it its name in the pool.
        """
        name = f"step {steps}"
        self.pool.add(name, policy)
        names = [kept for kept in self._past_names if kept in self.pool and kept != name]
        names.append(name)
        while len(names) > self._past:
            self.pool.remove(names.pop(0))
        for kept in names:
            self.pool.weights[kept] = self._past_weight / len(names)
        self._past_names = names

    def _on_training_start(self) -> None:
        if not self.training_env.has_attr("set_opponent"):
            raise OnzeError("SelfPlay needs one of Onze's single-agent environments")
        self._live = as_policy(self.model)
        if self.model.num_timesteps < self._steps_at_last_rollout or "self" not in self.pool:
            self._steps_at_last_rollout = self.model.num_timesteps

    def _on_rollout_start(self) -> None:
        frozen = copy.deepcopy(self._live)
        self.pool.add("self", frozen)
        steps = self.model.num_timesteps
        if self._past and steps // self._every > self._steps_at_last_rollout // self._every:
            self.remember(frozen, steps)
        self._steps_at_last_rollout = steps
        self.training_env.env_method("set_opponent", self.pool)  # other processes hold a copy

    def _on_step(self) -> bool:
        return True
