"""The algorithm: play a rollout, and descend the loss on it."""

import math
from collections.abc import Iterator

import numpy as np
from torch import Tensor

from onze.core.options import Options
from onze.core.policy import Policy
from onze.engine.state import Floats, Masks
from onze_agents.policies.network import NetworkPolicy
from onze_agents.training import torch_state
from onze_agents.training.algorithm import Arrays, DivergedError
from onze_agents.training.onze_ppo.loss import (
    LEAST_PROBABILITY,
    Batch,
    actor_loss,
    critic_loss,
    probabilities_of,
)
from onze_agents.training.onze_ppo.networks import ActorCritic
from onze_agents.training.onze_ppo.optimizer import FlatAdam
from onze_agents.training.onze_ppo.rollout import Collector, Decisions, apply_gae, rotated
from onze_agents.training.onze_ppo.stored_games import fill_games, games_by_name
from onze_agents.training.onze_ppo.view import View
from onze_agents.training.settings import Settings


def minibatches(rollout: Batch, size: int, generator: np.random.Generator) -> Iterator[Batch]:
    """The rollout in a random order. A remainder is spread over the batches."""
    order = generator.permutation(len(rollout.rows))
    for part in np.array_split(order, len(order) // size):
        forced_last = part[rollout.forced[part].argsort(kind="stable")]
        yield Batch._make(column.take(forced_last, axis=0) for column in rollout)


class OnzePpo:
    """A rollout's randomness comes from the seed and the step count, so there is none to save."""

    def __init__(self, settings: Settings, options: Options, opponent: Policy | None) -> None:
        self.settings = settings
        self.view = View(options, settings.observation)
        self.collector = Collector(self.view, settings, opponent)
        self.networks = ActorCritic(self.view, settings.hidden, settings.seed)
        self.networks.to(settings.device)
        self.optimizer = FlatAdam(
            self.networks.parameters(), settings.adam_epsilon, settings.max_grad_norm
        )
        self._actor, self._critic = self.networks.perceptrons(settings.bfloat16)
        self._rows = np.empty(
            (settings.rollout_steps, settings.num_envs, self.view.size), np.float32
        )

    @property
    def decisions(self) -> int:
        return self.collector.moves_played

    def improve(self, steps: int) -> dict[str, float]:
        stopwatch = self.collector.stopwatch
        generator = np.random.default_rng([self.settings.seed, steps])
        rollout, first_decisions = self.collect(generator)
        with stopwatch.timing("updates"):
            metrics = self.update(rollout, steps, generator)
            torch_state.check_finite(self.networks, metrics["loss"])
            metrics |= self._diagnostics(first_decisions)
        shares = {f"time_share/{part}": t / stopwatch.total() for part, t in stopwatch.items()}
        return {f"train/{name}": value for name, value in metrics.items()} | shares

    def collect(self, generator: np.random.Generator) -> tuple[Batch, Decisions]:
        """Play a rollout, over the last one. Return all of it, and each game's first decision."""
        by_step = [
            self.collector.step(self._probabilities, self._values, generator, out=rows)
            for rows in self._rows
        ]
        with self.collector.stopwatch.timing("engine"):
            apply_gae(by_step, self.settings.gamma * self.settings.gae_lambda)
            masks = np.concatenate([step.masks for step in by_step])
            rollout = Batch(
                rows=self._rows.reshape(-1, self.view.size),
                masks=masks,
                forced=masks.sum(axis=1, dtype=np.uint8) == 1,
                old_probabilities=np.concatenate([step.probabilities for step in by_step]),
                advantages=np.concatenate([step.advantages for step in by_step]),
                returns=np.concatenate([rotated(step.returns, step.movers) for step in by_step]),
            )
        return rollout, by_step[0]

    def update(
        self, rollout: Batch, steps: int, generator: np.random.Generator
    ) -> dict[str, float]:
        """Descend the loss. Return the mean of each of its parts, and where the schedules are."""
        settings = self.settings
        learning_rate, entropy_bonus = settings.learning_rate_at(steps), settings.entropy_at(steps)
        history = []
        for _ in range(settings.epochs):
            for batch in minibatches(rollout, settings.batch_size, generator):
                losses, gradients = self._losses_and_gradients(batch, entropy_bonus)
                self.optimizer.step(gradients, learning_rate)
                history.append(losses)
        means = {name: sum(each[name] for each in history) / len(history) for name in history[0]}
        return means | {"learning_rate": learning_rate, "entropy_bonus": entropy_bonus}

    def policy(self) -> NetworkPolicy:
        return self.networks.export()

    def state(self) -> Arrays:
        state = torch_state.as_arrays(self.networks, self.optimizer.state)
        state["inputs"] = self.view.inputs
        for prefix, games in self.collector.stored_games().items():
            state |= games_by_name(games, prefix)
        return state

    def restore(self, state: Arrays) -> None:
        if not np.array_equal(state["inputs"], self.view.inputs):
            raise ValueError("its networks read other entries of the observation")
        self.optimizer.restore(torch_state.load_arrays(self.networks, state))
        for prefix, games in self.collector.stored_games().items():
            fill_games(games, state, prefix)
        self.collector.moves_played = 0  # an opponent's, in the games that were just replaced

    def _losses_and_gradients(
        self, batch: Batch, entropy_bonus: float
    ) -> tuple[dict[str, float], dict[Tensor, Tensor]]:
        """The "loss" and its three parts, and its gradient at each of the parameters."""
        settings, size = self.settings, len(batch.rows)
        free = slice(size - np.count_nonzero(batch.forced))  # the others teach the actor nothing
        logits, inputs = self._actor.forward(batch.rows[free, : len(self.view.inputs)])
        policy_loss, entropy_loss, at_logits = actor_loss(
            logits,
            batch.masks,
            batch.old_probabilities,
            batch.advantages,
            settings.clip_range,
            entropy_bonus,
        )
        gradients = self._actor.backward(inputs, at_logits)
        values, inputs = self._critic.forward(batch.rows)
        value_loss, at_values = critic_loss(values, batch.returns, settings.vf_coef)
        gradients |= self._critic.backward(inputs, at_values)
        losses = {
            "loss": policy_loss + entropy_bonus * entropy_loss + settings.vf_coef * value_loss,
            "policy_gradient_loss": policy_loss,
            "entropy_loss": entropy_loss,
            "value_loss": value_loss,
        }
        return losses, gradients

    def _probabilities(self, rows: Floats, masks: Masks) -> Floats:
        logits, _ = self._actor.forward(rows[:, : len(self.view.inputs)])
        probabilities = probabilities_of(logits, masks)
        if not np.isfinite(probabilities).all():
            raise DivergedError
        return probabilities

    def _values(self, rows: Floats) -> Floats:
        return self._critic.forward(rows)[0]

    def _diagnostics(self, decisions: Decisions) -> dict[str, float]:
        """How far the update moved the policy, and how well the critic now fits the returns."""
        old, new = decisions.probabilities, self._probabilities(decisions.rows, decisions.masks)
        ratios = new.clip(min=LEAST_PROBABILITY) / old.clip(min=LEAST_PROBABILITY)
        is_clipped = np.abs(ratios - 1) > self.settings.clip_range
        returns = rotated(decisions.returns, decisions.movers).astype(np.float64)
        residual, total = np.var(returns - self._values(decisions.rows)), np.var(returns)
        return {
            "approx_kl": float(-(old * np.log(ratios)).sum(axis=1).mean()),
            "clip_fraction": float((old * is_clipped).sum(axis=1).mean()),
            "explained_variance": float(1 - residual / total) if total else math.nan,
        }
