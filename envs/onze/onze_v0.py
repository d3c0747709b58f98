"""The PettingZoo environment: every seat under the caller's control, one move at a time."""

from typing import Any, ClassVar, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import AECEnv

from onze.adapters.conventions import (
    RESET_FIRST,
    IllegalActionRule,
    chosen_seed,
    refuse_misspelt_arguments,
    vector_space,
)
from onze.adapters.game_log import GameLog, first_cards
from onze.adapters.screen import METADATA, Screen
from onze.core.errors import OnzeError, illegal_action, whole_number
from onze.core.game import forfeit_rewards
from onze.core.game_array import GameArray
from onze.core.observations import kind_number, observation_size
from onze.core.options import Options
from onze.core.record import Record
from onze.engine import kernels
from onze.engine.actions import NUM_ACTIONS, listed
from onze.engine.state import OVER, REWARD_UNIT

__all__ = ["env", "raw_env"]

Observation: TypeAlias = dict[str, NDArray[Any]]


class OnzeAECEnv(AECEnv[str, Observation, Any]):
    """Checks its input itself, because PettingZoo's wrappers cost ten times a step."""

    metadata: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        "name": "onze_v0",
        "is_parallelizable": False,
        **METADATA,
    }

    def __init__(
        self,
        observation: str = "features",
        illegal_action: str = "raise",
        render_mode: str | None = None,
        render_view: int | str = "mover",
        **options: Any,
    ) -> None:
        super().__init__()
        refuse_misspelt_arguments(OnzeAECEnv, options)
        self._options = Options.parse(options)
        self._kind = kind_number(observation)
        self._size = observation_size(observation, self._options)
        self._illegal_action_rule = IllegalActionRule(illegal_action)
        self._screen = Screen(render_mode, render_view, self._options.num_players)
        self._pays_each_round = self._options.reward == "points"
        self._game_array = GameArray(self._options, 1)
        self._log: GameLog | None = None

        self.render_mode = render_mode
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

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Deal a game. `options={"cards": [...]}` fixes the first cards off the deck."""
        log = GameLog(first_cards(options, self._options))
        log.start(self._game_array.games, chosen_seed(seed, self._log is not None))
        self._log = log
        self.agents = self.possible_agents.copy()
        self.agent_selection = self.agents[0]  # seat 0 always has the first decision
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = self.rewards.copy()
        self._paid = [0] * len(self.agents)  # in reward units
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = self.terminations.copy()
        self.infos: dict[str, dict[str, Any]] = {agent: {} for agent in self.agents}
        if self.render_mode == "human":
            self.render()

    def step(self, action: Any) -> None:
        if self._log is None or not self.agents:
            raise OnzeError(RESET_FIRST)
        if self.terminations[self.agent_selection] or self.truncations[self.agent_selection]:
            if action is not None:
                raise OnzeError(f"the game is over, so the only action is None, not {action!r}")
            self._was_dead_step(None)
            return
        if type(action) is not int:
            action = whole_number(action, "an action")
        in_space = 0 <= action < NUM_ACTIONS
        actor = self._log.play(self._game_array.games, action) if in_space else kernels.ILLEGAL
        if actor == kernels.ILLEGAL:
            self._refuse_or_forfeit(action, in_space)
        elif actor == OVER:
            self._pay(self._new_rewards())
            self._terminate(self._game_array.winners(self._game_array.all_rows)[0])
        else:
            if self._pays_each_round:
                self._pay(self._new_rewards())
            self.agent_selection = self.possible_agents[actor]
        if self.render_mode == "human":
            self.render()

    def observe(self, agent: str) -> Observation:
        """What an agent has seen. Its mask is all zeros unless it is to move."""
        log = self._started_log()
        seat = self._seats.get(agent)
        if seat is None:
            raise OnzeError(f"no agent is named {agent!r}; the agents are {self.possible_agents}")
        row, mask = np.empty(self._size, np.float32), np.empty(NUM_ACTIONS, np.int8)
        kernels.observe(self._game_array.games, self._kind, seat, row, mask)
        if log.forfeit is not None:
            mask[:] = 0
        return {"observation": row, "action_mask": mask}

    def last(self, observe: bool = True) -> Any:
        if not self.agents:
            raise OnzeError(RESET_FIRST)
        return super().last(observe)

    def agent_iter(self, max_iter: int = 2**63) -> Any:
        self._started_log()  # or a loop over the agents would silently do nothing
        return super().agent_iter(max_iter)

    def state(self) -> NDArray[np.float32]:
        """The game with its hidden cards, for centralised critics."""
        self._started_log()
        return np.asarray(self._game_array.state()[0])

    def record(self) -> Record:
        """The game so far, hidden cards included, as `onze.Game.from_record` takes it."""
        return self._started_log().record(self._game_array.games, self._options)

    def render(self) -> Any:
        return self._screen.draw(self.record, "mover")

    def close(self) -> None:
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
        self._pay(forfeit_rewards(players, self._seats[agent]))
        self._terminate(np.arange(players) != self._seats[agent])
        self.infos[agent]["illegal_action"] = True


env = raw_env = OnzeAECEnv  # PettingZoo's names for an environment with and without its wrappers
