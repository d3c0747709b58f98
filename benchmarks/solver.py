"""The solver's speed, from an empty cache: python benchmarks/solver.py [--round].

It is timed beside OpenSpiel's C++ CFR+ on a game of six cards, which that can still solve. Then
`perfect` is timed on rounds of the default match that it has not met.
"""

import argparse
import os
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pyspiel
from timing import report

import onze
import onze.openspiel
import onze_agents
from onze.core.options import Options
from onze.engine import history
from onze.engine.state import VALUES
from onze_agents.rounds import round_starts
from onze_agents.solver.match_values import TOLERANCE
from onze_agents.solver.parts import part_tree
from onze_agents.solver.perfect import PerfectPolicy

SIX_CARDS: dict[str, Any] = {"episode": "round", "deck": [1, 1, 0, 0, 1, 0, 1, 0, 1, 0, 1]}


def processor_seconds(work: Callable[..., object], *arguments: Any, **keywords: Any) -> float:
    start = time.process_time()
    work(*arguments, **keywords)
    return time.process_time() - start


def compare_with_openspiel() -> None:
    """OpenSpiel's tree is built beforehand, and its checks of convergence are not counted."""
    deck = "_".join(map(str, SIX_CARDS["deck"]))
    game = pyspiel.convert_to_cached_tree(pyspiel.load_game("onze", SIX_CARDS | {"deck": deck}))
    solver, theirs = pyspiel.CFRPlusSolver(game), 0.0
    while pyspiel.exploitability(game, solver.average_policy()) > TOLERANCE:
        theirs += sum(processor_seconds(solver.evaluate_and_update_policy) for _ in range(5))
    ours = processor_seconds(onze_agents.solve, progress=False, **SIX_CARDS)
    report(f"Six cards, to {TOLERANCE}", f"{ours:.3f} s")
    report("OpenSpiel's CFR+", f"{theirs:.3f} s")
    report("  ratio to OpenSpiel's CFR+", f"{theirs / ours:.0f}")


def time_perfect(count: int) -> None:
    """Each time includes building the tree and writing to the cache."""
    starts = list(round_starts(Options.parse({})))
    step = onze.GameBatch(4 * count, seed=0, observation="history").reset()
    perfect, generator, seconds = PerfectPolicy(), np.random.default_rng(0), []
    for row in np.flatnonzero(step.masks.sum(axis=1) > 1)[:count]:
        scores = np.array(starts[generator.integers(len(starts))])
        step.observations[row, history.SCORES : history.SCORES + 2] = scores / VALUES
        part_tree.cache_clear()
        seconds.append(processor_seconds(perfect, step.observations[[row]], step.masks[[row]]))
    report(f"One round for perfect, median of {count}", f"{statistics.median(seconds):.1f} s")
    report("  the slowest", f"{max(seconds):.1f} s")


def time_round(workers: int) -> None:
    start = time.perf_counter()
    solution = onze_agents.solve(workers=workers)
    taken = time.perf_counter() - start
    report(f"The default round, to {solution.exploitability:.5f}", f"{taken:.0f} s")
    report("  its value to seat 0", f"{solution.value:+.5f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", type=int, default=21, help="rounds to time (default: 21)")
    parser.add_argument("--round", action="store_true", help="also solve the whole default round")
    parser.add_argument("--workers", type=int, default=2, help="for that (default: 2)")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ONZE_CACHE_DIR"] = folder
        tiny: dict[str, Any] = SIX_CARDS | {"reward": "points"}
        onze_agents.evaluate("perfect", onze_agents.solve(**tiny), 10, **tiny)  # compiles
        compare_with_openspiel()
        time_perfect(arguments.parts)
        if arguments.round:
            time_round(arguments.workers)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    report("Peak memory of this process", f"{peak / 2**10:,.0f} MB")


if __name__ == "__main__":
    main()
