"""What run folders say of their training, and the mean curves of a group of seeds."""

import collections
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from onze.core.words import printable
from onze.engine.state import Floats
from onze_agents.evaluation.exploitability import Exploitability
from onze_agents.evaluation.intervals import student_margin
from onze_agents.storage.run_folder import RunFolder


class Panel(NamedTuple):
    """One thing that runs log: a win rate against an opponent, or a kind of exploitability."""

    is_win_rate: bool
    label: str


Curves = dict[Panel, Floats]  # each has rows of steps, value, low and high


class History(NamedTuple):
    name: str
    command: str
    settings: dict[str, Any]  # with the algorithm and the versions of its libraries
    curves: Curves


def read_history(name: str, run: RunFolder) -> History:
    points = collections.defaultdict(list)
    for row in run.progress():
        for opponent, score in row["against"].items():
            points[Panel(True, opponent)].append(
                [row["steps"], score["win_rate"], *score["interval"]]
            )
        if "exploitability" in row:
            logged = Exploitability.from_dict(row["exploitability"])
            is_bound = logged.kind == "lower_bound"  # which has no upper end
            band = (logged.claim, logged.claim) if is_bound else logged.interval
            points[Panel(False, logged.kind)].append([row["steps"], logged.claim, *band])
    description = run.description()
    settings = {"algorithm": description["algorithm"], **description["settings"]}
    return History(
        name=name,
        command=printable(shlex.join(map(str, description["command"]))),
        settings=settings | description["versions"],
        curves={panel: np.array(rows, np.float64) for panel, rows in points.items()},
    )


def curves_by_name(
    histories: Sequence[History], groups: Mapping[str, Sequence[str]]
) -> dict[str, Curves]:
    """One set of curves for each group of seeds, and one for each run outside the groups."""
    alone = {history.name: history.curves for history in histories}
    curves = {}
    for group, names in groups.items():
        runs = [alone.pop(name) for name in names if name in alone]
        if len(runs) > 1:
            shared = [panel for panel in runs[0] if all(panel in run for run in runs)]
            bands = {panel: _band([run[panel] for run in runs]) for panel in shared}
            curves[f"{group}, {len(runs)} seeds"] = bands
    return {name: panels for name, panels in (curves | alone).items() if panels}


def _band(curves: Sequence[Floats]) -> Floats:
    """The mean over runs with its 95% interval, at the first run's steps that all have reached."""
    first = max(curve[0, 0] for curve in curves)
    last = min(curve[-1, 0] for curve in curves)
    steps = np.unique(np.clip(curves[0][:, 0], first, last))
    values = np.array([np.interp(steps, curve[:, 0], curve[:, 1]) for curve in curves])
    widths = np.array(
        [np.interp(steps, curve[:, 0], curve[:, 3] - curve[:, 2]) for curve in curves]
    )
    over_runs = [student_margin(column) for column in values.T]
    margins = np.hypot(over_runs, widths.mean(axis=0) / 2)  # as in the summary over seeds
    means = values.mean(axis=0)
    return np.column_stack([steps, means, means - margins, means + margins])
