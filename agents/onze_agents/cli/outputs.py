"""Where the results of `onze evaluate` go: tables to the terminal, and checks on output paths."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import rich.box
import rich.console
import rich.table

from onze.core.errors import OnzeError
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


def check_outputs(outputs: Mapping[str, Path], inputs: Iterable[Path]) -> None:
    """Refuse, before any work, a path that cannot be written or that would destroy something."""
    taken = {os.path.realpath(path): "an input of this evaluation" for path in inputs}
    for flag, path in outputs.items():
        target = Path(os.path.realpath(path))
        if path.is_dir() or (path.exists() and not path.is_file()):
            raise OnzeError(f"{flag} needs a file's name, and {path} is not a plain file")
        if str(target) in taken:
            raise OnzeError(f"{flag} would overwrite {path}, which is {taken[str(target)]}")
        taken[str(target)] = f"also the file of {flag}"
        try:
            tempfile.TemporaryFile(dir=next(filter(Path.exists, target.parents))).close()
        except OSError as error:
            raise OnzeError(f"{flag} cannot write {path}: {error.strerror}") from None
