"""Draw the manual's learning curves: python benchmarks/learning_plot.py OUT.png RUN...

The runs should differ only in their seed.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import onze_agents

COLOURS = {"random": "#1f6fb2", "counter": "#c8641b"}


def main() -> None:
    logs = [onze_agents.Run(folder).progress for folder in sys.argv[2:]]
    steps = [row["steps"] / 1e6 for row in logs[0]]
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, colour in COLOURS.items():
        rates = [[100 * row["against"][name]["win_rate"] for row in log] for log in logs]
        axes.plot(steps, np.transpose(rates), color=colour, alpha=0.3, linewidth=0.8)
        axes.plot(steps, np.mean(rates, axis=0), color=colour, linewidth=2, label=f"against {name}")
    axes.axhline(50, color="grey", linewidth=0.8, linestyle="--")
    axes.set(title=f"{len(logs)} seeds and their mean", xlabel="million steps", ylabel="won, %")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(sys.argv[1], dpi=110)


if __name__ == "__main__":
    main()
