"""A round's subgames, from the last to the whole round: solve each, or evaluate a strategy."""

from typing import NamedTuple

import numpy as np

from onze.engine.compiler.jit import compiled, in_place_kernel
from onze.engine.state import Floats
from onze_agents.solver.cfr import Regrets, iterate, start_afresh, start_again, write_average
from onze_agents.solver.histories import Histories, is_subgame, span
from onze_agents.solver.public_tree import SEATS, Integer, PublicTree
from onze_agents.solver.sequence_form import (
    DROPPED,
    LOWER,
    MASS,
    MIDDLE,
    NEVER_PLAYED,
    UPPER,
    Assessment,
    Reduction,
    SequenceForm,
    best_response,
    follow_strategy,
    place_of,
    reduce_node,
    settle,
    write_form,
)

ROOT = 0
_FIRST_CHECK = 4  # iterations; twice as many at the root
_RESTARTS = 3  # with slips; the gap does not show how good play is where only they lead
_ITERATIONS_AFTER_RESTART = 50
_MOST_NEGLIGIBLE = 0.005
_PATIENCE = 50  # iterations, after which the root may blame its gap on what it inherits
_RARE_SLIP = 1e-17  # added to the probability of every action, so that there are always beliefs
_VALUE, _REACH, _REACH_WITHOUT_SLIPS = range(3)  # what an evaluation finds for each sequence


class Goal(NamedTuple):
    """A gap lies between the two best responses, and so is twice the exploitability."""

    gap: float  # of the whole round, with all that it inherits from subgames and later rounds
    subgame_gap: float  # that one subgame may add
    negligible: float  # a probability
    max_iterations: int
    slip: float  # the probability that is added to each action while solving

    def tighter(self) -> "Goal":
        """For another attempt, when the subgames used up too much of the gap."""
        return self._replace(
            subgame_gap=self.subgame_gap / 4, negligible=self.negligible / 4, slip=self.slip / 4
        )


def goal_for(gap: float, own_gap: float, max_iterations: int, slip: float = 0.0) -> Goal:
    """`own_gap` is the share of the gap that the round should add to those after it.

    Each subgame may use all of it, since most are solved exactly or are seldom reached.
    """
    return Goal(gap, own_gap, min(own_gap, _MOST_NEGLIGIBLE), max_iterations, slip)


class Workspace(NamedTuple):
    reduction: Reduction
    form: SequenceForm
    assessment: Assessment


@compiled
def _find_bounds(work: Workspace, value: Floats) -> float:
    """Return the gap."""
    value[UPPER] = best_response(work.form, np.int64(0), np.int64(UPPER), work.assessment)
    value[LOWER] = best_response(work.form, np.int64(1), np.int64(LOWER), work.assessment)
    return float(value[UPPER] - value[LOWER])


@compiled
def _find_middle(work: Workspace, value: Floats) -> float:
    """Return the gap that this subgame adds."""
    most = best_response(work.form, np.int64(0), np.int64(MIDDLE), work.assessment)
    least = best_response(work.form, np.int64(1), np.int64(MIDDLE), work.assessment)
    value[MIDDLE] = (most + least) / 2
    return float((most - least) / value[MASS])


@in_place_kernel
def _converge(
    work: Workspace, cfr: Regrets, goal: Goal, is_root: bool, due: Integer, value: Floats
) -> None:
    """Iterate, at least `due` times, and leave the strategies in the assessment."""
    done = 0
    while True:
        while done < min(due, goal.max_iterations):
            done += 1
            iterate(work.form, done, goal.slip, cfr)
        for seat in range(SEATS):
            write_average(work.form, seat, goal.negligible, goal.slip, cfr, work.assessment)
            follow_strategy(work.form, seat, 0.0, work.assessment)
        if is_root:
            finished = _find_bounds(work, value) <= goal.gap or (
                done > _PATIENCE and _find_middle(work, value) <= goal.gap / 10
            )
        else:
            finished = _find_middle(work, value) <= goal.subgame_gap
        if finished or done == goal.max_iterations:
            return
        due = done + done // 4 + 3  # a check costs more than an iteration


@compiled
def _solve_form(work: Workspace, cfr: Regrets, goal: Goal, is_root: bool, value: Floats) -> None:
    start_afresh(work.form, goal.slip, cfr)
    _converge(work, cfr, goal, is_root, _FIRST_CHECK * (1 + is_root), value)
    for _ in range(_RESTARTS if goal.slip else 0):
        start_again(work.form, goal.slip, work.assessment, cfr)
        _converge(work, cfr, goal, is_root, np.int64(_ITERATIONS_AFTER_RESTART), value)
    if not is_root:
        _find_bounds(work, value)


@in_place_kernel
def _write_strategy(
    tree: PublicTree, histories: Histories, root: Integer, work: Workspace, strategy: Floats
) -> None:
    for index in span(histories.subgames[root]):
        stage = histories.stages[index]
        node, start = tree.nodes[stage.node], stage.strategy
        for sequence in span(node.sequences):
            slot, run = work.reduction.slots[sequence], strategy[start : start + stage.histories]
            if slot >= node.states[node.mover]:
                first = place_of(work.form, index, node.mover, slot).start
                for history in range(len(run)):
                    run[history] = work.assessment.weights[node.mover, first + history]
            else:
                for history in range(len(run)):
                    run[history] = slot != DROPPED
            start += stage.histories


@in_place_kernel
def solve_subgames(
    tree: PublicTree,
    histories: Histories,
    payoffs: Floats,
    goal: Goal,
    work: Workspace,
    cfr: Regrets,
    strategy: Floats,
) -> tuple[float, float]:
    """Return the bounds on the round's value, and fill in `strategy` unless it is empty."""
    reduction = work.reduction
    reduction.used[0] = reduction.used[1] = 0
    for place in range(len(histories.order)):
        index = np.int64(histories.order[place])
        reduce_node(tree, index, payoffs, np.bool_(True), reduction)
        if not is_subgame(tree.nodes[index]):
            continue
        if not reduction.settled[index]:
            write_form(tree, histories, index, reduction, work.form)
            value = reduction.matrices[settle(index, 1, reduction)]
            value[MASS] = tree.nodes[index].weight
            _solve_form(work, cfr, goal, index == ROOT, value)
        if len(strategy):
            _write_strategy(tree, histories, index, work, strategy)
    value = reduction.matrices[reduction.ranges[ROOT, 0]]
    return value[LOWER], value[UPPER]


@in_place_kernel
def _exchange(
    tree: PublicTree,
    histories: Histories,
    root: Integer,
    work: Workspace,
    strategy: Floats,
    values: Floats,
) -> None:
    """Copy the subgame's strategy into the assessment, and the assessment's values out of it."""
    for index in span(histories.subgames[root]):
        stage = histories.stages[index]
        node = tree.nodes[stage.node]
        for offset, sequence in enumerate(span(node.sequences)):
            slot = place_of(work.form, index, node.mover, work.reduction.slots[sequence]).start
            start = stage.strategy + offset * stage.histories
            for history in range(stage.histories):
                if len(values):
                    values[start + history] = work.assessment.values[node.mover, slot + history]
                else:
                    work.assessment.weights[node.mover, slot + history] = strategy[start + history]


@in_place_kernel
def evaluate_subgames(
    tree: PublicTree,
    histories: Histories,
    work: Workspace,
    payoffs: Floats,
    strategy: Floats,
    found: Floats,
) -> tuple[float, float]:
    """Return the exact bounds that the strategy keeps. Fill in `found` unless it is empty."""
    reduction, form, assessment = work
    reduction.used[0] = reduction.used[1] = 0
    for place in range(len(histories.order)):
        index = np.int64(histories.order[place])
        reduce_node(tree, index, payoffs, np.bool_(False), reduction)
        if reduction.settled[index] or not is_subgame(tree.nodes[index]):
            continue
        write_form(tree, histories, index, reduction, form)
        _exchange(tree, histories, index, work, strategy, found[_VALUE][:0])
        value = reduction.matrices[settle(index, 1, reduction)]
        value[MASS] = tree.nodes[index].weight
        for seat in range(SEATS):
            best = LOWER if seat else UPPER
            follow_strategy(form, 1 - seat, 0.0, assessment)
            value[best] = best_response(form, seat, best, assessment)
        for kind in range(len(found) if found.shape[1] else 0):
            for seat in range(SEATS):
                slip = -NEVER_PLAYED if kind == _REACH_WITHOUT_SLIPS else _RARE_SLIP
                follow_strategy(form, 1 - seat, slip, assessment)
                best = LOWER if seat else UPPER
                best_response(form, seat, best if kind == _VALUE else MASS, assessment)
            _exchange(tree, histories, index, work, strategy, found[kind])
    value = reduction.matrices[reduction.ranges[ROOT, 0]]
    return value[LOWER], value[UPPER]
