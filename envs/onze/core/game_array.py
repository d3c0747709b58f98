"""Many games of which any subset can move: what batches, vector envs and evaluation share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError, illegal_action, whole_number
from onze.core.observations import kind_number, observation_size
from onze.core.options import Options
from onze.core.policy import Policy, ask, pick_actions
from onze.engine import kernels
from onze.engine.actions import NUM_ACTIONS, listed
from onze.engine.state import FINISHED, OVER, REWARD_UNIT, STATE, Floats, Ints, Masks, States

MAX_SEED = 2**64 - 1
MAX_GAMES = 10_000_000


def spread_seeds(seed: int | None, count: int) -> NDArray[np.uint64]:
    """One seed for each game. The first ones do not depend on `count`."""
    entropy = None if seed is None else whole_number(seed, "seed", 0)
    return np.asarray(np.random.SeedSequence(entropy).generate_state(count, np.uint64), np.uint64)


def integer_array(values: Any, name: str, count: int) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise OnzeError(f"{name} must be {count} integers: {error}") from None
    if array.dtype.kind not in "iu":
        raise OnzeError(f"{name} must be integers, not {array.dtype}")
    if array.shape != (count,):
        raise OnzeError(f"{name} must have shape ({count},), not {array.shape}")
    return array


class GameArray:
    """Games that deal their own cards and stay finished. `rows` is an int64 array of games."""

    def __init__(self, options: Options, count: int) -> None:
        self.options = options
        self.games = options.new_games(whole_number(count, "the number of games", 1, MAX_GAMES))
        self._sizes = {kind: observation_size(kind, options) for kind in ("features", "history")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.games = self.games.view(STATE)  # numba is slow to recognise a copy of the dtype

    @classmethod
    def of(cls, options: Options, games: States) -> "GameArray":
        """Wrap games that exist already."""
        game_array = cls(options, 1)
        game_array.games = games
        return game_array

    @property
    def all_rows(self) -> NDArray[np.int64]:
        return np.arange(len(self.games))

    def start(self, rows: Ints, seeds: NDArray[np.uint64] | None = None) -> None:
        """Deal new games, from these seeds or from those that follow the last games'."""
        if seeds is not None:
            self.games["seed"][rows] = seeds
        kernels.start_rows(self.games, rows, seeds is None)

    def check(self, rows: Ints, actions: Any) -> NDArray[np.int64]:
        """Return the actions as an array, if every one is legal."""
        given = integer_array(actions, "actions", len(rows))
        array = given.astype(np.int64)
        index = kernels.first_illegal(self.games, rows, array)
        if index != kernels.ALL_LEGAL:
            legal = listed(kernels.status(self.games[rows[index] :])[1])
            raise illegal_action(int(given[index]), legal, f" in game {rows[index]}")
        return array

    def play(self, rows: Ints, actions: NDArray[np.int64]) -> tuple[NDArray[np.float32], Masks]:
        """Take actions that are known to be legal. Return rewards by seat, and which ended."""
        rewards = np.zeros((len(rows), self.options.num_players), np.float32)
        done = np.empty(len(rows), np.bool_)
        kernels.play_rows(self.games, rows, actions, rewards, done)
        return rewards, done

    def observe(self, kind: str, rows: Ints, seats: Ints) -> tuple[NDArray[np.float32], Masks]:
        """Observations and masks. The mask of a seat that is not to move is empty."""
        number = kind_number(kind)
        observations = np.empty((len(rows), self._sizes[kind]), np.float32)
        masks = np.empty((len(rows), NUM_ACTIONS), np.bool_)
        kernels.observe_rows(self.games, rows, number, seats, observations, masks)
        return observations, masks

    def probabilities(self, policy: Policy, rows: Ints) -> Floats:
        """A policy's checked answer for the seat to move in each game, from that seat's view."""
        return ask(policy, *self.observe(policy.observation, rows, self.actors(rows)))

    def choose(self, policy: Policy, rows: Ints, uniforms: Floats) -> NDArray[np.int64]:
        """A policy's action in each game, drawn with the given numbers from 0 up to 1."""
        return np.asarray(pick_actions(self.probabilities(policy, rows), uniforms), np.int64)

    def state(self) -> NDArray[np.float32]:
        overviews = np.empty((len(self.games), observation_size("state", self.options)), np.float32)
        kernels.overview_rows(self.games, overviews)
        return overviews

    def actors(self, rows: Ints) -> NDArray[np.int64]:
        """The seat to move, or OVER."""
        movers = self.games["mover"][rows].astype(np.int64)
        movers[self.games["phase"][rows] == FINISHED] = OVER
        return movers

    def returns(self, rows: Ints) -> NDArray[np.float64]:
        return np.asarray(self.games["returns"][rows, : self.options.num_players] / REWARD_UNIT)

    def winners(self, rows: Ints) -> Masks:
        return np.asarray(self.games["winners"][rows, : self.options.num_players], np.bool_)
