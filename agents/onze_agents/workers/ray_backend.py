"""A joblib backend that hands each chunk to Ray as a task.

Ray's own joblib backend deals work to its workers in turn, however busy they are, and returns
nothing until all is done. Tasks go to whichever core is free, and are retried if it dies.
"""

import logging
import pickle
import socket
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any
from urllib.parse import urlsplit

from joblib.parallel import ParallelBackendBase

from onze.core.errors import OnzeError, require
from onze.engine.compiler.jit import QUIET_VARIABLE

ray = require("ray", "ray")

_CONNECT_SECONDS = 5


def connect(address: str) -> None:
    """Join a running cluster. A program that has called `ray.init` keeps its connection."""
    if ray.is_initialized():
        return
    try:
        if address != "auto":
            _knock(address)  # Ray itself retries a dead address for many minutes
        ray.init(address=address, logging_level=logging.WARNING)
    except (OSError, ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise OnzeError(f"cannot join a Ray cluster at {address!r}: {cause}") from None


def _knock(address: str) -> None:
    parts = urlsplit(address if "//" in address else f"//{address}")
    if not parts.hostname or not parts.port:
        raise ValueError("the address must be HOST:PORT or 'auto'")
    socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()


class RayTasks(ParallelBackendBase):
    supports_retrieve_callback = True

    def __init__(self, generation: int) -> None:
        super().__init__(nesting_level=0)
        # Ray keeps workers for each runtime environment, so a new generation gets new workers.
        variables = {QUIET_VARIABLE: "1", "ONZE_GENERATION": str(generation)}
        self._task = ray.remote(_run_pickled).options(runtime_env={"env_vars": variables})
        self._running: set[Any] = set()

    def effective_n_jobs(self, n_jobs: int) -> int:
        # Told of one job, joblib would run it here instead.
        return max(int(ray.cluster_resources().get("CPU", 0)), 2)

    def submit(self, func: Callable[[], Any], callback: Callable[[Any], None]) -> Future[bytes]:
        try:
            reference = self._task.remote(ray.cloudpickle.dumps(func))
        except TypeError as error:
            raise pickle.PicklingError(str(error)) from error
        self._running.add(reference)
        future: Future[bytes] = reference.future()
        future.add_done_callback(lambda _: self._running.discard(reference))
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Future[bytes]) -> Any:
        try:
            return pickle.loads(future.result())
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, ModuleNotFoundError):
                raise OnzeError(f"on a Ray node: {error.cause}; install it on every node") from None
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise OnzeError(f"Ray gave up on a chunk: {' '.join(str(error).split())}") from None

    def abort_everything(self, ensure_ready: bool = True) -> None:
        for reference in list(self._running):
            ray.cancel(reference)


def _run_pickled(work: bytes) -> bytes:
    """Bytes both ways: arrays that Ray carries itself arrive read-only."""
    return pickle.dumps(pickle.loads(work)())
