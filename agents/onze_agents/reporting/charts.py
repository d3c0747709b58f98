"""The report's charts, each as SVG."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from onze.core.errors import require
from onze.engine.state import VALUES, Floats
from onze_agents.evaluation.study import Findings
from onze_agents.reporting.history import History

matplotlib = require("matplotlib", "plot")
figures = require("matplotlib.figure", "plot")
styles = require("matplotlib.style", "plot")
ticker = require("matplotlib.ticker", "plot")

_WIDTH = 9.6  # inches, for a chart as wide as the page
_INK, _FAINT, _BLUE, _ORANGE = "#1f2933", "#d9dee4", "#2166ac", "#c8622a"
_LINES = (_BLUE, _ORANGE, "#2a9470", "#8b5fb0", "#b8941f", "#c2497c", "#4aa3c7", "#6b7280")
_ORANGE_TO_BLUE = matplotlib.colors.LinearSegmentedColormap.from_list(
    "orange to blue", [_ORANGE, "#f5f5f2", _BLUE]
).with_extremes(bad="white")
_LONGEST_NAME = 32
_MOST_CELLS_LABELLED = 16  # along a side of the heat map
_STYLE = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica Neue", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9.5,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa5b1",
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


def heat_map(findings: Findings) -> bytes:
    cells = {}
    for result in findings["results"]:
        first, *more = result["opponents"]
        cells[result["policy"], "the rest of the table" if more else first] = result["win_rate"]
    ranked = [row["policy"] for row in findings.get("standings", [])]
    rows, columns = (ranked or list(dict.fromkeys(side)) for side in zip(*cells, strict=True))
    rates = 100 * np.array([[cells.get((a, b), np.nan) for b in columns] for a in rows])
    even = 100 / findings["options"]["num_players"]
    reach = max(np.nanmax(np.abs(rates - even)), 5)

    figure, [axes] = _figure(min(0.9 + 0.38 * len(rows), 12))
    _cells(axes, rates, even - reach, even + reach, ".1f" * (len(rows) <= _MOST_CELLS_LABELLED))
    if ranked:
        numbers = [f"#{rank}" for rank in range(1, len(rows) + 1)]
        rows = [f"{_short(name)}  {number}" for name, number in zip(rows, numbers, strict=True)]
        columns = numbers
    else:
        rows, columns = list(map(_short, rows)), list(map(_short, columns))
    axes.set_yticks(np.arange(len(rows)) + 0.5, rows)
    axes.set_xticks(np.arange(len(columns)) + 0.5, columns, rotation=90 * (len(columns) > 24))
    axes.set_xlabel("against")
    return _svg(figure)


def ratings(findings: Findings) -> bytes:
    standings = findings["standings"]
    figure, [axes] = _figure(0.8 + 0.28 * len(standings))
    rows = [(row["rating"], *row["rating_interval"]) for row in standings]
    _dots(axes, [_short(row["policy"]) for row in standings], np.array(rows), reference=0)
    axes.set_xlabel("rating")
    return _svg(figure)


def learning_curves(histories: Sequence[History]) -> bytes:
    """A panel for each opponent and each kind of exploitability, and a colour for each run."""
    panels: dict[str, dict[int, Floats]] = {}
    for number, history in enumerate(histories):
        for opponent, curve in history.win_rates.items():
            title = f"Win rate % against {_short(opponent)}"
            panels.setdefault(title, {})[number] = curve * [1, 100, 100, 100]
        for kind, curve in history.exploitability.items():
            panels.setdefault(f"Exploitability ({kind.replace('_', ' ')})", {})[number] = curve
    across = 2 if len(panels) == 4 else min(len(panels), 3)
    down = -(-len(panels) // across)
    figure, grid = _figure(2.7 * down + 0.25 * (len(histories) // 4 + 1), down, across)
    lines = {}
    for axes, (title, curves) in zip(grid, panels.items(), strict=False):
        for number, (steps, values, lows, highs) in ((n, c.T) for n, c in curves.items()):
            colour, dashes = _LINES[number % len(_LINES)], "-" * (1 + number // len(_LINES) % 2)
            axes.fill_between(steps, lows, highs, color=colour, alpha=0.16, linewidth=0)
            [lines[number]] = axes.plot(steps, values, dashes, color=colour, marker="o", ms=2.5)
        axes.set(title=title, xlabel="training steps", xlim=(0, None))
        axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
        axes.grid(axis="y")
        if title.startswith("Exploitability"):
            axes.set_ylim(bottom=0)
    for axes in grid[len(panels) :]:
        axes.remove()
    names = [_short(histories[number].name) for number in lines]
    figure.legend(list(lines.values()), names, loc="outside lower center", ncols=4)
    return _svg(figure)


def style(habits: Findings) -> bytes:
    figure, (cards, endings, seats) = _figure(3.3, across=3, width_ratios=[3.1, 1.7, 1.5])
    _cards_kept(cards, np.array(habits["kept"]))
    _endings(endings, habits["endings"])
    rates = 100 * np.array([(seat["win_rate"], *seat["interval"]) for seat in habits["by_seat"]])
    _dots(
        seats, [f"seat {seat}" for seat in range(len(rates))], rates, reference=rates[:, 0].mean()
    )
    seats.set(title="Seat advantage", xlabel="win rate %")
    return _svg(figure)


def _cards_kept(axes: Any, kept: Floats) -> None:
    held = kept + kept.T
    shares = np.divide(100 * kept, held, out=np.full(kept.shape, np.nan), where=held > 0)
    np.fill_diagonal(shares, np.nan)  # two alike leave no choice
    _cells(axes, shares, 0, 100, ".0f", size=7.5)
    places, cards = np.arange(VALUES) + 0.5, [str(card) for card in range(1, VALUES + 1)]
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


def _dots(axes: Any, names: Sequence[str], rows: Floats, reference: float) -> None:
    """Each row is a value, and its interval's low and high."""
    places = range(len(names))
    axes.axvline(reference, color="#9aa5b1", linewidth=0.8, linestyle="--")
    axes.hlines(places, rows[:, 1], rows[:, 2], color=_BLUE, linewidth=2)
    axes.plot(rows[:, 0], places, "o", color=_BLUE, markersize=4.5)
    axes.set_yticks(places, names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y")


def _figure(height: float, down: int = 1, across: int = 1, **grid: Any) -> tuple[Any, list[Any]]:
    figure = figures.Figure(figsize=(_WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(down, across, squeeze=False, **grid).flat)


def _short(name: str) -> str:
    """Paths differ at their ends. The tables have each name whole."""
    name = "".join(char if char.isprintable() else "?" for char in name)  # or the SVG is no XML
    return name if len(name) <= _LONGEST_NAME else "…" + name[1 - _LONGEST_NAME :]


def _svg(figure: Any) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None})
    return content.getvalue()
