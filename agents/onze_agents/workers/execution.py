"""Where a job runs, and whether it shows progress."""

import dataclasses
import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from onze.core.errors import OnzeError
from onze.core.progress import progress_bar
from onze.core.user_input import read_integer

Chunk = TypeVar("Chunk")
Answer = TypeVar("Answer")

MAX_WORKERS = 1024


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

    def map(self, function: Callable[[Chunk], Answer], chunks: Iterable[Chunk]) -> Iterator[Answer]:
        """Yield `function(chunk)` in the chunks' order. A chunk whose worker dies is run again."""
        task = functools.partial(_on_one_thread, function)
        if self.in_this_process:
            return map(task, chunks)
        from onze_agents.workers import pools  # joblib is slow to import

        if self.ray is not None:
            return pools.on_cluster(task, chunks, self.ray)
        return pools.in_processes(task, list(chunks), self.workers)

    def progress_bar(self, description: str, total: float, unit: str, **look: Any) -> "tqdm[Any]":
        return progress_bar(description, total, unit, self.progress, **look)


def _on_one_thread(function: Callable[[Chunk], Answer], chunk: Chunk) -> Answer:
    # The rounding of a matrix product may depend on how many threads share it.
    with _thread_pools(len(sys.modules)).limit(limits=1):
        return function(chunk)


@functools.lru_cache(maxsize=1)
def _thread_pools(modules_imported: int) -> ThreadpoolController:
    """Finding them takes milliseconds, so look again only after an import."""
    return ThreadpoolController()
