"""Findings as tables of text, the same for the terminal and the report."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from onze.core.options import Options
from onze_agents.evaluation.study import Findings

_OPPONENTS_PER_TABLE = 4  # of a pairwise table, so that it fits a terminal


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    name_columns: int  # on the left; the rest hold figures
    note: str = ""
    detail: bool = False  # the report folds it away


def game_in_words(findings: Findings) -> str:
    options = findings["options"]
    defaults = Options.parse({"num_players": options["num_players"]}).as_dict()
    unusual = [f"{k}={v}" for k, v in options.items() if v != defaults[k] and k != "episode"]
    words = [f"{options['num_players']}-player {options['episode']}", *unusual]
    return ", ".join([*words, f"seed {findings['seed']}"])


def result_tables(findings: Findings) -> Iterator[Table]:
    if "standings" in findings:
        yield _standings(findings)
        yield from _pairwise(findings)
    elif findings["results"]:
        yield from _results(findings)
        if findings["differences"]:
            yield _differences(findings)
    if findings.get("over_seeds"):
        yield _over_seeds(findings)


def cycles_in_words(findings: Findings) -> list[str]:
    return [
        f"Cycle: {' beats '.join([*cycle, cycle[0]])}. No single ranking describes these."
        for cycle in findings.get("cycles", [])
    ]


def exploitability_table(findings: Findings) -> Table:
    rows = [
        [
            row["policy"],
            row["kind"].replace("_", " "),
            f"{row['value']:.4f}"
            if row["kind"] == "exact"
            else _figure(row["value"], row["interval"], ".4f"),
        ]
        for row in findings["exploitability"]
    ]
    note = "What a best response gains, in return, averaged over seats. Perfect play has 0."
    if any(row["kind"] == "lower_bound" for row in findings["exploitability"]):
        note += " A lower bound is what one exploiter gained: the truth may lie above its interval."
    return Table("Exploitability", ["policy", "kind", "exploitability"], rows, 2, note)


def _figure(value: float, interval: Sequence[float], form: str, scale: float = 1) -> str:
    middle, low, high = (f"{number * scale:{form}}" for number in (value, *interval))
    return f"{middle} [{low}, {high}]"


def _percent(score: dict[str, Any]) -> str:
    return _figure(score["win_rate"], score["interval"], ".1f", 100)


def _return(score: dict[str, Any]) -> str:
    return _figure(score["mean_return"], score["return_interval"], "+z.3f")


def _even_share(findings: Findings) -> str:
    share = 100 / findings["options"]["num_players"]
    return f"Brackets hold 95% intervals over deals. An even share is {share:.3g}%."


def _results(findings: Findings) -> Iterator[Table]:
    overall, by_seat = [], []
    for result in findings["results"]:
        names = [result["policy"], ", ".join(result["opponents"])]
        overall.append([*names, f"{result['games']:,}", _percent(result), _return(result)])
        for seat, score in enumerate(result["by_seat"]):
            figures = [str(seat), f"{score['games']:,}", _percent(score), _return(score)]
            by_seat.append([*(["", ""] if seat else names), *figures])
    measures = ["games", "win rate %", "mean return"]
    yield Table("Overall", ["policy", "against", *measures], overall, 2, _even_share(findings))
    yield Table("By seat", ["policy", "against", "seat", *measures], by_seat, 2, detail=True)


def _differences(findings: Findings) -> Table:
    rows = [
        [
            row["policy"],
            row["other"],
            ", ".join(row.get("opponents", ["each other"])),
            _figure(row["difference"], row["interval"], "+z.1f", 100),
            "real" if row["real"] else "unclear",
        ]
        for row in findings["differences"]
    ]
    header = ["policy", "ahead of", "against", "by, in % points", "difference"]
    note = "From paired deals. These intervals are widened so that all hold together at 95%."
    return Table("Differences", header, rows, 3, note)


def _ranks(findings: Findings) -> dict[str, int]:
    return {row["policy"]: rank for rank, row in enumerate(findings["standings"], start=1)}


def _standings(findings: Findings) -> Table:
    ranks = _ranks(findings)
    rated = "rating" in findings["standings"][0]
    rows = []
    for row in findings["standings"]:
        name = row["policy"]
        behind = [d["other"] for d in findings["differences"] if d["policy"] == name and d["real"]]
        rating = [_figure(row["rating"], row["rating_interval"], "+z.0f")] if rated else []
        lead = _spans(sorted(ranks[other] for other in behind))
        rows.append([f"#{ranks[name]}", name, f"{row['games']:,}", _percent(row), *rating, lead])
    header = ["", "policy", "games", "win rate %", *["rating"] * rated, "clearly ahead of"]
    note = (
        f"{_even_share(findings)}\n"
        + "Ratings are Bradley-Terry, on the Elo scale. " * rated
        + "A clear lead in win rate is one that paired deals show to be real."
    )
    return Table("Standings", header, rows, 2, note)


def _spans(ranks: list[int]) -> str:
    """[2, 4, 5, 6] as "#2, #4-6"."""
    firsts = [rank for rank in ranks if rank - 1 not in ranks]
    lasts = [rank for rank in ranks if rank + 1 not in ranks]
    spans = (f"#{a}" if a == b else f"#{a}-{b}" for a, b in zip(firsts, lasts, strict=True))
    return ", ".join(spans) or "-"


def _pairwise(findings: Findings) -> Iterator[Table]:
    ranks = _ranks(findings)
    real = [{d["policy"], d["other"]} for d in findings["head_to_head"] if d["real"]]
    cells = {}
    for result in findings["results"]:
        pair = result["policy"], result["opponents"][0]
        cells[pair] = "*" * (set(pair) in real) + _percent(result)
    note = (
        f"{findings['results'][0]['games']:,} games a cell. * marks a real difference: "
        "from paired deals, allowing for the number of pairs."
    )
    for first in range(0, len(ranks), _OPPONENTS_PER_TABLE):
        opponents = list(ranks)[first : first + _OPPONENTS_PER_TABLE]
        yield Table(
            "" if first else "Win rate % of each row against a table of each column",
            ["", "policy", *(f"#{ranks[name]}" for name in opponents)],
            [[f"#{ranks[a]}", a, *(cells.get((a, b), "") for b in opponents)] for a in ranks],
            2,
            note if first + _OPPONENTS_PER_TABLE >= len(ranks) else "",
            detail=True,
        )


def _over_seeds(findings: Findings) -> Table:
    rows = []
    for row in findings["over_seeds"]:
        if row["measure"] == "win_rate":
            measure, form = f"win rate % against {', '.join(row['opponents'])}", (".1f", 100)
        else:
            measure = row["measure"].replace("_", ", ", 1).replace("_", " ")
            form = ("+z.0f" if measure == "rating" else ".4f", 1)
        runs = f"{row['runs'][0]} and {len(row['runs']) - 1} more"
        figure = _figure(row["mean"], row["interval"], *form)
        rows.append([runs, measure, ", ".join(map(str, row["seeds"])), figure])
    note = "95% intervals for the spread over training runs and for the luck of the deals."
    return Table("Over seeds", ["runs", "measure", "seeds", "mean"], rows, 2, note)
