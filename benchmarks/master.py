"""What a move costs `master` beside `ppo`, on one core, in positions from `ppo`'s own play."""

import itertools

from timing import Work, pin_to_one_core, rates, report

pin_to_one_core()

import onze  # noqa: E402
import onze_agents  # noqa: E402
from onze.core.options import GameOptions  # noqa: E402

SECONDS = 1.0
STEPS = 20
GAMES: dict[str, GameOptions] = {"round": {"episode": "round"}, "match": {}}


def moves(name: str, rows: int, options: GameOptions) -> Work:
    policy, ppo = onze_agents.load(name, **options), onze_agents.load("ppo", **options)
    batch = onze.GameBatch(rows, seed=0, **options)
    step = batch.reset()
    views = []
    for _ in range(STEPS):
        views.append((step.observations, step.masks))
        step = batch.step(ppo(step.observations, step.masks).argmax(axis=1))
    endless = itertools.cycle(views)
    return lambda: len(policy(*next(endless)))


def main() -> None:
    for (game, options), rows in itertools.product(GAMES.items(), (1, 1024)):
        measured = rates({name: moves(name, rows, options) for name in ("master", "ppo")}, SECONDS)
        for name, rate in measured.items():
            report(f"{name}, {game}, {rows:,} in a call", f"{1e6 / rate:.1f} µs a move")
        report("  master's cost over ppo's", f"{measured['ppo'] / measured['master']:.1f}")


if __name__ == "__main__":
    main()
