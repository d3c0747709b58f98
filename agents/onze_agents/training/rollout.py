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
from onze.core.options import take_games
from onze.core.policy import Policy, ask, sample_actions
from onze.engine.jit import kernel
from onze.engine.state import Floats, Ints, Masks
from onze_agents.training.settings import Settings
from onze_agents.training.view import View

_TRAINING_DEALS = 1  # keeps them apart from every seed of an evaluation
_ALWAYS_TRIED = 0.02  # under 1/43, so some legal action is at least this likely

Actor = Callable[[Floats, Masks], Floats]  # rows of a view to probabilities
Critic = Callable[[Floats], Floats]  # rows of a view to each seat's value, from the mover on


class Step(NamedTuple):
    """One decision in every game. Seats are absolute."""

    rows: Floats
    masks: Masks
    movers: Ints
    probabilities: Floats
    advantages: Floats  # by action, times the weight with which it was tried
    values: Floats  # by seat: the mean over the actions tried
    taken: Ints
    next_values: Floats  # by seat: the critic's, after the action taken
    done: Masks


class Stopwatch(collections.Counter[str]):
    @contextlib.contextmanager
    def timing(self, part: str) -> Iterator[None]:
        start = time.perf_counter_ns()
        yield
        self[part] += time.perf_counter_ns() - start


class Collector:
    """Between rollouts its only state is its games, each at a decision of the learner's."""

    def __init__(self, view: View, settings: Settings, opponent: Policy | None) -> None:
        self._view, self._opponent = view, opponent
        self._gamma = np.float32(settings.gamma)
        self.stopwatch = Stopwatch()
        self.game_array = GameArray(view.options, settings.num_envs)
        seeds = np.random.SeedSequence(settings.seed, spawn_key=[_TRAINING_DEALS])
        self.game_array.games["seed"] = seeds.generate_state(settings.num_envs, np.uint64)
        self._restart(self.game_array.all_rows, np.random.default_rng(seeds))
        self.stopwatch.clear()

    def step(self, actor: Actor, critic: Critic, generator: np.random.Generator) -> Step:
        game_array, view, timing = self.game_array, self._view, self.stopwatch.timing
        with timing("engine"):
            movers = game_array.actors(game_array.all_rows)
            rows, masks = view.of_movers(game_array, game_array.all_rows, movers)
        with timing("inference"):
            probabilities = actor(rows, masks)
        with timing("engine"):
            luck = generator.random((len(rows), masks.shape[1] + 1), np.float32)
            parents, places, weights, taken = _choose_trials(probabilities, luck)
            trials = GameArray.of(view.options, take_games(game_array.games, parents))
            rewards, done = trials.play(trials.all_rows, view.actions[places])
        self._let_opponents_move(trials, (~done).nonzero()[0], rewards, done, generator)
        with timing("engine"):
            going_on = (~done).nonzero()[0]
            next_movers = trials.actors(going_on)
            next_rows = view.of_movers(trials, going_on, next_movers)[0]
        with timing("inference"):
            next_values = np.zeros_like(rewards)
            next_values[going_on] = rotated(critic(next_rows), -next_movers)
        with timing("engine"):
            outcomes = rewards + self._gamma * next_values
            advantages = np.zeros_like(probabilities)
            values = _compare_trials(parents, places, weights, outcomes, movers, advantages)
            game_array.games = take_games(trials.games, taken)
        self._restart(done[taken].nonzero()[0], generator)
        after = places[taken], next_values[taken], done[taken]
        return Step(rows, masks, movers, probabilities, advantages, values, *after)

    def _restart(self, games: Ints, generator: np.random.Generator) -> None:
        """An episode that ends before the learner moves has nothing to teach."""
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
        while self._opponent is not None:
            with self.stopwatch.timing("inference"):
                # An episode's seed also draws the learner's seat.
                seats = game_array.games["seed"][games] % np.uint64(game_array.options.num_players)
                games = games[game_array.actors(games) != seats]
                if not len(games):
                    return
                seen = game_array.observe(
                    self._opponent.observation, games, game_array.actors(games)
                )
                actions = sample_actions(ask(self._opponent, *seen), generator)
            with self.stopwatch.timing("engine"):
                earned, done[games] = game_array.play(games, np.asarray(actions, np.int64))
                rewards[games] += earned
                games = games[~done[games]]


def rotated(by_seat: Floats, firsts: Ints) -> Floats:
    """Turn each row so that it starts at its entry of `firsts`."""
    players = by_seat.shape[1]
    return np.take_along_axis(by_seat, (np.arange(players) + firsts[:, None]) % players, axis=1)


@kernel
def _choose_trials(probabilities: Floats, luck: Floats) -> tuple[Ints, Ints, Floats, Ints]:
    """Each trial's game, action and weight, and for each game the trial that it goes on with.

    An unlikely action is tried now and then, and weighs that much more when it is.
    """
    games, width = probabilities.shape
    parents, places = np.empty(games * width, np.int64), np.empty(games * width, np.int64)
    weights, taken = np.empty(games * width, np.float32), np.empty(games, np.int64)
    count = 0
    for game in range(games):
        first, total = count, 0.0
        for place in range(width):
            if probabilities[game, place] > luck[game, place] * _ALWAYS_TRIED:
                parents[count], places[count] = game, place
                weights[count] = max(probabilities[game, place], _ALWAYS_TRIED)
                total += weights[count]
                count += 1
        taken[game], remaining = first, luck[game, width]
        for trial in range(first, count):
            weights[trial] /= total
            remaining -= weights[trial]
            taken[game] += remaining >= 0 and trial < count - 1
    return parents[:count], places[:count], weights[:count], taken


@kernel
def _compare_trials(
    parents: Ints, places: Ints, weights: Floats, outcomes: Floats, movers: Ints, advantages: Floats
) -> Floats:
    """Return each game's mean outcome, and fill in how much better each trial is for the mover."""
    values = np.zeros((len(movers), outcomes.shape[1]), np.float32)
    for trial, game in enumerate(parents):
        for seat in range(outcomes.shape[1]):
            values[game, seat] += weights[trial] * outcomes[trial, seat]
    for trial, game in enumerate(parents):
        gain = outcomes[trial, movers[game]] - values[game, movers[game]]
        advantages[game, places[trial]] = weights[trial] * gain
    return values


def add_hindsight(steps: list[Step], decay: float) -> None:
    """GAE: correct each step by the critic's error on what followed. `decay` is gamma * lambda."""
    games = np.arange(len(steps[0].movers))
    later_values = steps[-1].next_values
    for step in reversed(steps):
        error = decay * (later_values - step.next_values) * ~step.done[:, None]
        step.values[:] += error
        step.advantages[games, step.taken] += error[games, step.movers]
        later_values = step.values
