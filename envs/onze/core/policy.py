"""What a policy is, how its answers are checked, and how one is found by name."""

from collections.abc import Mapping, Sequence
from importlib.metadata import entry_points
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onze.core.arrays import kernel_array, number_array
from onze.core.errors import OnzeError, did_you_mean
from onze.core.observations import KINDS, ObservationKind
from onze.core.options import NAMES, without_variant
from onze.core.variants import VARIANTS
from onze.core.words import joined
from onze.engine.actions import NUM_ACTIONS, count_of, first_of, nth_of, without_first
from onze.engine.compiler.jit import compiled, in_place_kernel
from onze.engine.compiler.lanes import read_actions
from onze.engine.state import ActionSet, Floats, Ints, Masks

ENTRY_POINT_GROUP = "onze.policies"
_SUM_TOLERANCE = 1e-3
_WEIGHT_TYPES = np.dtype(np.bool_), np.dtype(np.float32)  # any other is read as float64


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


@runtime_checkable
class RowIndependent(Protocol):
    rows_are_independent: bool  # counts only in the policy's own class, and not in a base class


@runtime_checkable
class IgnoresDrawOrder(Protocol):
    ignores_draw_order: bool  # holding a and drawing b gets the answer of holding b and drawing a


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
    while isinstance(policy, Deterministic):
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
    """What may make a figure about this policy wrong. Every such figure carries these along."""
    given = policy.figure_warnings or () if isinstance(policy, HasFigureWarnings) else ()
    return (given,) if isinstance(given, str) else tuple(map(str, given))


def is_costly(policy: Policy) -> bool:
    """Whether each call costs money, so that none may be made to time or to check the policy."""
    return isinstance(policy, Costly) and policy.calls_are_costly is True


def policy_names() -> list[str]:
    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def named_policy(name: str, **options: Any) -> Policy:
    """Build a policy that is registered in the entry-point group."""
    for entry in entry_points(group=ENTRY_POINT_GROUP, name=name):
        return checked_policy(entry.load()(**options), repr(name))
    names = policy_names()
    hint = did_you_mean(name, names, f"the names are {', '.join(names)}")
    raise OnzeError(f"no policy is named {name!r}; {hint}")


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


def pick_actions(weights: NDArray[Any], uniforms: Floats) -> NDArray[np.int64]:
    """For each row, the action at that quantile of its weights; -1 if it has none."""
    return _picked(weights, uniforms)[0]


def _picked(weights: NDArray[Any], uniforms: Floats) -> tuple[NDArray[np.int64], bool]:
    """The actions, and whether every row has one.

    The kernel tells, since NumPy's search would use AVX-512, after which some processors run all
    code a sixth slower for a while.
    """
    dtype = weights.dtype if weights.dtype in _WEIGHT_TYPES else np.float64
    pick = _pick_from_masks if dtype == np.bool_ else _pick_by_weights
    chosen = np.empty(len(weights), np.int64)
    return chosen, pick(kernel_array(weights, dtype), kernel_array(uniforms, np.float64), chosen)


@in_place_kernel
def _pick_from_masks(masks: Masks, uniforms: Floats, chosen: Ints) -> bool:
    is_whole = True
    for row in range(len(masks)):
        actions = read_actions(masks[row])
        if actions:
            chosen[row] = nth_of(actions, int(uniforms[row] * count_of(actions)))
        else:
            chosen[row], is_whole = -1, False
    return is_whole


@in_place_kernel
def _pick_by_weights(weights: Floats, uniforms: Floats, chosen: Ints) -> bool:
    is_whole = True
    for row in range(len(weights)):
        actions = read_actions(weights[row])
        if actions:
            chosen[row] = _at_quantile(weights[row], actions, uniforms[row])
        else:
            chosen[row], is_whole = -1, False
    return is_whole


@compiled
def _at_quantile(weights: NDArray[Any], actions: ActionSet, quantile: float) -> int:
    total = 0.0
    rest = actions
    while rest:
        total += weights[first_of(rest)]
        rest = without_first(rest)
    remaining = quantile * total
    while without_first(actions) and remaining >= weights[first_of(actions)]:
        remaining -= weights[first_of(actions)]
        actions = without_first(actions)
    return first_of(actions)


def sample_actions(weights: ArrayLike, generator: np.random.Generator) -> NDArray[np.int64]:
    """Draw an action for each row of probabilities, or uniformly from each row of masks.

    Args:
        weights: Probabilities or masks, of shape (n, 63). A row need not sum to 1.
        generator: The source of randomness, such as `np.random.default_rng(0)`.

    Returns:
        An action for each row.

    Raises:
        OnzeError: If the shape is wrong, a weight is negative or not finite, a row is all zeros,
            or `generator` is no NumPy generator.

    Example:
        >>> import numpy as np
        >>> import onze
        >>> onze.sample_actions(np.eye(63)[[4, 10]], np.random.default_rng(0)).tolist()
        [4, 10]
    """
    rows = number_array(weights, "weights")
    if rows.ndim != 2 or rows.shape[1] != NUM_ACTIONS:
        raise OnzeError(f"weights must have shape (n, {NUM_ACTIONS}), not {rows.shape}")
    if rows.dtype != np.bool_ and not (np.isfinite(rows) & (rows >= 0)).all():
        raise OnzeError("weights must be finite and not negative")
    try:
        uniforms = generator.random(len(rows))
    except (AttributeError, TypeError):
        raise OnzeError(
            "generator must be a NumPy generator, such as np.random.default_rng(0), "
            f"not {generator!r:.80}"
        ) from None
    actions, is_whole = _picked(rows, uniforms)
    if not is_whole:
        raise OnzeError(f"row {actions.argmin()} gives weight to no action")
    return actions
