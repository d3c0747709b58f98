"""MaskablePPO with its own update, fed by rollouts in which every seat learns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBufferSamples

from onze.engine.state import STATE, Floats, Ints, Masks
from onze.errors import OnzeError
from onze.policy import Policy
from onze_agents.training.networks import ActorCritic, probabilities_of
from onze_agents.training.rollout import Collector, Step, rotated, with_hindsight
from onze_agents.training.settings import Settings
from onze_agents.training.view import View


class DivergedError(OnzeError):
    """The loss or the weights are no longer finite."""


class _Samples:
    """One rollout, in the form in which `MaskablePPO.train` reads its buffer."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def fill(self, columns: MaskableRolloutBufferSamples, generator: np.random.Generator) -> None:
        self._columns, self._generator = columns, generator
        self.values = columns.old_values.numpy(force=True)
        self.returns = columns.returns.numpy(force=True)

    def get(self, batch_size: int) -> Iterator[MaskableRolloutBufferSamples]:
        order = self._generator.permutation(len(self.values))
        device = self._columns.actions.device
        for part in torch.as_tensor(order, device=device).tensor_split(len(order) // batch_size):
            batch = MaskableRolloutBufferSamples(
                *(column.index_select(0, part) for column in self._columns)
            )
            yield batch._replace(returns=batch.returns.flatten())


class Learner(MaskablePPO):
    """A rollout's randomness comes from the seed and the step count, so there is none to save."""

    policy: ActorCritic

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
            vf_coef=settings.vf,
            rollout_buffer_class=_Samples,  # type: ignore[arg-type]
            policy_kwargs={"view": view, "hidden": settings.hidden, "critic": settings.critic},
            seed=settings.seed,
            device=settings.device,
            _init_setup_model=False,
        )
        self.observation_space = spaces.Box(0, np.inf, (view.size,), np.float32)
        self.action_space = spaces.Discrete(len(view.actions))
        self.n_envs = settings.num_envs
        self._setup_model()
        self.settings = settings
        self.past: list[Policy] = []
        if opponent is None and (settings.pool or not settings.every_seat):
            opponent = self.policy.export()
        self.collector = Collector(view, settings, opponent)

    def improve(self) -> None:
        """Play one rollout and learn from it."""
        settings, stopwatch = self.settings, self.collector.stopwatch
        self._update_current_progress_remaining(self.num_timesteps, settings.total_steps)
        remaining = self._current_progress_remaining
        self.ent_coef = settings.final_entropy + remaining**3 * (settings.entropy - settings.final_entropy)
        self.policy.magnet_weight = settings.magnet / self.ent_coef if settings.magnet else 0
        self._generator = np.random.default_rng([settings.seed, self.num_timesteps])
        if not settings.every_seat:
            self.collector._opponent = self.policy.export()
        if settings.pool:
            if self.num_timesteps % (5 * settings.rollout_size) == 0:
                self.past.append(self.policy.export())
            self.collector._opponent = self.past[self._generator.integers(len(self.past))]
        with torch.no_grad():
            steps = [
                self.collector.step(self._act, self._judge, self._generator)
                for _ in range(settings.rollout_steps)
            ]
        with stopwatch.timing("engine"):
            with_hindsight(steps, settings.gamma * settings.gae_lambda, settings.actor_lambda)
            self.rollout_buffer.fill(self._samples(steps), self._generator)  # type: ignore[attr-defined]
        with stopwatch.timing("updates"):
            self.train()
            if settings.magnet:
                self.policy.move_average(settings.magnet_rate)
        self.num_timesteps += settings.rollout_size
        loss = self.logger.name_to_value["train/loss"]
        if not (np.isfinite(loss) and all(w.isfinite().all() for w in self.policy.parameters())):
            raise DivergedError

    def _tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.as_tensor(array, device=self.device)

    def _act(self, rows: Floats, masks: Masks) -> Floats:
        logs = self.policy.log_probabilities(self._tensor(rows), self._tensor(masks))
        probabilities = probabilities_of(logs).numpy(force=True)
        if not np.isfinite(probabilities.sum()):
            raise DivergedError
        return probabilities

    def _judge(self, rows: Floats) -> Floats:
        return self.policy.predict_values(self._tensor(rows)).numpy(force=True)

    def _samples(self, steps: list[Step]) -> MaskableRolloutBufferSamples:
        every = Step(*map(np.concatenate, zip(*steps, strict=True)))
        probabilities = np.maximum(every.probabilities, 1e-12)
        spread = np.sqrt((every.advantages**2 / np.maximum(probabilities, 0.02)).sum(axis=1).mean())
        self.spread = spread
        values = self._tensor(rotated(every.values, every.movers))
        return MaskableRolloutBufferSamples(
            observations=self._tensor(every.rows),
            actions=self._tensor(every.taken),
            old_values=values,
            old_log_prob=self._tensor(np.log(probabilities)),
            advantages=self._tensor(every.advantages * every.masks.shape[1]),
            returns=values,
            action_masks=self._tensor(every.masks),
        )
