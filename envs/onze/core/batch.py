"""Many games in step, with every seat under the caller's control."""

import functools
import itertools
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onze.core.errors import OnzeError, illegal_action
from onze.core.game_array import GameArray
from onze.core.observations import ObservationKind, kind_number, observation_size
from onze.core.options import GameOptions, Options
from onze.core.streams import MAX_SEED, spread_seeds
from onze.core.user_input import (
    check_apart,
    check_fillable,
    integer_array,
    is_list,
    kernel_array,
    number_array,
    read_integer,
)
from onze.engine import kernels
from onze.engine.actions import NUM_ACTIONS, listed
from onze.engine.state import Ints, Masks

MAX_THREADS = 1024
ROWS_A_SHARE = 2048  # enough work to pay for starting a thread

_Arrays: TypeAlias = tuple[NDArray[Any], ...]  # those of a `Step`


class Step(NamedTuple):
    """What a `GameBatch` gives after each move. Every field has a row for each game.

    The arrays are yours: the batch never changes them afterwards, unless you hand them back as
    `out`.

    Attributes:
        actors: The seat that is now to move.
        observations: What that seat sees, of shape (games, size).
        masks: Its legal actions, of shape (games, 63).
        rewards: What the move just made earned each seat, of shape (games, players).
        winners: A flag for each seat that won, if that move ended the game; the same shape.
        done: Whether it did. If so, the first three fields already belong to the next game.
    """

    actors: NDArray[np.int64]
    observations: NDArray[np.float32]
    masks: Masks
    rewards: NDArray[np.float32]
    winners: Masks
    done: Masks


_OUT_NAMES = [f"out.{field}" for field in Step._fields]


class GameBatch:
    """Many games in step, in which you move for every seat. This is the fastest way to self-play.

    A finished game restarts in the same step, so some seat is always to move in every game.

    Args:
        num_games: How many games to play side by side.
        seed: Fixes the cards of every game. None takes a seed from the operating system.
        observation: The kind of observation in each `Step`.
        threads: The most threads that a step uses, which makes no difference to its results. Each
            needs 2,048 games to be worth starting, so a smaller batch uses fewer.
        **options: The game's options; see `onze.GameOptions`.

    Example:
        >>> import numpy as np
        >>> import onze
        >>> batch, generator = onze.GameBatch(64, seed=0), np.random.default_rng(0)
        >>> step = batch.reset()
        >>> step = batch.step(onze.sample_actions(step.masks, generator))
        >>> step.observations.shape, step.rewards.shape
        ((64, 274), (64, 2))
    """

    def __init__(
        self,
        num_games: int,
        seed: int | None = 0,
        observation: ObservationKind = "features",
        *,
        threads: int = 1,
        **options: Unpack[GameOptions],
    ) -> None:
        self._observation = observation
        count = read_integer(num_games, "the number of games")
        self._threads = read_integer(threads, "threads", 1, MAX_THREADS)
        self._game_array = GameArray(Options.parse(options), count, [observation])
        self._game_array.games["seed"] = spread_seeds(seed, count)
        self._legal = np.zeros(0, np.int64)  # each game's actions as bits, once it is dealt

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _legal=kernel_array(state["_legal"], np.int64))

    def __len__(self) -> int:
        return len(self._game_array.games)

    def reset(self, seeds: ArrayLike | None = None) -> Step:
        """Deal new games, and return the first decisions, with zeros for what was earned.

        Args:
            seeds: An integer from 0 to 2**64 - 1 for each game, which deals the cards that it deals
                in the environments. Without them, each game goes on to the seed after its last.
        """
        game_array = self._game_array
        game_array.start(game_array.all_rows, None if seeds is None else self._checked_seeds(seeds))
        actors = game_array.actors(game_array.all_rows)
        observations, masks = game_array.observe(self._observation, game_array.all_rows, actors)
        self._legal = np.packbits(masks, axis=1, bitorder="little").view("<i8").ravel()
        rewards, winners, done = (np.zeros(*form) for form in self._forms[3:])
        return Step(actors, observations, masks, rewards, winners, done)

    def step(self, actions: ArrayLike, *, out: Step | list[NDArray[Any]] | None = None) -> Step:
        """Make one move in every game.

        Args:
            actions: An action for each game, for the seat that is to move in it.
            out: Arrays to fill instead of new ones, which is faster in a large batch: an earlier
                step, or its six arrays in a list. Every entry is overwritten, so it does not matter
                what they hold. They must be writable and C-contiguous, with a step's shapes and
                dtypes, and must not overlap. `actions` may lie in one of them.

        Returns:
            What the moves earned, and the next decisions: in the arrays of `out`, if it is given.

        Raises:
            IllegalActionError: If any action is illegal. No game has changed, nor has `out`.
            OnzeError: If the actions are not one integer for each game, if `out` does not fit, or
                before `reset`. Nothing has changed.

        Example:
            >>> import onze
            >>> batch = onze.GameBatch(8)
            >>> first = batch.reset()
            >>> second = batch.step(first.masks.argmax(axis=1), out=first)
            >>> second.observations is first.observations
            True
        """
        count = len(self._started_game_array().games)
        given = integer_array(actions, "actions", count)
        chosen = given.astype(np.int64)  # a copy: see `out`
        if (row := kernels.first_refused(self._legal, chosen)) != kernels.ALL_LEGAL:
            raise illegal_action(int(given[row]), listed(int(self._legal[row])), f" in game {row}")
        arrays = self._new_arrays() if out is None else self._checked_out(out)
        work = functools.partial(self._step_rows, chosen, arrays)
        share_rows(work, count, self._threads)
        return Step(*(arrays if out is None else out))

    def observe(self, kind: ObservationKind, seats: ArrayLike | None = None) -> NDArray[np.float32]:
        """Return a row for each game, observed in another way or from another seat.

        Args:
            kind: The kind of observation. In a match, "match_history" needs a batch that was made
                with it, because no other batch keeps the earlier rounds.
            seats: One seat for all games, or a seat for each. The default is the seat to move.
        """
        game_array = self._started_game_array()
        needs_past = kind_number(kind) == kernels.MATCH_HISTORY
        if needs_past and game_array.options.episode == "match" and kind != self._observation:
            raise OnzeError(
                "this batch does not keep earlier rounds; make it with observation='match_history'"
            )
        if seats is None:
            viewers = game_array.actors(game_array.all_rows)
        else:
            given = number_array(seats, "seats")
            if given.shape not in ((), (len(self),)):
                raise OnzeError(f"seats must have shape ({len(self)},), not {given.shape}")
            for seat in np.unique(given):
                read_integer(seat, "a seat", 0, game_array.options.num_players - 1)
            viewers = np.full(len(self), given, np.int64)
        return game_array.observe(kind, game_array.all_rows, viewers)[0]

    def state(self) -> NDArray[np.float32]:
        """A row for each game that includes the hidden cards, for centralised critics.

        `onze.observation_layout("state")` names its blocks.
        """
        return self._started_game_array().state()

    def _step_rows(self, actions: Ints, arrays: _Arrays, start: int, stop: int) -> None:
        games, earlier = self._game_array.games, self._game_array.earlier_rounds
        if earlier is not None:
            kernels.step_matches(games, earlier, self._legal, actions, arrays, start, stop)
        elif self._observation == "features":
            kernels.step_features(games, self._legal, actions, arrays, start, stop)
        else:
            kernels.step_histories(games, self._legal, actions, arrays, start, stop)

    @functools.cached_property
    def _forms(self) -> list[tuple[tuple[int, ...], type[np.generic]]]:
        """The shape and dtype of each array of a `Step`."""
        count, options = len(self), self._game_array.options
        return [
            ((count,), np.int64),
            ((count, observation_size(self._observation, options)), np.float32),
            ((count, NUM_ACTIONS), np.bool_),
            ((count, options.num_players), np.float32),
            ((count, options.num_players), np.bool_),
            ((count,), np.bool_),
        ]

    def _new_arrays(self) -> _Arrays:
        return tuple(itertools.starmap(np.empty, self._forms))

    def _checked_out(self, out: Any) -> _Arrays:
        if not is_list(out) or len(out) != len(_OUT_NAMES):
            raise OnzeError(
                f"out must be a Step, with its {len(_OUT_NAMES)} arrays, not {out!r:.80}"
            )
        for array, name, form in zip(out, _OUT_NAMES, self._forms, strict=True):
            check_fillable(array, name, *form)
        check_apart(dict(zip(_OUT_NAMES, out, strict=True)))
        return tuple(map(np.asarray, out))  # numba knows no subclasses

    def _started_game_array(self) -> GameArray:
        if not len(self._legal):
            raise OnzeError("call reset() first")
        return self._game_array

    def _checked_seeds(self, seeds: Any) -> NDArray[np.uint64]:
        # One at a time: NumPy turns a list that mixes small and 64-bit integers into floats.
        given = np.asarray(seeds, object)
        if given.shape != (len(self),):
            raise OnzeError(f"seeds must have shape ({len(self)},), not {given.shape}")
        return np.array([read_integer(seed, "a seed", 0, MAX_SEED) for seed in given], np.uint64)


def share_rows(work: Callable[[int, int], object], rows: int, threads: int) -> None:
    """Call `work(start, stop)` on runs of rows that together hold each row once.

    Kernels run without Python's lock. The threads live only during the call, so there is nothing
    to close, pickle or mend after a fork. The caller's thread only waits, so that Ctrl-C cannot
    stop the work halfway.
    """
    threads = min(threads, rows // ROWS_A_SHARE)
    if threads <= 1:
        work(0, rows)
        return
    starts = deque(range(0, rows, ROWS_A_SHARE))

    def take_shares() -> None:
        """Each thread takes the next share when it is free, so a busy core holds nobody up."""
        while True:
            try:
                start = starts.popleft()
            except IndexError:
                return
            work(start, min(start + ROWS_A_SHARE, rows))

    with ThreadPoolExecutor(threads, "onze") as pool:
        for future in [pool.submit(take_shares) for _ in range(threads)]:
            future.result()
