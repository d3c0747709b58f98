"""What a policy is, how its answers are checked, and how one is found by name."""

from collections.abc import Mapping, Sequence
from importlib.metadata import entry_points
from typing import Any, Literal, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.observations import KINDS, ObservationKind
from onze.core.options import NAMES, VARIANTS, without_variant
from onze.core.user_input import kernel_array, number_array
from onze.core.words import joined
from onze.engine.actions import NUM_ACTIONS, first_of, without_first
from onze.engine.compiler.intrinsics import read_actions
from onze.engine.compiler.jit import in_place_kernel
from onze.engine.state import Floats, Masks

ENTRY_POINT_GROUP = "onze.policies"
_SUM_TOLERANCE = 1e-3
HALF_PRECISION_TOLERANCE = 0.02  # above the rounding of a softmax in bfloat16


@runtime_checkable
class Policy(Protocol):
    """A player: any callable object that turns observations into probabilities of actions.

    A class need not inherit from this one. The answer for a row must depend on that row alone, so
    a policy keeps no memory and draws no random numbers: Onze draws from its probabilities.

    Attributes:
        observation: The kind of observation that it reads: "features", "history" or
            "match_history".

    Example:
        >>> import onze
        >>> class Uniform:
        ...     observation = "features"
        ...
        ...     def __call__(self, observations, masks):
        ...         return masks / masks.sum(axis=1, keepdims=True)
        >>> isinstance(Uniform(), onze.Policy)
        True
    """

    # A type checker takes `observation = "features"` in a plain class for a `str`.
    observation: ObservationKind | Any

    def __call__(self, observations: NDArray[np.float32], masks: Masks, /) -> Floats:
        """Answer a batch of decisions.

        Args:
            observations: What the seat to move sees in each, of shape (n, size).
            masks: Its legal actions, of shape (n, 63).

        Returns:
            Probabilities of shape (n, 63). Each row sums to 1, and is 0 where its mask is.
        """
        ...


# All that a policy may offer besides. It needs no base class for any of it.


@runtime_checkable
class MadeForOptions(Protocol):
    options: Any  # a mapping of game options; a user's attribute may mean something else


@runtime_checkable
class HasFigureWarnings(Protocol):
    figure_warnings: Sequence[str]


@runtime_checkable
class Costly(Protocol):
    calls_are_costly: bool


# A promise lets Onze save work, and a false one gives a wrong figure. See `promises`.
Promise: TypeAlias = Literal[
    "rows_are_independent",  # so it need not be checked
    "ignores_draw_order",  # holding a and drawing b gets the answer of holding b and drawing a
]


@runtime_checkable
class KeepsBooks(Protocol):
    bookkeeping: Sequence[str]  # a class's counters and caches, which are no part of its identity


@runtime_checkable
class CountsInvalidReplies(Protocol):
    invalid_replies: int  # moves that were made at random, for want of a valid reply
    last_invalid: Masks  # which rows of the latest call those were


@runtime_checkable
class SolvesOnDemand(Protocol):
    def solving_seconds(self, games: int) -> float:
        """How long it would take to solve what so many games need."""

    def announce(self, games: int) -> str | None:
        """A sentence for the user about that time, if it is long."""


class Deterministic:
    """The likeliest action of `policy`; of equally likely ones, the lowest number."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.observation = policy.observation
        self.options = own_options(policy)
        self.figure_warnings = warnings_of(policy)
        self.calls_are_costly = is_costly(policy)

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        choices = ask(self.policy, observations, masks).argmax(axis=1)
        probabilities = np.zeros(masks.shape, np.float32)
        probabilities[np.arange(len(masks)), choices] = 1
        return probabilities


def unwrapped(policy: Policy) -> Policy:
    """The policy that counts invalid replies or solves on demand, if this one wraps it."""
    while type(policy) is Deterministic:
        policy = policy.policy
    return policy


def own_options(policy: Policy) -> Mapping[str, Any]:
    """The game options that a policy was made for."""
    if not isinstance(policy, MadeForOptions) or not isinstance(policy.options, Mapping):
        return {}
    options = policy.options
    own = {name: options[name] for name in NAMES if options.get(name) is not None}
    if isinstance(variant := options.get("variant"), str) and variant in VARIANTS:
        return without_variant(own | {"variant": variant})
    return own


def checked_policy(candidate: Any, name: str) -> Policy:
    kind = getattr(candidate, "observation", None)
    has_kind = isinstance(kind, str) and kind in KINDS
    if isinstance(candidate, type) or not callable(candidate) or not has_kind:
        raise OnzeError(
            f"{name} is not a Policy: it must be a callable object whose `observation` is "
            f"{joined([repr(kind) for kind in KINDS], 'or')}, but is {candidate!r:.80}"
        )
    policy: Policy = candidate
    return policy


def warnings_of(policy: Policy) -> tuple[str, ...]:
    """What a reader of a figure about this policy must know. Every such figure carries these."""
    given = policy.figure_warnings or () if isinstance(policy, HasFigureWarnings) else ()
    return (given,) if isinstance(given, str) else tuple(map(str, given))


def promises(policy: Policy, promise: Promise) -> bool:
    """Whether the policy's own class sets this attribute, or has this property, and it is True.

    A subclass may play differently, and so may a wrapper that forwards attributes. So neither
    takes a promise over.
    """
    policy = unwrapped(policy)
    return promise in vars(type(policy)) and getattr(policy, promise) is True


def is_costly(policy: Policy) -> bool:
    """Whether each call costs money, so that none may be made to time or to check the policy."""
    return isinstance(policy, Costly) and policy.calls_are_costly is True


def policy_names() -> list[str]:
    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def checked_rows(observations: Any, masks: Any, size: int) -> tuple[NDArray[np.float32], Masks]:
    """A policy's arguments in the one form that its kernel takes. Kernels check no bounds."""
    observations = kernel_array(number_array(observations, "observations"), np.float32)
    masks = kernel_array(number_array(masks, "masks"), np.bool_)
    if observations.shape[1:] != (size,) or masks.shape != (len(observations), NUM_ACTIONS):
        raise OnzeError(
            f"observations and masks must have shapes (n, {size}) and (n, {NUM_ACTIONS}), "
            f"not {observations.shape} and {masks.shape}"
        )
    return observations, masks


def ask(policy: Policy, observations: NDArray[np.float32], masks: Masks) -> Floats:
    """Call a policy, and refuse an answer that is no distribution over the legal actions."""
    name = getattr(policy, "__name__", type(policy).__name__)
    masks = kernel_array(masks, np.bool_)
    returned = policy(observations, masks.copy())  # our masks must stay true
    answer = number_array(returned, f"policy {name} must return probabilities, which")
    if answer.shape != masks.shape:
        raise OnzeError(
            f"policy {name} must return probabilities of shape {masks.shape}, "
            f"not {answer.dtype} of shape {answer.shape}"
        )
    probabilities = kernel_array(answer, np.float32 if answer.dtype == np.float32 else np.float64)
    row = _first_faulty_row(probabilities, masks)
    if row >= 0:  # scale the rows that were only rounded, each by itself
        totals = probabilities.sum(axis=1, keepdims=True)
        errors = abs(totals - 1)
        is_rounded = (errors > _SUM_TOLERANCE / 2) & (errors <= HALF_PRECISION_TOLERANCE)
        probabilities = probabilities / np.where(is_rounded, totals, 1)
        row = _first_faulty_row(probabilities, masks)
    if row >= 0:
        raise OnzeError(f"policy {name} returned {_fault(probabilities[row], masks[row])}")
    return probabilities


def _fault(probabilities: Floats, mask: Masks) -> str:
    if not np.isfinite(probabilities).all():
        return "NaN or infinite probabilities"
    if (probabilities < 0).any():
        return "negative probabilities"
    if probabilities[~mask].any():
        masked = np.flatnonzero((probabilities > 0) & ~mask).tolist()
        legal = np.flatnonzero(mask).tolist()
        return f"probability for the masked actions {masked}; the legal actions are {legal}"
    return f"probabilities that sum to {probabilities.sum():.4g}, not 1"


@in_place_kernel
def _first_faulty_row(probabilities: Floats, masks: Masks) -> int:
    for row in range(len(masks)):
        actions = read_actions(probabilities[row])
        if actions & ~read_actions(masks[row]):
            return row
        total = 0.0
        while actions:
            probability = probabilities[row, first_of(actions)]
            total += probability if probability > 0 else np.nan
            actions = without_first(actions)
        if not abs(total - 1) <= _SUM_TOLERANCE:  # also true of NaN
            return row
    return -1
