"""The exact exploitability of a run's checkpoints. What is not in its log goes to the cache."""

import dataclasses
import hashlib
import math
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onze.core.errors import OnzeError
from onze.core.options import Options
from onze_agents.best_response.cost import in_words
from onze_agents.comparison.curves import CheckpointScore
from onze_agents.evaluation.exploitability import Plan, plan_exploitability
from onze_agents.evaluation.exploitability.exact import exact_value
from onze_agents.evaluation.exploitability.plan import seconds_allowed
from onze_agents.loading.load import load
from onze_agents.storage import cache
from onze_agents.storage.checkpoint import Checkpoint
from onze_agents.storage.run_folder import Progress, RunFolder
from onze_agents.workers.execution import Execution

_METHOD = "exact exploitability 1"  # a correction to the walk must change it, to renew the cache
_WORTH_SAYING_SECONDS = 60


class LoggedCheckpoint(NamedTuple):
    file: Path
    decisions: int
    row: Progress


def logged_checkpoints(name: str, run: RunFolder) -> list[LoggedCheckpoint]:
    """Those after the start, which a logarithmic axis can show."""
    files, found = run.checkpoints(), []
    for row in run.progress():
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


class Scoring:
    """A job that has been checked and sized. A stop loses only the checkpoint in hand."""

    def __init__(
        self, runs: Mapping[str, Sequence[LoggedCheckpoint]], options: Options, max_hours: float
    ) -> None:
        self._runs, self._options = runs, options
        self._limit = seconds_allowed(max_hours)
        self._known: dict[Path, Sequence[float]] = {}  # low, value and high
        self._plans: dict[Path, Plan] = {}
        self._entries: dict[Path, str] = {}
        for checkpoints in runs.values():
            for checkpoint in checkpoints:
                self._look_up(checkpoint)

    @property
    def _seconds(self) -> float:
        return sum(plan.seconds for plan in self._plans.values())

    def _look_up(self, checkpoint: LoggedCheckpoint) -> None:
        file, logged = checkpoint.file, checkpoint.row.get("exploitability")
        if logged and logged["kind"] == "exact":
            self._known[file] = logged["interval"][0], logged["value"], logged["interval"][1]
            return
        digest = hashlib.sha256(file.read_bytes()).hexdigest()
        self._entries[file] = cache.entry_name(_METHOD, digest, self._options.as_dict())
        if entry := cache.read_entry(self._entries[file]):
            self._known[file] = entry.tensors["bounds"].tolist()
            return
        policy = load(file, **self._options.as_dict())
        # The plan's own refusal would advise a method that a curve cannot use.
        self._plans[file] = plan_exploitability(policy, self._options, "exact", max_hours=math.inf)
        if self._seconds > self._limit:
            raise OnzeError(
                f"scoring every checkpoint would take over {in_words(self._limit)} on one "
                "core, which is the limit; give fewer runs at a time, train with fewer "
                "checkpoints, or raise max_hours (--max-hours)"
            )

    def run(self, execution: Execution, *, any_cores: bool) -> dict[str, list[CheckpointScore]]:
        """With `any_cores`, a long job takes every core."""
        if self._seconds > _WORTH_SAYING_SECONDS and execution.progress:
            cost = f"about {in_words(self._seconds)} on one core"
            print(f"onze: scoring {len(self._plans)} checkpoints takes {cost}", file=sys.stderr)
        with execution.progress_bar("scoring", len(self._plans), "checkpoint") as bar:
            for file, plan in self._plans.items():
                workers = plan.workers if any_cores else execution.workers
                place = dataclasses.replace(execution, workers=workers)
                try:
                    self._known[file] = exact_value(plan.policy, self._options, place)
                except KeyboardInterrupt:
                    message = "stopped; the same command goes on from the last whole checkpoint"
                    raise KeyboardInterrupt(message) from None
                entry = Checkpoint({}, {"bounds": np.array(self._known[file])})
                cache.write_entry(self._entries[file], entry)
                bar.update()
        return {name: list(map(self._score, run)) for name, run in self._runs.items()}

    def _score(self, checkpoint: LoggedCheckpoint) -> CheckpointScore:
        low, value, high = self._known[checkpoint.file]
        return CheckpointScore(
            decisions=checkpoint.decisions,
            cpu_seconds=checkpoint.row["cpu_seconds"],
            exploitability=value,
            bounds=[low, high],
        )
