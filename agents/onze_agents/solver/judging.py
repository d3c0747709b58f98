"""The exact best responses to a part's strategy, valued at the root and after each sequence."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.engine.compiler.jit import in_place_kernel
from onze.engine.state import Floats, Masks
from onze_agents.solver.histories import Histories, is_subgame, span
from onze_agents.solver.numbering import Integer
from onze_agents.solver.public_tree import PublicTree
from onze_agents.solver.reduction import LOWER, MASS, UPPER, reduce_node, settle
from onze_agents.solver.sequence_form import (
    NEVER_PLAYED,
    best_response,
    follow_strategy,
    place_of,
    write_form,
)
from onze_agents.solver.steps import SEATS
from onze_agents.solver.subgames import ROOT, Workspace

_RARE_SLIP = 1e-17  # added to the probability of every action, so that there are always beliefs
_VALUE, _MASS, _MASS_WITHOUT_SLIPS = range(3)


class SequenceValues(NamedTuple):
    """Laid out like a strategy."""

    values: NDArray[np.float64]  # to the mover, who plays its best from then on
    after_slip: Masks  # whether only a slip of the other seat leads here


def exact_bounds(
    tree: PublicTree, histories: Histories, work: Workspace, payoffs: Floats, strategy: Floats
) -> tuple[float, float]:
    return _judge_subgames(tree, histories, work, payoffs, strategy, np.empty((3, 0)))


def sequence_values(
    tree: PublicTree, histories: Histories, work: Workspace, payoffs: Floats, strategy: Floats
) -> SequenceValues:
    found = np.empty((3, len(strategy)))
    _judge_subgames(tree, histories, work, payoffs, strategy, found)
    mass = np.abs(found[_MASS])  # the second seat's payoffs, and so its masses, change their sign
    return SequenceValues(found[_VALUE] / mass, np.abs(found[_MASS_WITHOUT_SLIPS]) < mass / 2)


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
def _judge_subgames(
    tree: PublicTree,
    histories: Histories,
    work: Workspace,
    payoffs: Floats,
    strategy: Floats,
    found: Floats,
) -> tuple[float, float]:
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
                slip = -NEVER_PLAYED if kind == _MASS_WITHOUT_SLIPS else _RARE_SLIP
                follow_strategy(form, 1 - seat, slip, assessment)
                best = LOWER if seat else UPPER
                best_response(form, seat, best if kind == _VALUE else MASS, assessment)
            _exchange(tree, histories, index, work, strategy, found[kind])
    value = reduction.matrices[reduction.ranges[ROOT, 0]]
    return value[LOWER], value[UPPER]
