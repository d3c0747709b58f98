"""The value of a best response in one round, by a walk through the responder's belief states.

Histories that lead to the same belief have the same future, so each belief is walked once. The walk
goes depth first, in batches that are large enough for a network and small enough for the
processor's cache.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.core.options import Options
from onze.engine.state import STATE, ActionSet, Floats, States
from onze_agents.best_response import branching
from onze_agents.best_response.belief_states import (
    HIGH,
    LAST_DECISION,
    LOW,
    RESPONDER,
    BeliefStates,
    Payoffs,
)
from onze_agents.best_response.branching import Children, KnownValues, Moves, Outcomes, WalkSettings
from onze_agents.best_response.keys import empty_slots, recall_of, table_size
from onze_agents.best_response.policy_answers import NO_SEAT, PolicyAnswers

BATCH_SIZE = 4096  # positions
TRANSPOSITION_BITS = 21  # at most, which takes 84 MB
SMALL_DECK = 10  # cards; no line of play is left out of such a game
EVERY_ACTION = -1
_LAST_DECISIONS = 2**13
_SAMPLING_THRESHOLD = 1e-3
_SMALLEST_THRESHOLD = 1e-12


def is_small(options: Options) -> bool:
    return sum(options.deck) <= SMALL_DECK


def sampling_threshold(options: Options) -> float:
    """The pruning threshold of the methods that sample."""
    return 0.0 if is_small(options) else _SAMPLING_THRESHOLD


class ChildBatch(NamedTuple):
    """The children of some of a batch's belief states. They last until the next step."""

    children: BeliefStates
    keys: NDArray[np.uint64]
    links: States


class Walk:
    """Values to seat 0, each as a lower bound, an estimate and an upper bound.

    Args:
        answers: The policy of the other seats.
        responds: Whether seat 0 plays a best response, or follows the policy too.
        threshold: The policy's moves with a lower reach probability are pruned.
        tracks_reach: Whether that counts from the walk's start. If not, it counts from each
            belief state, which leaves out less, and no value depends on what was walked before.
        first_actions: Only these first moves of the round are followed. The others count as 0, so
            the values of walks that share them out add up, as far as the responder has no choice.
    """

    def __init__(
        self,
        options: Options,
        answers: PolicyAnswers,
        payoffs: Payoffs,
        *,
        responds: bool = True,
        threshold: float = 0.0,
        tracks_reach: bool = True,
        first_actions: ActionSet = EVERY_ACTION,
    ) -> None:
        self.options, self.answers, self.payoffs = options, answers, payoffs
        self.outcomes_made = 0
        recall = recall_of(answers.policy)
        tracks_reach = tracks_reach and threshold > 0
        self._settings = WalkSettings(
            responds, recall, threshold, tracks_reach, True, first_actions
        )
        self._tables = KnownValues(
            np.zeros(table_size(options, TRANSPOSITION_BITS), branching.TRANSPOSITION),
            np.zeros(_LAST_DECISIONS, LAST_DECISION),
        )
        self._outcomes = _outcomes_buffer(BATCH_SIZE)
        self._spare_buffers: list[Children] = []

    def values(self, states: BeliefStates) -> Floats:
        """Each belief state's value."""
        moves = self.list_moves(states)
        values = self._move_values(states, moves, values_every_move=False)
        return (
            np.maximum.reduceat(values, moves.starts[:-1]) if len(values) > states.size else values
        )

    def action_values(self, states: BeliefStates) -> Floats:
        """The value of each legal action, in ascending order, at decisions of the responder."""
        return self._move_values(states, self.list_moves(states), values_every_move=True)

    def list_moves(self, states: BeliefStates) -> Moves:
        starts = branching.list_moves(states, self._settings)
        return Moves(starts, np.empty((starts[-1], branching.LEFT_OUT + 1)))

    def steps(
        self,
        states: BeliefStates,
        moves: Moves,
        *,
        values_every_move: bool = True,
        merges: bool = True,
    ) -> Iterator[ChildBatch]:
        """Branch the belief states, as many at a time as there is room for."""
        settings = self._settings._replace(merges=merges)
        skipped_seat = RESPONDER if settings.responds else NO_SEAT
        probabilities = self.answers.probabilities(states.games, skipped_seat)
        buffer = self._spare_buffers.pop() if self._spare_buffers else _children_buffer(BATCH_SIZE)
        done = 0
        while done < states.size:
            stop, child_count, link_count, outcomes_made = branching.branch(
                states,
                done,
                probabilities,
                values_every_move,
                settings,
                self.payoffs,
                self._tables,
                self._outcomes,
                moves,
                buffer,
            )
            if stop == done:  # one belief state's children do not fit
                buffer = _children_buffer(4 * len(buffer.links))
                if len(self._outcomes.games) < len(buffer.links):
                    self._outcomes = _outcomes_buffer(len(buffer.links))
                continue
            done = stop
            self.outcomes_made += outcomes_made
            if child_count:
                children = buffer.states.first(child_count)
                yield ChildBatch(children, buffer.keys[:child_count], buffer.links[:link_count])
        self._spare_buffers.append(buffer)

    def _move_values(self, states: BeliefStates, moves: Moves, values_every_move: bool) -> Floats:
        for children, keys, links in self.steps(states, moves, values_every_move=values_every_move):
            values = self.values(children)
            branching.store(self._tables.transpositions, keys, children, values)
            branching.add_children(links, values, moves.totals)
        return branching.move_values(moves.totals, self.payoffs.lowest, self.payoffs.highest)


def mean_width(values: Floats) -> float:
    return float(np.mean(values[:, HIGH] - values[:, LOW]))


def closely_bounded(
    new_walk: Callable[..., Walk], states: BeliefStates, threshold: float, widest: float
) -> tuple[Walk, Floats]:
    """Walk again, leaving less out, until the bounds lie at most `widest` apart on average."""
    while True:
        walk = new_walk(threshold=threshold)
        values = walk.values(states)
        width = mean_width(values)
        if width <= widest or threshold == 0:
            return walk, values
        threshold *= 0.6 * widest / width
        threshold = threshold if threshold > _SMALLEST_THRESHOLD else 0.0


def _children_buffer(size: int) -> Children:
    starts = np.zeros(size + 1, np.int64)
    states = BeliefStates(np.empty(size, STATE), np.empty(size), starts, np.empty(size))
    slots = np.zeros(4 * size, np.int32)
    return Children(states, np.empty(size, np.uint64), slots, np.empty(size, branching.LINK))


def _outcomes_buffer(size: int) -> Outcomes:
    return Outcomes(
        np.empty(size, STATE),
        np.empty(size, branching.OUTCOME),
        np.empty(size, np.uint64),
        np.empty(size, np.uint64),
        empty_slots(size),
        np.empty(1, STATE),
    )
