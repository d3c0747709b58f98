"""Chunks of work in local processes or on a Ray cluster, through joblib."""

import os
import pickle
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any, TypeVar

import joblib

from onze.core.errors import OnzeError

Chunk = TypeVar("Chunk")
Answer = TypeVar("Answer")

_ATTEMPTS = 3  # at one chunk, before a dying worker is blamed on the job
_TASKS_PER_WORKER = 50  # beyond that chunks share a task, since each costs a millisecond to send
_PARENT_CHECK_SECONDS = 0.5


class _Reloads:
    """Counts the jobs before which a module was imported anew. Kept workers have its old code."""

    def __init__(self) -> None:
        self._specs: dict[str, object] = {}
        self._count = 0

    def count(self) -> int:
        # Every import and every reload gives a module a new spec.
        specs = {
            name: getattr(module, "__spec__", None) for name, module in sys.modules.copy().items()
        }
        if any(self._specs.get(name, spec) is not spec for name, spec in specs.items()):
            self._count += 1
        self._specs |= specs
        return self._count


_RELOADS = _Reloads()


def in_processes(
    task: Callable[[Chunk], Answer], chunks: Sequence[Chunk], workers: int
) -> Iterator[Answer]:
    # joblib keeps its workers from one job to the next, unless `initargs` have changed.
    variables = {name: value for name, value in os.environ.items() if name.startswith("ONZE_")}
    surroundings = (_RELOADS.count(), Path.cwd(), tuple(sys.path), variables)
    settings = {
        "backend": "loky",
        "n_jobs": workers,
        "batch_size": max(len(chunks) // (workers * _TASKS_PER_WORKER), 1),
        "initializer": _start_worker,
        "initargs": (os.getpid(), surroundings),
    }
    done = failures = 0
    while done < len(chunks):
        try:
            for answer in _through_joblib(task, chunks[done:], **settings):
                done, failures = done + 1, 0
                yield answer
        except BrokenExecutor as error:
            failures += 1
            if failures == _ATTEMPTS:
                cause = " ".join(str(error).split())
                raise OnzeError(f"workers failed {failures} times in a row: {cause}") from error


def _start_worker(parent: int, surroundings: object) -> None:
    # On Windows a launcher may stand between the two, and an orphan keeps its parent's number.
    if os.name == "posix":
        threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    """A parent that is killed outright cannot end its workers."""
    while os.getppid() == parent:
        time.sleep(_PARENT_CHECK_SECONDS)
    os._exit(1)


def on_cluster(
    task: Callable[[Chunk], Answer], chunks: Iterable[Chunk], address: str
) -> Iterator[Answer]:
    from onze_agents.workers.ray_backend import RayTasks, connect  # an extra

    connect(address)
    backend = RayTasks(_RELOADS.count())
    yield from _through_joblib(task, chunks, n_jobs=-1, backend=backend, batch_size=1)


def _through_joblib(
    task: Callable[[Chunk], Answer], chunks: Iterable[Chunk], **settings: Any
) -> Iterator[Answer]:
    # No memory maps: they are read-only, so numba would compile every kernel again for them.
    pool = joblib.Parallel(return_as="generator", max_nbytes=None, **settings)
    answers = pool(joblib.delayed(task)(chunk) for chunk in chunks)
    try:
        for answer in answers:  # noqa: UP028 (`yield from` would close it before the filter below)
            yield answer
    except pickle.PicklingError as error:
        raise OnzeError("the policy cannot be pickled, so it cannot go to a worker") from error
    finally:
        with warnings.catch_warnings(action="ignore"):  # about chunks left undone after Ctrl-C
            answers.close()
