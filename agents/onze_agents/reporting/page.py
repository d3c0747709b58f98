"""The report: one self-contained HTML page, which fetches nothing."""

import importlib.metadata
import json
import platform
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

import onze
from onze.core.errors import require
from onze.core.options import Options
from onze.core.policy import Policy
from onze.engine.actions import CARD_OF
from onze.rendering.scene import moments, table_text
from onze_agents.evaluation.exploitability import Exploitability, Leak
from onze_agents.evaluation.exploitability.result import noted_record
from onze_agents.interactive import pages
from onze_agents.interactive.decisions import Adviser
from onze_agents.interactive.viewer import describe_game
from onze_agents.reporting import charts
from onze_agents.reporting.history import History, curves_by_name
from onze_agents.reporting.measurements import Measurements, Style, even_share
from onze_agents.reporting.tables import game_in_words, largest_card_shares, results_html
from onze_agents.reporting.verdict import verdict

jinja2 = require("jinja2", "plot")

_LEAKS_SHOWN = 5  # for each policy


class _LeakView(NamedTuple):
    leak: Leak
    drawing: str  # JSON, for report.js
    table: str  # shown where no script may run
    story: str
    share: str
    record: bytes  # JSON


def page(
    measured: Measurements, histories: Sequence[History], policies: Mapping[str, Policy]
) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"address": pages.data_address, "setting": _setting_in_words}
    templates.filters["largest_card_shares"] = largest_card_shares
    leaks: dict[str, list[_LeakView]] = {}
    games: dict[int, pages.Json] = {}  # of the viewer
    for name, result in measured.exploitability.items():
        if not result.leaks:
            continue
        adviser = Adviser(policies[name], Options.parse(measured.options), name)
        for leak in result.leaks[:_LEAKS_SHOWN]:
            number = len(games) + 1
            games[number], view = _describe_leak(leak, adviser, result, number)
            leaks.setdefault(name, []).append(view)
    groups = {summary.group: summary.runs for summary in measured.over_seeds}
    versions = {"onze": onze.__version__, "python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in ("numpy", "numba")}
    scripts = pages.scripts("report", ["dom", "table"]) if games else ""
    with charts.house_style():
        html: str = templates.get_template("page.html").render(
            measured=measured,
            game=game_in_words(measured),
            verdict=verdict(measured),
            results=results_html(measured),
            curves=curves_by_name(histories, groups),
            even=even_share(measured),
            leaks=leaks,
            viewer=games and pages.in_a_frame(pages.archive_page(games, "all"), "84vh"),
            assets=pages.styles("report") + scripts,
            splits={name: gain for name, gain in measured.exploitability.items() if gain.by_card},
            styles=_best_first(measured),
            histories=histories,
            versions=versions,
            charts=charts,
        )
    # A run's settings need not be valid Unicode.
    return html.encode(errors="backslashreplace").decode()


def _describe_leak(
    leak: Leak, adviser: Adviser, result: Exploitability, number: int
) -> tuple[pages.Json, _LeakView]:
    """As a game of the viewer that its own seat sees, and as a part of the report."""
    record = noted_record(leak, adviser.name)
    game, moment = describe_game(record, leak.seat, adviser), moments(record)[-1]
    for move in game["steps"][-1]["decision"]["moves"]:
        move["tags"] += ["better"] * (move["action"] == leak.better_move)
    game["by_player"] = []  # the report is the list
    drawing = {
        "number": number,
        "game": {key: game[key] for key in ("cards", "players")},
        "scene": game["views"][leak.seat][-1]["scene"],
        "seat": leak.seat,
        "marked": {"made": int(CARD_OF[leak.move]), "better": int(CARD_OF[leak.better_move])},
    }
    return game, _LeakView(
        leak=leak,
        drawing=json.dumps(drawing),
        table=table_text(moment.bare_scene(leak.seat)),
        story=" ".join(sentence.text for sentence in moment.round_story(leak.seat)),
        share=_share_in_words(leak.share, result),
        record=json.dumps(record).encode(),
    )


def _share_in_words(share: float, result: Exploitability) -> str:
    amount = _two_digits(share)
    if 0 < share <= result.value:
        amount += f" ({_two_digits(100 * share / result.value)}%)"
    if result.kind == "exact":
        return f"This one decision makes up {amount} of the exploitability."
    return f"In the sample, this one decision made up {amount} of the responder's gain."


def _two_digits(number: float) -> str:
    return np.format_float_positional(number, precision=2, fractional=False, trim="-")


def _best_first(measured: Measurements) -> list[Style]:
    """In a tournament. Otherwise the measured policies come before their opponents already."""
    ranks = {standing.policy: rank for rank, standing in enumerate(measured.standings)}
    return sorted(measured.styles, key=lambda style: ranks.get(style.policy, 0))


def _setting_in_words(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
