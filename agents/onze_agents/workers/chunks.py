"""`Execution.map` under its earlier name."""

from collections.abc import Callable, Iterable, Iterator

from onze_agents.workers.execution import MAX_WORKERS, Answer, Chunk, Execution

__all__ = ["MAX_WORKERS", "run_chunks"]


def run_chunks(
    function: Callable[[Chunk], Answer],
    chunks: Iterable[Chunk],
    workers: int = 1,
    ray: str | None = None,
) -> Iterator[Answer]:
    return Execution(workers, ray).map(function, chunks)
