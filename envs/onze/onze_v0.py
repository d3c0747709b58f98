"""The PettingZoo environment: every seat under the caller's control, one move at a time."""

from collections.abc import Iterable
from typing import Any, ClassVar, SupportsIndex, TypeAlias, Unpack

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import AECEnv

from onze.core.errors import OnzeError, illegal_action
from onze.core.game import forfeit_outcome
from onze.core.game_array import GameArray
from onze.core.observations import KINDS, ObservationKind, View, kind_number, observation_size
from onze.core.options import GameOptions
from onze.core.record import Record
from onze.core.user_input import read_action, read_choice
from onze.engine import kernels
from onze.engine.actions import NUM_ACTIONS, listed
from onze.engine.state import OVER, REWARD_UNIT
from onze.envs.conventions import (
    METADATA,
    RESET_FIRST,
    IllegalAction,
    IllegalActionRule,
    Screen,
    chosen_seed,
    parse_options,
    refuse_change,
    vector_space,
)
from onze.envs.game_log import GameLog, first_cards
from onze.rendering import RenderMode

__all__ = ["env", "raw_env"]

Observation: TypeAlias = dict[str, NDArray[Any]]


class OnzeAECEnv(AECEnv[str, Observation, Any]):
    """Onze as a PettingZoo AEC environment, in which you move for every seat in turn.

    The agents are "player_0", "player_1" and so on. An action is a number from 0 to 62, and an
    observation is a dict with the vector "observation" and the int8 "action_mask". Rewards sum to
    zero. All agents terminate together, and `info["winners"]` then has a boolean for each seat.

    Args:
        observation: "features" is a summary with the deductions made, "history" is all that the
            seat has seen in this round, and "match_history" adds the rounds before it.
        illegal_action: "raise" an `onze.IllegalActionError`, or "forfeit" the episode.
        render_mode: "ansi" for text, "rgb_array" for pictures, or "human" for a window.
        render_view: Whose cards are shown: those of a seat, of the "mover", or "all".
        **options: The game's options, such as `num_players=3` or `episode="round"`.
            `help(onze.GameOptions)` lists them.

    Example:
        >>> from onze import onze_v0
        >>> env = onze_v0.env(num_players=3)
        >>> env.reset(seed=0)
        >>> for agent in env.agent_iter():
        ...     seen, reward, terminated, truncated, info = env.last()
        ...     mask = seen["action_mask"]
        ...     env.step(None if terminated else env.action_space(agent).sample(mask))
        >>> info["winners"].shape
        (3,)
    """

    # The class checks its input itself, because PettingZoo's wrappers cost ten times a step.

    metadata: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        "name": "onze_v0",
        "is_parallelizable": False,
        **METADATA,
    }

    def __init__(
        self,
        observation: ObservationKind = "features",
        illegal_action: IllegalAction = "raise",
        render_mode: RenderMode | None = None,
        render_view: View = "mover",
        **options: Unpack[GameOptions],
    ) -> None:
        super().__init__()
        self._options = parse_options(OnzeAECEnv, options)
        observation = read_choice(observation, "observation", list(KINDS))
        self._kind = kind_number(observation)
        self._size = observation_size(observation, self._options)
        self._illegal_action_rule = IllegalActionRule(illegal_action)
        self._screen = Screen(render_mode, render_view, self._options.num_players)
        self._pays_each_round = self._options.reward == "points"
        self._game_array = GameArray(self._options, 1, [observation])
        self._log: GameLog | None = None

        self.possible_agents = [f"player_{seat}" for seat in range(self._options.num_players)]
        self._seats = {agent: seat for seat, agent in enumerate(self.possible_agents)}
        self.agents: list[str] = []
        self.action_spaces = {agent: spaces.Discrete(NUM_ACTIONS) for agent in self._seats}
        self.observation_spaces = {
            agent: spaces.Dict(
                observation=vector_space(observation, self._options),
                action_mask=spaces.Box(0, 1, (NUM_ACTIONS,), np.int8),
            )
            for agent in self._seats
        }
        self.state_space = vector_space("state", self._options)

    @property
    def render_mode(self) -> RenderMode | None:
        """The mode that the environment was made with."""
        return self._screen.mode

    @render_mode.setter
    def render_mode(self, mode: RenderMode | None) -> None:
        refuse_change("render_mode", mode, self._screen.mode)

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        """Return the agent's `Dict` space of "observation" and "action_mask"."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        """Return `Discrete(63)`. `onze.ACTIONS` says what each number means."""
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Deal a new game.

        Args:
            seed: Fixes every card of the game. Without it, the seed follows from the last game's.
            options: `{"cards": [...]}` fixes the first cards off the deck: those set aside, then
                those dealt, then those drawn. The game's own options cannot change here.

        Raises:
            OnzeError: If the seed or the cards are invalid. The game that was under way goes on.

        Example:
            >>> game = env(episode="round")
            >>> game.reset(options={"cards": [1, 3, 11, 2, 5]})
            >>> game.step(11)  # player_0 holds the 11, and plays the 5 to compare it with the 2
            >>> game.rewards
            {'player_0': 1.0, 'player_1': -1.0}
        """
        log = GameLog(self._game_array, 0, first_cards(options, self._options))
        log.start(chosen_seed(seed, self._log is not None))
        self._log = log
        self.agents = self.possible_agents.copy()
        self.agent_selection = self.agents[0]  # seat 0 always has the first decision
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = self.rewards.copy()
        self._paid = [0] * len(self.agents)  # in reward units
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = self.terminations.copy()
        self.infos: dict[str, dict[str, Any]] = {agent: {} for agent in self.agents}
        if self._screen.mode == "human":
            self.render()

    def step(self, action: SupportsIndex | None) -> None:
        """Take the action of `agent_selection`, which is None once the game is over.

        Raises:
            IllegalActionError: If the action is illegal and does not forfeit. Nothing changes.
            OnzeError: If it is no integer, or no game is under way.
        """
        if self._log is None or not self.agents:
            raise OnzeError(RESET_FIRST)
        if self.terminations[self.agent_selection] or self.truncations[self.agent_selection]:
            if action is not None:
                raise OnzeError(f"the game is over, so the only action is None, not {action!r}")
            self._was_dead_step(None)
            return
        if type(action) is not int:
            action = read_action(action)
        in_space = 0 <= action < NUM_ACTIONS
        actor = self._log.play(action) if in_space else kernels.ILLEGAL
        if actor == kernels.ILLEGAL:
            self._refuse_or_forfeit(action, in_space)
        elif actor == OVER:
            self._pay(self._new_rewards())
            self._terminate(self._game_array.winners(self._game_array.all_rows)[0])
        else:
            if self._pays_each_round:
                self._pay(self._new_rewards())
            self.agent_selection = self.possible_agents[actor]
        if self._screen.mode == "human":
            self.render()

    def observe(self, agent: str) -> Observation:
        """Return what an agent has seen, at any time, as "observation" and "action_mask".

        The mask is all zeros unless the agent is to move. `onze.observation_layout` names the parts
        of the observation.
        """
        if (log := self._log) is None:
            raise OnzeError(RESET_FIRST)
        seat = self._seats.get(agent)
        if seat is None:
            raise OnzeError(f"no agent is named {agent!r}; the agents are {self.possible_agents}")
        if self._kind == kernels.MATCH_HISTORY:
            row, mask = self._game_array.observe_one("match_history", 0, seat)
        else:  # the same, without looking up the kind and its size at every step
            row, mask = np.empty(self._size, np.float32), np.empty(NUM_ACTIONS, np.int8)
            kernels.observe(self._game_array.games, self._kind, seat, row, mask)
        if log.forfeit is not None:
            mask[:] = 0
        return {"observation": row, "action_mask": mask}

    def last(self, observe: bool = True) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Return the selected agent's observation, reward, termination, truncation and info.

        The reward is all that the agent has earned since its last move, on anyone's move. Without
        `observe`, the observation is None.
        """
        if not self.agents:
            raise OnzeError(RESET_FIRST)
        return super().last(observe)  # type: ignore[no-any-return]

    def agent_iter(self, max_iter: int = 2**63) -> Iterable[str]:  # type: ignore[override]
        """Yield the agent to move, and at the end each agent once more; `max_iter` at most."""
        self._started_log()  # or a loop over the agents would silently do nothing
        return super().agent_iter(max_iter)  # type: ignore[no-any-return]

    def state(self) -> NDArray[np.float32]:
        """Return the game with its hidden cards, within `state_space`, for centralised critics."""
        self._started_log()
        return np.asarray(self._game_array.state()[0])

    def record(self) -> Record:
        """Return the game so far, hidden cards included, as `onze.Game.from_record` takes it."""
        return self._started_log().record()

    def render(self) -> Any:
        """Return the game as text or as an RGB array, or show it in a window, by `render_mode`."""
        return self._screen.draw(self.record, "mover")

    def close(self) -> None:
        """Close the window, if there is one."""
        self._screen.close()

    def _started_log(self) -> GameLog:
        if self._log is None:
            raise OnzeError(RESET_FIRST)
        return self._log

    def _new_rewards(self) -> list[float]:
        earlier, self._paid = self._paid, self._game_array.games["returns"][0].tolist()
        return [(self._paid[seat] - earlier[seat]) / REWARD_UNIT for seat in self._seats.values()]

    def _pay(self, rewards: list[float]) -> None:
        self._cumulative_rewards[self.agent_selection] = 0.0
        self.rewards = dict(zip(self.possible_agents, rewards, strict=True))
        self._accumulate_rewards()

    def _terminate(self, winners: NDArray[np.bool_]) -> None:
        self.terminations = dict.fromkeys(self.agents, True)
        self.infos = {agent: {"winners": winners.copy()} for agent in self.agents}

    def _refuse_or_forfeit(self, action: int, in_space: bool) -> None:
        agent, players = self.agent_selection, self._options.num_players
        legal = listed(kernels.status(self._game_array.games)[1])
        self._illegal_action_rule.apply(illegal_action(action, legal, f" for {agent}"), in_space)
        self._started_log().forfeit = action
        outcome = forfeit_outcome(players, self._seats[agent])
        self._pay(outcome.rewards.tolist())
        self._terminate(outcome.winners)
        self.infos[agent]["illegal_action"] = True


env = raw_env = OnzeAECEnv  # PettingZoo's names for an environment with and without its wrappers
