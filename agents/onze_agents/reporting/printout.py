"""A comparison as plain text."""

import io

import rich.box
import rich.console
import rich.table

from onze_agents.evaluation.exploitability import Exploitability
from onze_agents.evaluation.measurements import Measurements
from onze_agents.reporting.grids import Grid, result_grids
from onze_agents.reporting.wording import cycles_in_words, game_in_words, method_in_words

_UNLIMITED_WIDTH = 10_000  # a figure cut to fit would mislead
_LEAKS_TOLD = 3
# A rule under the header and no other lines, in ASCII so that any pipe takes it.
_RULED_HEADER = rich.box.Box("    \n    \n -- \n" + "    \n" * 5, ascii=True)


def as_text(measured: Measurements) -> str:
    opening = [game_in_words(measured)]
    for name, result in measured.exploitability.items():
        opening += _exploitability_lines(name, result)
    paragraphs = [
        "\n".join(opening),
        *map(_grid_text, result_grids(measured)),
        "\n".join(cycles_in_words(measured)),
        "\n".join(f"Warning: {warning}" for warning in measured.warnings),
    ]
    return "\n\n".join(filter(None, paragraphs))


def _exploitability_lines(name: str, result: Exploitability) -> list[str]:
    lines = [f"Exploitability of {name}: {result}"]
    if result.reason:
        lines.append(f"  {method_in_words(result)}")
    if result.by_seat:
        gains = ", ".join(f"{gain:+z.4f}" for gain in result.by_seat)
        margin = f" (each to within {result.by_seat_margin:.4f})"
        lines.append(
            f"  Gain in each seat: {gains}{margin if result.by_seat_margin > 5e-5 else ''}"
        )
    for number, leak in enumerate(result.leaks[:_LEAKS_TOLD], start=1):
        lines.append(f"  Leak {number}: {leak}")
    return lines


def _grid_text(grid: Grid) -> str:
    layout = rich.table.Table(box=_RULED_HEADER, show_edge=False, pad_edge=False)
    for column, heading in enumerate(grid.header):
        layout.add_column(heading, justify="left" if column < grid.name_columns else "right")
    for row in grid.rows:
        layout.add_row(*row)
    text = io.StringIO()
    # Without markup and emoji codes, a name is printed as it is.
    rich.console.Console(
        file=text,
        width=_UNLIMITED_WIDTH,
        color_system=None,
        force_jupyter=False,
        markup=False,
        emoji=False,
    ).print(layout)
    return "\n".join(filter(None, [grid.title, text.getvalue().rstrip(), grid.note]))
