"""Opening a run folder for training: new, overwritten on request, or resumed."""

import contextlib
import platform
import time
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

from onze.core.errors import OnzeError
from onze.core.files import PARTIAL_SUFFIX
from onze.core.options import NAMES, Options
from onze_agents.storage.run_folder import RunFolder
from onze_agents.training.settings import Settings

_PACKAGES = ("onze", "numba", "numpy", "sb3-contrib", "stable-baselines3", "torch")
_FREE_ON_RESUME = ("steps", "device", "threads", "eval_games", "log_exploitability")


def fresh_folder() -> Path:
    """A folder under runs/ that is named after the time, and does not exist yet."""
    name = time.strftime("%Y%m%d-%H%M%S")
    folder, attempt = Path("runs", name), 1
    while folder.exists():
        attempt += 1
        folder = folder.with_name(f"{name}-{attempt}")
    return folder


def check_free(run: RunFolder, overwrite: bool) -> None:
    if run.exists() and not overwrite:
        raise OnzeError(
            f"{run.folder} already holds a run; pass --resume to go on with it, --overwrite to "
            "replace it, or another --out"
        )
    if not run.exists() and (files := run.contents()):
        raise OnzeError(f"{files[0]} is in the way, and belongs to no run; choose another --out")


def resumed_choices(run: RunFolder, given: Mapping[str, Any]) -> dict[str, Any]:
    """The run's own settings and options. Those given again must agree with them."""
    if not run.exists():
        raise OnzeError(
            f"{run.folder} holds no run to resume; if one was stopped while it was starting, "
            "give its command again"
        )
    description = run.description()
    stored: dict[str, Any] = description["options"] | description["settings"]
    settings, options = split_choices(stored | dict(given))
    wanted = settings.as_dict() | Options.parse(options).as_dict()
    for name in given:
        if name not in _FREE_ON_RESUME and wanted[name] != stored.get(name):
            raise OnzeError(
                f"run {run.folder} has {name}={stored.get(name)!r}, not {wanted[name]!r}; "
                f"--resume may change only {', '.join(_FREE_ON_RESUME)}"
            )
    return wanted


def split_choices(choices: Mapping[str, Any]) -> tuple[Settings, dict[str, Any]]:
    settings = Settings.parse({name: choices[name] for name in choices if name not in NAMES})
    return settings, {name: choices[name] for name in choices if name in NAMES}


@contextlib.contextmanager
def locked(run: RunFolder) -> Iterator[None]:
    """Keep a second trainer out. The system frees the lock when a process is killed."""
    run.folder.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(run.folder / ".lock", timeout=0):
            for folder in (run.folder, run.checkpoint_folder):
                for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
                    leftover.unlink()
            yield
    except filelock.Timeout:
        raise OnzeError(f"another process is training in {run.folder}") from None


def versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "platform": platform.platform()}
    return found | {name: metadata.version(name) for name in _PACKAGES}
