"""Policies that solve each part of a round when they are first asked about it."""

import abc
import functools
import math
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.files import MEGABYTE
from onze.core.observations import observation_size
from onze.core.options import Options
from onze.core.policy import checked_rows
from onze.core.seen_round import cards_in
from onze.engine import history
from onze.engine.state import VALUES, Floats, Ints, Masks
from onze_agents.gametree.cost import in_words
from onze_agents.gametree.parts import round_parts
from onze_agents.gametree.rounds import Scores
from onze_agents.solver import cost
from onze_agents.solver.induction import WORTH_SAYING
from onze_agents.solver.lookup import NOWHERE, find_sequences
from onze_agents.solver.part_solver import PartTree, part_tree
from onze_agents.solver.values import Aside, ordered_starts
from onze_agents.storage import cache
from onze_agents.storage.checkpoint import Checkpoint
from onze_agents.workers.execution import Execution

Arrays = TypeVar("Arrays", bound=tuple[NDArray[Any], ...])

_KEPT_BYTES = 512 * MEGABYTE
_CACHED_FROM = 20_000  # sequences; a smaller part is solved faster than it is written
_MANY_ROWS = 200  # a caller that asks about so many at once will meet most rounds
_SOLVES_FOR_EACH_STRATEGY = (
    4  # a part is solved more closely for play than for its value
)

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
        while size > _KEPT_BYTES and len(_kept) > 1:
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
            weights[asked.rows] = strategy[asked.indices] * asked.lowest
        totals = weights.sum(axis=1, keepdims=True)
        return np.divide(weights, totals, out=weights, where=totals > 0)

    def solving_seconds(self, games: float) -> float:
        """Project how long it would take to solve what some games need, from an empty cache.

        Args:
            games: The number of episodes.

        Returns:
            Seconds on one core. The real time may be a few times more or less.
        """
        game = self._game
        asides, starts = len(round_parts(game)), len(ordered_starts(game))
        mean_card = np.average(np.arange(1, VALUES + 1), weights=game.deck)
        rounds = games * (1 if starts == 1 else 1.5 * math.ceil(game.target_score / mean_card))
        parts = asides * starts * -math.expm1(-rounds / (asides * starts))
        solving = parts * _SOLVES_FOR_EACH_STRATEGY * cost.part_seconds(game)
        return solving + min(rounds, asides) * cost.build_seconds(game)

    def announce(self, games: float) -> str | None:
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
            f"they are in the cache, that will take about {in_words(seconds)} on one core"
        )

    def _checked(self, observations: Any, masks: Any) -> tuple[NDArray[np.float32], Masks]:
        return checked_rows(observations, masks, observation_size("history", self._game))

    def _by_part(
        self, observations: NDArray[np.float32], masks: Masks, rows: Ints
    ) -> Iterator[Asked]:
        groups = _group_by_part(observations, rows)
        for scores, aside in groups:
            if scores not in ordered_starts(self._game) or aside not in _asides(self._game):
                raise self._no_such_position()
        if len(rows) >= _MANY_ROWS and len(groups) > 1 and not self._has_announced:
            notice = self.announce(1e9)
            if notice and self._execution.progress:
                print(f"onze: if many games are played, {notice}", file=sys.stderr)
        with self._execution.progress_bar("solve", len(groups), "part", leave=False) as bar:
            for (scores, aside), some in groups.items():
                held = self._game.four_trigger == "held"
                tree, histories, _ = part_tree(self._game, aside)
                indices, lowest = find_sequences(tree, histories, observations, some, held)
                if not np.array_equal(indices != NOWHERE, masks[some]):
                    raise self._no_such_position()
                yield Asked(scores, aside, some, indices, lowest)
                bar.update()

    def _no_such_position(self) -> OnzeError:
        return OnzeError(f"the solved game has no such position; its options are {self.options}")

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
    table = (
        np.nan_to_num(np.hstack([aside, scores])).round().clip(0, 127).astype(np.int8, order="C")
    )
    _, firsts, group = np.unique(table.view(f"V{VALUES + 2}")[:, 0], True, True)
    members = np.split(rows[np.argsort(group, kind="stable")], np.cumsum(np.bincount(group))[:-1])
    return {
        (tuple(table[first, VALUES:].tolist()), tuple(cards_in(table[first, :VALUES]))): some
        for first, some in zip(firsts, members, strict=False)
    }
