"""The simulations of `ismcts`, and its tree over the searcher's own information states.

The searcher is seat 0. The other seats play as `counter` does, each on its own observation, so
none of them can learn the searcher's card from the tree.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onze.engine import features
from onze.engine.actions import NUM_ACTIONS, count_of, first_of, without_first
from onze.engine.chance import Hash, mix, random_card, uniform
from onze.engine.compiler.jit import compiled, kernel
from onze.engine.rules import deal, legal_actions, play, round_is_over
from onze.engine.sight import sight_key
from onze.engine.state import DECIDING, MAX_DRAWS, ActionSet, Floats, Ints, State, States
from onze_agents.policies.counter import counter_action
from onze_agents.policies.odds import NOTES, Notes
from onze_agents.search.judgement import value_after_round

EPSILON = 0.05  # how often another seat moves at random in a simulation
SCRIPT_PRIOR = 0.8  # the share of a node's exploration that goes to `counter`'s move
C_PUCT = 2.0  # the weight of exploration against the mean value

_MAX_SLOTS = 2**16  # 35 MB
_PROBES = 8
_NO_NODE = -1
_DICE = -2  # apart from the numbers that a game's seed is mixed with for its cards

Node: TypeAlias = Any  # one record of _NODE
Tree: TypeAlias = NDArray[Any]  # a hash table of them
_NODE = np.dtype(
    [
        ("key", "u8"),
        ("visits", "i8"),  # 0 in a free slot
        ("total", "f8"),
        ("most_visited", "i8"),  # an action
        ("action_visits", "i4", NUM_ACTIONS),
        ("action_totals", "f4", NUM_ACTIONS),
    ],
    align=True,
)


def new_tree(simulations: int) -> Tree:
    return np.zeros(min(simulations, _MAX_SLOTS), _NODE)


def simulate(tree: Tree, worlds: States, picks: Ints, seed: int, actions: Ints) -> Floats:
    """Play each action out in each picked world, with the same luck: (picks, actions) values."""
    return _simulate(tree, worlds, picks, seed, actions, np.zeros(1, NOTES))


@compiled
def _slot_for(tree: Tree, key: Hash) -> int:
    """The key's node or a free slot; nothing if the table is too full."""
    for probe in range(_PROBES):
        slot = (np.int64(key >> np.uint64(2)) + probe) % len(tree)
        if tree[slot].visits == 0 or tree[slot].key == key:
            tree[slot].key = key
            return int(slot)
    return _NO_NODE


@compiled
def _select(node: Node, legal: ActionSet, scripted: int) -> int:
    """PUCT. An untried action counts as average, so a young node plays as the script does."""
    mean_value = node.total / node.visits
    exploration = C_PUCT * np.sqrt(node.visits)
    other_prior = (1 - SCRIPT_PRIOR) / (count_of(legal) - 1)
    best, best_score = scripted, -np.inf
    while legal:
        action = first_of(legal)
        prior = SCRIPT_PRIOR if action == scripted else other_prior
        # Q + U, over their common denominator. Q counts one imagined visit of average value.
        total_value = node.action_totals[action] + mean_value
        score = (total_value + exploration * prior) / (node.action_visits[action] + 1)
        if score > best_score:
            best, best_score = action, score
        legal = without_first(legal)
    return best


@compiled
def _back_up(node: Node, action: int, value: float) -> float:
    """Record a result, and return the value for the move that led here.

    After an exploring move that is the mean of the most visited action. Else the search would pay
    for its own exploration, and shun the moves that leave it more decisions.
    """
    node.visits += 1
    node.total += value
    node.action_visits[action] += 1
    node.action_totals[action] += value
    if (
        action == node.most_visited
        or node.action_visits[action] > node.action_visits[node.most_visited]
    ):
        node.most_visited = action
        return value
    return float(node.action_totals[node.most_visited] / node.action_visits[node.most_visited])


@compiled
def _modelled_move(game: State, legal: ActionSet, row: Floats, notes: Notes) -> int:
    die = uniform(mix(game.seed, _DICE - game.draw_count))
    if game.mover != 0 and die < EPSILON:
        for _ in range(int(die / EPSILON * count_of(legal))):
            legal = without_first(legal)
        return first_of(legal)
    features.write_features(game, game.mover, row)
    return counter_action(row, legal, notes)


@compiled
def _roll_out(game: State, action: int, tree: Tree, path: Ints, row: Floats, notes: Notes) -> float:
    """One simulation to the round's end. It adds at most one node to the tree."""
    depth, in_tree = 0, True
    while True:
        play(game, action)
        while game.phase != DECIDING and not round_is_over(game):
            deal(game, random_card(game))
        if round_is_over(game):
            break
        legal = legal_actions(game)
        action = first_of(legal)
        if without_first(legal) == 0:
            continue
        action = _modelled_move(game, legal, row, notes)
        if game.mover == 0 and in_tree:
            slot = _slot_for(tree, sight_key(game, 0))
            in_tree = slot != _NO_NODE and tree[slot].visits > 0
            if in_tree:
                action = _select(tree[slot], legal, action)
            if slot != _NO_NODE:
                path[depth, 0], path[depth, 1] = slot, action
                depth += 1

    value = value_after_round(game)
    for step in range(depth - 1, -1, -1):
        value = _back_up(tree[path[step, 0]], path[step, 1], value)
    return value


@kernel
def _simulate(
    tree: Tree, worlds: States, picks: Ints, seed: int, actions: Ints, notes: NDArray[Any]
) -> Floats:
    values = np.empty((len(picks), len(actions)))
    games = np.empty(1, worlds.dtype)
    path = np.empty((MAX_DRAWS, 2), np.int64)
    row = np.empty(features.SIZE, np.float32)
    for index, pick in enumerate(picks):
        for column, action in enumerate(actions):
            games[0] = worlds[pick]
            games[0].seed = mix(seed, index)
            values[index, column] = _roll_out(games[0], action, tree, path, row, notes[0])
    return values
