"""What RLlib needs to respect the mask. Install `ray[rllib]` and torch to use it."""

import itertools
from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.wrappers.pettingzoo_env import PettingZooEnv

from onze import onze_v0
from onze.engine.actions import NUM_ACTIONS

__all__ = ["MaskedModule", "MultiAgentEnv"]

_MASKED_LOGIT = -1e9  # finite, or entropies and the empty mask at a game's end would give NaN


class MultiAgentEnv(PettingZooEnv):
    """The AEC env, built from `env_config`. RLlib's pre-check ignores the mask: turn it off."""

    def __init__(self, config: dict[str, Any] | None = None) -> None:
        super().__init__(onze_v0.env(**(config or {})))


class MaskedModule(TorchRLModule, ValueFunctionAPI):
    """An actor and a critic for PPO, with ReLU layers of `model_config["fcnet_hiddens"]`."""

    def setup(self) -> None:
        spaces: Any = self.observation_space
        config: Any = self.model_config or {}
        widths = [spaces["observation"].shape[0], *config.get("fcnet_hiddens", (128, 128))]
        self.actor = _perceptron(widths, NUM_ACTIONS)
        self.critic = _perceptron(widths, 1)

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        """Serves sampling and training alike, so re-scored actions see the same mask."""
        seen = batch[Columns.OBS]
        logits = self.actor(seen["observation"]).masked_fill(
            seen["action_mask"] == 0, _MASKED_LOGIT
        )
        return {Columns.ACTION_DIST_INPUTS: logits}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> Any:
        return self.critic(batch[Columns.OBS]["observation"]).squeeze(-1)


def _perceptron(widths: list[int], outputs: int) -> torch.nn.Sequential:
    layers: list[torch.nn.Module] = []
    for inputs, width in itertools.pairwise(widths):
        layers += [torch.nn.Linear(inputs, width), torch.nn.ReLU()]
    return torch.nn.Sequential(*layers, torch.nn.Linear(widths[-1], outputs))
