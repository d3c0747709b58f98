"""The resume file: all that a run needs to go on from where it stopped."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onze.core.errors import OnzeError
from onze_agents.storage.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from onze_agents.storage.run_folder import Progress, checked_progress
from onze_agents.training.algorithm import Algorithm
from onze_agents.training.monitoring import new_progress
from onze_agents.training.onze_ppo import version_1
from onze_agents.training.plan import Plan

VERSION = 2
KIND = "resume"


@dataclasses.dataclass
class Position:
    """How far a run has come. What its first part did not count stays None."""

    steps: int = 0
    decisions: int | None = 0
    seconds: float = 0.0  # spent training, without evaluations
    cpu_seconds: float | None = 0.0
    rows: list[Progress] = dataclasses.field(default_factory=list)

    def advance(self, steps: int, decisions: int, seconds: float, cpu_seconds: float) -> None:
        self.steps += steps
        self.seconds += seconds
        if self.decisions is not None:
            self.decisions += decisions
        if self.cpu_seconds is not None:
            self.cpu_seconds += cpu_seconds

    def as_progress(self, metrics: Mapping[str, float]) -> Progress:
        return new_progress(self.steps, self.decisions, self.seconds, self.cpu_seconds, metrics)


def save(path: Path, plan: Plan, algorithm: Algorithm, position: Position) -> None:
    header = {"version": VERSION, "kind": KIND, "run": plan.fixed_choices()} | vars(position)
    write_checkpoint(path, Checkpoint(header, dict(algorithm.state())))


def restore(path: Path, plan: Plan, algorithm: Algorithm) -> Position:
    """Refuse a file that is damaged, or that was written under other settings than the plan's."""
    header, arrays = read_checkpoint(path, VERSION)  # checks the digest
    if header["version"] > 1 and header.get("kind") == KIND:
        _check_same_run(path, header.get("run"), plan)
    try:
        if header["kind"] != KIND:
            raise ValueError("it is not a resume file")
        if header["version"] == 1:
            arrays = dict(version_1.migrated(arrays, header["steps"], plan.settings, plan.options))
        algorithm.restore(arrays)
        rows = [checked_progress(row, "a row") for row in header["rows"]]
        now = checked_progress(header, "its header")
        return Position(now["steps"], now["decisions"], now["seconds"], now["cpu_seconds"], rows)
    except (KeyError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise OnzeError(f"{path} is damaged, or run.json has been edited: {cause:.200}") from None


def _check_same_run(path: Path, trained_with: Any, plan: Plan) -> None:
    if not isinstance(trained_with, dict):
        raise OnzeError(f"{path} is damaged: it does not say which run it belongs to")
    for name, value in plan.fixed_choices().items():
        if trained_with.get(name) != value:
            raise OnzeError(
                f"run.json has {name}={value!r}, but {path} was trained with "
                f"{trained_with.get(name)!r}; undo the edit, or start a new run"
            )
