"""The public histories that lead to each node, numbered so that a strategy can tell them apart.

A node in which each seat has one private state is a subgame: no belief about the past matters
there, so it is solved once, for all histories. Within a subgame, a stage is a node with all the
histories that reach it. They lie side by side in every array, so the loops over them vectorise.

Take a subgame whose root A has edges to B and to C, while B has an edge to C, and C one to D:

    A --> B --> C --> D
    '-----------^

Stages are taken parents first. Each edge gets a crossing, which appends all the histories of its
stage to those of the next stage, and notes where they start there:

    edge    crossing.history    the next stage then has
    A -> B  0                   B: 0 = A B
    A -> C  0                   C: 0 = A C
    B -> C  1                   C: 0 = A C, 1 = A B C
    C -> D  0                   D: 0 = A C D, 1 = A B C D

So a history's number is the sum of the crossings on its way: A B C D is 0 + 1 + 0. If the mover at
D has three sequences, D takes 3 * 2 entries of a strategy. Sequence 2 after history 1 lies at
`stage.strategy + 2 * 2 + 1`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.engine import history
from onze.engine.actions import NO_TARGET, NUM_ACTIONS, TABLE, WAIT, first_of, without_first
from onze.engine.chance import Hash, mix
from onze.engine.compiler.jit import compiled, kernel
from onze.engine.sight import HIDDEN, SeenDraw
from onze.engine.state import (
    CHANCE,
    MAX_PLAYERS,
    NO_ACTION,
    NO_CARD,
    VALUES,
    Floats,
    Ints,
    Masks,
    State,
    States,
)
from onze_agents.solver.public_tree import SEATS, PublicTree, draw_label, effects_label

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


class BufferSizes(NamedTuple):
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
    buffers: BufferSizes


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
    stage_count, crossing_count, size, *buffers = _unfold(tree, order, subgames, stages, crossings)
    if stage_count == NO_STAGE:
        return None
    used = stages[:stage_count].copy(), crossings[:crossing_count].copy()
    return Histories(order, subgames, *used, size, BufferSizes(*buffers))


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
        # Each node of this subgame becomes a stage, parents first, and the root has one history.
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
            # The stage's share of a strategy, and of the buffers that solving this subgame needs.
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


# From a "history" observation to its sequences in a strategy, by walking the tree as it tells.

NOWHERE = -1
_NODE, _STATE, _STAGE, _HISTORY = range(4)  # of a cursor

# By card, target and value. NO_TARGET counts from the end.
_ACTION_OF = np.full((VALUES + 1, MAX_PLAYERS + 1, VALUES + 1), NO_ACTION, np.int8)
_ACTION_OF[*np.transpose(TABLE[:WAIT])] = range(WAIT)


@compiled
def _card_at(row: Floats, start: int) -> int:
    card = NO_CARD
    for value in range(VALUES):
        card = value + 1 if row[start + value] else card
    return card


@compiled
def _read_draw(row: Floats, start: int, viewer: int, before_action: bool) -> SeenDraw:
    """With `before_action`, leave out a shuffle that the draw's action caused."""
    actor = int(row[start + history.SEAT + 1] != 0)
    target = NO_TARGET
    for seat in range(SEATS):
        target = seat ^ actor if row[start + history.TARGET + seat] else target
    played, value = _card_at(row, start + history.PLAYED), _card_at(row, start + history.VALUE)
    shuffled = row[start + history.SHUFFLED] != 0 and not (before_action and played != NO_CARD)
    redrawn = HIDDEN if actor else _card_at(row, start + history.REDRAWN)
    return SeenDraw(
        actor ^ viewer,
        row[start + history.FORCED] != 0,
        HIDDEN if actor else _card_at(row, start + history.CARD),
        shuffled,
        redrawn if shuffled else NO_CARD,
        int(_ACTION_OF[played, target, value]),
        row[start + history.BLOCKED] != 0,
        _card_at(row, start + history.EXPOSED),
        row[start + history.PUT_OUT] != 0,
        _card_at(row, start + history.ACTOR_CARD),
        _card_at(row, start + history.TARGET_CARD),
    )


@compiled
def _cross(
    tree: PublicTree, histories: Histories, viewer: int, row: int, label: Hash, cursor: Ints
) -> bool:
    """Follow the viewer's link that has this row and label, if there is one."""
    for offset, number in enumerate(span(tree.nodes[cursor[_NODE]].edges)):
        edge = tree.edges[number]
        for index in range(edge.links[viewer], edge.links[viewer + 1]):
            link = tree.links[np.uint64(index)]
            if link.label != label or link.row != row:
                continue
            cursor[_NODE], cursor[_STATE] = edge.child, link.state
            if is_subgame(tree.nodes[edge.child]):
                cursor[_STAGE], cursor[_HISTORY] = histories.subgames[edge.child, 0], 0
            elif cursor[_STAGE] != NO_STAGE:
                crossing = histories.crossings[histories.stages[cursor[_STAGE]].crossings + offset]
                cursor[_STAGE] = crossing.stage
                cursor[_HISTORY] += crossing.history
            return True
    return False


@compiled
def _follow_action(
    tree: PublicTree, histories: Histories, viewer: int, action: int, effects: Hash, cursor: Ints
) -> bool:
    node = tree.nodes[cursor[_NODE]]
    for row, index in enumerate(span(node.sequences)):
        sequence, is_own = tree.sequences[index], node.mover == viewer
        if sequence.actions >> action & 1 and (sequence.state == cursor[_STATE] or not is_own):
            label = mix(effects, first_of(sequence.actions))
            return _cross(tree, histories, viewer, row if is_own else cursor[_STATE], label, cursor)
    return False


@compiled
def _follow_row(
    tree: PublicTree, histories: Histories, row: Floats, four_when_held: bool, cursor: Ints
) -> bool:
    """Move the cursor to the viewer's decision, and return whether the tree has it."""
    viewer = int(row[history.FIRST_PLAYER] == 0)
    cursor[_NODE] = cursor[_STATE] = cursor[_HISTORY] = 0
    cursor[_STAGE] = histories.subgames[0, 0]
    label = mix(0, _card_at(row, history.DEALT))
    for start in range(history.HEADER_SIZE, len(row), history.DRAW_SIZE):
        label = draw_label(label, _read_draw(row, start, viewer, not four_when_held))
        draw, later = _read_draw(row, start, viewer, False), start + history.DRAW_SIZE
        is_latest = later == len(row) or not (
            row[later + history.SEAT] or row[later + history.SEAT + 1]
        )
        if draw.action == NO_ACTION and not is_latest:
            continue  # a discarded card that applied itself
        if not _cross(tree, histories, viewer, cursor[_STATE], label, cursor):
            return False
        if is_latest:
            return bool(draw.action == NO_ACTION and tree.nodes[cursor[_NODE]].mover == viewer)
        effects = effects_label(draw, four_when_held)
        if not _follow_action(tree, histories, viewer, draw.action, effects, cursor):
            return False
        label = mix(0, NO_CARD if four_when_held else draw.redrawn)
    return False


@kernel
def find_sequences(
    tree: PublicTree,
    histories: Histories,
    observations: NDArray[np.float32],
    rows: Ints,
    four_when_held: bool,
) -> tuple[Ints, Masks]:
    """For each of the rows and each action, its index in a strategy, or NOWHERE.

    Actions that do the same share an index. The second array marks the lowest of them.
    """
    indices = np.full((len(rows), NUM_ACTIONS), NOWHERE, np.int32)
    lowest = np.zeros((len(rows), NUM_ACTIONS), np.bool_)
    cursor = np.empty(4, np.int64)
    for place, row in enumerate(rows):
        if not _follow_row(tree, histories, observations[row], four_when_held, cursor):
            continue
        stage = histories.stages[cursor[_STAGE]]
        for offset, index in enumerate(span(tree.nodes[cursor[_NODE]].sequences)):
            if tree.sequences[index].state == cursor[_STATE]:
                actions = tree.sequences[index].actions
                lowest[place, first_of(actions)] = True
                while actions:
                    found = stage.strategy + offset * stage.histories + cursor[_HISTORY]
                    indices[place, first_of(actions)], actions = found, without_first(actions)
    return indices, lowest
