"""Games with one learner among opponents: the core of the single-agent environments."""

import abc
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from onze.core.arrays import integer_array
from onze.core.errors import OnzeError, illegal_action
from onze.core.forfeit import forfeit_outcome
from onze.core.game_array import GameArray
from onze.core.observations import KINDS, ObservationKind
from onze.core.options import Options
from onze.core.user_input import read_choice, read_integer
from onze.engine.actions import NUM_ACTIONS, WAIT
from onze.engine.state import FINISHED, REWARD_UNIT, Ints, Masks
from onze.envs.conventions import RESET_FIRST, IllegalAction, IllegalActionRule, chosen_seed
from onze.envs.game_log import GameLog
from onze.envs.opponents import Opponent, Opponents, draw_seats
from onze.records.record import Record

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


class Solo(abc.ABC):
    """The games and who sits where. `SoloGames` plays many of them, and `SingleGame` one."""

    def __init__(
        self,
        count: int,
        opponent: Opponent,
        seat: int | None,
        observation: ObservationKind,
        illegal_action: IllegalAction,
        options: Options,
        keep_records: bool,
    ) -> None:
        self.options = options
        self.observation: ObservationKind = read_choice(observation, "observation", list(KINDS))
        self._illegal_action_rule = IllegalActionRule(illegal_action)
        self._seat_is_drawn = seat is None
        seat = read_integer(0 if seat is None else seat, "seat", 0, self.options.num_players - 1)
        self._game_array = GameArray(options, count, [self.observation])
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


class SoloGames(Solo):
    """A call that fails, even halfway through the opponents' moves, changes nothing."""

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
