"""Draw the manual's table of winning chances: python benchmarks/winning_chance_plot.py OUT.png"""

import sys

import numpy as np
from matplotlib.figure import Figure

import onze_agents
from onze.core.options import Options
from onze_agents.rounds import round_starts


def main() -> None:
    options = Options.parse({})
    scores = range(options.target_score)
    percentages = np.full((len(scores), len(scores)), np.nan)
    for start in round_starts(options):
        percentages[start] = 100 * onze_agents.winning_chance(start)

    figure = Figure(figsize=(7, 6.4), layout="constrained")
    axes = figure.subplots()
    axes.imshow(percentages, cmap="RdBu", vmin=0, vmax=100, origin="lower")
    for (own, other), percentage in np.ndenumerate(percentages):
        if not np.isnan(percentage):
            colour = "white" if abs(percentage - 50) > 30 else "black"
            axes.text(other, own, f"{percentage:.0f}", ha="center", va="center", color=colour)
    axes.set(
        title="Chance that the player who starts a round wins the match, %",
        xlabel="the other player's score",
        ylabel="the starting player's score",
        xticks=scores,
        yticks=scores,
    )
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    figure.savefig(sys.argv[1], dpi=100)


if __name__ == "__main__":
    main()
