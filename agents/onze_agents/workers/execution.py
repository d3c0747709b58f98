"""Where a job runs: in this process or, through joblib, in local workers or on a Ray cluster."""

import contextlib
import dataclasses
import functools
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

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from onze.core.errors import OnzeError
from onze.core.progress import call_with_progress, progress_bar
from onze.core.user_input import read_integer

Chunk = TypeVar("Chunk")
Answer = TypeVar("Answer")

MAX_WORKERS = 1024
_ATTEMPTS = 3  # at one chunk, before a dying worker is blamed on the job
_TASKS_PER_WORKER = 50  # beyond that chunks share a task, since each costs a millisecond to send
_PARENT_CHECK_SECONDS = 0.5


@dataclasses.dataclass(frozen=True)
class Execution:
    """What public functions take as `workers`, `ray` and `progress`. No result depends on it.

    With `ray`, an address, the work goes to all of that cluster's cores and `workers` is unused.
    """

    workers: int = 1
    ray: str | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "workers", read_integer(self.workers, "workers", 1, MAX_WORKERS))
        if not isinstance(self.ray, str | None):
            raise OnzeError(f"ray must be an address, HOST:PORT or 'auto', not {self.ray!r}")

    @property
    def in_this_process(self) -> bool:
        return self.workers == 1 and self.ray is None

    def map(
        self, function: Callable[[Chunk], Answer], chunks: Iterable[Chunk], are_slow: bool = False
    ) -> Iterator[Answer]:
        """Yield `function(chunk)` in the chunks' order. A chunk whose worker dies is run again.

        Slow chunks go to a worker one at a time, so that progress shows after each.
        """
        task = functools.partial(call_with_progress, self.progress, _work_on, function)
        if self.in_this_process:
            return map(task, chunks)
        if self.ray is not None:
            return _on_cluster(task, chunks, self.ray)
        return _in_processes(task, list(chunks), self.workers, are_slow)

    def progress_bar(self, description: str, total: float, unit: str, **look: Any) -> "tqdm[Any]":
        return progress_bar(description, total, unit, self.progress, **look)


def _work_on(function: Callable[[Chunk], Answer], chunk: Chunk) -> Answer:
    with on_one_thread():
        return function(chunk)


@contextlib.contextmanager
def on_one_thread() -> Iterator[None]:
    """As every chunk runs.

    The rounding of a matrix product may depend on how many threads share it. And on a busy machine
    threads wait for each other, so that a small network can take seventy times as long.
    """
    with contextlib.ExitStack() as restore:
        # torch keeps a count of its own, which overrides threadpoolctl's.
        if (torch := sys.modules.get("torch")) and (threads := torch.get_num_threads()) > 1:
            torch.set_num_threads(1)
            restore.callback(torch.set_num_threads, threads)
        restore.enter_context(_thread_pools(len(sys.modules)).limit(limits=1))
        yield


@functools.lru_cache(maxsize=1)
def _thread_pools(modules_imported: int) -> ThreadpoolController:
    """Finding them takes milliseconds, so look again only after an import."""
    return ThreadpoolController()


class _Generation:
    """Workers are kept from job to job, for as long as new ones would be no different.

    Their generation ends when a module is imported anew, since they have its old code.
    """

    def __init__(self) -> None:
        self._specs: dict[str, object] = {}
        self.number = 0

    def current(self) -> int:
        # Every import and every reload gives a module a new spec.
        specs = {
            name: getattr(module, "__spec__", None) for name, module in sys.modules.copy().items()
        }
        if any(self._specs.get(name, spec) is not spec for name, spec in specs.items()):
            self.number += 1
        self._specs |= specs
        return self.number


_GENERATION = _Generation()


def renew_workers() -> None:
    """Give the next job workers that remember nothing of earlier ones."""
    _GENERATION.number += 1


def _in_processes(
    task: Callable[[Chunk], Answer], chunks: Sequence[Chunk], workers: int, are_slow: bool
) -> Iterator[Answer]:
    # joblib keeps its workers from one job to the next, unless `initargs` have changed.
    surroundings = (_GENERATION.current(), Path.cwd(), tuple(sys.path), dict(os.environ))
    settings = {
        "backend": "loky",
        "n_jobs": workers,
        "batch_size": 1 if are_slow else max(len(chunks) // (workers * _TASKS_PER_WORKER), 1),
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


def _on_cluster(
    task: Callable[[Chunk], Answer], chunks: Iterable[Chunk], address: str
) -> Iterator[Answer]:
    from onze_agents.workers.ray_backend import RayTasks, connect  # an extra

    connect(address)
    backend = RayTasks(_GENERATION.current())
    yield from _through_joblib(task, chunks, n_jobs=-1, backend=backend, batch_size=1)


def _through_joblib(
    task: Callable[[Chunk], Answer], chunks: Iterable[Chunk], **settings: Any
) -> Iterator[Answer]:
    import joblib  # slow to import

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
