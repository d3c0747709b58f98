"""Where a job runs, and whether it shows progress."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from tqdm import tqdm

from onze.core.user_input import read_integer
from onze_agents.workers.chunks import MAX_WORKERS, run_chunks

Chunk = TypeVar("Chunk")
Answer = TypeVar("Answer")

_QUIET_SECONDS = 2  # shorter work shows no bar


@dataclasses.dataclass(frozen=True)
class Execution:
    """What public functions take as `workers`, `ray` and `progress`. No result depends on it."""

    workers: int = 1
    ray: str | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "workers", read_integer(self.workers, "workers", 1, MAX_WORKERS))

    def map(self, function: Callable[[Chunk], Answer], chunks: Iterable[Chunk]) -> Iterator[Answer]:
        """Yield `function(chunk)` in the chunks' order."""
        return run_chunks(function, chunks, self.workers, self.ray)

    def progress_bar(self, description: str, total: float, unit: str, **look: Any) -> "tqdm[Any]":
        quiet = not self.progress
        return tqdm(
            desc=description, total=total, unit=unit, delay=_QUIET_SECONDS, disable=quiet, **look
        )
