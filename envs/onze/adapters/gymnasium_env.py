"""The Gymnasium environment: one learner against opponents."""

from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from onze.adapters.conventions import refuse_misspelt_arguments, vector_space
from onze.adapters.game_log import first_cards
from onze.adapters.opponents import Opponent
from onze.adapters.screen import METADATA, Screen
from onze.adapters.solo import SoloGames
from onze.core.errors import whole_number
from onze.core.record import Record
from onze.engine.actions import NUM_ACTIONS
from onze.engine.state import Masks


class OnzeEnv(gymnasium.Env[NDArray[np.float32], Any]):
    """Illegal actions forfeit by default, because the libraries' checkers ignore the mask."""

    metadata: ClassVar[dict[str, Any]] = dict(METADATA)  # type: ignore[misc]

    def __init__(
        self,
        opponent: Opponent = "random",
        seat: int | None = None,
        observation: str = "features",
        illegal_action: str = "forfeit",
        render_mode: str | None = None,
        render_view: int | str | None = None,
        **options: Any,
    ) -> None:
        refuse_misspelt_arguments(OnzeEnv, options)
        self._solo = SoloGames(
            1, opponent, seat, observation, illegal_action, options, keep_records=True
        )
        self._screen = Screen(render_mode, render_view, self._solo.options.num_players)
        self.render_mode = render_mode
        self.observation_space = vector_space(observation, self._solo.options)
        self.action_space = gymnasium.spaces.Discrete(NUM_ACTIONS)

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[NDArray[np.float32], dict[str, Any]]:
        """Deal a game. `options={"cards": [...]}` fixes the first cards off the deck."""
        observations = self._solo.reset([seed], cards=first_cards(options, self._solo.options))
        super().reset(seed=None if seed is None else int(seed))
        if self.render_mode == "human":
            self.render()
        return observations[0], self._info()

    def step(self, action: Any) -> tuple[NDArray[np.float32], float, bool, bool, dict[str, Any]]:
        number = whole_number(action, "an action")
        observations, rewards, done, endings = self._solo.step([number], AutoresetMode.DISABLED)
        if self.render_mode == "human":
            self.render()
        info = self._info() | (endings.info(0) if endings else {})
        return observations[0], float(rewards[0]), bool(done[0]), False, info

    def action_masks(self) -> Masks:
        """The legal actions. Once the game is over, that is 62 alone."""
        return np.asarray(self._solo.action_masks()[0])

    def set_opponent(self, opponent: Opponent) -> None:
        """Face this opponent from the next episode on."""
        self._solo.opponents.replace(opponent)

    def record(self) -> Record:
        """The game so far, hidden cards included, as `onze.Game.from_record` takes it."""
        return self._solo.record(0)

    def render(self) -> Any:
        return self._screen.draw_games(self._solo)[0]

    def close(self) -> None:
        self._screen.close()

    def _info(self) -> dict[str, Any]:
        # `Discrete.sample` takes only an int8 mask.
        return {"action_mask": self.action_masks().view(np.int8), "seat": int(self._solo.seats[0])}
