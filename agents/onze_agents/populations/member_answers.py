"""A table of what a mixture's members have answered, so that none is asked the same thing twice."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from onze.core.policy import Policy, ask
from onze.engine.state import Floats, Ints, Masks
from onze_agents.policies.table import multipliers, row_keys

_NOT_ASKED = -1


class MemberAnswers:
    """For one kind of observation. When the table is full, it starts afresh.

    The table has a column for each member. An observation takes a line for each legal action.
    """

    _used: int  # lines of the table

    def __init__(self, members: Sequence[Policy], most_numbers: int) -> None:
        self._members = members
        self._clear(most_numbers // len(members))

    def probabilities(
        self, observations: NDArray[np.float32], masks: Masks, wanted: Masks
    ) -> Floats:
        """A line for each True in `masks`. A member not `wanted` in a row may have -1 there."""
        counts = np.count_nonzero(masks, axis=1)
        starts = self._starts_of(observations, masks, counts)
        missing = wanted & (self._table[starts] == _NOT_ASKED)
        for column in np.flatnonzero(missing.any(axis=0)).tolist():
            rows = np.flatnonzero(missing[:, column])
            rows = rows[np.unique(starts[rows], return_index=True)[1]]
            answers = ask(self._members[column], observations[rows], masks[rows])
            self._table[_lines(starts[rows], counts[rows]), column] = answers[masks[rows]]
        return self._table.take(_lines(starts, counts), axis=0)

    def _starts_of(self, observations: NDArray[np.float32], masks: Masks, counts: Ints) -> Ints:
        """Each row's first line. New rows get empty ones."""
        if self._used + counts.sum() > len(self._table):
            self._clear(max(len(self._table), counts.sum()))
        keys = row_keys(observations, multipliers(observations.shape[1]))
        keys += np.packbits(masks, axis=1).view(np.uint64)[:, 0]
        starts = np.fromiter(map(self._starts.get, keys.tolist(), itertools.repeat(-1)), np.int64)
        if len(new := np.flatnonzero(starts < 0)):
            ends = self._used + np.cumsum(counts[new])
            free = (ends - counts[new]).tolist()
            starts[new] = list(map(self._starts.setdefault, keys[new].tolist(), free))
            self._table[self._used : ends[-1]], self._used = _NOT_ASKED, ends[-1]
        return starts

    def _clear(self, lines: int) -> None:
        self._table = np.empty((lines, len(self._members)), np.float32)
        self._starts: dict[int, int] = {}  # by a hash of the observation and the mask
        self._used = 0


def _lines(starts: Ints, counts: Ints) -> Ints:
    """`counts[i]` lines from each `starts[i]` on."""
    offsets = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    return np.asarray(np.arange(len(offsets)) + offsets)
