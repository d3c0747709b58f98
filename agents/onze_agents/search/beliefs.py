"""How likely each world is if the other seats follow a policy, and the sampler built on that."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from onze.core.errors import OnzeError, whole_number
from onze.core.game import Game, game_at
from onze.core.game_array import GameArray
from onze.core.observations import observation_size
from onze.core.options import Options, take_games
from onze.core.policy import Policy, ask
from onze.engine.jit import compiled, kernel
from onze.engine.rules import deal, play, start_round
from onze.engine.state import (
    DEALING,
    DECIDING,
    REDRAWING,
    SETTING_ASIDE,
    STATE,
    Floats,
    Ints,
    State,
    States,
)
from onze_agents.policies.loading import Spec, resolve
from onze_agents.search.worlds import Worlds, first_player, possible_worlds

MAX_COUNT = 1_000_000
MERGE_ABOVE = 20_000  # bounds the memory that a large deck takes
_ROWS_AT_ONCE = 4096  # bounds the memory of a policy's call
_GOLDEN = (5**0.5 - 1) / 2


def sample_worlds(
    observation: ArrayLike,
    count: int,
    policy: Spec | None = None,
    seed: int = 0,
    seat: int | None = None,
    **options: Any,
) -> list[Game]:
    """Draw games that give this "history" observation, at a moment when some seat is to move.

    Each comes in proportion to its chance probability and, with `policy`, to that policy's
    probabilities for the other seats' moves. The viewer sits in `seat`; by default, wherever
    makes seat 0 the round's first player. The games' `returns` count from this round on.
    """
    policies, game = resolve([] if policy is None else [policy], options)
    count = whole_number(count, "count", 0, MAX_COUNT)
    generator = np.random.default_rng(whole_number(seed, "seed", 0))
    row = _checked_history(observation, game)
    viewer = -first_player(row) % game.num_players if seat is None else seat
    viewer = whole_number(viewer, "seat", 0, game.num_players - 1)

    games, weights = possible_worlds(row, game, viewer, MERGE_ABOVE, generator)
    if policies:
        weights = weights * likelihoods(games, viewer, policies[0], game)
        if not weights.any():
            raise OnzeError("the policy makes the moves that were seen in none of the worlds")
    picks = generator.choice(len(games), count, p=weights / weights.sum())
    return [game_at(game, games, pick) for pick in picks]


def _checked_history(observation: ArrayLike, options: Options) -> Floats:
    shape = (observation_size("history", options),)
    try:
        row = np.array(observation, np.float32)
    except (TypeError, ValueError):
        raise OnzeError(
            f"observation must be an array of numbers, not {observation!r:.60}"
        ) from None
    if row.shape != shape:
        raise OnzeError(
            f"observation must be one 'history' row, of shape {shape} under these options, "
            f"not {row.shape}"
        )
    return row


def generator_for(row: Floats, seed: int) -> np.random.Generator:
    """Randomness that depends on one observation and a seed alone."""
    digest = hashlib.blake2b(row.tobytes(), digest_size=16).digest()
    return np.random.default_rng([seed, int.from_bytes(digest, "little")])


def spread_picks(weights: Floats, count: int, generator: np.random.Generator) -> Ints:
    """Indices drawn by weight, but far more evenly than at random, in any run of them."""
    quantiles = (generator.random() + _GOLDEN * np.arange(count)) % 1
    running = np.cumsum(weights)
    return np.asarray(np.searchsorted(running[:-1], quantiles * running[-1], side="right"))


def believed_worlds(
    rows: Floats,
    options: Options,
    policy: Policy,
    most: int,
    generators: Sequence[np.random.Generator],
) -> list[Worlds]:
    """For each row, at most `most` worlds with the viewer in seat 0, weighted by the policy.

    If the policy explains none of a row's worlds, their chance weights stay.
    """
    beliefs = []
    for row, generator in zip(rows, generators, strict=True):
        games, weights = possible_worlds(row, options, 0, 4 * most, generator)
        kept = np.arange(len(games))
        if len(games) > most:
            kept, copies = np.unique(spread_picks(weights, most, generator), return_counts=True)
            weights = copies.astype(np.float64)
        beliefs.append(Worlds(take_games(games, kept), weights))
    every = likelihoods(joined([worlds.games for worlds in beliefs]), 0, policy, options)
    ends = np.cumsum([len(worlds.games) for worlds in beliefs])
    return [
        Worlds(games, weights * likelihood if likelihood.any() else weights)
        for (games, weights), likelihood in zip(beliefs, np.split(every, ends[:-1]), strict=True)
    ]


def joined(parts: Sequence[States]) -> States:
    """NumPy's own way of joining records is slow, and drops their padding."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(STATE)


def likelihoods(worlds: States, viewer: int, policy: Policy, options: Options) -> Floats:
    """Replay each world, multiplying the policy's probabilities for the other seats' moves."""
    product = np.ones(len(worlds))
    for start in range(0, len(worlds), _ROWS_AT_ONCE):
        part = worlds[start : start + _ROWS_AT_ONCE]
        replays = GameArray.of(options, take_games(part, slice(None)))
        rows, restart = replays.all_rows, True
        while True:
            actions = _to_next_move(replays.games, part, rows, viewer, restart)
            rows, actions, restart = rows[actions >= 0], actions[actions >= 0], False
            if not len(rows):
                break
            view = replays.observe(policy.observation, rows, replays.actors(rows))
            product[start + rows] *= ask(policy, *view)[np.arange(len(rows)), actions]
            rows = rows[product[start + rows] > 0]
    return product


@compiled
def _next_card(game: State, world: State) -> int:
    if game.phase == SETTING_ASIDE:
        return int(world.aside[game.cards_taken])
    if game.phase == DEALING:
        return int(world.dealt[game.mover])
    if game.phase == REDRAWING:
        return int(world.draws[game.draw_count - 1].redrawn)
    return int(world.draws[game.draw_count].card)


@kernel
def _to_next_move(games: States, worlds: States, rows: Ints, viewer: int, restart: bool) -> Ints:
    """Replay worlds up to another seat's next move. Return it, or NO_ACTION at the present."""
    actions = np.empty(len(rows), np.int64)
    for index, row in enumerate(rows):
        game, world = games[row], worlds[row]
        if restart:
            start_round(game, world.first)
        weighed = game.draw_count  # the move that the last call stopped at
        while True:
            if game.phase != DECIDING:
                deal(game, _next_card(game, world))
                continue
            actions[index] = world.draws[game.draw_count - 1].action
            if actions[index] < 0 or (game.mover != viewer and game.draw_count > weighed):
                break
            play(game, actions[index])
    return actions
