"""MaskablePPO with its update unchanged, fed by the rollouts of `rollout`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBufferSamples

from onze.core.errors import OnzeError
from onze.core.policy import Policy
from onze.engine.state import Floats, Masks
from onze_agents.training.networks import LEAST_PROBABILITY, ActorCritic, probabilities_of
from onze_agents.training.rollout import Collector, Step, add_hindsight, rotated
from onze_agents.training.settings import Settings
from onze_agents.training.view import View


class DivergedError(OnzeError):
    """The loss or the weights are no longer finite."""


class _Buffer:
    """One rollout, in the form in which `MaskablePPO.train` reads it."""

    samples: MaskableRolloutBufferSamples
    generator: np.random.Generator
    values: Floats  # these two are read only for the explained variance
    returns: Floats

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def get(self, batch_size: int) -> Iterator[MaskableRolloutBufferSamples]:
        order = self.generator.permutation(len(self.samples.actions))
        device = self.samples.actions.device
        for part in torch.as_tensor(order, device=device).tensor_split(len(order) // batch_size):
            columns = (column.index_select(0, part) for column in self.samples)
            batch = MaskableRolloutBufferSamples(*columns)
            yield batch._replace(returns=batch.returns.flatten())


class Learner(MaskablePPO):
    """A rollout's randomness comes from the seed and the step count, so there is none to save."""

    policy: ActorCritic
    rollout_buffer: _Buffer  # type: ignore[assignment]

    def __init__(self, view: View, settings: Settings, opponent: Policy | None) -> None:
        super().__init__(
            ActorCritic,
            None,  # type: ignore[arg-type]  # the collector stands in for an environment
            learning_rate=lambda remaining: remaining * settings.learning_rate,
            n_steps=settings.rollout_steps,
            batch_size=settings.batch_size,
            n_epochs=settings.epochs,
            clip_range=settings.clip_range,
            normalize_advantage=False,
            rollout_buffer_class=_Buffer,  # type: ignore[arg-type]
            policy_kwargs={"view": view, "hidden": settings.hidden, "bfloat16": settings.bfloat16},
            seed=settings.seed,
            device=settings.device,
            _init_setup_model=False,
        )
        self.observation_space = spaces.Box(0, np.inf, (view.size,), np.float32)
        self.action_space = spaces.Discrete(len(view.actions))
        self.n_envs = settings.num_envs
        self._setup_model()
        self.settings = settings
        self.collector = Collector(view, settings, opponent)

    def improve(self) -> None:
        """Play one rollout and learn from it."""
        settings, timing = self.settings, self.collector.stopwatch.timing
        self._update_current_progress_remaining(self.num_timesteps, settings.total_steps)
        extra_entropy = settings.entropy - settings.final_entropy
        self.ent_coef = settings.final_entropy + extra_entropy * self._current_progress_remaining**3
        generator = np.random.default_rng([settings.seed, self.num_timesteps])

        steps = [
            self.collector.step(self._act, self._judge, generator)
            for _ in range(settings.rollout_steps)
        ]
        with timing("engine"):
            add_hindsight(steps, settings.gamma * settings.gae_lambda)
            self._fill_buffer(Step(*map(np.concatenate, zip(*steps, strict=True))), generator)
        with timing("updates"):
            self.train()
            self._record_change(steps[0])

        loss = self.logger.name_to_value["train/loss"]
        if not (np.isfinite(loss) and all(w.isfinite().all() for w in self.policy.parameters())):
            raise DivergedError
        self.num_timesteps += settings.rollout_size

    def _tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.as_tensor(array, device=self.device)

    @torch.no_grad()
    def _act(self, rows: Floats, masks: Masks) -> Floats:
        logs = self.policy.log_probabilities(self._tensor(rows), self._tensor(masks))
        probabilities = probabilities_of(logs).numpy(force=True)
        if not np.isfinite(probabilities).all() or (probabilities * ~masks).any():
            raise DivergedError
        return probabilities

    @torch.no_grad()
    def _judge(self, rows: Floats) -> Floats:
        return self.policy.predict_values(self._tensor(rows)).numpy(force=True)

    def _fill_buffer(self, rollout: Step, generator: np.random.Generator) -> None:
        buffer, returns = self.rollout_buffer, rotated(rollout.values, rollout.movers)
        buffer.generator = generator
        buffer.values = self._judge(rollout.rows[: self.n_envs])
        buffer.returns = returns[: self.n_envs]
        buffer.samples = MaskableRolloutBufferSamples(
            observations=self._tensor(rollout.rows),
            actions=self._tensor(rollout.taken),
            old_values=self._tensor(returns),  # unread without value clipping
            old_log_prob=self._tensor(np.log(rollout.probabilities.clip(min=LEAST_PROBABILITY))),
            # The update takes a mean over actions, where a sum is wanted.
            advantages=self._tensor(rollout.advantages * rollout.masks.shape[1]),
            returns=self._tensor(returns),
            action_masks=self._tensor(rollout.masks),
        )

    def _record_change(self, step: Step) -> None:
        """The update's own figures count all actions alike; these weigh them by probability."""
        old, new = step.probabilities, self._act(step.rows, step.masks)
        ratios = new.clip(min=LEAST_PROBABILITY) / old.clip(min=LEAST_PROBABILITY)
        clipped = np.abs(ratios - 1) > self.settings.clip_range
        self.logger.record("train/approx_kl", -(old * np.log(ratios)).sum(axis=1).mean())
        self.logger.record("train/clip_fraction", (old * clipped).sum(axis=1).mean())
