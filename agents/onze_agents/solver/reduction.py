"""The payoffs of each node, from the leaves up, without the actions that these payoffs dominate.

A node is settled when nothing is left to choose in it or under it. It then is a matrix of payoffs,
by the seats' private states, and goes into its parents' payoffs. Dominance is decided on the real
payoffs of this round, never on how a move looks.
"""

from typing import NamedTuple

import numpy as np

from onze.engine.compiler.jit import compiled, in_place_kernel
from onze.engine.state import CHANCE, Floats, Ints, Masks, State, States
from onze_agents.solver.histories import row_count, span
from onze_agents.solver.numbering import Integer
from onze_agents.solver.public_tree import PublicTree
from onze_agents.solver.steps import SEATS

# The columns of a payoff to seat 0, each times its chance. Strategies are solved for MIDDLE. The
# first seat's is sure of LOWER, and the second's concedes at most UPPER. MASS is the chance alone.
LOWER, MIDDLE, UPPER, MASS = range(4)
COLUMNS = 4
DROPPED = -1
_TIE = 1e-12

ENTRY = np.dtype([("slots", "i4", SEATS), ("payoffs", "f8", COLUMNS)])


class Reduction(NamedTuple):
    """A node's slots are its private states, then the sequences of those that have a choice."""

    settled: Masks  # by node
    ranges: Ints  # by node: in `matrices` if it is settled, and otherwise in `entries`
    slot_counts: Ints  # by node and seat
    slots: Ints  # by sequence, or DROPPED
    matrices: Floats
    entries: States
    used: Ints  # of those two
    dense: Floats  # the node at hand, by the mover's row and then the other seat's
    is_open: Masks  # by the mover's row: whether it leads to a node that is not settled


def empty_reduction(tree: PublicTree) -> Reduction:
    states = tree.nodes["states"].astype(np.int64)
    sequences = np.diff(tree.nodes["sequences"])[:, 0]
    widest = np.maximum(states[:, 0], states[:, 1])
    cells = np.maximum(sequences, widest) * widest
    return Reduction(
        np.empty(len(states), np.bool_),
        np.empty((len(states), 2), np.int64),
        np.empty((len(states), SEATS), np.int32),
        np.empty(len(tree.sequences), np.int32),
        np.empty((states[:, 0] @ states[:, 1], COLUMNS)),
        np.empty(cells.sum(), ENTRY),
        np.zeros(2, np.int64),
        np.empty((cells.max(), COLUMNS)),
        np.empty(cells.max(), np.bool_),
    )


@compiled
def _strides(node: State) -> tuple[int, int]:
    """How far apart each seat's rows lie in `dense`."""
    return (1, int(node.states[0])) if node.mover == 1 else (int(node.states[1]), 1)


@compiled
def _gather_payoffs(tree: PublicTree, node: State, payoffs: Floats, reduction: Reduction) -> bool:
    """Fill in `dense` and `is_open`, and return whether any row is open."""
    dense, leader = reduction.dense, max(node.mover, 0)
    first_stride, second_stride = _strides(node)
    cell: Integer
    for cell in range(row_count(node, 0) * row_count(node, 1)):
        for column in range(COLUMNS):
            dense[np.uint64(cell), column] = 0
    for row in range(row_count(node, leader)):
        reduction.is_open[row] = False
    for index in span(node.endings):
        ending = tree.endings[np.uint64(index)]
        cell = np.uint64(ending.rows[0] * first_stride + ending.rows[1] * second_stride)
        for column in range(COLUMNS):
            dense[cell, column] += ending.weight * payoffs[np.uint64(ending.outcome), column]
    any_open = False
    for index in span(node.edges):
        edge = tree.edges[np.uint64(index)]
        if not reduction.settled[edge.child]:
            any_open = True
            for link in range(edge.links[leader], edge.links[leader + 1]):
                reduction.is_open[tree.links[link].row] = True
            continue
        start, width = reduction.ranges[edge.child, 0], tree.nodes[edge.child].states[1]
        for first_link in range(edge.links[0], edge.links[1]):
            first = tree.links[np.uint64(first_link)]
            for second_link in range(edge.links[1], edge.links[2]):
                second = tree.links[np.uint64(second_link)]
                cell = np.uint64(first.row * first_stride + second.row * second_stride)
                source = np.uint64(start + first.state * width + second.state)
                factor = first.factor * second.factor
                for column in range(COLUMNS):
                    dense[cell, column] += factor * reduction.matrices[source, column]
    return any_open


@compiled
def _absorbs(dense: Floats, width: int, seat: int, row: int, other: int) -> bool:
    """Whether the row dominates the other. If so, it takes over the other's best cases, so that
    the bound on the seat's best response still covers both."""
    sign, best = (1.0, UPPER) if seat == 0 else (-1.0, LOWER)
    start, other_start = np.uint64(row * width), np.uint64(other * width)
    shortfall = 0.0
    for cell in range(np.uint64(width)):
        difference = dense[other_start + cell, MIDDLE] - dense[start + cell, MIDDLE]
        shortfall = max(shortfall, sign * difference)
    if shortfall > _TIE:
        return False
    for cell in range(np.uint64(width)):
        most = max(sign * dense[start + cell, best], sign * dense[other_start + cell, best])
        dense[start + cell, best] = sign * most
    return True


@compiled
def _assign_slots(
    tree: PublicTree, node: State, prunes: bool | np.bool_, reduction: Reduction
) -> int:
    """Drop the dominated sequences, and return the mover's number of slots."""
    start, count = node.sequences[0], row_count(node, node.mover)
    width, slots, is_open = node.states[1 - node.mover], reduction.slots, reduction.is_open
    used, row = int(node.states[node.mover]), 0
    for state in range(node.states[node.mover]):
        first, kept = row, 0
        while row < count and tree.sequences[start + row].state == state:
            slots[start + row], kept = state, kept + 1
            for earlier in range(first, row if prunes and not is_open[row] else first):
                if is_open[earlier] or slots[start + earlier] == DROPPED:
                    continue
                if _absorbs(reduction.dense, width, node.mover, earlier, row):
                    slots[start + row], kept = DROPPED, kept - 1
                    break
                if _absorbs(reduction.dense, width, node.mover, row, earlier):
                    slots[start + earlier], kept = DROPPED, kept - 1
            row += 1
        for sequence in range(start + first, start + row):
            if (kept > 1 or not prunes) and slots[sequence] != DROPPED:
                slots[sequence], used = used, used + 1
    return used


@compiled
def slot_of(node: State, seat: int, row: int, reduction: Reduction) -> int:
    return int(reduction.slots[np.uint64(node.sequences[0] + row)]) if seat == node.mover else row


@compiled
def settle(index: Integer, cells: int, reduction: Reduction) -> int:
    """Return the start of the node's matrix."""
    start = int(reduction.used[0])
    reduction.used[0] += cells
    reduction.settled[index], reduction.ranges[index, 0] = True, start
    return start


@in_place_kernel
def reduce_node(
    tree: PublicTree, index: Integer, payoffs: Floats, prunes: bool | np.bool_, reduction: Reduction
) -> None:
    """Call this for the children first. Unless it `prunes`, every sequence gets a slot."""
    node, counts = tree.nodes[index], reduction.slot_counts
    has_choices = _gather_payoffs(tree, node, payoffs, reduction)
    counts[index, 0], counts[index, 1] = node.states[0], node.states[1]
    if node.mover != CHANCE:
        counts[index, node.mover] = _assign_slots(tree, node, prunes, reduction)
        has_choices |= counts[index, node.mover] > node.states[node.mover]

    if has_choices:
        start = end = reduction.used[1]
    else:
        start = end = settle(index, node.states[0] * node.states[1], reduction)
    leader = max(node.mover, 0)
    width = node.states[1 - leader]
    for row in range(row_count(node, leader)):
        slot = slot_of(node, leader, row, reduction)
        for other in range(0 if slot == DROPPED else width):
            cell = np.uint64(row * width + other)
            first, second = (other, slot) if leader else (slot, other)
            if not has_choices:
                target = np.uint64(start + first * node.states[1] + second)
                for column in range(COLUMNS):
                    reduction.matrices[target, column] = reduction.dense[cell, column]
            elif reduction.dense[cell, MASS]:
                entry, end = reduction.entries[end], end + 1
                entry.slots[0], entry.slots[1] = first, second
                for column in range(COLUMNS):
                    entry.payoffs[column] = reduction.dense[cell, column]
    if has_choices:
        reduction.settled[index], reduction.used[1] = False, end
        reduction.ranges[index, 0], reduction.ranges[index, 1] = start, end
