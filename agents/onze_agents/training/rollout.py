"""Plays games and turns them into decisions, each chained to its own seat's next one."""

import collections
import contextlib
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from onze.engine.actions import count_of, first_of
from onze.engine.jit import kernel
from onze.engine.rules import legal_actions
from onze.engine.state import Floats, Ints, Masks, States
from onze.policy import Policy, ask, sample_actions
from onze.tables import Tables
from onze_agents.training.settings import Settings
from onze_agents.training.view import View

END = -1  # in place of a next decision
_CHOICE = -1  # in place of a forced action
_TRAINING_DEALS = 1  # keeps them apart from every seed of an evaluation

# Takes rows of a view and their masks; gives the chosen actions' places and log-probabilities.
Actor = Callable[[Floats, Masks], tuple[Ints, Floats]]


class Rollout(NamedTuple):
    """The first `len(actions)` rows are decisions to learn from. The rest only end their chains."""

    rows: Floats
    masks: Masks
    actions: Ints
    log_probabilities: Floats
    rewards: Floats  # all that the seat earned before its next decision, on whoever's move
    following: Ints  # the row of that decision, or END


class Stopwatch(collections.Counter[str]):
    @contextlib.contextmanager
    def timing(self, part: str) -> Iterator[None]:
        start = time.perf_counter_ns()
        yield
        self[part] += time.perf_counter_ns() - start


class Collector:
    """Between rollouts, its only state is its games."""

    def __init__(self, view: View, settings: Settings, opponent: Policy | None) -> None:
        self._view, self._steps, self._opponent = view, settings.rollout_steps, opponent
        self._settings = settings
        self.stopwatch = Stopwatch()
        self.tables = Tables(view.options, settings.num_envs)
        seeds = np.random.SeedSequence(settings.seed, spawn_key=[_TRAINING_DEALS])
        self.tables.start(self.tables.all_rows, seeds.generate_state(settings.num_envs, np.uint64))
        self._open = np.full((settings.num_envs, view.options.num_players), END)  # latest decisions
        self._rewards = np.zeros(settings.rollout_size + 1, np.float32)  # the last is END's

    def collect(self, actor: Actor, generator: np.random.Generator) -> Rollout:
        tables, games = self.tables, self.tables.all_rows
        size = self._steps * len(games)
        following = np.full(size + 1, END)
        self._rewards[:] = 0
        steps: list[tuple[Floats, Masks, Ints, Floats]] = []
        count = 0
        # Past the last step, play on until every open decision has a successor or an ending.
        while len(games):
            self._reach_choices(games, generator)
            with self.stopwatch.timing("engine"):
                movers = tables.actors(games)
                rows, masks = self._view.of_movers(tables, games, movers)
            with self.stopwatch.timing("inference"):
                places, logs = actor(rows, masks)
            with self.stopwatch.timing("engine"):
                previous = self._open[games, movers]
                if count >= size:
                    rows, previous = rows[previous != END], previous[previous != END]
                numbers = count + np.arange(len(rows))
                following[previous] = numbers
                self._open[games, movers] = numbers if count < size else END
                steps.append((rows, masks, places, logs))
                count += len(rows)
                self._play(games, self._view.actions[places])
                if count >= size:
                    games = (self._open != END).any(axis=1).nonzero()[0]
        all_rows, all_masks, actions, all_logs = map(np.concatenate, zip(*steps, strict=True))
        learned = all_masks[:size], actions[:size], all_logs[:size]
        return Rollout(all_rows, *learned, self._rewards[:size].copy(), following[:size])

    def _reach_choices(self, games: Ints, generator: np.random.Generator) -> None:
        """Make opponents' moves and forced moves, which have nothing to teach."""
        tables = self.tables
        while len(games):
            with self.stopwatch.timing("engine"):
                movers = tables.actors(games)
                actions = _forced_actions(tables.games, games)
                if not self._settings.skip_forced:
                    actions[:] = _CHOICE
            if self._opponent is not None:
                asked = (actions == _CHOICE) & (movers != self._learner_seats(games))
                if self._settings.pool:
                    asked &= games < self._settings.pool * self._settings.num_envs
            if self._opponent is not None and asked.any():
                with self.stopwatch.timing("inference"):
                    seen = tables.observe(self._opponent.observation, games[asked], movers[asked])
                    actions[asked] = sample_actions(ask(self._opponent, *seen), generator)
            with self.stopwatch.timing("engine"):
                games, actions = games[actions != _CHOICE], actions[actions != _CHOICE]
                self._play(games, actions)

    def _learner_seats(self, games: Ints) -> Ints:
        """Against an opponent, each episode's seed also draws the learner's seat."""
        seeds = self.tables.games["seed"][games]
        return np.asarray(seeds % np.uint64(self._view.options.num_players), np.int64)

    def _play(self, games: Ints, actions: Ints) -> None:
        rewards, done = self.tables.play(games, np.asarray(actions, np.int64))
        self._rewards[self._open[games]] += rewards
        self._open[games[done]] = END
        self.tables.start(games[done])


@kernel
def _forced_actions(games: States, rows: Ints) -> Ints:
    actions = np.empty(len(rows), np.int64)
    for index, row in enumerate(rows):
        legal = legal_actions(games[row])
        actions[index] = first_of(legal) if count_of(legal) == 1 else _CHOICE
    return actions


@kernel
def advantages(
    rewards: Floats, following: Ints, values: Floats, gamma: float, decay: float
) -> Floats:
    """Generalised advantage estimates along each seat's chain. `decay` is GAE's lambda."""
    estimates = np.zeros(len(values), np.float32)
    for row in range(len(rewards) - 1, -1, -1):
        later = following[row]
        ahead = 0.0 if later == END else values[later] + decay * estimates[later]
        estimates[row] = rewards[row] + gamma * ahead - values[row]
    return estimates[: len(rewards)]
