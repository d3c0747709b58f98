"""Figures over training seeds: each group's mean, and whether two groups really differ.

The run is the unit. All the runs meet the same deals, and luck that they share does not show in
their spread. So each interval joins two independent margins: one over runs and one over deals.
"""

import collections
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from onze.core.words import joined
from onze.engine.state import Floats
from onze_agents.evaluation import intervals
from onze_agents.evaluation.intervals import Interval
from onze_agents.evaluation.measurements import GroupDifference, Measurements, SeedSummary
from onze_agents.evaluation.players import named_warning
from onze_agents.evaluation.seed_groups import SeedGroup

_BOUNDS = {
    "win_rate": (0, 1),
    "rating": (-math.inf, math.inf),
    "exploitability_lower_bound": (-math.inf, math.inf),  # an exploiter may lose
}


class _Measure(NamedTuple):
    name: str
    opponents: tuple[str, ...] = ()


class _Figure(NamedTuple):
    """Of one run."""

    value: float
    interval: Interval
    warnings: Sequence[str]
    by_deal: Floats | None = None


def summaries(
    groups: Sequence[SeedGroup], measured: Measurements, left_out: Sequence[str] = ()
) -> tuple[SeedSummary, ...]:
    """Each group's win rate against each opponent outside it, its rating and its exploitability."""
    rows = []
    for group in groups:
        for measure, figures in _figures(group, measured).items():
            values = [figure.value for figure in figures]
            mean = float(np.mean(values))
            margin = math.hypot(intervals.student_margin(values), _mean_margin(figures))
            lowest, highest = _BOUNDS.get(measure.name, (0, math.inf))
            rows.append(
                SeedSummary(
                    group=group.name,
                    runs=tuple(group.seeds),
                    seeds=tuple(group.seeds.values()),
                    measure=measure.name,
                    opponents=measure.opponents,
                    mean=mean,
                    interval=(
                        float(max(mean - margin, lowest)),
                        float(min(mean + margin, highest)),
                    ),
                    warnings=(*_warnings(figures), *group.warnings, *left_out),
                )
            )
    return tuple(rows)


def _figures(group: SeedGroup, measured: Measurements) -> dict[_Measure, list[_Figure]]:
    """The measures that every run of the group has, with each run's figure."""
    runs = group.seeds.keys()
    found = collections.defaultdict(list)
    for row in measured.results:
        if row.policy in runs and runs.isdisjoint(row.opponents):
            figure = _Figure(row.win_rate, row.interval, row.warnings, row.by_deal)
            found[_Measure("win_rate", row.opponents)].append(figure)
    if len(measured.standings) > len(runs):  # otherwise the ratings average 0
        for standing in measured.standings:
            if standing.policy in runs and standing.rating is not None and standing.rating_interval:
                figure = _Figure(standing.rating, standing.rating_interval, standing.warnings)
                found[_Measure("rating")].append(figure)
    if len(_methods([group], measured)) == 1:
        for name in runs:
            result = measured.exploitability[name]
            warnings = [named_warning(name, text) for text in result.warnings]
            figure = _Figure(result.value, result.interval, warnings)
            found[_Measure(f"exploitability_{result.kind}")].append(figure)
    return {measure: figures for measure, figures in found.items() if len(figures) == len(runs)}


def _methods(groups: Iterable[SeedGroup], measured: Measurements) -> set[str]:
    """Of the runs' exploitability. Two lower bounds by different methods differ for that alone."""
    results = measured.exploitability
    return {results[name].method for group in groups for name in group.seeds if name in results}


def mixed_method_warnings(groups: Sequence[SeedGroup], measured: Measurements) -> list[str]:
    methods = sorted(map(repr, _methods(groups, measured)))
    if len(methods) < 2:
        return []
    return [
        f"the runs' exploitability was measured by the methods {joined(methods)}, and only figures "
        "of one method are averaged or compared; name one method for all"
    ]


class _Contrast(NamedTuple):
    """Two groups by one measure."""

    groups: tuple[str, str]
    measure: _Measure
    lead: float  # of the first group; negative if it is the worse
    samples: tuple[Sequence[float], Sequence[float]]  # a value for each run of each group
    deal_margin: float  # at 95%
    warnings: tuple[str, ...]


def group_differences(
    groups: Sequence[SeedGroup], measured: Measurements
) -> tuple[GroupDifference, ...]:
    """Welch's test over runs, for each pair of groups and each measure that both have."""
    grouped = {name for group in groups for name in group.seeds}
    contrasts: list[_Contrast] = []
    for first, second in itertools.combinations(groups, 2):
        contrasts += _against_outsiders(first, second, measured, grouped)
        if measured.mode == "tournament":
            contrasts.append(_head_to_head(first, second, measured))
    return tuple(_tested(contrast, len(contrasts)) for contrast in contrasts)


def _against_outsiders(
    first: SeedGroup, second: SeedGroup, measured: Measurements, grouped: set[str]
) -> Iterator[_Contrast]:
    of_second = _figures(second, measured)
    for measure, ours in _figures(first, measured).items():
        # A rating depends on the other runs' too, so the ratings are no independent samples.
        if measure.name == "rating" or measure not in of_second or grouped & set(measure.opponents):
            continue
        theirs = of_second[measure]
        samples = [figure.value for figure in ours], [figure.value for figure in theirs]
        lead = float(np.mean(samples[0]) - np.mean(samples[1]))
        if measure.name == "win_rate":
            deal_margin = _paired_margin(_mean_by_deal(ours) - _mean_by_deal(theirs))
        elif len(_methods([first, second], measured)) > 1:
            continue
        else:
            lead = -lead  # less exploitable is better
            deal_margin = math.hypot(_mean_margin(ours), _mean_margin(theirs))
        warnings = (*_warnings(ours + theirs), *first.warnings, *second.warnings)
        yield _Contrast((first.name, second.name), measure, lead, samples, deal_margin, warnings)


def _head_to_head(first: SeedGroup, second: SeedGroup, measured: Measurements) -> _Contrast:
    """Every run meets every run of the other group. A run's value is its mean over those."""
    cells = {(row.policy, *row.opponents): row for row in measured.results}
    gaps = np.array(
        [[cells[a, b].by_deal - cells[b, a].by_deal for b in second.seeds] for a in first.seeds]
    )
    warnings = [text for a in first.seeds for b in second.seeds for text in cells[a, b].warnings]
    return _Contrast(
        groups=(first.name, second.name),
        measure=_Measure("head_to_head"),
        lead=float(gaps.mean()),
        samples=(gaps.mean(axis=(1, 2)).tolist(), gaps.mean(axis=(0, 2)).tolist()),
        deal_margin=_paired_margin(gaps.mean(axis=(0, 1))),
        warnings=(*dict.fromkeys(warnings), *first.warnings, *second.warnings),
    )


def _tested(contrast: _Contrast, comparisons: int) -> GroupDifference:
    level = intervals.joint_level(comparisons)
    widening = intervals.normal_quantile(level) / intervals.normal_quantile(intervals.LEVEL)
    run_margin = intervals.welch_margin(*contrast.samples, level)
    margin = math.hypot(run_margin, widening * contrast.deal_margin)
    better, worse = contrast.groups if contrast.lead >= 0 else reversed(contrast.groups)
    gap = abs(contrast.lead)
    return GroupDifference(
        group=better,
        other=worse,
        measure=contrast.measure.name,
        opponents=contrast.measure.opponents,
        difference=gap,
        interval=(gap - margin, gap + margin),
        real=gap > margin,
        warnings=contrast.warnings,
    )


def _mean_by_deal(figures: Iterable[_Figure]) -> Floats:
    return np.asarray(np.mean([f.by_deal for f in figures if f.by_deal is not None], axis=0))


def _paired_margin(gaps: Floats) -> float:
    low, high = intervals.mean_interval(gaps, -1, 1)
    return (high - low) / 2


def _mean_margin(figures: Iterable[_Figure]) -> float:
    return float(np.mean([np.ptp(figure.interval) for figure in figures])) / 2


def _warnings(figures: Iterable[_Figure]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text for figure in figures for text in figure.warnings))
