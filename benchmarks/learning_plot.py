"""Draw the manual's learning curves: python benchmarks/learning_plot.py OUT.png RUN..."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from onze_agents.storage.run_folder import RunFolder

BLUE, ORANGE = "#1f6fb2", "#c8641b"


def draw(
    axes: Axes, runs: list[RunFolder], values: list[list[float]], colour: str, name: str
) -> None:
    """A thin line for each seed, and their mean."""
    steps = [row["steps"] / 1e6 for row in runs[0].progress()]
    axes.plot(steps, np.transpose(values), color=colour, alpha=0.3, linewidth=0.8)
    axes.plot(steps, np.mean(values, axis=0), color=colour, linewidth=2, label=name)
    axes.set_xlabel("million steps")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def main() -> None:
    runs = [RunFolder(Path(folder)) for folder in sys.argv[2:]]
    rounds = [run for run in runs if "exploitability" in run.progress()[0]]
    matches = [run for run in runs if run not in rounds]
    figure = Figure(figsize=(8, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)

    for name, colour in (("random", BLUE), ("counter", ORANGE)):
        rates = [
            [100 * row["against"][name]["win_rate"] for row in run.progress()] for run in matches
        ]
        draw(left, matches, rates, colour, f"against {name}")
    left.axhline(50, color="grey", linewidth=0.8, linestyle="--")
    left.set(title=f"Default run, {len(matches)} seeds", ylabel="matches won, %")
    left.legend(frameon=False, loc="center right")

    gaps = [[row["exploitability"]["value"] for row in run.progress()] for run in rounds]
    draw(right, rounds, gaps, BLUE, "")
    right.set(
        title=f"Eight cards, {len(rounds)} seeds", ylabel="exact exploitability", ylim=(0, None)
    )
    figure.savefig(sys.argv[1], dpi=110)


if __name__ == "__main__":
    main()
