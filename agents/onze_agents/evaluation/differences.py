"""Which differences are real, and which results go round in a circle."""

import collections
from collections.abc import Iterable, Mapping

from onze.engine.state import Floats
from onze_agents.evaluation.intervals import joint_level, mean_interval
from onze_agents.evaluation.measurements import Difference


def paired_difference(by_deal: Mapping[str, Floats], comparisons: int) -> Difference:
    """Compare two policies' win rates, deal by deal, as one of several `comparisons`."""
    policy, other = sorted(by_deal, key=lambda name: -by_deal[name].mean())
    gaps = by_deal[policy] - by_deal[other]
    low, high = mean_interval(gaps, -1, 1, joint_level(comparisons))
    return Difference(policy, other, max(float(gaps.mean()), 0.0), (low, high), real=low > 0)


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
