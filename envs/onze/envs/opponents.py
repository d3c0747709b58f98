"""Who sits in the seats that a learner does not, and how they move in batches."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.game_array import GameArray
from onze.core.policy import Policy
from onze.core.streams import LEARNER_SEAT, OPPONENT_MOVES, POOL_MEMBER
from onze.engine.chance import mix, uniform
from onze.engine.compiler.jit import compiled, in_place_kernel, kernel
from onze.engine.rules import actor, offset_from
from onze.engine.state import MAX_DRAWS, Floats, Ints, State, States
from onze.envs.lineup import Lineup, Players, load_lineup
from onze.envs.pool import Lottery, Pool, lottery_of

Opponent: TypeAlias = Players | Pool


class Opponents:
    """Each game keeps the lineup that it started with, and takes the next from its source.

    Every random choice comes from a game's own seed, so there is no generator to keep.
    """

    def __init__(self, opponent: Opponent, game_array: GameArray) -> None:
        self._game_array = game_array
        count = len(game_array.games)
        self._sources: list[Lineup | Pool] = []
        self._source_of = np.zeros(count, np.int64)  # by game, an index into `_sources`
        self._lineups = [Lineup((), ())]  # nobody, until the first deal
        self.seated = np.zeros(count, np.int64)  # by game, an index into `_lineups`
        self.replace(game_array.all_rows, opponent)

    def replace(self, rows: Sequence[int] | Ints, opponent: Opponent) -> None:
        """Choose who sits down at these games from their next episode on."""
        options = self._game_array.options
        if isinstance(opponent, Pool):
            lottery_of(opponent, options)  # a member that cannot play is refused before any change
            source: Lineup | Pool = opponent
        elif isinstance(opponent, list | tuple) and any(isinstance(o, Pool) for o in opponent):
            raise OnzeError("a Pool fills all the other seats; make the list a member of the pool")
        else:
            source = load_lineup(opponent, options)
        self._source_of[rows] = len(self._sources)
        self._sources.append(source)
        self._renumber()

    def next_opponent(self, row: int) -> Opponent:
        source = self._sources[self._source_of[row]]
        return source if isinstance(source, Pool) else source.given

    def follow_pools(self) -> None:
        """Take up any change in a pool. This renumbers `seated`, so a step begins with it."""
        for pool, lottery in self._lotteries.items():
            if lottery_of(pool, self._game_array.options) is not lottery:
                self._renumber()
                return

    def sit_down(self, rows: Ints) -> None:
        for number, source in enumerate(self._sources):
            own = rows if len(self._sources) == 1 else rows[self._source_of[rows] == number]
            self.seated[own] = self._first_lineups[number]
            if isinstance(source, Pool) and len(own):
                uniforms = _pool_uniforms(self._game_array.games, own)
                self.seated[own] += self._lotteries[source].draw(uniforms)

    def names(self, rows: Ints) -> NDArray[Any]:
        """The pool's member in each of these games, or None where there is no pool."""
        return self._names[self.seated[rows]]

    def moves(self, rows: Ints, learners: Ints) -> tuple[Ints, NDArray[np.int64]]:
        """Those of the games in which an opponent is to move, and its action in each."""
        game_array = self._game_array
        rows, numbers, uniforms = _turns(game_array.games, rows, learners, self.seated, self._seats)
        actions = np.empty(len(rows), np.int64)
        for number in np.bincount(numbers).nonzero()[0].tolist():
            own = (numbers == number).nonzero()[0]
            actions[own] = game_array.choose(self._policies[number], rows[own], uniforms[own])
        return rows, actions

    def only_mover(self, seats_after_learner: int) -> tuple[Policy, Floats]:
        """Where there is one game: the policy that is to move, and its random number."""
        policies = self._lineups[self.seated.item()].policies
        uniforms = np.empty(1)
        _first_uniform(self._game_array.games, uniforms)
        return policies[seats_after_learner % (len(policies) + 1) - 1], uniforms

    def _renumber(self) -> None:
        """List the lineups in play and those that may be drawn. Let go of all others."""
        self._sources, self._source_of = _in_use(self._sources, self._source_of)
        self._lineups, self.seated = _in_use(self._lineups, self.seated)
        self._lotteries: dict[Pool, Lottery] = {}
        self._first_lineups = []  # by source, where its lineups begin
        for source in self._sources:
            self._first_lineups.append(len(self._lineups))
            if isinstance(source, Pool):
                self._lotteries[source] = lottery_of(source, self._game_array.options)
                self._lineups += self._lotteries[source].lineups
            else:
                self._lineups.append(source)
        self._names = np.array([lineup.name for lineup in self._lineups], object)
        self._number_policies()
        self._game_array.serve(policy.observation for policy in self._policies)

    def _number_policies(self) -> None:
        """A policy that sits in several lineups is still asked once for all its games."""
        self._policies: list[Policy] = []
        others = self._game_array.options.num_players - 1
        self._seats = np.zeros((len(self._lineups), others), np.int64)  # indices into `_policies`
        numbers: dict[int, int] = {}
        for row, lineup in enumerate(self._lineups):
            for place, policy in enumerate(lineup.policies):
                if id(policy) not in numbers:
                    numbers[id(policy)] = len(self._policies)
                    self._policies.append(policy)
                self._seats[row, place] = numbers[id(policy)]


def _in_use(items: list[Any], indices: Ints) -> tuple[list[Any], NDArray[np.int64]]:
    """The items that some index points to, and the indices into that shorter list."""
    used, renumbered = np.unique(indices, return_inverse=True)
    return [items[index] for index in used], renumbered.astype(np.int64)


@kernel
def draw_seats(games: States, rows: Ints, seats: Ints) -> None:
    for row in rows:
        seats[row] = int(uniform(mix(games[row].seed, LEARNER_SEAT)) * games[row].players)


@kernel
def _pool_uniforms(games: States, rows: Ints) -> Floats:
    uniforms = np.empty(len(rows), np.float64)
    for index, row in enumerate(rows):
        uniforms[index] = uniform(mix(games[row].seed, POOL_MEMBER))
    return uniforms


@compiled
def _move_uniform(game: State) -> float:
    decision = game.round * MAX_DRAWS + game.draw_count  # a draw leads to one at most
    return uniform(mix(mix(game.seed, OPPONENT_MOVES), decision))


@in_place_kernel
def _first_uniform(games: States, uniforms: Floats) -> None:
    uniforms[0] = _move_uniform(games[0])


@kernel
def _turns(
    games: States, rows: Ints, learners: Ints, lineups: Ints, seats: Ints
) -> tuple[Ints, Ints, Floats]:
    """Where an opponent is to move: the game, the mover's policy, and its random number."""
    waiting = np.empty(len(rows), np.int64)
    policies = np.empty(len(rows), np.int64)
    uniforms = np.empty(len(rows), np.float64)
    count = 0
    for row in rows:
        game = games[row]
        mover = actor(game)
        if mover >= 0 and mover != learners[row]:
            waiting[count] = row
            policies[count] = seats[lineups[row], offset_from(game, learners[row], mover) - 1]
            uniforms[count] = _move_uniform(game)
            count += 1
    return waiting[:count], policies[:count], uniforms[:count]
