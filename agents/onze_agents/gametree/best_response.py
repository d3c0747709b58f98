"""The values of positions, from the end of the round backwards."""

import numpy as np

from onze.engine.jit import kernel
from onze.engine.state import Floats, Ints
from onze_agents.gametree.expansion import Links, Moves, Positions
from onze_agents.gametree.tree import Tree, pieces


def position_values(tree: Tree, positions: Positions) -> Floats:
    """By position and column. The positions must make up whole information states."""
    layer = tree.expand(positions)
    later = np.empty(layer.children.weights.shape)
    for piece in pieces(layer.children):
        later[piece.rows] = position_values(tree, piece)
    _add_links(layer.links, later, layer.moves.values)
    weights = positions.weights[positions.rows]
    return _back_up(layer.movers, layer.leaders, layer.moves, weights, tree.columns.responders)


@kernel
def _add_links(links: Links, later: Floats, move_values: Floats) -> None:
    for link, move in enumerate(links.moves):
        for column in range(later.shape[1]):
            move_values[move, column] += links.chances[link] * later[links.children[link], column]


@kernel
def _back_up(
    movers: Ints, leaders: Ints, moves: Moves, weights: Floats, responders: Ints
) -> Floats:
    values = np.zeros(weights.shape)
    totals = np.empty(len(moves.values))  # over an information state, kept at its leader's moves
    for column, responder in enumerate(responders):
        totals[:] = 0
        for index, mover in enumerate(movers):
            start, shared = moves.starts[index], moves.starts[leaders[index]]
            for choice in range(moves.starts[index + 1] - start):
                value = moves.values[start + choice, column]
                if mover == responder:
                    totals[shared + choice] += weights[index, column] * value
                else:
                    values[index, column] += moves.probabilities[start + choice] * value
        for index, mover in enumerate(movers):
            if mover == responder:
                start, shared, best = moves.starts[index], moves.starts[leaders[index]], 0
                for choice in range(1, moves.starts[index + 1] - start):
                    best = choice if totals[shared + choice] > totals[shared + best] else best
                values[index, column] = moves.values[start + best, column]
    return values
