"""What RLlib needs to respect the mask. Install `ray[rllib]` and torch to use it."""

import itertools
from collections.abc import Mapping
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
    """Onze's PettingZoo environment in the form that RLlib takes.

    Give the class to `config.environment`, with `disable_env_checking=True`, because RLlib's
    pre-check steps without the mask. `examples/rllib_self_play.py` trains on it.

    Args:
        config: RLlib's `env_config`, which holds the arguments of `onze_v0.env`.
    """

    def __init__(self, config: Mapping[str, Any] | None = None) -> None:
        super().__init__(onze_v0.env(**(config or {})))
        self.render_mode = self.env.render_mode

    def render(self) -> Any:
        """Return the game as text or as an RGB array, or show it in a window, by `render_mode`."""
        return self.env.render()  # RLlib's own passes the mode, which PettingZoo no longer takes


class MaskedModule(TorchRLModule, ValueFunctionAPI):
    """An actor and a critic for RLlib's PPO that never choose an illegal action.

    Give it as `RLModuleSpec(module_class=MaskedModule)`. Both networks have ReLU layers of the
    widths in `model_config["fcnet_hiddens"]`, by default two of 128.
    """

    def setup(self) -> None:
        """Build the two networks. RLlib calls this."""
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
        """Return the critic's value of each observation in the batch."""
        return self.critic(batch[Columns.OBS]["observation"]).squeeze(-1)


def _perceptron(widths: list[int], outputs: int) -> torch.nn.Sequential:
    layers: list[torch.nn.Module] = []
    for inputs, width in itertools.pairwise(widths):
        layers += [torch.nn.Linear(inputs, width), torch.nn.ReLU()]
    return torch.nn.Sequential(*layers, torch.nn.Linear(widths[-1], outputs))
