"""Backward induction over the scores: a round leads only to scores with a higher sum."""

import functools
import itertools
import sys
import time
from typing import NamedTuple

import numpy as np

from onze.core.errors import OnzeError
from onze.core.options import Options
from onze.engine.state import VALUES, Floats
from onze_agents.best_response.cost import in_words
from onze_agents.best_response.rounds import Scores
from onze_agents.solver.cost import whole_seconds
from onze_agents.solver.judging import exact_bounds
from onze_agents.solver.part_solver import forget_trees, part_tree, solve_part
from onze_agents.solver.subgames import Goal, goal_for
from onze_agents.solver.values import Aside, MatchValues
from onze_agents.storage import cache
from onze_agents.workers.execution import Execution

TOLERANCE = 0.001
MAX_ITERATIONS = 10_000
METHOD = 1  # in the names of cache entries; raise it when the solver's results change
WORTH_SAYING = 120.0  # seconds
_SECONDS_BETWEEN_SAVES = 2.0


class _Task(NamedTuple):
    """Rounds that share a tree."""

    aside: Aside
    rounds: dict[Scores, tuple[Floats, Goal]]


def solve_values(
    options: Options, tolerance: float, max_iterations: int, execution: Execution
) -> MatchValues:
    """Progress is kept in the cache, so a job that was killed goes on where it stopped."""
    name = values_entry(options, tolerance, max_iterations)
    values = cached_values(name) or MatchValues.unsolved(options, tolerance, max_iterations)
    if not values.is_complete:
        _fill_in(values, name, execution)
    return values


def _fill_in(values: MatchValues, name: str, execution: Execution) -> None:
    options = values.options
    done, saved_at = int(np.isfinite(values.lower).sum()), time.monotonic()
    seconds = whole_seconds(options) * (1 - done / values.lower.size)
    if execution.progress and seconds >= WORTH_SAYING:
        print(
            f"onze: solving this game will take about {in_words(seconds)} on one core; if it is "
            "stopped, it goes on from there next time",
            file=sys.stderr,
        )
    solve = functools.partial(_solve_task, options)
    bar = execution.progress_bar("solve", values.lower.size, "part", initial=done, smoothing=0.02)
    try:
        for _, same_sum in itertools.groupby(sorted(values.starts, key=sum, reverse=True), sum):
            tasks = _open_tasks(values, list(same_sum))
            for task, answers in zip(tasks, execution.map(solve, tasks), strict=True):
                column = values.column_of(task.aside)
                for scores, (lower, upper) in zip(task.rounds, answers, strict=True):
                    cell = values.row_of(scores), column
                    values.upper[cell] = upper  # first, since `lower` says that a part is done
                    values.lower[cell] = lower
                bar.update(len(answers))
                if time.monotonic() > saved_at + _SECONDS_BETWEEN_SAVES:
                    cache.write_entry(name, values.as_checkpoint())
                    saved_at = time.monotonic()
    finally:
        bar.close()
        cache.write_entry(name, values.as_checkpoint())
        forget_trees()


def values_entry(options: Options, tolerance: float, max_iterations: int) -> str:
    return cache.entry_name("values", METHOD, options.as_dict(), tolerance, max_iterations)


def cached_values(name: str) -> MatchValues | None:
    entry = cache.read_entry(name)
    try:
        return None if entry is None else MatchValues.from_checkpoint(entry)
    except (KeyError, OnzeError):
        return None


def round_goal(values: MatchValues, scores: Scores) -> Goal:
    """Share out the tolerance: a round's gap includes those of the rounds after it.

    The allowed gap grows as the scores fall, so each round has some room beyond all it inherits.
    """
    highest = max(map(sum, values.starts))
    gap_for_each_point = 2 * values.tolerance / (highest + VALUES)
    gap = gap_for_each_point * (highest + VALUES - sum(scores))
    return goal_for(gap, gap_for_each_point * VALUES, values.max_iterations)


def _open_tasks(values: MatchValues, starts: list[Scores]) -> list[_Task]:
    rounds = {scores: (values.payoffs(scores), round_goal(values, scores)) for scores in starts}
    tasks = []
    for aside, column in zip(values.asides, values.lower.T, strict=True):
        missing = [scores for scores in starts if np.isnan(column[values.row_of(scores)])]
        if missing:
            tasks.append(_Task(aside, {scores: rounds[scores] for scores in missing}))
    return tasks


def _solve_task(options: Options, task: _Task) -> list[tuple[float, float]]:
    part = part_tree(options, task.aside)
    is_round, answers = options.episode == "round", []
    for payoffs, goal in task.rounds.values():
        lower, upper, strategy = solve_part(part, payoffs, goal, with_strategy=is_round)
        if is_round:  # the solver's own bounds are a little wide where it dropped actions
            work = part.workspace()
            lower, upper = exact_bounds(part.tree, part.histories, work, payoffs, strategy)
        answers.append((lower, upper))
    return answers
