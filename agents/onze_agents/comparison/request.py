"""What `compare` was asked for, and the combinations that it refuses before any work."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from onze.core.errors import OnzeError
from onze.core.user_input import read_choice, read_file_path
from onze.engine.state import MAX_PLAYERS
from onze_agents.comparison.entrants import Entrants
from onze_agents.comparison.findings import FILE_KINDS, FileKind, kind_of
from onze_agents.evaluation.exploitability import MAX_HOURS, Method

FilePath: TypeAlias = str | os.PathLike[str]
Files: TypeAlias = FilePath | Sequence[FilePath] | Mapping[FileKind, FilePath]

FILE_FLAGS: dict[FileKind, str] = {
    "json": "--json",
    "csv": "--csv",
    "report": "--report",
    "games": "--save-games",
    "leaks": "--save-leaks",
}


def files_of(save: Files) -> list[tuple[FileKind, Path]]:
    if isinstance(save, Mapping):
        return [
            (read_choice(kind, "a key of save", FILE_KINDS), read_file_path(path, "save"))
            for kind, path in save.items()
        ]
    given = save if isinstance(save, Sequence) and not isinstance(save, str) else [save]
    paths = [read_file_path(path, "save") for path in given]
    return [(kind_of(path), path) for path in paths]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    policy_count: int
    has_opponents: bool
    tournament: bool
    table: bool
    over_seeds: bool
    exploitability: bool
    reference: bool
    method: Method
    samples: int | None
    rough: bool
    max_hours: float | None
    state_file: Path | None
    files: Sequence[tuple[FileKind, Path]]
    from_command: bool  # then messages name flags, and not arguments

    @property
    def hours(self) -> float:
        return MAX_HOURS if self.max_hours is None else self.max_hours

    def saves(self, kind: FileKind) -> bool:
        return any(saved == kind for saved, _ in self.files)

    def spelled(self, argument: str) -> str:
        return "--" + argument.replace("_", "-") if self.from_command else f"`{argument}`"

    def outputs(self) -> dict[str, Path]:
        """Each file that will be written, under the flag or the argument that named it."""
        outputs = {
            FILE_FLAGS[kind] if self.from_command else f"`save[{place}]`": path
            for place, (kind, path) in enumerate(self.files)
        }
        if self.state_file:
            outputs[self.spelled("state_file")] = self.state_file
        return outputs

    def check(self) -> None:
        if self.policy_count == 0:
            raise OnzeError("give at least one policy to compare")
        if self.table:
            self._check_table()
        companions = {
            self.spelled("method"): self.method != "auto",
            self.spelled("samples"): self.samples is not None,
            self.spelled("rough"): self.rough,
            self.spelled("state_file"): self.state_file is not None,
            self.spelled("max_hours"): self.max_hours is not None and not self.reference,
            FILE_FLAGS["leaks"] if self.from_command else "saving leaks": self.saves("leaks"),
        }
        for companion, is_given in companions.items():
            if is_given and not self.exploitability:
                raise OnzeError(f"{companion} needs {self.spelled('exploitability')}")
        if self.state_file and self.method != "exact":
            raise OnzeError(f"{self.spelled('state_file')} needs {self.spelled('method')} exact")
        self.check_methods([self.method])

    def check_methods(self, methods: Iterable[str]) -> None:
        if self.saves("leaks") and set(methods) == {"lower_bound"}:
            raise OnzeError("there would be no leaks to save: the method 'lower_bound' finds none")

    def _check_table(self) -> None:
        table = self.spelled("table")
        if self.has_opponents:
            raise OnzeError(
                f"{table} seats the policies against each other, "
                f"so it takes no {self.spelled('against')}"
            )
        if self.tournament:
            raise OnzeError(f"choose {table} or {self.spelled('tournament')}, not both")
        if not 2 <= self.policy_count <= MAX_PLAYERS:
            raise OnzeError(f"{table} seats 2 to {MAX_PLAYERS} policies, not {self.policy_count}")
        if self.over_seeds:
            raise OnzeError(
                f"{self.spelled('over_seeds')} cannot be used with {table}, "
                "where runs meet only each other"
            )

    def check_entrants(self, entrants: Entrants) -> None:
        seats = entrants.options.num_players
        if self.table and len(entrants.names) != seats:
            raise OnzeError(f"{self.spelled('table')} needs {seats} policies for {seats} players")
        if self.tournament and len(entrants.policies) < 2:
            raise OnzeError(
                f"{self.spelled('tournament')} needs two policies, or a folder of two checkpoints"
            )
        if not (self.table or self.tournament or self.exploitability or entrants.opponents):
            raise OnzeError(f"{self.spelled('against')} is empty, so there is nothing to measure")
        if self.state_file and len(entrants.names) > 1:
            raise OnzeError(
                f"{self.spelled('state_file')} holds one policy's progress; "
                "without it each gets a file"
            )
