"""A folder of results that can be worked out again, of bounded size and shared by processes.

Entries are checkpoints, so each is written whole or not at all, and carries a digest. The cache
only saves time: an entry that is damaged counts as missing, and a failed write gives a warning.
"""

import contextlib
import dataclasses
import hashlib
import json
import os
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import platformdirs

import onze
from onze.core.errors import OnzeError, OnzeWarning
from onze.core.files import MEGABYTE, PARTIAL_SUFFIX
from onze.core.user_input import read_number, read_path
from onze_agents.storage.checkpoint import Checkpoint, read_checkpoint, write_checkpoint

FOLDER_VARIABLE = "ONZE_CACHE_DIR"
LIMIT_VARIABLE = "ONZE_CACHE_MB"
DEFAULT_MEGABYTES = 2048
_SUFFIX = ".onze-cache"  # no other file in the folder is ever counted or deleted
_LOCKS = 256  # entries share them, so that their number is bounded too
_LOCK_SECONDS = 120  # after that, a process does the work itself
_ABANDONED_SECONDS = 600  # a partial file this old was left by a kill


def _code_digest() -> str:
    digest = hashlib.sha256()
    for package in (Path(onze.__file__).parent, Path(__file__).parents[1]):
        for file in sorted(package.rglob("[!.]*.py")):  # not an editor's lock, a broken link
            digest.update(file.read_bytes())
    return digest.hexdigest()


# In every entry's name, so that other code never takes this code's results for its own.
_CODE = _code_digest()


@dataclasses.dataclass(frozen=True)
class CacheInfo:
    """What the cache holds.

    Attributes:
        folder: Where it is: `ONZE_CACHE_DIR`, or else the platform's usual place.
        entries: The number of stored solutions, scores and exact jobs.
        size: The bytes that they take.
        limit: The most bytes that they may take: `ONZE_CACHE_MB` megabytes, or else 2,048.
    """

    folder: Path
    entries: int
    size: int
    limit: int


def cache_info() -> CacheInfo:
    """Look at the cache in which `perfect`, `solve` and `exploitability` keep their work.

    Example:
        >>> import onze_agents
        >>> info = onze_agents.cache_info()
        >>> info.size <= info.limit
        True
    """
    sizes = [status.st_size for status in _statuses(f"*{_SUFFIX}").values()]
    return CacheInfo(_folder(), len(sizes), sum(sizes), cache_limit())


def clear_cache() -> CacheInfo:
    """Delete every entry of the cache, and nothing else. Return what it held before."""
    before = cache_info()
    try:
        for path in _statuses(f"*{_SUFFIX}") | _statuses(f".*{_SUFFIX}.*{PARTIAL_SUFFIX}"):
            path.unlink(missing_ok=True)
    except OSError as error:
        raise OnzeError(f"cannot clear the cache in {before.folder}: {error.strerror}") from None
    return before


def cache_limit() -> int:
    megabytes = os.environ.get(LIMIT_VARIABLE, "").strip() or DEFAULT_MEGABYTES
    return int(read_number(megabytes, LIMIT_VARIABLE, 0, 1e9) * MEGABYTE)


def entry_name(*description: Any) -> str:
    """Name an entry after all but the code that it depends on, given as values that JSON takes."""
    return hashlib.sha256(json.dumps([_CODE, description]).encode()).hexdigest()[:32]


def read_entry(name: str) -> Checkpoint | None:
    path = _path(name)
    try:
        entry = read_checkpoint(path)
    except (OnzeError, OSError):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # the least recently used go first
    return entry if entry.header.get("entry") == name else None


def write_entry(name: str, entry: Checkpoint) -> None:
    limit = cache_limit()
    if sum(tensor.nbytes for tensor in entry.tensors.values()) >= limit:
        return
    try:
        write_checkpoint(_path(name), Checkpoint(entry.header | {"entry": name}, entry.tensors))
        _trim(limit)
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        warnings.warn(
            f"cannot write to the cache in {_folder()} ({cause}), so no work is kept; "
            f"set {FOLDER_VARIABLE} to another folder",
            OnzeWarning,
            stacklevel=1,
        )


@contextlib.contextmanager
def working_on(name: str) -> Iterator[None]:
    """Make other processes wait for this entry, so that they do not work it out as well."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError):  # a timeout is an OSError too
            path = _folder() / "locks" / f"{int(name, 16) % _LOCKS}.lock"
            stack.enter_context(filelock.FileLock(path, _LOCK_SECONDS))
        yield


@contextlib.contextmanager
def spared(name: str) -> Iterator[None]:
    """Keep this entry from being evicted while its job runs. A kill frees the lock too."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError):  # or the same job holds it already
            stack.enter_context(filelock.FileLock(_running_file(name), timeout=0))
            stack.callback(_delete_if_possible, _running_file(name))
        yield


def _is_spared(name: str) -> bool:
    if not _running_file(name).exists():
        return False
    try:
        with filelock.FileLock(_running_file(name), timeout=0):
            _delete_if_possible(_running_file(name))
    except (OSError, NotImplementedError) as error:
        return isinstance(error, filelock.Timeout)
    return False


def _running_file(name: str) -> Path:
    return _folder() / "locks" / f"{name}.running"


def _folder() -> Path:
    chosen = os.environ.get(FOLDER_VARIABLE, "").strip()
    if chosen:
        return read_path(chosen, FOLDER_VARIABLE)
    return platformdirs.user_cache_path("onze", appauthor=False)


def _path(name: str) -> Path:
    return _folder() / f"{name}{_SUFFIX}"


def _statuses(pattern: str) -> dict[Path, os.stat_result]:
    statuses = {}
    for path in _folder().glob(pattern):
        with contextlib.suppress(OSError):  # another process may just have deleted it
            statuses[path] = path.stat()
    return statuses


def _trim(limit: int) -> None:
    for path, status in _statuses(f".*{_SUFFIX}.*{PARTIAL_SUFFIX}").items():
        if status.st_mtime < time.time() - _ABANDONED_SECONDS:
            _delete_if_possible(path)
    entries = _statuses(f"*{_SUFFIX}")
    size = 0
    for path in sorted(entries, key=lambda path: entries[path].st_mtime_ns, reverse=True):
        size += entries[path].st_size
        if size > limit and not _is_spared(path.stem):
            _delete_if_possible(path)


def _delete_if_possible(path: Path) -> None:
    with contextlib.suppress(OSError):  # Windows refuses while another process has it open
        path.unlink()
