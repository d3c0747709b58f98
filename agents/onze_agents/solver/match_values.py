"""Proven bounds on the value of every round of an episode, and the induction that finds them."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.options import Options
from onze.core.progress import Timer
from onze.core.user_input import read_integer, read_integers, read_number
from onze.engine.state import VALUES, Floats
from onze_agents.rounds import Scores, round_endings, round_parts, round_starts
from onze_agents.solver.parts import Aside, check_solvable, is_solvable, part_tree, rough_seconds
from onze_agents.solver.public_tree import OUTCOMES, outcome_number
from onze_agents.solver.sequence_form import COLUMNS, LOWER, MASS, MIDDLE, UPPER
from onze_agents.solver.subgames import Goal, goal_for
from onze_agents.storage import cache
from onze_agents.storage.checkpoint import Checkpoint, read_checkpoint
from onze_agents.workers.execution import Execution

TOLERANCE = 0.001
MAX_ITERATIONS = 10_000
_SECONDS_BETWEEN_SAVES = 2.0

# Made by `onze solve --out round.safetensors`
# and `onze solve --episode match --tolerance 0.002 --out match.safetensors`.
_FOLDER = Path(__file__).with_name("solved")
_SHIPPED = {
    Options.parse({"episode": episode}): _FOLDER / f"{episode}.safetensors"
    for episode in ("match", "round")
}


@functools.lru_cache(maxsize=8)
def ordered_starts(options: Options) -> list[Scores]:
    return sorted(round_starts(options))


@dataclasses.dataclass(eq=False)
class MatchValues:
    """The return still to come for a round's first player, by its scores and its cards aside.

    The solution's first player is sure of `lower`, and its second concedes at most `upper`. Both
    have a row for each of `starts` and a column for each of `asides`, with NaN until it is solved.
    """

    options: Options
    tolerance: float
    max_iterations: int
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]

    def __post_init__(self) -> None:
        parts = round_parts(self.options)
        self.starts = ordered_starts(self.options)
        self.asides = [part.aside for part in parts]
        self.chances = np.array([part.probability for part in parts])
        self._rows = {scores: row for row, scores in enumerate(self.starts)}

    @classmethod
    def unsolved(
        cls, options: Options, tolerance: float = TOLERANCE, max_iterations: int = MAX_ITERATIONS
    ) -> "MatchValues":
        shape = len(ordered_starts(options)), len(round_parts(options))
        lower, upper = np.full((2, *shape), np.nan)
        return cls(options, tolerance, max_iterations, lower, upper)

    @property
    def is_complete(self) -> bool:
        return bool(np.isfinite(self.lower).all() and np.isfinite(self.upper).all())

    @property
    def exploitability(self) -> float:
        """Half the gap at the start of the episode."""
        lower, upper = self.bounds((0, 0))
        return max((upper - lower) / 2, 0.0)

    def row_of(self, scores: Sequence[int]) -> int:
        pair = tuple(read_integers(scores, "scores"))
        if pair not in self._rows:
            raise OnzeError(f"no round starts from the scores {pair}: {self._rule_for_scores()}")
        return self._rows[pair]

    def column_of(self, aside: Sequence[int]) -> int:
        cards = tuple(sorted(read_integers(aside, "aside")))
        if cards not in self.asides:
            raise OnzeError(f"the cards {cards} cannot be the two that lie face up aside")
        return self.asides.index(cards)

    def bounds(
        self, scores: Sequence[int], aside: Sequence[int] | None = None
    ) -> tuple[float, float]:
        """Without `aside`, before those cards are turned up."""
        lower, upper = self.lower[self.row_of(scores)], self.upper[self.row_of(scores)]
        if aside is None:
            # Not a matrix product, whose rounding depends on the processor.
            return float((lower * self.chances).sum()), float((upper * self.chances).sum())
        return float(lower[self.column_of(aside)]), float(upper[self.column_of(aside)])

    def value(self, scores: Sequence[int], aside: Sequence[int] | None = None) -> float:
        """The middle of the bounds."""
        return sum(self.bounds(scores, aside)) / 2

    def payoffs(self, scores: Scores) -> NDArray[np.float64]:
        """For each outcome of a round that starts from these scores, all that it is worth."""
        payoffs = np.zeros((OUTCOMES, COLUMNS))
        payoffs[:, MASS] = 1
        for hands, rewards, next_first, next_start in round_endings(self.options, scores):
            lower, upper = (0.0, 0.0) if next_start is None else self.bounds(next_start)
            if next_first != 0:
                lower, upper = -upper, -lower
            row = payoffs[outcome_number(hands[0] > 0, hands[1] > 0, max(hands))]
            row[LOWER], row[UPPER] = rewards[0] + lower, rewards[0] + upper
            row[MIDDLE] = (row[LOWER] + row[UPPER]) / 2
        return payoffs

    def middle_payoffs(self, scores: Scores) -> NDArray[np.float64]:
        """The same, if later rounds count at the middle of their bounds."""
        payoffs = self.payoffs(scores)
        payoffs[:, LOWER] = payoffs[:, UPPER] = payoffs[:, MIDDLE]
        return payoffs

    def goal(self, scores: Scores) -> Goal:
        """Share out the tolerance: a round's gap includes those of the rounds after it.

        The allowed gap grows as the scores fall, so each round may add a little to all it inherits.
        """
        highest = max(map(sum, self.starts))
        gap_for_each_point = 2 * self.tolerance / (highest + VALUES)
        gap = gap_for_each_point * (highest + VALUES - sum(scores))
        return goal_for(gap, gap_for_each_point * VALUES, self.max_iterations)

    def as_checkpoint(self) -> Checkpoint:
        header = {
            "kind": "solution",
            "options": self.options.as_dict(),
            "observation": "history",
            "tolerance": self.tolerance,
            "max_iterations": self.max_iterations,
        }
        tensors = self._axes() | {"lower": self.lower, "upper": self.upper}
        return Checkpoint(header, tensors)

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> "MatchValues":
        """Raises KeyError for a part that is missing."""
        header, tensors = checkpoint
        options = Options.parse(header["options"])
        check_solvable(options)
        tolerance = read_tolerance(header["tolerance"])
        iterations = read_integer(header["max_iterations"], "max_iterations", 1)
        values = cls(options, tolerance, iterations, tensors["lower"], tensors["upper"])
        shape = len(values.starts), len(values.asides)
        if not (
            all(np.array_equal(tensors[name], axis) for name, axis in values._axes().items())
            and values.lower.shape == values.upper.shape == shape
            and values.lower.dtype == values.upper.dtype == np.float64
        ):
            raise OnzeError("its values do not fit its options")
        return values

    def _axes(self) -> dict[str, NDArray[np.generic]]:
        return {"scores": np.array(self.starts, np.int8), "aside": np.array(self.asides, np.int8)}

    def _rule_for_scores(self) -> str:
        if self.options.episode == "round":
            return "a single round starts from (0, 0)"
        return (
            f"there must be two, below {self.options.target_score}, that the cards can add up to; "
            "the first is the starting player's, who won the last round unless both are 0"
        )


def rounded_up(bound: float) -> str:
    """To six places. The inner rounding keeps a bound of 1e-17 at 0."""
    return f"{math.ceil(round(bound * 1e6, 6)) / 1e6:.6f}"


def read_tolerance(value: object) -> float:
    tolerance = read_number(value, "tolerance", -np.inf)
    if tolerance <= 0:
        raise OnzeError(f"tolerance must be a positive number, not {value!r:.80}")
    return tolerance


class _RoundsOfOneTree(NamedTuple):
    """Rounds that share a tree."""

    aside: Aside
    rounds: dict[Scores, tuple[Floats, Goal]]


def solve_values(
    options: Options, tolerance: float, max_iterations: int, execution: Execution
) -> MatchValues:
    """Progress is kept in the cache, so a job that was killed goes on where it stopped."""
    name = _entry_name(options, tolerance, max_iterations)
    values = _cached(name) or MatchValues.unsolved(options, tolerance, max_iterations)
    if values.is_complete:
        return values
    solve, saving = functools.partial(_solve_task, options), Timer(_SECONDS_BETWEEN_SAVES)
    done = int(np.isfinite(values.lower).sum())
    bar = execution.progress_bar("solve", values.lower.size, "part", initial=done, smoothing=0.02)
    with cache.spared(name), bar, contextlib.ExitStack() as at_the_end:
        at_the_end.callback(part_tree.cache_clear)
        at_the_end.callback(lambda: cache.write_entry(name, values.as_checkpoint()))
        for _, same_sum in itertools.groupby(sorted(values.starts, key=sum, reverse=True), sum):
            tasks = _open_tasks(values, list(same_sum))
            for task, answers in zip(tasks, execution.map(solve, tasks), strict=True):
                column = values.column_of(task.aside)
                for scores, (lower, upper) in zip(task.rounds, answers, strict=True):
                    cell = values.row_of(scores), column
                    values.upper[cell] = upper  # first, since `lower` says that a part is done
                    values.lower[cell] = lower
                bar.update(len(answers))
                if saving.is_due():
                    cache.write_entry(name, values.as_checkpoint())
    return values


def _open_tasks(values: MatchValues, starts: list[Scores]) -> list[_RoundsOfOneTree]:
    rounds = {scores: (values.payoffs(scores), values.goal(scores)) for scores in starts}
    tasks = []
    for aside, column in zip(values.asides, values.lower.T, strict=True):
        missing = [scores for scores in starts if np.isnan(column[values.row_of(scores)])]
        if missing:
            tasks.append(_RoundsOfOneTree(aside, {scores: rounds[scores] for scores in missing}))
    return tasks


def _solve_task(options: Options, task: _RoundsOfOneTree) -> list[tuple[float, float]]:
    part = part_tree(options, task.aside)
    is_round, answers = options.episode == "round", []
    for payoffs, goal in task.rounds.values():
        lower, upper, strategy = part.solve(payoffs, goal, with_strategy=is_round)
        answers.append(part.exact_bounds(payoffs, strategy) if is_round else (lower, upper))
    return answers


def _entry_name(options: Options, tolerance: float, max_iterations: int) -> str:
    return cache.entry_name("values", options.as_dict(), tolerance, max_iterations)


def _cached(name: str) -> MatchValues | None:
    entry = cache.read_entry(name)
    return None if entry is None else MatchValues.from_checkpoint(entry)


def match_values(options: Options, execution: Execution | None = None) -> MatchValues:
    """Those of other games than the default are solved now, unless they are in the cache."""
    if options in _SHIPPED:
        return _read_shipped(_SHIPPED[options])
    check_solvable(options)
    with cache.working_on(_entry_name(options, TOLERANCE, MAX_ITERATIONS)):
        values = solve_values(options, TOLERANCE, MAX_ITERATIONS, execution or Execution())
    if values.exploitability > TOLERANCE:  # callers use the values without their bounds
        raise OnzeError(
            f"this game's values could be solved only to {values.exploitability:.2g}, not to "
            f"{TOLERANCE}; `onze solve` gives a policy for it, with its true exploitability"
        )
    return values


def seconds_to_solve(options: Options) -> float:
    """What `match_values` would take on one core: 0 if they are at hand, infinity if it refuses."""
    if not is_solvable(options):
        return math.inf
    if options in _SHIPPED:
        return 0.0
    values = _cached(_entry_name(options, TOLERANCE, MAX_ITERATIONS))
    missing = np.isnan((values or MatchValues.unsolved(options)).lower)
    return rough_seconds(options, int(missing.any(axis=0).sum()), int(missing.sum()))


def winning_chance(scores: Sequence[int], aside: Sequence[int] | None = None) -> float:
    """The chance that a round's first player wins the default match, with perfect play by both.

    It is the middle of proven bounds, which `winning_chance_bounds` gives.

    Args:
        scores: The scores at the start of the round, with that of its first player first.
        aside: The two cards that lie face up aside. Leave it out for the chance before they are
            turned up.

    Returns:
        A probability, off by at most 0.001.

    Raises:
        OnzeError: If no round can start from those scores, or with those cards aside.

    Example:
        >>> import onze_agents
        >>> onze_agents.winning_chance((3, 9)) < 0.5 < onze_agents.winning_chance((9, 3))
        True
    """
    return sum(winning_chance_bounds(scores, aside)) / 2


def winning_chance_bounds(
    scores: Sequence[int], aside: Sequence[int] | None = None
) -> tuple[float, float]:
    """Proven bounds on the chance that a round's first player wins the default match.

    Args:
        scores: The scores at the start of the round, with that of its first player first.
        aside: The two cards that lie face up aside. Leave it out for the chance before they are
            turned up.

    Returns:
        The chance that the first player can be sure of, and that to which the other can hold it.

    Raises:
        OnzeError: If no round can start from those scores, or with those cards aside.
    """
    lower, upper = match_values(Options.parse({})).bounds(scores, aside)
    return (1 + lower) / 2, (1 + upper) / 2


@functools.cache
def _read_shipped(path: Path) -> MatchValues:
    return MatchValues.from_checkpoint(read_checkpoint(path))
