"""Whole episodes that look the same to one seat, with new cards wherever it saw none."""

import bisect
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from onze.core.game import Game, engine_state
from onze.core.options import Options
from onze.engine.state import CHANCE


class _Ways(NamedTuple):
    """The ways into one arrangement of the hidden cards."""

    steps: list[tuple[bytes, int]]  # the arrangement before, and the card or action
    running_weights: list[float]


def resampled_steps(
    options: Options, steps: Sequence[int], seat: int, uniform: Callable[[], float]
) -> list[int]:
    """Cards and actions, drawn by their chance probability among all that the seat might face."""
    drawn = []
    arrangement = b""
    for layer in reversed(_lattice(options, tuple(steps), seat)):
        ways, weights = layer[arrangement]
        index = bisect.bisect(weights, uniform() * weights[-1], hi=len(weights) - 1)
        arrangement, step = ways[index]
        drawn.append(step)
    return drawn[1:][::-1]  # the first came from the gathering layer, and is no step


@functools.lru_cache(maxsize=4)  # a search asks about one position many times
def _lattice(options: Options, steps: tuple[int, ...], seat: int) -> list[dict[bytes, _Ways]]:
    """A layer for each step, and a last one that gathers every arrangement under an empty key."""
    real = Game(**options.as_dict())
    worlds = {b"": (real.clone(), 1.0)}
    layers = []
    for real_step in steps:
        is_card = real.actor == CHANCE
        real.apply(real_step)
        seen = real.observe(seat, "history").tobytes()
        layer: dict[bytes, _Ways] = {}
        games = {}
        for before, (game, weight) in worlds.items():
            if is_card:
                outcomes = game.chance_outcomes()
            elif real_step in game.legal_actions():
                outcomes = [(real_step, 1.0)]
            else:
                continue
            for step, chance in outcomes:
                world = game.clone()
                world.apply(step)
                if world.observe(seat, "history").tobytes() == seen:
                    after = hidden_arrangement(world)
                    games[after] = world
                    _add_way(layer, after, (before, step), weight * chance)
        total = sum(ways.running_weights[-1] for ways in layer.values())  # or long matches reach 0
        worlds = {key: (games[key], layer[key].running_weights[-1] / total) for key in layer}
        layers.append(layer)
    gathered: dict[bytes, _Ways] = {}
    for key, (_, weight) in worlds.items():
        _add_way(gathered, b"", (key, 0), weight)
    return [*layers, gathered]


def hidden_arrangement(game: Game) -> bytes:
    """All of the hidden past that bears on the future."""
    state = engine_state(game)
    return b"".join(state[field].tobytes() for field in ("hand", "drawn", "deck"))


def _add_way(layer: dict[bytes, _Ways], key: bytes, way: tuple[bytes, int], weight: float) -> None:
    steps, weights = layer.setdefault(key, _Ways([], []))
    steps.append(way)
    weights.append(weight + (weights[-1] if weights else 0.0))
