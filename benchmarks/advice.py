"""How good advice by playouts is, and how long it takes: python benchmarks/advice.py [RUN]

With a network that was trained on `small-3`, its playouts and `counter`'s each choose a move in
positions from the near-equilibrium's play, which also values the moves. Without one, this times
the advice by `master`.
"""

import argparse
import time
from collections.abc import Iterator

from timing import pin_to_one_core, report

pin_to_one_core()

import numpy as np  # noqa: E402

import onze  # noqa: E402
import onze_agents  # noqa: E402
from onze.core.options import Options  # noqa: E402
from onze.core.progress import progress_bar  # noqa: E402
from onze_agents.evaluation.intervals import student_margin  # noqa: E402
from onze_agents.interactive.advice import Valuer, playout_returns  # noqa: E402

SMALL = Options.parse({"variant": "small-3"})
TIE = 1e-6


def choices(policy: onze.Policy, options: Options, count: int) -> Iterator[onze.Game]:
    """An unforced decision from each of so many games, in which the policy plays every seat."""
    generator = np.random.default_rng(2026)
    while count:
        game, found = onze.Game(**options.as_dict()), []
        while game.actor != onze.OVER:
            if game.actor == onze.CHANCE:
                cards, chances = zip(*game.chance_outcomes(), strict=True)
                game.apply(generator.choice(cards, p=chances))
                continue
            mask = np.isin(np.arange(63), game.legal_actions())
            if mask.sum() > 1:
                found.append(game.clone())
            answer = policy(game.observe(game.actor, policy.observation)[None], mask[None])
            game.apply(onze.sample_actions(answer, generator)[0])
        if found:
            count -= 1
            yield found[generator.integers(len(found))]


def compare_playouts(network: str, count: int) -> None:
    players = [onze_agents.load(name, variant="small-3") for name in (network, "counter")]
    solution, valuer = onze_agents.solve(variant="small-3"), Valuer(SMALL, method="solver")
    losses = []
    with progress_bar("valuing", count, "position", True) as bar:
        for game in choices(solution, SMALL, count):
            values, actions = valuer.values(game), game.legal_actions()
            history = game.observe(game.actor, "history")
            returns = [playout_returns(history, actions, SMALL, player) for player in players]
            losses.append([values.loss(actions[each.mean(axis=1).argmax()]) for each in returns])
            bar.update()
    lost = np.transpose(losses)
    for title, (ours, theirs) in {"Names a best move": 1.0 * (lost < TIE), "Loses": lost}.items():
        rows = {"the network": ours, "counter": theirs, "the difference": ours - theirs}
        for name, row in rows.items():
            report(f"{title}: {name}", f"{row.mean():.2%} ± {student_margin(row):.2%}")


def time_master(count: int) -> None:
    for variant in ("round-3", "round-4", "match-3", "match-4"):
        options = Options.parse({"variant": variant})
        games = list(choices(onze_agents.load("master", **options.as_dict()), options, count))
        valuer, seconds = Valuer(options), []
        valuer.values(games[0])  # compiles
        for game in games:
            start = time.process_time()
            valuer.values(game)
            seconds.append(time.process_time() - start)
        figure = f"{np.mean(seconds):.2f} s, {max(seconds):.2f} s"
        report(f"A decision of {variant}: mean, longest", figure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", nargs="?", help="a run or a checkpoint of small-3")
    parser.add_argument("--positions", type=int, help="default: 2,000, or 100 to time")
    arguments = parser.parse_args()
    if arguments.network:
        compare_playouts(arguments.network, arguments.positions or 2000)
    else:
        time_master(arguments.positions or 100)


if __name__ == "__main__":
    main()
