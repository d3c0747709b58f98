"""Many games in step, with every seat under the caller's control."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onze.core.errors import OnzeError, whole_number
from onze.core.game_array import MAX_SEED, GameArray, integer_array, spread_seeds
from onze.core.observations import kind_number, observation_size
from onze.core.options import Options
from onze.engine import kernels
from onze.engine.actions import NUM_ACTIONS
from onze.engine.state import Masks


class Step(NamedTuple):
    """The first three fields are of the seat to move; the rest, of the move just made."""

    actors: NDArray[np.int64]
    observations: NDArray[np.float32]
    masks: Masks
    rewards: NDArray[np.float32]  # (games, players)
    winners: Masks  # (games, players); set where `done`
    done: Masks


class GameBatch:
    """A batch for self-play. A finished game restarts in the same step."""

    def __init__(
        self, num_games: int, seed: int | None = 0, observation: str = "features", **options: Any
    ) -> None:
        self._kind = kind_number(observation)
        self._observation = observation
        self._game_array = GameArray(Options.parse(options), num_games)
        self._game_array.games["seed"] = spread_seeds(seed, num_games)
        self._size = observation_size(observation, self._game_array.options)
        self._legal = np.zeros(0, np.int64)  # each game's actions as bits, once it is dealt

    def __len__(self) -> int:
        return len(self._game_array.games)

    def reset(self, seeds: ArrayLike | None = None) -> Step:
        """Deal new games. A game's seed gives the cards that it gives in the PettingZoo env."""
        game_array = self._game_array
        game_array.start(game_array.all_rows, None if seeds is None else self._checked_seeds(seeds))
        actors = game_array.actors(game_array.all_rows)
        view = game_array.observe(self._observation, game_array.all_rows, actors)
        self._legal = np.packbits(view[1], axis=1, bitorder="little").view("<i8").ravel()
        return Step(actors, *view, *self._new_step()[3:])

    def step(self, actions: ArrayLike) -> Step:
        """Move in every game. If any action is illegal, no game changes."""
        game_array = self._started_game_array()
        chosen = integer_array(actions, "actions", len(self)).astype(np.int64)
        step = self._new_step()
        refused = kernels.step_all(game_array.games, self._legal, chosen, self._kind, step)
        if refused != kernels.ALL_LEGAL:
            game_array.check(game_array.all_rows, actions)  # names the fault
        return Step(*step)

    def observe(self, kind: str, seats: ArrayLike | None = None) -> NDArray[np.float32]:
        """Each game as seen from one seat, from a seat for each game, or by the seat to move."""
        game_array = self._started_game_array()
        if seats is None:
            viewers = game_array.actors(game_array.all_rows)
        else:
            each = np.full(len(self), seats) if np.ndim(seats) == 0 else seats
            viewers = integer_array(each, "seats", len(self)).astype(np.int64)
            for extreme in (viewers.min(), viewers.max()):
                whole_number(extreme, "a seat", 0, game_array.options.num_players - 1)
        return game_array.observe(kind, game_array.all_rows, viewers)[0]

    def state(self) -> NDArray[np.float32]:
        """Every game with its hidden cards, for centralised critics."""
        return self._started_game_array().state()

    def _new_step(self) -> tuple[NDArray[Any], ...]:
        """Fresh arrays, because callers keep the old ones."""
        count, players = len(self), self._game_array.options.num_players
        return (
            np.empty(count, np.int64),
            np.empty((count, self._size), np.float32),
            np.empty((count, NUM_ACTIONS), np.bool_),
            np.zeros((count, players), np.float32),
            np.zeros((count, players), np.bool_),
            np.zeros(count, np.bool_),
        )

    def _started_game_array(self) -> GameArray:
        if not len(self._legal):
            raise OnzeError("call reset() first")
        return self._game_array

    def _checked_seeds(self, seeds: Any) -> NDArray[np.uint64]:
        # One at a time: NumPy turns a list that mixes small and 64-bit integers into floats.
        if np.shape(seeds) != (len(self),):
            raise OnzeError(f"seeds must have shape ({len(self)},), not {np.shape(seeds)}")
        return np.array([whole_number(seed, "a seed", 0, MAX_SEED) for seed in seeds], np.uint64)
