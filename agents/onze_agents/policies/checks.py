"""Checks on a policy: where it fails, whether it is the same in a worker, and whether its answer
depends on its row alone.

For the last, the policy is asked about the same rows again: in the same batch, beside other rows,
in another order and in smaller batches. Rounding depends on a batch's shape and on a row's place in
it, so the probes that keep both are strict, and the others look only for many large changes.
"""

import itertools
import json
import math
import time
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.options import Options
from onze.core.policy import (
    Policy,
    SolvesOnDemand,
    ask,
    is_costly,
    promises,
    unwrapped,
)
from onze.core.record import Record
from onze.core.words import printable
from onze.engine.state import Floats, Ints, Masks
from onze.records.replaying import record_from_seed
from onze_agents.policies.identity import changed_definition, identify
from onze_agents.policies.samples import Positions, random_positions
from onze_agents.workers.execution import renew_workers

# Forms of dependence that spoil every use of a policy's probabilities, but not its win rate.
DRAWS = "it draws its own moves; return probabilities and let Onze draw the move"
OVERWRITES = "it overwrites an answer that it gave earlier; return probabilities in a new array"

_BATCH_SIZES = (8, 48, 256)
# The next size is tried if the quickest answer and the first one both take less than this. The
# first is slow for a policy that works its answers out and keeps them.
_QUICK_SECONDS, _FIRST_SECONDS = 0.02, 1.0
_SMALL_CHANGE = 1e-4  # in a probability: well above float32's rounding
_LARGE_CHANGE = 0.1  # above bfloat16's rounding, unless that tips an argmax
_FEWEST_LARGE_CHANGES = 4
_FEWEST_IN_A_GROUP = 32  # of the rows on which the mover is behind, level or ahead
_PIECES = 8
_REPEATS = 10
_BEYOND_LUCK = 5  # standard deviations
_ROWS_FOR_WORKERS = 32
_ROUNDING = 0.02  # in a probability: more than processors differ by, even in bfloat16


class PolicyError(OnzeError):
    """A policy raised an exception, or gave no distribution over the legal actions.

    Attributes:
        record: A game that stops at the decision. `onze replay` and `Game.from_record` open it.
    """

    record: Record


class DependenceError(OnzeError):
    """What a policy does that makes even its win rate wrong, and the cure."""


def ask_by_name(
    name: str,
    policy: Policy,
    observations: NDArray[np.float32],
    masks: Masks,
    record_of: Callable[[int], Record],
) -> Floats:
    """As `ask`, but a failure is told under the user's name, with the record of its row."""
    rows: Ints = np.arange(len(masks))
    try:
        answer: Any = policy(observations, masks.copy())
    except Exception as error:
        cause = error
        if not is_costly(policy):
            rows, cause = _narrowed(lambda few: policy(observations[few], masks[few]), rows, error)
        place = traceback.extract_tb(cause.__traceback__)[-1]
        text = f"policy {name} raised {cause!r:.500} at {place.filename}, line {place.lineno}"
        raise _failure(text, record_of(rows[0]), len(rows)) from cause

    try:
        return ask(_Given(name, answer), observations, masks)
    except OnzeError as error:
        rows, _ = _narrowed(
            lambda few: ask(_Given(name, np.asarray(answer)[few]), observations[few], masks[few]),
            rows,
            error,
        )
        raise _failure(str(error), record_of(rows[0]), len(rows)) from None


class _Given:
    """An answer that has been given, so that `ask` can check it without a second call."""

    observation: Any = None

    def __init__(self, name: str, answer: Any) -> None:
        self.__name__, self._answer = name, answer

    def __call__(self, *_: object) -> Any:
        return self._answer


def _narrowed(
    attempt: Callable[[Ints], object], rows: Ints, error: Exception
) -> tuple[Ints, Exception]:
    """Halve the rows for as long as one half still fails."""
    for half in np.array_split(rows, 2) if len(rows) > 1 else ():
        try:
            attempt(half)
        except Exception as closer:
            return _narrowed(attempt, half, closer)
    return rows, error


def _failure(text: str, record: Record, candidates: int) -> PolicyError:
    where = "The position" if candidates == 1 else f"The first of the {candidates} positions asked"
    failure = PolicyError(printable(f"{text}. {where}, for `onze replay`: {json.dumps(record)}"))
    failure.record = record
    return failure


def positions_for(policy: Policy, options: Options) -> Positions:
    """Each lies in a round of its own, so a policy that must solve them first gets only a few."""
    positions = random_positions(options, policy.observation)
    solves = isinstance(unwrapped(policy), SolvesOnDemand)
    return positions.take(slice(_BATCH_SIZES[0])) if solves else positions


def ask_about(name: str, policy: Policy, options: Options, positions: Positions) -> Floats:
    def record_of(row: int) -> Record:
        actions = positions.actions[row]
        return record_from_seed(options, int(positions.seeds[row]), actions[actions >= 0].tolist())

    return ask_by_name(name, policy, positions.observations, positions.masks, record_of)


class WorkerCheck:
    """Made in the calling process, and called in a worker before it plays.

    A policy's state travels to the worker, but the worker imports its modules for itself, and may
    find other code or settings there.
    """

    def __init__(self, name: str, policy: Policy, options: Options, draws: bool = False) -> None:
        self._name, self._policy, self._options = name, unwrapped(policy), options
        identity = identify(policy)
        self._definitions = identity.definitions
        self._answered: tuple[Positions, Floats] | None = None
        if identity.has_users_code and (draws or is_costly(policy)):
            renew_workers()  # no question can show what a kept worker has loaded
        elif identity.has_users_code:
            positions = positions_for(policy, options).take(slice(_ROWS_FOR_WORKERS))
            self._answered = positions, self._answers(positions).copy()

    def __call__(self) -> None:
        fault = None
        if changed := changed_definition(self._definitions):
            fault = f" and finds another {changed.replace(':', '.')}"
        elif self._answered:
            positions, expected = self._answered
            fault = "" if np.abs(self._answers(positions) - expected).max() > _ROUNDING else None
        if fault is not None:
            raise OnzeError(
                f"{self._name} plays differently in a worker, which imports its module afresh"
                f"{fault}; reload a module that you have edited, keep settings in the policy and "
                "not in its module, and install the same code on every machine"
            )

    def _answers(self, positions: Positions) -> Floats:
        return ask_about(self._name, self._policy, self._options, positions.take())


def probe(name: str, policy: Policy, options: Options) -> set[str]:
    """Return which of DRAWS and OVERWRITES hold, and raise DependenceError for anything worse.

    A costly policy is never called. Nor is one whose own class sets `rows_are_independent = True`,
    which a subclass does not inherit.
    """
    policy = unwrapped(policy)  # an argmax would magnify rounding
    if is_costly(policy) or promises(policy, "rows_are_independent"):
        return set()
    return _Probe(name, policy, options).run()


def row_dependence(policy: Policy, options: Options) -> str | None:
    """Say how a policy depends on more than its row, or return None if no probe shows it."""
    name = getattr(unwrapped(policy), "__name__", type(unwrapped(policy)).__name__)
    try:
        return min(probe(name, policy, options), default=None)
    except DependenceError as dependence:
        return str(dependence)


def check_row_independence(policy: Policy, options: Options, name: str = "the policy") -> None:
    """Refuse a policy in which `row_dependence` finds a fault."""
    if fault := row_dependence(policy, options):
        raise OnzeError(f"{name} must answer from each row alone, but {fault}")


class _Probe:
    def __init__(self, name: str, policy: Policy, options: Options) -> None:
        self._name, self._policy, self._options = name, policy, options
        self._positions = positions_for(policy, options)
        self._found: set[str] = set()
        self._seconds: list[float] = []  # of each call about the latest batch
        self._last_answer: Floats = np.empty(0)
        self._last_answer_copy: Floats = np.empty(0)

    def run(self) -> set[str]:
        every = np.arange(len(self._positions.masks))
        self._answer(every[:2])  # the first call may compile
        for size in _BATCH_SIZES:
            self._seconds.clear()
            self._try_batch(every[:size])
            is_slow = self._seconds[0] > _FIRST_SECONDS or min(self._seconds[:4]) > _QUICK_SECONDS
            if is_slow or size >= len(every):
                break
        return self._found

    def _try_batch(self, rows: Ints) -> None:
        first = self._answer(rows)
        is_even = rows % 2 == 0
        beside_others = np.where(
            is_even[:, None],
            self._answer(np.where(is_even, rows, rows[0])),
            self._answer(np.where(is_even, rows[-1], rows)),
        )
        again = self._answer(rows)
        reordered = self._answer(rows[::-1])[::-1]
        in_pieces = self._answer_in_pieces(rows)
        # Doubling a batch keeps its statistics, so this shows how coarsely the policy rounds.
        doubled = self._answer(np.tile(rows, 2))[rows]

        answers = again, beside_others, reordered, in_pieces, doubled
        changes = np.array([np.abs(answer - first).max(axis=1) for answer in answers])
        switches = np.array([_switches(first, answer) for answer in answers])
        if switches.any() and self._are_draws(rows, switches.sum(axis=1)):
            self._found.add(DRAWS)
            changes[switches] = 0
        changes, rounding = changes[:-1], changes[-1].max()
        _judge(changes, rounding)
        # A policy may go wrong only when it is behind, say, which all the rows together would hide.
        for sign in (-1, 0, 1):
            group = np.sign(self._positions.leads[rows]) == sign
            if group.sum() >= _FEWEST_IN_A_GROUP:
                _judge(changes[:, group], rounding)

    def _answer_in_pieces(self, rows: Ints) -> Floats:
        pieces = np.array_split(rows, min(_PIECES, len(rows)))
        try:
            return np.concatenate([self._answer(piece) for piece in pieces])
        except PolicyError as error:  # as batch norm does in training mode, on one row
            raise DependenceError(
                "it fails on a part of a batch that it answers whole; put a network in eval() "
                f"mode, and keep the batch's axis when there is one row. There, {error}"
            ) from error

    def _are_draws(self, rows: Ints, switches: Ints) -> bool:
        """A drawn move changes as often between two like calls as between any others."""
        repeats = [self._answer(rows) for _ in range(_REPEATS)][2:]  # a memory has settled by then
        luck = max(_switches(*pair).sum() for pair in itertools.pairwise(repeats))
        if luck == 0:
            return bool(0 < switches[0] < _FEWEST_LARGE_CHANGES)  # it draws, but seldom
        return bool(switches.max() - luck <= _BEYOND_LUCK * math.sqrt(switches.max() + luck))

    def _answer(self, rows: Ints) -> Floats:
        asked = self._positions.take(rows)
        started = time.perf_counter()
        answer = ask_about(self._name, self._policy, self._options, asked)
        self._seconds.append(time.perf_counter() - started)
        # Writing into the masks does no harm, since the policy gets a copy of them.
        if not np.array_equal(asked.observations, self._positions.observations[rows]):
            raise DependenceError(
                "it writes into the observations that it is given; work on a copy, and return "
                "probabilities in a new array"
            )
        if not np.array_equal(self._last_answer, self._last_answer_copy):
            self._found.add(OVERWRITES)
        self._last_answer, self._last_answer_copy = answer, answer.copy()
        return self._last_answer_copy


def _switches(before: Floats, after: Floats) -> Masks:
    """The rows that change to or from a single move."""
    is_one_move = (np.count_nonzero(before, axis=1) == 1) | (np.count_nonzero(after, axis=1) == 1)
    return np.asarray(is_one_move & (np.abs(after - before).max(axis=1) > _LARGE_CHANGE))


def _judge(changes: Floats, rounding: float) -> None:
    """`changes` holds each row's largest change in a probability, under each probe."""
    again, beside_others, reordered, in_pieces = changes
    if again.max() > _LARGE_CHANGE or _most_exceed(again, _SMALL_CHANGE):
        raise DependenceError(
            "it answers the same rows differently from one call to the next; put a network in "
            "eval() mode, keep no state between calls, and return probabilities"
        )
    if (
        _most_exceed(beside_others, max(_SMALL_CHANGE, 2 * rounding))
        or _many_are_large(reordered)
        or _many_are_large(in_pieces)
    ):
        raise DependenceError(
            "its answer for a row changes with the batch's other rows or their order; return "
            "probabilities and let Onze draw the move, put a network in eval() mode, and let "
            "nothing work along the batch's axis"
        )


def _most_exceed(changes: Floats, limit: float) -> bool:
    return bool(np.count_nonzero(changes > limit) > len(changes) / 2)


def _many_are_large(changes: Floats) -> bool:
    large = np.count_nonzero(changes > _LARGE_CHANGE)
    return bool(large >= max(_FEWEST_LARGE_CHANGES, len(changes) / 4))
