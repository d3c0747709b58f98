"""One self-contained HTML page: no scripts, and nothing fetched."""

import base64
import importlib.metadata
import importlib.resources
import json
import platform
from collections.abc import Mapping, Sequence
from typing import Any

from onze.core.errors import require
from onze_agents.evaluation.study import Findings
from onze_agents.reporting import charts
from onze_agents.reporting import tables as summary
from onze_agents.reporting.history import History, read_history

__all__ = ["page", "read_history"]

jinja2 = require("jinja2", "plot")


def page(findings: Findings, histories: Sequence[History]) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["image"] = _data_address
    environment.filters["settings"] = _in_words
    template = importlib.resources.files(__package__).joinpath("page.html").read_text("utf-8")
    tables = list(summary.result_tables(findings))
    if "exploitability" in findings:
        tables.append(summary.exploitability_table(findings))
    versions = {name: importlib.metadata.version(name) for name in ("numpy", "numba")}
    with charts.house_style():
        html: str = environment.from_string(template).render(
            findings=findings,
            game=summary.game_in_words(findings),
            tables=tables,
            cycles=summary.cycles_in_words(findings),
            histories=histories,
            versions={"onze": findings["onze"], "python": platform.python_version()} | versions,
            charts=charts,
        )
    # A file's name need not be valid Unicode.
    return html.encode(errors="backslashreplace").decode()


def _data_address(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def _in_words(settings: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(key, v if isinstance(v, str) else json.dumps(v)) for key, v in settings.items()]
