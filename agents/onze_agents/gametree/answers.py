"""A policy's recent answers. Many information states share one "features" observation."""

import numpy as np
from numpy.typing import NDArray

from onze.core.observations import kind_number, observation_size
from onze.core.options import Options
from onze.core.policy import Policy, ask
from onze.engine import kernels
from onze.engine.actions import NUM_ACTIONS
from onze.engine.chance import mix
from onze.engine.jit import kernel
from onze.engine.state import Ints, Masks, States
from onze_agents.gametree.keys import empty_slots, first_index
from onze_agents.policies.row_keys import multipliers, row_keys

_FEWEST_ROWS = 2**12
_MOST_ROWS = 2**20  # of 252 bytes


def observe(
    options: Options, kind: str, games: States, rows: Ints, seats: Ints
) -> tuple[NDArray[np.float32], Masks]:
    observations = np.empty((len(rows), observation_size(kind, options)), np.float32)
    masks = np.empty((len(rows), NUM_ACTIONS), np.bool_)
    kernels.observe_rows(games, rows, kind_number(kind), seats, observations, masks)
    return observations, masks


class Answers:
    """When the table is full it starts afresh, larger up to a limit."""

    def __init__(self, policy: Policy, options: Options) -> None:
        self._policy = policy
        self._options = options
        self._factors = multipliers(observation_size(policy.observation, options))
        self._clear(_FEWEST_ROWS)

    def find(self, games: States, rows: Ints, seats: Ints, legal: Ints) -> Ints:
        """The rows of `table` that answer these decisions, until the next call."""
        if self._count + len(rows) > len(self.table):
            self._clear(max(min(8 * len(self.table), _MOST_ROWS), len(rows)))
        observations, masks = observe(self._options, self._policy.observation, games, rows, seats)
        keys = row_keys(observations, self._factors)
        found, new = _enter(keys, legal, self._slots, self._keys, self._count)
        if len(new):
            answers = ask(self._policy, observations[new], masks[new])
            self.table[self._count : self._count + len(new)] = answers
            self._count += len(new)
        return found

    def _clear(self, size: int) -> None:
        self.table = np.empty((size, NUM_ACTIONS), np.float32)
        self._keys = np.empty(size, np.uint64)
        self._slots = empty_slots(size - 1)
        self._count = 0


@kernel
def _enter(
    keys: NDArray[np.uint64], legal: Ints, slots: Ints, known: NDArray[np.uint64], count: int
) -> tuple[Ints, Ints]:
    """Each decision's row of the table, and the decisions that were given a new one."""
    found, is_new = np.empty(len(keys), np.int64), np.empty(len(keys), np.bool_)
    for index in range(len(keys)):
        known[count] = mix(keys[index], legal[index])
        found[index] = first_index(slots, known, count)
        is_new[index] = found[index] == count
        count += is_new[index]
    return found, np.flatnonzero(is_new)
