"""The forward and the backward pass through ReLU layers.

They are written out, because at this size torch's modules and autograd cost as much as the products
themselves. In the hidden layers each decision is a column, which is the quicker layout to multiply.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor, nn

from onze.engine.state import Floats

Cast: TypeAlias = Callable[[Tensor], Tensor]  # to the type in which a layer multiplies


class Perceptron:
    """It keeps views of the layers' weights, so those must stay where they are."""

    def __init__(self, layers: Sequence[nn.Linear], hidden_cast: Cast, head_cast: Cast) -> None:
        *hidden, head = layers
        self._hidden = [(layer.weight, layer.bias[:, None]) for layer in hidden]
        self._head = head.weight.T, head.bias
        self._hidden_cast, self._head_cast = hidden_cast, head_cast
        self._parameters = [(layer.weight, layer.bias) for layer in layers]
        self._device = head.weight.device

    def forward(self, rows: Floats) -> tuple[Floats, list[Tensor]]:
        """A row of outputs for each row, and the layers' inputs, which `backward` uses up."""
        cast = self._hidden_cast
        inputs = [cast(self._as_columns(rows))]
        for weight, bias in self._hidden:
            inputs.append(torch.addmm(cast(bias), cast(weight), inputs[-1]).relu_())
        cast, (weight, bias) = self._head_cast, self._head
        outputs = torch.addmm(cast(bias), cast(inputs[-1]).T, cast(weight))
        return outputs.float().numpy(force=True), inputs

    def backward(self, inputs: list[Tensor], at_outputs: Floats) -> dict[Tensor, Tensor]:
        """From the gradient at the outputs to that at each parameter."""
        cast, columns, gradients = self._head_cast, self._as_columns(at_outputs), {}
        for weight, bias in reversed(self._parameters):
            columns, below = cast(columns), cast(inputs.pop())
            gradients[weight], gradients[bias] = columns.mm(below.T), columns.sum(dim=1)
            if inputs:
                columns = cast(weight).T.mm(columns).mul_(below.sign_())  # that is ReLU's slope
            cast = self._hidden_cast
        return gradients

    def _as_columns(self, rows: Floats) -> Tensor:
        return torch.from_numpy(rows.T).to(self._device)
