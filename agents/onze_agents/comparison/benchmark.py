"""The benchmark: runs as curves of exact exploitability, beside the curves that come with Onze.

`benchmarks/reference_curves.py` makes the files of those.
"""

import dataclasses
import itertools
import json
import math
import statistics
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np

import onze
from onze.core.errors import OnzeError
from onze.core.options import VARIANTS, Options, Variant
from onze.core.policy import Deterministic
from onze.core.user_input import read_choice
from onze.core.words import duration_words, joined
from onze_agents.comparison.entrants import Entrants
from onze_agents.comparison.seeds import SeedGroup, seed_groups
from onze_agents.evaluation.exploitability import (
    ExploitabilityPlan,
    plan_exploitability,
    seconds_allowed,
)
from onze_agents.evaluation.intervals import student_margin
from onze_agents.loading.load import load
from onze_agents.policies.identity import identify
from onze_agents.reporting.measurements import Curve, CurvePoint
from onze_agents.storage import cache
from onze_agents.storage.checkpoint import Checkpoint
from onze_agents.storage.run_folder import Progress, RunFolder
from onze_agents.workers.execution import Execution

VERSION = 1
FOLDER = Path(__file__).parent / "reference_curves"
# By variant, in the order in which they are shown.
ALGORITHMS: dict[Variant, tuple[str, ...]] = {
    "small": ("onze-ppo", "maskable-ppo", "mmd", "nfsp", "psro"),
    "round": ("onze-ppo", "maskable-ppo"),
    "small-3": ("onze-ppo", "maskable-ppo", "psro"),
    "small-4": ("onze-ppo", "maskable-ppo"),
}
SOLVED: tuple[Variant, ...] = ("small-3", "small-4")  # whose near-equilibrium is shown too
SOLUTION = "solution"
_VARIANTS_IN_WORDS = f"the variants {joined([repr(variant) for variant in ALGORITHMS])}"
_WORTH_SAYING_SECONDS = 60
_WIDEST_SPREAD = 1.25  # of the decisions in one point, the most over the fewest


class CheckpointScore(TypedDict):
    decisions: int
    cpu_seconds: float | None
    exploitability: float
    bounds: Sequence[float]  # proven


class LoggedCheckpoint(NamedTuple):
    file: Path  # which does not exist if the policy could not be stored
    decisions: int
    row: Progress


def reference_curves(variant: Variant) -> tuple[Curve, ...]:
    """The curves of exact exploitability that come with Onze, to draw your own against.

    Args:
        variant: The variant, which must be "small", "round", "small-3" or "small-4".

    Returns:
        A `Curve` for each reference algorithm.

    Raises:
        OnzeError: If that variant has none.

    Example:
        >>> import onze_agents
        >>> [(curve.name, len(curve.seeds)) for curve in onze_agents.reference_curves("small")]
        [('onze-ppo', 5), ('maskable-ppo', 5), ('mmd', 5), ('nfsp', 5), ('psro', 5)]
    """
    variant = read_choice(variant, "variant", tuple(VARIANTS))
    if variant not in ALGORITHMS:
        raise OnzeError(f"there are reference curves for {_VARIANTS_IN_WORDS}, not {variant!r}")
    return tuple(read_curve(curve_file(variant, algorithm)) for algorithm in ALGORITHMS[variant])


def curve_file(variant: Variant, algorithm: str) -> Path:
    return FOLDER / f"{variant}-{algorithm}.json"


def read_curve(file: Path) -> Curve:
    stored = json.loads(file.read_bytes())
    runs = {run["seed"]: run["checkpoints"] for run in stored["runs"]}
    return dataclasses.replace(
        mean_curve(stored["algorithm"], runs),
        is_reference=True,
        command=stored["command"],
        machine=stored["machine"],
    )


class Benchmark:
    """A comparison's runs. Making one refuses what cannot be done, and `curves` does the work."""

    def __init__(self, entrants: Entrants, max_hours: float) -> None:
        runs, variant = entrants.source_runs(with_opponents=False), entrants.options.variant
        if not runs:
            raise OnzeError("the benchmark draws the curves of run folders, and none was given")
        if any(isinstance(entrants.policies[name], Deterministic) for name in entrants.names):
            raise OnzeError(
                "the benchmark scores a run with its randomness, so leave out deterministic"
            )
        if variant not in ALGORITHMS:
            raise OnzeError(
                f"there are reference curves for {_VARIANTS_IN_WORDS}, and this is another game"
            )
        for name, run in runs.items():
            if Options.parse(run.description()["options"]) != entrants.options:
                raise OnzeError(f"the benchmark needs runs trained on {variant!r}, unlike {name}")
        self._references = reference_curves(variant)
        self.solution_exploitability: float | None = None
        if variant in SOLVED:
            stored = json.loads(curve_file(variant, SOLUTION).read_bytes())
            self.solution_exploitability = stored["exploitability"]
        self._groups = seed_groups(runs, {})
        self._scoring = Scoring(runs, entrants.options, max_hours)
        for group in self._groups:
            self._check_checkpoints_pair_up(group)

    def _check_checkpoints_pair_up(self, group: SeedGroup) -> None:
        counts = {
            name: [checkpoint.decisions for checkpoint in self._scoring.checkpoints[name]]
            for name in group.seeds
        }
        for (name, ours), (other, theirs) in itertools.permutations(counts.items(), 2):
            if len(ours) != len(theirs) or np.divide(ours, theirs).max() > _WIDEST_SPREAD:
                raise OnzeError(
                    f"{name} and {other} cannot be averaged into one curve: their checkpoints come "
                    f"after {ours} and after {theirs} decisions; delete the checkpoint files that "
                    "have no partner, or give the runs one at a time"
                )

    def curves(self, execution: Execution, *, any_cores: bool) -> tuple[Curve, ...]:
        scores = self._scoring.run(execution, any_cores=any_cores)
        own = [
            mean_curve(group.name, {seed: scores[name] for name, seed in group.seeds.items()})
            for group in self._groups
        ]
        return (*own, *self._references)


def mean_curve(name: str, runs: Mapping[int | None, Sequence[CheckpointScore]]) -> Curve:
    """Checkpoints are paired by their order."""
    points = tuple(map(_mean_point, zip(*runs.values(), strict=True)))
    return Curve(name=name, seeds=tuple(runs), points=points)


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


class Scoring:
    """The exact exploitability of runs' checkpoints, as a job that has been checked and sized.

    Scores go to the cache, and so do the finished parts of the checkpoint in hand.
    """

    def __init__(self, runs: Mapping[str, RunFolder], options: Options, max_hours: float) -> None:
        self.checkpoints = {name: _logged_checkpoints(name, run) for name, run in runs.items()}
        self._options = options
        self._limit = seconds_allowed(max_hours)
        self._known: dict[Path, Sequence[float]] = {}  # low, value and high
        self._plans: dict[Path, ExploitabilityPlan] = {}
        self._entries: dict[Path, str] = {}
        for name, checkpoints in self.checkpoints.items():
            release = runs[name].description()["versions"].get("onze", onze.__version__)
            for checkpoint in checkpoints:
                logged = checkpoint.row.get("exploitability")
                is_stored = "not_stored" not in checkpoint.row
                can_be_trusted = release == onze.__version__ or not is_stored  # it is all there is
                if can_be_trusted and logged and logged["kind"] == "exact":
                    low, high = logged["interval"]
                    self._known[checkpoint.file] = low, logged["value"], high
                elif is_stored:
                    self._look_up(checkpoint.file)
                else:
                    raise OnzeError(
                        f"{name} has no exact exploitability at step {checkpoint.row['steps']:,}, "
                        "whose policy could be neither stored nor scored exactly"
                    )

    @property
    def _seconds(self) -> float:
        return sum(plan.seconds for plan in self._plans.values())

    def _look_up(self, file: Path) -> None:
        policy = load(file, **self._options.as_dict())
        if (identity := identify(policy)).digest:
            self._entries[file] = cache.entry_name(
                "score", identity.as_dict(), self._options.as_dict()
            )
            if entry := cache.read_entry(self._entries[file]):
                self._known[file] = entry.tensors["bounds"].tolist()
                return
        # The plan's own refusal would advise a method that a curve cannot use.
        self._plans[file] = plan_exploitability(policy, self._options, "exact", max_hours=math.inf)
        if self._seconds > self._limit:
            raise OnzeError(
                f"scoring every checkpoint would take over {duration_words(self._limit)} on one "
                "core, which is the limit; give fewer runs at a time, train with fewer "
                "checkpoints, or raise max_hours (--max-hours)"
            )

    def run(self, execution: Execution, *, any_cores: bool) -> dict[str, list[CheckpointScore]]:
        """With `any_cores`, a long job takes every core."""
        if self._seconds > _WORTH_SAYING_SECONDS and execution.progress:
            cost = f"about {duration_words(self._seconds)} on one core"
            print(f"onze: scoring {len(self._plans)} checkpoints takes {cost}", file=sys.stderr)
        with execution.progress_bar("scoring", len(self._plans), "checkpoint") as bar:
            for file, plan in self._plans.items():
                workers = plan.workers if any_cores else execution.workers
                place = dataclasses.replace(execution, workers=workers)
                try:
                    self._known[file] = plan.exact_value(place)
                except KeyboardInterrupt:
                    raise KeyboardInterrupt(
                        "stopped; the same command goes on from there"
                    ) from None
                if file in self._entries:
                    entry = Checkpoint({}, {"bounds": np.array(self._known[file])})
                    cache.write_entry(self._entries[file], entry)
                bar.update()
        return {name: list(map(self._score, run)) for name, run in self.checkpoints.items()}

    def _score(self, checkpoint: LoggedCheckpoint) -> CheckpointScore:
        low, value, high = self._known[checkpoint.file]
        return CheckpointScore(
            decisions=checkpoint.decisions,
            cpu_seconds=checkpoint.row["cpu_seconds"],
            exploitability=value,
            bounds=[low, high],
        )


def _logged_checkpoints(name: str, run: RunFolder) -> list[LoggedCheckpoint]:
    """Those after the start, which a logarithmic axis can show."""
    files, found = run.checkpoints(), []
    for row in run.progress():
        if "not_stored" in row:
            files[row["steps"]] = run.checkpoint_file(row["steps"])
        if row["decisions"] is None:
            raise OnzeError(
                f"{name} has not logged its decisions, so it cannot be set beside the reference "
                "curves; train it again, and in your own loop give `decisions` to `run.add`"
            )
        if row["decisions"] > 0 and row["steps"] in files:
            found.append(LoggedCheckpoint(files[row["steps"]], row["decisions"], row))
    if not found:
        raise OnzeError(f"{name} has no checkpoint after its start, so it has no curve yet")
    return found
