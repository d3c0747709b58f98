"""Which differences are real, and which results go round in a circle."""

import collections
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from onze.engine.state import Floats
from onze_agents.evaluation.intervals import LEVEL, Interval, mean_interval


class Difference(NamedTuple):
    """How much more often `policy` won than `other`, on the same deals. Never negative."""

    policy: str
    other: str
    difference: float
    interval: Interval
    real: bool


def paired_difference(by_deal: Mapping[str, Floats], comparisons: int) -> Difference:
    """Compare two policies' win rates, deal by deal, as one of several `comparisons`.

    The interval is widened (Bonferroni), so that all of them hold together at the stated level.
    """
    policy, other = sorted(by_deal, key=lambda name: -by_deal[name].mean())
    gaps = by_deal[policy] - by_deal[other]
    interval = mean_interval(gaps, -1, 1, level=1 - (1 - LEVEL) / comparisons)
    return Difference(policy, other, max(float(gaps.mean()), 0.0), interval, interval[0] > 0)


def cycles(wins: Iterable[tuple[str, str]]) -> list[list[str]]:
    """Among (winner, loser) pairs, a shortest cycle through each policy that lies on one."""
    beaten = collections.defaultdict(list)
    for winner, loser in wins:
        beaten[winner].append(loser)
    found: list[list[str]] = []
    for start in list(beaten):
        if any(start in cycle for cycle in found):
            continue
        paths, reached = collections.deque([[start]]), {start}
        while paths and start not in beaten[paths[0][-1]]:
            path = paths.popleft()
            paths.extend([*path, name] for name in beaten[path[-1]] if name not in reached)
            reached.update(beaten[path[-1]])
        if paths:
            found.append(paths[0])
    return found
