"""Whether a policy's answer depends on its row alone, as every use of its probabilities assumes.

The policy is asked about the same rows again: in the same batch, beside other rows, in another
order and in smaller batches. Rounding depends on a batch's shape and on a row's place in it, so
the probes that keep both are strict, and the others look only for many large changes.
"""

import math
import time

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.options import Options
from onze.core.policy import Deterministic, Policy, ask, is_costly
from onze.engine.state import Floats, Ints, Masks
from onze_agents.policies.samples import first_round_decisions

_BATCH_SIZES = (8, 48, 256)
_QUICK_SECONDS = 0.02  # a policy that answers a batch this fast is also tried on the next size
_SMALL_CHANGE = 1e-4  # in a probability: well above float32's rounding
_LARGE_CHANGE = 0.1  # above bfloat16's rounding, unless that tips an argmax
_FEWEST_LARGE_CHANGES = 4
_PIECES = 8


def row_dependence(policy: Policy, options: Options) -> str | None:
    """Say how a policy depends on more than its row, or return None if no probe shows it.

    A costly policy is never called. Nor is one whose own class sets `rows_are_independent = True`,
    which a subclass does not inherit.
    """
    while isinstance(policy, Deterministic):  # its argmax would magnify rounding
        policy = policy.policy
    if is_costly(policy) or vars(type(policy)).get("rows_are_independent") is True:
        return None
    probe = _Probe(policy, *first_round_decisions(options, policy.observation))
    try:
        for size in _BATCH_SIZES:
            probe.try_batch(size)
            if size >= len(probe.masks) or probe.fastest_seconds > _QUICK_SECONDS:
                break
    except _DependenceError as dependence:
        return str(dependence)
    return None


def check_row_independence(policy: Policy, options: Options, name: str = "the policy") -> None:
    """Refuse a policy in which `row_dependence` finds a fault."""
    if fault := row_dependence(policy, options):
        raise OnzeError(f"{name} must answer from each row alone, but {fault}")


class _DependenceError(Exception):
    """What the policy did, and the cure."""


class _Probe:
    def __init__(self, policy: Policy, observations: NDArray[np.float32], masks: Masks) -> None:
        self.policy = policy
        self.observations = observations
        self.masks = masks
        self.fastest_seconds = math.inf  # of the latest batch
        self._answered = np.zeros(len(masks), np.bool_)
        self._last_answer: Floats = np.empty(0)
        self._last_answer_copy: Floats = np.empty(0)

    def try_batch(self, size: int) -> None:
        rows = np.arange(min(size, len(self.masks)))
        self.fastest_seconds = math.inf
        first = self._timed_answer(rows)

        mixed_rows = rows.copy()
        mixed_rows[::2] = len(self.masks) - 1 - rows[::2]
        beside_others = _changes(first, self._timed_answer(mixed_rows))[1::2]

        repeated = _changes(first, self._timed_answer(rows))
        if repeated.max() > _LARGE_CHANGE or _most_exceed(repeated, _SMALL_CHANGE):
            raise _DependenceError(
                "it answers the same rows differently from one call to the next; return "
                "probabilities and let Onze draw the move, put a network in eval() mode, and keep "
                "no state between calls"
            )

        # Doubling a batch keeps its statistics, so this shows how coarsely the policy rounds.
        rounding = _changes(first, self._answer(np.tile(rows, 2))[rows]).max()
        reordered = _changes(first, self._answer(rows[::-1])[::-1])
        pieces = np.array_split(rows, min(_PIECES, len(rows)))
        in_pieces = _changes(first, np.concatenate([self._answer(piece) for piece in pieces]))
        if (
            _most_exceed(beside_others, max(_SMALL_CHANGE, 2 * rounding))
            or _many_are_large(reordered)
            or _many_are_large(in_pieces)
        ):
            raise _DependenceError(
                "its answer for a row changes with the batch's other rows or their order; return "
                "probabilities and let Onze draw the move, put a network in eval() mode, and let "
                "nothing work along the batch's axis"
            )

    def _timed_answer(self, rows: Ints) -> Floats:
        start = time.perf_counter()
        answer = self._answer(rows)
        self.fastest_seconds = min(self.fastest_seconds, time.perf_counter() - start)
        return answer

    def _answer(self, rows: Ints) -> Floats:
        observations = self.observations[rows]
        try:
            answer = ask(self.policy, observations, self.masks[rows])
        except Exception as error:
            if not self._answered[rows].all():
                raise
            cause = " ".join(str(error).split())
            raise _DependenceError(
                f"in a batch of {len(rows)} it fails on rows that it has answered before "
                f"({type(error).__name__}: {cause:.200}); return probabilities for a batch of any "
                "size, put a network in eval() mode, and keep no state between calls"
            ) from error
        self._answered[rows] = True
        # Writing into the masks does no harm, since `ask` hands over a copy of them.
        if not np.array_equal(observations, self.observations[rows]):
            raise _DependenceError(
                "it writes into the observations that it is given; work on a copy, and return "
                "probabilities in a new array"
            )
        if not np.array_equal(self._last_answer, self._last_answer_copy):
            raise _DependenceError(
                "it overwrites an answer that it gave earlier; return probabilities in a new array"
            )
        self._last_answer, self._last_answer_copy = answer, answer.copy()
        return self._last_answer_copy


def _changes(before: Floats, after: Floats) -> Floats:
    """For each row, the largest change in a probability."""
    return np.asarray(np.abs(after - before).max(axis=1))


def _most_exceed(changes: Floats, limit: float) -> bool:
    return bool(np.count_nonzero(changes > limit) > len(changes) / 2)


def _many_are_large(changes: Floats) -> bool:
    large = np.count_nonzero(changes > _LARGE_CHANGE)
    return bool(large >= max(_FEWEST_LARGE_CHANGES, len(changes) / 4))
