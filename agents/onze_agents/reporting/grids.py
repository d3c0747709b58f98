"""A comparison's figures in rows and columns of text, for the terminal and for HTML alike."""

from collections.abc import Iterator
from typing import NamedTuple

from onze_agents.comparison.curves import BUDGET, Curve
from onze_agents.evaluation.matches import Score
from onze_agents.evaluation.measurements import Measurements
from onze_agents.reporting.wording import (
    curve_in_words,
    even_share,
    figure,
    measure_in_words,
    method_in_words,
    percent,
)

_OPPONENTS_PER_GRID = 4  # of the pairwise results, so that they fit a terminal


class Grid(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    name_columns: int  # on the left; the rest hold figures
    note: str = ""
    is_detail: bool = False  # a page folds it away


def result_grids(measured: Measurements) -> Iterator[Grid]:
    """All but the exploitability, which the terminal tells in sentences."""
    if measured.standings:
        yield _standings(measured)
        yield from _pairwise(measured)
    elif measured.results:
        yield _overall(measured)
        yield _by_seat(measured)
        if measured.differences:
            yield _differences(measured)
    if measured.over_seeds:
        yield _over_seeds(measured)
    if measured.group_differences:
        yield _group_differences(measured)
    if measured.curves:
        yield _benchmark(measured)


def _benchmark(measured: Measurements) -> Grid:
    header = ["runs", "seeds", "decisions", "CPU seconds", "exploitability"]
    machines = dict.fromkeys(curve.machine for curve in measured.curves if curve.is_reference)
    note = (
        f"Each row is the last checkpoint within {BUDGET:,} decisions, and lower is better.\n"
        "Brackets hold 95% intervals over seeds. One seed has none.\n"
        f"The reference times are from {'; '.join(machines)}."
    )
    return Grid("The benchmark", header, list(map(_benchmark_row, measured.curves)), 1, note)


def _benchmark_row(curve: Curve) -> list[str]:
    opening, point = [curve_in_words(curve), str(len(curve.seeds))], curve.at_budget
    if point is None:
        return [*opening, "none so early", "", ""]
    seconds = "" if point.cpu_seconds is None else f"{point.cpu_seconds:,.0f}"
    score = f"{point.exploitability:.4f}"
    if len(curve.seeds) > 1:
        score = figure(point.exploitability, point.interval, ".4f")
    return [*opening, f"{point.decisions:,}", seconds, score]


def exploitability_grid(measured: Measurements) -> Grid:
    rows = []
    for name, result in measured.exploitability.items():
        gains = ", ".join(f"{gain:+z.4f}" for gain in result.by_seat)
        if round(result.by_seat_margin, 4):
            gains += f" [each ±{result.by_seat_margin:.4f}]"
        rows.append([name, result.method, result.figure, gains])
    notes = ["What a best response gains, in return, averaged over seats. Perfect play has 0."]
    results = measured.exploitability.values()
    if any(result.kind == "lower_bound" for result in results):
        notes.append("A lower bound holds at 95% confidence, and the truth may lie above it.")
    notes += dict.fromkeys(method_in_words(result) for result in results if result.reason)
    header = ["policy", "method", "exploitability", "gain in each seat"]
    return Grid("Exploitability", header, rows, 2, "\n".join(notes))


_SCORE_HEADER = ["games", "win rate %", "mean return"]


def _score_cells(score: Score) -> list[str]:
    mean_return = figure(score.mean_return, score.return_interval, "+z.3f")
    return [f"{score.games:,}", percent(score.win_rate, score.interval), mean_return]


def _intervals_note(measured: Measurements) -> str:
    share = 100 * even_share(measured)
    return f"Brackets hold 95% intervals over deals. An even share is {share:.3g}%."


def _overall(measured: Measurements) -> Grid:
    header = ["policy", "against", *_SCORE_HEADER]
    rows = [[row.policy, ", ".join(row.opponents), *_score_cells(row)] for row in measured.results]
    if any(result.invalid_replies for result in measured.results):
        header.append("invalid replies")
        for row, result in zip(rows, measured.results, strict=True):
            row.append(f"{result.invalid_replies:,}")
    return Grid("Overall", header, rows, 2, _intervals_note(measured))


def _by_seat(measured: Measurements) -> Grid:
    rows = []
    for result in measured.results:
        for seat, score in enumerate(result.by_seat):
            names = [result.policy, ", ".join(result.opponents)] if seat == 0 else ["", ""]
            rows.append([*names, str(seat), *_score_cells(score)])
    return Grid("By seat", ["policy", "against", "seat", *_SCORE_HEADER], rows, 2, is_detail=True)


def _differences(measured: Measurements) -> Grid:
    rows = [
        [
            row.policy,
            row.other,
            ", ".join(row.opponents) or "each other",
            figure(row.difference, row.interval, "+z.1f", 100),
            "real" if row.real else "unclear",
        ]
        for row in measured.differences
    ]
    header = ["policy", "ahead of", "against", "by, in % points", "difference"]
    note = "From paired deals. These intervals are widened so that all hold together at 95%."
    return Grid("Differences", header, rows, 3, note, is_detail=bool(measured.over_seeds))


def _ranks(measured: Measurements) -> dict[str, int]:
    return {row.policy: rank for rank, row in enumerate(measured.standings, start=1)}


def _standings(measured: Measurements) -> Grid:
    ranks = _ranks(measured)
    rows = []
    for standing in measured.standings:
        name = standing.policy
        row = [f"#{ranks[name]}", name, f"{standing.games:,}"]
        row.append(percent(standing.win_rate, standing.interval))
        if standing.rating is not None and standing.rating_interval:
            row.append(figure(standing.rating, standing.rating_interval, "+z.0f"))
        behind = [ranks[d.other] for d in measured.differences if d.policy == name and d.real]
        rows.append([*row, _spans(sorted(behind))])
    header = ["", "policy", "games", "win rate %"]
    note = f"{_intervals_note(measured)}\n"
    if measured.standings[0].rating is not None:
        header.append("rating")
        note += "Ratings are Bradley-Terry, on the Elo scale. "
    note += "A clear lead in win rate is one that paired deals show to be real."
    return Grid("Standings", [*header, "clearly ahead of"], rows, 2, note)


def _spans(ranks: list[int]) -> str:
    """[2, 4, 5, 6] as "#2, #4-6"."""
    firsts = [rank for rank in ranks if rank - 1 not in ranks]
    lasts = [rank for rank in ranks if rank + 1 not in ranks]
    spans = (f"#{a}" if a == b else f"#{a}-{b}" for a, b in zip(firsts, lasts, strict=True))
    return ", ".join(spans) or "-"


def _pairwise(measured: Measurements) -> Iterator[Grid]:
    ranks = _ranks(measured)
    real = {frozenset((duel.policy, duel.other)) for duel in measured.head_to_head if duel.real}
    cells = {}
    for result in measured.results:
        pair = result.policy, result.opponents[0]
        mark = "*" if frozenset(pair) in real else ""
        cells[pair] = mark + percent(result.win_rate, result.interval)
    note = (
        f"{measured.results[0].games:,} games a cell. * marks a real difference: "
        "from paired deals, allowing for the number of pairs."
    )
    for first in range(0, len(ranks), _OPPONENTS_PER_GRID):
        opponents = list(ranks)[first : first + _OPPONENTS_PER_GRID]
        is_last = first + _OPPONENTS_PER_GRID >= len(ranks)
        yield Grid(
            title="Win rate % of each row against each column" if first == 0 else "",
            header=["", "policy", *(f"#{ranks[name]}" for name in opponents)],
            rows=[[f"#{ranks[a]}", a, *(cells.get((a, b), "") for b in opponents)] for a in ranks],
            name_columns=2,
            note=note if is_last else "",
            is_detail=True,
        )


def _over_seeds(measured: Measurements) -> Grid:
    rows = []
    for row in measured.over_seeds:
        if row.measure == "win_rate":
            mean = percent(row.mean, row.interval)
        else:
            mean = figure(row.mean, row.interval, "+z.0f" if row.measure == "rating" else ".4f")
        seeds = ", ".join(map(str, row.seeds))
        rows.append([row.group, measure_in_words(row.measure, row.opponents), seeds, mean])
    members = {row.group: ", ".join(row.runs) for row in measured.over_seeds}
    notes = ["95% intervals for the spread over training runs and for the luck of the deals."]
    notes += [f"The runs of {group} are {runs}." for group, runs in members.items()]
    return Grid("Over seeds", ["group", "measure", "seeds", "mean"], rows, 2, "\n".join(notes))


def _group_differences(measured: Measurements) -> Grid:
    rows = []
    for row in measured.group_differences:
        if row.measure.startswith("exploitability"):
            gap = figure(row.difference, row.interval, "+z.4f")
        else:
            gap = figure(row.difference, row.interval, "+z.1f", 100)
        measure = measure_in_words(row.measure, row.opponents)
        rows.append([row.group, row.other, measure, gap, "real" if row.real else "unclear"])
    note = "Welch's test over seeds. These intervals are widened so that all hold together at 95%."
    if any(row.measure.endswith("lower_bound") for row in measured.group_differences):
        note += "\nAn exploiter that gains less does not prove a group less exploitable."
    header = ["group", "ahead of", "measure", "by", "difference"]
    return Grid("Differences between groups", header, rows, 3, note)
