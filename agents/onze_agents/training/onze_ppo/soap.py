"""The optimiser: SOAP (Vyas and others, 2024), which is Adam in the eigenbasis of the gradients.

An observation's entries are strongly correlated. Adam scales each weight by itself, so it learns
slowly whatever lies in their differences, such as the play in a rare position. SOAP turns each
layer's gradient so that its entries are uncorrelated, takes Adam's step, and turns that back.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim.adam import adam

from onze_agents.training.algorithm import AdamState, Arrays, DivergedError

WIDEST_TURNED = 512  # a wider side of a layer stays as under Adam: its basis would cost too much
_STEPS_PER_BASIS = 32
_COVARIANCE_DECAY = 0.99


class _Side:
    """The outputs (axis 0) or the inputs (axis 1) of one matrix of weights."""

    def __init__(self, weight: Tensor, axis: int) -> None:
        self.weight, self.axis = weight, axis
        self.basis = torch.eye(weight.shape[axis], device=weight.device)
        self.covariance = torch.zeros_like(self.basis)

    def along(self, tensors: Mapping[Tensor, Tensor]) -> Tensor:
        """A view of the matrix's own tensor, with this side as its rows."""
        return tensors[self.weight].T if self.axis else tensors[self.weight]

    def multiply(self, matrix: Tensor, tensors: Mapping[Tensor, Tensor]) -> None:
        own = tensors[self.weight]
        own.copy_(own.mm(matrix.T) if self.axis else matrix.mm(own))


class Soap:
    """Adam steps all the weights as one vector, since a step for each tensor costs too much.

    The parameters become views of that vector, so move them to their device first.
    """

    def __init__(self, module: nn.Module, epsilon: float, max_norm: float) -> None:
        self._parameters = list(module.parameters())
        self._epsilon, self._max_norm = epsilon, max_norm
        self._weights = nn.utils.parameters_to_vector(self._parameters).detach()
        nn.utils.vector_to_parameters(self._weights, self._parameters)
        self._vectors = self._weights.new_zeros(4, len(self._weights))
        self._gradients, self._means, self._squares, self._changes = map(self._split, self._vectors)
        self._count = self._weights.new_zeros(())
        self._sides = {
            f"soap.{name}.{axis}": _Side(parameter, axis)
            for name, parameter in module.named_parameters()
            for axis, width in enumerate(parameter.shape)
            if parameter.ndim == 2 and width <= WIDEST_TURNED
        }

    def _split(self, vector: Tensor) -> dict[Tensor, Tensor]:
        parts = vector.split([parameter.numel() for parameter in self._parameters])
        return {
            each: part.view_as(each) for each, part in zip(self._parameters, parts, strict=True)
        }

    def step(self, gradients: Mapping[Tensor, Tensor], learning_rate: float) -> None:
        """Scale the gradient down to the largest norm allowed, and descend it."""
        gradient, means, squares, change = self._vectors
        for parameter, part in self._gradients.items():
            part.copy_(gradients[parameter])
        norm = math.sqrt(gradient.dot(gradient)) + 1e-6  # as in `clip_grad_norm_`
        if not math.isfinite(norm):
            raise DivergedError
        if norm > self._max_norm:
            gradient *= self._max_norm / norm
        for side in self._sides.values():  # turning one side leaves the other's covariance alone
            rows = side.along(self._gradients)
            side.covariance.addmm_(rows, rows.T, beta=_COVARIANCE_DECAY)
            side.multiply(side.basis.T, self._gradients)
        adam(
            [change.zero_()],
            [gradient],
            [means],
            [squares],
            [],
            [self._count],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=0,
            eps=self._epsilon,
            maximize=False,
        )
        for side in self._sides.values():
            side.multiply(side.basis, self._changes)
        self._weights += change
        if int(self._count) % _STEPS_PER_BASIS == 0:
            self._renew_bases()

    def _renew_bases(self) -> None:
        """Adam's moments are carried over into each new basis."""
        for side in self._sides.values():
            basis = torch.linalg.eigh(side.covariance.cpu().double()).eigenvectors.to(side.basis)
            old_to_new = basis.T.mm(side.basis)
            side.multiply(old_to_new, self._means)
            side.multiply(old_to_new.square(), self._squares)
            side.basis.copy_(basis)

    @property
    def adam_state(self) -> dict[Tensor, AdamState]:
        """As that of `torch.optim.Adam`."""
        return {
            each: {"step": self._count, "exp_avg": means, "exp_avg_sq": self._squares[each]}
            for each, means in self._means.items()
        }

    def bases(self) -> dict[str, NDArray[Any]]:
        """The rest of the state: each side's basis and covariance."""
        return {
            name: torch.stack([side.basis, side.covariance]).numpy(force=True)
            for name, side in self._sides.items()
        }

    def restore(self, adam_state: Sequence[AdamState], bases: Arrays) -> None:
        """A run that was begun with Adam has no bases, and so goes on with Adam."""
        for views, state in zip(self.adam_state.values(), adam_state, strict=True):
            for part, view in views.items():
                view.copy_(state[part].view_as(view))
        self._sides = {name: side for name, side in self._sides.items() if name in bases}
        for name, side in self._sides.items():
            side.basis[:], side.covariance[:] = torch.tensor(bases[name])
