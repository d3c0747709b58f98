"""A subgame under one round's payoffs: reduced by dominance, and then written in sequence form.

The reduction runs from the leaves up. A node is settled when nothing is left to choose in it or
under it. It then is a matrix of payoffs, by the seats' private states, and goes into its parents'
payoffs. Dominance is decided on the real payoffs of this round, never on how a move looks: in a
match, even playing England can be right.

In the sequence form, each seat has an array of slots. Its steps carry reach probabilities down them
and counterfactual values up. Terms join the two seats: they are the payoff matrix. Each step and
term acts on a run of slots, one for each history. Indices are unsigned, so that the compiler can
vectorise the runs.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.engine.compiler.jit import compiled, in_place_kernel
from onze.engine.state import CHANCE, Floats, Ints, Masks, State, States
from onze_agents.solver.histories import NO_STAGE, Histories, row_count, span
from onze_agents.solver.public_tree import SEATS, Integer, PublicTree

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


# The sequence form of what is left, and the passes over it.

NEVER_PLAYED = 1e-10  # a smaller weight in a strategy only says how likely a slip is

# A link from one run to another; or, with actions, a choice among that many runs from `child` on.
STEP = np.dtype(
    [("parent", "u4"), ("child", "u4"), ("length", "u4"), ("actions", "u4"), ("factor", "f8")]
)
TERM = np.dtype([("slots", "u4", SEATS), ("length", "u4")])
# The run that holds a slot of a stage. A private state that only one link leads to shares the run
# of that link's row, so its reach is the run's times `scale`.
PLACE = np.dtype([("start", "u4"), ("links", "u4"), ("scale", "f8")])


class SequenceForm(NamedTuple):
    first_places: Ints  # by stage and seat
    places: States  # by seat
    steps: States  # by seat
    terms: States
    payoffs: Floats  # by column and term
    counts: Ints  # by kind and seat


SLOTS, PLACES, STEPS, TERMS = range(4)  # the kinds of counts


class Assessment(NamedTuple):
    """Each seat's strategy, and buffers to evaluate it in double precision. By seat and slot."""

    weights: NDArray[np.float32]  # the probabilities, before they are scaled to sum to 1
    reach: Floats
    values: Floats
    totals: Floats  # by history, for the choice at hand


def empty_form(histories: Histories) -> SequenceForm:
    sizes = histories.buffers
    return SequenceForm(
        np.empty((len(histories.stages), SEATS), np.int64),
        np.empty((SEATS, sizes.places), PLACE),
        np.empty((SEATS, sizes.steps), STEP),
        np.empty(sizes.entries, TERM),
        np.empty((COLUMNS, sizes.entries)),
        np.zeros((TERMS + 1, SEATS), np.int64),
    )


def empty_assessment(histories: Histories) -> Assessment:
    shape = SEATS, histories.buffers.slots
    weights = np.empty(shape, np.float32)
    return Assessment(weights, np.empty(shape), np.empty(shape), np.empty(histories.buffers.slots))


@compiled
def _take(form: SequenceForm, kind: int, seat: int, count: int) -> int:
    first = int(form.counts[kind, seat])
    form.counts[kind, seat] += count
    return first


@compiled
def place_of(form: SequenceForm, stage: int, seat: int, slot: int) -> State:
    return form.places[seat, np.uint64(form.first_places[stage, seat] + slot)]


@compiled
def _add_step(form: SequenceForm, seat: int, parent: State, child: int, length: int) -> State:
    step = form.steps[seat, _take(form, STEPS, seat, 1)]
    step.parent, step.child, step.length, step.actions = parent.start, child, length, 0
    return step


@compiled
def _add_choices(
    tree: PublicTree, index: int, stage: State, reduction: Reduction, form: SequenceForm
) -> None:
    node, chooser = tree.nodes[stage.node], -1
    seat = node.mover
    for sequence in span(node.sequences):
        state, slot = tree.sequences[sequence].state, reduction.slots[sequence]
        if slot != DROPPED and slot != state:
            parent, place = place_of(form, index, seat, state), place_of(form, index, seat, slot)
            place.start, place.scale = _take(form, SLOTS, seat, stage.histories), parent.scale
            if state != chooser:
                chooser = state
                _add_step(form, seat, parent, place.start, stage.histories)
            form.steps[seat, form.counts[STEPS, seat] - 1].actions += 1


@compiled
def _add_links(
    tree: PublicTree,
    histories: Histories,
    index: int,
    edge: State,
    crossing: State,
    reduction: Reduction,
    form: SequenceForm,
) -> None:
    stage, later = histories.stages[index], crossing.stage
    node, length = tree.nodes[stage.node], histories.stages[later].histories
    for seat in range(SEATS):
        links = range(edge.links[seat], edge.links[seat + 1])
        if crossing.history == 0:
            count = reduction.slot_counts[edge.child, seat]
            form.first_places[later, seat] = _take(form, PLACES, seat, count)
            for state in range(tree.nodes[edge.child].states[seat]):
                place_of(form, later, seat, state).links = length > stage.histories
            for link in links:
                place_of(form, later, seat, tree.links[link].state).links += 1
            for state in range(tree.nodes[edge.child].states[seat]):
                place = place_of(form, later, seat, state)
                if place.links > 1:
                    place.start, place.scale = _take(form, SLOTS, seat, length), 1
        for number in links:
            link = tree.links[np.uint64(number)]
            parent = place_of(form, index, seat, slot_of(node, seat, link.row, reduction))
            place, factor = place_of(form, later, seat, link.state), parent.scale * link.factor
            if place.links == 1:
                place.start, place.scale = parent.start, factor
            else:
                start = place.start + crossing.history
                _add_step(form, seat, parent, start, stage.histories).factor = factor


@in_place_kernel
def write_form(
    tree: PublicTree, histories: Histories, root: Integer, reduction: Reduction, form: SequenceForm
) -> None:
    """Write the subgame that starts at this node, without the nodes that are settled."""
    first = histories.subgames[root, 0]
    for seat in range(SEATS):
        form.counts[STEPS, seat] = form.counts[TERMS, seat] = form.first_places[first, seat] = 0
        form.counts[SLOTS, seat], form.counts[PLACES, seat] = 1, reduction.slot_counts[root, seat]
        form.places[seat, 0].start, form.places[seat, 0].scale = 0, 1
    for index in span(histories.subgames[root]):
        stage = histories.stages[index]
        if reduction.settled[stage.node]:
            continue
        _add_choices(tree, index, stage, reduction, form)
        for offset, number in enumerate(span(tree.nodes[stage.node].edges)):
            edge, crossing = tree.edges[number], histories.crossings[stage.crossings + offset]
            if crossing.stage != NO_STAGE and not reduction.settled[edge.child]:
                _add_links(tree, histories, index, edge, crossing, reduction, form)
        for number in span(reduction.ranges[stage.node]):
            entry, term = reduction.entries[number], np.uint64(_take(form, TERMS, 0, 1))
            form.terms[term].length, scale = stage.histories, 1.0
            for seat in range(SEATS):
                place = place_of(form, index, seat, entry.slots[seat])
                form.terms[term].slots[seat], scale = place.start, scale * place.scale
            for column in range(COLUMNS):
                form.payoffs[column, term] = scale * entry.payoffs[column]


@compiled
def run_of(step: State, action: Any) -> Any:
    return np.uint64(step.child) + np.uint64(action) * np.uint64(step.length)


@compiled
def add_run(targets: Floats, to: Any, sources: Floats, of: Any, factor: float, length: Any) -> None:
    to, of, scale = np.uint64(to), np.uint64(of), targets.dtype.type(factor)
    if length == 1:
        targets[to] += scale * sources[of]
        return
    for history in range(np.uint64(length)):
        targets[to + history] += scale * sources[of + history]


@compiled
def clear(slots: NDArray[Any], count: int) -> None:
    for slot in range(count):
        slots[slot] = 0


@compiled
def add_payoffs(
    form: SequenceForm, seat: Integer, column: Integer, reach: Floats, values: Floats
) -> None:
    """Start the seat's counterfactual values, against the other seat's reach probabilities."""
    clear(values, form.counts[SLOTS, seat])
    sign, payoffs = 1 - 2 * seat, form.payoffs[column]
    for index in range(form.counts[TERMS, 0]):
        term = form.terms[index]
        own, other = term.slots[np.uint64(seat)], term.slots[np.uint64(1 - seat)]
        add_run(values, own, reach, other, sign * payoffs[index], term.length)


@in_place_kernel
def follow_strategy(form: SequenceForm, seat: int, slip: float, assessment: Assessment) -> None:
    """Work out the seat's reach, if `slip`, of either sign, is added to each probability."""
    weights, reach, scales = assessment.weights[seat], assessment.reach[seat], assessment.totals
    clear(reach, form.counts[SLOTS, seat])
    reach[0] = 1
    for step in form.steps[seat, : form.counts[STEPS, seat]]:
        if not step.actions:
            add_run(reach, step.child, reach, step.parent, step.factor, step.length)
            continue
        parent, length = np.uint64(step.parent), np.uint64(step.length)
        for history in range(length):
            scales[history] = 0
        for action in range(step.actions):
            add_run(scales, 0, weights, run_of(step, action), 1.0, length)
        for history in range(length):
            scales[history] = 1 / scales[history]
        for action in range(step.actions):
            run = run_of(step, action)
            for history in range(length):
                probability = max(weights[run + history] * scales[history] + slip, 0.0)
                reach[run + history] = reach[parent + history] * probability


@in_place_kernel
def best_response(
    form: SequenceForm, seat: Integer, column: Integer, assessment: Assessment
) -> float:
    """The most that the seat can get against the other's reach, as a payoff to seat 0."""
    values, best = assessment.values[seat], assessment.totals
    add_payoffs(form, seat, column, assessment.reach[1 - seat], values)
    for index in range(form.counts[STEPS, seat] - 1, -1, -1):
        step = form.steps[seat, index]
        if not step.actions:
            add_run(values, step.parent, values, step.child, step.factor, step.length)
            continue
        first, last, length = (
            run_of(step, 0),
            run_of(step, step.actions - 1),
            np.uint64(step.length),
        )
        for history in range(length):
            best[history] = max(values[first + history], values[last + history])
        for action in range(1, step.actions - 1):
            run = run_of(step, action)
            for history in range(length):
                best[history] = max(best[history], values[run + history])
        add_run(values, step.parent, best, 0, 1.0, length)
    return float((1 - 2 * seat) * values[0])
