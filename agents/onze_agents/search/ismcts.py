"""`ismcts`: information-set Monte Carlo tree search, to the end of the round."""

import math
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.game_array import GameArray
from onze.core.observations import observation_size
from onze.core.options import GameOptions, Options
from onze.core.policy import checked_rows
from onze.core.user_input import read_integer
from onze.engine.state import Floats, Ints, Masks
from onze_agents.policies.counter import CounterPolicy
from onze_agents.policies.scripted import RandomPolicy
from onze_agents.search.beliefs import believed_worlds, generator_for, spread_picks
from onze_agents.search.judgement import worth_trying
from onze_agents.search.tree import new_tree, simulate
from onze_agents.search.worlds import Worlds

DEFAULT_SIMULATIONS = 1000
MAX_SIMULATIONS = 10_000_000
DOUBT = 0.2  # how often another seat's past move is taken to have been random
HEAD_START = 3  # the simulations that `counter`'s move has won before the search begins
_SIMULATIONS_PER_WORLD = 5
_FEWEST_WORLDS = 32
_MOST_WORLDS = 5000


class IsmctsPolicy:
    """Searches the worlds that agree with its history, and takes the move that did best.

    Its answer depends on the observation, `simulations` and `seed` alone.
    """

    observation = "history"
    rows_are_independent = True

    def __init__(
        self, simulations: int = DEFAULT_SIMULATIONS, seed: int = 0, **options: Unpack[GameOptions]
    ) -> None:
        self._simulations = read_integer(simulations, "simulations", 1, MAX_SIMULATIONS)
        self._seed = read_integer(seed, "seed", 0)
        self._game = Options.parse(options)
        self._model = DoubtedCounter()
        self.options = self._game.as_dict()

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        size = observation_size("history", self._game)
        observations, masks = checked_rows(observations, masks, size)
        answers = masks.astype(np.float32)
        for index in np.flatnonzero(masks.sum(axis=1) > 1):
            answers[index] = 0
            answers[index, self._choose(observations[index], masks[index])] = 1
        return answers

    def _choose(self, row: Floats, mask: Masks) -> int:
        generator = generator_for(row, self._seed)
        most = min(max(self._simulations // _SIMULATIONS_PER_WORLD, _FEWEST_WORLDS), _MOST_WORLDS)
        [worlds] = believed_worlds(row[None], self._game, self._model, most, [generator])
        searcher = np.zeros(1, np.int64)
        own_view, legal = GameArray.of(self._game, worlds.games).observe(
            "features", searcher, searcher
        )
        if (mask & ~legal[0]).any():
            raise OnzeError("the mask allows an action that is illegal in this observation")
        scripted = int(self._model(own_view, mask[None]).argmax())
        actions = np.union1d(worth_trying(mask, worlds.games), scripted)
        return self._best_by_halving(worlds, actions, scripted, generator)

    def _best_by_halving(
        self, worlds: Worlds, actions: Ints, scripted: int, generator: np.random.Generator
    ) -> int:
        """Sequential halving: the actions still in the race meet the same worlds and luck."""
        tree = new_tree(self._simulations)
        halvings = math.ceil(math.log2(len(actions)))
        totals = np.zeros(len(actions))
        stake = 0.0  # between a won round and a lost one
        while len(actions) > 1:
            count = max(self._simulations // (halvings * len(actions)), 1)
            picks = spread_picks(worlds.weights, count, generator)
            values = simulate(tree, worlds.games, picks, int(generator.integers(2**63)), actions)
            totals += values.sum(axis=0)
            stake = max(stake, float(np.ptp(values)), 1e-9)
            order = np.argsort(-totals - HEAD_START * stake * (actions == scripted), kind="stable")
            better_half = order[: math.ceil(len(actions) / 2)]
            actions, totals = actions[better_half], totals[better_half]
        return int(actions[0])


class DoubtedCounter:
    """How the other seats are thought to have played. No legal move surprises it."""

    observation = "features"

    def __init__(self) -> None:
        self._counter, self._random = CounterPolicy(), RandomPolicy()

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        scripted = self._counter(observations, masks)
        return (1 - DOUBT) * scripted + DOUBT * self._random(observations, masks)
