"""The values of belief states that have been walked, in a table of fixed size.

Each key has two slots. The first keeps the belief state with the most cards left, whose value took
the most work; the second keeps the latest.
"""

import numpy as np
from numpy.typing import NDArray

from onze.core.options import Options
from onze.engine.chance import Hash
from onze.engine.compiler.jit import compiled, in_place_kernel
from onze.engine.state import Floats, States
from onze_agents.best_response.belief_states import BeliefStates
from onze_agents.best_response.keys import table_size

UNKNOWN = -1
_ENTRY = np.dtype(
    [("key", "u8"), ("value", "f8", 3), ("reach", "f4"), ("deck_size", "i4")], align=True
)
_MOST_BITS = 21  # 84 MB


def empty_table(options: Options) -> States:
    return np.zeros(table_size(options, _MOST_BITS), _ENTRY)


@compiled
def find(table: States, key: Hash) -> int:
    slot = np.int64(key) & (len(table) - 2)
    if table[slot].key == key:
        return int(slot)
    return int(slot + 1) if table[slot + 1].key == key else UNKNOWN


@in_place_kernel
def store(table: States, keys: NDArray[np.uint64], states: BeliefStates, values: Floats) -> None:
    for index in range(len(values)):
        deck_size = states.games[states.starts[index]].deck_size
        slot = np.int64(keys[index]) & (len(table) - 2)
        if deck_size < table[slot].deck_size:
            slot += 1
        elif table[slot].key != keys[index]:
            table[slot + 1] = table[slot]
        entry = table[slot]
        entry.key, entry.reach, entry.deck_size = keys[index], states.reaches[index], deck_size
        for bound in range(3):
            entry.value[bound] = values[index, bound]
