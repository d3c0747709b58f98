"""One part of a two-player round, unfolded once and kept as flat arrays."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.core.options import Options
from onze.engine.state import Floats, Ints
from onze_agents.gametree.answers import observe
from onze_agents.gametree.expansion import Positions
from onze_agents.gametree.tree import Tree, pieces
from onze_agents.policies.row_keys import row_keys
from onze_agents.policies.table import key_factors


class Graph(NamedTuple):
    """Parents come before their children. A choice is an action of an information state."""

    # By position; `first_moves` has one more entry, as do `first_links` and `state_choices`.
    movers: Ints
    first_moves: Ints
    first_choices: Ints
    # By move.
    payoffs: Floats  # to seat 0, from the ways in which the move ends the round
    first_links: Ints
    # By link.
    children: Ints
    chances: Floats
    # By information state.
    state_movers: Ints
    state_choices: Ints  # the first
    state_keys: NDArray[np.uint64]  # for the table


def build_graph(options: Options, aside: tuple[int, ...]) -> Graph:
    builder = _Builder(options)
    builder.add(builder.tree.roots([aside]))
    return builder.graph()


class _Builder:
    def __init__(self, options: Options) -> None:
        self.tree = Tree(options, None)
        self._factors = key_factors(options)
        self._arrays: dict[str, list[NDArray[Any]]] = defaultdict(list)
        self._position_count = self._choice_count = 0

    def add(self, positions: Positions) -> Ints:
        """Add positions and all that follows them, and return their numbers."""
        layer = self.tree.expand(positions)
        indices = np.arange(len(positions.rows))
        numbers = self._position_count + indices
        move_counts = np.diff(layer.moves.starts)
        leads = layer.leaders == indices
        own_choices = move_counts * leads
        first_choices = self._choice_count + np.cumsum(own_choices) - own_choices
        self._position_count += len(indices)
        self._choice_count += int(own_choices.sum())

        seats = np.maximum(layer.movers[leads], 0)  # the deal has no seat, and no use for its key
        view = positions.games, positions.rows[leads], seats
        children = np.empty(len(layer.links.moves), np.uint32)
        link_counts = np.bincount(layer.links.moves, minlength=len(layer.moves.values))
        for name, array in {
            "movers": layer.movers.astype(np.int8),
            "first_moves": move_counts.astype(np.uint32),
            "first_choices": first_choices[layer.leaders].astype(np.uint32),
            "payoffs": layer.moves.values[:, 0].astype(np.float32),
            "first_links": link_counts.astype(np.uint32),
            "children": children,
            "chances": layer.links.chances.astype(np.float32),
            "state_movers": layer.movers[leads].astype(np.int8),
            "state_choices": move_counts[leads].astype(np.uint32),
            "state_keys": row_keys(observe(self.tree.options, "history", *view)[0], self._factors),
        }.items():
            self._arrays[name].append(array)

        child_numbers = np.empty(len(layer.children.rows), np.int64)
        for piece in pieces(layer.children):
            child_numbers[piece.rows] = self.add(piece)
        children[:] = child_numbers[layer.links.children]
        return numbers

    def graph(self) -> Graph:
        arrays = {name: np.concatenate(self._arrays.pop(name)) for name in Graph._fields}
        for name in ("first_moves", "first_links", "state_choices"):  # so far, these hold counts
            arrays[name] = np.insert(np.cumsum(arrays[name], dtype=np.uint32), 0, 0)
        return Graph(**arrays)
