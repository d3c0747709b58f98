"""SOAP (Vyas and others, 2024): Adam, in the eigenbasis of the gradients' covariance.

On a small network and exact targets, it needs a fraction of Adam's steps. Torch has no such
optimiser, and its Muon works in bfloat16, which many processors only emulate.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM = 0.95
_MEMORY = 0.99  # of the squares and the covariances
_STEPS_BETWEEN_BASES = 20
_TINY = 1e-9


class Soap:
    """Updates matrices in place. One with a single row, such as a bias, gets plain Adam."""

    def __init__(self, matrices: Sequence[Tensor], weight_decay: float) -> None:
        self._weight_decay = weight_decay
        self._states = [
            {
                "matrix": matrix.detach(),
                "mean": torch.zeros(matrix.shape),
                "square": torch.zeros(matrix.shape),  # in the eigenbasis
                "left": torch.zeros(len(matrix), len(matrix)),
                "right": torch.zeros(len(matrix.T), len(matrix.T)),
                "left_basis": torch.eye(len(matrix)),
                "right_basis": torch.eye(len(matrix.T)),
            }
            for matrix in matrices
        ]

    def state(self) -> dict[str, Tensor]:
        """All that a later step depends on, the matrices included. These are not copies."""
        return {
            f"{place}.{name}": tensor
            for place, state in enumerate(self._states)
            for name, tensor in state.items()
        }

    def step(self, number: int, gradients: Sequence[Tensor], learning_rate: float) -> None:
        """Steps are numbered from 1."""
        unbiased = (1 - _MEMORY**number) ** 0.5 / (1 - _MOMENTUM**number)
        for state, gradient in zip(self._states, gradients, strict=True):
            state["left"].addmm_(gradient, gradient.T, beta=_MEMORY, alpha=1 - _MEMORY)
            state["right"].addmm_(gradient.T, gradient, beta=_MEMORY, alpha=1 - _MEMORY)
            if number % _STEPS_BETWEEN_BASES == 1 and len(gradient) > 1:
                for side in ("left", "right"):
                    state[f"{side}_basis"].copy_(_eigenbasis(state[side]))
            left, right = state["left_basis"], state["right_basis"]
            state["mean"].lerp_(gradient, 1 - _MOMENTUM)
            state["square"].lerp_((left.T @ gradient @ right).square_(), 1 - _MEMORY)
            direction = (left.T @ state["mean"] @ right).div_(state["square"].sqrt().add_(_TINY))
            kept = 1 - learning_rate * self._weight_decay
            state["matrix"].addmm_(
                left @ direction, right.T, beta=kept, alpha=-learning_rate * unbiased
            )


def _eigenbasis(covariance: Tensor) -> Tensor:
    """Sorted by eigenvalue, so that each direction keeps about the square that it had."""
    ridge = torch.eye(len(covariance)) * (1e-6 * covariance.diagonal().mean() + _TINY)
    basis: Tensor = torch.linalg.eigh(covariance + ridge).eigenvectors
    return basis
