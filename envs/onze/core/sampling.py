"""Drawing actions from probabilities or from masks."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onze.core.errors import OnzeError
from onze.core.user_input import kernel_array, number_array
from onze.engine.actions import NUM_ACTIONS, count_of, first_of, nth_of, without_first
from onze.engine.compiler.intrinsics import read_actions
from onze.engine.compiler.jit import compiled, in_place_kernel
from onze.engine.state import ActionSet, Floats, Ints, Masks

_WEIGHT_TYPES = np.dtype(np.bool_), np.dtype(np.float32)  # any other is read as float64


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
        weights: Of shape (n, 63), finite and not negative. A row may have any sum but 0.
        generator: The source of randomness, such as `np.random.default_rng(0)`.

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
