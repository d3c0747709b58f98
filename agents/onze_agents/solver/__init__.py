"""Near-perfect play for two-player rounds on small decks."""

import functools
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from onze.core.errors import OnzeError, whole_number
from onze.core.files import MEGABYTE
from onze.core.options import Options
from onze_agents.gametree.best_response import position_values
from onze_agents.gametree.cost import round_cost
from onze_agents.gametree.tree import Part, Tree, round_parts
from onze_agents.policies.table import Table, TablePolicy, sorted_table
from onze_agents.solver.cfr import Cfr
from onze_agents.solver.graph import build_graph
from onze_agents.storage.checkpoint import MAX_BYTES
from onze_agents.workers.chunks import run_chunks

TOLERANCE = 0.001
MAX_ITERATIONS = 10_000
_FIRST_CHECK = 32  # a check costs about as much as this many iterations
_TABLE_BYTES_PER_POSITION = 17
_MAX_TABLE_BYTES = MAX_BYTES // 2  # the projection is rough, and a checkpoint must hold the table


class Solution(NamedTuple):
    table: Table
    best_responses: list[float]  # each seat's return against the table
    iterations: int


def solve(
    *,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
    workers: int = 1,
    ray: str | None = None,
    progress: bool = True,
    **options: Any,
) -> TablePolicy:
    """Run discounted CFR until exploitability is within `tolerance`, or for `max_iterations`.

    The policy has the game's `value` to seat 0, its own exact `exploitability`, and `save(path)`.
    """
    game = Options.parse({"episode": "round"} | options)
    if game.episode != "round" or game.num_players != 2:
        raise OnzeError("the solver takes only episode 'round' with 2 players")
    if isinstance(tolerance, bool) or not isinstance(tolerance, int | float) or not tolerance > 0:
        raise OnzeError(f"tolerance must be a positive number, not {tolerance!r}")
    max_iterations = whole_number(max_iterations, "max_iterations", 1)
    _refuse_if_too_large(game)

    parts = round_parts(game)
    job = functools.partial(solve_part, game, tolerance, max_iterations)
    answers = run_chunks(job, parts, workers, ray)
    solutions = list(tqdm(answers, "solve", len(parts), unit="part", delay=2, disable=not progress))
    by_part = [solution.best_responses for solution in solutions]
    first, second = np.average(by_part, 0, [part.probability for part in parts]).tolist()
    table = _joined([solution.table for solution in solutions])
    return TablePolicy(table, game, (first - second) / 2, max((first + second) / 2, 0.0))


def solve_part(options: Options, tolerance: float, max_iterations: int, part: Part) -> Solution:
    cfr = Cfr(build_graph(options, part.aside))
    while True:
        goal = min(max(2 * cfr.iterations, _FIRST_CHECK), max_iterations)
        while cfr.iterations < goal:
            cfr.iterate()
        table = cfr.table()
        tree = Tree(options, TablePolicy(table, options))
        tree.policy_recalls = False  # its keys leave out the order of its cards
        values = position_values(tree, tree.roots([part.aside]))[0]
        if values.mean() <= tolerance or cfr.iterations == max_iterations:
            return Solution(table, values.tolist(), cfr.iterations)


def _refuse_if_too_large(options: Options) -> None:
    positions = round_cost(None, options)[1]
    size = positions * _TABLE_BYTES_PER_POSITION
    if size > _MAX_TABLE_BYTES:
        raise OnzeError(
            f"this round has about {positions:.1e} positions, for a table of about "
            f"{float(f'{size / MEGABYTE:.2g}'):,.0f} MB, and the limit is "
            f"{_MAX_TABLE_BYTES // MEGABYTE:,} MB; use a smaller deck, such as "
            "1,1,1,0,1,1,1,0,1,0,1"
        )


def _joined(tables: list[Table]) -> Table:
    offsets = np.cumsum([0] + [len(table.probabilities) for table in tables[:-1]])
    return sorted_table(
        np.concatenate([table.keys for table in tables]),
        np.concatenate([t.starts + offset for t, offset in zip(tables, offsets, strict=True)]),
        np.concatenate([table.probabilities for table in tables]),
    )
