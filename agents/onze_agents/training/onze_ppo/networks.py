"""The actor and the critic."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from onze_agents.policies.network import NetworkPolicy
from onze_agents.training.onze_ppo.perceptron import Perceptron
from onze_agents.training.onze_ppo.view import View
from onze_agents.training.torch_state import linear_layers


class ActorCritic(nn.Module):
    """The critic sees hidden cards and values every seat. The actor sees only its observation."""

    def __init__(self, view: View, hidden: Sequence[int], seed: int) -> None:
        super().__init__()
        self._view = view
        with torch.random.fork_rng(devices=[]):  # a new layer draws from the global generator
            self.actor = _relu_layers([len(view.inputs), *hidden])
            self.critic = _relu_layers([view.size, *hidden])
            self.action_head = nn.Linear(hidden[-1], len(view.actions))
            self.value_head = nn.Linear(hidden[-1], view.options.num_players)
        self._initialise(torch.Generator().manual_seed(seed))
        self.requires_grad_(False)

    def perceptrons(self, bfloat16: bool) -> tuple[Perceptron, Perceptron]:
        """The passes to the logits, and to each seat's value, starting with the mover's."""
        cast = Tensor.bfloat16 if bfloat16 else Tensor.float
        actor = Perceptron([*_linear(self.actor), self.action_head], cast, cast)
        # Advantages are small differences of values, so those are never rounded.
        critic = Perceptron([*_linear(self.critic), self.value_head], cast, Tensor.float)
        return actor, critic

    def _initialise(self, generator: torch.Generator) -> None:
        """Orthogonal weights, with small heads.

        A seed keeps its weights in every release, so the numbers that are skipped must stay.
        """

        def skip(*modules: nn.Module) -> None:
            count = sum(weights.numel() for module in modules for weights in module.parameters())
            torch.rand(count, generator=generator)

        def orthogonal(module: nn.Module, gain: float) -> None:
            for layer in module.modules():
                if isinstance(layer, nn.Linear):
                    nn.init.orthogonal_(layer.weight, gain, generator)
                    nn.init.zeros_(layer.bias)

        width = self.value_head.in_features
        skip(self.actor, self.actor, self.critic, self.critic, self.action_head)
        torch.rand(width + 1, generator=generator)
        orthogonal(self.actor, math.sqrt(2))
        orthogonal(self.critic, math.sqrt(2))
        orthogonal(self.action_head, 0.01)
        torch.randn(width, generator=generator)
        skip(self.value_head)
        orthogonal(self.value_head, 0.1)

    def export(self) -> NetworkPolicy:
        """The actor alone, in NumPy."""
        view = self._view
        *layers, (weight, bias) = linear_layers([*self.actor, self.action_head])
        layers.append((view.widen(weight), view.widen(bias)))
        return NetworkPolicy(layers, "relu", view.observation, view.options, view.inputs)


def _relu_layers(widths: Sequence[int]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def _linear(layers: nn.Sequential) -> list[nn.Linear]:
    return [layer for layer in layers if isinstance(layer, nn.Linear)]
