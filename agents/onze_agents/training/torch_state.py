"""A torch module and its Adam optimiser as named arrays, and an actor's layers for NumPy."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from onze_agents.policies.network import Layer
from onze_agents.training.algorithm import Arrays, DivergedError

AdamState: TypeAlias = dict[str, Tensor]  # of one parameter

_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")


def as_arrays(module: nn.Module, adam: Mapping[Tensor, AdamState]) -> dict[str, NDArray[Any]]:
    """Call this after the first update, which gives Adam its state."""
    tensors = {}
    for name, parameter in module.named_parameters():
        tensors[f"weights.{name}"] = parameter.data
        tensors |= {f"adam.{name}.{part}": adam[parameter][part] for part in _ADAM_STATE}
    return {name: tensor.numpy(force=True) for name, tensor in tensors.items()}


def load_arrays(module: nn.Module, arrays: Arrays) -> list[AdamState]:
    """Load the weights, and return Adam's state for each parameter.

    Raises KeyError for an array that is missing, and ValueError for one of another shape.
    """
    adam = []
    for name, parameter in module.named_parameters():
        weights = torch.tensor(arrays[f"weights.{name}"])
        state = {part: torch.tensor(arrays[f"adam.{name}.{part}"]) for part in _ADAM_STATE}
        for tensor in (weights, state["exp_avg"], state["exp_avg_sq"]):
            if tensor.shape != parameter.shape:
                raise ValueError(f"{name} has shape {[*tensor.shape]}, not {[*parameter.shape]}")
        parameter.data.copy_(weights)
        adam.append(state)
    return adam


def linear_layers(modules: Iterable[nn.Module]) -> list[Layer]:
    return [
        (module.weight.numpy(force=True), module.bias.numpy(force=True))
        for module in modules
        if isinstance(module, nn.Linear)
    ]


def check_finite(module: nn.Module, loss: float) -> None:
    if not all(values.isfinite().all() for values in (torch.tensor(loss), *module.parameters())):
        raise DivergedError
