"""The loss and the update."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from onze.core.options import Options
from onze.core.policy import Policy
from onze.engine.state import Floats, Masks
from onze_agents.policies.network import NetworkPolicy
from onze_agents.training import torch_state
from onze_agents.training.algorithm import Arrays, DivergedError
from onze_agents.training.onze_ppo.networks import ActorCritic, probabilities_of
from onze_agents.training.onze_ppo.rollout import Collector, Decisions, apply_gae, rotated
from onze_agents.training.onze_ppo.stored_games import fill_games, games_by_name
from onze_agents.training.onze_ppo.view import View
from onze_agents.training.settings import Settings

LEAST_PROBABILITY = 1e-12  # both sides of a ratio stop here, so a masked action's ratio is 1


class Batch(NamedTuple):
    """Decisions to learn from, one in each row."""

    rows: Tensor  # of the view
    masks: Tensor
    old_log_probabilities: Tensor  # by action
    advantages: Tensor  # by action, times the weight with which it was tried
    returns: Tensor  # by seat, starting with the mover


def ppo_loss(
    networks: ActorCritic, batch: Batch, settings: Settings, entropy_bonus: float
) -> dict[str, Tensor]:
    """The "loss" to descend, and its three parts.

    This is PPO's clipped objective, summed over a decision's actions where PPO samples one.
    Advantages are not normalised, so the entropy bonus is in units of reward.
    """
    log_probabilities = networks.log_probabilities(batch.rows, batch.masks)
    floored = log_probabilities.clamp(min=math.log(LEAST_PROBABILITY))
    ratios = (floored - batch.old_log_probabilities).exp()
    clipped_ratios = ratios.clamp(1 - settings.clip_range, 1 + settings.clip_range)
    objective = torch.min(batch.advantages * ratios, batch.advantages * clipped_ratios)
    policy_loss = -objective.sum(dim=1).mean()

    entropy_loss = (probabilities_of(log_probabilities) * log_probabilities).sum(dim=1).mean()
    value_loss = torch.nn.functional.mse_loss(networks.values(batch.rows), batch.returns)
    return {
        "loss": policy_loss + entropy_bonus * entropy_loss + settings.vf_coef * value_loss,
        "policy_gradient_loss": policy_loss,
        "entropy_loss": entropy_loss,
        "value_loss": value_loss,
    }


def minibatches(rollout: Batch, size: int, generator: np.random.Generator) -> Iterator[Batch]:
    """The rollout in a random order. A remainder is spread over the batches."""
    order = torch.as_tensor(generator.permutation(len(rollout.rows)), device=rollout.rows.device)
    for part in order.tensor_split(len(order) // size):
        yield Batch(*(column.index_select(0, part) for column in rollout))


class OnzePpo:
    """A rollout's randomness comes from the seed and the step count, so there is none to save."""

    def __init__(self, settings: Settings, options: Options, opponent: Policy | None) -> None:
        self.settings = settings
        self.view = View(options, settings.observation)
        self.collector = Collector(self.view, settings, opponent)
        self.networks = ActorCritic(self.view, settings.hidden, settings.bfloat16, settings.seed)
        self.networks.to(settings.device)
        self._weights = list(self.networks.parameters())
        self.optimizer = torch.optim.Adam(self._weights, eps=settings.adam_epsilon, fused=True)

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
        """Play one rollout. Return all of it, and the first decision of each game."""
        settings = self.settings
        by_step = [
            self.collector.step(self._probabilities, self._values, generator)
            for _ in range(settings.rollout_steps)
        ]
        with self.collector.stopwatch.timing("engine"):
            apply_gae(by_step, settings.gamma * settings.gae_lambda)
            joined = Decisions(*map(np.concatenate, zip(*by_step, strict=True)))
            old_log_probabilities = np.log(joined.probabilities.clip(min=LEAST_PROBABILITY))
            rollout = Batch(
                rows=self._tensor(joined.rows),
                masks=self._tensor(joined.masks),
                old_log_probabilities=self._tensor(old_log_probabilities),
                advantages=self._tensor(joined.advantages),
                returns=self._tensor(rotated(joined.returns, joined.movers)),
            )
        return rollout, by_step[0]

    def update(
        self, rollout: Batch, steps: int, generator: np.random.Generator
    ) -> dict[str, float]:
        """Descend the loss. Return the mean of each of its parts, and where the schedules are."""
        settings = self.settings
        learning_rate, entropy_bonus = settings.learning_rate_at(steps), settings.entropy_at(steps)
        self.optimizer.param_groups[0]["lr"] = learning_rate
        history = []
        for _ in range(settings.epochs):
            for batch in minibatches(rollout, settings.batch_size, generator):
                losses = ppo_loss(self.networks, batch, settings, entropy_bonus)
                self.optimizer.zero_grad()
                losses["loss"].backward()
                torch.nn.utils.clip_grad_norm_(self._weights, settings.max_grad_norm)
                self.optimizer.step()
                history.append({name: loss.item() for name, loss in losses.items()})
        means = {name: sum(each[name] for each in history) / len(history) for name in history[0]}
        return means | {"learning_rate": learning_rate, "entropy_bonus": entropy_bonus}

    def policy(self) -> NetworkPolicy:
        return self.networks.export()

    def state(self) -> Arrays:
        state = torch_state.as_arrays(self.networks, self.optimizer) | {"inputs": self.view.inputs}
        for prefix, games in self.collector.stored_games().items():
            state |= games_by_name(games, prefix)
        return state

    def restore(self, state: Arrays) -> None:
        if not np.array_equal(state["inputs"], self.view.inputs):
            raise ValueError("its networks read other entries of the observation")
        torch_state.load_arrays(self.networks, self.optimizer, state)
        for prefix, games in self.collector.stored_games().items():
            fill_games(games, state, prefix)
        self.collector.moves_played = 0  # an opponent's, in the games that were just replaced

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.as_tensor(array, device=self.settings.device)

    @torch.no_grad()
    def _probabilities(self, rows: Floats, masks: Masks) -> Floats:
        log_probabilities = self.networks.log_probabilities(self._tensor(rows), self._tensor(masks))
        probabilities = probabilities_of(log_probabilities).numpy(force=True)
        if not np.isfinite(probabilities).all() or (probabilities * ~masks).any():
            raise DivergedError
        return probabilities

    @torch.no_grad()
    def _values(self, rows: Floats) -> Floats:
        return self.networks.values(self._tensor(rows)).numpy(force=True)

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
