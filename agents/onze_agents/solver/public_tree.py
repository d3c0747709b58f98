"""A round as a graph of public states, each stored once however many histories lead to it.

A node is a set of positions that the two seats can tell apart from all others by common
knowledge. Each seat has its private states there, and its rows: its private states again or, for
the mover, its sequences (a private state and an action). An edge leads to a child, and its links
say which of the child's private states each row becomes. Decision nodes and chance nodes alternate.

Private states that give a seat the same beliefs, whatever the other does, are one. That covers the
order in which it drew its cards, wherever the order does not change the odds.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.core.options import Options
from onze.engine import kernels, rules
from onze.engine.actions import NUM_ACTIONS, first_of, without_first
from onze.engine.chance import Hash, mix
from onze.engine.compiler.jit import compiled, kernel
from onze.engine.state import CHANCE, STATE, Floats, Ints, State, States
from onze_agents.best_response.keys import empty_slots, first_index
from onze_agents.solver.numbering import Integer, firsts_with_keys, grouped, small_table
from onze_agents.solver.steps import (
    GOES_ON,
    NO_ROOM,
    POSITION,
    SEATS,
    deal_every_card,
    is_last_decision,
    play_every_action,
)

# A pair of numbers is a range in another table: its start and its end.
NODE = np.dtype(
    [
        ("weight", "f8"),  # of all its positions
        ("mover", "i4"),  # a seat or CHANCE
        ("states", "i4", SEATS),
        ("sequences", "i4", 2),
        ("edges", "i4", 2),
        ("endings", "i4", 2),
    ],
    align=True,
)
SEQUENCE = np.dtype([("actions", "i8"), ("state", "i8")])  # a set of actions that do the same
EDGE = np.dtype([("child", "i4"), ("links", "i4", SEATS + 1)])  # each seat's start, then the end
LINK = np.dtype([("row", "i4"), ("state", "i4"), ("factor", "f8"), ("label", "u8")])
ENDING = np.dtype([("rows", "i4", SEATS), ("weight", "f8"), ("outcome", "i8")])

_WEIGHT_STEPS = 2.0**40  # weights are simple fractions, and so are equal if they round alike
_ROOM_FOR_EACH_NODE = (1, 8, 4, 16, 8)  # in the tables of a PublicTree
_NODES, _SEQUENCES, _EDGES, _LINKS, _ENDINGS, _WAITING = range(6)


class PublicTree(NamedTuple):
    """Node 0 is the root: seat 0 starts, and the cards aside lie on the table if face up."""

    nodes: States
    sequences: States
    edges: States
    links: States
    endings: States


class _Work(NamedTuple):
    used: Ints  # of each table, and of the waiting positions
    keys: NDArray[np.uint64]  # of the nodes
    slots: Ints
    games: States  # a stack: the positions of the nodes that are still to be expanded
    positions: States
    owners: Ints
    later: States  # the results of one node's step
    results: States


def build_public_tree(options: Options, aside: tuple[int, ...], room: int) -> PublicTree | None:
    """Return None if it has more than about `room` nodes."""
    dtypes = NODE, SEQUENCE, EDGE, LINK, ENDING
    sizes = (room * share for share in _ROOM_FOR_EACH_NODE)
    tree = PublicTree._make(map(np.zeros, sizes, dtypes))
    depth = room // 4
    work = _Work(
        np.zeros(_WAITING + 1, np.int64),
        np.zeros(room, np.uint64),
        empty_slots(room),
        np.zeros(depth, STATE),
        np.zeros(depth, POSITION),
        np.zeros(depth, np.int64),
        np.zeros(depth, STATE),
        np.zeros(depth, POSITION),
    )
    work.games[:1] = options.new_games(1)
    for card in aside:
        kernels.deal(work.games, card)
    work.positions["weight"][0] = tree.nodes["weight"][0] = tree.nodes["states"][0] = 1
    work.used[_NODES] = work.used[_WAITING] = 1
    if not _expand_all(tree, work):
        return None
    return PublicTree._make(
        table[:used].copy() for table, used in zip(tree, work.used, strict=False)
    )


@kernel
def _expand_all(tree: PublicTree, work: _Work) -> bool:
    used = work.used
    alike = np.zeros(NUM_ACTIONS, np.int64)
    while used[_WAITING]:
        end = start = used[_WAITING]
        while start and work.owners[start - 1] == work.owners[end - 1]:
            start -= 1
        used[_WAITING] = start
        games, positions = work.games[start:end], work.positions[start:end]
        node = tree.nodes[work.owners[start]]
        node.mover = rules.actor(games[0])
        legal = np.zeros(0 if node.mover == CHANCE else node.states[node.mover], np.int64)
        if node.mover == CHANCE:
            count = deal_every_card(games, positions, work.later, work.results)
        else:
            count = play_every_action(games, positions, work.later, work.results, legal, alike)
        if count == NO_ROOM or start + count > len(work.games):
            return False
        for table in range(len(_ROOM_FOR_EACH_NODE)):
            if used[table] + SEATS * count > len(tree.nodes) * _ROOM_FOR_EACH_NODE[table]:
                return False

        node.sequences[0], node.edges[0] = used[_SEQUENCES], used[_EDGES]
        node.endings[0] = used[_ENDINGS]
        for state, actions in enumerate(legal):
            while actions:
                sequence = tree.sequences[used[_SEQUENCES]]
                sequence.state, sequence.actions = state, alike[first_of(actions)]
                used[_SEQUENCES] += 1
                actions = without_first(actions)
        going_on = _add_endings(tree.endings, used, work.later, work.results[:count])
        if going_on:
            _add_children(tree, work, work.results[:going_on])
        node.sequences[1], node.edges[1] = used[_SEQUENCES], used[_EDGES]
        node.endings[1] = used[_ENDINGS]
    return True


@kernel
def _add_endings(endings: States, used: Ints, later: States, results: States) -> int:
    """Move the results in which the round goes on to the front, and return their number."""
    keys, slots = np.empty(len(results), np.uint64), small_table(len(results))
    start, ended, going_on = used[_ENDINGS], 0, 0
    for index, result in enumerate(results):
        if result.outcome == GOES_ON:
            later[going_on], results[going_on] = later[index], result
            going_on += 1
            continue
        keys[ended] = mix(mix(mix(0, result.outcome), result.rows[0]), result.rows[1])
        same = first_index(slots, keys, ended)
        ending = endings[start + same]
        ending.rows[0], ending.rows[1] = result.rows[0], result.rows[1]
        ending.outcome = result.outcome
        ending.weight += result.weight
        ended += same == ended
    used[_ENDINGS] += ended
    return going_on


@compiled
def _weighed_key(result: State) -> Hash:
    return mix(result.key, np.int64(result.weight * _WEIGHT_STEPS + 0.5))


@kernel
def _find_views(later: States, results: States, seat: Integer) -> Ints:
    """Name what the seat knows of each result by the first result that looks the same to it."""
    keys = np.empty(len(results), np.uint64)
    for index, result in enumerate(results):
        keys[index] = mix(result.labels[seat], result.rows[seat])
        if is_last_decision(later[index]) and later[index].mover != seat:
            # Telling a seat that will not choose again changes nothing, and splits the node.
            keys[index] = mix(keys[index], mix(result.labels[1 - seat], result.rows[1 - seat]))
    return firsts_with_keys(keys)


@kernel
def _merge_views(results: States, own: Ints, other: Ints) -> tuple[Ints, Floats]:
    """Scale each view's weights to at most 1, and keep one of the views that are then equal.

    Return the view that stands for each view, and each one's factor. Dropped results get weight 0.
    """
    factors = np.zeros(len(results))
    for index, result in enumerate(results):
        factors[own[index]] = max(factors[own[index]], result.weight)
    signatures = np.zeros(len(results), np.uint64)
    for index, result in enumerate(results):
        if result.weight:
            result.weight /= factors[own[index]]
            signatures[own[index]] += mix(_weighed_key(result), other[index])
    merged = firsts_with_keys(signatures)
    for index, result in enumerate(results):
        if merged[own[index]] != own[index]:
            result.weight = 0
    return merged, factors


@compiled
def _root_of(parents: Ints, index: int) -> int:
    while parents[index] != index:
        index = parents[index]
    return index


@kernel
def _common_knowledge(first: Ints, second: Ints) -> Ints:
    """The connected components of the results, each of which is joined to two others."""
    parents = np.arange(len(first))
    for index in range(len(first)):
        for joined in (first[index], second[index]):
            one, other = _root_of(parents, index), _root_of(parents, joined)
            parents[max(one, other)] = min(one, other)
    for index in range(len(first)):
        parents[index] = _root_of(parents, index)
    return parents


@kernel
def _add_children(tree: PublicTree, work: _Work, results: States) -> None:
    used, count = work.used, len(results)
    views = (
        _find_views(work.later, results, np.int64(0)),
        _find_views(work.later, results, np.int64(1)),
    )
    keys = np.empty(count, np.uint64)
    for index, result in enumerate(results):
        keys[index] = mix(mix(result.key, views[0][index]), views[1][index])
    for index, same in enumerate(firsts_with_keys(keys)):
        if same != index:
            results[same].weight += results[index].weight
            results[index].weight = 0
    merged_first, factors_first = _merge_views(results, views[0], views[1])
    merged_second, factors_second = _merge_views(results, views[1], views[0])
    factors = factors_first, factors_second
    kept_views = merged_first[views[0]], merged_second[views[1]]

    # A private state's number is the rank of its contents, so that equal nodes get equal keys.
    contents = np.zeros((SEATS, count), np.uint64)
    for index, result in enumerate(results):
        for seat in range(SEATS):
            if result.weight:
                contents[seat, views[seat][index]] += _weighed_key(result)
    states, ranked = np.empty((SEATS, count), np.int64), np.empty(count, np.int64)
    order, starts = grouped(_common_knowledge(kept_views[0], kept_views[1]))
    for group in range(count):
        members = order[starts[group] : starts[group + 1]]
        if not len(members):
            continue
        edge, child = tree.edges[used[_EDGES]], tree.nodes[used[_NODES]]
        used[_EDGES] += 1
        for seat in range(SEATS):
            size = 0
            for index in members:
                if kept_views[seat][index] == index:
                    place, size = size, size + 1
                    while place and contents[seat, ranked[place - 1]] > contents[seat, index]:
                        ranked[place], place = ranked[place - 1], place - 1
                    ranked[place] = index
            for place in range(size):
                states[seat, ranked[place]] = place
            child.states[seat], edge.links[seat] = size, used[_LINKS]
            for index in members:
                if views[seat][index] == index:
                    link, result = tree.links[used[_LINKS]], results[index]
                    link.row, link.label = result.rows[seat], result.labels[seat]
                    link.state = states[seat, kept_views[seat][index]]
                    link.factor = factors[seat][index]
                    used[_LINKS] += 1
        edge.links[SEATS] = used[_LINKS]

        key, child.weight = np.uint64(0), 0.0
        for index in members:
            result = results[index]
            if result.weight:
                for seat in range(SEATS):
                    result.rows[seat] = states[seat, views[seat][index]]
                key += mix(mix(_weighed_key(result), result.rows[0]), result.rows[1])
                child.weight += result.weight
        work.keys[used[_NODES]] = key
        edge.child = first_index(work.slots, work.keys, used[_NODES])
        if edge.child == used[_NODES]:
            used[_NODES] += 1
            for index in members:
                if results[index].weight:
                    top = used[_WAITING]
                    work.games[top], work.positions[top] = work.later[index], results[index]
                    work.owners[top] = edge.child
                    used[_WAITING] += 1
