"""What the run loop asks of an algorithm, and how one hands over its torch modules as arrays."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol, TypeAlias

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from onze.core.errors import OnzeError
from onze.core.options import Options
from onze.core.policy import Policy
from onze_agents.policies.network import Layer, NetworkPolicy
from onze_agents.training.settings import Settings

Arrays: TypeAlias = Mapping[str, NDArray[Any]]
AdamState: TypeAlias = dict[str, Tensor]  # of one parameter

_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")


class DivergedError(OnzeError):
    """The loss or the weights are no longer finite."""


class Algorithm(Protocol):
    """A way to improve a policy. `settings.ALGORITHMS` lists those that there are.

    It writes no file, and leaves the global generators alone.
    """

    def __init__(self, settings: Settings, options: Options, opponent: Policy | None) -> None:
        """Start from the seed. Without an opponent, the policy plays against itself."""

    @property
    def decisions(self) -> int:
        """The moves that the engine has played for it, since it was built or restored."""

    def improve(self, steps: int) -> dict[str, float]:
        """Play one rollout and learn from it, after `steps` earlier steps. Return metrics."""

    def policy(self) -> NetworkPolicy:
        """A copy of the policy as it is now."""

    def state(self) -> Arrays:
        """All that `restore` needs in order to go on."""

    def restore(self, state: Arrays) -> None:
        """Raises KeyError for an array that is missing, and ValueError for one that misfits."""


def as_arrays(module: nn.Module, adam: Mapping[Tensor, AdamState]) -> dict[str, NDArray[Any]]:
    """Call this after the first update, which gives Adam its state."""
    tensors = {}
    for name, parameter in module.named_parameters():
        tensors[f"weights.{name}"] = parameter.data
        tensors |= {f"adam.{name}.{part}": adam[parameter][part] for part in _ADAM_STATE}
    return {name: tensor.numpy(force=True) for name, tensor in tensors.items()}


def load_arrays(module: nn.Module, arrays: Arrays) -> list[AdamState]:
    """Load the weights, and return Adam's state for each parameter."""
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
