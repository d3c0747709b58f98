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
from onze_agents.training.rollout import Collector, Rollout, advantages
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
            yield MaskableRolloutBufferSamples(
                *(column.index_select(0, part) for column in self._columns)
            )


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
            rollout_buffer_class=_Samples,  # type: ignore[arg-type]
            policy_kwargs={"view": view, "hidden": settings.hidden},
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
        self.ent_coef = remaining * settings.entropy + (1 - remaining) * settings.final_entropy
        self.policy.magnet_weight = settings.magnet / self.ent_coef if settings.magnet else 0
        self._generator = np.random.default_rng([settings.seed, self.num_timesteps])
        if not settings.every_seat:
            self.collector._opponent = self.policy.export()
        if settings.pool:
            if self.num_timesteps % (5 * settings.rollout_size) == 0:
                self.past.append(self.policy.export())
            self.collector._opponent = self.past[self._generator.integers(len(self.past))]
        with torch.no_grad():
            rollout = self.collector.collect(self._act, self._generator)
            with stopwatch.timing("inference"):
                self.rollout_buffer.fill(self._scored(rollout), self._generator)  # type: ignore[attr-defined]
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

    def _act(self, rows: Floats, masks: Masks) -> tuple[Ints, Floats]:
        logs = self.policy.log_probabilities(self._tensor(rows), self._tensor(masks))
        running = probabilities_of(logs).cumsum(dim=1)
        quantiles = 1 - self._generator.random((len(rows), 1), np.float32)  # never 0
        chosen = torch.searchsorted(running, self._tensor(quantiles) * running[:, -1:])
        places = chosen.clamp(max=masks.shape[1] - 1).numpy(force=True)[:, 0]
        picked = np.arange(len(rows)), places
        chosen_logs = logs.numpy(force=True)[picked]
        if not (masks[picked].all() and np.isfinite(chosen_logs).all()):
            raise DivergedError
        return places, chosen_logs

    def _scored(self, rollout: Rollout) -> MaskableRolloutBufferSamples:
        size, settings = len(rollout.actions), self.settings
        rows = self._tensor(rollout.rows)
        parts = [self.policy.predict_values(part) for part in rows.split(settings.batch_size)]
        values = torch.cat(parts)[:, 0].numpy(force=True)
        estimates = advantages(
            rollout.rewards, rollout.following, values, settings.gamma, settings.gae_lambda
        )
        return MaskableRolloutBufferSamples(
            observations=rows[:size],
            actions=self._tensor(rollout.actions),
            old_values=self._tensor(values[:size]),
            old_log_prob=self._tensor(rollout.log_probabilities),
            advantages=self._tensor(estimates),
            returns=self._tensor(values[:size] + estimates),
            action_masks=self._tensor(rollout.masks),
        )
