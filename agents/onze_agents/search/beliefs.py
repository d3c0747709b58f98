"""How likely each world is if the other seats follow a policy, and the sampler built on that."""

import hashlib
from collections.abc import Sequence
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from onze.core.errors import OnzeError
from onze.core.game import Game, game_at
from onze.core.game_array import GameArray
from onze.core.observations import observation_size
from onze.core.options import GameOptions, Options, joined_games, take_games
from onze.core.policy import Policy
from onze.core.user_input import read_integer
from onze.core.worlds import Worlds, earlier_moves, first_player, possible_worlds
from onze.engine.state import (
    Floats,
    Ints,
    States,
)
from onze_agents.loading.load import resolve
from onze_agents.loading.specs import Spec
from onze_agents.policies.checks import check_row_independence

MAX_COUNT = 1_000_000
MAX_WORLDS = 20_000  # bounds the memory that a large deck takes
_ROWS_AT_ONCE = 4096  # bounds the memory of a policy's call
_GOLDEN = (5**0.5 - 1) / 2


def sample_worlds(
    observation: ArrayLike,
    count: int,
    policy: Spec | None = None,
    seed: int = 0,
    seat: int | None = None,
    **options: Unpack[GameOptions],
) -> list[Game]:
    """Draw whole games that agree with what one seat has seen, for a search of your own.

    Each world comes in proportion to its chance probability and, with `policy`, to that policy's
    probabilities for the other seats' moves. It has the real scores but no earlier rounds, so its
    `returns` count from this round on.

    Args:
        observation: One "history" row, from a moment when some seat is to move.
        count: How many worlds to draw, at most a million.
        policy: How the other seats are thought to play: anything that `load` takes. In a match it
            cannot be one that reads "match_history", since their earlier rounds are unknown.
        seed: The same seed gives the same worlds.
        seat: Where the viewer sits. By default, wherever makes seat 0 the round's first player.
        **options: The options of the game that the observation comes from.

    Returns:
        Independent games, each of which gives the viewer exactly this observation.

    Raises:
        OnzeError: No game gives this observation. Or, with a policy: it rules out every world, its
            answer depends on more than its row, or there are more than 20,000 worlds to weigh.

    Example:
        >>> import onze, onze_agents
        >>> game = onze.Game()
        >>> for card in (1, 3, 7, 2, 10):  # two aside, one for each seat, and seat 0's draw
        ...     game.apply(card)
        >>> seen = game.observe(0, "history")
        >>> worlds = onze_agents.sample_worlds(seen, 50)
        >>> all((world.observe(0, "history") == seen).all() for world in worlds)
        True
    """
    policies, game = resolve([] if policy is None else [policy], options)
    count = read_integer(count, "count", 0, MAX_COUNT)
    generator = np.random.default_rng(read_integer(seed, "seed", 0))
    row = _checked_history(observation, game)
    viewer = -int(first_player(row)) % game.num_players if seat is None else seat
    viewer = read_integer(viewer, "seat", 0, game.num_players - 1)

    # A policy weighs each world's past, so with one no worlds may be merged.
    games, weights = possible_worlds(row, game, viewer, MAX_WORLDS, None if policies else generator)
    if policies:
        check_row_independence(policies[0], game)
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
    if row.shape == (observation_size("match_history", options),):
        raise OnzeError(
            "observation must be one 'history' row; of a 'match_history' row, give the first "
            f"{shape[0]} entries, which are the present round"
        )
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
    every = likelihoods(joined_games(*(worlds.games for worlds in beliefs)), 0, policy, options)
    ends = np.cumsum([len(worlds.games) for worlds in beliefs])
    return [
        Worlds(games, weights * likelihood if likelihood.any() else weights)
        for (games, weights), likelihood in zip(beliefs, np.split(every, ends[:-1]), strict=True)
    ]


def likelihoods(worlds: States, viewer: int, policy: Policy, options: Options) -> Floats:
    """Replay each world, multiplying the policy's probabilities for the other seats' moves."""
    is_whole_episode = options.episode == "round" and not worlds["first"].any()
    if policy.observation == "match_history" and not is_whole_episode:
        raise OnzeError(
            "a policy that reads 'match_history' cannot be the model of the other seats here: a "
            "world holds one round, and not what they saw before it. Use a policy that reads "
            "'features' or 'history'"
        )
    product = np.ones(len(worlds))
    others = [seat for seat in range(options.num_players) if seat != viewer]
    for start in range(0, len(worlds), _ROWS_AT_ONCE):
        some = slice(start, start + _ROWS_AT_ONCE)
        for replays, rows, moves in earlier_moves(GameArray.of(options, worlds[some]), others):
            is_possible = product[start + rows] > 0
            rows, moves = rows[is_possible], moves[is_possible]
            if not len(rows):
                break
            probabilities = replays.probabilities(policy, rows)
            product[start + rows] *= probabilities[np.arange(len(rows)), moves]
    return product
