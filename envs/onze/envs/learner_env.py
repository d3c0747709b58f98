"""What the single-agent environments share, whichever library they serve."""

import functools
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.observations import ObservationKind, View
from onze.core.options import KEYWORDS
from onze.core.record import Record
from onze.engine.actions import NUM_ACTIONS
from onze.engine.state import Masks
from onze.envs.conventions import Frame, Screen, refuse_change, vector_space
from onze.envs.learner_seat import LearnerGames, LearnerSeat
from onze.envs.opponents import Opponent
from onze.rendering import RenderMode

_FIXED = {"seat", "observation", "illegal_action", "render_mode", "render_view", *KEYWORDS}


class LearnerEnv:
    """The opponent, the screen and the facts about the game."""

    render_mode: str | None
    _learner: LearnerSeat

    def _set_up(
        self, learner: LearnerSeat, render_mode: RenderMode | None, render_view: View | None
    ) -> None:
        self.render_mode = render_mode
        self._screen = Screen(render_mode, render_view, learner.options.num_players)
        self._game_observation_space = vector_space(learner.observation, learner.options)
        self._game_action_space: spaces.Space[Any] = spaces.Discrete(NUM_ACTIONS)
        self._learner = learner

    @property
    def game_options(self) -> dict[str, Any]:
        """All the game's options, with the defaults filled in."""
        return self._learner.options.as_dict()

    @property
    def observation_kind(self) -> ObservationKind:
        """What the learner observes: "features", "history" or "match_history"."""
        return self._learner.observation

    @property
    def decisions(self) -> int:
        """How many moves the learner and the opponents have played since the env was made."""
        return self._learner.decisions

    @property
    def opponent(self) -> Opponent:
        """The opponent of the next episode. Assigning to it is the same as `set_opponent`."""
        return self._learner.opponents.next_opponent(0)

    @opponent.setter
    def opponent(self, opponent: Opponent) -> None:
        self.set_opponent(opponent)

    def set_opponent(self, opponent: Opponent) -> None:
        """Change the opponent. An episode that is under way keeps the one that it started with.

        It takes all that the environment takes as `opponent`. If one is refused, nothing changes.
        """
        self._learner.opponents.replace(range(len(self._learner.seats)), opponent)

    def __setattr__(self, name: str, value: Any) -> None:
        # A user's subclass may well have an `episode` or a `reward` of its own.
        if (
            name in _FIXED
            and type(self).__module__.startswith("onze.")
            and "_learner" in vars(self)
        ):
            refuse_change(name, value, self.render_mode)
        super().__setattr__(name, value)

    def _draw(self, row: int) -> Frame:
        """By default, a game is shown as its learner sees it."""
        record = functools.partial(self._learner.record, row)
        return self._screen.draw(record, int(self._learner.seats[row]))

    def _draw_all(self) -> list[Frame]:
        """A window shows the first game only."""
        count = 1 if self.render_mode in (None, "human") else len(self._learner.seats)
        return [self._draw(row) for row in range(count)]


def seed_from_generator(
    env: gymnasium.Env[Any, Any] | gymnasium.vector.VectorEnv[Any, Any, Any], dealt_before: bool
) -> int | None:
    """The seed for a reset that gives none, so that `np_random_seed` repeats the first game."""
    if env.np_random_seed == -1:  # Gymnasium's mark for a generator that the user has assigned
        return int(env.np_random.integers(2**63))
    return None if dealt_before else env.np_random_seed


class LearnerVectorEnv(LearnerEnv):
    """The libraries reach the single environments inside a vector one. Here those are views."""

    _learner: LearnerGames

    def action_masks(self) -> Masks:
        """Return the legal actions as booleans, with a row of 63 for each game.

        A row is never empty: where the game is over, it offers action 62, wait, alone.
        """
        return self._learner.action_masks()

    def _call(self, name: str, rows: Sequence[int], /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call a method of each of these games, at once where that is quicker."""
        every_game = sorted(rows) == list(range(len(self._learner.seats)))
        if name == "set_opponent" and not every_game:
            self._learner.opponents.replace(rows, *args, **kwargs)
            return [None] * len(rows)
        if name != "set_opponent" and name in _VIEWED:
            return [getattr(GameView(self, row), name)(*args, **kwargs) for row in rows]
        method = getattr(self, name)
        if not every_game:
            raise OnzeError(f"{name!r} concerns all the games at once, so it takes no indices")
        return [method(*args, **kwargs)] * len(rows)

    def _set(self, name: str, rows: Sequence[int], value: Any) -> None:
        if name == "opponent":
            self._call("set_opponent", rows, value)
        else:
            self._call("__setattr__", rows, name, value)


class GameView:
    """One game of a vector environment, with the attributes of a single environment."""

    def __init__(self, env: LearnerVectorEnv, row: int) -> None:
        self._env = env
        self._row = range(len(env._learner.seats))[row]

    @property
    def observation_space(self) -> spaces.Space[Any]:
        return self._env._game_observation_space

    @property
    def action_space(self) -> spaces.Space[Any]:
        return self._env._game_action_space

    @property
    def opponent(self) -> Opponent:
        return self._env._learner.opponents.next_opponent(self._row)

    def set_opponent(self, opponent: Opponent) -> None:
        self._env._learner.opponents.replace([self._row], opponent)

    def action_masks(self) -> Masks:
        return self._env._learner.action_masks(self._row)

    def record(self) -> Record:
        return self._env._learner.record(self._row)

    def render(self) -> Frame:
        return self._env._draw(self._row)

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self if name in _VIEWED else self._env, name)

    def has_wrapper_attr(self, name: str) -> bool:
        return name in _VIEWED or hasattr(self._env, name)

    def set_wrapper_attr(self, name: str, value: Any) -> None:
        if name == "opponent":
            self.set_opponent(value)
        else:
            setattr(self._env, name, value)

    def _present_observation(self) -> NDArray[np.float32]:
        return self._env._learner.observe(self._row)


_VIEWED = {name for name in vars(GameView) if not name.startswith("__")}
