"""The arguments of `compare`, once they have been read."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from onze.core.errors import OnzeError
from onze.core.user_input import read_choice, read_file_path, read_integer, read_switch
from onze_agents.comparison.entrants import Specs
from onze_agents.comparison.findings import Files, files_of
from onze_agents.evaluation.exploitability import MAX_HOURS, METHODS, Method
from onze_agents.workers.execution import Execution

MODE_SWITCHES = ("tournament", "table", "exact", "over_seeds", "exploitability", "reference")
_OTHER_SWITCHES = ("deterministic", "rough", "styles", "keep_games", "progress")


@dataclasses.dataclass(kw_only=True)
class Request:
    """`compare` describes the fields. Each part of the comparison checks those that it uses."""

    policies: Specs
    against: Specs | None
    tournament: bool
    over_seeds: bool
    exploitability: bool
    games: int | None
    seed: int
    table: bool
    exact: bool
    reference: bool
    deterministic: bool
    method: Method
    samples: int | None
    rough: bool
    state_file: Path | None
    max_hours: float | None
    styles: bool
    keep_games: bool
    save: Files
    command: Sequence[str] | None
    workers: int | None
    ray: str | None
    progress: bool
    options: Mapping[str, Any]

    def __post_init__(self) -> None:
        for name in (*MODE_SWITCHES, *_OTHER_SWITCHES):
            setattr(self, name, read_switch(getattr(self, name), name))
        self.seed = read_integer(self.seed, "seed", 0)
        self.method = read_choice(self.method, "method", METHODS)
        if self.state_file is not None:
            self.state_file = read_file_path(self.state_file, "state_file")
        self.files = files_of(self.save)
        self.saves = {kind for kind, _ in self.files}
        self.keep_games |= "games" in self.saves
        self.styles |= "report" in self.saves
        workers = 1 if self.workers is None else self.workers
        self.execution = Execution(workers, self.ray, self.progress)

    @property
    def hours(self) -> float:
        return MAX_HOURS if self.max_hours is None else self.max_hours

    @property
    def any_cores(self) -> bool:
        """Whether a long job may take every core."""
        return self.workers is None and self.ray is None

    def refuse_if(self, is_wrong: object, message: str) -> None:
        """In a command, each `argument` of the message becomes its --flag."""
        if not is_wrong:
            return
        if self.command is not None:
            message = re.sub(r"`(\w+)`", lambda name: "--" + name[1].replace("_", "-"), message)
        raise OnzeError(message)
