"""The Gymnasium environment: one learner against opponents."""

from collections.abc import Mapping
from typing import Any, ClassVar, SupportsIndex, Unpack

import gymnasium
import numpy as np
from numpy.typing import NDArray

from onze.core.observations import ObservationKind, View
from onze.core.options import GameOptions
from onze.core.user_input import read_action
from onze.engine.state import Masks
from onze.envs.conventions import IllegalAction, parse_options
from onze.envs.game_log import first_cards
from onze.envs.opponents import Opponent
from onze.envs.screen import METADATA
from onze.envs.single_game import SingleGame
from onze.envs.solo_env import SoloEnv, seed_from_generator
from onze.records.record import Record
from onze.rendering import RenderMode


class OnzeEnv(SoloEnv, gymnasium.Env[NDArray[np.float32], Any]):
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

    Raises:
        OnzeError: If an argument is unknown or invalid, or the opponent cannot play this game.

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
    _solo: SingleGame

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
        solo = SingleGame(opponent, seat, observation, illegal_action, game)
        self._set_up(solo, render_mode, render_view)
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
        cards = first_cards(options, self._solo.options)
        deal = seed_from_generator(self, self._solo.started) if seed is None else seed
        observation = self._solo.reset(deal, cards)
        super().reset(seed=None if seed is None else int(seed))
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
        observation, reward, ending = self._solo.step(read_action(action))
        if self.render_mode == "human":
            self.render()
        info = self._info()
        if ending:
            info |= ending
        return observation, reward, ending is not None, False, info

    def action_masks(self) -> Masks:
        """Return the legal actions as 63 booleans. Once the game is over, that is 62 alone.

        Under a wrapper, call `env.get_wrapper_attr("action_masks")()`.

        Raises:
            OnzeError: Before the first `reset`.
        """
        return self._solo.action_mask()

    def record(self) -> Record:
        """Return the game so far, hidden cards included, as `onze.Game.from_record` takes it."""
        return self._solo.record(0)

    def render(self) -> Any:
        """Return the game as text or as an RGB array, or show it in a window, by `render_mode`."""
        return self._draw(0)

    def close(self) -> None:
        """Close the window, if there is one."""
        self._screen.close()

    def _info(self) -> dict[str, Any]:
        # `Discrete.sample` takes only an int8 mask.
        return {"action_mask": self.action_masks().view(np.int8), "seat": self._solo.seat}

    def _present_observation(self) -> NDArray[np.float32]:
        """`as_policy` compares this with what came through the wrappers."""
        return self._solo.observe(0)
