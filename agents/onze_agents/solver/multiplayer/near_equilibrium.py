"""The policy that `solve` gives for three or four players, and the certificate of its figures."""

import functools
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from onze.core.errors import OnzeError
from onze.core.options import Options
from onze.core.progress import progress_bar
from onze.core.user_input import read_file_path, read_number
from onze.core.words import as_printed
from onze.engine.state import CHANCE, Floats
from onze_agents.best_response.belief_states import ESTIMATE, before_the_deal, payoffs_for
from onze_agents.best_response.policy_answers import PolicyAnswers
from onze_agents.best_response.walk import Walk
from onze_agents.policies.table import ProbabilityTable, TablePolicy
from onze_agents.rounds import round_parts
from onze_agents.solver.match_values import MAX_ITERATIONS, TOLERANCE, rounded_up
from onze_agents.solver.multiplayer.cfr import Cfr
from onze_agents.solver.multiplayer.graph import (
    MOST_MOVES,
    Graph,
    build_graph,
    estimated_moves,
    too_large,
)
from onze_agents.solver.parts import Aside
from onze_agents.storage import cache
from onze_agents.storage.checkpoint import Checkpoint, write_checkpoint
from onze_agents.workers.execution import Execution

KIND = "near_equilibrium"
_MOST_MOVES_IN_ALL = 300_000_000  # of the parts' graphs, so that the table fits a checkpoint
_FIRST_CHECK = 16  # iterations; a check costs about as much as five
_CHECK_GROWTH = 1.4
_SECONDS_FOR_A_MOVE = 3e-6  # of a graph, at the default tolerance


class NearEquilibrium(TablePolicy):
    """A Policy on "history" observations, from which no single seat can gain much by leaving it.

    Attributes:
        values: Each seat's return if all play this policy. Another equilibrium may give others.
        value: That of seat 0.
        exploitability: The mean gain of the seats' best responses to this policy. It is exact.
        options: The game's options.
    """

    rows_are_independent = True
    ignores_draw_order = True

    def __init__(
        self,
        table: ProbabilityTable,
        options: Options,
        values: Sequence[float],
        exploitability: float,
    ) -> None:
        super().__init__(table, options, values[0], exploitability)
        self.values = tuple(values)

    def __str__(self) -> str:
        return (
            f"Values by seat: {', '.join(f'{value:+z.6f}' for value in self.values)}\n"
            "They hold for this near-equilibrium. Another equilibrium may give other values.\n"
            f"Exploitability: {rounded_up(self.exploitability)} (exact)"
        )

    _repr_pretty_ = as_printed

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint that `onze_agents.load` and every command can open.

        Args:
            path: The file, which is replaced if it exists.

        Raises:
            OnzeError: If `path` is not a file's name.
        """
        write_checkpoint(read_file_path(path, "path"), self.to_checkpoint())

    def to_checkpoint(self) -> Checkpoint:
        header, tensors = super().to_checkpoint()
        return Checkpoint(header | {"kind": KIND, "values": self.values}, tensors)

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> "NearEquilibrium":
        """Raises KeyError for a part that is missing."""
        plain, values = TablePolicy.from_checkpoint(checkpoint), checkpoint.header["values"]
        options = Options.parse(plain.options)
        if not isinstance(values, list) or len(values) != options.num_players:
            raise OnzeError("it must have a value for each seat")
        values = [read_number(value, "a seat's value", -np.inf) for value in values]
        return cls(plain.table, options, values, plain.exploitability)


class StoppingRule(NamedTuple):
    """For each part. The whole round's exploitability is the mean of the parts'."""

    tolerance: float = TOLERANCE
    max_iterations: int = MAX_ITERATIONS


def obstacle(options: Options) -> OnzeError | None:
    """Why this game for three or four players cannot be solved, if it cannot."""
    if options.episode != "round":
        return OnzeError(
            "with more than 2 players only a round is solved, and not a match; use episode "
            f"'round' with a small deck, or the variant 'small-{options.num_players}'"
        )
    sizes = [estimated_moves(options, part.aside) for part in round_parts(options)]
    fits = max(sizes) <= MOST_MOVES and sum(sizes) <= _MOST_MOVES_IN_ALL
    return None if fits else too_large(options)


def seconds_for_parts(options: Options, count: int) -> float:
    """Roughly, to solve so many of the parts that the cache lacks, the largest first."""
    missing = [
        part for part in round_parts(options) if not _cached(options, part.aside, StoppingRule())
    ]
    sizes = sorted((estimated_moves(options, part.aside) for part in missing), reverse=True)
    return _SECONDS_FOR_A_MOVE * sum(sizes[:count])


def solve_round(options: Options, goal: StoppingRule, execution: Execution) -> NearEquilibrium:
    """Finished parts are kept in the cache, so a job that was killed goes on where it stopped."""
    if error := obstacle(options):
        raise error
    parts, solved = round_parts(options), []
    shows_iterations = execution.progress and execution.in_this_process
    solve = functools.partial(solve_part, options, goal=goal, progress=shows_iterations)
    with execution.progress_bar("solve", len(parts), "part") as bar:
        for solution in execution.map(solve, [part.aside for part in parts]):
            solved.append(solution)
            bar.update()
    figures = [(*solution.values, solution.exploitability) for solution in solved]
    *values, gain = np.average(figures, 0, [part.probability for part in parts]).tolist()
    return NearEquilibrium(_joined([solution.table for solution in solved]), options, values, gain)


def solve_part(
    options: Options, aside: Aside, goal: StoppingRule, progress: bool
) -> NearEquilibrium:
    """A policy for these cards aside alone."""
    if known := _cached(options, aside, goal):
        return known
    best = None
    for found in _attempts(options, aside, goal.max_iterations, progress):
        if best is None or found.exploitability < best.exploitability:
            best = found
        if best.exploitability <= goal.tolerance:
            break
    assert best is not None
    cache.write_entry(_entry_name(options, aside, goal), best.to_checkpoint())
    return best


def _cached(options: Options, aside: Aside, goal: StoppingRule) -> NearEquilibrium | None:
    entry = cache.read_entry(_entry_name(options, aside, goal))
    return NearEquilibrium.from_checkpoint(entry) if entry else None


def _entry_name(options: Options, aside: Aside, goal: StoppingRule) -> str:
    return cache.entry_name(KIND, options.as_dict(), aside, goal)


def _attempts(
    options: Options, aside: Aside, max_iterations: int, progress: bool
) -> Iterator[NearEquilibrium]:
    with progress_bar("this part", None, " iterations", progress, leave=False) as bar:
        graph = build_graph(options, aside)
        cfr, next_check = Cfr(graph), _FIRST_CHECK
        for iteration in range(1, max_iterations + 1):
            cfr.iterate()
            bar.update()
            if iteration in (next_check, max_iterations):
                found = _certified(_table(graph, cfr.strategy()), options, aside)
                bar.set_postfix_str(f"exploitability {found.exploitability:.2g}", refresh=False)
                next_check = round(_CHECK_GROWTH * next_check)
                yield found


def _table(graph: Graph, strategy: Floats) -> ProbabilityTable:
    states = np.flatnonzero(graph.seats != CHANCE)
    starts = graph.starts[states].astype(np.uint32)
    return _joined([ProbabilityTable(graph.keys[states], starts, strategy.astype(np.float32))])


def _joined(tables: Sequence[ProbabilityTable]) -> ProbabilityTable:
    """One table with the entries of all, in the order of their keys."""
    keys, starts, probabilities = map(np.concatenate, zip(*tables, strict=True))
    offsets = np.cumsum([0, *(len(table.probabilities) for table in tables[:-1])], dtype=np.uint32)
    starts += np.repeat(offsets, [len(table.keys) for table in tables])
    order = np.argsort(keys)
    return ProbabilityTable(keys[order], starts[order], probabilities)


def _certified(table: ProbabilityTable, options: Options, aside: Aside) -> NearEquilibrium:
    """The walk sees only the policy's answers, and leaves no line of play out."""
    seats = range(options.num_players)
    starts = before_the_deal(options, (0,) * len(seats), aside, seats)
    answers, payoffs = PolicyAnswers(TablePolicy(table, options), options), payoffs_for(options, {})
    responses = Walk(options, answers, payoffs).values(starts)[:, ESTIMATE]
    values = Walk(options, answers, payoffs, responds=False).values(starts)[:, ESTIMATE]
    # The values sum to zero. Rounding can leave the rest just below.
    return NearEquilibrium(table, options, values.tolist(), max(float(responses.mean()), 0.0))
