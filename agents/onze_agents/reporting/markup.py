"""Grids as HTML. A notebook shows them, so they need no extra and no style sheet."""

from html import escape

from onze_agents.evaluation.measurements import Measurements
from onze_agents.reporting.grids import Grid, exploitability_grid, result_grids
from onze_agents.reporting.verdict import verdict
from onze_agents.reporting.wording import cycles_in_words, game_in_words


def for_notebook(measured: Measurements) -> str:
    parts = [f"<p><b>{escape(game_in_words(measured))}.</b> {escape(verdict(measured))}</p>"]
    parts += [f"<p><b>Warning:</b> {escape(warning)}</p>" for warning in measured.warnings]
    parts.append(results_html(measured))
    # Jupyter would read two dollar signs in a name as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def results_html(measured: Measurements) -> str:
    grids = list(result_grids(measured))
    if measured.exploitability:
        grids.append(exploitability_grid(measured))
    parts = [_grid_html(grid) for grid in grids if not grid.is_detail]
    parts += [f'<p class="warning">{escape(cycle)}</p>' for cycle in cycles_in_words(measured)]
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
