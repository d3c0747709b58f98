"""Decisions from random play, on which a policy can be checked, timed or recognised."""

import collections
import functools
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onze.core.batch import GameBatch
from onze.core.game_array import GameArray
from onze.core.observations import ObservationKind
from onze.core.options import Options
from onze.core.policy import Policy, ask
from onze.core.sampling import sample_actions
from onze.core.streams import spread_seeds
from onze.engine.state import Floats, Ints, Masks

Decisions: TypeAlias = tuple[NDArray[np.float32], Masks]  # observations and masks

_FINGERPRINT_TOLERANCE = 1e-3  # far above another machine's rounding
_STEPS = 16

_GAMES = 512  # each gives one position, unless its move there is forced
_POSITIONS = 256


class Positions(NamedTuple):
    """Decisions with the games that lead to them. Each field has a row for each."""

    observations: NDArray[np.float32]
    masks: Masks
    leads: Ints  # the mover's points, less those of the best other seat
    seeds: NDArray[np.uint64]
    actions: NDArray[np.int8]  # those before the decision, and then -1

    def take(self, rows: Ints | slice = slice(None)) -> "Positions":
        """A copy, since a policy may write into what it is given."""
        fields: list[Any] = [np.array(field[rows]) for field in self]
        return Positions(*fields)


@functools.lru_cache(maxsize=4)
def random_positions(options: Options, kind: ObservationKind) -> Positions:
    """Choices from every stage of an episode: in a match, from all its rounds."""
    generator = np.random.default_rng(0)
    games, seeds = GameArray(options, _GAMES, [kind]), spread_seeds(0, _GAMES)
    every = games.all_rows
    turns: list[NDArray[np.int8]] = []

    def at_random(rows: Ints) -> Ints:
        chosen = sample_actions(games.observe("features", rows, games.actors(rows))[1], generator)
        turns.append(np.full(_GAMES, -1, np.int8))
        turns[-1][rows] = chosen
        return chosen

    games.start(every, seeds)
    games.play_out(at_random)

    # Play each game again, as far as a random one of its decisions.
    actions = np.array(turns).T
    lengths = generator.integers((actions >= 0).sum(axis=1))
    actions[np.arange(len(turns)) >= lengths[:, None]] = -1
    to_come = collections.deque(actions.T)
    games.start(every, seeds)
    games.play_out(lambda rows: to_come.popleft()[rows], stops=lambda rows: to_come[0][rows] < 0)

    choices = games.observe("features", every, games.actors(every))[1].sum(axis=1)
    rows = every[choices >= min(choices.max(), 2)][:_POSITIONS]  # some decks never offer a choice
    movers = games.actors(rows)
    scores = games.games["scores"][rows, : options.num_players].astype(np.int64)
    is_mover = np.arange(options.num_players) == movers[:, None]
    leads = scores[is_mover] - np.where(is_mover, 0, scores).max(axis=1)
    return Positions(*games.observe(kind, rows, movers), leads, seeds[rows], actions[rows])


def sample_decisions(options: Options, kind: ObservationKind, most: int) -> Decisions:
    """Observations and masks, always the same ones, with no repeats and no forced moves."""
    generator = np.random.default_rng(0)
    batch = GameBatch(most // _STEPS, seed=0, observation=kind, **options.as_dict())
    step = batch.reset()
    views = []
    for _ in range(_STEPS):
        views.append((step.observations, step.masks))
        step = batch.step(sample_actions(step.masks, generator))
    return _distinct_choices(views)


def _distinct_choices(views: list[Decisions]) -> Decisions:
    decisions = {}
    for view in views:
        for observation, mask in zip(*view, strict=True):
            decisions[observation.tobytes()] = observation, mask
    observations, masks = map(np.array, zip(*decisions.values(), strict=True))
    choices = masks.sum(axis=1)
    kept = choices >= min(choices.max(), 2)  # some decks never offer a choice
    return observations[kept], masks[kept]


def fingerprint(policy: Policy, options: Options, decisions: int) -> float:
    """A sum over the policy's answers at fixed decisions.

    It can show that two policies differ, but never that they are the same: see `identity`. Stored
    files hold it, so neither it nor `sample_decisions` may change.
    """
    answers = ask(policy, *sample_decisions(options, policy.observation, decisions))
    return float(np.sum(answers * np.sin(np.arange(answers.size)).reshape(answers.shape)))


def is_same_fingerprint(one: float, other: float) -> bool:
    return abs(one - other) <= _FINGERPRINT_TOLERANCE


def is_deterministic(answers: Floats) -> bool:
    """Whether each row gives all its probability to one action."""
    return bool(np.count_nonzero(answers) == len(answers))
