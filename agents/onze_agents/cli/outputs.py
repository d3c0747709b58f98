"""Where the results of `onze evaluate` go in the terminal."""

import rich.box
import rich.console
import rich.table

from onze_agents.evaluation.study import Findings
from onze_agents.reporting.tables import Table, cycles_in_words, result_tables

_UNLIMITED_WIDTH = 10_000  # a figure cut to fit would mislead


def print_findings(findings: Findings) -> None:
    # Without markup, emoji codes and highlighting, a name is printed as it is.
    console = rich.console.Console(
        width=_UNLIMITED_WIDTH, markup=False, emoji=False, highlight=False
    )

    def show(table: Table) -> None:
        grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for column, heading in enumerate(table.header):
            grid.add_column(heading, justify="left" if column < table.name_columns else "right")
        for row in table.rows:
            grid.add_row(*row)
        console.print(f"\n{table.title}".rstrip(), style="bold")
        console.print(grid)
        if table.note:
            console.print(table.note, style="dim")

    for table in result_tables(findings):
        show(table)
    for line in cycles_in_words(findings):
        console.print(line)
