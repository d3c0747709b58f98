"""A round's subgames, from the last to the whole round: solve each, or judge a strategy in each."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.engine.jit import compiled, in_place_kernel
from onze.engine.state import Floats, Masks
from onze_agents.solver.histories import Histories, is_subgame, span
from onze_agents.solver.public_tree import PublicTree
from onze_agents.solver.reduction import (
    DROPPED,
    LOWER,
    MASS,
    MIDDLE,
    UPPER,
    Reduction,
    reduce_node,
    settle,
)
from onze_agents.solver.regrets import Regrets, iterate, start_afresh, write_average
from onze_agents.solver.sequence_form import (
    CERTAIN,
    Assessment,
    SequenceForm,
    best_response,
    follow_strategy,
    write_form,
)
from onze_agents.solver.steps import SEATS

ROOT = 0


class Goal(NamedTuple):
    """Gaps are between the two best responses, and so twice the exploitability."""

    gap: float  # of the whole round, with all that it inherits from subgames and later rounds
    subgame_gap: float  # that a subgame may add
    max_iterations: int
    slip: float
    first: int
    growth: float


class Workspace(NamedTuple):
    reduction: Reduction
    form: SequenceForm
    assessment: Assessment


@compiled
def _solve_form(work: Workspace, cfr: Regrets, goal: Goal, is_root: bool, value: Floats) -> int:
    """Leave the strategies in the assessment, and return the number of iterations."""
    form, assessment = work.form, work.assessment
    start_afresh(form, goal.slip, cfr)
    done = 0
    while True:
        due = min(max(int(done * goal.growth) + 2, goal.first if is_root else 3), goal.max_iterations)
        while done < due:
            done += 1
            iterate(form, done, goal.slip, cfr)
        for seat in range(SEATS):
            write_average(form, seat, cfr, assessment)
            follow_strategy(form, seat, 0.0, assessment)
        if is_root:
            value[UPPER] = best_response(form, 0, UPPER, assessment)
            value[LOWER] = best_response(form, 1, LOWER, assessment)
            if value[UPPER] - value[LOWER] <= goal.gap:
                return done
            if done < 60 and done < goal.max_iterations:
                continue
        most = best_response(form, 0, MIDDLE, assessment)
        least = best_response(form, 1, MIDDLE, assessment)
        if most - least <= goal.subgame_gap * value[MASS] or done == goal.max_iterations:
            value[MIDDLE] = (most + least) / 2
            value[UPPER] = best_response(form, 0, UPPER, assessment)
            value[LOWER] = best_response(form, 1, LOWER, assessment)
            return done


@in_place_kernel
def solve_subgames(
    tree: PublicTree,
    histories: Histories,
    payoffs: Floats,
    goal: Goal,
    work: Workspace,
    cfr: Regrets,
    stats: Floats,
) -> tuple[float, float, int]:
    """Return the round's bounds and its iterations."""
    reduction, iterations = work.reduction, 0
    reduction.used[0] = reduction.used[1] = 0
    for index in histories.order:
        reduce_node(tree, np.int64(index), payoffs, np.bool_(True), reduction)
        if is_subgame(tree.nodes[index]) and not reduction.settled[index] and goal.max_iterations:
            write_form(tree, histories, np.int64(index), reduction, work.form)
            value = reduction.matrices[settle(index, 1, reduction)]
            value[MASS] = tree.nodes[index].weight
            iterations = _solve_form(work, cfr, goal, index == ROOT, value)
            k = 4 * (index == ROOT)
            size = work.form.step_counts[0] + work.form.step_counts[1] + work.form.step_counts[2]
            stats[k] += iterations
            stats[k + 1] += size
            stats[k + 2] += size * iterations
            stats[k + 3] += work.form.slot_counts[0] + work.form.slot_counts[1]
    value = reduction.matrices[reduction.ranges[ROOT, 0]]
    return value[LOWER], value[UPPER], iterations
