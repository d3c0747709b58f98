"""The kernels of a `GameBatch`: move, restart and observe, in the games from `start` to `stop`.

Each kind of observation has its own, so that only the one in use is compiled. `legal` keeps each
game's actions as a set. `step` has the arrays of `onze.Step`, and nothing is read from them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from onze.engine import rules
from onze.engine.actions import contains
from onze.engine.chance import deal_until_decision, start_next_game
from onze.engine.compiler.jit import compiled, in_place_kernel
from onze.engine.compiler.lanes import write_actions
from onze.engine.compiler.prefetching import prefetch
from onze.engine.features import write_features
from onze.engine.history import write_history
from onze.engine.kernels import ALL_LEGAL, move, move_keeping
from onze.engine.match_history import write_match_history
from onze.engine.state import Floats, Ints, Masks, State, States

# So many games move, and then observe while they are still in the processor's cache. In a batch
# that fits the cache, going game by game is slower: each move waits for the last observation.
_BLOCK = 256
# Observations of more bytes than this outgrow a core's own cache, so rows are fetched ahead of use.
_CORE_CACHE_BYTES = 2**20
# Past this size the games outgrow the shared cache too. They are then fetched as well, and go one
# by one, so that the moves fill the wait.
_SHARED_CACHE_BYTES = 8 * 2**20


@in_place_kernel
def first_refused(legal: Ints, actions: Ints) -> int:
    for row in range(len(legal)):
        if not contains(legal[row], actions[row]):
            return row
    return ALL_LEGAL


@compiled
def _restart_if_done(game: State, done: bool, winners: Masks) -> None:
    for seat in rules.seats(game):
        winners[seat] = game.winners[seat]
    if done:
        start_next_game(game)
        deal_until_decision(game)


@compiled
def _move_games(games: States, actions: Ints, step: Any, start: int, stop: int) -> None:
    _, _, _, rewards, winners, done = step
    for index in range(start, stop):
        row = np.uint64(index)  # numba would test a signed index for being negative, at every use
        done[row] = move(games[row], actions[row], rewards[row])
        _restart_if_done(games[row], done[row], winners[row])


@compiled
def _write_turn(game: State, row: np.uint64, legal: Ints, actors: Ints, masks: Masks) -> int:
    """Return the seat that is to move."""
    seat, actions = rules.mover(game), rules.legal_actions(game)
    actors[row], legal[row] = seat, actions
    write_actions(masks[row], actions)
    return seat


def _stepping_kernel(write: Callable[[State, int, Floats], None]) -> Callable[..., None]:
    @in_place_kernel
    def step_games(
        games: States, legal: Ints, actions: Ints, step: Any, start: int, stop: int
    ) -> None:
        actors, observations, masks, _, _, _ = step
        outgrows_core_cache = observations.nbytes > _CORE_CACHE_BYTES
        outgrows_shared_cache = observations.nbytes > _SHARED_CACHE_BYTES
        block = 1 if outgrows_shared_cache else _BLOCK
        for first in range(start, stop, block):
            last = min(first + block, stop)
            _move_games(games, actions, step, first, last)
            if outgrows_shared_cache:
                prefetch(games, first + 4)
                prefetch(masks, first + 8)
            for index in range(first, last):
                if outgrows_core_cache:
                    prefetch(observations, index + 2)
                row = np.uint64(index)
                seat = _write_turn(games[row], row, legal, actors, masks)
                write(games[row], seat, observations[row])

    return step_games


step_features = _stepping_kernel(write_features)
step_histories = _stepping_kernel(write_history)


@in_place_kernel
def step_matches(
    games: States, earlier: States, legal: Ints, actions: Ints, step: Any, start: int, stop: int
) -> None:
    actors, observations, masks, rewards, winners, done = step
    for index in range(start, stop):
        row = np.uint64(index)
        game = games[row]
        done[row] = move_keeping(game, earlier[row], actions[row], rewards[row])
        _restart_if_done(game, done[row], winners[row])
        seat = _write_turn(game, row, legal, actors, masks)
        write_match_history(game, earlier[row], seat, observations[row])
