"""A policy that looks its probabilities up by a hash of the observation: a "table" checkpoint.

Saved tables are keyed on these hashes, so they must never change.
"""

import math
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.observations import observation_size
from onze.core.options import Options
from onze.core.policy import checked_rows
from onze.engine import history
from onze.engine.actions import ENGLAND, NUM_ACTIONS
from onze.engine.chance import mix
from onze.engine.compiler.jit import compiled, kernel
from onze.engine.state import VALUES, Floats, Masks
from onze_agents.storage.checkpoint import Checkpoint, write_checkpoint

KIND = "table"
_DTYPES = ("uint64", "uint32", "float32")
_FRACTION_BITS = 23  # of a float32


class ProbabilityTable(NamedTuple):
    """An entry for each information state that offers a choice."""

    keys: NDArray[np.uint64]  # ascending
    starts: NDArray[np.uint32]  # where its probabilities begin: one for each legal action
    probabilities: NDArray[np.float32]


@kernel
def multipliers(size: int) -> NDArray[np.uint64]:
    """One for each entry of an observation. Setting one to 0 makes the hash ignore that entry."""
    factors = np.empty(size, np.uint64)
    for index in range(size):
        factors[index] = mix(0, index) | np.uint64(1)
    return factors


@kernel
def row_keys(observations: NDArray[np.float32], factors: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """A 64-bit hash of each observation."""
    words = observations.view(np.uint32)
    keys = np.empty(len(words), np.uint64)
    for row in range(len(words)):
        total = np.uint64(0)
        for index in range(len(factors)):
            word = np.uint64(words[row, index])
            # Whole numbers end in many zero bits, which would waste the factor's top ones.
            total += (word ^ (word >> np.uint64(_FRACTION_BITS))) * factors[index]
        keys[row] = mix(total, 0)
    return keys


@compiled
def order_matters(card: int, englands: int) -> bool:
    """Whether a seat must remember when it drew this card of its own.

    Holding 3 and drawing 5 leaves the same hand, rules and odds as holding 5 and drawing 3, so best
    play loses nothing by forgetting the order. But with several Englands, whether one came before
    or after a shuffle does change the odds.
    """
    return card == ENGLAND and englands > 1


def key_factors(options: Options) -> NDArray[np.uint64]:
    """Hash a "history" without the order of the seat's own cards."""
    factors = multipliers(observation_size("history", options))
    englands = options.deck[ENGLAND - 1]
    forgotten = np.flatnonzero([not order_matters(card, englands) for card in range(1, VALUES + 1)])
    factors[history.DEALT + forgotten] = 0
    draws = factors[history.HEADER_SIZE :].reshape(-1, history.DRAW_SIZE)
    draws[:, history.CARD + forgotten] = draws[:, history.REDRAWN + forgotten] = 0
    return factors


class TablePolicy:
    """`value` is the game's value to seat 0, and is off by at most `exploitability`."""

    observation = "history"
    rows_are_independent = True
    ignores_draw_order = True

    def __init__(
        self,
        table: ProbabilityTable,
        options: Options,
        value: float = math.nan,
        exploitability: float = math.nan,
    ) -> None:
        self.options = options.as_dict()
        self.value = value
        self.exploitability = exploitability
        self.table = table
        self._factors = key_factors(options)

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        observations, masks = checked_rows(observations, masks, len(self._factors))
        probabilities = np.zeros(masks.shape, np.float32)
        if not _look_up(self.table, row_keys(observations, self._factors), masks, probabilities):
            raise OnzeError(f"this table has no such position; it was solved for {self.options}")
        return probabilities

    def save(self, path: str | os.PathLike[str]) -> None:
        write_checkpoint(Path(path), self.to_checkpoint())

    def to_checkpoint(self) -> Checkpoint:
        header = {
            "kind": KIND,
            "options": self.options,
            "observation": self.observation,
            "value": self.value,
            "exploitability": self.exploitability,
        }
        return Checkpoint(header, self.table._asdict())

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> "TablePolicy":
        """Raises KeyError for a part that is missing."""
        header, tensors = checkpoint
        parts = [tensors[name] for name in ProbabilityTable._fields]
        if [(part.ndim, part.dtype.name) for part in parts] != [(1, dtype) for dtype in _DTYPES]:
            raise OnzeError("the table's tensors have the wrong shapes or types")
        table = ProbabilityTable(*parts)
        if len(table.keys) != len(table.starts) or (table.keys[1:] <= table.keys[:-1]).any():
            raise OnzeError("the table's keys must ascend, and be as many as its entries")
        if not ((table.probabilities >= 0) & (table.probabilities <= 1)).all():
            raise OnzeError("the table holds probabilities outside 0 to 1")
        figures = header["value"], header["exploitability"]
        if not all(type(figure) in (int, float) for figure in figures):
            raise OnzeError("its value and exploitability must be numbers")
        return cls(table, Options.parse(header["options"]), *figures)


@kernel
def _look_up(
    table: ProbabilityTable, keys: NDArray[np.uint64], masks: Masks, answers: Floats
) -> bool:
    """Fill in the answers, and return whether the table had them all."""
    for row in range(len(keys)):
        choices = masks[row].sum()
        place = np.int64(0)
        if choices > 1:
            entry = np.searchsorted(table.keys, keys[row])
            if entry == len(table.keys) or table.keys[entry] != keys[row]:
                return False
            place = np.int64(table.starts[entry])
            if place + choices > len(table.probabilities):
                return False
        for action in range(NUM_ACTIONS):
            if masks[row, action]:
                answers[row, action] = table.probabilities[place] if choices > 1 else 1
                place += 1
    return True
