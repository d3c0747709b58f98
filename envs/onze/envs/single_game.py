"""One game with a learner among opponents. It plays as a row of `SoloGames` does.

It works with plain numbers, because on arrays of one NumPy's cost for each call is most of a step.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import illegal_action
from onze.core.forfeit import forfeit_outcome
from onze.core.observations import KINDS, ObservationKind, observation_size
from onze.core.options import Options
from onze.core.policy import ask, pick_actions
from onze.engine import kernels
from onze.engine.actions import NUM_ACTIONS, WAIT
from onze.engine.state import OVER, REWARD_UNIT, Masks
from onze.envs.conventions import IllegalAction, chosen_seed
from onze.envs.game_log import GameLog
from onze.envs.opponents import Opponent
from onze.envs.solo import Solo, ending_info, restore, snapshot

_ONLY_ROW = np.zeros(1, np.int64)
_ONLY_WAIT = np.arange(NUM_ACTIONS) == WAIT


class SingleGame(Solo):
    """A call that fails, even halfway through the opponents' moves, changes nothing."""

    def __init__(
        self,
        opponent: Opponent,
        seat: int | None,
        observation: ObservationKind,
        illegal_action: IllegalAction,
        options: Options,
    ) -> None:
        super().__init__(1, opponent, seat, observation, illegal_action, options, keep_records=True)

    def _set_up(self) -> None:
        self._sizes = {kind: observation_size(kind, self.options) for kind in KINDS}
        self._mask: Masks = _ONLY_WAIT  # replaced and never changed
        self._paid = 0  # in reward units

    @property
    def seat(self) -> int:
        seat: int = self.seats.item()
        return seat

    def action_mask(self) -> Masks:
        self._check_started()
        return self._mask.copy()

    def reset(self, seed: Any, cards: tuple[int, ...]) -> NDArray[np.float32]:
        seed = chosen_seed(seed, self.started)
        self.opponents.follow_pools()
        log = GameLog(self._game_array, 0, cards)
        before = snapshot(self._game_array, self.opponents.seated, self.seats)
        try:
            log.start(seed)
            self._take_seats(_ONLY_ROW)
            observation = self._play_on(log, 0)  # seat 0 always has the first decision
        except BaseException:
            restore(before)
            raise
        self.decisions += len(log.actions)
        self._logs[0], self._paid, self.started = log, 0, True
        return observation

    def step(self, action: int) -> tuple[NDArray[np.float32], float, dict[str, Any] | None]:
        """Return the observation, the reward and, if the episode is over, the facts of its end."""
        self._check_started()
        in_space = 0 <= action < NUM_ACTIONS
        is_legal = in_space and self._mask[action]
        if not is_legal:
            error = illegal_action(action, self._mask.nonzero()[0].tolist())
            self._illegal_action_rule.apply(error, in_space)
        self.opponents.follow_pools()
        penalty = 0.0
        if self._mask[WAIT]:
            observation = self.observe(0)
        elif is_legal:
            observation = self._move(action)
        else:
            observation = self.observe(0)
            self._logs[0].forfeit, self._mask = action, _ONLY_WAIT
            penalty = forfeit_outcome(self.options.num_players, self.seat).rewards.item(self.seat)
        paid, self._paid = self._paid, self._game_array.games["returns"].item(self.seat)
        reward = (self._paid - paid) / REWARD_UNIT + penalty
        return observation, reward, self._ending(not is_legal) if self._mask[WAIT] else None

    def _move(self, action: int) -> NDArray[np.float32]:
        log = self._logs[0].copy()
        before = snapshot(self._game_array)
        try:
            observation = self._play_on(log, log.play(action))
        except BaseException:
            restore(before)
            raise
        self.decisions += len(log.actions) - len(self._logs[0].actions)
        self._logs[0] = log
        return observation

    def _play_on(self, log: GameLog, actor: int) -> NDArray[np.float32]:
        """Let the opponents move, and return what the learner then sees."""
        seat = self.seat
        while actor not in (seat, OVER):
            policy, uniforms = self.opponents.only_mover(actor - seat)
            observation, mask = self._view(policy.observation, actor)
            probabilities = ask(policy, observation[None], mask[None])
            actor = log.play(pick_actions(probabilities, uniforms).item())
        observation, mask = self._view(self.observation, seat)
        self._mask = _ONLY_WAIT if actor == OVER else mask
        return observation

    def _view(self, kind: ObservationKind, seat: int) -> tuple[NDArray[np.float32], Masks]:
        if kind in ("features", "history"):  # without looking up the size at every step
            row, mask = np.empty(self._sizes[kind], np.float32), np.empty(NUM_ACTIONS, np.int8)
            kernels.observe(self._game_array.games, KINDS[kind], seat, row, mask)
        else:
            row, mask = self._game_array.observe_one(kind, 0, seat)
        return row, mask.view(np.bool_)

    def _ending(self, was_illegal: bool) -> dict[str, Any]:
        if self._logs[0].forfeit is None:
            winners = self._game_array.winners(_ONLY_ROW)[0]
        else:
            winners = forfeit_outcome(self.options.num_players, self.seat).winners
        return ending_info(self.seat, winners, was_illegal, self.opponents.names(_ONLY_ROW)[0])
