"""Speed and memory of the environments, on one core, with each peer in the same run."""

import argparse
import functools
import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable

import psutil
from timing import Work, on_all_cores, pin_to_one_core, rates, report, report_rates

pin_to_one_core()

import numpy as np  # noqa: E402
import random_play  # noqa: E402

import onze  # noqa: E402
import onze_agents  # noqa: E402
from onze import onze_v0  # noqa: E402

FIRST_STEPS = {
    "AEC": """
from onze import onze_v0
env = onze_v0.env()
env.reset()
env.step(env.last()[0]["action_mask"].argmax())
""",
    "Gymnasium": """
import gymnasium
env = gymnasium.make("onze:Onze-v0", seat=1)
env.reset()
env.step(env.action_masks().argmax())
""",
}
FIRST_RUNS = {
    "200 matches of ppo against counter": "evaluate('ppo', 'counter', 200)",
    "onze compile": "precompile()",
}


def aec(arguments: argparse.Namespace) -> None:
    peer = "PettingZoo's leduc_holdem_v4"
    contenders = {"AEC env": random_play.aec(onze_v0.env()), peer: random_play.pettingzoo_leduc()}
    report_rates(rates(contenders, arguments.seconds), [peer])


def batch(arguments: argparse.Namespace) -> None:
    pgx, openspiel = "Pgx's Leduc, 1,024 games", "OpenSpiel's Leduc from Python"
    contenders = {
        "GameBatch, 1,024 games": random_play.game_batch(),
        "The same with out=": random_play.game_batch_with_out(),
        pgx: random_play.pgx_leduc(),
        openspiel: random_play.openspiel_leduc(),
    }
    report_rates(rates(contenders, arguments.seconds), [pgx, openspiel])


def step_parts(arguments: argparse.Namespace) -> None:
    """Where a batch's time goes. The moves cannot run alone, so they are what is left."""
    games, generator = onze.GameBatch(random_play.BATCH), np.random.default_rng(0)
    step = games.reset()
    for _ in range(50):
        step = games.step(onze.sample_actions(step.masks, generator))

    def observe() -> int:
        return len(games.observe("features"))

    def fill() -> int:
        np.empty_like(step.observations).fill(0)
        return len(games)

    contenders = {
        "A decision": random_play.game_batch(),
        "  choosing its action": lambda: len(onze.sample_actions(step.masks, generator)),
        "  its features and mask": observe,
        "    filling as many zeros": fill,
    }
    costs = {name: 1e9 / rate for name, rate in rates(contenders, arguments.seconds).items()}
    whole, choosing, observing, _ = costs.values()
    for name, cost in (costs | {"  the rest: moves, cards": whole - choosing - observing}).items():
        report(name, f"{cost:.0f} ns")


def gymnasium(arguments: argparse.Namespace) -> None:
    peer = "PettingZoo's leduc_holdem_v4"
    contenders = {
        f"Gymnasium env against {opponent}, learner steps": random_play.gymnasium_env(opponent)
        for opponent in ("random", "counter", "ppo")
    }
    contenders[peer] = random_play.pettingzoo_leduc()
    report_rates(rates(contenders, arguments.seconds / 2), [peer])


def openspiel(arguments: argparse.Namespace) -> None:
    peer = "The same with OpenSpiel's Leduc"
    contenders = {
        "rl_environment with Onze's match": random_play.rl_environment("onze"),
        peer: random_play.rl_environment("leduc_poker"),
    }
    report_rates(rates(contenders, arguments.seconds / 2), [peer])


def variants(arguments: argparse.Namespace) -> None:
    contenders = {
        "GameBatch, 4 players": random_play.game_batch(num_players=4),
        'GameBatch, "history"': random_play.game_batch(observation="history"),
        "Vector env, 1,024 games, learner steps": random_play.gymnasium_vector(),
    }
    report_rates(rates(contenders, arguments.seconds / 2))


def matches(arguments: argparse.Namespace) -> None:
    play = functools.partial(onze_agents.evaluate, "counter", "random", progress=False)
    play(games=100)  # compiles
    taken = _median_seconds(lambda: play(games=100_000), arguments.seconds)
    report("100,000 matches of counter against random", f"{taken:.2f} s")


def startup(arguments: argparse.Namespace) -> None:
    for name, code in FIRST_STEPS.items():
        start = functools.partial(subprocess.run, [sys.executable, "-c", code], check=True)
        start()  # compiles
        taken = _median_seconds(start, arguments.seconds / 2)
        report(f"Start of Python to first step, {name}", f"{taken:.2f} s")


def first_run(arguments: argparse.Namespace) -> None:
    """From the start of Python to the end of the work, with an empty cache and with a full one."""
    for name, code in FIRST_RUNS.items():
        with tempfile.TemporaryDirectory() as cache:
            variables = os.environ | {"NUMBA_CACHE_DIR": cache, "ONZE_CACHE_DIR": cache}
            command = [sys.executable, "-c", f"import onze_agents; onze_agents.{code}"]
            run = functools.partial(subprocess.run, command, env=variables, check=True)
            cold, warm = _median_seconds(run, 0), _median_seconds(run, 0)
        report(f"{name}, the first time", f"{cold:.1f} s")
        report("  the second time", f"{warm:.1f} s")


def memory(arguments: argparse.Namespace) -> None:
    onze.GameBatch(1).reset()  # loads the compiled code
    size = _bytes_kept(100_000) / 100_000
    report("Bytes that a GameBatch keeps for a game", f"{size:.0f}")
    runs = {
        "GameBatch": random_play.game_batch(),
        "AEC env": random_play.aec(onze_v0.env()),
        "vector env": random_play.gymnasium_vector(),
    }
    for name, work in runs.items():
        _keep_at(work, arguments.seconds / 10)
        before = _resident_bytes()
        decisions = _keep_at(work, arguments.seconds / 2)
        growth = (_resident_bytes() - before) / 2**20
        title = f"Growth over {decisions:,} decisions, {name}"
        report(title, f"{growth:.2f} MB")


def scaling(arguments: argparse.Namespace) -> None:
    ways: dict[str, Callable[[int], Work]] = {
        "new arrays": random_play.game_batch,
        "out=": random_play.game_batch_with_out,
    }
    sizes = 1000, 10_000, 100_000
    contenders = {
        f"GameBatch, {games:,} games, {way}": make(games)
        for way, make in ways.items()
        for games in sizes
    }
    measured = rates(contenders, arguments.seconds / 2)
    report_rates(measured)
    for way in ways:
        smallest, *_, largest = (rate for name, rate in measured.items() if name.endswith(way))
        report(f"  cost of a decision, largest to smallest, {way}", f"{smallest / largest:.2f}")


def threads(arguments: argparse.Namespace) -> None:
    """The only figure that is not from one core. The actions are chosen in one thread."""
    contenders = {
        "GameBatch, 100,000 games, out=, two threads": random_play.game_batch_with_out(100_000, 2),
        "one thread": random_play.game_batch_with_out(100_000),
    }
    with on_all_cores():
        report_rates(rates(contenders, arguments.seconds), ["one thread"])


def _bytes_kept(games: int) -> int:
    """By a batch, in arrays: its few Python objects do not grow with it."""
    tracemalloc.start()
    batch = onze.GameBatch(games)
    batch.reset()
    arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
    kept = sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces([arrays]).traces)
    tracemalloc.stop()
    return kept


def _median_seconds(task: Callable[[], object], seconds: float) -> float:
    timings: list[float] = []
    while not timings or sum(timings) < seconds:
        start = time.perf_counter()
        task()
        timings.append(time.perf_counter() - start)
    return statistics.median(timings)


def _keep_at(work: Work, seconds: float) -> int:
    count, end = 0, time.perf_counter() + seconds
    while time.perf_counter() < end:
        count += work()
    return count


def _resident_bytes() -> int:
    gc.collect()
    return int(psutil.Process().memory_info().rss)


BENCHMARKS = {
    run.__name__: run
    for run in (
        aec,
        batch,
        step_parts,
        gymnasium,
        openspiel,
        variants,
        matches,
        startup,
        first_run,
        memory,
        scaling,
        threads,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)} (default: all)")
    parser.add_argument("--seconds", type=float, default=5, help="about this long for each figure")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is named {name!r}; use {', '.join(BENCHMARKS)}")
    for name in arguments.names or BENCHMARKS:
        BENCHMARKS[name](arguments)
        print()


if __name__ == "__main__":
    main()
