"""The actor and the critic, as a policy that MaskablePPO can update."""

import copy
from typing import Any

import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.torch_layers import MlpExtractor
from torch import Tensor, nn

from onze_agents.policies.network import NetworkPolicy
from onze_agents.training.view import View

_MASKED = -1e4  # a logit whose probability is exactly 0, yet finite in products


def probabilities_of(logs: Tensor) -> Tensor:
    return logs.softmax(dim=1)  # `exp` takes a slow path wherever it underflows


class ActorCritic(MaskableActorCriticPolicy):
    """Works on log-probabilities directly: torch's distribution objects cost more than the net."""

    def __init__(self, *arguments: Any, view: View, hidden: tuple[int, ...], critic: tuple[int, ...]) -> None:
        self.view = view
        super().__init__(
            *arguments,
            net_arch={"pi": list(hidden), "vf": list(critic)},
            activation_fn=nn.ReLU,
            optimizer_kwargs={"eps": 1e-8, "fused": True},
        )
        self.magnet_weight = 0.0
        self.average = copy.deepcopy(self._actor()).requires_grad_(False)

    def _build_mlp_extractor(self) -> None:
        super()._build_mlp_extractor()
        blind = MlpExtractor(len(self.view.inputs), self.net_arch, nn.ReLU, self.device)
        self.mlp_extractor.policy_net = blind.policy_net
        for layer in self.mlp_extractor.modules():
            if isinstance(layer, nn.ReLU):
                layer.inplace = True

    def _build(self, lr_schedule: Any) -> None:
        super()._build(lr_schedule)
        self.value_net = nn.Linear(self.value_net.in_features, self.view.options.num_players)
        self.init_weights(self.value_net, gain=0.1)
        self.optimizer = torch.optim.Adam(self.parameters(), **self.optimizer_kwargs)

    def _actor(self) -> nn.Sequential:
        return nn.Sequential(*self.mlp_extractor.policy_net, self.action_net)

    def log_probabilities(self, rows: Tensor, masks: Tensor, average: bool = False) -> Tensor:
        seen = rows[:, : len(self.view.inputs)]
        logits = (
            self.average(seen) if average else self.action_net(self.mlp_extractor.policy_net(seen))
        )
        return torch.where(masks, logits, _MASKED).log_softmax(dim=1)

    def predict_values(self, obs: Any) -> Tensor:
        values: Tensor = self.value_net(self.mlp_extractor.value_net(obs))
        return values

    def evaluate_actions(
        self, obs: Tensor, actions: Tensor, action_masks: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        assert action_masks is not None
        logs = self.log_probabilities(obs, action_masks)
        bonus = -logs
        if self.magnet_weight:
            bonus = bonus - self.magnet_weight * (
                logs - self.log_probabilities(obs, action_masks, True)
            )
        entropy = (probabilities_of(logs) * bonus).sum(dim=1)
        return self.predict_values(obs), logs.clamp(min=-27.631021), entropy

    @torch.no_grad()
    def move_average(self, rate: float) -> None:
        for average, live in zip(
            self.average.parameters(), self._actor().parameters(), strict=True
        ):
            average.lerp_(live, rate)

    def export(self) -> NetworkPolicy:
        """The actor alone, in NumPy."""
        *layers, (weight, bias) = (
            (layer.weight.numpy(force=True), layer.bias.numpy(force=True))
            for layer in self._actor()
            if isinstance(layer, nn.Linear)
        )
        view = self.view
        layers.append((view.widen(weight), view.widen(bias)))
        return NetworkPolicy(layers, "relu", view.observation, view.options, view.inputs)
