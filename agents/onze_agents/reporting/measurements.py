"""The figures of a comparison, as typed rows. Their fields are the keys of the JSON.

A field that has a default is left out of the JSON while it holds that default.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

from onze.core.options import GameOptions
from onze_agents.evaluation.exploitability import Exploitability
from onze_agents.evaluation.intervals import Interval
from onze_agents.evaluation.matches import Result

Mode: TypeAlias = Literal["against", "tournament", "table"]

BUDGET = 10_000_000  # of the benchmark, in decisions
_ROWS_ABOUT_POLICIES = (
    "results",
    "differences",
    "standings",
    "head_to_head",
    "styles",
    "over_seeds",
    "group_differences",
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class MatchupResult(Result):
    """A `Result` that says who played.

    Its `games`, `win_rate`, `interval`, `mean_return`, `return_interval` and `kind` are as in
    `Score`, and its `by_seat`, `by_deal`, `warnings`, `invalid_replies` and `decisions` as in
    `Result`. Results that come from the same games have the same `decisions`.

    Attributes:
        policy: The name of the policy whose result this is.
        opponents: The one opponent that filled the other seats or, at a mixed table, all of them.
    """

    policy: str
    opponents: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Difference:
    """How much more often one policy won than another, on the same deals.

    Attributes:
        policy: The one that won more often.
        other: The one that won less often.
        difference: The gap between their win rates. It is never negative.
        interval: The gap's interval, widened so that all those in one list hold together at 95%.
            With `exact`, it holds proven bounds.
        real: Whether the interval lies above 0, so that luck does not explain the gap.
        opponents: Whom both played against. It is empty in a tournament and at a mixed table.
        warnings: What may make the figures of these policies wrong.
    """

    policy: str
    other: str
    difference: float
    interval: Interval
    real: bool
    opponents: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Standing:
    """A policy's place in a tournament.

    Attributes:
        policy: Its name.
        games: How many games it played against all the others.
        win_rate: Its mean win rate against them.
        interval: The 95% interval of that win rate, or with `exact` its proven bounds.
        rating: Its Bradley-Terry strength on the Elo scale. None with more than two players.
        rating_interval: The 95% interval of that rating. None with `exact`, where it has no luck.
        warnings: What may make this policy's figures wrong.
    """

    policy: str
    games: int
    win_rate: float
    interval: Interval
    rating: float | None = None
    rating_interval: Interval | None = None
    warnings: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class WinRate:
    """A win rate alone.

    Attributes:
        win_rate: The share of the games that were won.
        interval: Its 95% interval.
    """

    win_rate: float
    interval: Interval


@dataclasses.dataclass(frozen=True)
class Style:
    """How a policy played, over all its games in a comparison.

    Attributes:
        policy: Its name.
        kept: `kept[a - 1][b - 1]` counts the turns on which it kept card a and played card b.
        endings: How many of its rounds ended in each way, such as "put out by a 5".
        by_seat: Its win rate in each seat.
        warnings: What may make this policy's figures wrong.
    """

    policy: str
    kept: list[list[int]]
    endings: dict[str, int]
    by_seat: tuple[WinRate, ...]
    warnings: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class SeedSummary:
    """The mean of one figure over a group of runs that differ only in their seed.

    Attributes:
        group: The group's name: its algorithm, and the settings that set it apart.
        runs: The names of its runs.
        seeds: Their seeds.
        measure: "win_rate", "rating", or "exploitability_" and the kind of that figure.
        opponents: Whom a win rate is against. It is empty for the other measures.
        mean: The mean over the runs.
        interval: Its 95% interval, which allows for the seeds and for the luck of the deals.
        warnings: The warnings of these runs and opponents.
    """

    group: str
    runs: tuple[str, ...]
    seeds: tuple[int | None, ...]
    measure: str
    opponents: tuple[str, ...]
    mean: float
    interval: Interval
    warnings: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class GroupDifference:
    """How much better one group of runs is than another, by one measure.

    Attributes:
        group: The group that is ahead: it wins more often, or less is gained against it. With
            lower bounds, that does not prove it less exploitable.
        other: The other group.
        measure: "win_rate", "head_to_head", or "exploitability_" and the kind of that figure.
        opponents: Whom a win rate is against. It is empty for the other measures.
        difference: The gap between the groups' means. It is never negative.
        interval: The gap's interval, widened so that all those in the list hold together at 95%.
        real: Whether the interval lies above 0, so that neither seeds nor deals explain the gap.
        warnings: What may make the figures of these runs wrong.
    """

    group: str
    other: str
    measure: str
    opponents: tuple[str, ...]
    difference: float
    interval: Interval
    real: bool
    warnings: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class CurvePoint:
    """The same checkpoint of every seed.

    Attributes:
        decisions: How many moves the engine had played for training, on average.
        most_decisions: The largest such count of any seed, which the budget applies to.
        cpu_seconds: The processor time of that training on average, or None if it was not logged.
        exploitability: The mean of the seeds' exact exploitability.
        interval: A 95% interval for that mean over seeds. For one run it holds the proven bounds,
            and says nothing about another seed.
        by_seed: Each seed's own exploitability.
    """

    decisions: int
    most_decisions: int
    cpu_seconds: float | None
    exploitability: float
    interval: Interval
    by_seed: tuple[float, ...]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Curve:
    """How the exact exploitability of one run, or of a group of seeds, fell as it trained.

    Attributes:
        name: The run, the group or the reference algorithm.
        seeds: The seeds, in the order of each point's `by_seed`.
        points: A `CurvePoint` for each checkpoint after the start, oldest first.
        is_reference: Whether it comes with Onze.
        command: For a reference curve, the command that trained each seed.
        machine: For a reference curve, the processor that its times are from.
        warnings: Empty, since a curve that would mislead is refused.
    """

    name: str
    seeds: tuple[int | None, ...]
    points: tuple[CurvePoint, ...]
    is_reference: bool = False
    command: str = ""
    machine: str = ""
    warnings: tuple[str, ...] = ()

    @property
    def at_budget(self) -> CurvePoint | None:
        """The benchmark's figure: the last point within ten million decisions, if there is one."""
        within = [point for point in self.points if point.most_decisions <= BUDGET]
        return within[-1] if within else None


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Measurements:
    """Every figure of a comparison. `Findings` describes the fields, and prints and saves them."""

    mode: Mode
    policies: tuple[str, ...]
    options: GameOptions
    seed: int
    exact: bool = False
    decisions: int = 0
    command: str = ""
    results: tuple[MatchupResult, ...] = ()
    differences: tuple[Difference, ...] = ()
    standings: tuple[Standing, ...] = ()
    head_to_head: tuple[Difference, ...] = ()
    cycles: tuple[tuple[str, ...], ...] = ()
    styles: tuple[Style, ...] = ()
    exploitability: Mapping[str, Exploitability] = dataclasses.field(default_factory=dict)
    over_seeds: tuple[SeedSummary, ...] = ()
    group_differences: tuple[GroupDifference, ...] = ()
    curves: tuple[Curve, ...] = ()
    solution_exploitability: float | None = None
    warnings: tuple[str, ...] = ()


def is_bounded(measured: Measurements) -> bool:
    """Whether `exact` left rare lines out of some win rate."""
    return any(result.kind == "bounded" for result in measured.results)


def even_share(measured: Measurements) -> float:
    return 1 / measured.options["num_players"]


def with_warnings(measured: Measurements, by_policy: Mapping[str, Sequence[str]]) -> Measurements:
    """Give each row the warnings of the policies that it names, and the whole all of them."""
    runs = {summary.group: summary.runs for summary in measured.over_seeds}

    def warned(row: Any) -> Any:
        fields = vars(row)
        if "group" in fields:
            names = [*runs[row.group], *runs.get(fields.get("other", ""), ())]
        else:
            names = [row.policy, fields.get("other", row.policy)]
        named = dict.fromkeys([*names, *fields.get("opponents", ())])
        texts = tuple(text for name in named for text in by_policy[name])
        return dataclasses.replace(row, warnings=texts)

    sections: dict[str, Any] = {
        name: tuple(map(warned, getattr(measured, name))) for name in _ROWS_ABOUT_POLICIES
    }
    every = dict.fromkeys(text for texts in by_policy.values() for text in texts)
    return dataclasses.replace(measured, warnings=(*every, *measured.warnings), **sections)
