"""What `compare` returns: figures that print, save, and show in a notebook."""

import dataclasses
import importlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, TypeAlias, get_args

from onze.core.errors import OnzeError
from onze.core.files import check_outputs, write_atomically
from onze.core.policy import Policy
from onze.core.record import Record
from onze.core.user_input import is_list, read_choice, read_file_path
from onze.records.record_files import write_records
from onze_agents.evaluation.exploitability.result import noted_record
from onze_agents.evaluation.games import SavedGame
from onze_agents.reporting import exports, tables, verdict
from onze_agents.reporting.exports import FigureRow
from onze_agents.reporting.history import History
from onze_agents.reporting.measurements import Measurements

FileKind: TypeAlias = Literal["json", "csv", "report", "games", "leaks"]
FilePath: TypeAlias = str | os.PathLike[str]
Files: TypeAlias = FilePath | Sequence[FilePath] | Mapping[FileKind, FilePath]

FILE_KINDS: tuple[FileKind, ...] = get_args(FileKind)
FILE_FLAGS: dict[FileKind, str] = {
    "json": "--json",
    "csv": "--csv",
    "report": "--report",
    "games": "--save-games",
    "leaks": "--save-leaks",
}
_KINDS_BY_SUFFIX: dict[str, FileKind] = {
    ".json": "json",
    ".csv": "csv",
    ".html": "report",
    ".htm": "report",
    ".jsonl": "games",
}


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Findings(Measurements):
    """All that `compare` found. It prints as tables, and a notebook shows them as HTML.

    A field that does not apply, such as `standings` outside a tournament, is empty.

    Attributes:
        mode: "against", "tournament" or "table".
        policies: The names of the policies that were measured.
        options: Every option of the game that was played.
        seed: The seed that chose the deals.
        exact: Whether the win rates were worked out without sampling. Their intervals, and those
            of standings and differences, are then proven bounds.
        decisions: How many moves the engine played, or with `exact` tried, in all the matchups.
        command: The command, or an outline of the call, that made these findings.
        results: A `MatchupResult` for each policy against each opponent.
        differences: A `Difference` for each pair of policies: against each opponent, at the table,
            or in their tournament win rates.
        standings: In a tournament, a `Standing` for each policy, the best first.
        head_to_head: In a tournament, a `Difference` for each pair in their own games.
        cycles: In a tournament, policies that each really beat the next, as the last the first.
        styles: A `Style` for each policy and opponent: the cards it keeps, and how its rounds end.
        exploitability: Each policy's `Exploitability`, by name, with its seats' gains and leaks.
        over_seeds: A `SeedSummary` for each group of runs and each measure.
        group_differences: A `GroupDifference` for each pair of those groups and each measure.
        curves: With `reference`, a `Curve` for each run or group of seeds, then the reference ones.
        solution_exploitability: With `reference` and three or four players, that of `solve`.
        warnings: Every note on how to read the figures. Each row has its own too.
        records: The record of every game, if `keep_games` was on. Each is built afresh when it
            is read, so take `list(findings.records)` if you mean to change them.
    """

    records: Sequence[SavedGame] = ()
    _histories: tuple[History, ...] = ()
    _inputs: tuple[Path, ...] = ()
    _progress: bool = True
    _policies: Mapping[str, Policy] = dataclasses.field(default_factory=dict)  # those with leaks

    @property
    def verdict(self) -> str:
        """What the figures show, in two or three sentences. The report opens with it."""
        return verdict.verdict(self)

    def as_dict(self) -> dict[str, Any]:
        """The content of the JSON file, as plain dicts and lists."""
        return exports.as_dict(self)

    def rows(self) -> list[FigureRow]:
        """The lines of the CSV file, one dict for each figure. `pandas.DataFrame` takes them."""
        return list(exports.figure_rows(self, self._histories))

    def save(self, path: str | os.PathLike[str], kind: FileKind | None = None) -> None:
        """Write one file, whole or not at all. It replaces a file of the same name.

        Args:
            path: Where to write. Missing folders are made.
            kind: "json", "csv", "report" (one HTML page), "games" (a record of every game) or
                "leaks" (a record for each leak). `onze replay` opens the last two. By default
                the path's ending decides: .json, .csv, .html, or .jsonl for the games.

        Raises:
            OnzeError: If the path cannot be written or is one of the comparison's inputs, or if
                there are no games or leaks to save.
            OSError: If the disk is full.
            ImportError: If a report is asked for without the `plot` extra.
        """
        file = read_file_path(path, "path")
        kind = _kind_of(file) if kind is None else read_choice(kind, "kind", FILE_KINDS)
        check_outputs({"save": file}, self._inputs)
        file = file.resolve()  # through a link, not over it
        if kind == "json":
            write_atomically(file, json.dumps(self.as_dict(), indent=2) + "\n")
        elif kind == "csv":
            write_atomically(file, exports.as_csv(self.rows()))
        elif kind == "report":
            write_atomically(file, report_module().page(self, self._histories, self._policies))
        elif kind == "games":
            if not self.records:
                raise OnzeError("no games were kept; call compare with keep_games=True")
            write_records(file, self.records, progress=self._progress)
        else:
            write_records(file, self._leak_records(), progress=self._progress)

    def _leak_records(self) -> list[Record]:
        records = [
            noted_record(leak, name)
            for name, result in self.exploitability.items()
            for leak in result.leaks
        ]
        if not records:
            raise OnzeError("there are no leaks to save: no measure of exploitability found any")
        return records

    def __repr__(self) -> str:
        return tables.as_text(self)

    def _repr_html_(self) -> str:
        return tables.for_notebook(self)


class NotSavedError(OnzeError):
    """The work was done, but a file could not be written.

    Attributes:
        findings: All that was found, so that it can be printed or saved elsewhere.
    """

    findings: Findings


def files_of(save: Files) -> list[tuple[FileKind, Path]]:
    if isinstance(save, Mapping):
        return [
            (read_choice(kind, "a key of save", FILE_KINDS), read_file_path(path, "save"))
            for kind, path in save.items()
        ]
    paths = [read_file_path(path, "save") for path in (save if is_list(save) else [save])]
    return [(_kind_of(path), path) for path in paths]


def save_all(findings: Findings, files: Sequence[tuple[FileKind, Path]]) -> None:
    """One file that fails costs neither the others nor the findings."""
    failures = []
    for kind, path in files:
        try:
            findings.save(path, kind)
        except (OnzeError, OSError) as error:
            failures.append(str(error))
    if failures:
        not_saved = NotSavedError("; ".join(failures))
        not_saved.findings = findings
        raise not_saved


def _kind_of(path: Path) -> FileKind:
    if path.suffix.lower() not in _KINDS_BY_SUFFIX:
        raise OnzeError(f"{path} must end in .json, .csv, .html or .jsonl, to say what it is for")
    return _KINDS_BY_SUFFIX[path.suffix.lower()]


def report_module() -> ModuleType:
    """Imported late, because it needs the `plot` extra."""
    return importlib.import_module("onze_agents.reporting.page")
