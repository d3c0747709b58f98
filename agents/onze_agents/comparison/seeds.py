"""Groups of runs that differ only in their seed: their means, and whether two really differ.

The run is the unit. All the runs meet the same deals, and luck that they share does not show in
their spread. So each interval joins two independent margins: one over runs and one over deals.
"""

import collections
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from onze.core.errors import OnzeError
from onze.core.policy import policy_names
from onze.core.words import joined, printable
from onze.engine.state import Floats
from onze_agents.evaluation import intervals
from onze_agents.evaluation.intervals import Interval
from onze_agents.loading.specs import split_spec
from onze_agents.policies.identity import BOOKKEEPING_ADVICE
from onze_agents.reporting.measurements import GroupDifference, Measurements, SeedSummary
from onze_agents.storage.run_folder import RunFolder

# These change what a run logs or how fast it goes, and not what is trained.
_NOT_OF_THE_RECIPE = ("seed", "device", "threads", "eval_games", "log_exploitability")
_STEPS_TOLERANCE = 0.01  # a training loop that stops between episodes overshoots a little
_BOUNDS = {
    "win_rate": (0, 1),
    "rating": (-math.inf, math.inf),
    "exploitability_lower_bound": (-math.inf, math.inf),  # an exploiter may lose
}

_Recipe = dict[str, Any]


class SeedGroup(NamedTuple):
    name: str
    seeds: dict[str, int | None]  # by the name of each run


def seed_groups(
    runs: Mapping[str, RunFolder], parameters: Mapping[str, Mapping[str, Any]]
) -> list[SeedGroup]:
    """The runs of each recipe, and after them each run that is alone, under its own name.

    `parameters` holds those that a run was loaded with, such as `deterministic`.
    """
    recipes: list[_Recipe] = []
    members: list[dict[str, int | None]] = []
    for name, recipe in _recipes(runs, parameters).items():
        if recipe not in recipes:
            recipes.append(recipe)
            members.append({})
        seeds, seed = (
            members[recipes.index(recipe)],
            runs[name].description()["settings"].get("seed"),
        )
        for other in seeds:
            if seeds[other] == seed:
                raise OnzeError(
                    f"{other} and {name} have the same settings and the same seed, {seed}"
                )
        seeds[name] = seed

    shared = [recipe for recipe, seeds in zip(recipes, members, strict=True) if len(seeds) > 1]
    groups = [SeedGroup(_name(recipe, shared), members[recipes.index(recipe)]) for recipe in shared]
    for group in groups:
        _check_lengths({name: runs[name] for name in group.seeds})
    return groups + [SeedGroup(next(iter(seeds)), seeds) for seeds in members if len(seeds) == 1]


def whole_groups(
    names: Sequence[str], runs: Mapping[str, RunFolder], parameters: Mapping[str, Mapping[str, Any]]
) -> list[SeedGroup]:
    """As `seed_groups`, but no policy may be left over: a mean without it may be a mistake."""
    groups = seed_groups(runs, parameters)
    alone = [group.name for group in groups if len(group.seeds) == 1]
    advice = ""
    if others := [name for name in names if name not in runs]:
        fault = f"{others[0]} is no run folder"
    elif alone:
        recipes = list(_recipes(runs, parameters).values())
        fault = f"no other run has the settings of {alone[0]}"
        if differing := _differing_keys(recipes):
            fault += f" (the runs differ in {joined(differing)})"
        if "opponent" in differing and any(map(_may_be_the_same_opponent, runs.values())):
            advice = f". {BOOKKEEPING_ADVICE}"
    else:
        return groups
    raise OnzeError(
        f"a summary over seeds takes run folders that differ only in seed, and {fault}; "
        f"leave it out, or give it as an opponent with against (--against){advice}"
    )


def _recipes(
    runs: Mapping[str, RunFolder], parameters: Mapping[str, Mapping[str, Any]]
) -> dict[str, _Recipe]:
    """An opponent goes by the first name that it had. Another of that name gets a number."""
    recipes: dict[str, _Recipe] = {}
    labels: dict[str, str] = {}  # by identity
    namesakes: collections.Counter[str] = collections.Counter()
    for name, run in runs.items():
        description = run.description()
        recipe = description["options"] | description["settings"] | dict(parameters.get(name, {}))
        if identity := _opponent_identity(run):
            if identity not in labels:
                label = str(recipe.get("opponent"))
                namesakes[label] += 1
                labels[identity] = f"{label} #{namesakes[label]}" if namesakes[label] > 1 else label
            recipe["opponent"] = labels[identity]
        recipe = {key: value for key, value in recipe.items() if key not in _NOT_OF_THE_RECIPE}
        recipes[name] = recipe | {"algorithm": description["algorithm"]}
    return recipes


def _opponent_identity(run: RunFolder) -> str | None:
    """None where the setting says it all. An opponent that cannot be known is like no other."""
    description = run.description()
    record = description.get("opponent")
    if not isinstance(record, dict):
        return None
    if isinstance(identity := record.get("identity"), dict):
        return str(identity.get("digest") or run.folder)
    # Onze's names keep their play. Of any other opponent, an older run has at most a fingerprint.
    name, play = description["settings"].get("opponent"), record.get("fingerprint")
    if isinstance(play, float):
        return f"{name} {play:.3f}"
    return None if split_spec(str(name))[0] in policy_names() else str(run.folder)


def _may_be_the_same_opponent(run: RunFolder) -> bool:
    record = run.description().get("opponent")
    return isinstance(record, dict) and bool(record.get("changes_in_play"))


def _check_lengths(runs: Mapping[str, RunFolder]) -> None:
    steps = {name: max(run.checkpoints(), default=0) for name, run in runs.items()}
    shortest, *_, longest = sorted(steps, key=steps.__getitem__)
    if steps[shortest] < (1 - _STEPS_TOLERANCE) * steps[longest]:
        raise OnzeError(
            f"{shortest} and {longest} have the same settings, but stopped at different steps, "
            f"{steps[shortest]:,} and {steps[longest]:,}; finish the shorter, with "
            "`onze train --resume` or your own loop's `run.add`, or leave it out"
        )


def _differing_keys(recipes: Sequence[_Recipe]) -> list[str]:
    keys = sorted({key for recipe in recipes for key in recipe})
    return [
        key
        for key in keys
        if any(key not in recipe or recipe[key] != recipes[0].get(key) for recipe in recipes)
    ]


def _name(recipe: _Recipe, recipes: Sequence[_Recipe]) -> str:
    """The algorithm, and the settings in which the groups of that algorithm differ."""
    algorithm = recipe["algorithm"]
    relatives = [other for other in recipes if other["algorithm"] == algorithm]
    settings = [f"{key}={recipe[key]}" for key in _differing_keys(relatives) if key in recipe]
    return printable(f"{algorithm} ({', '.join(settings)})" if settings else algorithm)


class _Measure(NamedTuple):
    name: str
    opponents: tuple[str, ...] = ()


class _Figure(NamedTuple):
    """Of one run."""

    value: float
    interval: Interval
    by_deal: Floats | None = None


def summaries(groups: Sequence[SeedGroup], measured: Measurements) -> tuple[SeedSummary, ...]:
    """Each group's win rate against each opponent outside it, its rating and its exploitability."""
    rows = []
    for group in groups:
        for measure, figures in _figures(group, measured).items():
            values = [figure.value for figure in figures]
            mean = float(np.mean(values))
            margin = math.hypot(intervals.student_margin(values), _mean_margin(figures))
            lowest, highest = _BOUNDS.get(measure.name, (0, math.inf))
            interval = float(max(mean - margin, lowest)), float(min(mean + margin, highest))
            runs, seeds = tuple(group.seeds), tuple(group.seeds.values())
            rows.append(SeedSummary(group.name, runs, seeds, *measure, mean, interval))
    return tuple(rows)


def _figures(group: SeedGroup, measured: Measurements) -> dict[_Measure, list[_Figure]]:
    """The measures that every run of the group has, with each run's figure."""
    runs = group.seeds.keys()
    found = collections.defaultdict(list)
    for row in measured.results:
        if row.policy in runs and runs.isdisjoint(row.opponents):
            figure = _Figure(row.win_rate, row.interval, row.by_deal)
            found[_Measure("win_rate", row.opponents)].append(figure)
    if len(measured.standings) > len(runs):  # otherwise the ratings average 0
        for standing in measured.standings:
            if standing.policy in runs and (rating := standing.rating) is not None:
                figure = _Figure(rating, standing.rating_interval or (rating, rating))
                found[_Measure("rating")].append(figure)
    for name in runs:
        if result := measured.exploitability.get(name):
            figure = _Figure(result.value, result.interval)
            found[_Measure(f"exploitability_{result.kind}")].append(figure)
    return {measure: figures for measure, figures in found.items() if len(figures) == len(runs)}


class _Contrast(NamedTuple):
    """Two groups by one measure."""

    groups: tuple[str, str]
    measure: _Measure
    lead: float  # of the first group; negative if it is the worse
    samples: tuple[Sequence[float], Sequence[float]]  # a value for each run of each group
    deal_margin: float  # at 95%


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
            deal_margin = _paired_margin(_mean_by_deal(ours) - _mean_by_deal(theirs), measured)
        else:
            lead = -lead  # less exploitable is better
            deal_margin = math.hypot(_mean_margin(ours), _mean_margin(theirs))
        yield _Contrast((first.name, second.name), measure, lead, samples, deal_margin)


def _head_to_head(first: SeedGroup, second: SeedGroup, measured: Measurements) -> _Contrast:
    """Every run meets every run of the other group. A run's value is its mean over those."""
    cells = {(row.policy, *row.opponents): row for row in measured.results}
    gaps = np.array(
        [[cells[a, b].by_deal - cells[b, a].by_deal for b in second.seeds] for a in first.seeds]
    )
    return _Contrast(
        groups=(first.name, second.name),
        measure=_Measure("head_to_head"),
        lead=float(gaps.mean()),
        samples=(gaps.mean(axis=(1, 2)).tolist(), gaps.mean(axis=(0, 2)).tolist()),
        deal_margin=_paired_margin(gaps.mean(axis=(0, 1)), measured),
    )


def _tested(contrast: _Contrast, comparisons: int) -> GroupDifference:
    level = intervals.joint_level(comparisons)
    widening = intervals.normal_quantile(level) / intervals.normal_quantile(intervals.LEVEL)
    run_margin = intervals.welch_margin(*contrast.samples, level)
    margin = math.hypot(run_margin, widening * contrast.deal_margin)
    better, worse = contrast.groups if contrast.lead >= 0 else reversed(contrast.groups)
    gap = abs(contrast.lead)
    interval = gap - margin, gap + margin
    return GroupDifference(better, worse, *contrast.measure, gap, interval, real=gap > margin)


def _mean_by_deal(figures: Iterable[_Figure]) -> Floats:
    return np.asarray(np.mean([f.by_deal for f in figures if f.by_deal is not None], axis=0))


def _paired_margin(gaps: Floats, measured: Measurements) -> float:
    if measured.exact:  # the deals bring no luck, but either win rate may be off by its bounds
        return 2 * max(float(np.ptp(row.interval)) for row in measured.results)
    low, high = intervals.mean_interval(gaps, -1, 1)
    return (high - low) / 2


def _mean_margin(figures: Iterable[_Figure]) -> float:
    return float(np.mean([np.ptp(figure.interval) for figure in figures])) / 2
