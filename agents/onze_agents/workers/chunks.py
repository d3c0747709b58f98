"""Chunks of work in this process, in local processes or on a Ray cluster, through joblib."""

import functools
import pickle
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from onze.core.errors import OnzeError, whole_number

Chunk = TypeVar("Chunk")
Answer = TypeVar("Answer")

MAX_WORKERS = 1024
_ATTEMPTS = 3  # at one chunk, before a dying worker is blamed on the job
_TASKS_PER_WORKER = 50  # beyond that chunks share a task, since each costs a millisecond to send


def run_chunks(
    function: Callable[[Chunk], Answer],
    chunks: Iterable[Chunk],
    workers: int = 1,
    ray: str | None = None,
) -> Iterator[Answer]:
    """Yield `function(chunk)` in the chunks' order. A chunk whose worker dies is run again.

    With `ray`, an address, the work goes to all of that cluster's cores and `workers` is unused.
    """
    workers = whole_number(workers, "workers", 1, MAX_WORKERS)
    job = functools.partial(_on_one_thread, function)
    if ray is not None:
        return _on_cluster(job, chunks, ray)
    return map(job, chunks) if workers == 1 else _in_processes(job, list(chunks), workers)


def _on_one_thread(function: Callable[[Chunk], Answer], chunk: Chunk) -> Answer:
    # The rounding of a matrix product may depend on how many threads share it.
    with _thread_pools(len(sys.modules)).limit(limits=1):
        return function(chunk)


@functools.lru_cache(maxsize=1)
def _thread_pools(modules_imported: int) -> ThreadpoolController:
    """Finding them takes milliseconds, so look again only after an import."""
    return ThreadpoolController()


def _in_processes(
    job: Callable[[Chunk], Answer], chunks: Sequence[Chunk], workers: int
) -> Iterator[Answer]:
    done = failures = 0
    together = max(len(chunks) // (workers * _TASKS_PER_WORKER), 1)
    settings = {"n_jobs": workers, "backend": "loky", "batch_size": together}
    while done < len(chunks):
        try:
            for answer in _through_joblib(job, chunks[done:], **settings):
                done, failures = done + 1, 0
                yield answer
        except BrokenExecutor as error:
            failures += 1
            if failures == _ATTEMPTS:
                cause = " ".join(str(error).split())
                raise OnzeError(f"workers failed {failures} times in a row: {cause}") from error


def _on_cluster(
    job: Callable[[Chunk], Answer], chunks: Iterable[Chunk], address: str
) -> Iterator[Answer]:
    from onze_agents.workers.ray_backend import RayTasks, connect  # an extra

    connect(address)
    yield from _through_joblib(job, chunks, n_jobs=-1, backend=RayTasks(), batch_size=1)


def _through_joblib(
    job: Callable[[Chunk], Answer], chunks: Iterable[Chunk], **settings: Any
) -> Iterator[Answer]:
    import joblib  # slow to import, and unused by one worker

    # No memory maps: they are read-only, so numba would compile every kernel again for them.
    pool = joblib.Parallel(return_as="generator", max_nbytes=None, **settings)
    answers = pool(joblib.delayed(job)(chunk) for chunk in chunks)
    try:
        for answer in answers:  # noqa: UP028 (`yield from` would close it before the filter below)
            yield answer
    except pickle.PicklingError as error:
        raise OnzeError("the policy cannot be pickled, so it cannot go to a worker") from error
    finally:
        with warnings.catch_warnings(action="ignore"):  # about chunks left undone after Ctrl-C
            answers.close()
