"""A round as a graph of public states, each stored once however many histories lead to it.

A node is a set of positions that the two seats can tell apart from all others by common
knowledge. Each seat has its private states there, and its rows: its private states again or, for
the mover, its sequences (a private state and an action). An edge leads to a child, and its links
say which of the child's private states each row becomes. Decision nodes and chance nodes alternate.

Private states that give a seat the same beliefs, whatever the other does, are one. That covers the
order in which it drew its cards, wherever the order does not change the odds.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onze.core.options import Options
from onze.engine import kernels, rules
from onze.engine.actions import ARGENTINA, NUM_ACTIONS, count_of, first_of, without_first
from onze.engine.chance import Hash, mix
from onze.engine.compiler.jit import compiled, kernel
from onze.engine.counts import from_copies
from onze.engine.sight import SeenDraw, seen_dealt, seen_draw
from onze.engine.state import (
    CHANCE,
    DECIDING,
    NO_CARD,
    REDRAWING,
    STATE,
    VALUES,
    Floats,
    Ints,
    State,
    States,
)
from onze_agents.best_response.keys import EMPTY, empty_slots, first_index

SEATS = 2
_FULL = -1
_GOES_ON = -1  # as an outcome
OUTCOMES = 3 * VALUES  # the first seat, the second or both win, with any card
_DEALING_DEPTH = VALUES * 10  # at most 8 cards leave the deck between two decisions

# numba compiles a kernel again for each literal that it is given, so callers pass NumPy scalars.
Integer: TypeAlias = int | np.integer[Any]

# A game, of a parallel array, with what each seat knows of it.
_POSITION = np.dtype(
    [
        ("rows", "i4", SEATS),  # each seat's private state; after a step, the row that it took
        ("labels", "u8", SEATS),  # what each seat saw of the step
        ("key", "u8"),
        ("weight", "f8"),  # its chance, up to a factor for each private state
        ("outcome", "i8"),
    ]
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
_ROWS_FOR_EACH_NODE = (1, 8, 4, 16, 8)  # in the tables of a PublicTree
_NODES, _SEQUENCES, _EDGES, _LINKS, _ENDINGS, _WAITING = range(6)


class PublicTree(NamedTuple):
    """Node 0 is the root: seat 0 starts, and the cards aside lie on the table if face up."""

    nodes: States
    sequences: States
    edges: States
    links: States
    endings: States


# A step of the engine from each position of a node: every action, or every run of cards. This is
# all that the solver knows of the rules: what they can still read of a game, what a seat sees of a
# step, and that nobody chooses after the decision that follows the last card.


@compiled
def outcome_number(first_wins: int, second_wins: int, card: int) -> int:
    return (first_wins + 2 * second_wins - 1) * VALUES + card - 1


@compiled
def _is_last_decision(game: State) -> bool:
    """R3."""
    return bool(game.phase == DECIDING and game.deck_size == 0)


@compiled
def _future_key(game: State) -> Hash:
    """Equal for games in which the rest of the round is the same, whatever led to them."""
    number = ((game.phase * 2 + game.turn) * 2 + game.mover) * 16 + game.discarded
    piles_matter = game.deck[ARGENTINA] > 0 or game.discarded == ARGENTINA
    for seat in range(SEATS):
        held, drawn = game.hand[seat], game.drawn if seat == game.mover else NO_CARD
        number = ((number * 2 + game.protected[seat]) * 16 + min(held, drawn)) * 16
        number += max(held, drawn)
        piles_matter |= held == ARGENTINA or drawn == ARGENTINA
    key = mix(mix(0, number), from_copies(game.deck))
    if piles_matter:
        key = mix(mix(key, game.pile_cards[0]), game.pile_cards[1])
    return key


@compiled
def effects_label(draw: SeenDraw, four_when_held: bool) -> Hash:
    """What a seat saw an action do."""
    shuffled = draw.shuffled and not four_when_held  # if held, that came before the action
    number = (draw.blocked * 2 + draw.put_out) * 2 + shuffled
    return mix(0, ((number * 16 + draw.exposed) * 16 + draw.actor_card) * 16 + draw.target_card)


@compiled
def draw_label(label: Hash, draw: SeenDraw) -> Hash:
    """Add a draw to the label of a run of cards. It starts as `mix(0, dealt or redrawn card)`."""
    return mix(label, ((draw.seat * 2 + draw.shuffled) * 16 + draw.card) * 16 + draw.redrawn)


@compiled
def _cards_label(before: State, after: State, seat: int) -> Hash:
    card = NO_CARD
    if before.draw_count == 0:
        card = seen_dealt(after, seat, seat)
    elif before.phase == REDRAWING:
        card = seen_draw(after, seat, before.draw_count - 1).redrawn
    label = mix(0, card)
    for index in range(before.draw_count, after.draw_count):
        label = draw_label(label, seen_draw(after, seat, index))
    return label


@compiled
def _note_result(game: State, position: State) -> None:
    if rules.round_is_over(game):
        card = max(game.hand[0], game.hand[1])
        position.outcome = outcome_number(game.round_winners[0], game.round_winners[1], card)
        position.key = position.outcome
        position.labels[0] = position.labels[1] = 0
    else:
        position.outcome = _GOES_ON
        position.key = _future_key(game)


@kernel
def _deal_every_card(games: States, positions: States, later: States, results: States) -> int:
    """Deal up to the next decision in every way. Return the number of results, or _FULL."""
    stack, chances = np.empty(_DEALING_DEPTH, games.dtype), np.empty(_DEALING_DEPTH)
    count = 0
    for index in range(len(games)):
        # Depth first. A game that waits for a card gives way to one copy for each value left.
        stack[0], chances[0], top = games[index], positions[index].weight, 0
        while top >= 0:
            game = stack[top]
            if game.phase != DECIDING and not rules.round_is_over(game):
                # The last slot holds the parent, since its first child takes the parent's place.
                stack[-1], chance = game, chances[top] / game.deck_size
                top -= 1
                for card in range(1, VALUES + 1):
                    if stack[-1].deck[card]:
                        top += 1
                        stack[top], chances[top] = stack[-1], chance * stack[-1].deck[card]
                        rules.deal(stack[top], card)
                continue
            if count == len(later):
                return _FULL
            later[count], results[count] = game, positions[index]
            results[count].weight = chances[top]
            for seat in range(SEATS):
                results[count].labels[seat] = _cards_label(games[index], game, seat)
            _note_result(game, results[count])
            count, top = count + 1, top - 1
    return count


@kernel
def _play_every_action(
    games: States, positions: States, later: States, results: States, legal: Ints, alike: Ints
) -> int:
    """Play each action in each position. Return the number of results, or _FULL.

    Actions that do the same in every position, such as guesses that cannot hit, are played once:
    `alike` gets their set under the lowest of them, and `legal` that one alone, by private state.
    """
    mover, actions = games[0].mover, 0
    for index in range(len(games)):
        legal[positions[index].rows[mover]] = rules.legal_actions(games[index])
        actions |= legal[positions[index].rows[mover]]
    # An action's signature is a hash of all its results, so equal ones mean that they do the same.
    signatures = np.empty(NUM_ACTIONS, np.uint64)
    played = np.empty(len(games) * count_of(actions), np.int64)
    if len(played) > len(later):
        return _FULL
    count = distinct = 0
    while actions:
        action, actions = first_of(actions), without_first(actions)
        start, signature = count, np.uint64(0)
        for index in range(len(games)):
            if legal[positions[index].rows[mover]] >> action & 1:
                later[count], results[count], played[count] = games[index], positions[index], action
                game, result = later[count], results[count]
                rules.play(game, action)
                for seat in range(SEATS):
                    draw = seen_draw(game, seat, game.draw_count - 1)
                    result.labels[seat] = effects_label(draw, game.four_when_held)
                _note_result(game, result)
                signature = mix(mix(signature, index), result.key)
                signature = mix(mix(signature, result.labels[0]), result.labels[1])
                count += 1
        # Find the lowest action with this signature. If that is an earlier one, drop these results.
        signatures[action], alike[action] = signature, 0
        same = distinct | 1 << action
        while signatures[first_of(same)] != signature:
            same = without_first(same)
        alike[first_of(same)] |= 1 << action
        distinct |= 1 << first_of(same)
        if first_of(same) != action:
            count = start

    # Number the mover's sequences, by private state and then by action, and give each result its
    # row. Both seats see the action, so it joins their labels.
    first_rows = np.zeros(len(legal) + 1, np.int64)
    for state in range(len(legal)):
        legal[state] &= distinct
        first_rows[state + 1] = first_rows[state] + count_of(legal[state])
    for index in range(count):
        result, action = results[index], played[index]
        state = result.rows[mover]
        result.rows[mover] = first_rows[state] + count_of(legal[state] & ((1 << action) - 1))
        for seat in range(SEATS):
            result.labels[seat] = mix(result.labels[seat], action)
    return count


# Numbering and grouping, since NumPy's own sorting is slow on short arrays.


@kernel
def _small_table(entries: int) -> Ints:
    """Empty slots for `first_index`."""
    size = 4
    while size < 2 * entries:
        size *= 2
    return np.full(size, EMPTY, np.int32)


@kernel
def _firsts_with_keys(keys: NDArray[np.uint64]) -> Ints:
    """For each key, the first index that has it."""
    slots = _small_table(len(keys))
    firsts = np.empty(len(keys), np.int64)
    for index in range(len(keys)):
        firsts[index] = first_index(slots, keys, index)
    return firsts


@kernel
def _grouped(groups: Ints) -> tuple[Ints, Ints]:
    """The indices in order of their groups, and where each group starts among them.

    A group is named by one of the indices. Those whose group is EMPTY are left out.
    """
    # A counting sort. The counts lie two places up, so that filling in leaves each group's start.
    starts = np.zeros(len(groups) + 2, np.int64)
    for group in groups:
        if group != EMPTY:
            starts[group + 2] += 1
    for place in range(2, len(starts)):
        starts[place] += starts[place - 1]
    order = np.empty(starts[-1], np.int64)
    for index, group in enumerate(groups):
        if group != EMPTY:
            order[starts[group + 1]] = index
            starts[group + 1] += 1
    return order, starts


# The expansion: the results of a node's step become its endings and its children.


class _Work(NamedTuple):
    used: Ints  # of each table, and of the waiting positions
    keys: NDArray[np.uint64]  # of the nodes
    slots: Ints
    games: States  # a stack: the positions of the nodes that are still to be expanded
    positions: States
    owners: Ints
    later: States  # the results of one node's step
    results: States


def build_public_tree(options: Options, aside: tuple[int, ...], capacity: int) -> PublicTree | None:
    """Return None if it has more than about `capacity` nodes."""
    dtypes = NODE, SEQUENCE, EDGE, LINK, ENDING
    sizes = (capacity * share for share in _ROWS_FOR_EACH_NODE)
    tree = PublicTree._make(map(np.zeros, sizes, dtypes))
    depth = capacity // 4
    work = _Work(
        np.zeros(_WAITING + 1, np.int64),
        np.zeros(capacity, np.uint64),
        empty_slots(capacity),
        np.zeros(depth, STATE),
        np.zeros(depth, _POSITION),
        np.zeros(depth, np.int64),
        np.zeros(depth, STATE),
        np.zeros(depth, _POSITION),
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
    """Expand nodes, depth first, until none is waiting. Return False if a table is full."""
    used = work.used
    alike = np.zeros(NUM_ACTIONS, np.int64)
    while used[_WAITING]:
        # The positions at the top of the stack that have one owner are the next node's.
        end = start = used[_WAITING]
        while start and work.owners[start - 1] == work.owners[end - 1]:
            start -= 1
        used[_WAITING] = start
        games, positions = work.games[start:end], work.positions[start:end]
        node = tree.nodes[work.owners[start]]
        node.mover = rules.actor(games[0])
        legal = np.zeros(0 if node.mover == CHANCE else node.states[node.mover], np.int64)
        if node.mover == CHANCE:
            count = _deal_every_card(games, positions, work.later, work.results)
        else:
            count = _play_every_action(games, positions, work.later, work.results, legal, alike)
        # Kernels check no bounds, so make sure that the most this node could add will fit.
        if count == _FULL or start + count > len(work.games):
            return False
        for table in range(len(_ROWS_FOR_EACH_NODE)):
            if used[table] + SEATS * count > len(tree.nodes) * _ROWS_FOR_EACH_NODE[table]:
                return False

        # The node's sequences, endings and edges are those that the tables gain from here on.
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
    keys, slots = np.empty(len(results), np.uint64), _small_table(len(results))
    start, ended, going_on = used[_ENDINGS], 0, 0
    for index, result in enumerate(results):
        if result.outcome == _GOES_ON:
            later[going_on], results[going_on] = later[index], result
            going_on += 1
            continue
        # Results with the same outcome and the same two rows are one ending, and add their weights.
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
        if _is_last_decision(later[index]) and later[index].mover != seat:
            # Telling a seat that will not choose again changes nothing, and splits the node.
            keys[index] = mix(keys[index], mix(result.labels[1 - seat], result.rows[1 - seat]))
    return _firsts_with_keys(keys)


@kernel
def _merge_views(results: States, own: Ints, other: Ints) -> tuple[Ints, Floats]:
    """Scale each view's weights to at most 1, and keep one of the views that are then equal.

    Return the view that stands for each view, and each one's factor. Dropped results get weight 0.
    """
    factors = np.zeros(len(results))
    for index, result in enumerate(results):
        factors[own[index]] = max(factors[own[index]], result.weight)
    # A view's signature sums over its results, so their order does not matter. Equal views hold
    # the same games, with the same scaled weights and the same views of the other seat.
    signatures = np.zeros(len(results), np.uint64)
    for index, result in enumerate(results):
        if result.weight:
            result.weight /= factors[own[index]]
            signatures[own[index]] += mix(_weighed_key(result), other[index])
    merged = _firsts_with_keys(signatures)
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
    # Union-find. Each result is joined to those that name its two views. The lowest is the root.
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
    """Add an edge for each public state that these results of one step fall into."""
    used, count = work.used, len(results)
    # 1. Sort the results by what each seat knows, and add up those that are alike in every way.
    views = (
        _find_views(work.later, results, np.int64(0)),
        _find_views(work.later, results, np.int64(1)),
    )
    keys = np.empty(count, np.uint64)
    for index, result in enumerate(results):
        keys[index] = mix(mix(result.key, views[0][index]), views[1][index])
    for index, same in enumerate(_firsts_with_keys(keys)):
        if same != index:
            results[same].weight += results[index].weight
            results[index].weight = 0
    # 2. Views that give a seat the same beliefs become one private state.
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
    # 3. Results that both seats can tell from all others, and know that they can, are one child.
    order, starts = _grouped(_common_knowledge(kept_views[0], kept_views[1]))
    for group in range(count):
        members = order[starts[group] : starts[group + 1]]
        if not len(members):
            continue
        edge, child = tree.edges[used[_EDGES]], tree.nodes[used[_NODES]]
        used[_EDGES] += 1
        for seat in range(SEATS):
            # 4. Number the seat's private states in the child, sorted by their contents.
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
            # 5. Each view gets a link, from the seat's row in the parent to its state in the child.
            for index in members:
                if views[seat][index] == index:
                    link, result = tree.links[used[_LINKS]], results[index]
                    link.row, link.label = result.rows[seat], result.labels[seat]
                    link.state = states[seat, kept_views[seat][index]]
                    link.factor = factors[seat][index]
                    used[_LINKS] += 1
        edge.links[SEATS] = used[_LINKS]

        # 6. A child that another history has reached is shared. A new one waits to be expanded.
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
