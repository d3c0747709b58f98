"""Proven bounds on the value of every round that an episode can hold, and their file format."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.options import Options
from onze.core.user_input import read_integer, read_integers, read_number
from onze_agents.best_response.parts import round_parts
from onze_agents.best_response.rounds import Scores, round_endings, round_starts
from onze_agents.solver.reduction import COLUMNS, LOWER, MASS, MIDDLE, UPPER
from onze_agents.solver.steps import OUTCOMES, outcome_number
from onze_agents.storage.checkpoint import Checkpoint

KIND = "solution"
Aside: TypeAlias = tuple[int, ...]  # sorted; empty if the cards aside lie face down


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
    def unsolved(cls, options: Options, tolerance: float, max_iterations: int) -> "MatchValues":
        shape = len(ordered_starts(options)), len(round_parts(options))
        lower, upper = np.full((2, *shape), np.nan)
        return cls(options, tolerance, max_iterations, lower, upper)

    @property
    def is_complete(self) -> bool:
        return bool(np.isfinite(self.lower).all() and np.isfinite(self.upper).all())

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

    def as_checkpoint(self) -> Checkpoint:
        header = {
            "kind": KIND,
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
        check_two_players(options)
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


def check_two_players(options: Options) -> None:
    if options.num_players != 2:
        raise OnzeError(
            f"only the game for 2 players is solved, not that for {options.num_players}"
        )


def read_tolerance(value: object) -> float:
    tolerance = read_number(value, "tolerance", -np.inf)
    if tolerance <= 0:
        raise OnzeError(f"tolerance must be a positive number, not {value!r:.80}")
    return tolerance
