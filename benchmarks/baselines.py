"""What a move costs each baseline, on one core, in positions from `counter`'s own play."""

import itertools

from timing import Work, pin_to_one_core, rates, report

pin_to_one_core()

import onze  # noqa: E402
import onze_agents  # noqa: E402

SECONDS = 1.0
STEPS = 20
GAMES = {"random": 1024, "greedy": 1024, "counter": 1024, "ismcts": 16}  # in one call


def moves(name: str, players: int) -> Work:
    policy, counter = onze_agents.load(name, num_players=players), onze_agents.load("counter")
    batch = onze.GameBatch(GAMES[name], num_players=players)
    step = batch.reset()
    views = []
    for _ in range(STEPS):
        views.append((batch.observe(policy.observation), step.masks))
        step = batch.step(counter(step.observations, step.masks).argmax(axis=1))
    endless = itertools.cycle(views)
    return lambda: len(policy(*next(endless)))


def main() -> None:
    for players in (2, 3, 4):
        measured = rates({name: moves(name, players) for name in GAMES}, SECONDS)
        for name, rate in measured.items():
            label = f"{name}, {players} players"
            if name == "ismcts":
                report(label, f"{1e3 / rate:.1f} ms a move")
            else:
                report(label, f"{1e6 / rate:.2f} µs a move")
            if name != "random":
                report("  ratio to random", f"{measured['random'] / rate:,.1f}")


if __name__ == "__main__":
    main()
