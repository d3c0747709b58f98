"""A policy that always takes another's likeliest action."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from onze.core.policy import Policy, ask
from onze.engine.state import Floats, Masks

# What the wrapper shares with its policy. A table's `value`, for one, would no longer be true.
_SHARED = frozenset(
    {
        "options",
        "figure_warnings",
        "calls_are_costly",
        "announce",
        "invalid_replies",
    }
)


class Deterministic:
    """The likeliest action of `policy`; of equally likely ones, the lowest number."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.observation = policy.observation

    def __getattr__(self, name: str) -> Any:
        if name not in _SHARED:
            raise AttributeError(name)
        return getattr(self.policy, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _SHARED:
            setattr(self.policy, name, value)
        else:
            super().__setattr__(name, value)

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        choices = ask(self.policy, observations, masks).argmax(axis=1)
        probabilities = np.zeros(masks.shape, np.float32)
        probabilities[np.arange(len(masks)), choices] = 1
        return probabilities
