"""A policy's recent answers. Many positions give it one and the same observation."""

import numpy as np
from numpy.typing import NDArray

from onze.core.observations import observation_size
from onze.core.options import Options
from onze.core.policy import Policy, ask
from onze.engine.actions import NUM_ACTIONS, count_of
from onze.engine.chance import mix
from onze.engine.compiler.intrinsics import write_actions
from onze.engine.compiler.jit import kernel
from onze.engine.features import write_features
from onze.engine.history import write_history
from onze.engine.rules import legal_actions
from onze.engine.state import Floats, Ints, Masks, States
from onze_agents.best_response.keys import empty_slots, first_index, table_size
from onze_agents.best_response.position_keys import SUMMARY, history_key, recall_of
from onze_agents.policies.table import multipliers, row_keys

NO_SEAT = -1
_MOST_BITS = 19  # 132 MB
_ROWS_AT_ONCE = 512  # their observations fit the processor's cache
_NOT_ASKED = 0  # the table's first row, which is all ones


class PolicyAnswers:
    """When the table is full it starts afresh."""

    def __init__(self, policy: Policy, options: Options) -> None:
        self.policy = policy
        self.rows_asked = 0
        size = observation_size(policy.observation, options)
        self._factors = multipliers(size)
        self._observation_size = size
        self._clear(table_size(options, _MOST_BITS))

    def probabilities(self, games: States, skipped_seat: int = NO_SEAT) -> NDArray[np.float32]:
        """The answer in each game; all ones where there is no choice, or `skipped_seat` moves."""
        if self._count + len(games) > len(self._table):
            self._clear(max(len(self._table), len(games) + 1))
        rows = np.empty(len(games), np.int64)
        done = 0
        while done < len(games):
            observations = np.empty((_ROWS_AT_ONCE, self._observation_size), np.float32)
            masks = np.empty((_ROWS_AT_ONCE, NUM_ACTIONS), np.bool_)
            looked_up, new = _look_up(
                games[done:],
                skipped_seat,
                recall_of(self.policy),
                self._factors,
                self._slots,
                self._keys,
                self._count,
                rows[done:],
                observations,
                masks,
            )
            if new:
                answers = ask(self.policy, observations[:new], masks[:new])
                self._table[self._count : self._count + new] = answers
            self._count += new
            self.rows_asked += new
            done += looked_up
        return self._table.take(rows, axis=0)

    def _clear(self, size: int) -> None:
        self._table = np.empty((size, NUM_ACTIONS), np.float32)
        self._table[_NOT_ASKED] = 1
        self._keys = np.empty(size, np.uint64)
        self._slots = empty_slots(size - 1)
        self._count = 1


@kernel
def _look_up(
    games: States,
    skipped_seat: int,
    recall: int,
    factors: NDArray[np.uint64],
    slots: Ints,
    keys: NDArray[np.uint64],
    count: int,
    rows: Ints,
    observations: Floats,
    masks: Masks,
) -> tuple[int, int]:
    """Give games their rows of the table, until `observations` is full of new questions.

    Return the numbers of games and of new questions.
    """
    new = 0
    for index in range(len(games)):
        game = games[index]
        legal = legal_actions(game)
        if count_of(legal) < 2 or game.mover == skipped_seat:
            rows[index] = _NOT_ASKED
            continue
        if new == len(observations):
            return index, new
        if recall == SUMMARY:
            write_features(game, game.mover, observations[new])
            keys[count + new] = mix(row_keys(observations[new : new + 1], factors)[0], legal)
        else:  # a history is long, so it is written only if it is new
            keys[count + new] = history_key(game, game.mover, recall)
        rows[index] = first_index(slots, keys, count + new)
        if rows[index] == count + new:
            if recall != SUMMARY:
                write_history(game, game.mover, observations[new])
            write_actions(masks[new], legal)
            new += 1
    return len(games), new
