"""What a run folder says of its training, checked before a report relies on it."""

import collections
import shlex
from typing import Any, NamedTuple

import numpy as np

from onze.core.errors import OnzeError
from onze.engine.state import Floats
from onze_agents.storage.run_folder import RunFolder


class History(NamedTuple):
    """Each curve has rows of steps, value, low and high."""

    name: str
    command: str
    settings: dict[str, Any]  # and the versions of its libraries
    win_rates: dict[str, Floats]  # by opponent
    exploitability: dict[str, Floats]  # by kind

    @property
    def has_curves(self) -> bool:
        return bool(self.win_rates or self.exploitability)


def read_history(run: RunFolder) -> History:
    win_rates, exploitability = collections.defaultdict(list), collections.defaultdict(list)
    description, rows = run.description(), run.progress()
    try:
        command = shlex.join(description.get("command", []))
        settings = description["settings"] | description.get("versions", {})
        for row in rows:
            for opponent, score in row.get("against", {}).items():
                win_rates[opponent].append(_point(row, score["win_rate"], score["interval"]))
            if gap := row.get("exploitability"):
                exploitability[str(gap["kind"])].append(_point(row, gap["value"], gap["interval"]))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise OnzeError(f"run {run.folder} has a malformed log: {error!r}") from None
    return History(
        str(run.folder),
        command,
        settings,
        {name: np.array(points) for name, points in win_rates.items()},
        {kind: np.array(points) for kind, points in exploitability.items()},
    )


def _point(row: dict[str, Any], value: Any, interval: Any) -> list[float]:
    low, high = interval or (value, value)
    return [float(number) for number in (row["steps"], value, low, high)]
