"""Gymnasium's environments: one learner against opponents, in one game or in many."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, SupportsIndex, TypeAlias, Unpack, get_args

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from onze.core.errors import OnzeError
from onze.core.observations import ObservationKind, View
from onze.core.options import GameOptions
from onze.core.record import Record
from onze.core.user_input import is_list, read_action, read_choice, read_integer
from onze.engine.actions import NUM_ACTIONS, WAIT
from onze.engine.state import Ints, Masks
from onze.envs.conventions import METADATA, IllegalAction, parse_options
from onze.envs.game_log import first_cards, refuse_cards
from onze.envs.learner_env import GameView, LearnerEnv, LearnerVectorEnv, seed_from_generator
from onze.envs.learner_seat import Endings, LearnerGames, SingleGame
from onze.envs.opponents import Opponent
from onze.rendering import RenderMode


class OnzeEnv(LearnerEnv, gymnasium.Env[NDArray[np.float32], Any]):
    """One seat against opponents, as made by `gymnasium.make("onze:Onze-v0")`.

    A step plays your move and then the opponents' moves, up to your next decision. An action is a
    number from 0 to 62, and `info["action_mask"]` or `action_masks()` says which are legal.

    Args:
        opponent: A policy, a policy's name, a checkpoint's path, a MaskablePPO model or an
            `onze.Pool`; or a list with a policy for each other seat, in playing order.
        seat: The learner's seat. By default it is drawn for each episode.
        observation: "features", "history" or "match_history".
        illegal_action: "forfeit" the episode, or "raise" an `onze.IllegalActionError`. The default
            lets the libraries' checkers pass, which act without the mask.
        render_mode: "ansi" for text, "rgb_array" for pictures, or "human" for a window.
        render_view: Whose cards are shown: a seat, "mover" or "all". By default, the learner's.
        **options: The game's options, such as `num_players=3` or `episode="round"`.

    Example:
        >>> import gymnasium
        >>> env = gymnasium.make("onze:Onze-v0", opponent="greedy")
        >>> observation, info = env.reset(seed=0)
        >>> terminated = False
        >>> while not terminated:
        ...     action = env.action_space.sample(info["action_mask"])
        ...     observation, reward, terminated, truncated, info = env.step(action)
        >>> reward == (1 if info["is_success"] else -1)
        True
    """

    metadata: ClassVar[dict[str, Any]] = dict(METADATA)  # type: ignore[misc]
    _learner: SingleGame

    def __init__(
        self,
        opponent: Opponent = "random",
        seat: int | None = None,
        observation: ObservationKind = "features",
        illegal_action: IllegalAction = "forfeit",
        render_mode: RenderMode | None = None,
        render_view: View | None = None,
        **options: Unpack[GameOptions],
    ) -> None:
        game = parse_options(OnzeEnv, options)
        learner = SingleGame(1, opponent, seat, observation, illegal_action, game)
        self._set_up(learner, render_mode, render_view)
        self.observation_space = self._game_observation_space
        self.action_space = self._game_action_space

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[NDArray[np.float32], dict[str, Any]]:
        """Deal a new game, and play up to the learner's first decision.

        If the game ends before that, the mask offers action 62, wait, which collects the result.

        Args:
            seed: Fixes the cards, the learner's seat and the opponents' random choices. Without it,
                the seed follows from the last game's.
            options: `{"cards": [...]}` fixes the first cards off the deck: those set aside, then
                those dealt, then those drawn. The game's own options cannot change here.

        Returns:
            The observation, and an info with the int8 "action_mask" and the learner's "seat".

        Raises:
            OnzeError: If the seed or the cards are invalid. The game that was under way goes on.
        """
        cards = first_cards(options, self._learner.options)
        deal = seed_from_generator(self, self._learner.started) if seed is None else seed
        observation = self._learner.reset(deal, cards)
        super().reset(seed=None if seed is None else read_integer(seed, "seed"))
        if self.render_mode == "human":
            self.render()
        return observation, self._info()

    def step(
        self, action: SupportsIndex
    ) -> tuple[NDArray[np.float32], float, bool, bool, dict[str, Any]]:
        """Take the learner's action, and let the opponents move.

        Returns:
            The observation, the reward, the termination, the truncation (never set) and the info.
            The reward is all that the learner has earned since its last step, on anyone's move. At
            the end, the info adds "winners" by seat, "is_success" and, with a pool, "opponent".

        Raises:
            IllegalActionError: If the action is illegal and does not forfeit. Nothing changes.
            OnzeError: If it is no integer, or before the first `reset`.
        """
        observation, reward, ending = self._learner.step(read_action(action))
        if self.render_mode == "human":
            self.render()
        info = self._info()
        if ending:
            info |= ending
        return observation, reward, ending is not None, False, info

    def action_masks(self) -> Masks:
        """Return the legal actions as 63 booleans. Once the game is over, that is 62 alone.

        Under a wrapper, call `env.get_wrapper_attr("action_masks")()`.
        """
        return self._learner.action_mask()

    def record(self) -> Record:
        """Return the game so far, hidden cards included, as `onze.Game.from_record` takes it."""
        return self._learner.record(0)

    def render(self) -> Any:
        """Return the game as text or as an RGB array, or show it in a window, by `render_mode`."""
        return self._draw(0)

    def close(self) -> None:
        """Close the window, if there is one."""
        self._screen.close()

    def _info(self) -> dict[str, Any]:
        # `Discrete.sample` takes only an int8 mask.
        return {"action_mask": self.action_masks().view(np.int8), "seat": self._learner.seat}

    def _present_observation(self) -> NDArray[np.float32]:
        """`as_policy` compares this with what came through the wrappers."""
        return self._learner.observe(0)


Infos: TypeAlias = dict[str, Any]
AutoresetName: TypeAlias = Literal["NextStep", "SameStep", "Disabled"]


class OnzeVectorEnv(LearnerVectorEnv, VectorEnv[Any, Any, Any]):
    """Many games against opponents, as made by `gymnasium.make_vec("onze:Onze-v0", num_envs)`.

    It takes the single environment's `opponent`, `seat`, `observation`, `illegal_action`,
    `render_mode`, `render_view` and game `options`, with the same defaults. It returns what a
    `SyncVectorEnv` of those returns, seed for seed, and is far faster. `infos["action_mask"]` holds
    the legal actions, also under vector wrappers.

    Args:
        num_envs: The number of games.
        autoreset_mode: When a finished game restarts. In the default, the step after an ending
            restarts the game and ignores its action.

    Example:
        >>> import gymnasium
        >>> envs = gymnasium.make_vec("onze:Onze-v0", 8, opponent="greedy")
        >>> observations, infos = envs.reset(seed=0)
        >>> actions = infos["action_mask"].argmax(axis=1)
        >>> observations, rewards, terminated, truncated, infos = envs.step(actions)
        >>> observations.shape
        (8, 274)
    """

    def __init__(
        self,
        num_envs: int = 1,
        opponent: Opponent = "random",
        seat: int | None = None,
        observation: ObservationKind = "features",
        illegal_action: IllegalAction = "forfeit",
        autoreset_mode: AutoresetMode | AutoresetName = AutoresetMode.NEXT_STEP,
        render_mode: RenderMode | None = None,
        render_view: View | None = None,
        **options: Unpack[GameOptions],
    ) -> None:
        game = parse_options(OnzeVectorEnv, options)
        if not isinstance(autoreset_mode, AutoresetMode):
            name = read_choice(autoreset_mode, "autoreset_mode", get_args(AutoresetName))
            autoreset_mode = AutoresetMode(name)
        self.autoreset_mode = autoreset_mode
        self.metadata = METADATA | {"autoreset_mode": autoreset_mode}
        keep_records = render_mode is not None
        learner = LearnerGames(
            num_envs, opponent, seat, observation, illegal_action, game, keep_records
        )
        self._set_up(learner, render_mode, render_view)
        self.num_envs = len(learner.seats)
        self.single_observation_space = self._game_observation_space
        self.single_action_space = self._game_action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.observation_space.onze = self.single_observation_space.onze  # type: ignore[attr-defined]
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> tuple[NDArray[np.float32], Infos]:
        """Deal new games, and play up to the learner's first decision in each.

        Args:
            seed: A seed for each game, or one number, from which game `i` gets `seed + i`. So keep
                the seeds of independent runs at least `num_envs` apart.
            options: `{"reset_mask": booleans}` restarts only those games.

        Returns:
            The observations, and infos with "action_mask" and "seat".

        Raises:
            OnzeError: If the seed or the options are invalid. No game changes.
        """
        refuse_cards(options, self._learner.options)
        only = options.get("reset_mask") if options else None
        if only is not None:
            only = np.asarray(only)
            if only.dtype != np.bool_ or only.shape != (self.num_envs,):
                raise OnzeError(
                    f"reset_mask must be {self.num_envs} booleans, "
                    f"not {only.dtype} of shape {only.shape}"
                )
        observations = self._learner.reset(self._seed_list(seed), only)
        if np.isscalar(seed):
            super().reset(seed=read_integer(seed, "seed"))
        if self.render_mode == "human":
            self.render()
        return observations, self._infos()

    def step(
        self, actions: ArrayLike
    ) -> tuple[NDArray[np.float32], NDArray[np.float64], Masks, Masks, Infos]:
        """Take an action in each game, and let the opponents move.

        Returns:
            The observations, rewards, terminations, truncations (never set) and infos. For the
            games that ended, the infos add "winners", "is_success" and, with a pool, "opponent".

        Raises:
            IllegalActionError: If an action is illegal and does not forfeit. No game changes.
        """
        observations, rewards, done, endings = self._learner.step(actions, self.autoreset_mode)
        infos = self._infos()
        if endings and self.autoreset_mode == AutoresetMode.SAME_STEP:
            infos |= self._final_infos(endings, done)
        elif endings:
            infos |= self._ending_infos(endings)
        if self.render_mode == "human":
            self.render()
        return observations, rewards, done, np.zeros_like(done), infos

    def render(self) -> Any:
        """Return a tuple with each game's text or picture. A window shows the first game."""
        frames = tuple(self._draw_all())
        return None if frames[0] is None else frames

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Return each game's attribute `name`, called if it is a method, as `SyncVectorEnv` does.

        Examples are "action_masks", "set_opponent" and "render".
        """
        rows = range(self.num_envs)
        if name != "opponent" and callable(GameView(self, 0).get_wrapper_attr(name)):
            return tuple(self._call(name, rows, *args, **kwargs))
        return tuple(GameView(self, row).get_wrapper_attr(name) for row in rows)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Return each game's attribute of this `name`, as `SyncVectorEnv.get_attr` does."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set the attribute `name` of every game, as `SyncVectorEnv.set_attr` does.

        `values` is one value, or a list with one for each game. Only "opponent" can differ.
        """
        if not is_list(values):
            values = [values] * self.num_envs
        if len(values) != self.num_envs:
            raise OnzeError(f"values must be one value or {self.num_envs}, not {len(values)}")
        rows_by_value: dict[int, list[int]] = {}
        for row, value in enumerate(values):
            rows_by_value.setdefault(id(value), []).append(row)
        for rows in rows_by_value.values():
            self._set(name, rows, values[rows[0]])

    def close_extras(self, **kwargs: Any) -> None:
        """Close the window, if there is one. `close` calls this, and its `kwargs` are ignored."""
        if hasattr(self, "_screen"):  # Gymnasium 1.2 also closes one whose arguments were refused
            self._screen.close()

    def _seed_list(self, seed: Any) -> Sequence[Any]:
        if seed is None:
            seed = seed_from_generator(self, self._learner.started)
        if seed is None:
            return [None] * self.num_envs
        if not is_list(seed) and np.ndim(seed) == 0:
            first = read_integer(seed, "seed", 0)
            return range(first, first + self.num_envs)
        if len(seed) != self.num_envs:
            raise OnzeError(f"seed must be one integer or {self.num_envs}, not {len(seed)}")
        return list(seed)

    def _infos(self) -> Infos:
        everywhere = np.ones(self.num_envs, np.bool_)
        return {
            "action_mask": self.action_masks().view(np.int8),
            "_action_mask": everywhere,
            "seat": self._learner.seats.copy(),
            "_seat": everywhere.copy(),
        }

    def _ending_infos(self, endings: Endings) -> Infos:
        won = endings.winners[np.arange(len(endings.rows)), endings.seats]
        infos = self._at(endings.rows, winners=endings.winners, is_success=won)
        if endings.illegal.any():
            infos |= self._at(endings.rows[endings.illegal], illegal_action=np.ones(1, np.bool_))
        named = endings.opponents != None  # noqa: E711 (NumPy compares each entry)
        if named.any():
            infos |= self._at(endings.rows[named], opponent=endings.opponents[named])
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
            absent = None if value.dtype == object else 0
            infos[key] = np.full((self.num_envs, *value.shape[1:]), absent, value.dtype)
            infos[f"_{key}"] = np.zeros(self.num_envs, np.bool_)
            infos[key][rows], infos[f"_{key}"][rows] = value, True
        return infos
