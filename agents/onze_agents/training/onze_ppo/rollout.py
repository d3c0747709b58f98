"""Plays games, and at each decision tries the likely actions on copies of the game.

The copies share the hidden cards and the cards to come, and the critic values where each leads. So
one decision compares all those actions, and little of the difference between them is luck.
"""

import collections
import contextlib
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from onze.core.game_array import GameArray
from onze.core.policy import Policy
from onze.core.streams import TRAINING_DEALS
from onze.engine.compiler.jit import kernel
from onze.engine.state import Floats, Ints, Masks, States
from onze_agents.training.onze_ppo.view import View
from onze_agents.training.settings import Settings

Actor = Callable[[Floats, Masks], Floats]  # rows of a view to probabilities
Critic = Callable[[Floats], Floats]  # rows of a view to each seat's value, from the mover on

_TRIALS_AT_ONCE = 2048  # larger arrays would come fresh from the system each time, page by page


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
    done: Masks


class Stopwatch(collections.Counter[str]):
    """Nanoseconds by part."""

    @contextlib.contextmanager
    def timing(self, part: str) -> Iterator[None]:
        start = time.perf_counter_ns()
        yield
        self[part] += time.perf_counter_ns() - start


class Collector:
    """Between rollouts its only state is its games, each at a decision of the learner's."""

    def __init__(self, view: View, settings: Settings, opponent: Policy | None) -> None:
        self._view, self._opponent = view, opponent
        self._gamma, self._always_tried = np.float32(settings.gamma), settings.always_tried
        self.stopwatch = Stopwatch()
        self.moves_played = 0
        kinds = [view.observation] if opponent is None else [view.observation, opponent.observation]
        self.game_array = GameArray(view.options, settings.num_envs, kinds=kinds)
        seeds = np.random.SeedSequence(settings.seed, spawn_key=[TRAINING_DEALS])
        self.game_array.games["seed"] = seeds.generate_state(settings.num_envs, np.uint64)
        self._restart(self.game_array.all_rows, np.random.default_rng(seeds))
        self.stopwatch.clear()

    def stored_games(self) -> dict[str, States]:
        """The arrays that hold its state, under their names in a resume file."""
        games, earlier_rounds = self.game_array.games, self.game_array.earlier_rounds
        if earlier_rounds is None:
            return {"games": games}
        return {"games": games, "earlier_rounds": earlier_rounds}

    def step(
        self,
        actor: Actor,
        critic: Critic,
        generator: np.random.Generator,
        out: Floats | None = None,
    ) -> Decisions:
        """Try the likely actions in every game, and go on with one. `out` takes the view's rows."""
        game_array, view, timing = self.game_array, self._view, self.stopwatch.timing
        with timing("engine"):
            movers = game_array.actors(game_array.all_rows)
            rows, masks = view.of_movers(game_array, game_array.all_rows, movers, out)
        with timing("inference"):
            probabilities = actor(rows, masks)
        with timing("engine"):
            uniforms = generator.random((len(rows), masks.shape[1] + 1), np.float32)
            parents, actions, weights, taken = _choose_trials(
                probabilities, uniforms, self._always_tried
            )
            trials = game_array.take(parents)
            rewards, done = trials.play(trials.all_rows, view.actions[actions])
            self.moves_played += len(actions)
        self._let_opponents_move(trials, (~done).nonzero()[0], rewards, done, generator)
        next_values = self._values_of(trials, (~done).nonzero()[0], critic)
        with timing("engine"):
            outcomes = rewards + self._gamma * next_values
            advantages = np.zeros_like(probabilities)
            returns = _compare_trials(parents, actions, weights, outcomes, movers, advantages)
            self.game_array = trials.take(taken)
        self._restart(done[taken].nonzero()[0], generator)
        return Decisions(
            rows,
            masks,
            movers,
            probabilities,
            advantages,
            returns,
            taken=actions[taken],
            next_values=next_values[taken],
            done=done[taken],
        )

    def _values_of(self, trials: GameArray, going_on: Ints, critic: Critic) -> Floats:
        """Each seat's value in each trial. It is 0 in those that have ended."""
        values = np.zeros((len(trials.games), trials.options.num_players), np.float32)
        for start in range(0, len(going_on), _TRIALS_AT_ONCE):
            with self.stopwatch.timing("engine"):
                part = going_on[start : start + _TRIALS_AT_ONCE]
                movers = trials.actors(part)
                rows = self._view.of_movers(trials, part, movers)[0]
            with self.stopwatch.timing("inference"):
                values[part] = rotated(critic(rows), -movers)
        return values

    def _restart(self, games: Ints, generator: np.random.Generator) -> None:
        """Deal again, also where an episode ends before the learner moves: it teaches nothing."""
        rewards = np.zeros((len(self.game_array.games), self._view.options.num_players), np.float32)
        while len(games):
            with self.stopwatch.timing("engine"):
                self.game_array.start(games)
            done = np.zeros(len(rewards), np.bool_)
            self._let_opponents_move(self.game_array, games, rewards, done, generator)
            games = done.nonzero()[0]

    def _let_opponents_move(
        self,
        game_array: GameArray,
        games: Ints,
        rewards: Floats,
        done: Masks,
        generator: np.random.Generator,
    ) -> None:
        """Play up to the learner's next decision, and add to `rewards` and `done`."""
        if self._opponent is None:
            return
        while True:
            with self.stopwatch.timing("inference"):
                # An episode's seed also draws the learner's seat.
                seats = game_array.games["seed"][games] % np.uint64(game_array.options.num_players)
                games = games[game_array.actors(games) != seats]
                if not len(games):
                    return
                actions = game_array.choose(self._opponent, games, generator.random(len(games)))
            with self.stopwatch.timing("engine"):
                earned, done[games] = game_array.play(games, actions)
                self.moves_played += len(games)
                rewards[games] += earned
                games = games[~done[games]]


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


@kernel
def _choose_trials(
    probabilities: Floats, uniforms: Floats, always_tried: float
) -> tuple[Ints, Ints, Floats, Ints]:
    """Each trial's game, action and weight, and for each game the trial that it goes on with.

    An unlikely action is tried now and then, and weighs that much more when it is.
    """
    games, width = probabilities.shape
    parents, actions = np.empty(games * width, np.int64), np.empty(games * width, np.int64)
    weights, taken = np.empty(games * width, np.float32), np.empty(games, np.int64)
    count = 0
    for game in range(games):
        first, total = count, 0.0
        for action in range(width):
            if probabilities[game, action] > uniforms[game, action] * always_tried:
                parents[count], actions[count] = game, action
                weights[count] = max(probabilities[game, action], always_tried)
                total += weights[count]
                count += 1
        taken[game], remaining = first, uniforms[game, width]
        for trial in range(first, count):
            weights[trial] /= total
            remaining -= weights[trial]
            taken[game] += remaining >= 0 and trial < count - 1
    return parents[:count], actions[:count], weights[:count], taken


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
    """Turn one-step returns and advantages into GAE's, in place. `decay` is gamma * lambda."""
    games = np.arange(len(by_step[0].movers))
    later_returns = by_step[-1].next_values
    for step in reversed(by_step):
        correction = decay * (later_returns - step.next_values) * ~step.done[:, None]
        step.returns[:] += correction
        step.advantages[games, step.taken] += correction[games, step.movers]
        later_returns = step.returns
