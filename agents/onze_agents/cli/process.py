"""What every command needs from its process: output that cannot end it, and a clean stop."""

import contextlib
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TextIO

from onze.engine.signals import KILL_SIGNALS


class Output:
    """A standard stream that drops what it cannot write, and remembers why."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.error: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, operation: Callable[..., object], *arguments: str) -> None:
        try:
            operation(*arguments)
        except OSError as error:
            self.error = error
            # Later workers inherit the descriptor, and Python flushes it once more at exit.
            with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())


@contextlib.contextmanager
def forgiving_output() -> Iterator[Output]:
    """Let the work go on when nobody reads stdout or stderr. Yields the new stdout."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed, so the next file opened would get its descriptor
            nowhere = open(os.devnull, mode)  # noqa: PTH123, SIM115
            os.set_inheritable(nowhere.fileno(), True)
            setattr(sys, name, nowhere)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that it cannot encode must not end a job
        sys.stdout.reconfigure(errors="backslashreplace")
    stdout, stderr = Output(sys.stdout), Output(sys.stderr)
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        try:
            yield stdout
        finally:
            stdout.flush()
            stderr.flush()


@contextlib.contextmanager
def signals_as_interrupts() -> Iterator[list[int]]:
    """Make `kill` and a closed terminal act as Ctrl-C does. Yields the signals that came."""
    received: list[int] = []

    def interrupt(number: int, _frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # a second one must not cut the cleaning up short
            raise KeyboardInterrupt

    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in KILL_SIGNALS:
                if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` has its way
                    signal.signal(number, interrupt)
                    restore.callback(signal.signal, number, signal.SIG_DFL)
        yield received
