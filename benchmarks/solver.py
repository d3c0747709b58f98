"""The solver and the best response on eight cards, beside OpenSpiel's C++ on Leduc poker.

A history is a node of the whole game tree: a chance event, a decision or an ending. A CFR iteration
passes over the tree once for each seat, so it counts every history twice, here and in OpenSpiel.
Onze merges histories, so it is also counted by the steps that it really takes: the moves and chance
outcomes that remain. The target is judged on that smaller count.
"""

from timing import pin_to_one_core, rates, report, report_rates

pin_to_one_core()

import argparse  # noqa: E402
import resource  # noqa: E402
import time  # noqa: E402
from collections.abc import Callable  # noqa: E402
from typing import Any  # noqa: E402

import pyspiel  # noqa: E402

import onze_agents  # noqa: E402
from onze.core.options import Options  # noqa: E402
from onze_agents.gametree.cost import round_cost  # noqa: E402
from onze_agents.gametree.expansion import Positions  # noqa: E402
from onze_agents.gametree.tree import Part, Tree, pieces, round_parts  # noqa: E402
from onze_agents.solver import MAX_ITERATIONS, TOLERANCE, solve, solve_part  # noqa: E402
from onze_agents.solver.cfr import Cfr  # noqa: E402
from onze_agents.solver.graph import build_graph  # noqa: E402

EIGHT_CARDS: dict[str, Any] = {"episode": "round", "deck": [1, 1, 1, 0, 1, 1, 1, 0, 1, 0, 1]}
PEER = "OpenSpiel's on Leduc"


def onze_histories(options: Options) -> int:
    tree = Tree(options, None)
    tree.policy_recalls = True

    def below(positions: Positions) -> int:
        layer = tree.expand(positions)
        return layer.states + sum(map(below, pieces(layer.children)))

    return below(tree.roots([part.aside for part in round_parts(options)]))


def openspiel_histories(state: Any) -> int:
    return 1 + sum(openspiel_histories(state.child(action)) for action in state.legal_actions())


def counting(work: Callable[[], object], count: int) -> Callable[[], int]:
    def counted() -> int:
        work()
        return count

    return counted


def compare(seconds: float) -> None:
    options, leduc = Options.parse(EIGHT_CARDS), pyspiel.load_game("leduc_poker")
    ours, theirs = onze_histories(options), openspiel_histories(leduc.new_initial_state())
    graphs = [build_graph(options, part.aside) for part in round_parts(options)]
    steps = sum(len(graph.payoffs) + len(graph.children) for graph in graphs)
    solvers = [Cfr(graph) for graph in graphs]
    report("Histories on eight cards, aside cards unordered", f"{ours:,}")
    report("Steps after merging", f"{steps:,}")

    def iterate() -> None:
        for solver in solvers:
            solver.iterate()

    cfr = {
        "CFR, steps": counting(iterate, 2 * steps),
        PEER: counting(pyspiel.CFRSolver(leduc).evaluate_and_update_policy, 2 * theirs),
    }
    measured = rates(cfr, seconds)
    report_rates(measured, {PEER: 20})
    report("CFR, histories covered", f"{measured['CFR, steps'] * ours / steps:,.0f}/s")

    uniform = pyspiel.UniformRandomPolicy(leduc)
    responses = {
        "Best responses to random, histories covered": counting(
            lambda: onze_agents.exploitability("random", "exact", progress=False, **EIGHT_CARDS),
            ours,
        ),
        PEER: counting(lambda: pyspiel.exploitability(leduc, uniform), theirs),
    }
    report_rates(rates(responses, seconds), {})

    solve(max_iterations=1, progress=False, **EIGHT_CARDS)  # compiles
    start = time.perf_counter()
    policy = solve(progress=False, **EIGHT_CARDS)
    taken = time.perf_counter() - start
    met = taken <= 120 and policy.exploitability <= 0.001
    report(f"Solved to {policy.exploitability:.5f}", f"{taken:.1f} s", "0.001 in 120 s", met)


def try_part(aside: list[int]) -> None:
    options = Options.parse({"episode": "round"})
    start = time.process_time()
    table, values, iterations = solve_part(options, TOLERANCE, MAX_ITERATIONS, Part((*aside,), 1))
    report(f"{iterations} iterations, in CPU time", f"{time.process_time() - start:.0f} s")
    report("Exploitability", f"{sum(values) / 2:.5f}")
    report("Value to seat 0", f"{(values[0] - values[1]) / 2:+.4f}")
    report("Peak memory", f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10:,.0f} MB")
    size = sum(array.nbytes for array in table) / 2**20
    report(f"Table of {len(table.keys):,} information states", f"{size:,.0f} MB")
    report("Positions in all 55 parts, projected", f"{round_cost(None, options)[1]:.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="for each rate (default: 3)")
    parser.add_argument(
        "--part",
        type=int,
        nargs=2,
        choices=range(1, 12),
        metavar="CARD",
        help="instead, solve the part of the default round that has these two cards aside",
    )
    arguments = parser.parse_args()
    if not arguments.part:
        compare(arguments.seconds)
    elif len(set(arguments.part)) == 2:
        try_part(arguments.part)
    else:
        parser.error("the default deck has one of each card")
