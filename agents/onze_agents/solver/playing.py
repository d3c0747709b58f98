"""Policies that solve each part of a round when they are first asked about it."""

import abc
import functools
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from onze.core.errors import OnzeError
from onze.core.observations import observation_size
from onze.core.options import Options
from onze.core.policy import checked_rows
from onze.core.seen_round import cards_in
from onze.core.words import counted
from onze.engine import history
from onze.engine.state import VALUES, Floats, Ints, Masks
from onze_agents.best_response.cost import in_words
from onze_agents.best_response.parts import round_parts
from onze_agents.best_response.rounds import Scores
from onze_agents.solver import cost
from onze_agents.solver.induction import WORTH_SAYING
from onze_agents.solver.lookup import NOWHERE, find_sequences
from onze_agents.solver.part_solver import PartTree, part_tree
from onze_agents.solver.sequence_form import NEVER_PLAYED
from onze_agents.solver.values import Aside, ordered_starts
from onze_agents.storage import cache
from onze_agents.storage.checkpoint import Checkpoint
from onze_agents.workers.execution import Execution

Arrays = TypeVar("Arrays", bound=tuple[NDArray[Any], ...])

_CACHED_FROM = 20_000  # sequences; a smaller part is solved faster than it is written
_SLOW_SECONDS = 0.1  # for the value of one part
_MANY_GAMES = 10_000
_MANY_ROWS = 200  # a caller that asks about so many at once will meet most rounds

_kept: OrderedDict[str, tuple[NDArray[Any], ...]] = OrderedDict()


class Asked(NamedTuple):
    """The rows of a batch that belong to one part."""

    scores: Scores
    aside: Aside
    rows: Ints
    indices: Ints  # by row and action: where it lies in the part's strategy
    lowest: Masks  # of the actions that do the same


def remembered(name: str, work_out: Callable[[], Arrays]) -> Arrays:
    """Keep the arrays that this process used last."""
    if name not in _kept:
        _kept[name] = work_out()
        size = sum(array.nbytes for arrays in _kept.values() for array in arrays)
        while size > cost.KEPT_STRATEGY_BYTES and len(_kept) > 1:
            size -= sum(array.nbytes for array in _kept.popitem(last=False)[1])
    _kept.move_to_end(name)
    return cast(Arrays, _kept[name])


class SolvingPolicy(abc.ABC):
    """A part's strategy depends on that part alone, and so not on what was asked or stored."""

    observation = "history"
    ignores_draw_order = True

    def __init__(self, options: Options, progress: bool) -> None:
        cost.check_solvable(options)
        self.options = options.as_dict()
        self._game = options
        self._execution = Execution(progress=progress)
        self._has_announced = False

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
        for asked in self._by_part(observations, masks, np.flatnonzero(masks.sum(axis=1) > 1)):
            strategy = self._strategy(asked.scores, asked.aside)
            found = strategy[asked.indices]
            weights[asked.rows] = np.where(asked.lowest & (found > NEVER_PLAYED), found, 0)
        totals = weights.sum(axis=1, keepdims=True)
        np.divide(weights, totals, out=weights, where=totals > 0)
        return weights

    def solving_seconds(self, games: int) -> float:
        """Project how long it would take to solve what some games need, from an empty cache.

        Args:
            games: The number of episodes.

        Returns:
            Seconds on one core. The real time may be a few times more or less.
        """
        return cost.playing_seconds(self._game, games)

    def announce(self, games: int) -> str | None:
        """Say how long the solving will take, before a job starts.

        Args:
            games: The number of episodes that the job will play.

        Returns:
            A sentence for the user, or None if the solving takes less than two minutes.
        """
        self._has_announced = True
        seconds = self.solving_seconds(games)
        if seconds < WORTH_SAYING:
            return None
        return (
            "this policy solves each round when it first meets its scores and cards aside; unless "
            f"they are in the cache, that takes about {in_words(seconds)} on one core for "
            f"{counted(games, 'game')}"
        )

    def _checked(self, observations: Any, masks: Any) -> tuple[NDArray[np.float32], Masks]:
        return checked_rows(observations, masks, observation_size("history", self._game))

    def _by_part(
        self, observations: NDArray[np.float32], masks: Masks, rows: Ints
    ) -> Iterator[Asked]:
        groups = _group_by_part(observations, rows)
        for scores, aside in groups:
            if aside not in _asides(self._game):
                raise self._no_such_position()
            if scores not in ordered_starts(self._game):
                raise self._no_such_position(f", since no round starts from the scores {scores}")
        if len(rows) >= _MANY_ROWS and len(groups) > 1 and not self._has_announced:
            notice = self.announce(_MANY_GAMES)
            if notice and self._execution.progress:
                print(f"onze: {notice}", file=sys.stderr)
        held = self._game.four_trigger == "held"
        with self._progress_bar(list(groups)) as bar:
            for (scores, aside), some in groups.items():
                tree, histories, _ = part_tree(self._game, aside)
                indices, lowest = find_sequences(tree, histories, observations, some, held)
                if not np.array_equal(indices != NOWHERE, masks[some]):
                    raise self._no_such_position()
                yield Asked(scores, aside, some, indices, lowest)
                bar.update()

    def _progress_bar(self, parts: list[tuple[Scores, Aside]]) -> "tqdm[Any]":
        """A large part gives no sign of life while it is solved, so its bar shows at once."""
        is_slow = cost.part_seconds(self._game) > _SLOW_SECONDS and any(
            self._entry_name(*part) not in _kept for part in parts
        )
        return tqdm(
            desc="solve",
            total=len(parts),
            unit="part",
            leave=False,
            delay=0 if is_slow else 2,
            disable=not self._execution.progress,
        )

    def _no_such_position(self, reason: str = "") -> OnzeError:
        return OnzeError(
            f"the solved game has no such position{reason}; its options are {self.options}"
        )

    def _strategy(self, scores: Scores, aside: Aside) -> NDArray[np.float32]:
        name = self._entry_name(scores, aside)
        return remembered(name, lambda: (self._cached_or_solved(name, scores, aside),))[0]

    def _cached_or_solved(self, name: str, scores: Scores, aside: Aside) -> NDArray[np.float32]:
        part = part_tree(self._game, aside)
        if part.histories.strategy_size < _CACHED_FROM:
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
