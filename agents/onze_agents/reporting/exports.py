"""A comparison as JSON and as CSV. Later releases may add keys and columns, and change none."""

import csv
import dataclasses
import io
from collections.abc import Iterator, Sequence
from typing import Any, TypedDict, cast

import onze
from onze_agents.evaluation.games import named_warning
from onze_agents.evaluation.intervals import Interval
from onze_agents.reporting.history import History, curves_by_name
from onze_agents.reporting.measurements import Curve, CurvePoint, Measurements

VERSION = 1  # of the JSON
_NAMES_FIRST = ("group", "policy", "other", "opponents")
_OPTIONAL_COLUMNS = ("warnings", "kind", "steps", "decisions", "cpu_seconds")
_FORMULA_STARTS = ("=", "+", "-", "@")


def as_dict(measured: Measurements) -> dict[str, Any]:
    content = {
        "version": VERSION,
        "onze": onze.__version__,
        "command": measured.command,
        "options": dict(measured.options),
        "seed": measured.seed,
    }
    if measured.exact:
        content["exact"] = True
    if measured.results:
        content["decisions"] = measured.decisions
    sections = ["results", "differences"]
    if measured.mode == "tournament":
        sections += ["standings", "head_to_head", "cycles"]
    optional = ("styles", "over_seeds", "group_differences", "curves", "warnings")
    sections += [name for name in optional if getattr(measured, name)]
    content |= {name: _plain(getattr(measured, name)) for name in sections}
    if measured.solution_exploitability is not None:
        content["solution_exploitability"] = measured.solution_exploitability
    if measured.exploitability:
        content["exploitability"] = [
            {"policy": name} | result.as_dict() for name, result in measured.exploitability.items()
        ]
    return content


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(entry) for entry in value]
    if not dataclasses.is_dataclass(value):
        return value
    fields = sorted(dataclasses.fields(value), key=lambda field: field.name not in _NAMES_FIRST)
    return {
        field.name: _plain(getattr(value, field.name))
        for field in fields
        if field.name != "by_deal" and getattr(value, field.name) != field.default
    }


class FigureRow(TypedDict):
    """One figure, as a line of the CSV.

    Attributes:
        measure: What the figure is, such as "win_rate", "rating" or "exploitability_exact".
        policy: The policy, or the runs or the group, that it is about.
        other: In a difference, the one that is behind.
        against: The opponents, with commas between.
        seat: The seat, or None for all the seats.
        games: How many games lie behind it.
        value: The figure.
        low: The low end of its interval.
        high: The high end of its interval.
        real: In a difference, whether it is more than luck explains.
        warnings: What may make the figure wrong, with " | " between; or "".
        kind: For a win rate, a return or a difference that was not sampled, "exact" or "bounded".
            `low` and `high` are then proven bounds.
        steps: For a point of a curve that a run logged, how long it had trained.
        decisions: For a point of a benchmark's curve, the moves that the engine had played.
        cpu_seconds: For such a point, the processor time of the training.
    """

    measure: str
    policy: str
    other: str | None
    against: str
    seat: int | None
    games: int | None
    value: float
    low: float | None
    high: float | None
    real: bool | None
    warnings: str
    kind: str | None
    steps: int | None
    decisions: int | None
    cpu_seconds: float | None


def as_csv(rows: Sequence[FigureRow]) -> str:
    unused = {key for key in _OPTIONAL_COLUMNS if all(row.get(key) in (None, "") for row in rows)}
    columns = [name for name in FigureRow.__annotations__ if name not in unused]
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, extrasaction="ignore")
    writer.writeheader()
    writer.writerows({key: _as_text(cell) for key, cell in row.items()} for row in rows)
    return text.getvalue()


def _as_text(cell: object) -> object:
    """A spreadsheet would run a name that starts like a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell


def figure_rows(measured: Measurements, histories: Sequence[History]) -> Iterator[FigureRow]:
    for row in _matchup_rows(measured):
        if measured.exact and row["low"] is not None:
            row["games"], row["kind"] = None, "exact" if row["low"] == row["high"] else "bounded"
        yield row
    for name, gain in measured.exploitability.items():
        warnings = " | ".join(named_warning(name, text) for text in gain.warnings)
        measure = f"exploitability_{gain.kind}"
        yield _row(measure, gain, gain.value, gain.interval, policy=name, warnings=warnings)
    for summary in measured.over_seeds:
        measure, runs = f"{summary.measure}_over_seeds", ", ".join(summary.runs)
        yield _row(measure, summary, summary.mean, summary.interval, policy=runs)
    for gap in measured.group_differences:
        measure = f"{gap.measure}_group_difference"
        yield _row(measure, gap, gap.difference, gap.interval, policy=gap.group)
    yield from _curve_rows(measured, histories)


def _matchup_rows(measured: Measurements) -> Iterator[FigureRow]:
    for result in measured.results:
        for seat, score in [(None, result), *enumerate(result.by_seat)]:
            labels = {"seat": seat, "games": score.games}
            yield _row("win_rate", result, score.win_rate, score.interval, **labels)
            yield _row("mean_return", result, score.mean_return, score.return_interval, **labels)
        if result.invalid_replies:
            yield _row("invalid_replies", result, result.invalid_replies, None)
    for standing in measured.standings:
        yield _row("tournament_win_rate", standing, standing.win_rate, standing.interval)
        if standing.rating is not None:
            yield _row("rating", standing, standing.rating, standing.rating_interval)
    for difference in measured.differences:
        yield _row("difference", difference, difference.difference, difference.interval)
    for duel in measured.head_to_head:
        yield _row("head_to_head", duel, duel.difference, duel.interval)


def _curve_rows(measured: Measurements, histories: Sequence[History]) -> Iterator[FigureRow]:
    for curve in measured.curves:
        whose = "reference" if curve.is_reference else "exploitability"
        if point := curve.at_budget:
            yield _point_row(f"{whose}_at_budget", curve, point)
        yield from (_point_row(f"{whose}_curve", curve, point) for point in curve.points)
    if measured.solution_exploitability is not None:
        value = measured.solution_exploitability
        yield _row("solution_exploitability", None, value, None, policy="solution")
    groups = {summary.group: summary.runs for summary in measured.over_seeds}
    logged = {history.name: history.curves for history in histories}
    for name, curves in (logged | curves_by_name(histories, groups)).items():
        for panel, points in curves.items():
            measure, labels = f"logged_exploitability_{panel.label}", {"policy": name}
            if panel.is_win_rate:
                measure, labels["against"] = "logged_win_rate", panel.label
            for steps, value, low, high in points.tolist():
                yield _row(measure, None, value, (low, high), steps=round(steps), **labels)


def _point_row(measure: str, curve: Curve, point: CurvePoint) -> FigureRow:
    costs = {"decisions": point.decisions, "cpu_seconds": point.cpu_seconds}
    return _row(measure, curve, point.exploitability, point.interval, policy=curve.name, **costs)


def _row(
    measure: str, source: object, value: float, interval: Interval | None, **labels: object
) -> FigureRow:
    """The labels that are not given come from the source's fields of the same names."""
    row = dict.fromkeys(FigureRow.__annotations__)
    row |= {name: getattr(source, name, None) for name in ("policy", "other", "games", "real")}
    row["against"] = ", ".join(getattr(source, "opponents", ()))
    row["warnings"] = " | ".join(getattr(source, "warnings", ()))
    row["low"], row["high"] = interval or (None, None)
    return cast(FigureRow, row | {"measure": measure, "value": value} | labels)
