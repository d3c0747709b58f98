"""Taking a run folder for writing: a new one, or an old one on request."""

import contextlib
import itertools
import platform
import time
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

import filelock

from onze.core.errors import OnzeError
from onze.core.files import PARTIAL_SUFFIX
from onze_agents.storage.run_folder import RunFolder

_PACKAGES = ("onze", "numba", "numpy", "sb3-contrib", "stable-baselines3", "torch")


def fresh_folder() -> RunFolder:
    """Make a folder under runs/ that is named after the time, and that no other process gets."""
    name = time.strftime("%Y%m%d-%H%M%S")
    Path("runs").mkdir(exist_ok=True)
    attempts = itertools.count(2)
    folder = Path("runs", name)
    while True:
        try:
            folder.mkdir()
        except FileExistsError:
            folder = Path("runs", f"{name}-{next(attempts)}")
        else:
            return RunFolder(folder)


def check_free(run: RunFolder, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse a folder in which a new run would destroy something that is still wanted."""
    if run.folder.exists() and not run.folder.is_dir():
        raise OnzeError(f"{run.folder} is a file, and a run needs a folder")
    if run.exists() and not overwrite:
        raise OnzeError(
            f"{run.folder} already holds a run; go on with it, replace it (--resume or "
            "--overwrite; in Python, resume=True or overwrite=True), or choose another folder"
        )
    files = run.contents()
    if files and not run.exists():
        raise OnzeError(f"{files[0]} is in the way, and belongs to no run; choose another folder")
    doomed = {file.resolve() for file in files}
    for file in inputs:
        if file.resolve() in doomed:
            raise OnzeError(
                f"replacing the run in {run.folder} would delete {file}, which the new run reads; "
                "choose another folder"
            )


def clear(run: RunFolder, overwrite: bool) -> None:
    """Delete a run's own files. Call this under the lock, so that no other run slips in."""
    check_free(run, overwrite)
    for file in run.contents():
        file.unlink()


@contextlib.contextmanager
def locked(run: RunFolder) -> Iterator[None]:
    """Keep a second trainer out. The system frees the lock when a process is killed."""
    run.folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(run.folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise OnzeError(f"another process is training in {run.folder}") from None
    try:
        for folder in (run.folder, run.checkpoint_folder):
            for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
                leftover.unlink()
        yield
    finally:
        lock.release()


def versions() -> dict[str, str]:
    """Of Python, and of those libraries that shape a run and are installed."""
    found = {"python": platform.python_version(), "platform": platform.platform()}
    for name in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found
