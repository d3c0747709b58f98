"""Findings as CSV: one row for each figure."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import Any

from onze_agents.evaluation.study import Findings

COLUMNS = ("measure", "policy", "other", "against", "seat", "games", "value", "low", "high", "real")
_FORMULA_STARTS = ("=", "+", "-", "@")


def as_csv(findings: Findings) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS)
    writer.writeheader()
    writer.writerows({key: _as_text(cell) for key, cell in row.items()} for row in _rows(findings))
    return text.getvalue()


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a name that starts like a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell


def _rows(findings: Findings) -> Iterator[dict[str, Any]]:
    for result in findings["results"]:
        by_seat = [result | score | {"seat": seat} for seat, score in enumerate(result["by_seat"])]
        for part in [result, *by_seat]:
            yield _row("win_rate", part, part["win_rate"], part["interval"])
            yield _row("mean_return", part, part["mean_return"], part["return_interval"])
    for row in findings.get("standings", []):
        yield _row("tournament_win_rate", row, row["win_rate"], row["interval"])
        if "rating" in row:
            yield _row("rating", row, row["rating"], row["rating_interval"])
    for measure, key in (("difference", "differences"), ("head_to_head", "head_to_head")):
        for row in findings.get(key, []):
            yield _row(measure, row, row["difference"], row["interval"])
    for row in findings.get("exploitability", []):
        yield _row(f"exploitability_{row['kind']}", row, row["value"], row["interval"])
    for row in findings.get("over_seeds", []):
        runs = row | {"policy": ", ".join(row["runs"])}
        yield _row(f"{row['measure']}_over_seeds", runs, row["mean"], row["interval"])


def _row(measure: str, source: Findings, value: float, interval: Sequence[float]) -> dict[str, Any]:
    labels = {key: source.get(key) for key in ("policy", "other", "seat", "games", "real")}
    against = ", ".join(source.get("opponents", []))
    low, high = interval
    return labels | {
        "measure": measure,
        "against": against,
        "value": value,
        "low": low,
        "high": high,
    }
