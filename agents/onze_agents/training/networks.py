"""The actor and the critic, as a policy that MaskablePPO can update."""

import contextlib
import functools
import math
from typing import Any

import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.torch_layers import MlpExtractor
from torch import Tensor, nn

from onze_agents.policies.network import NetworkPolicy
from onze_agents.training.view import View

LEAST_PROBABILITY = 1e-12  # both sides of a ratio stop here, so a masked action's is 1
_MASKED = -1e4  # a logit whose probability is exactly 0, yet finite in products


def probabilities_of(logs: Tensor) -> Tensor:
    return logs.softmax(dim=1)  # `exp` takes a slow path wherever it underflows


class ActorCritic(MaskableActorCriticPolicy):
    """The critic sees hidden cards and values every seat. The actor sees only its observation."""

    def __init__(
        self, *arguments: Any, view: View, hidden: tuple[int, ...], bfloat16: bool
    ) -> None:
        self.view = view
        self._bfloat16 = bfloat16
        relu = functools.partial(nn.ReLU, inplace=True)
        super().__init__(*arguments, net_arch=list(hidden), activation_fn=relu)  # type: ignore[arg-type, misc]
        self.value_net = nn.Linear(hidden[-1], view.options.num_players)
        self.init_weights(self.value_net, gain=0.1)
        self.optimizer = torch.optim.Adam(self.parameters(), fused=True)

    def _build_mlp_extractor(self) -> None:
        super()._build_mlp_extractor()
        blind = MlpExtractor(len(self.view.inputs), self.net_arch, self.activation_fn, self.device)
        self.mlp_extractor.policy_net = blind.policy_net

    def _precision(self, rows: Tensor) -> contextlib.AbstractContextManager[Any]:
        if self._bfloat16:
            return torch.autocast(rows.device.type, torch.bfloat16)
        return contextlib.nullcontext()

    def log_probabilities(self, rows: Tensor, masks: Tensor) -> Tensor:
        """Plain tensors: torch's distribution objects would cost more than the network."""
        seen = rows[:, : len(self.view.inputs)]
        with self._precision(rows):
            logits = self.action_net(self.mlp_extractor.policy_net(seen))
        return torch.where(masks, logits.float(), _MASKED).log_softmax(dim=1)

    def predict_values(self, obs: Any) -> Tensor:
        with self._precision(obs):
            last_layer = self.mlp_extractor.value_net(obs)
        values: Tensor = self.value_net(last_layer.float())  # advantages are small differences
        return values

    def evaluate_actions(
        self, obs: Tensor, actions: Tensor, action_masks: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Score all actions, so that PPO's objective becomes a sum over them."""
        assert action_masks is not None
        logs = self.log_probabilities(obs, action_masks)
        entropy = -(probabilities_of(logs) * logs).sum(dim=1)
        return self.predict_values(obs), logs.clamp(min=math.log(LEAST_PROBABILITY)), entropy

    def export(self) -> NetworkPolicy:
        """The actor alone, in NumPy."""
        *layers, (weight, bias) = (
            (layer.weight.numpy(force=True), layer.bias.numpy(force=True))
            for layer in (*self.mlp_extractor.policy_net, self.action_net)
            if isinstance(layer, nn.Linear)
        )
        view = self.view
        layers.append((view.widen(weight), view.widen(bias)))
        return NetworkPolicy(layers, "relu", view.observation, view.options, view.inputs)
