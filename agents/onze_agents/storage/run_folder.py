"""A run folder: its format, and how one is taken for writing. This needs no torch."""

import contextlib
import itertools
import json
import platform
import re
import time
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import onze
from onze.core.errors import OnzeError
from onze.core.files import (
    MEGABYTE,
    PARTIAL_SUFFIX,
    check_version,
    parse_json_object,
    read_text,
    write_atomically,
)
from onze_agents.storage.checkpoint import SUFFIX

VERSION = 3
DEFAULT_ALGORITHM = "onze-ppo"
ONNX_SUFFIX = ".onnx"
_MAX_BYTES = 64 * MEGABYTE
_CHECKPOINT_NAME = re.compile(rf"step_(\d+)({re.escape(SUFFIX)}|{re.escape(ONNX_SUFFIX)})")
_PACKAGES = ("numba", "numpy", "sb3-contrib", "stable-baselines3", "torch")
# Version 1 knew one algorithm, and trained with these values without always recording them.
_VERSION_1_SETTINGS = {
    "entropy_power": 3.0,
    "vf_coef": 0.5,
    "max_grad_norm": 0.5,
    "adam_epsilon": 1e-8,
    "always_tried": 0.02,
    "bfloat16": False,
}
LATER_SETTINGS = {"temperature": 1.0}  # versions 1 and 2 had no such setting, which is as this


class LoggedWinRate(TypedDict):
    """A win rate that was measured during training.

    Attributes:
        win_rate: The share of the games that the policy won.
        interval: The low and the high end of its 95% interval.
        games: How many games were played.
    """

    win_rate: float
    interval: list[float]
    games: int


class LoggedExploitability(TypedDict):
    """An exploitability that was measured during training.

    Attributes:
        value: What a best response gains, in units of return.
        interval: The low and the high end of its interval.
        kind: How it was measured, as in `Exploitability.kind`.
    """

    value: float
    interval: list[float]
    kind: str


class Progress(TypedDict):
    """What a run had reached after some steps. It is a plain dict, and a line of progress.jsonl.

    Attributes:
        steps: The decisions learned from so far.
        decisions: Every move that the engine has played for training so far: those of all seats,
            and those tried on copies of a game, but none of an evaluation. None where they
            were not counted: in an older run, or if your own loop left them out.
        seconds: The time spent training so far, by the clock, without evaluations or compiling.
        cpu_seconds: The same in processor time, summed over all threads. None if it is not known.
        against: The win rate against each baseline, by its name. Empty if `eval_games` is 0.
        metrics: The algorithm's own figures, such as its losses. One that is not finite is None.
        exploitability: Present if `log_exploitability` is on, or the policy could not be stored.
        not_stored: Why this row's policy has no checkpoint, if `Run.add` could not store it.
    """

    steps: int
    decisions: int | None
    seconds: float
    cpu_seconds: float | None
    against: dict[str, LoggedWinRate]
    metrics: dict[str, float | None]
    exploitability: NotRequired[LoggedExploitability]
    not_stored: NotRequired[str]


class RunFolder:
    """The files of one run. They stay the same files when the working folder changes."""

    def __init__(self, folder: Path) -> None:
        self._given = folder
        self._absolute = folder = folder.absolute()
        self.description_file = folder / "run.json"
        self.progress_file = folder / "progress.jsonl"
        self.resume_file = folder / f"resume{SUFFIX}"
        self.opponent_file = folder / "opponent.checkpoint"
        self.checkpoint_folder = folder / "checkpoints"
        self.tensorboard_folder = folder / "tensorboard"
        self.report_file = folder / "report.html"

    @property
    def folder(self) -> Path:
        """As it was given, for tables and messages, for as long as that path still leads here."""
        return self._given if self._given.absolute() == self._absolute else self._absolute

    def exists(self) -> bool:
        return self.description_file.exists()

    def description(self) -> dict[str, Any]:
        """The content of run.json, with an older version's gaps filled in.

        It always has "version", "algorithm", "options", "settings", "command" and "versions".
        """
        if not self.exists():
            raise OnzeError(f"{self.folder} is not a run folder: it has no run.json")
        text = read_text(self.description_file, "run description", _MAX_BYTES)
        stored = parse_json_object(text, str(self.description_file))
        check_version(stored, f"run {self.folder}", VERSION)
        description: dict[str, Any] = {"command": [], "versions": {}} | stored
        if description["version"] == 1:
            description["algorithm"] = DEFAULT_ALGORITHM
        kinds = {"algorithm": str, "options": dict, "settings": dict}
        for key, kind in (kinds | {"command": list, "versions": dict}).items():
            if not isinstance(description.get(key), kind):
                raise OnzeError(f"{self.description_file} has no {key}")
        if description["version"] == 1:
            description["settings"] = _VERSION_1_SETTINGS | description["settings"]
        if description["version"] < 3 and not description.get("own_loop"):
            description["settings"] = LATER_SETTINGS | description["settings"]
        return description

    def describe(self, description: dict[str, Any]) -> None:
        """Write run.json in the newest version."""
        content = {"version": VERSION, "algorithm": DEFAULT_ALGORITHM} | description
        content["version"] = VERSION
        self._write(self.description_file, json.dumps(content, indent=2) + "\n")

    def checkpoint_file(self, steps: int, suffix: str = SUFFIX) -> Path:
        return self.checkpoint_folder / f"step_{steps:011d}{suffix}"

    def checkpoints(self) -> dict[int, Path]:
        """Each checkpoint, safetensors or ONNX, by its training steps, oldest first."""
        found = {}
        for path in self.checkpoint_folder.glob("step_*"):
            if match := _CHECKPOINT_NAME.fullmatch(path.name):
                found[int(match[1])] = path
        return dict(sorted(found.items()))

    def why_not_stored(self) -> str | None:
        """If the last policy that was added has no checkpoint. An older one is not the run's."""
        rows = self.progress() if self.description().get("own_loop") else []
        return rows[-1].get("not_stored") if rows else None

    def last_checkpoint(self) -> Path:
        if cause := self.why_not_stored():
            raise OnzeError(
                f"run {self.folder} has only the figures of its last policy: {cause}. Draw its "
                "curve with --reference alone, or give the policy itself"
            )
        if not (checkpoints := self.checkpoints()):
            raise OnzeError(f"run {self.folder} has no checkpoint yet")
        return checkpoints[max(checkpoints)]

    def progress(self) -> list[Progress]:
        """A row for each checkpoint, after one for the untrained policy if that was evaluated."""
        if not self.progress_file.exists():
            return []
        rows = []
        lines = read_text(self.progress_file, "progress log", _MAX_BYTES).split("\n")
        for number, line in enumerate(lines, start=1):
            if line.strip():
                where = f"line {number} of {self.progress_file}"
                rows.append(checked_progress(parse_json_object(line, where), where))
        return rows

    def write_progress(self, rows: list[Progress]) -> None:
        self._write(self.progress_file, "".join(json.dumps(row) + "\n" for row in rows))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep a second trainer out. The system frees the lock when a process is killed."""
        import filelock  # slow to import, and readers of a run do without it

        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.folder / ".lock").acquire(timeout=0)
        except filelock.Timeout:
            raise OnzeError(f"another process is training in {self.folder}") from None
        with lock:
            for folder in (self.folder, self.checkpoint_folder):
                for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
                    leftover.unlink()
            yield

    def check_free(self, overwrite: bool, needed: Path | None = None) -> None:
        """Refuse a folder in which a new run would destroy something that is still wanted."""
        folder, files = self.folder, self.contents()
        if folder.exists() and not folder.is_dir():
            raise OnzeError(f"{folder} is a file, and a run needs a folder")
        if self.exists() and not overwrite:
            raise OnzeError(
                f"{folder} already holds a run; go on with it, replace it (--resume or "
                "--overwrite; in Python, resume=True or overwrite=True), or choose another folder"
            )
        if files and not self.exists():
            raise OnzeError(
                f"{files[0]} is in the way, and belongs to no run; choose another folder"
            )
        if needed and needed.resolve() in {file.resolve() for file in files}:
            raise OnzeError(
                f"replacing the run in {folder} would delete {needed}, which the new run reads; "
                "choose another folder"
            )

    def start(self, description: dict[str, Any], overwrite: bool) -> None:
        """Begin a new run here. Call this under the lock, so that no other run slips in."""
        self.check_free(overwrite)
        for file in self.contents():
            file.unlink()
        self.describe(description | {"versions": _versions()})

    def contents(self) -> list[Path]:
        """The files that a run has written, in an order that is safe to delete them in."""
        files = [self.resume_file, *self.checkpoints().values()]
        files += self.tensorboard_folder.glob("events.out.tfevents.*")
        files += [self.progress_file, self.report_file, self.opponent_file, self.description_file]
        return [path for path in files if path.exists()]

    def _write(self, path: Path, text: str) -> None:
        if len(text) > _MAX_BYTES:
            raise OnzeError(f"{path} would pass its limit of {_MAX_BYTES // MEGABYTE} MB")
        write_atomically(path, text)


def fresh_folder() -> RunFolder:
    """Make a folder under runs/ that is named after the time, and that no other process gets."""
    name = time.strftime("%Y%m%d-%H%M%S")
    folder, attempts = Path("runs", name), itertools.count(2)
    folder.parent.mkdir(exist_ok=True)
    while True:
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            return RunFolder(folder)
        folder = folder.with_name(f"{name}-{next(attempts)}")


def _versions() -> dict[str, str]:
    """Of Python, and of those libraries that shape a run and are installed."""
    found = {"python": platform.python_version(), "platform": platform.platform()}
    found["onze"] = onze.__version__  # an editable install's metadata may be older
    for name in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def checked_progress(row: Any, where: str) -> Progress:
    """A row as JSON gave it, with every entry present and of its type."""
    try:
        steps, decisions, cpu_seconds = row["steps"], row.get("decisions"), row.get("cpu_seconds")
        progress = Progress(
            steps=int(steps),
            decisions=None if decisions is None else int(decisions),
            seconds=float(row["seconds"]),
            cpu_seconds=None if cpu_seconds is None else float(cpu_seconds),
            against={
                name: LoggedWinRate(
                    win_rate=float(score["win_rate"]),
                    interval=_interval(score, "win_rate"),
                    games=int(score["games"]),
                )
                for name, score in row.get("against", {}).items()
            },
            metrics={
                name: None if value is None else float(value)
                for name, value in row.get("metrics", {}).items()
            },
        )
        if gap := row.get("exploitability"):
            progress["exploitability"] = LoggedExploitability(
                value=float(gap["value"]), interval=_interval(gap, "value"), kind=str(gap["kind"])
            )
        if "not_stored" in row:
            progress["not_stored"] = str(row["not_stored"])
    except KeyError as error:
        raise OnzeError(f"{where} is a malformed log entry: it has no {error}") from None
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise OnzeError(f"{where} is a malformed log entry: {error}") from None
    return progress


def _interval(figure: dict[str, Any], key: str) -> list[float]:
    low, high = figure["interval"] or (figure[key], figure[key])
    return [float(low), float(high)]
