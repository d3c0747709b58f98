"""Signs of life during long work: a bar in a terminal or a notebook, and plain lines in a log."""

import sys
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from tqdm import tqdm

_QUIET_SECONDS = 2  # shorter work shows no bar
_SECONDS_BETWEEN_LINES = 10

Result = TypeVar("Result")

# For long work that no argument reaches, such as a policy's solving in the middle of a job.
CALLER_SHOWS_PROGRESS = ContextVar("caller_shows_progress", default=False)


def call_with_progress(shown: bool, function: Callable[..., Result], *arguments: Any) -> Result:
    token = CALLER_SHOWS_PROGRESS.set(shown)
    try:
        return function(*arguments)
    finally:
        CALLER_SHOWS_PROGRESS.reset(token)


class Timer:
    """Tells when something that is done now and then, such as saving, is due again."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.restart()

    def restart(self) -> None:
        self._due_at = time.monotonic() + self._seconds

    def is_due(self) -> bool:
        """Whether the time is up. If so, it starts again."""
        if time.monotonic() < self._due_at:
            return False
        self.restart()
        return True


def progress_bar(
    description: str, total: float | None, unit: str, shown: bool, **look: Any
) -> "tqdm[Any]":
    """A context manager with `update(amount)`. `look` takes tqdm's further arguments."""
    settings: dict[str, Any] = {"desc": description, "total": total, "unit": unit}
    settings |= {"delay": _QUIET_SECONDS} | look
    if not shown or sys.stderr is None:
        return tqdm(disable=True, **settings)
    if sys.stderr.isatty() or "ipykernel" in sys.modules:
        return _Bar(**settings)
    return _Lines(**settings)


class _Bar(tqdm):  # type: ignore[type-arg]
    def display(self, msg: str | None = None, pos: int | None = None) -> Any:
        # A line that is written above the bar draws it early, and tqdm would then never end it.
        self.delay = 0
        return super().display(msg, pos)


class _Lines(tqdm):  # type: ignore[type-arg]
    """A log cannot redraw a bar."""

    def __init__(self, **settings: Any) -> None:
        self._timer = Timer(_SECONDS_BETWEEN_LINES)
        settings |= {"ncols": 0, "leave": False, "position": 0}
        super().__init__(**settings)

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is None and self._timer.is_due():
            print(self, file=sys.stderr, flush=True)

    def clear(self, nolock: bool = False) -> None:
        """Nothing stands on the last line."""
