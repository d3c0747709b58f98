"""What is left of one subgame, in sequence form, and the passes over it.

Each seat has an array of slots. Its steps carry reach probabilities down them and counterfactual
values up. Terms join the two seats: they are the payoff matrix. Each step and term acts on a run of
slots, one for each history. Indices are unsigned, so that the compiler can vectorise the runs.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.engine.compiler.jit import compiled, in_place_kernel
from onze.engine.state import Floats, Ints, State, States
from onze_agents.solver.histories import NO_STAGE, Histories, span
from onze_agents.solver.numbering import Integer
from onze_agents.solver.public_tree import PublicTree
from onze_agents.solver.reduction import COLUMNS, DROPPED, Reduction, slot_of
from onze_agents.solver.steps import SEATS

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
    """A strategy for each seat, and room to judge it in double precision. All by seat and slot."""

    weights: NDArray[np.float32]  # the probabilities, before they are scaled to sum to 1
    reach: Floats
    values: Floats
    totals: Floats  # by history, for the choice at hand


def empty_form(histories: Histories) -> SequenceForm:
    room = histories.room
    return SequenceForm(
        np.empty((len(histories.stages), SEATS), np.int64),
        np.empty((SEATS, room.places), PLACE),
        np.empty((SEATS, room.steps), STEP),
        np.empty(room.entries, TERM),
        np.empty((COLUMNS, room.entries)),
        np.zeros((TERMS + 1, SEATS), np.int64),
    )


def empty_assessment(histories: Histories) -> Assessment:
    shape = SEATS, histories.room.slots
    weights = np.empty(shape, np.float32)
    return Assessment(weights, np.empty(shape), np.empty(shape), np.empty(histories.room.slots))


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
