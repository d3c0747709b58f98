"""Torch's Adam on all the weights as one vector.

With networks this small, a step for each tensor costs more than the arithmetic.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from onze_agents.training.torch_state import AdamState


class FlatAdam:
    """The parameters become views of one vector, so move them to their device first."""

    def __init__(self, parameters: Iterable[nn.Parameter], epsilon: float, max_norm: float) -> None:
        self.parameters = list(parameters)
        self._epsilon, self._max_norm = epsilon, max_norm
        self._weights = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self._weights, self.parameters)
        self._means, self._squares = self._weights.new_zeros(2, len(self._weights))
        self._count = self._weights.new_zeros(())

    def step(self, gradients: Mapping[Tensor, Tensor], learning_rate: float) -> None:
        """Scale the gradient down to the largest norm allowed, and descend it."""
        gradient = torch.cat([gradients[parameter].view(-1) for parameter in self.parameters])
        norm = math.sqrt(gradient.dot(gradient)) + 1e-6  # as in `clip_grad_norm_`
        if norm > self._max_norm:
            gradient *= self._max_norm / norm
        adam(
            [self._weights],
            [gradient],
            [self._means],
            [self._squares],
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

    @property
    def state(self) -> dict[Tensor, AdamState]:
        """As that of `torch.optim.Adam`."""
        sizes = [parameter.numel() for parameter in self.parameters]
        parts = zip(
            self.parameters, self._means.split(sizes), self._squares.split(sizes), strict=True
        )
        return {
            parameter: {
                "step": self._count,
                "exp_avg": means.view_as(parameter),
                "exp_avg_sq": squares.view_as(parameter),
            }
            for parameter, means, squares in parts
        }

    def restore(self, stored: Sequence[AdamState]) -> None:
        """Take up a state for each parameter."""
        for views, state in zip(self.state.values(), stored, strict=True):
            for part, view in views.items():
                view.copy_(state[part].view_as(view))
