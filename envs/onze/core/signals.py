"""Holding back Ctrl-C and `kill` during work that must not be cut in two."""

import contextlib
import signal
import threading
from collections.abc import Iterator

STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


@contextlib.contextmanager
def uninterrupted() -> Iterator[list[int]]:
    """Let a signal to stop take effect only when the block ends. Yields those that are waiting.

    Python interrupts only the main thread, so in any other this does nothing.
    """
    waiting: list[int] = []
    try:
        with contextlib.ExitStack() as restore:
            if threading.current_thread() is threading.main_thread():
                for number in STOP_SIGNALS:
                    handler = signal.getsignal(number)
                    if handler not in (None, signal.SIG_IGN):  # None was not set by Python
                        restore.callback(signal.signal, number, handler)
                        signal.signal(number, lambda number, _frame: waiting.append(number))
            yield waiting
    finally:
        for number in waiting:
            signal.raise_signal(number)
