"""The loss and its gradient, worked out over the legal actions alone: about 4 of 32."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.engine.compiler.jit import compiled, kernel
from onze.engine.state import Floats, Masks

LEAST_PROBABILITY = 1e-12  # both sides of a ratio stop here
_LOWEST_LOGIT = -46.0  # below the highest. Less counts as impossible, since denormals are slow.


class Batch(NamedTuple):
    """Decisions to learn from, one in each row."""

    rows: Floats  # of the view
    masks: Masks
    forced: Masks  # only one action is legal
    old_probabilities: Floats  # by action
    advantages: Floats  # by action, times the weight with which it was tried
    returns: Floats  # by seat, starting with the mover


@compiled
def _list_legal(mask: Masks, legal: NDArray[np.uint64]) -> int:
    """Return how many there are. `legal` needs one spare place."""
    count = 0
    for action in range(len(mask)):
        legal[np.uint64(count)] = action
        count += mask[action]
    return count


@compiled
def _softmax(logits: Floats, legal: NDArray[np.uint64], probabilities: Floats) -> float:
    """Fill in the legal entries, and return the logarithm of the normaliser."""
    highest, total = np.float32(-np.inf), np.float32(0)
    for action in legal:
        highest = max(highest, logits[action])
    for action in legal:
        logit = logits[action] - highest
        probabilities[action] = 0 if logit < _LOWEST_LOGIT else np.exp(logit)
        total += probabilities[action]
    for action in legal:
        probabilities[action] /= total
    return float(highest + np.log(total))


@kernel
def probabilities_of(logits: Floats, masks: Masks) -> Floats:
    probabilities = np.zeros(masks.shape, np.float32)
    legal = np.empty(masks.shape[1] + 1, np.uint64)
    for row in range(len(masks)):
        count = _list_legal(masks[row], legal)
        _softmax(logits[row], legal[:count], probabilities[row])
    return probabilities


@kernel
def actor_loss(
    logits: Floats,
    masks: Masks,
    old_probabilities: Floats,
    advantages: Floats,
    clip_range: float,
    entropy_bonus: float,
) -> tuple[float, float, Floats]:
    """The policy loss, the entropy loss, and the gradient at the logits of their weighted sum.

    This is PPO's clipped objective, summed over a decision's actions where PPO samples one.
    Advantages are not normalised, so the entropy bonus is in units of reward. The rows of forced
    moves come last, and need no logits.
    """
    gradient = np.zeros(logits.shape, np.float32)
    places = np.empty(masks.shape[1] + 1, np.uint64)
    probabilities = np.empty(masks.shape[1], np.float32)
    pulls = np.empty(masks.shape[1])  # the loss's derivatives by the log-probabilities
    policy_loss = entropy_loss = 0.0
    for row in range(len(logits), len(masks)):
        for advantage in advantages[row]:
            policy_loss -= advantage  # at a ratio of 1
    share = 1 / len(masks)
    for row in range(len(logits)):
        legal = places[: _list_legal(masks[row], places)]
        log_total = _softmax(logits[row], legal, probabilities)
        total_pull = 0.0
        for action in legal:
            probability, advantage = probabilities[action], advantages[row, action]
            old = max(old_probabilities[row, action], LEAST_PROBABILITY)
            ratio = max(probability, LEAST_PROBABILITY) / old
            gain = advantage * ratio
            clipped_gain = advantage * min(max(ratio, 1 - clip_range), 1 + clip_range)
            entropy_term = probability * (logits[row, action] - log_total)
            policy_loss -= min(gain, clipped_gain)
            entropy_loss += entropy_term
            is_free = (gain <= clipped_gain) & (probability >= LEAST_PROBABILITY)
            pulls[action] = entropy_bonus * entropy_term - gain * is_free
            total_pull += pulls[action]
        for action in legal:
            gradient[row, action] = share * (pulls[action] - probabilities[action] * total_pull)
    return share * policy_loss, share * entropy_loss, gradient


def critic_loss(values: Floats, returns: Floats, weight: float) -> tuple[float, Floats]:
    """The mean squared error, and the gradient at the values of `weight` times that."""
    errors = values - returns
    return float(np.vdot(errors, errors)) / errors.size, errors * (2 * weight / errors.size)
