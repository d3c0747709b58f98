"""The learner's seat among opponents, in many games or in one: the single-agent envs' core."""

import abc
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from onze.core.errors import OnzeError, illegal_action
from onze.core.game import forfeit_outcome
from onze.core.game_array import GameArray
from onze.core.observations import KINDS, ObservationKind, observation_size
from onze.core.options import Options
from onze.core.policy import ask
from onze.core.record import Record
from onze.core.sampling import pick_actions
from onze.core.user_input import integer_array, read_choice, read_integer
from onze.engine import kernels
from onze.engine.actions import NUM_ACTIONS, WAIT
from onze.engine.state import FINISHED, OVER, REWARD_UNIT, Ints, Masks
from onze.envs.conventions import RESET_FIRST, IllegalAction, IllegalActionRule, chosen_seed
from onze.envs.game_log import GameLog
from onze.envs.opponents import Opponent, Opponents, draw_seats

Snapshot: TypeAlias = list[tuple[NDArray[Any], bytes]]


class Endings(NamedTuple):
    """The episodes that a step ended, as they were before any restart."""

    rows: Ints
    observations: NDArray[np.float32]
    seats: Ints
    winners: Masks  # by seat
    illegal: Masks  # the learner's last action was
    opponents: NDArray[Any]  # the name of a pool's member, or None

    def info(self, index: int) -> dict[str, Any]:
        seat, winners = int(self.seats[index]), self.winners[index]
        return ending_info(seat, winners, self.illegal[index], self.opponents[index])


def ending_info(seat: int, winners: Masks, illegal: bool, opponent: str | None) -> dict[str, Any]:
    info = {"seat": seat, "winners": winners, "is_success": bool(winners[seat])}
    if illegal:
        info["illegal_action"] = True
    if opponent is not None:
        info["opponent"] = opponent
    return info


def snapshot(game_array: GameArray, *others: NDArray[Any]) -> Snapshot:
    """What the games and some other arrays hold now, for `restore`."""
    arrays = (game_array.games, game_array.earlier_rounds, *others)
    return [(array, array.tobytes()) for array in arrays if array is not None]


def restore(contents: Snapshot) -> None:
    for array, content in contents:
        array[...] = np.ndarray(array.shape, array.dtype, content)


class Outcome(NamedTuple):
    observations: NDArray[np.float32]
    rewards: NDArray[np.float64]
    done: Masks
    endings: Endings | None


class LearnerSeat(abc.ABC):
    """The games and who sits where. `LearnerGames` plays many of them, and `SingleGame` one.

    A call that fails, even halfway through the opponents' moves, changes nothing.
    """

    def __init__(
        self,
        count: int,
        opponent: Opponent,
        seat: int | None,
        observation: ObservationKind,
        illegal_action: IllegalAction,
        options: Options,
        keep_records: bool = True,
    ) -> None:
        self.options = options
        self.observation: ObservationKind = read_choice(observation, "observation", list(KINDS))
        self._illegal_action_rule = IllegalActionRule(illegal_action)
        self._seat_is_drawn = seat is None
        seat = read_integer(0 if seat is None else seat, "seat", 0, self.options.num_players - 1)
        self._game_array = GameArray(options, count, [self.observation])
        count = len(self._game_array.games)
        self.opponents = Opponents(opponent, self._game_array)
        self._logs = (
            [GameLog(self._game_array, row) for row in range(count)] if keep_records else []
        )
        self.started = False
        self.decisions = 0  # by all seats, in all games so far
        self.seats = np.full(count, seat, np.int64)
        self._set_up()

    @abc.abstractmethod
    def _set_up(self) -> None:
        """Make whatever else is kept from step to step."""

    def observe(self, row: int) -> NDArray[np.float32]:
        return self._game_array.observe_one(self.observation, row, int(self.seats[row]))[0]

    def record(self, row: int) -> Record:
        self._check_started()
        if not self._logs:
            raise OnzeError("a vector environment keeps records only if it has a render_mode")
        return self._logs[row].record()

    def _check_started(self) -> None:
        if not self.started:
            raise OnzeError(RESET_FIRST)

    def _take_seats(self, rows: Ints) -> None:
        if self._seat_is_drawn:
            draw_seats(self._game_array.games, rows, self.seats)
        self.opponents.sit_down(rows)


class LearnerGames(LearnerSeat):
    """Many games in one array."""

    def _set_up(self) -> None:
        count = len(self.seats)
        self._masks = np.zeros((count, NUM_ACTIONS), np.bool_)
        self._paid = np.zeros(count, np.int64)  # in reward units
        self._forfeited = np.zeros(count, np.bool_)
        self._ended = np.zeros(count, np.bool_)  # in the last step, and not restarted since

    def reset(self, seeds: Sequence[Any], only: Masks | None = None) -> NDArray[np.float32]:
        """Deal all games or `only` some."""
        rows = self._game_array.all_rows if only is None else only.nonzero()[0]
        if len(rows) < len(self.seats):
            self._check_started()
        chosen = [chosen_seed(seeds[row], self.started) for row in rows.tolist()]
        self.opponents.follow_pools()
        with self._all_or_nothing():
            self._start(rows, chosen)
            observations = self._observe_all()
        self.started = True
        return observations

    def step(self, actions: Any, autoreset: AutoresetMode) -> Outcome:
        self._check_started()
        given = integer_array(actions, "actions", len(self.seats))
        restarting = self._ended & (autoreset == AutoresetMode.NEXT_STEP)
        illegal = self._illegal(given, ignored=restarting)
        self.opponents.follow_pools()
        with self._all_or_nothing():
            in_play = ~self._masks[:, WAIT]
            forfeiting = (illegal & in_play).nonzero()[0]
            self._forfeit(forfeiting, given)
            moving = (in_play & ~illegal).nonzero()[0]
            self._play(moving, given[moving].astype(np.int64))
            self._let_opponents_move(moving)
            rewards = self._collect_rewards(forfeiting)
            done = self._over() & ~restarting
            endings = self._endings(done.nonzero()[0], illegal) if done.any() else None
            self._ended[:] = done
            if autoreset == AutoresetMode.SAME_STEP:
                restarting = done
            if restarting.any():
                self._start(restarting.nonzero()[0])
            return Outcome(self._observe_all(), rewards, done, endings)

    def action_masks(self, rows: int | Ints | slice = slice(None)) -> Masks:
        self._check_started()
        return np.array(self._masks[rows])

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        arrays = self.opponents.seated, self.seats, self._paid, self._forfeited, self._ended
        before = snapshot(self._game_array, *arrays)
        logs, decisions = [log.copy() for log in self._logs], self.decisions
        try:
            yield
        except BaseException:
            restore(before)
            self._logs, self.decisions = logs, decisions
            raise

    def _illegal(self, actions: Ints, ignored: Masks) -> Masks:
        outside = (actions < 0) | (actions >= NUM_ACTIONS)
        allowed = self._masks[self._game_array.all_rows, np.where(outside, 0, actions)] & ~outside
        illegal: Masks = ~(allowed | ignored)
        if illegal.any():
            outside &= illegal  # these never forfeit, so they are the first to be named
            row = int((outside if outside.any() else illegal).argmax())
            where = f" in game {row}" if len(actions) > 1 else ""
            error = illegal_action(actions[row], self._masks[row].nonzero()[0].tolist(), where)
            self._illegal_action_rule.apply(error, in_action_space=not outside[row])
        return illegal

    def _start(self, rows: Ints, seeds: Sequence[int | None] = ()) -> None:
        """Without seeds, each game goes on to its next."""
        if self._logs:
            for row, seed in zip(rows.tolist(), seeds or [None] * len(rows), strict=True):
                self._logs[row] = GameLog(self._game_array, row)
                self._logs[row].start(seed)
        elif seeds:
            seeded = np.array([seed is not None for seed in seeds])
            values = np.array([seed for seed in seeds if seed is not None], np.uint64)
            self._game_array.start(rows[seeded], values)
            self._game_array.start(rows[~seeded])
        else:
            self._game_array.start(rows)
        self._take_seats(rows)
        self._paid[rows] = 0
        self._forfeited[rows] = self._ended[rows] = False
        self._let_opponents_move(rows)

    def _play(self, rows: Ints, actions: NDArray[np.int64]) -> None:
        self.decisions += len(rows)
        if self._logs:
            for row, action in zip(rows.tolist(), actions.tolist(), strict=True):
                self._logs[row].play(action)
        else:
            self._game_array.play(rows, actions)

    def _let_opponents_move(self, rows: Ints) -> None:
        while True:
            rows, actions = self.opponents.moves(rows, self.seats)
            if not len(rows):
                return
            self._play(rows, actions)

    def _forfeit(self, rows: Ints, actions: Ints) -> None:
        self._forfeited[rows] = True
        if self._logs:
            for row in rows:
                self._logs[row].forfeit = int(actions[row])

    def _over(self) -> Masks:
        return np.asarray((self._game_array.games["phase"] == FINISHED) | self._forfeited)

    def _collect_rewards(self, forfeiting: Ints) -> NDArray[np.float64]:
        """All that each learner has earned and not been paid, on whoever's move."""
        earned = self._game_array.games["returns"][self._game_array.all_rows, self.seats]
        rewards: NDArray[np.float64] = (earned - self._paid) / REWARD_UNIT
        self._paid[:] = earned
        if len(forfeiting):
            seats = self.seats[forfeiting]
            by_seat = forfeit_outcome(self.options.num_players, seats).rewards
            rewards[forfeiting] += by_seat[np.arange(len(seats)), seats]
        return rewards

    def _endings(self, rows: Ints, illegal: Masks) -> Endings:
        seats = self.seats[rows]
        winners = self._game_array.winners(rows)
        forfeited = self._forfeited[rows]
        if forfeited.any():
            winners[forfeited] = forfeit_outcome(self.options.num_players, seats[forfeited]).winners
        observations = self._game_array.observe(self.observation, rows, seats)[0]
        return Endings(
            rows, observations, seats, winners, illegal[rows], self.opponents.names(rows)
        )

    def _observe_all(self) -> NDArray[np.float32]:
        game_array = self._game_array
        observations, masks = game_array.observe(self.observation, game_array.all_rows, self.seats)
        masks[self._forfeited] = False
        masks[:, WAIT] = self._over()
        self._masks = masks
        return observations


_ONLY_ROW = np.zeros(1, np.int64)
_ONLY_WAIT = np.arange(NUM_ACTIONS) == WAIT


class SingleGame(LearnerSeat):
    """One game, which plays as a row of `LearnerGames` does.

    It works with plain numbers, because on arrays of one NumPy's cost for each call is most of a
    step.
    """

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
