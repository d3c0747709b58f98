"""The report's charts, each as SVG."""

import contextlib
import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from onze.core.errors import require
from onze.core.words import printable
from onze.engine.state import VALUES, Floats
from onze_agents.reporting.history import Curves, Panel
from onze_agents.reporting.measurements import BUDGET, Curve, Measurements, Style, even_share
from onze_agents.reporting.tables import SOLUTION_IN_WORDS, curve_in_words

matplotlib = require("matplotlib", "plot")
figures = require("matplotlib.figure", "plot")
styles = require("matplotlib.style", "plot")
ticker = require("matplotlib.ticker", "plot")

_WIDTH = 9.6  # inches, for a chart as wide as the page
_INK, _GREY, _FAINT = "#1f2933", "#9aa5b1", "#d9dee4"
_BLUE, _ORANGE = "#2166ac", "#c8622a"
_LINES = (_BLUE, _ORANGE, "#2a9470", "#8b5fb0", "#b8941f", "#c2497c", "#4aa3c7", "#6b7280")
_ORANGE_TO_BLUE = matplotlib.colors.LinearSegmentedColormap.from_list(
    "orange to blue", [_ORANGE, "#f5f5f2", _BLUE]
).with_extremes(bad="white")
_LONGEST_NAME = 32
_LEGEND_LINE = 44  # letters
_LOWEST_SHOWN = 1e-4  # exploitability, on a logarithmic axis
_MOST_CELLS_LABELLED = 16  # along a side of the heat map
_EXPLOITABILITY_TITLES = {
    "exact": "Exploitability, exact",
    "estimate": "Exploitability, estimated",
    "lower_bound": "Exploitability is at least",
}
_STYLE = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica Neue", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9.5,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.axisbelow": True,
    "axes.prop_cycle": matplotlib.cycler(color=_LINES),
    "grid.color": _FAINT,
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "figure.constrained_layout.wspace": 0.05,
    "figure.constrained_layout.hspace": 0.08,
    "text.parse_math": False,  # a name with two dollar signs stays a name
    "svg.fonttype": "none",  # the browser draws the letters, so any alphabet shows
    "svg.hashsalt": "onze",  # the same findings give the same bytes
} | dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], _INK)


@contextlib.contextmanager
def house_style() -> Iterator[None]:
    with styles.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # missing here, not in the browser
        yield


def heat_map(measured: Measurements) -> bytes:
    """A tournament's win rates, with the policies in the order of the standings."""
    cells = {(row.policy, *row.opponents): row.win_rate for row in measured.results}
    names = [standing.policy for standing in measured.standings]
    rates = 100 * np.array([[cells.get((a, b), np.nan) for b in names] for a in names])
    even = 100 * even_share(measured)
    reach = max(np.nanmax(np.abs(rates - even)), 5)

    figure, [axes] = _figure(min(0.7 + 0.34 * len(names), 12))
    form = ".1f" if len(names) <= _MOST_CELLS_LABELLED else ""
    _cells(axes, rates, even - reach, even + reach, form)
    ranks = [f"#{rank}" for rank in range(1, len(names) + 1)]
    labels = [f"{_short(name)}  {rank}" for name, rank in zip(names, ranks, strict=True)]
    places = np.arange(len(names)) + 0.5
    axes.set_yticks(places, labels)
    axes.set_xticks(places, ranks, rotation=90 if len(names) > 24 else 0)
    axes.set_xlabel("against")
    return _svg(figure)


def learning_curves(curves: Mapping[str, Curves], even: float) -> bytes:
    """A panel for each thing that was logged, and a colour for each run or group of seeds."""
    panels = list(dict.fromkeys(panel for logged in curves.values() for panel in logged))
    across = 2 if len(panels) == 4 else min(len(panels), 3)
    down = math.ceil(len(panels) / across)
    figure, grid = _figure(2.7 * down + 0.25 * math.ceil(len(curves) / 3), down, across)
    lines = {}
    for axes, panel in zip(grid, panels, strict=False):
        for number, (name, logged) in enumerate(curves.items()):
            if panel in logged:
                lines[name] = _curve(axes, logged[panel], number, 100 if panel.is_win_rate else 1)
        _label_panel(axes, panel, even)
    for axes in grid[len(panels) :]:
        axes.remove()
    _legend(figure, list(lines.values()), list(lines))
    return _svg(figure)


def benchmark_curves(curves: Sequence[Curve], solution: float | None) -> bytes:
    """Exact exploitability by decisions and by processor time. Reference curves are dashed."""
    figure, panels = _figure(3.7 + 0.25 * math.ceil(len(curves) / 3), across=2, sharey=True)
    lines = []
    # The references come first, so that they keep their colours and lie underneath.
    curves = sorted(curves, key=lambda curve: not curve.is_reference)
    for number, curve in enumerate(curves):
        colour = _LINES[number % len(_LINES)]
        lines.append(_benchmark_curve(panels[0], curve, "decisions", colour))
        _benchmark_curve(panels[1], curve, "cpu_seconds", colour)
    values = [point.exploitability for curve in curves for point in curve.points]
    names = list(map(curve_in_words, curves))
    if solution is not None:
        levels = [axes.axhline(solution, color=_INK, linestyle=":", lw=1.2) for axes in panels]
        lines.append(levels[0])
        names.append(SOLUTION_IN_WORDS)
        values.append(solution)
    for axes, label in zip(panels, ["decisions", "processor seconds"], strict=True):
        axes.set(xscale="log", yscale="log", xlabel=label)
        axes.set_ylim(max(min(values) / 1.6, _LOWEST_SHOWN), max(values) * 1.6)
        for axis, form in [(axes.xaxis, ticker.EngFormatter(sep="")), (axes.yaxis, "{x:g}")]:
            low, high = axis.get_view_interval()
            leading_digits = (1, 2, 5) if high > 10 * low else (1, 2, 3, 5, 7)
            axis.set_major_locator(ticker.LogLocator(subs=leading_digits))
            axis.set_major_formatter(form)
            axis.set_minor_formatter(ticker.NullFormatter())
        axes.grid(axis="y")
    panels[0].axvline(BUDGET, color=_GREY, linewidth=0.8)
    panels[0].set_title(_EXPLOITABILITY_TITLES["exact"])
    _legend(figure, lines, names)
    return _svg(figure)


def _benchmark_curve(axes: Any, curve: Curve, cost: str, colour: str) -> Any:
    rows = [[getattr(p, cost), p.exploitability, *p.interval] for p in curve.points]
    costs, values, lows, highs = np.array(rows, np.float64).T  # a time of None is not drawn
    look = {"linestyle": "--", "linewidth": 1.2} if curve.is_reference else {"linewidth": 2.2}
    axes.fill_between(costs, lows, highs, color=colour, alpha=0.15, linewidth=0)
    [line] = axes.plot(costs, values, color=colour, marker="o", markersize=3, **look)
    return line


def _legend(figure: Any, lines: Sequence[Any], names: Sequence[str]) -> None:
    # Wrapped, since the names of groups may differ anywhere.
    labels = [textwrap.fill(_short(name, 4 * _LEGEND_LINE), _LEGEND_LINE) for name in names]
    figure.legend(lines, labels, loc="outside lower center", ncols=3)


def _curve(axes: Any, curve: Floats, number: int, scale: float) -> Any:
    steps = curve[:, 0]
    values, lows, highs = scale * curve[:, 1:].T
    lap, place = divmod(number, len(_LINES))
    colour, dashes = _LINES[place], "--" if lap % 2 else "-"
    axes.fill_between(steps, lows, highs, color=colour, alpha=0.18, linewidth=0)
    [line] = axes.plot(steps, values, dashes, color=colour, marker="o", markersize=2.5)
    return line


def _label_panel(axes: Any, panel: Panel, even: float) -> None:
    if panel.is_win_rate:
        axes.axhline(100 * even, color=_GREY, linewidth=0.8, linestyle="--")
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, 0), min(top, 100))
        axes.set_title(f"Win rate % against {_short(panel.label)}")
    else:
        axes.set_ylim(bottom=0)
        axes.set_title(_EXPLOITABILITY_TITLES.get(panel.label, "Exploitability"))
    axes.set(xlabel="training steps", xlim=(0, None))
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    axes.grid(axis="y")


def playing_style(style: Style) -> bytes:
    figure, (cards, endings) = _figure(3.3, across=2, width_ratios=[1.7, 1])
    _cards_kept(cards, np.array(style.kept))
    _endings(endings, style.endings)
    return _svg(figure)


def _cards_kept(axes: Any, kept: Floats) -> None:
    held = kept + kept.T
    shares = np.divide(100 * kept, held, out=np.full(kept.shape, np.nan), where=held > 0)
    np.fill_diagonal(shares, np.nan)  # two alike leave no choice
    _cells(axes, shares, 0, 100, ".0f", size=8)
    places = np.arange(VALUES) + 0.5
    cards = [str(card) for card in range(1, VALUES + 1)]
    axes.set_xticks(places, cards)
    axes.set_yticks(places, cards)
    axes.set(title="Card kept from each pair, % of turns", ylabel="keeps", xlabel="and plays")


def _endings(axes: Any, counts: Mapping[str, int]) -> None:
    rounds = sum(counts.values())
    colours = [_BLUE if ending.startswith("won") else _ORANGE for ending in counts]
    shares = [100 * count / rounds for count in counts.values()]
    axes.bar_label(axes.barh(list(counts), shares, 0.62, color=colours), fmt="%.1f", padding=3)
    axes.set(title="How its rounds end", xlabel=f"% of {rounds:,} rounds", xticks=[])
    axes.set_xlim(0, 1.25 * max(shares))
    axes.spines["bottom"].set_visible(False)
    axes.tick_params(length=0)
    axes.invert_yaxis()


def _cells(axes: Any, values: Floats, low: float, high: float, form: str, size: float = 9) -> None:
    """Coloured cells, with their values in `form` unless that is empty."""
    axes.pcolormesh(values, cmap=_ORANGE_TO_BLUE, vmin=low, vmax=high, edgecolors="white", lw=1)
    for (row, column), value in np.ndenumerate(values):
        if form and not np.isnan(value):
            is_dark = abs((value - low) / (high - low) - 0.5) > 0.38
            look = {"color": "white" if is_dark else _INK, "size": size, "in_layout": False}
            axes.text(column + 0.5, row + 0.54, f"{value:{form}}", ha="center", va="center", **look)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def _figure(height: float, down: int = 1, across: int = 1, **grid: Any) -> tuple[Any, list[Any]]:
    figure = figures.Figure(figsize=(_WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(down, across, squeeze=False, **grid).flat)


def _short(name: str, longest: int = _LONGEST_NAME) -> str:
    """Paths differ at their ends. The tables have each name whole."""
    name = printable(name)  # or the SVG is no XML
    return name if len(name) <= longest else "…" + name[1 - longest :]


def _svg(figure: Any) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="svg", transparent=True, metadata={"Date": None})
    return content.getvalue()
