"""What is left of one subgame, in sequence form, and the passes over it.

Each seat has an array of slots. Its steps carry reach probabilities down them and counterfactual
values up. Terms join the two seats: they are the payoff matrix. Each step and term acts on a run of
slots, one for each history. Indices are unsigned, so that the compiler can vectorise the runs.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.engine.jit import compiled, in_place_kernel
from onze.engine.state import Floats, Ints, State, States
from onze_agents.solver.histories import NO_STAGE, Histories, span
from onze_agents.solver.public_tree import PublicTree
from onze_agents.solver.reduction import COLUMNS, DROPPED, Reduction, slot_of
from onze_agents.solver.steps import SEATS

CERTAIN = 2**16 - 1  # a strategy gives each sequence a weight up to this

# A link from one run to another; or, with actions, a choice among that many runs from `child` on.
STEP = np.dtype(
    [("parent", "u4"), ("child", "u4"), ("length", "u4"), ("actions", "u4"), ("factor", "f8")]
)
TERM = np.dtype([("slots", "u4", SEATS), ("length", "u4"), ("entry", "u4")])


class SequenceForm(NamedTuple):
    starts: Ints  # by stage and seat: the first slot
    steps: States  # by seat
    terms: States
    payoffs: Floats  # by column and term
    slot_counts: Ints  # by seat
    step_counts: Ints  # by seat; then the number of terms


class Assessment(NamedTuple):
    """A strategy for each seat, and room to judge it in double precision. All by seat and slot."""

    weights: NDArray[np.uint16]
    reach: Floats
    values: Floats


def empty_form(histories: Histories) -> SequenceForm:
    return SequenceForm(
        np.empty((len(histories.stages), SEATS), np.int64),
        np.empty((SEATS, histories.room.steps), STEP),
        np.empty(histories.room.entries, TERM),
        np.empty((COLUMNS, histories.room.entries)),
        np.zeros(SEATS, np.int64),
        np.zeros(SEATS + 1, np.int64),
    )


def empty_assessment(histories: Histories) -> Assessment:
    shape = SEATS, histories.room.slots
    return Assessment(np.empty(shape, np.uint16), np.empty(shape), np.empty(shape))


@compiled
def _add_step(form: SequenceForm, seat: int, parent: int, child: int, length: int) -> State:
    step = form.steps[seat, form.step_counts[seat]]
    form.step_counts[seat] += 1
    step.parent, step.child, step.length, step.actions = parent, child, length, 0
    return step


@in_place_kernel
def write_form(
    tree: PublicTree, histories: Histories, root: int, reduction: Reduction, form: SequenceForm
) -> None:
    for seat in range(SEATS):
        form.slot_counts[seat] = form.step_counts[seat] = 0
    for index in span(histories.subgames[root]):
        stage = histories.stages[index]
        for seat in range(0 if reduction.settled[stage.node] else SEATS):
            form.starts[index, seat] = form.slot_counts[seat]
            form.slot_counts[seat] += stage.histories * reduction.slot_counts[stage.node, seat]

    terms = 0
    for index in span(histories.subgames[root]):
        stage = histories.stages[index]
        if reduction.settled[stage.node]:
            continue
        node, length, starts = tree.nodes[stage.node], stage.histories, form.starts[index]
        chooser = -1
        for sequence in span(node.sequences):
            state, slot = tree.sequences[sequence].state, reduction.slots[sequence]
            if slot != DROPPED and slot != state:
                if state != chooser:
                    chooser, start = state, starts[node.mover]
                    _add_step(form, node.mover, start + state * length, start + slot * length, length)
                form.steps[node.mover, form.step_counts[node.mover] - 1].actions += 1
        for place, edge in enumerate(tree.edges[node.edges[0] : node.edges[1]]):
            crossing = histories.crossings[stage.crossings + place]
            if crossing.stage == NO_STAGE or reduction.settled[edge.child]:
                continue
            spacing = histories.stages[crossing.stage].histories
            for seat in range(SEATS):
                start = form.starts[crossing.stage, seat] + crossing.history
                for link in tree.links[edge.links[seat] : edge.links[seat + 1]]:
                    parent = starts[seat] + slot_of(node, seat, link.row, reduction) * length
                    step = _add_step(form, seat, parent, start + link.state * spacing, length)
                    step.factor = link.factor
        for place in span(reduction.ranges[stage.node]):
            entry, term = reduction.entries[place], form.terms[terms]
            term.length = length
            for seat in range(SEATS):
                term.slots[seat] = starts[seat] + entry.slots[seat] * length
            for column in range(COLUMNS):
                form.payoffs[column, terms] = entry.payoffs[column]
            terms += 1
    form.step_counts[SEATS] = terms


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
def add_payoffs(form: SequenceForm, seat: int, column: int, reach: Floats, values: Floats) -> None:
    """Start the seat's counterfactual values, against the other seat's reach probabilities."""
    clear(values, form.slot_counts[seat])
    sign, payoffs = 1 - 2 * seat, form.payoffs[column]
    for index in range(form.step_counts[SEATS]):
        term = form.terms[index]
        own, other = term.slots[np.uint64(seat)], term.slots[np.uint64(1 - seat)]
        add_run(values, own, reach, other, sign * payoffs[index], term.length)


@in_place_kernel
def follow_strategy(form: SequenceForm, seat: int, slip: float, assessment: Assessment) -> None:
    """Work out the seat's reach, if `slip` is added to the probability of each action."""
    weights, reach, scales = assessment.weights[seat], assessment.reach[seat], assessment.values[seat]
    clear(reach, form.slot_counts[seat])
    reach[0] = 1
    for step in form.steps[seat, : form.step_counts[seat]]:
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
                probability = weights[run + history] * scales[history] + slip
                reach[run + history] = reach[parent + history] * probability


@in_place_kernel
def best_response(form: SequenceForm, seat: int, column: int, assessment: Assessment) -> float:
    """The most that the seat can get against the other's reach, as a payoff to seat 0."""
    values = assessment.values[seat]
    add_payoffs(form, seat, column, assessment.reach[1 - seat], values)
    for index in range(form.step_counts[seat] - 1, -1, -1):
        step = form.steps[seat, index]
        if not step.actions:
            add_run(values, step.parent, values, step.child, step.factor, step.length)
            continue
        parent, length = np.uint64(step.parent), np.uint64(step.length)
        add_run(values, parent, values, step.child, 1.0, length)
        for action in range(1, step.actions):
            run = run_of(step, action)
            for history in range(length):
                values[parent + history] = max(values[parent + history], values[run + history])
    return float((1 - 2 * seat) * values[0])
