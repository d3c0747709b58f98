"""Many games in step, with every seat under the caller's control."""

from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onze.core.arrays import integer_array, kernel_array, number_array
from onze.core.errors import OnzeError, whole_number
from onze.core.game_array import MAX_SEED, GameArray, spread_seeds
from onze.core.observations import ObservationKind, kind_number, observation_size
from onze.core.options import GameOptions, Options
from onze.core.user_input import read_integer
from onze.engine import kernels
from onze.engine.actions import NUM_ACTIONS
from onze.engine.state import Masks


class Step(NamedTuple):
    """What a `GameBatch` gives after each move. Every field has a row for each game.

    The arrays are yours: the batch never changes them afterwards.

    Attributes:
        actors: The seat that is now to move.
        observations: What that seat sees, of shape (games, size).
        masks: Its legal actions, of shape (games, 63).
        rewards: What the move just made earned each seat, of shape (games, players).
        winners: A flag for each seat that won, if that move ended the game; the same shape.
        done: Whether it did. If so, the first three fields already belong to the next game.
    """

    actors: NDArray[np.int64]
    observations: NDArray[np.float32]
    masks: Masks
    rewards: NDArray[np.float32]
    winners: Masks
    done: Masks


class GameBatch:
    """Many games in step, in which you move for every seat. This is the fastest way to self-play.

    A finished game restarts in the same step, so some seat is always to move in every game.

    Args:
        num_games: How many games to play side by side.
        seed: Fixes the cards of every game. None takes a seed from the operating system.
        observation: The kind of observation in each `Step`.
        **options: The game's options; see `onze.GameOptions`.

    Raises:
        OnzeError: If an argument is unknown or out of range.

    Example:
        >>> import numpy as np
        >>> import onze
        >>> batch, generator = onze.GameBatch(64, seed=0), np.random.default_rng(0)
        >>> step = batch.reset()
        >>> step = batch.step(onze.sample_actions(step.masks, generator))
        >>> step.observations.shape, step.rewards.shape
        ((64, 274), (64, 2))
    """

    def __init__(
        self,
        num_games: int,
        seed: int | None = 0,
        observation: ObservationKind = "features",
        **options: Unpack[GameOptions],
    ) -> None:
        self._kind = kind_number(observation)
        self._observation = observation
        count = read_integer(num_games, "the number of games")
        self._game_array = GameArray(Options.parse(options), count, [observation])
        self._game_array.games["seed"] = spread_seeds(seed, count)
        self._size = observation_size(observation, self._game_array.options)
        self._legal = np.zeros(0, np.int64)  # each game's actions as bits, once it is dealt

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _legal=kernel_array(state["_legal"], np.int64))

    def __len__(self) -> int:
        return len(self._game_array.games)

    def reset(self, seeds: ArrayLike | None = None) -> Step:
        """Deal new games.

        Args:
            seeds: A seed for each game, which deals the cards that it deals in the environments.
                Without seeds, each game goes on to the seed that follows its last one.

        Returns:
            The first decisions, with zeros for the rewards, the winners and `done`.

        Raises:
            OnzeError: If `seeds` is not one integer from 0 to 2**64 - 1 for each game.
        """
        game_array = self._game_array
        game_array.start(game_array.all_rows, None if seeds is None else self._checked_seeds(seeds))
        actors = game_array.actors(game_array.all_rows)
        view = game_array.observe(self._observation, game_array.all_rows, actors)
        self._legal = np.packbits(view[1], axis=1, bitorder="little").view("<i8").ravel()
        return Step(actors, *view, *self._new_step()[3:])

    def step(self, actions: ArrayLike) -> Step:
        """Make one move in every game.

        Args:
            actions: An action for each game, for the seat that is to move in it.

        Returns:
            What the moves earned, and the next decisions.

        Raises:
            IllegalActionError: If any action is illegal. No game has changed.
            OnzeError: If the actions are not one integer for each game, or before `reset`.
        """
        game_array = self._started_game_array()
        if game_array.earlier_rounds is not None:
            return self._step_keeping_rounds(actions)
        chosen = integer_array(actions, "actions", len(self)).astype(np.int64)
        step = self._new_step()
        refused = kernels.step_all(game_array.games, self._legal, chosen, self._kind, step)
        if refused != kernels.ALL_LEGAL:
            game_array.check(game_array.all_rows, actions)  # names the fault
        return Step(*step)

    def observe(self, kind: ObservationKind, seats: ArrayLike | None = None) -> NDArray[np.float32]:
        """Observe every game in another way, or from another seat.

        Args:
            kind: The kind of observation. In a match, "match_history" needs a batch that was made
                with it, because no other batch keeps the earlier rounds.
            seats: One seat for all games, or a seat for each. The default is the seat to move.

        Returns:
            A row for each game.

        Raises:
            OnzeError: If the batch cannot give this kind, if a seat does not exist, or before
                `reset`.
        """
        game_array = self._started_game_array()
        needs_past = kind_number(kind) == kernels.MATCH_HISTORY
        if needs_past and game_array.options.episode == "match" and kind != self._observation:
            raise OnzeError(
                "this batch does not keep earlier rounds; make it with observation='match_history'"
            )
        if seats is None:
            viewers = game_array.actors(game_array.all_rows)
        else:
            given = number_array(seats, "seats")
            each = np.full(len(self), given) if given.ndim == 0 else given
            viewers = integer_array(each, "seats", len(self)).astype(np.int64)
            for extreme in (viewers.min(), viewers.max()):
                whole_number(extreme, "a seat", 0, game_array.options.num_players - 1)
        return game_array.observe(kind, game_array.all_rows, viewers)[0]

    def state(self) -> NDArray[np.float32]:
        """A row for each game that includes the hidden cards, for centralised critics.

        `onze.observation_layout("state")` names its blocks.
        """
        return self._started_game_array().state()

    def _step_keeping_rounds(self, actions: ArrayLike) -> Step:
        game_array, rows = self._game_array, self._game_array.all_rows
        rewards, done = game_array.play(rows, game_array.check(rows, actions))
        winners = game_array.winners(rows)
        game_array.start(rows[done])
        actors = game_array.actors(rows)
        observations, masks = game_array.observe(self._observation, rows, actors)
        return Step(actors, observations, masks, rewards, winners, done)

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
        given = np.asarray(seeds, object)
        if given.shape != (len(self),):
            raise OnzeError(f"seeds must have shape ({len(self)},), not {given.shape}")
        return np.array([whole_number(seed, "a seed", 0, MAX_SEED) for seed in given], np.uint64)
