"""What a policy is, how its answers are checked, and how one is found by name."""

from importlib.metadata import entry_points
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.observations import KINDS
from onze.engine.actions import NUM_ACTIONS, count_of, first_of, nth_of, without_first
from onze.engine.jit import compiled, in_place_kernel, kernel
from onze.engine.lanes import read_actions
from onze.engine.state import Floats, Ints, Masks

ENTRY_POINT_GROUP = "onze.policies"
_SUM_TOLERANCE = 1e-3


@runtime_checkable
class Policy(Protocol):
    """A function of observations. A row's answer depends on that row alone."""

    observation: str  # "features" or "history"

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        """Return (n, 63) probabilities, zero where masked."""
        ...


def checked_policy(candidate: Any, name: str) -> Policy:
    kind = getattr(candidate, "observation", None)
    if isinstance(candidate, type) or not callable(candidate) or kind not in tuple(KINDS):
        raise OnzeError(
            f"{name} is not a Policy: it must be a callable object whose `observation` is "
            f"'features' or 'history', but is {candidate!r:.80}"
        )
    policy: Policy = candidate
    return policy


def warnings_of(policy: Policy) -> tuple[str, ...]:
    """What may make a figure about this policy wrong. Every such figure carries these along."""
    return tuple(getattr(policy, "figure_warnings", ()))


def is_costly(policy: Policy) -> bool:
    """Whether each call costs money, so that none may be made to time or to check the policy."""
    return getattr(policy, "calls_are_costly", False) is True


def policy_names() -> list[str]:
    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def named_policy(name: str, **options: Any) -> Policy:
    """Build a policy that is registered in the entry-point group."""
    for entry in entry_points(group=ENTRY_POINT_GROUP, name=name):
        return checked_policy(entry.load()(**options), repr(name))
    raise OnzeError(f"no policy is named {name!r}; the names are {', '.join(policy_names())}")


def checked_rows(observations: Any, masks: Any, size: int) -> tuple[NDArray[np.float32], Masks]:
    """A policy's arguments in the one form that its kernel takes. Kernels check no bounds."""
    observations = np.ascontiguousarray(observations, np.float32)
    masks = np.ascontiguousarray(masks, np.bool_)
    if observations.shape[1:] != (size,) or masks.shape != (len(observations), NUM_ACTIONS):
        raise OnzeError(
            f"observations and masks must have shapes (n, {size}) and (n, {NUM_ACTIONS}), "
            f"not {observations.shape} and {masks.shape}"
        )
    return observations, masks


def ask(policy: Policy, observations: NDArray[np.float32], masks: Masks) -> Floats:
    """Call a policy, and refuse an answer that is no distribution over the legal actions."""
    name = getattr(policy, "__name__", type(policy).__name__)
    answer = np.asarray(policy(observations, masks.copy()))  # our masks must stay true
    if answer.shape != masks.shape or answer.dtype.kind not in "fiub":
        raise OnzeError(
            f"policy {name} must return probabilities of shape {masks.shape}, "
            f"not {answer.dtype} of shape {answer.shape}"
        )
    dtype = np.float32 if answer.dtype == np.float32 else np.float64
    probabilities: Floats = np.ascontiguousarray(answer, dtype)
    row = _first_faulty_row(probabilities, np.ascontiguousarray(masks))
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


@kernel
def pick_actions(weights: NDArray[Any], uniforms: Floats) -> Ints:
    """For each row, the action at that quantile of its weights; -1 if it has none."""
    chosen = np.empty(len(weights), np.int64)
    for row in range(len(weights)):
        actions = read_actions(weights[row])
        if not actions:
            chosen[row] = -1
        elif weights.itemsize == 1:  # a mask
            chosen[row] = nth_of(actions, int(uniforms[row] * count_of(actions)))
        else:
            chosen[row] = _at_quantile(weights[row], actions, uniforms[row])
    return chosen


@compiled
def _at_quantile(weights: NDArray[Any], actions: int, quantile: float) -> int:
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


def sample_actions(weights: NDArray[Any], generator: np.random.Generator) -> Ints:
    """Draw an action for each row of probabilities, or uniformly from each row of masks."""
    weights = np.ascontiguousarray(weights)
    if weights.ndim != 2 or weights.shape[1] != NUM_ACTIONS:
        raise OnzeError(f"weights must have shape (n, {NUM_ACTIONS}), not {weights.shape}")
    if weights.dtype not in (np.bool_, np.float32):
        weights = weights.astype(np.float64)
    if weights.dtype != np.bool_ and not (np.isfinite(weights) & (weights >= 0)).all():
        raise OnzeError("weights must be finite and not negative")
    actions = pick_actions(weights, generator.random(len(weights)))
    if len(actions) and actions.min() < 0:
        raise OnzeError(f"row {actions.argmin()} gives weight to no action")
    return actions
