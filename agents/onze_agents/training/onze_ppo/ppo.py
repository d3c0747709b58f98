"""The default algorithm: PPO in which every seat learns, and each decision compares its actions.

At each decision, the likely actions are tried on copies of the game. The copies share the hidden
cards and the cards to come, and the critic values where each leads. So little of the difference
between those actions is luck, and PPO's objective becomes a weighted sum over them.

The file follows one update: `OnzePpo.improve`, then the rollout, the advantages and the loss.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from onze.core.game_array import GameArray
from onze.core.options import Options
from onze.core.policy import Policy
from onze.core.streams import TRAINING_DEALS
from onze.engine.compiler.jit import compiled, kernel
from onze.engine.state import OVER, Floats, Ints, Masks, States
from onze_agents.policies.network import NetworkPolicy
from onze_agents.training.algorithm import (
    Arrays,
    DivergedError,
    as_arrays,
    check_finite,
    load_arrays,
)
from onze_agents.training.onze_ppo.networks import ActorCritic, View
from onze_agents.training.onze_ppo.soap import Soap
from onze_agents.training.settings import Settings

Actor: TypeAlias = Callable[[Floats, Masks], Floats]  # rows of a view to probabilities
Critic: TypeAlias = Callable[[Floats], Floats]  # rows to each seat's value, from the mover on

LEAST_PROBABILITY = 1e-12  # both sides of a ratio stop here
_LOWEST_LOGIT = -46.0  # below the highest. Less counts as impossible, since denormals are slow.
_TRIALS_AT_ONCE = 2048  # keeps the critic's activations in the processor's cache


class Decisions(NamedTuple):
    """One decision in every game. Seats are absolute."""

    rows: Floats
    masks: Masks
    movers: Ints
    probabilities: Floats
    advantages: Floats  # by action, times the weight with which it was tried
    returns: Floats  # by seat: the mean over the actions tried
    taken: Ints  # the action that the game went on with
    next_values: Floats  # by seat: the critic's, after the action taken
    ends_round: Masks


class Batch(NamedTuple):
    """Decisions to learn from, one in each row."""

    rows: Floats  # of the view
    masks: Masks
    forced: Masks  # only one action is legal
    old_probabilities: Floats  # by action
    advantages: Floats  # by action, times the weight with which it was tried
    returns: Floats  # by seat, starting with the mover


class OnzePpo:
    """A rollout's randomness comes from the seed and the step count, so there is none to save."""

    def __init__(self, settings: Settings, options: Options, opponent: Policy | None) -> None:
        # Once glibc has freed a block this large, it reuses smaller ones. Otherwise a batch's
        # arrays would come fresh from the system each time, which costs a tenth of a run.
        np.empty(31 * 2**20, np.uint8)
        self.settings = settings
        self.view = View(options, settings.observation)
        self.collector = Collector(self.view, settings, opponent)
        self.networks = ActorCritic(self.view, settings.hidden, settings.seed)
        self.networks.to(settings.device)
        self.optimizer = Soap(self.networks, settings.adam_epsilon, settings.max_grad_norm)
        self._actor, self._critic = self.networks.perceptrons(settings.bfloat16)
        self._rows = np.empty(
            (settings.rollout_steps, settings.num_envs, self.view.size), np.float32
        )

    @property
    def decisions(self) -> int:
        return self.collector.moves_played

    def improve(self, steps: int) -> dict[str, float]:
        generator = np.random.default_rng([self.settings.seed, steps])
        rollout, first_decisions = self.collect(generator)
        metrics = self.update(rollout, steps, generator)
        check_finite(self.networks, metrics["loss"])
        metrics |= self._diagnostics(first_decisions)
        return {f"train/{name}": value for name, value in metrics.items()}

    def collect(self, generator: np.random.Generator) -> tuple[Batch, Decisions]:
        """Play a rollout, over the last one. Return all of it, and each game's first decision."""
        by_step = [
            self.collector.step(self._probabilities, self._values, generator, out=rows)
            for rows in self._rows
        ]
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

    def policy(self) -> NetworkPolicy:
        return self.networks.export()

    def state(self) -> Arrays:
        networks = as_arrays(self.networks, self.optimizer.adam_state) | self.optimizer.bases()
        return networks | {"inputs": self.view.inputs} | self.collector.state()

    def restore(self, state: Arrays) -> None:
        if not np.array_equal(state["inputs"], self.view.inputs):
            raise ValueError("its networks read other entries of the observation")
        self.optimizer.restore(load_arrays(self.networks, state), state)
        self.collector.restore(state)


# The rollout


class Collector:
    """Between rollouts its only state is its games, each at a decision of the learner's."""

    def __init__(self, view: View, settings: Settings, opponent: Policy | None) -> None:
        self._view, self._opponent = view, opponent
        self._gamma, self._always_tried = np.float32(settings.gamma), settings.always_tried
        self.moves_played = 0
        kinds = [view.observation] if opponent is None else [view.observation, opponent.observation]
        self.game_array = GameArray(view.options, settings.num_envs, kinds=kinds)
        seeds = np.random.SeedSequence(settings.seed, spawn_key=[TRAINING_DEALS])
        self.game_array.games["seed"] = seeds.generate_state(settings.num_envs, np.uint64)
        self._restart(self.game_array.all_rows, np.random.default_rng(seeds))

    def step(
        self,
        actor: Actor,
        critic: Critic,
        generator: np.random.Generator,
        out: Floats | None = None,
    ) -> Decisions:
        """Try the likely actions in every game, and go on with one. `out` takes the view's rows."""
        game_array, view = self.game_array, self._view
        movers = game_array.actors(game_array.all_rows)
        rows, masks = view.of_movers(game_array, game_array.all_rows, movers, out)
        probabilities = actor(rows, masks)
        uniforms = generator.random((len(rows), 2), np.float32)
        parents, actions, weights, taken = _choose_trials(
            probabilities, uniforms, self._always_tried
        )

        trials = game_array.take(parents)
        rewards, done = trials.play(trials.all_rows, view.actions[actions])
        self.moves_played += len(actions)
        if self._opponent is not None:
            self._let_opponents_move(self._opponent, trials, generator)
            rewards[:] = trials.returns(trials.all_rows) - game_array.returns(parents)
            done = trials.actors(trials.all_rows) == OVER
        next_values = self._values_of(trials, (~done).nonzero()[0], critic)
        outcomes = rewards + self._gamma * next_values
        advantages = np.zeros_like(probabilities)
        returns = _compare_trials(parents, actions, weights, outcomes, movers, advantages)

        self.game_array = trials.take(taken)
        ends_round = done[taken] | (self.game_array.games["round"] > game_array.games["round"])
        self._restart(done[taken].nonzero()[0], generator)
        after = actions[taken], next_values[taken], ends_round
        return Decisions(rows, masks, movers, probabilities, advantages, returns, *after)

    def _values_of(self, trials: GameArray, going_on: Ints, critic: Critic) -> Floats:
        """Each seat's value in each trial. It is 0 in those that have ended."""
        values = np.zeros((len(trials.games), trials.options.num_players), np.float32)
        for start in range(0, len(going_on), _TRIALS_AT_ONCE):
            part = going_on[start : start + _TRIALS_AT_ONCE]
            movers = trials.actors(part)
            rows, _ = self._view.of_movers(trials, part, movers)
            values[part] = rotated(critic(rows), -movers)
        return values

    def _restart(self, games: Ints, generator: np.random.Generator) -> None:
        """Deal again, also where an episode ends before the learner moves: it teaches nothing."""
        while len(games):
            self.game_array.start(games)
            if self._opponent is not None:
                self._let_opponents_move(self._opponent, self.game_array, generator)
            games = games[self.game_array.actors(games) == OVER]

    def _let_opponents_move(
        self, opponent: Policy, game_array: GameArray, generator: np.random.Generator
    ) -> None:
        # An episode's seed also draws the learner's seat.
        learners = game_array.games["seed"] % np.uint64(game_array.options.num_players)

        def choose(games: Ints) -> Ints:
            self.moves_played += len(games)
            return game_array.choose(opponent, games, generator.random(len(games)))

        game_array.play_out(choose, lambda games: game_array.actors(games) == learners[games])

    def state(self) -> dict[str, NDArray[Any]]:
        """Views of the games in play."""
        fields = games_by_name(self.game_array.games)
        if self.game_array.earlier_rounds is not None:
            fields |= games_by_name(self.game_array.earlier_rounds, "earlier_rounds")
        return fields

    def restore(self, state: Arrays) -> None:
        for name, field in self.state().items():
            if state[name].shape != field.shape:
                raise ValueError(f"{name} has shape {state[name].shape}, not {field.shape}")
            field[...] = state[name]
        self.moves_played = 0  # an opponent's, in the games that were just replaced


def games_by_name(games: States, prefix: str = "games") -> dict[str, NDArray[Any]]:
    """A view of each field, under a name such as "games.draws.card".

    A resume file holds games in this form, so the engine is free to reorder its record.
    """
    if games.dtype.names is None:
        return {prefix: games}
    fields: dict[str, NDArray[Any]] = {}
    for name in games.dtype.names:
        fields |= games_by_name(games[name], f"{prefix}.{name}")
    return fields


@kernel
def _choose_trials(
    probabilities: Floats, uniforms: Floats, always_tried: float
) -> tuple[Ints, Ints, Floats, Ints]:
    """Each trial's game, action and weight, and for each game the trial that it goes on with.

    An unlikely action is tried now and then, and weighs that much more when it is. The sampling
    is systematic: an action is tried whenever the chances so far pass a whole number. They add up
    to at least 1, so every game has a trial.
    """
    games, width = probabilities.shape
    parents, actions = np.empty(games * width, np.int64), np.empty(games * width, np.int64)
    weights, taken = np.empty(games * width, np.float32), np.empty(games, np.int64)
    count = 0
    for game in range(games):
        first, total, chances = count, 0.0, np.float64(uniforms[game, 0])
        for action in range(width):
            chances += min(probabilities[game, action] / always_tried, 1)
            if chances >= 1:
                chances -= 1
                parents[count], actions[count] = game, action
                weights[count] = max(probabilities[game, action], always_tried)
                total += weights[count]
                count += 1
        taken[game], remaining = first, uniforms[game, 1]
        for trial in range(first, count):
            weights[trial] /= total
            remaining -= weights[trial]
            taken[game] += remaining >= 0 and trial < count - 1
    return parents[:count], actions[:count], weights[:count], taken


# The advantages


@kernel
def _compare_trials(
    parents: Ints,
    actions: Ints,
    weights: Floats,
    outcomes: Floats,
    movers: Ints,
    advantages: Floats,
) -> Floats:
    """Return each game's mean outcome, and fill in how much better each trial is for the mover."""
    means = np.zeros((len(movers), outcomes.shape[1]), np.float32)
    for trial, game in enumerate(parents):
        for seat in range(outcomes.shape[1]):
            means[game, seat] += weights[trial] * outcomes[trial, seat]
    for trial, game in enumerate(parents):
        gain = outcomes[trial, movers[game]] - means[game, movers[game]]
        advantages[game, actions[trial]] = weights[trial] * gain
    return means


def apply_gae(by_step: list[Decisions], decay: float) -> None:
    """Turn one-step returns and advantages into GAE's, in place. `decay` is gamma * lambda.

    The trace stops with the round. Later rounds add much luck, and the critic knows well what the
    scores are worth.
    """
    games = np.arange(len(by_step[0].movers))
    later_returns = by_step[-1].next_values
    for step in reversed(by_step):
        correction = decay * (later_returns - step.next_values) * ~step.ends_round[:, None]
        step.returns[:] += correction
        step.advantages[games, step.taken] += correction[games, step.movers]
        later_returns = step.returns


@kernel
def rotated(by_seat: Floats, firsts: Ints) -> Floats:
    """Turn each row so that it starts at its entry of `firsts`, which may count from the end."""
    players = by_seat.shape[1]
    turned = np.empty(by_seat.shape, np.float32)
    for row, first in enumerate(firsts):
        seat = first + players * (first < 0)
        for place in range(players):
            turned[row, place] = by_seat[row, seat]
            seat = seat + 1 if seat + 1 < players else 0
    return turned


# The loss and its gradient, worked out over the legal actions alone: about 4 of 32


def minibatches(rollout: Batch, size: int, generator: np.random.Generator) -> Iterator[Batch]:
    """The rollout in a random order. A remainder is spread over the batches."""
    order = generator.permutation(len(rollout.rows))
    for part in np.array_split(order, len(order) // size):
        forced_last = part[rollout.forced[part].argsort(kind="stable")]
        yield Batch._make(column.take(forced_last, axis=0) for column in rollout)


@kernel
def actor_loss(
    logits: Floats,
    masks: Masks,
    old_probabilities: Floats,
    advantages: Floats,
    clip_range: float,
    entropy_bonus: float,
) -> tuple[float, float, Floats]:
    """The policy loss, the entropy loss, and the gradient at the logits of their weighted sum.

    This is PPO's clipped objective, summed over a decision's actions where PPO samples one.
    Advantages are not normalised, so the entropy bonus is in units of reward. The rows of forced
    moves come last, and need no logits.
    """
    gradient = np.zeros(logits.shape, np.float32)
    places = np.empty(masks.shape[1] + 1, np.uint64)
    probabilities = np.empty(masks.shape[1], np.float32)
    pulls = np.empty(masks.shape[1])  # the loss's derivatives by the log-probabilities
    policy_loss = entropy_loss = 0.0
    for row in range(len(logits), len(masks)):
        for advantage in advantages[row]:
            policy_loss -= advantage  # at a ratio of 1
    share = 1 / len(masks)
    for row in range(len(logits)):
        legal = places[: _list_legal(masks[row], places)]
        log_total = _softmax(logits[row], legal, probabilities)
        total_pull = 0.0
        for action in legal:
            probability, advantage = probabilities[action], advantages[row, action]
            old = max(old_probabilities[row, action], LEAST_PROBABILITY)
            ratio = max(probability, LEAST_PROBABILITY) / old
            gain = advantage * ratio
            clipped_gain = advantage * min(max(ratio, 1 - clip_range), 1 + clip_range)
            entropy_term = probability * (logits[row, action] - log_total)
            policy_loss -= min(gain, clipped_gain)
            entropy_loss += entropy_term
            is_free = (gain <= clipped_gain) & (probability >= LEAST_PROBABILITY)
            pulls[action] = entropy_bonus * entropy_term - gain * is_free
            total_pull += pulls[action]
        for action in legal:
            gradient[row, action] = share * (pulls[action] - probabilities[action] * total_pull)
    return share * policy_loss, share * entropy_loss, gradient


def critic_loss(values: Floats, returns: Floats, weight: float) -> tuple[float, Floats]:
    """The mean squared error, and the gradient at the values of `weight` times that."""
    errors = values - returns
    return float(np.vdot(errors, errors)) / errors.size, errors * (2 * weight / errors.size)


@kernel
def probabilities_of(logits: Floats, masks: Masks) -> Floats:
    probabilities = np.zeros(masks.shape, np.float32)
    legal = np.empty(masks.shape[1] + 1, np.uint64)
    for row in range(len(masks)):
        count = _list_legal(masks[row], legal)
        _softmax(logits[row], legal[:count], probabilities[row])
    return probabilities


@compiled
def _list_legal(mask: Masks, legal: NDArray[np.uint64]) -> int:
    """Return how many there are. `legal` needs one spare place."""
    count = 0
    for action in range(len(mask)):
        legal[np.uint64(count)] = action
        count += mask[action]
    return count


@compiled
def _softmax(logits: Floats, legal: NDArray[np.uint64], probabilities: Floats) -> float:
    """Fill in the legal entries, and return the logarithm of the normaliser."""
    highest, total = np.float32(-np.inf), np.float32(0)
    for action in legal:
        highest = max(highest, logits[action])
    for action in legal:
        logit = logits[action] - highest
        probabilities[action] = 0 if logit < _LOWEST_LOGIT else np.exp(logit)
        total += probabilities[action]
    for action in legal:
        probabilities[action] /= total
    return float(highest + np.log(total))
