"""Spreads a kernel's work on many rows over threads. Kernels run without Python's lock."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

MAX_THREADS = 1024
ROWS_A_SHARE = 2048  # enough work to pay for starting a thread


def share_rows(work: Callable[[int, int], object], rows: int, threads: int) -> None:
    """Call `work(start, stop)` on runs of rows that together hold each row once.

    The threads live only during the call, so there is nothing to close, pickle or mend after a
    fork. The caller's thread only waits, so that Ctrl-C cannot stop the work halfway.
    """
    threads = min(threads, rows // ROWS_A_SHARE)
    if threads <= 1:
        work(0, rows)
        return
    starts = deque(range(0, rows, ROWS_A_SHARE))

    def take_shares() -> None:
        """Each thread takes the next share when it is free, so a busy core holds nobody up."""
        while True:
            try:
                start = starts.popleft()
            except IndexError:
                return
            work(start, min(start + ROWS_A_SHARE, rows))

    with ThreadPoolExecutor(threads, "onze") as pool:
        for future in [pool.submit(take_shares) for _ in range(threads)]:
            future.result()
