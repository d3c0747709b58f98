"""Policies that solve each part of a round when they are first asked about it."""

import abc
import functools
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import cachetools
import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.files import MEGABYTE
from onze.core.observations import cards_in, observation_size
from onze.core.options import Options
from onze.core.policy import checked_rows
from onze.core.progress import CALLER_SHOWS_PROGRESS, progress_bar
from onze.core.words import counted, duration_words
from onze.engine import history
from onze.engine.actions import WAIT
from onze.engine.state import VALUES, Floats, Ints, Masks
from onze_agents.rounds import Scores, round_parts
from onze_agents.solver.histories import NOWHERE
from onze_agents.solver.match_values import ordered_starts
from onze_agents.solver.parts import (
    Aside,
    PartTree,
    card_orders,
    check_solvable,
    part_tree,
    rough_seconds,
)
from onze_agents.solver.sequence_form import NEVER_PLAYED
from onze_agents.storage import cache
from onze_agents.storage.checkpoint import Checkpoint

Arrays = TypeVar("Arrays", bound=tuple[NDArray[Any], ...])

CACHED_FROM = 20_000  # sequences; a smaller part is solved faster than it is written
_KEPT_BYTES = 512 * MEGABYTE  # in memory
_BYTES_FOR_EACH_ORDER = 100  # of a strategy
_SOLVES_FOR_PLAY = 6  # a part is solved more closely for play than for its value
_WORTH_SAYING_SECONDS = 120


class PartRows(NamedTuple):
    """The rows of a batch that belong to one part."""

    scores: Scores
    aside: Aside
    rows: Ints
    indices: Ints  # by row and action: where it lies in the part's strategy
    lowest: Masks  # of the actions that do the same


def _bytes_charged(arrays: tuple[NDArray[Any], ...]) -> int:
    """At most the whole cache, so that the latest arrays are always kept."""
    return min(sum(array.nbytes for array in arrays), _KEPT_BYTES)


@cachetools.cached(
    cachetools.LRUCache(_KEPT_BYTES, _bytes_charged), lambda name, _: name, threading.Lock()
)
def remembered(name: str, work_out: Callable[[], Arrays]) -> Arrays:
    return work_out()


class OnDemandPolicy(abc.ABC):
    """A part's strategy depends on that part alone, and so not on what was asked or stored.

    What is solved for a row depends only on its scores and its cards aside, which every seat sees.
    A forced move is no exception: if it came without the usual pause, it would tell a hidden card.
    """

    observation = "history"
    bookkeeping: tuple[str, ...] = ("_progress", "_parts_met")

    def __init__(self, options: Options, progress: bool | None = None) -> None:
        check_solvable(options)
        self.options = options.as_dict()
        self._game = options
        self._progress = progress
        self._parts_met: set[tuple[Scores, Aside]] = set()

    @abc.abstractmethod
    def _entry_name(self, scores: Scores, aside: Aside) -> str:
        """Name all that the part's strategy depends on."""

    @abc.abstractmethod
    def _solve(self, part: PartTree, scores: Scores, aside: Aside) -> NDArray[np.float32]: ...

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        """Give the probabilities of the actions, and solve what that needs.

        Args:
            observations: "history" rows of seats that are to move.
            masks: Their legal actions.

        Returns:
            Probabilities of shape (n, 63). Of actions that do the same, such as guesses that cannot
            hit, only the lowest is taken.

        Raises:
            OnzeError: If no game under this policy's options gives one of the rows.
        """
        observations, masks = self._checked(observations, masks)
        weights = masks.astype(np.float64)
        for part in self._by_part(observations, masks):
            found = self._strategy(part.scores, part.aside)[part.indices]
            weights[part.rows] = np.where(part.lowest & (found > NEVER_PLAYED), found, 0)
        totals = weights.sum(axis=1, keepdims=True)
        np.divide(weights, totals, out=weights, where=totals > 0)
        return weights

    def solving_seconds(self, games: int) -> float:
        """Project how long it would take to solve the rounds that some games meet.

        Args:
            games: The number of episodes.

        Returns:
            Seconds on one core, from an empty cache. The real time may be a few times more or less.
        """
        game, rounds = self._game, float(games)
        if game.episode == "match":  # as if each round were won with an average card
            mean_card = np.average(np.arange(1, VALUES + 1), weights=game.deck)
            rounds *= 1.5 * math.ceil(game.target_score / mean_card)
        trees = min(rounds, len(_asides(game)))
        solves = min(rounds, len(_asides(game)) * len(ordered_starts(game)))
        kept = max(cache.cache_limit(), _KEPT_BYTES) / (_BYTES_FOR_EACH_ORDER * card_orders(game))
        if solves > kept:  # a later round's part is then often gone again by its next decision
            solves += (rounds - games) * game.max_draws / 2 * (1 - kept / solves)
        return rough_seconds(game, trees, _SOLVES_FOR_PLAY * solves)

    def announce(self, games: int) -> str | None:
        """Say how long the solving will take, before a job starts.

        Args:
            games: The number of episodes that the job will play.

        Returns:
            A sentence for the user, or None if the solving takes less than two minutes.
        """
        seconds = self.solving_seconds(games)
        if seconds < _WORTH_SAYING_SECONDS:
            return None
        return (
            "this policy solves each round when it first meets its scores and cards aside; unless "
            f"they are in the cache, that takes about {duration_words(seconds)} on one core for "
            f"{counted(games, 'game')}"
        )

    def _shows_progress(self) -> bool:
        return CALLER_SHOWS_PROGRESS.get() if self._progress is None else self._progress

    def _checked(self, observations: Any, masks: Any) -> tuple[NDArray[np.float32], Masks]:
        return checked_rows(observations, masks, observation_size("history", self._game))

    def _by_part(self, observations: NDArray[np.float32], masks: Masks) -> Iterator[PartRows]:
        """Every row with a move to make. A part's rows are checked before it is solved."""
        groups = _group_by_part(observations, np.flatnonzero(masks[:, :WAIT].any(axis=1)))
        for scores, aside in groups:
            if aside not in _asides(self._game):
                raise self._no_such_position()
            if scores not in ordered_starts(self._game):
                raise self._no_such_position(f", since no round starts from the scores {scores}")
        # A large part gives no sign of life while it is solved, so its bar shows at once.
        is_slow = rough_seconds(self._game, 1, _SOLVES_FOR_PLAY) > 1
        look = {"delay": 0} if is_slow and not self._parts_met.issuperset(groups) else {}
        self._parts_met.update(groups)
        shown = self._shows_progress()
        with progress_bar("solve", len(groups), "part", shown, leave=False, **look) as bar:
            for (scores, aside), rows in groups.items():
                indices, lowest = part_tree(self._game, aside).find(observations, rows)
                if not np.array_equal(indices != NOWHERE, masks[rows]):
                    raise self._no_such_position()
                yield PartRows(scores, aside, rows, indices, lowest)
                bar.update()

    def _no_such_position(self, reason: str = "") -> OnzeError:
        return OnzeError(
            f"the solved game has no such position{reason}; its options are {self.options}"
        )

    def _strategy(self, scores: Scores, aside: Aside) -> NDArray[np.float32]:
        name = self._entry_name(scores, aside)
        [strategy] = remembered(name, lambda: (self._cached_or_solved(name, scores, aside),))
        return np.asarray(strategy)

    def _cached_or_solved(self, name: str, scores: Scores, aside: Aside) -> NDArray[np.float32]:
        part = part_tree(self._game, aside)
        if part.histories.strategy_size < CACHED_FROM:
            return self._solve(part, scores, aside)
        with cache.working_on(name):
            entry = cache.read_entry(name)
            if entry is not None and entry.header.get("layout") == part.layout:
                return entry.tensors["strategy"]
            strategy = self._solve(part, scores, aside)
            cache.write_entry(name, Checkpoint({"layout": part.layout}, {"strategy": strategy}))
        return strategy


@functools.lru_cache(maxsize=8)
def _asides(options: Options) -> set[Aside]:
    return {part.aside for part in round_parts(options)}


def _group_by_part(
    observations: NDArray[np.float32], rows: Ints
) -> dict[tuple[Scores, Aside], Ints]:
    """Parts that share a tree come one after the other."""
    scores = observations[rows, history.SCORES : history.SCORES + 2] * VALUES
    is_second = observations[rows, history.FIRST_PLAYER] == 0
    scores[is_second] = scores[is_second, ::-1]
    aside = observations[rows, history.ASIDE : history.ASIDE + VALUES]
    numbers = np.nan_to_num(np.hstack([aside, scores]))  # whatever the rows hold
    table = numbers.round().clip(0, 127).astype(np.int8, order="C")
    keys = table.view(f"V{VALUES + 2}")[:, 0]
    _, firsts, group = np.unique(keys, return_index=True, return_inverse=True)
    members = np.split(rows[np.argsort(group, kind="stable")], np.cumsum(np.bincount(group))[:-1])
    return {
        (tuple(table[first, VALUES:].tolist()), tuple(cards_in(table[first, :VALUES]))): some
        for first, some in zip(firsts, members, strict=False)
    }
