"""The run folder's format. Reading one needs no torch."""

import json
import re
from pathlib import Path
from typing import Any

from onze.core.errors import OnzeError
from onze.core.files import MEGABYTE, check_version, parse_json_object, read_text, write_atomically
from onze_agents.storage.checkpoint import SUFFIX

VERSION = 1
_MAX_BYTES = 64 * MEGABYTE
_CHECKPOINT_NAME = re.compile(rf"step_(\d+){re.escape(SUFFIX)}")


class RunFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.description_file = folder / "run.json"
        self.progress_file = folder / "progress.jsonl"
        self.resume_file = folder / f"resume{SUFFIX}"
        self.checkpoint_folder = folder / "checkpoints"
        self.tensorboard_folder = folder / "tensorboard"
        self.report_file = folder / "report.html"

    def contents(self) -> list[Path]:
        """The files that a run has written, in an order that is safe to delete them in."""
        events = self.tensorboard_folder.glob("events.out.tfevents.*")
        files = [self.resume_file, *self.checkpoints().values(), *events, self.progress_file]
        return [path for path in (*files, self.report_file, self.description_file) if path.exists()]

    def exists(self) -> bool:
        return self.description_file.exists()

    def description(self) -> dict[str, Any]:
        """The keys are "version", "options", "settings" (with "seed"), "command", "versions"."""
        if not self.exists():
            raise OnzeError(f"{self.folder} is not a run folder: it has no run.json")
        text = read_text(self.description_file, "run description", _MAX_BYTES)
        description = parse_json_object(text, str(self.description_file))
        check_version(description, f"run {self.folder}", VERSION)
        for key in ("options", "settings"):
            if not isinstance(description.get(key), dict):
                raise OnzeError(f"{self.description_file} has no {key}")
        return description

    def describe(self, description: dict[str, Any]) -> None:
        text = json.dumps({"version": VERSION} | description, indent=2)
        write_atomically(self.description_file, text + "\n")

    def checkpoint_file(self, steps: int) -> Path:
        return self.checkpoint_folder / f"step_{steps:011d}{SUFFIX}"

    def checkpoints(self) -> dict[int, Path]:
        """Each checkpoint by its training steps, oldest first."""
        paths = self.checkpoint_folder.glob(f"*{SUFFIX}")
        found = {int(m[1]): path for path in paths if (m := _CHECKPOINT_NAME.fullmatch(path.name))}
        return dict(sorted(found.items()))

    def last_checkpoint(self) -> Path:
        self.description()
        if not (checkpoints := self.checkpoints()):
            raise OnzeError(f"run {self.folder} has no checkpoint yet")
        return checkpoints[max(checkpoints)]

    def progress(self) -> list[dict[str, Any]]:
        """A row for each evaluation during training.

        {"steps", "seconds", "against": {name: {"win_rate", "interval", "games"}}}, and, where it
        was logged, "exploitability": {"value", "interval", "kind"}.
        """
        if not self.progress_file.exists():
            return []
        lines = read_text(self.progress_file, "progress log", _MAX_BYTES).split("\n")
        return [
            parse_json_object(line, f"line {number} of {self.progress_file}")
            for number, line in enumerate(lines, start=1)
            if line.strip()
        ]

    def write_progress(self, rows: list[dict[str, Any]]) -> None:
        write_atomically(self.progress_file, "".join(json.dumps(row) + "\n" for row in rows))
