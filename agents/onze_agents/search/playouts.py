"""Paired playouts: each action meets the same worlds, later cards and dice.

So the differences between actions carry little luck.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onze.core.game_array import GameArray
from onze.core.options import Options, joined_games, take_games
from onze.core.policy import Policy
from onze.core.worlds import Worlds
from onze.engine.compiler.jit import kernel
from onze.engine.state import Floats, Ints, States
from onze.envs.opponents import move_uniform


class Playouts(NamedTuple):
    games: States  # with the viewer in seat 0, and to move
    first_moves: Ints


def paired_playouts(
    worlds: Worlds, picks: Ints, actions: Sequence[int] | Ints, generator: np.random.Generator
) -> Playouts:
    """For each action in turn, a playout in each of the worlds that were picked."""
    games = take_games(worlds.games, picks)
    games["seed"] = generator.integers(2**64, size=len(picks), dtype=np.uint64)
    return Playouts(joined_games(*[games] * len(actions)), np.repeat(actions, len(picks)))


def play_out(
    playouts: Sequence[Playouts], policy: Policy, options: Options, one_round: bool = False
) -> GameArray:
    """Make the first moves, and let the policy play every seat to the episode's or round's end."""
    games = joined_games(*(each.games for each in playouts))
    game_array = GameArray.of(options, games)
    game_array.play(game_array.all_rows, np.concatenate([each.first_moves for each in playouts]))
    game_array.play_out(
        lambda rows: game_array.choose(policy, rows, _dice(games, rows)),
        stops=lambda rows: one_round & (games["round"][rows] > 0),
    )
    return game_array


@kernel
def _dice(games: States, rows: Ints) -> Floats:
    dice = np.empty(len(rows))
    for index, row in enumerate(rows):
        dice[index] = move_uniform(games[row])
    return dice
