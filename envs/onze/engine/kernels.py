"""Where Python enters the engine. Each kernel takes an array of games, and checks no bounds."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onze.engine import rules
from onze.engine.actions import contains
from onze.engine.chance import deal_until_decision, random_card, start_next_game
from onze.engine.compiler.intrinsics import prefetch, write_actions
from onze.engine.compiler.jit import compiled, in_place_kernel, kernel
from onze.engine.features import write_features, write_state_vector
from onze.engine.history import keep_ended_round, write_history, write_match_history
from onze.engine.sight import hidden_key
from onze.engine.state import (
    CHANCE,
    FINISHED,
    REWARD_UNIT,
    ActionSet,
    Card,
    Floats,
    Ints,
    Masks,
    State,
    States,
)

FEATURES = 0
HISTORY = 1
MATCH_HISTORY = 2  # only for the kernels that take `earlier`
ALL_LEGAL = -1
ILLEGAL = -3  # in place of an actor


@compiled
def write_observation(game: State, kind: int, viewer: int, row: Floats) -> None:
    if kind == FEATURES:
        write_features(game, viewer, row)
    else:
        write_history(game, viewer, row)


@compiled
def _write_mask(game: State, seat: int, mask: NDArray[Any]) -> None:
    write_actions(mask, rules.legal_actions(game) if seat == game.mover else 0)


# One game: the first of the array.


@in_place_kernel
def status(games: States) -> tuple[int, ActionSet]:
    """The actor, and the set of legal actions."""
    return rules.actor(games[0]), rules.legal_actions(games[0])


@in_place_kernel
def restart(games: States, next_seed: bool) -> None:
    """Go back to before the first card, under the same seed or the one that follows it."""
    if next_seed:
        start_next_game(games[0])
    else:
        rules.start_game(games[0])


@in_place_kernel
def gather(games: States) -> Card:
    """Get ready for a card, and return the one that the generator would give."""
    rules.gather_cards(games[0])
    return random_card(games[0])


@in_place_kernel
def deal(games: States, card: Card) -> None:
    rules.deal(games[0], card)


@in_place_kernel
def play(games: States, action: int, then_deal: bool) -> int:
    """Return the next actor, or ILLEGAL with the game unchanged."""
    game = games[0]
    if not contains(rules.legal_actions(game), action):
        return ILLEGAL
    rules.play(game, action)
    if then_deal:
        deal_until_decision(game)
    return rules.actor(game)


@in_place_kernel
def observe(games: States, kind: int, seat: int, row: Floats, mask: NDArray[Any]) -> None:
    write_observation(games[0], kind, seat, row)
    _write_mask(games[0], seat, mask)


# Many games: those that `rows` lists.


@in_place_kernel
def start_rows(games: States, rows: Ints, next_seed: bool) -> None:
    for row in rows:
        if next_seed:
            start_next_game(games[row])
        else:
            rules.start_game(games[row])
        deal_until_decision(games[row])


@compiled
def _returns(game: State) -> tuple[int, int, int, int]:
    return game.returns[0], game.returns[1], game.returns[2], game.returns[3]


@compiled
def _pay(game: State, before: tuple[int, int, int, int], rewards: Floats) -> bool:
    """Write what each seat has earned since `before`, and say whether the game has ended."""
    done = bool(game.phase == FINISHED)
    if done or game.points_reward:
        for seat in rules.seats(game):
            rewards[seat] = (game.returns[seat] - before[seat]) / REWARD_UNIT
    else:
        for seat in rules.seats(game):
            rewards[seat] = 0
    return done


@compiled
def move(game: State, action: int, rewards: Floats) -> bool:
    """Play to the next decision, and say whether the game has ended."""
    before = _returns(game)
    rules.play(game, action)
    deal_until_decision(game)  # a card drawn through a 1 or a 4 can end the round too
    return _pay(game, before, rewards)


@in_place_kernel
def play_rows(games: States, rows: Ints, actions: Ints, rewards: Floats, done: Masks) -> None:
    for index, row in enumerate(rows):
        done[index] = move(games[row], actions[index], rewards[index])


@in_place_kernel
def observe_features(
    games: States, rows: Ints, seats: Ints, observations: Floats, masks: Masks
) -> None:
    for index, row in enumerate(rows):
        write_features(games[row], seats[index], observations[index])
        _write_mask(games[row], seats[index], masks[index])


@in_place_kernel
def observe_histories(
    games: States, rows: Ints, seats: Ints, observations: Floats, masks: Masks
) -> None:
    """Apart from `observe_features`, so that only the kind in use is compiled."""
    for index, row in enumerate(rows):
        write_history(games[row], seats[index], observations[index])
        _write_mask(games[row], seats[index], masks[index])


@in_place_kernel
def state_vectors(games: States, vectors: Floats) -> None:
    for row in range(len(games)):
        write_state_vector(games[row], vectors[row])


@kernel
def hidden_cards(games: States) -> Ints:
    """For each game, `sight.hidden_key`."""
    keys = np.empty(len(games), np.int64)
    for row in range(len(games)):
        keys[row] = hidden_key(games[row])
    return keys


# Games that keep their earlier rounds: `earlier` has a row for each game. See `history`.


@in_place_kernel
def keep_round(games: States, earlier: States, row: int) -> None:
    keep_ended_round(games[row], earlier[row])


@compiled
def move_keeping(game: State, earlier: States, action: int, rewards: Floats) -> bool:
    before = _returns(game)
    rules.play(game, action)
    while rules.actor(game) == CHANCE:
        keep_ended_round(game, earlier)
        rules.gather_cards(game)
        rules.deal(game, random_card(game))
    return _pay(game, before, rewards)


@in_place_kernel
def play_rows_keeping(
    games: States, earlier: States, rows: Ints, actions: Ints, rewards: Floats, done: Masks
) -> None:
    for index, row in enumerate(rows):
        done[index] = move_keeping(games[row], earlier[row], actions[index], rewards[index])


@in_place_kernel
def observe_matches(
    games: States, earlier: States, rows: Ints, seats: Ints, observations: Floats, masks: Masks
) -> bool:
    """Return False if a round that is needed was not kept."""
    for index, row in enumerate(rows):
        game, seat = games[row], seats[index]
        if not write_match_history(game, earlier[row], seat, observations[index]):
            return False
        _write_mask(game, seat, masks[index])
    return True


# A `GameBatch`: move, restart and observe, in the games from `start` to `stop`. Each kind of
# observation has its own kernel, so that only the one in use is compiled. `legal` keeps each game's
# actions as a set. `step` has the arrays of `onze.Step`, and nothing is read from them.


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


def _stepping_kernel(name: str, write: Callable[[State, int, Floats], None]) -> Callable[..., None]:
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

    step_games.__name__ = step_games.__qualname__ = name
    return in_place_kernel(step_games)


step_features = _stepping_kernel("step_features", write_features)
step_histories = _stepping_kernel("step_histories", write_history)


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
