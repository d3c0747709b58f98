"""Holding back Ctrl-C and `kill` during work that must not be cut in two."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

KILL_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextlib.contextmanager
def uninterrupted() -> Iterator[Callable[[], None]]:
    """Run Python's handler of a signal to stop, and so raise its exception, when the block ends.

    Yields a function that does so earlier, at a safe place. Handlers run only in the main thread,
    so in any other this does nothing.
    """
    handlers: dict[int, Any] = {}
    waiting: list[int] = []

    def let_through() -> None:
        while waiting and threading.current_thread() is threading.main_thread():
            number = waiting.pop(0)
            handlers[number](number, None)

    with contextlib.ExitStack() as afterwards:
        afterwards.callback(let_through)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, *KILL_SIGNALS):
                if callable(handler := signal.getsignal(number)):
                    handlers[number] = handler
                    afterwards.callback(signal.signal, number, handler)
                    signal.signal(number, lambda number, _frame: waiting.append(number))
        yield let_through
