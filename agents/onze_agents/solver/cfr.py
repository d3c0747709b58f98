"""Discounted counterfactual regret minimisation (Brown and Sandholm, 2019), seats alternating."""

from typing import NamedTuple

import numpy as np

from onze.engine.jit import compiled, kernel
from onze.engine.state import Floats
from onze_agents.policies.table import Table, sorted_table
from onze_agents.solver.graph import Graph

# The exponents of the iteration's number. Negative regrets are halved each time.
_REGRET_POWER = 1.5
_AVERAGE_POWER = 2.0


class _Arrays(NamedTuple):
    # By choice.
    strategy: Floats
    regrets: Floats
    average: Floats
    # By position.
    weights: Floats
    values: Floats


class Cfr:
    def __init__(self, graph: Graph) -> None:
        self.iterations = 0
        self._graph = graph
        self._sizes = np.diff(graph.state_choices).astype(np.int64)
        strategy = np.repeat(1 / self._sizes, self._sizes)
        by_choice = (np.zeros_like(strategy) for _ in range(2))
        self._arrays = _Arrays(strategy, *by_choice, *np.zeros((2, len(graph.movers))))

    def iterate(self) -> None:
        self.iterations += 1
        for seat in range(2):
            _update(self._graph, self._arrays, seat, self.iterations)

    def table(self) -> Table:
        """The average strategy, which is the one that converges."""
        graph, sizes, average = self._graph, self._sizes, self._arrays.average
        average = average + np.finfo(average.dtype).tiny  # uniform where a seat never came
        totals = np.add.reduceat(average, graph.state_choices[:-1].astype(np.int64))
        offers_choice = sizes > 1
        probabilities = (average / np.repeat(totals, sizes))[np.repeat(offers_choice, sizes)]
        starts = np.cumsum(sizes[offers_choice]) - sizes[offers_choice]
        return sorted_table(graph.state_keys[offers_choice], starts, probabilities)


@compiled
def _spread_weights(graph: Graph, arrays: _Arrays, seat: int, emphasis: float) -> None:
    """Weigh positions by chance and the other seat's play, and add that play to its average."""
    weights = arrays.weights
    for position in range(len(weights)):
        weights[position] = position == 0
    for position in range(len(weights)):
        if weights[position] == 0:
            continue
        choice = graph.first_choices[position]
        for move in range(graph.first_moves[position], graph.first_moves[position + 1]):
            weight = weights[position]
            if graph.movers[position] != seat:
                weight *= arrays.strategy[choice]
                arrays.average[choice] += emphasis * weight
            for link in range(graph.first_links[move], graph.first_links[move + 1]):
                weights[graph.children[link]] += weight * graph.chances[link]
            choice += np.uint32(1)


@compiled
def _add_regrets(graph: Graph, arrays: _Arrays, seat: int) -> None:
    for position in range(len(graph.movers) - 1, -1, -1):
        own_move = graph.movers[position] == seat
        stake = arrays.weights[position] * (1 - 2 * seat) * own_move  # values are seat 0's
        first = choice = graph.first_choices[position]
        mean = 0.0
        for move in range(graph.first_moves[position], graph.first_moves[position + 1]):
            value = np.float64(graph.payoffs[move])
            for link in range(graph.first_links[move], graph.first_links[move + 1]):
                value += graph.chances[link] * arrays.values[graph.children[link]]
            mean += arrays.strategy[choice] * value
            arrays.regrets[choice] += stake * value
            choice += np.uint32(1)
        arrays.values[position] = mean
        if stake != 0:
            for each in range(first, choice):
                arrays.regrets[each] -= stake * mean


@compiled
def _match_regrets(graph: Graph, arrays: _Arrays, seat: int, kept: float) -> None:
    for state in range(len(graph.state_movers)):
        if graph.state_movers[state] != seat:
            continue
        first, end = graph.state_choices[state], graph.state_choices[state + 1]
        total = 0.0
        for choice in range(first, end):
            regret = arrays.regrets[choice]
            arrays.regrets[choice] = regret * (kept if regret > 0 else 0.5)
            total += max(arrays.regrets[choice], 0.0)
        for choice in range(first, end):
            share = max(arrays.regrets[choice], 0.0) / total
            arrays.strategy[choice] = share if total > 0 else 1 / (end - first)


@kernel
def _update(graph: Graph, arrays: _Arrays, seat: int, iteration: int) -> None:
    _spread_weights(graph, arrays, seat, iteration**_AVERAGE_POWER)
    _add_regrets(graph, arrays, seat)
    _match_regrets(graph, arrays, seat, 1 - 1 / (iteration**_REGRET_POWER + 1))
