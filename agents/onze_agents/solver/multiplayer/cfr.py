"""Predictive CFR+ on a graph, for one seat after another.

A seat's pass goes only where the other seats' present strategies lead, which is a small share of
the graph. So that the rest is played sensibly too, the strategies start as best replies to seats
that slip into every move now and then.
"""

from typing import NamedTuple

import numpy as np

from onze.engine.compiler.jit import compiled, in_place_kernel
from onze.engine.state import Floats, Ints
from onze_agents.solver.multiplayer.graph import ENDINGS, ROOT, Graph

_OPENING_SLIPS = (1.0, 0.3, 0.1)
_AVERAGING_POWER = 2  # iteration t counts t**2 times in the average
_ROUNDING = 1e-9  # a move that gains less is no better
_NEGLIGIBLE = 1e-3  # a smaller probability is left over from early iterations


class _Arrays(NamedTuple):
    # By slot.
    current: Floats  # probabilities
    regrets: Floats
    average: Floats  # unscaled
    move_values: Floats  # counterfactual
    # By information state: the sums of its positions' two reach probabilities, and their ratio.
    others_mass: Floats
    mass: Floats
    own_reach: Floats
    # By position.
    others_reach: Floats  # of chance and the other seats
    reach: Floats
    values: Floats
    visited: Ints


class Cfr:
    def __init__(self, graph: Graph) -> None:
        self._iterations = 0
        self._graph, self._seats = graph, range(graph.payoffs.shape[1])[::-1]
        by_slot = np.zeros((3, len(graph.odds)))
        by_state = np.zeros((3, len(graph.seats)))
        by_position = np.zeros((3, len(graph.states)))
        self._arrays = _Arrays._make(
            [graph.odds.copy(), *by_slot, *by_state, *by_position, np.empty_like(graph.order)]
        )

    def iterate(self) -> None:
        since_opening = self._iterations - len(_OPENING_SLIPS) + 1
        for seat in self._seats:
            if since_opening > 0:
                _evaluate(self._graph, seat, 0.0, self._arrays)
                _match_regrets(self._graph, seat, since_opening**_AVERAGING_POWER, self._arrays)
            else:
                _evaluate(self._graph, seat, _OPENING_SLIPS[self._iterations], self._arrays)
                _take_best_moves(self._graph, seat, self._arrays)
        self._iterations += 1

    def strategy(self) -> Floats:
        """The average so far, by slot."""
        starts = self._graph.starts

        def scaled(weights: Floats) -> Floats:
            totals = np.add.reduceat(weights, starts[:-1])
            return np.asarray(weights / np.repeat(totals, np.diff(starts)))

        # The present strategy fills in where the seat's own play has never led.
        average = scaled(self._arrays.average + _ROUNDING * self._arrays.current)
        return scaled(np.where(average > _NEGLIGIBLE, average, 0))


@compiled
def _probability(graph: Graph, slot: int, slip: float, cfr: _Arrays) -> float:
    if slip == 0:
        return float(cfr.current[slot])
    return float((1 - slip) * cfr.current[slot] + slip * graph.odds[slot])


@in_place_kernel
def _evaluate(graph: Graph, seat: int, slip: float, cfr: _Arrays) -> None:
    """Add up the seat's `move_values` and masses. The other seats play at random with `slip`."""
    cfr.others_reach[ROOT] = cfr.reach[ROOT] = 1
    visits = 0
    for position in graph.order[::-1]:
        others_reach, reach = cfr.others_reach[position], cfr.reach[position]
        if others_reach == 0:
            continue
        cfr.visited[visits] = position
        visits += 1
        state = graph.states[position]
        is_own, start = graph.seats[state] == seat, graph.starts[state]
        for slot in range(start, graph.starts[state + 1]):
            probability = _probability(graph, slot, 0.0 if is_own else slip, cfr)
            if is_own or probability > 0:
                child = graph.children[graph.first_moves[position] + slot - start]
                cfr.others_reach[child] += others_reach if is_own else others_reach * probability
                cfr.reach[child] += reach * probability

    for ending in range(ENDINGS):
        cfr.values[ending] = graph.payoffs[ending, seat]
    for position in cfr.visited[:visits][::-1]:
        state, others_reach, value = graph.states[position], cfr.others_reach[position], 0.0
        is_own, start = graph.seats[state] == seat, graph.starts[state]
        for slot in range(start, graph.starts[state + 1]):
            probability = _probability(graph, slot, 0.0 if is_own else slip, cfr)
            if is_own or probability > 0:
                after = cfr.values[graph.children[graph.first_moves[position] + slot - start]]
                value += probability * after
                if is_own:
                    cfr.move_values[slot] += others_reach * after
        if is_own:
            cfr.others_mass[state] += others_reach
            cfr.mass[state] += cfr.reach[position]
        cfr.values[position] = value
        cfr.others_reach[position] = cfr.reach[position] = 0


@in_place_kernel
def _take_best_moves(graph: Graph, seat: int, cfr: _Arrays) -> None:
    for state in range(len(graph.seats)):
        if graph.seats[state] != seat:
            continue
        slots = range(graph.starts[state], graph.starts[state + 1])
        best, rounding = slots.start, _ROUNDING * cfr.others_mass[state]
        for slot in slots:
            if cfr.move_values[slot] > cfr.move_values[best] + rounding:
                best = slot
        for slot in slots:
            cfr.current[slot], cfr.move_values[slot] = slot == best, 0
        cfr.others_mass[state] = cfr.mass[state] = 0


@compiled
def _update_state(slots: range, others_mass: float, cfr: _Arrays) -> None:
    """The prediction of the next regret is the latest. Without any, the strategy stays."""
    expected = total = 0.0
    for slot in slots:
        expected += cfr.current[slot] * cfr.move_values[slot]
    for slot in slots:
        latest = cfr.move_values[slot] - expected
        cfr.regrets[slot] = max(cfr.regrets[slot] + latest, 0.0)
        cfr.move_values[slot] = max(cfr.regrets[slot] + latest, 0.0)
        total += cfr.move_values[slot]
    for slot in slots:
        if total > _ROUNDING * others_mass:
            cfr.current[slot] = cfr.move_values[slot] / total
        cfr.move_values[slot] = 0


@in_place_kernel
def _match_regrets(graph: Graph, seat: int, weight: float, cfr: _Arrays) -> None:
    for state in range(len(graph.seats)):
        if graph.seats[state] != seat:
            continue
        slots = range(graph.starts[state], graph.starts[state + 1])
        if cfr.others_mass[state] > 0:  # if not, the seat's own reach stays as it was last seen
            cfr.own_reach[state] = cfr.mass[state] / cfr.others_mass[state]
            _update_state(slots, cfr.others_mass[state], cfr)
            cfr.others_mass[state] = cfr.mass[state] = 0
        if cfr.own_reach[state] > 0:
            for slot in slots:
                cfr.average[slot] += weight * cfr.own_reach[state] * cfr.current[slot]
