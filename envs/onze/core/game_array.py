"""Many games of which any subset can move: what batches, vector envs and evaluation share."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.observations import kind_number, observation_size
from onze.core.options import Options, put_games, take_games
from onze.core.policy import Policy, ask
from onze.core.sampling import pick_actions
from onze.core.user_input import kernel_array, read_integer
from onze.engine import kernels
from onze.engine.actions import NUM_ACTIONS
from onze.engine.history import EARLIER_ROUNDS
from onze.engine.state import (
    CHANCE,
    FINISHED,
    OVER,
    REWARD_UNIT,
    STATE,
    Card,
    Floats,
    Ints,
    Masks,
    States,
)

MAX_GAMES = 10_000_000


class GameArray:
    """Games that deal their own cards and stay finished. `rows` is an array of games' places.

    `kinds` are the observations that it must serve. Only "match_history" makes a difference: the
    array then keeps `earlier_rounds`, which must be copied, saved and restored with `games`.
    """

    def __init__(self, options: Options, count: int, kinds: Iterable[str] = ()) -> None:
        self.options = options
        self.games = options.new_games(read_integer(count, "the number of games", 1, MAX_GAMES))
        self.earlier_rounds: States | None = None
        self.serve(kinds)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # Unpickled arrays may be read-only, and numba is slow to recognise a copy of the dtype.
        vars(self).update(vars(self.take(slice(None))))

    @classmethod
    def of(
        cls, options: Options, games: States, earlier_rounds: States | None = None
    ) -> "GameArray":
        """Wrap games that exist already."""
        game_array = cls.__new__(cls)
        game_array.options, game_array.games = options, games
        game_array.earlier_rounds = earlier_rounds
        return game_array

    def serve(self, kinds: Iterable[str]) -> None:
        """Be ready to give these observations too, in every game that starts from now on."""
        needs_past = kernels.MATCH_HISTORY in [kind_number(kind) for kind in kinds]
        if needs_past and self.earlier_rounds is None:
            self.earlier_rounds = np.zeros((len(self.games), EARLIER_ROUNDS), STATE)

    def take(self, rows: Any) -> "GameArray":
        """Copy some games, with their earlier rounds."""
        earlier = None if self.earlier_rounds is None else take_games(self.earlier_rounds, rows)
        return GameArray.of(self.options, take_games(self.games, rows), earlier)

    def put(self, rows: Any, source: "GameArray") -> None:
        """Overwrite some games with all those of `source`, which was taken from this array."""
        put_games(self.games, rows, source.games)
        if self.earlier_rounds is not None and source.earlier_rounds is not None:
            put_games(self.earlier_rounds, rows, source.earlier_rounds)

    @property
    def all_rows(self) -> NDArray[np.int64]:
        return np.arange(len(self.games))

    def start(self, rows: Ints, seeds: NDArray[np.uint64] | None = None) -> None:
        """Deal new games, from these seeds or from those that follow the last games'."""
        if seeds is not None:
            self.games["seed"][rows] = seeds
        kernels.start_rows(self.games, kernel_array(rows, np.int64), seeds is None)

    def play(self, rows: Ints, actions: Ints) -> tuple[NDArray[np.float32], Masks]:
        """Take actions that are known to be legal. Return rewards by seat, and which ended."""
        rewards = np.empty((len(rows), self.options.num_players), np.float32)
        done = np.empty(len(rows), np.bool_)
        rows, actions = kernel_array(rows, np.int64), kernel_array(actions, np.int64)
        if self.earlier_rounds is None:
            kernels.play_rows(self.games, rows, actions, rewards, done)
        else:
            kernels.play_rows_keeping(self.games, self.earlier_rounds, rows, actions, rewards, done)
        return rewards, done

    def play_out(
        self, choose: Callable[[Ints], Ints], stops: Callable[[Ints], Masks] | None = None
    ) -> None:
        """Play every game to its end, or to where it `stops`, which is asked before each move.

        Both functions get the rows of the games that go on. `choose` gives a legal action for each.
        """
        rows = np.flatnonzero(self.games["phase"] != FINISHED)
        while True:
            if stops is not None:
                rows = rows[~stops(rows)]
            if len(rows) == 0:
                return
            _, ended = self.play(rows, choose(rows))
            rows = rows[~ended]

    def observe(self, kind: str, rows: Ints, seats: Ints) -> tuple[NDArray[np.float32], Masks]:
        """Observations and masks. The mask of a seat that is not to move is empty."""
        number = kind_number(kind)
        observations = np.empty((len(rows), observation_size(kind, self.options)), np.float32)
        masks = np.empty((len(rows), NUM_ACTIONS), np.bool_)
        rows, seats = kernel_array(rows, np.int64), kernel_array(seats, np.int64)
        if number != kernels.MATCH_HISTORY:
            is_features = number == kernels.FEATURES
            write = kernels.observe_features if is_features else kernels.observe_histories
            write(self.games, rows, seats, observations, masks)
            return observations, masks
        earlier = self.earlier_rounds
        if earlier is None:
            earlier = np.empty((len(self.games), 0), STATE)  # enough in a game's first round
        if not kernels.observe_matches(self.games, earlier, rows, seats, observations, masks):
            raise OnzeError(
                "the 'match_history' observation needs the earlier rounds, "
                "which these games have not kept"
            )
        return observations, masks

    def probabilities(self, policy: Policy, rows: Ints) -> Floats:
        """A policy's checked answer for the seat to move in each game, from that seat's view."""
        return ask(policy, *self.observe(policy.observation, rows, self.actors(rows)))

    def choose(self, policy: Policy, rows: Ints, uniforms: Floats) -> NDArray[np.int64]:
        """A policy's action in each game, drawn with the given numbers from 0 up to 1."""
        return pick_actions(self.probabilities(policy, rows), uniforms)

    def state(self) -> NDArray[np.float32]:
        vectors = np.empty((len(self.games), observation_size("state", self.options)), np.float32)
        kernels.state_vectors(self.games, vectors)
        return vectors

    def actors(self, rows: Ints) -> NDArray[np.int64]:
        """The seat to move, or OVER."""
        movers = self.games["mover"][rows].astype(np.int64)
        movers[self.games["phase"][rows] == FINISHED] = OVER
        return movers

    def returns(self, rows: Ints) -> NDArray[np.float64]:
        return np.asarray(self.games["returns"][rows, : self.options.num_players] / REWARD_UNIT)

    def winners(self, rows: Ints) -> Masks:
        return np.asarray(self.games["winners"][rows, : self.options.num_players], np.bool_)

    # One game at a time, for an environment that may be told its cards.

    def play_one(self, row: int, action: int, then_deal: bool = True) -> int:
        """Return the next actor, or `kernels.ILLEGAL` with the game unchanged."""
        game = self.games[row:] if row else self.games  # a kernel for one game takes the first
        if self.earlier_rounds is None:
            return kernels.play(game, action, then_deal)
        actor = kernels.play(game, action, False)
        while then_deal and actor == CHANCE:
            kernels.deal(game, self.gather_one(row))
            actor = kernels.status(game)[0]
        return actor

    def gather_one(self, row: int) -> Card:
        """Get ready for `kernels.deal`, and return the card that the generator would give."""
        if self.earlier_rounds is not None:
            kernels.keep_round(self.games, self.earlier_rounds, int(row))
        return kernels.gather(self.games[row:])

    def observe_one(
        self, kind: str, row: int, seat: int
    ) -> tuple[NDArray[np.float32], NDArray[np.int8]]:
        number = kind_number(kind)
        if number == kernels.MATCH_HISTORY:
            observations, masks = self.observe(kind, np.array([row]), np.array([seat]))
            return observations[0], masks[0].view(np.int8)
        observation = np.empty(observation_size(kind, self.options), np.float32)
        mask = np.empty(NUM_ACTIONS, np.int8)
        kernels.observe(self.games[row:], number, seat, observation, mask)
        return observation, mask
