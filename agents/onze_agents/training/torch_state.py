"""A torch module and its Adam optimiser as named arrays, and an actor's layers for NumPy."""

from collections.abc import Iterable
from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn

from onze_agents.policies.network import Layer
from onze_agents.training.algorithm import Arrays, DivergedError

_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")


def as_arrays(module: nn.Module, adam: torch.optim.Optimizer) -> dict[str, NDArray[Any]]:
    """Call this after the first update, which gives Adam its state."""
    tensors = {}
    for name, parameter in module.named_parameters():
        tensors[f"weights.{name}"] = parameter.data
        tensors |= {f"adam.{name}.{part}": adam.state[parameter][part] for part in _ADAM_STATE}
    return {name: tensor.numpy(force=True) for name, tensor in tensors.items()}


def load_arrays(module: nn.Module, adam: torch.optim.Optimizer, arrays: Arrays) -> None:
    """Raises KeyError for an array that is missing, and ValueError for one of another shape."""
    adam_state = {}
    for index, (name, parameter) in enumerate(module.named_parameters()):
        weights = torch.tensor(arrays[f"weights.{name}"])
        state = {part: torch.tensor(arrays[f"adam.{name}.{part}"]) for part in _ADAM_STATE}
        for tensor in (weights, state["exp_avg"], state["exp_avg_sq"]):
            if tensor.shape != parameter.shape:
                raise ValueError(f"{name} has shape {[*tensor.shape]}, not {[*parameter.shape]}")
        parameter.data.copy_(weights)
        adam_state[index] = state
    adam.load_state_dict(adam.state_dict() | {"state": adam_state})


def linear_layers(modules: Iterable[nn.Module]) -> list[Layer]:
    return [
        (module.weight.numpy(force=True), module.bias.numpy(force=True))
        for module in modules
        if isinstance(module, nn.Linear)
    ]


def check_finite(module: nn.Module, loss: float) -> None:
    if not all(values.isfinite().all() for values in (torch.tensor(loss), *module.parameters())):
        raise DivergedError
