"""A comparison's figures in rows and columns, for the terminal, a notebook and the report alike."""

import io
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

import rich.box
import rich.console
import rich.table
import rich.text

from onze.core.options import Options
from onze_agents.evaluation.exploitability import Exploitability
from onze_agents.evaluation.intervals import Interval, rounded_outwards
from onze_agents.evaluation.matches import Score
from onze_agents.reporting.measurements import BUDGET, Curve, Measurements, even_share, is_bounded
from onze_agents.reporting.verdict import verdict

SOLUTION_IN_WORDS = "the solver's near-equilibrium"
_OPPONENTS_PER_GRID = 4  # of the pairwise results, so that they fit a terminal
_UNLIMITED_WIDTH = 10_000  # a figure cut to fit would mislead
_LEAKS_TOLD = 3
# A rule under the header and no other lines, in ASCII so that any pipe takes it.
_RULED_HEADER = rich.box.Box("    \n    \n -- \n" + "    \n" * 5, ascii=True)


class Grid(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    name_columns: int  # on the left; the rest hold figures
    note: str = ""
    is_detail: bool = False  # a page folds it away


def as_text(measured: Measurements) -> str:
    opening = [game_in_words(measured)]
    for name, result in measured.exploitability.items():
        opening += _exploitability_lines(name, result)
    paragraphs = [
        "\n".join(opening),
        *map(_grid_text, _result_grids(measured)),
        "\n".join(_cycles_in_words(measured)),
        "\n".join(f"Warning: {warning}" for warning in measured.warnings),
    ]
    return "\n\n".join(filter(None, paragraphs))


def _exploitability_lines(name: str, result: Exploitability) -> list[str]:
    lines = [f"Exploitability of {name}: {result}"]
    if result.reason:
        lines.append(f"  {_method_in_words(result)}")
    if result.by_seat:
        lines.append(f"  Gain in each seat: {_gains(result)}")
    if result.card_shares:
        sampled = ", from a sample" if result.by_card_is_sampled else ""
        lines.append(f"  By card{sampled}: {largest_card_shares(result)}")
    for number, leak in enumerate(result.leaks[:_LEAKS_TOLD], start=1):
        lines.append(f"  Leak {number}: {leak}")
    return lines


def largest_card_shares(result: Exploitability) -> str:
    largest = result.card_shares[:_LEAKS_TOLD]
    return "; ".join(f"{part.share / result.value:.0%} from {part}" for part in largest)


def _gains(result: Exploitability) -> str:
    margin = f" [each +/-{result.by_seat_margin:.4f}]" if round(result.by_seat_margin, 4) else ""
    return ", ".join(f"{gain:+z.4f}" for gain in result.by_seat) + margin


def _grid_text(grid: Grid) -> str:
    layout = rich.table.Table(box=_RULED_HEADER, show_edge=False, pad_edge=False)
    for column, heading in enumerate(grid.header):
        layout.add_column(heading, justify="left" if column < grid.name_columns else "right")
    for row in grid.rows:
        layout.add_row(*map(rich.text.Text, row))  # so that no name is read as markup
    text = io.StringIO()
    console = rich.console.Console(
        file=text, width=_UNLIMITED_WIDTH, color_system=None, force_jupyter=False
    )
    console.print(layout)
    return "\n".join(filter(None, [grid.title, text.getvalue().rstrip(), grid.note]))


def for_notebook(measured: Measurements) -> str:
    """HTML that needs no extra and no style sheet."""
    parts = [f"<p><b>{escape(game_in_words(measured))}.</b> {escape(verdict(measured))}</p>"]
    parts += [f"<p><b>Warning:</b> {escape(warning)}</p>" for warning in measured.warnings]
    parts.append(results_html(measured))
    # Jupyter would read two dollar signs in a name as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def results_html(measured: Measurements) -> str:
    grids = list(_result_grids(measured))
    if measured.exploitability:
        grids.append(_exploitability_grid(measured))
    parts = [_grid_html(grid) for grid in grids if not grid.is_detail]
    parts += [f'<p class="warning">{escape(cycle)}</p>' for cycle in _cycles_in_words(measured)]
    if details := "".join(_grid_html(grid) for grid in grids if grid.is_detail):
        parts.append(f"<details><summary>Every matchup in detail</summary>{details}</details>")
    return "\n".join(parts)


def _grid_html(grid: Grid) -> str:
    title = f"<h3>{escape(grid.title)}</h3>" if grid.title else ""
    header = _row_html("th", grid.header, grid.name_columns)
    body = "\n".join(_row_html("td", row, grid.name_columns) for row in grid.rows)
    notes = "".join(f'<p class="note">{escape(line)}</p>' for line in grid.note.splitlines())
    table = f"<table><thead>{header}</thead><tbody>{body}</tbody></table>"
    return f'{title}<div class="scroll">{table}</div>{notes}'


def _row_html(tag: str, cells: list[str], name_columns: int) -> str:
    html = [f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in cells[:name_columns]]
    for cell in cells[name_columns:]:
        value, bracket, interval = escape(cell).partition(" [")
        html.append(f'<{tag} class="figure">{value}<small>{bracket}{interval}</small></{tag}>')
    return f"<tr>{''.join(html)}</tr>"


def _result_grids(measured: Measurements) -> Iterator[Grid]:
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
    rows = list(map(_benchmark_row, measured.curves))
    if measured.solution_exploitability is not None:
        rows.append([SOLUTION_IN_WORDS, "", "", "", f"{measured.solution_exploitability:.4f}"])
        note += "\nA low figure promises little against strangers, so report cross-play too."
    return Grid("The benchmark", header, rows, 1, note)


def _benchmark_row(curve: Curve) -> list[str]:
    opening, point = [curve_in_words(curve), str(len(curve.seeds))], curve.at_budget
    if point is None:
        return [*opening, "none so early", "", ""]
    seconds = "" if point.cpu_seconds is None else f"{point.cpu_seconds:,.0f}"
    score = f"{point.exploitability:.4f}"
    if len(curve.seeds) > 1:
        score = _figure(point.exploitability, point.interval, ".4f")
    return [*opening, f"{point.decisions:,}", seconds, score]


def _exploitability_grid(measured: Measurements) -> Grid:
    rows = [
        [name, result.method, result.figure, _gains(result)]
        for name, result in measured.exploitability.items()
    ]
    notes = ["What a best response gains, in return, averaged over seats. Perfect play has 0."]
    results = measured.exploitability.values()
    if any(result.kind == "lower_bound" for result in results):
        notes.append("A lower bound holds at 95% confidence, and the truth may lie above it.")
    notes += dict.fromkeys(_method_in_words(result) for result in results if result.reason)
    header = ["policy", "method", "exploitability", "gain in each seat"]
    return Grid("Exploitability", header, rows, 2, "\n".join(notes))


def _score_header(measured: Measurements) -> list[str]:
    return ([] if measured.exact else ["games"]) + ["win rate %", "mean return"]


def _score_cells(measured: Measurements, score: Score) -> list[str]:
    win_rate = _win_rate(measured, score.win_rate, score.interval)
    if measured.exact:
        return [win_rate, _proven(score.mean_return, score.return_interval, 5, "+z")]
    mean_return = _figure(score.mean_return, score.return_interval, "+z.3f")
    return [f"{score.games:,}", win_rate, mean_return]


def _intervals_note(measured: Measurements) -> str:
    note = f"Brackets hold 95% intervals over deals, from {measured.decisions:,} decisions in all."
    if is_bounded(measured):
        note = "No games were sampled. Brackets hold proven bounds where rare lines were left out."
    elif measured.exact:
        note = "These figures are exact."
    return f"{note} An even share is {100 * even_share(measured):.3g}%."


def _overall(measured: Measurements) -> Grid:
    header = ["policy", "against", *_score_header(measured)]
    rows = [
        [row.policy, ", ".join(row.opponents), *_score_cells(measured, row)]
        for row in measured.results
    ]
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
            rows.append([*names, str(seat), *_score_cells(measured, score)])
    header = ["policy", "against", "seat", *_score_header(measured)]
    return Grid("By seat", header, rows, 2, is_detail=True)


def _differences(measured: Measurements) -> Grid:
    rows = []
    for row in measured.differences:
        names = [row.policy, row.other, ", ".join(row.opponents) or "each other"]
        gap = _win_rate(measured, row.difference, row.interval, "+z")
        doubt = "none" if row.interval[0] == row.interval[1] else "unclear"
        rows.append([*names, gap, "real" if row.real else doubt])
    header = ["policy", "ahead of", "against", "by, in % points", "difference"]
    note = "From paired deals. These intervals are widened so that all hold together at 95%."
    note = "" if measured.exact else note
    return Grid("Differences", header, rows, 3, note, is_detail=bool(measured.over_seeds))


def _ranks(measured: Measurements) -> dict[str, int]:
    return {row.policy: rank for rank, row in enumerate(measured.standings, start=1)}


def _standings(measured: Measurements) -> Grid:
    ranks = _ranks(measured)
    rows = []
    for standing in measured.standings:
        name = standing.policy
        games = [] if measured.exact else [f"{standing.games:,}"]
        row = [f"#{ranks[name]}", name, *games]
        row.append(_win_rate(measured, standing.win_rate, standing.interval))
        if standing.rating is not None and standing.rating_interval:
            row.append(_figure(standing.rating, standing.rating_interval, "+z.0f"))
        elif standing.rating is not None:
            row.append(f"{standing.rating:+z.0f}")
        behind = [ranks[d.other] for d in measured.differences if d.policy == name and d.real]
        rows.append([*row, _spans(sorted(behind))])
    header, notes = ["", "policy", *_score_header(measured)[:-1]], []
    if measured.standings[0].rating is not None:
        header.append("rating")
        notes.append("Ratings are Bradley-Terry, on the Elo scale.")
    if not measured.exact:
        notes.append("A clear lead in win rate is one that paired deals show to be real.")
    note = f"{_intervals_note(measured)}\n{' '.join(notes)}".strip()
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
        cells[pair] = mark + _win_rate(measured, result.win_rate, result.interval)
    note = (
        f"{measured.results[0].games:,} games a cell. * marks a real difference: "
        "from paired deals, allowing for the number of pairs."
    )
    if measured.exact:
        note = "* marks a proven difference between a cell and that of the opposite pairing."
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
            mean = _figure(row.mean, row.interval, ".1f", 100)
        else:
            mean = _figure(row.mean, row.interval, "+z.0f" if row.measure == "rating" else ".4f")
        seeds = ", ".join(map(str, row.seeds))
        rows.append([row.group, _measure_in_words(row.measure, row.opponents), seeds, mean])
    members = {row.group: ", ".join(row.runs) for row in measured.over_seeds}
    luck = " and for the luck of the deals" if _has_luck(measured) else ""
    notes = [f"95% intervals for the spread over training runs{luck}."]
    notes += [f"The runs of {group} are {runs}." for group, runs in members.items()]
    return Grid("Over seeds", ["group", "measure", "seeds", "mean"], rows, 2, "\n".join(notes))


def _group_differences(measured: Measurements) -> Grid:
    rows = []
    for row in measured.group_differences:
        if row.measure.startswith("exploitability"):
            gap = _figure(row.difference, row.interval, "+z.4f")
        else:
            gap = _figure(row.difference, row.interval, "+z.1f", 100)
        measure = _measure_in_words(row.measure, row.opponents)
        rows.append([row.group, row.other, measure, gap, "real" if row.real else "unclear"])
    note = "Welch's test over seeds. These intervals are widened so that all hold together at 95%."
    if any(row.measure.endswith("lower_bound") for row in measured.group_differences):
        note += "\nAn exploiter that gains less does not prove a group less exploitable."
    header = ["group", "ahead of", "measure", "by", "difference"]
    return Grid("Differences between groups", header, rows, 3, note)


def _figure(value: float, interval: Sequence[float], form: str, scale: float = 1) -> str:
    """A value with its interval, as in "52.8 [51.8, 53.8]"."""
    middle, low, high = (f"{number * scale:{form}}" for number in (value, *interval))
    return f"{middle} [{low}, {high}]"


def _proven(value: float, bounds: Interval, places: int, sign: str = "") -> str:
    """An exact value, or one with its proven bounds."""
    form = f"{sign}.{places}f"
    if bounds[0] == bounds[1]:
        return f"{value:{form}}"
    return _figure(value, rounded_outwards(bounds, places), form)


def _win_rate(measured: Measurements, value: float, interval: Interval, sign: str = "") -> str:
    """In percent."""
    if measured.exact:
        return _proven(100 * value, (100 * interval[0], 100 * interval[1]), 3, sign)
    return _figure(value, interval, f"{sign}.1f", 100)


def game_in_words(measured: Measurements) -> str:
    options = dict(measured.options)
    defaults = Options.parse({"num_players": options["num_players"]}).as_dict()
    game = f"{options['num_players']}-player {options.pop('episode')}"
    unusual = [f"{name}={value}" for name, value in options.items() if value != defaults[name]]
    seed = [f"seed {measured.seed}"] if _has_luck(measured) else []
    return ", ".join([game, *unusual, *seed])


def _has_luck(measured: Measurements) -> bool:
    """Whether the seed may have had a say in some figure."""
    return not measured.exact or bool(measured.exploitability)


def _cycles_in_words(measured: Measurements) -> list[str]:
    return [
        f"Cycle: {' beats '.join([*cycle, cycle[0]])}. No single ranking describes these."
        for cycle in measured.cycles
    ]


def curve_in_words(curve: Curve) -> str:
    return f"{curve.name} (reference)" if curve.is_reference else curve.name


def _method_in_words(result: Exploitability) -> str:
    return f"Method: {result.method}, because {result.reason}."


def _measure_in_words(measure: str, opponents: Sequence[str]) -> str:
    """One of the measures of a summary over seeds."""
    return {
        "win_rate": f"win rate % against {', '.join(opponents)}",
        "head_to_head": "win rate % against each other",
        "exploitability_exact": "exploitability, exact",
        "exploitability_estimate": "exploitability, estimated",
        "exploitability_lower_bound": "an exploiter's gain",  # its mean is no bound
    }.get(measure, measure)
