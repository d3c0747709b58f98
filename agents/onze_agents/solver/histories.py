"""The public histories that lead to each node, numbered so that a strategy can tell them apart.

A node in which each seat has one private state is a subgame: no belief about the past matters
there, so it is solved once, for all histories. Within a subgame, a stage is a node with all the
histories that reach it. They lie side by side in every array, so the loops over them vectorise.
"""

from typing import NamedTuple

import numpy as np

from onze.engine.compiler.jit import compiled, kernel
from onze.engine.state import CHANCE, Ints, State, States
from onze_agents.solver.public_tree import PublicTree
from onze_agents.solver.steps import SEATS

NO_STAGE = -1

STAGE = np.dtype(
    [
        ("node", "i4"),
        ("crossings", "i4"),  # the first: there is one for each of the node's edges
        ("histories", "i8"),
        ("strategy", "i8"),  # where its part of a strategy starts: by sequence, then by history
    ]
)
# The histories of a stage that cross an edge are those of the next stage from `history` on.
CROSSING = np.dtype([("stage", "i4"), ("history", "i4")])


class Room(NamedTuple):
    """What the largest subgame needs."""

    slots: int
    steps: int
    entries: int
    places: int


class Histories(NamedTuple):
    order: Ints  # of the nodes, children first
    subgames: Ints  # by node: the range of its subgame's stages, parents first; or an empty one
    stages: States
    crossings: States
    strategy_size: int
    room: Room


@compiled
def is_subgame(node: State) -> bool:
    return bool(node.states[0] == 1 and node.states[1] == 1)


@compiled
def span(limits: Ints) -> range:
    return range(limits[0], limits[1])


@compiled
def row_count(node: State, seat: int) -> int:
    if seat == node.mover:
        return int(node.sequences[1] - node.sequences[0])
    return int(node.states[seat])


def number_histories(tree: PublicTree, most_stages: int) -> Histories | None:
    """Return None if there are more stages than that."""
    stages, crossings = np.zeros(most_stages, STAGE), np.zeros(8 * most_stages, CROSSING)
    subgames = np.zeros((len(tree.nodes), 2), np.int32)
    order = _children_first(tree)
    stage_count, crossing_count, size, *room = _unfold(tree, order, subgames, stages, crossings)
    if stage_count == NO_STAGE:
        return None
    used = stages[:stage_count].copy(), crossings[:crossing_count].copy()
    return Histories(order, subgames, *used, size, Room(*room))


@compiled
def _walk(tree: PublicTree, root: int, mark: int, marks: Ints, stack: Ints, found: Ints) -> int:
    """List the nodes under the root, children first, but for those marked at least that high."""
    top, count = 0, 0
    stack[0, 0], stack[0, 1] = root, tree.nodes[root].edges[0]
    while top >= 0:
        node, edge = stack[top, 0], stack[top, 1]
        if edge == tree.nodes[node].edges[1]:
            found[count], count, top = node, count + 1, top - 1
            continue
        stack[top, 1] += 1
        child = tree.edges[edge].child
        if marks[child] < mark:
            marks[child], top = mark, top + 1
            stack[top, 0], stack[top, 1] = child, tree.nodes[child].edges[0]
    return count


@kernel
def _children_first(tree: PublicTree) -> Ints:
    count = len(tree.nodes)
    order, stack = np.empty(count, np.int32), np.empty((count, 2), np.int64)
    _walk(tree, 0, 1, np.zeros(count, np.int64), stack, order)
    return order


@kernel
def _unfold(
    tree: PublicTree, order: Ints, subgames: Ints, stages: States, crossings: States
) -> tuple[int, int, int, int, int, int, int]:
    count = len(tree.nodes)
    outside = count + 1  # a mark for subgames, and for chance nodes that lead only to subgames
    marks = np.zeros(count, np.int64)
    for index in order:
        node = tree.nodes[index]
        needs_history = node.mover != CHANCE
        for edge in span(node.edges):
            needs_history |= not is_subgame(tree.nodes[tree.edges[edge].child])
        if is_subgame(node) or not needs_history:
            marks[index] = outside

    found, stack = np.empty(count, np.int32), np.empty((count, 2), np.int64)
    stage_of = np.full(count, NO_STAGE, np.int64)
    first = crossed = size = most_slots = most_steps = most_entries = most_places = 0
    for root in range(count):
        if not is_subgame(tree.nodes[root]):
            continue
        end = first + _walk(tree, root, root + 1, marks, stack, found)
        if end > len(stages):
            return NO_STAGE, 0, 0, 0, 0, 0, 0
        for index in range(first, end):
            stages[index].node = found[end - 1 - index]
            stage_of[stages[index].node] = index
        stages[first].histories = 1
        slots = steps = entries = places = 0
        for stage in stages[first:end]:
            node = tree.nodes[stage.node]
            if crossed + len(span(node.edges)) > len(crossings):
                return NO_STAGE, 0, 0, 0, 0, 0, 0
            stage.crossings, stage.strategy = crossed, size
            for edge in tree.edges[node.edges[0] : node.edges[1]]:
                crossing, crossed = crossings[crossed], crossed + 1
                crossing.stage = NO_STAGE if marks[edge.child] == outside else stage_of[edge.child]
                if crossing.stage != NO_STAGE:
                    crossing.history = stages[crossing.stage].histories
                    stages[crossing.stage].histories += stage.histories
                    steps += edge.links[SEATS] - edge.links[0]
            states = max(node.states[0], node.states[1])
            size += stage.histories * len(span(node.sequences))
            slots += stage.histories * (states + len(span(node.sequences)))
            steps += states
            places += states + len(span(node.sequences))
            entries += row_count(node, 0) * row_count(node, 1)
        subgames[root, 0], subgames[root, 1], first = first, end, end
        most_slots, most_steps = max(most_slots, slots), max(most_steps, steps)
        most_entries, most_places = max(most_entries, entries), max(most_places, places)
    return first, crossed, size, most_slots, most_steps, most_entries, most_places
