"""A curve of exact exploitability over training, as the mean of one or more seeds."""

import dataclasses
import statistics
from collections.abc import Mapping, Sequence
from typing import TypedDict

from onze_agents.evaluation.intervals import Interval, student_margin

BUDGET = 10_000_000  # decisions
_WIDEST_SPREAD = 1.25  # of the decisions in one point, the most over the fewest


class CheckpointScore(TypedDict):
    decisions: int
    cpu_seconds: float | None
    exploitability: float
    bounds: Sequence[float]  # proven


@dataclasses.dataclass(frozen=True)
class CurvePoint:
    """The same checkpoint of every seed.

    Attributes:
        decisions: How many moves the engine had played for training, on average.
        most_decisions: The largest such count of any seed, which the budget applies to.
        cpu_seconds: The processor time of that training on average, or None if it was not logged.
        exploitability: The mean of the seeds' exact exploitability.
        interval: A 95% interval for that mean over seeds. For one run it holds the proven bounds,
            and says nothing about another seed.
        by_seed: Each seed's own exploitability.
    """

    decisions: int
    most_decisions: int
    cpu_seconds: float | None
    exploitability: float
    interval: Interval
    by_seed: tuple[float, ...]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Curve:
    """How the exact exploitability of one run, or of a group of seeds, fell as it trained.

    Attributes:
        name: The run, the group or the reference algorithm.
        seeds: The seeds, in the order of each point's `by_seed`.
        points: A `CurvePoint` for each checkpoint after the start, oldest first.
        is_reference: Whether it comes with Onze.
        command: For a reference curve, the command that trained each seed.
        machine: For a reference curve, the processor that its times are from.
        warnings: What may make it misleading.
    """

    name: str
    seeds: tuple[int | None, ...]
    points: tuple[CurvePoint, ...]
    is_reference: bool = False
    command: str = ""
    machine: str = ""
    warnings: tuple[str, ...] = ()

    @property
    def at_budget(self) -> CurvePoint | None:
        """The benchmark's figure: the last point within ten million decisions, if there is one."""
        within = [point for point in self.points if point.most_decisions <= BUDGET]
        return within[-1] if within else None


def mean_curve(name: str, runs: Mapping[int | None, Sequence[CheckpointScore]]) -> Curve:
    """Checkpoints are paired by their order, as far as every seed has one."""
    paired = list(zip(*runs.values(), strict=False))
    points = tuple(map(_mean_point, paired))
    warnings = []
    counts = [[score["decisions"] for score in scores] for scores in paired]
    if any(max(each) > _WIDEST_SPREAD * min(each) for each in counts):
        warnings.append(
            f"{name}: its curve averages checkpoints after very different numbers of decisions; "
            "give each seed its checkpoints at the same points of training"
        )
    if any(len(scores) > len(points) for scores in runs.values()):
        warnings.append(
            f"{name}: its seeds have different numbers of checkpoints, "
            f"so its curve has only the first {len(points)} of each"
        )
    return Curve(name=name, seeds=tuple(runs), points=points, warnings=tuple(warnings))


def _mean_point(scores: Sequence[CheckpointScore]) -> CurvePoint:
    values = tuple(score["exploitability"] for score in scores)
    low, high = map(statistics.fmean, zip(*(score["bounds"] for score in scores), strict=True))
    margin = student_margin(values) if len(values) > 1 else 0.0
    times = [score["cpu_seconds"] for score in scores if score["cpu_seconds"] is not None]
    return CurvePoint(
        decisions=round(statistics.fmean(score["decisions"] for score in scores)),
        most_decisions=max(score["decisions"] for score in scores),
        cpu_seconds=statistics.fmean(times) if len(times) == len(scores) else None,
        exploitability=statistics.fmean(values),
        interval=(max(low - margin, 0.0), high + margin),
        by_seed=values,
    )
