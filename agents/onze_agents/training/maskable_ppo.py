"""An unmodified MaskablePPO from sb3-contrib, on `onze.sb3.VecEnv` with `onze.sb3.SelfPlay`."""

import contextlib
from collections.abc import Iterator

import numpy as np
import torch

import onze.sb3
from onze.core.errors import require
from onze.core.options import Options
from onze.core.policy import Policy
from onze.core.streams import TRAINING_DEALS
from onze_agents.policies.network import NetworkPolicy
from onze_agents.training.algorithm import (
    Arrays,
    DivergedError,
    as_arrays,
    check_finite,
    linear_layers,
    load_arrays,
)
from onze_agents.training.settings import Settings

_LARGEST_LOGIT = 1e7  # SB3 masks an action with a logit of -1e8


class StockMaskablePpo:
    """The games in play are not stored, so a resumed run deals new ones."""

    def __init__(self, settings: Settings, options: Options, opponent: Policy | None) -> None:
        sb3_contrib = require("sb3_contrib", "train")
        logger = require("stable_baselines3.common.logger", "train")
        self._settings, self._options = settings, options
        self._learning_rate = settings.learning_rate
        self._self_play = onze.sb3.SelfPlay() if opponent is None else None
        self._has_dealt = False
        self._env = onze.sb3.VecEnv(
            settings.num_envs,
            "random" if opponent is None else opponent,
            observation=settings.observation,  # type: ignore[arg-type]
            **options.as_dict(),
        )
        with self._own_generators(settings.seed):
            self.model = sb3_contrib.MaskablePPO(
                "MlpPolicy",
                self._env,
                learning_rate=lambda _: self._learning_rate,
                n_steps=settings.rollout_steps,
                batch_size=settings.batch_size,
                n_epochs=settings.epochs,
                gamma=settings.gamma,
                gae_lambda=settings.gae_lambda,
                clip_range=settings.clip_range,
                vf_coef=settings.vf_coef,
                max_grad_norm=settings.max_grad_norm,
                policy_kwargs={
                    "net_arch": list(settings.hidden),
                    "activation_fn": torch.nn.ReLU,
                    "optimizer_kwargs": {"eps": settings.adam_epsilon, "fused": True},
                },
                device=settings.device,
            )
        self.model.set_logger(logger.Logger(None, []))

    @property
    def decisions(self) -> int:
        return self._env.decisions

    def improve(self, steps: int) -> dict[str, float]:
        settings, model = self._settings, self.model
        seeds = np.random.SeedSequence([settings.seed, steps], spawn_key=[TRAINING_DEALS])
        deals_seed, generators_seed = seeds.generate_state(2, np.uint64).tolist()
        if not self._has_dealt:
            # Game i gets this seed plus i, so the run's own seed would share its neighbours' deals.
            self._env.seed(deals_seed // 2)
            if self._self_play is not None:
                self._env.set_opponent(self.policy())
            self._has_dealt = True
        self._learning_rate = settings.learning_rate_at(steps)
        model.ent_coef = settings.entropy_at(steps)
        model.num_timesteps = steps
        try:
            with self._own_generators(generators_seed % 2**32):
                model.learn(
                    settings.rollout_size,
                    self._self_play,
                    log_interval=None,
                    reset_num_timesteps=False,
                )
        except ValueError:  # as torch's distributions raise for logits that have gone wrong
            self._check_logits()
            raise
        self._check_logits()
        metrics = {name: float(value) for name, value in model.logger.name_to_value.items()}
        check_finite(model.policy, metrics["train/loss"])
        return metrics | {"train/entropy_bonus": model.ent_coef}

    def policy(self) -> NetworkPolicy:
        network = self.model.policy
        layers = linear_layers([*network.mlp_extractor.policy_net, network.action_net])
        return NetworkPolicy(layers, "relu", self._settings.observation, self._options)

    def state(self) -> Arrays:
        return as_arrays(self.model.policy, self.model.policy.optimizer.state)

    def restore(self, state: Arrays) -> None:
        stored = load_arrays(self.model.policy, state)
        adam = self.model.policy.optimizer
        adam.load_state_dict(adam.state_dict() | {"state": dict(enumerate(stored))})

    @torch.no_grad()
    def _check_logits(self) -> None:
        network = self.model.policy
        probe = torch.ones(1, network.features_dim, device=network.device)
        logits = network.action_net(network.mlp_extractor.forward_actor(probe))
        if not logits.abs().max() < _LARGEST_LOGIT:  # also true of NaN
            raise DivergedError

    @contextlib.contextmanager
    def _own_generators(self, seed: int) -> Iterator[None]:
        """SB3 draws from the global generators of NumPy and torch, so borrow them."""
        device, numpy_state = torch.device(self._settings.device), np.random.get_state()
        accelerators = [] if device.type == "cpu" else [device]
        try:
            with torch.random.fork_rng(accelerators, device_type=device.type):
                np.random.seed(seed)
                if accelerators:
                    torch.manual_seed(seed)
                else:  # `manual_seed` would reach a GPU's generator too
                    torch.default_generator.manual_seed(seed)
                yield
        finally:
            np.random.set_state(numpy_state)
