"""Predictive CFR+ (Farina, Kroer and Sandholm, 2021), with alternating updates.

It runs in single precision. No bound rests on it: the best responses to its strategy give those.
"""

from typing import NamedTuple

import numpy as np

from onze.engine.compiler.jit import compiled, in_place_kernel
from onze.engine.state import Floats, State
from onze_agents.solver.histories import Histories
from onze_agents.solver.public_tree import SEATS
from onze_agents.solver.sequence_form import (
    MASS,
    MIDDLE,
    NEVER_PLAYED,
    SLOTS,
    STEPS,
    Assessment,
    SequenceForm,
    add_payoffs,
    add_run,
    best_response,
    clear,
    follow_strategy,
    run_of,
)

_AVERAGING_POWER = 6  # iteration t counts t**6 times in the average
_FAINT = np.float32(NEVER_PLAYED / 2)
_ZERO, _ONE = np.float32(0), np.float32(1)


class Regrets(NamedTuple):
    """By seat and slot."""

    regrets: Floats
    current: Floats  # probabilities
    average: Floats  # of the reach probabilities, unscaled
    visits: Floats  # the same with all iterations counting alike; kept only with slips
    reach: Floats
    values: Floats
    totals: Floats  # by history, for the choice at hand


def empty_regrets(histories: Histories) -> Regrets:
    slots = histories.buffers.slots
    by_seat = (np.empty((SEATS, slots), np.float32) for _ in Regrets._fields[1:])
    return Regrets._make([*by_seat, np.empty(slots, np.float32)])


@compiled
def _sum_runs(step: State, sources: Floats, totals: Floats) -> None:
    for history in range(np.uint64(step.length)):
        totals[history] = sources[run_of(step, 0) + history] + sources[run_of(step, 1) + history]
    for action in range(2, step.actions):
        add_run(totals, 0, sources, run_of(step, action), 1.0, step.length)


@in_place_kernel
def _spread_reach(form: SequenceForm, seat: int, weight: float, slip: float, cfr: Regrets) -> None:
    """Scale the seat's current strategy to sum to 1, follow it, and add it to the average."""
    current, average, reach = cfr.current[seat], cfr.average[seat], cfr.reach[seat]
    totals, share, least = cfr.totals, np.float32(weight), np.float32(slip)
    clear(reach, form.counts[SLOTS, seat])
    reach[0] = 1
    for step in form.steps[seat, : form.counts[STEPS, seat]]:
        if not step.actions:
            add_run(reach, step.child, reach, step.parent, step.factor, step.length)
            continue
        _sum_runs(step, current, totals)
        parent, even = np.uint64(step.parent), _ONE / np.float32(step.actions)
        for action in range(step.actions):
            run = run_of(step, action)
            for history in range(np.uint64(step.length)):
                total = totals[history]
                probability = current[run + history] / total if total > _ZERO else even
                reached = reach[parent + history] * (probability + least)
                current[run + history], reach[run + history] = probability, reached
                average[run + history] += share * reached
            if slip:
                add_run(cfr.visits[seat], run, reach, run, 1.0, step.length)


@in_place_kernel
def _update_regrets(form: SequenceForm, seat: int, cfr: Regrets) -> None:
    """Leave the next strategy, unscaled, in `current`. The prediction is the latest regret."""
    regrets, current, values = cfr.regrets[seat], cfr.current[seat], cfr.values[seat]
    expected = cfr.totals
    add_payoffs(form, seat, MIDDLE, cfr.reach[1 - seat], values)
    for index in range(form.counts[STEPS, seat] - 1, -1, -1):
        step = form.steps[seat, index]
        if not step.actions:
            add_run(values, step.parent, values, step.child, step.factor, step.length)
            continue
        first, second, length = run_of(step, 0), run_of(step, 1), np.uint64(step.length)
        for history in range(length):
            expected[history] = (
                current[first + history] * values[first + history]
                + current[second + history] * values[second + history]
            )
        for action in range(2, step.actions):
            run = run_of(step, action)
            for history in range(length):
                expected[history] += current[run + history] * values[run + history]
        add_run(values, step.parent, expected, 0, 1.0, length)
        for action in range(step.actions):
            run = run_of(step, action)
            for history in range(length):
                latest = values[run + history] - expected[history]
                regret = max(regrets[run + history] + latest, _ZERO)
                regrets[run + history] = regret
                current[run + history] = max(regret + latest, _ZERO)


@compiled
def start_afresh(form: SequenceForm, slip: float, cfr: Regrets) -> None:
    for seat in range(SEATS):
        clear(cfr.regrets[seat], form.counts[SLOTS, seat])
        clear(cfr.current[seat], form.counts[SLOTS, seat])
        clear(cfr.average[seat], form.counts[SLOTS, seat])
        clear(cfr.visits[seat], form.counts[SLOTS, seat] if slip else 0)
        _spread_reach(form, seat, 0.0, slip, cfr)


@in_place_kernel
def start_again(form: SequenceForm, slip: float, assessment: Assessment, cfr: Regrets) -> None:
    """Start from the assessment's strategies, with regrets as small as each choice is rare.

    Where only a slip leads, the regrets of the first iterations would outweigh all later ones.
    """
    for seat in range(SEATS):
        follow_strategy(form, 1 - seat, slip, assessment)
        best_response(form, seat, np.int64(MASS), assessment)
        weights, masses = assessment.weights[seat], assessment.values[seat]
        for step in form.steps[seat, : form.counts[STEPS, seat]]:
            for slot in range(step.child, step.child + step.actions * step.length):
                cfr.current[seat, slot] = weights[slot]
                cfr.average[seat, slot] = cfr.visits[seat, slot] = 0
                cfr.regrets[seat, slot] = weights[slot] * abs(masses[slot])
        _spread_reach(form, seat, 0.0, slip, cfr)


@compiled
def iterate(form: SequenceForm, iteration: int, slip: float, cfr: Regrets) -> None:
    for seat in range(SEATS):
        _update_regrets(form, seat, cfr)
        _spread_reach(form, seat, float(iteration) ** _AVERAGING_POWER, slip, cfr)


@compiled
def _add_faint_weights(step: State, visits: Floats, totals: Floats, weights: Floats) -> None:
    _sum_runs(step, visits, totals)
    for action in range(step.actions):
        run = run_of(step, action)
        for history in range(np.uint64(step.length)):
            if totals[history] > _ZERO:
                weights[run + history] += _FAINT * (visits[run + history] / totals[history])


@in_place_kernel
def write_average(
    form: SequenceForm,
    seat: int,
    negligible: float,
    slip: float,
    cfr: Regrets,
    assessment: Assessment,
) -> None:
    """Where the seat's own play never led, take its current strategy.

    Negligible probabilities are left over from early iterations, and are dropped. With slips, such
    an action keeps a weight too faint to be played, by how often it was tried: those are the
    beliefs to which the other seat's regrets have answered.
    """
    average, current, totals = cfr.average[seat], cfr.current[seat], cfr.totals
    weights, least = assessment.weights[seat], np.float32(negligible)
    for step in form.steps[seat, : form.counts[STEPS, seat]]:
        if not step.actions:
            continue
        _sum_runs(step, average, totals)
        for action in range(step.actions):
            run = run_of(step, action)
            for history in range(np.uint64(step.length)):
                total, latest = totals[history], current[run + history]
                probability = average[run + history] / total if total > _ZERO else latest
                weights[run + history] = probability if probability > least else _ZERO
        if slip:
            _add_faint_weights(step, cfr.visits[seat], totals, weights)
