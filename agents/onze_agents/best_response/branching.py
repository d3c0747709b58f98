"""The compiled step from belief states to those one decision later.

A belief state has a move for each of the responder's actions, or else a single move, in which the
policy or the deal does all that it may. A move's outcomes are the positions that it can lead to.
Those that end the round, or whose value is known, go straight into the move's value. The others are
grouped by what the responder sees, and each group is a child to which the move has a link.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.engine import rules
from onze.engine.actions import count_of, first_of, without_first
from onze.engine.chance import mix
from onze.engine.compiler.jit import compiled, in_place_kernel, kernel
from onze.engine.state import DECIDING, VALUES, ActionSet, Floats, Ints, State, States
from onze_agents.best_response.belief_states import (
    ESTIMATE,
    HIGH,
    LOW,
    RESPONDER,
    BeliefStates,
    Payoffs,
    Value,
    ending_value,
    last_decision,
)
from onze_agents.best_response.keys import EMPTY, first_index, news_key, position_key

LEFT_OUT = 3  # a move's fourth number, after its value: the probability that was left out
OUTCOME = np.dtype(
    [
        ("weight", "f8"),  # 0 once it is settled or merged
        ("reach", "f8"),
        ("position_key", "u8"),
        ("leader", "i8"),  # the first outcome of its group, which has the fields below
        ("group_weight", "f8"),
        ("group_key", "u8"),
        ("group_size", "i8"),
        ("next_row", "i8"),  # among the children's positions
    ],
    align=True,
)
LINK = np.dtype([("move", "i4"), ("child", "i4"), ("chance", "f8")], align=True)
TRANSPOSITION = np.dtype(
    [("key", "u8"), ("value", "f8", 3), ("reach", "f4"), ("deck_size", "i4")], align=True
)
_FULL = -1  # the buffer of outcomes
_NOT_NEEDED = -1
_ROUNDING = 1e-12
_WEIGHT_STEPS = 2.0**34  # beliefs that agree to one step are taken to be the same


class WalkSettings(NamedTuple):
    """How a walk goes."""

    responds: bool  # or else seat 0 follows the policy too
    recall: int  # what the policy recalls of the round: see `keys`
    threshold: float  # moves with a lower reach probability are pruned
    tracks_reach: bool  # or else it counts from each belief state anew
    merges: bool  # or else every information set stays apart, and none is skipped
    first_actions: ActionSet  # the round's other first moves add nothing to a value


class Moves(NamedTuple):
    starts: Ints  # each belief state's first move, and then the number of moves
    totals: Floats  # by move: the sum over its outcomes of weight times value, and LEFT_OUT


class KnownValues(NamedTuple):
    """Values that were found before.

    A belief state's key has two slots in the transposition table. The first keeps the one with the
    most cards left, whose value took the most work; the second keeps the latest.
    """

    transpositions: States
    last_decisions: States


class Outcomes(NamedTuple):
    """A buffer for the outcomes of one move."""

    games: States
    notes: States
    view_keys: NDArray[np.uint64]
    twin_keys: NDArray[np.uint64]
    slots: Ints
    spare: States


class Children(NamedTuple):
    """A buffer for the children of some belief states."""

    states: BeliefStates
    keys: NDArray[np.uint64]
    slots: Ints  # by key, a child that may have it; never cleared
    links: States


@compiled
def _is_responders(game: State, settings: WalkSettings) -> bool:
    return bool(settings.responds and game.phase == DECIDING and game.mover == RESPONDER)


@kernel
def list_moves(parents: BeliefStates, settings: WalkSettings) -> Ints:
    starts = np.zeros(len(parents.starts), np.int64)
    for parent in range(len(starts) - 1):
        game = parents.games[parents.starts[parent]]
        count = count_of(rules.legal_actions(game)) if _is_responders(game, settings) else 1
        starts[parent + 1] = starts[parent] + count
    return starts


@compiled
def _add(totals: Floats, weight: float, value: Value) -> None:
    totals[LOW] += weight * value[LOW]
    totals[ESTIMATE] += weight * value[ESTIMATE]
    totals[HIGH] += weight * value[HIGH]


@compiled
def _deal_each_card(outcomes: Outcomes, index: int, count: int) -> int:
    """Replace an outcome by one for each value in its deck, and return the new count."""
    game, note = outcomes.games[index], outcomes.notes[index]
    weight, cards_left = note.weight / game.deck_size, game.deck_size
    for card in range(1, VALUES + 1):
        copies = game.deck[card]
        if copies:
            cards_left -= copies
            place = count if cards_left else index  # the last takes its place, without a copy
            if cards_left:
                outcomes.games[place] = game
                count += 1
            outcomes.notes[place].weight, outcomes.notes[place].reach = weight * copies, note.reach
            rules.deal(outcomes.games[place], card)
            if not cards_left:
                break
    return count


@compiled
def _settle(
    game: State,
    weight: float,
    settings: WalkSettings,
    payoffs: Payoffs,
    tables: KnownValues,
    spare: States,
    totals: Floats,
) -> bool:
    """Add a position to the totals and return True, if its value needs no belief and no policy."""
    if game.phase != DECIDING:
        _add(totals, weight, ending_value(game, payoffs))
        return True
    if game.deck_size > 0 or not settings.merges:
        return False
    entry = last_decision(game, payoffs, tables.last_decisions, spare)
    no_card_is_hidden = game.players == 2 and game.aside_face_up
    if entry.is_moot or (no_card_is_hidden and _is_responders(game, settings)):
        _add(totals, weight, (entry.best[LOW], entry.best[ESTIMATE], entry.best[HIGH]))
        return True
    return False


@compiled
def _list_outcomes(
    parents: BeliefStates,
    parent: int,
    own_action: int,
    probabilities: Floats,
    settings: WalkSettings,
    outcomes: Outcomes,
    totals: Floats,
) -> int:
    """Take the responder's action, or each of the policy's, in each position. Return the count."""
    rows = range(parents.starts[parent], parents.starts[parent + 1])
    heaviest = 0.0
    for row in rows:
        heaviest = max(heaviest, parents.weights[row])
    count = 0
    for row in rows:
        game = parents.games[row]
        actions = rules.legal_actions(game) if own_action < 0 else 1 << own_action
        actions = max(actions, 1)  # the deal counts as one
        total, rest = 0.0, actions
        while rest:
            total, rest = total + probabilities[row, first_of(rest)], without_first(rest)
        if game.draw_count == 1:
            actions &= settings.first_actions
        while actions:
            action, actions = first_of(actions), without_first(actions)
            weight = parents.weights[row] * probabilities[row, action] / total
            reach = parents.reaches[parent] * weight / heaviest
            if weight == 0 or (own_action < 0 and reach < settings.threshold):
                totals[LEFT_OUT] += weight
                continue
            if count == len(outcomes.games):
                return _FULL
            outcomes.games[count] = game
            outcomes.notes[count].weight, outcomes.notes[count].reach = weight, reach
            if game.phase == DECIDING:
                rules.play(outcomes.games[count], action)
            count += 1
    return count


@compiled
def _deal_and_settle(
    count: int,
    known_draws: int,
    settings: WalkSettings,
    payoffs: Payoffs,
    tables: KnownValues,
    outcomes: Outcomes,
    totals: Floats,
) -> tuple[int, int]:
    """Bring each outcome to a decision or an ending. Return their count, and how many are open."""
    index = open_count = 0
    while index < count:
        game, note = outcomes.games[index], outcomes.notes[index]
        is_out = game.out[RESPONDER]
        if is_out and game.single_round and not game.points_reward:  # whoever wins
            _add(totals, note.weight, (payoffs.lowest, payoffs.lowest, payoffs.lowest))
            note.weight = 0
        elif game.phase != DECIDING and not rules.round_is_over(game):
            if count + VALUES > len(outcomes.games):
                return _FULL, 0
            count = _deal_each_card(outcomes, index, count)
            continue
        elif _settle(game, note.weight, settings, payoffs, tables, outcomes.spare, totals):
            note.weight = 0
        else:
            note.position_key = view = position_key(game, settings.recall, settings.responds)
            # Beliefs matter only while the responder has a decision to come.
            if settings.responds and not is_out and (game.deck_size > 0 or game.mover == RESPONDER):
                view = news_key(game, known_draws)
            outcomes.view_keys[index] = view
            outcomes.twin_keys[index] = view + note.position_key
            open_count += 1
        index += 1
    return count, open_count


@compiled
def _clear(slots: Ints, entries: int) -> int:
    """Empty as many slots as the entries need, and return that number."""
    size = 2
    while size < 2 * entries:
        size *= 2
    for slot in range(size):
        slots[slot] = EMPTY
    return size


@compiled
def _group(outcomes: Outcomes, count: int, open_count: int) -> None:
    """Merge equal positions ("twins"), and group the rest by what the responder has seen.

    Each group is a belief state. It gets its probability, and a key of its positions and odds.
    """
    notes = outcomes.notes
    slots = outcomes.slots[: _clear(outcomes.slots, open_count)]
    for index in range(count):
        twin = first_index(slots, outcomes.twin_keys, index) if notes[index].weight > 0 else index
        if twin != index:
            notes[twin].weight += notes[index].weight
            notes[twin].reach = max(notes[twin].reach, notes[index].reach)
            notes[index].weight = 0
    slots = outcomes.slots[: _clear(outcomes.slots, open_count)]
    for index in range(count):
        note = notes[index]
        if note.weight > 0:
            note.group_weight, note.group_key, note.group_size = 0.0, np.uint64(0), 0
            note.leader = first_index(slots, outcomes.view_keys, index)
            leader = notes[note.leader]
            leader.group_weight += note.weight
            leader.group_size += 1
            leader.reach = max(leader.reach, note.reach)
    for index in range(count):
        note = notes[index]
        if note.weight > 0:
            leader = notes[note.leader]
            note.weight /= leader.group_weight
            leader.group_key += mix(note.position_key, np.int64(note.weight * _WEIGHT_STEPS + 0.5))


@compiled
def _add_if_known(group: State, threshold: float, table: States, totals: Floats) -> bool:
    """A value found on a far rarer path may have left out too much to serve on this one."""
    slot = np.int64(group.group_key) & (len(table) - 2)
    if table[slot].key != group.group_key:
        slot += 1
    if table[slot].key != group.group_key:
        return False
    value = table[slot].value
    if group.reach > 2 * table[slot].reach and group.reach * (value[HIGH] - value[LOW]) > threshold:
        return False
    _add(totals, group.group_weight, (value[LOW], value[ESTIMATE], value[HIGH]))
    return True


@compiled
def _link(
    move: int,
    count: int,
    settings: WalkSettings,
    tables: KnownValues,
    outcomes: Outcomes,
    children: Children,
    sizes: tuple[int, int],
    totals: Floats,
) -> tuple[int, int]:
    """Make a child of each group that is new. `sizes` and the result count children and links."""
    child_count, link_count = sizes
    states = children.states
    for index in range(count):
        note = outcomes.notes[index]
        if note.weight == 0:
            continue
        if note.leader == index:
            note.next_row = _NOT_NEEDED
            note.reach = note.reach if settings.tracks_reach else 1.0
            slot = np.int64(note.group_key) & (len(children.slots) - 1)
            child = children.slots[slot]
            if settings.merges and child < child_count and children.keys[child] == note.group_key:
                states.reaches[child] = max(states.reaches[child], note.reach)
            elif settings.merges and _add_if_known(
                note, settings.threshold, tables.transpositions, totals
            ):
                continue
            else:
                children.slots[slot] = child = child_count
                children.keys[child], states.reaches[child] = note.group_key, note.reach
                note.next_row = states.starts[child]
                states.starts[child + 1] = note.next_row + note.group_size
                child_count += 1
            link = children.links[link_count]
            link.move, link.child, link.chance = move, child, note.group_weight
            link_count += 1
        leader = outcomes.notes[note.leader]
        if leader.next_row != _NOT_NEEDED:
            states.games[leader.next_row] = outcomes.games[index]
            states.weights[leader.next_row] = note.weight
            leader.next_row += 1
    return child_count, link_count


@in_place_kernel
def branch(
    parents: BeliefStates,
    first: int,
    probabilities: Floats,
    values_every_move: bool,
    settings: WalkSettings,
    payoffs: Payoffs,
    tables: KnownValues,
    outcomes: Outcomes,
    moves: Moves,
    children: Children,
) -> tuple[int, int, int, int]:
    """Branch the parents from `first` on, for as long as there is room.

    Return the next parent, and the numbers of children, of links and of outcomes.
    """
    sizes, work = (0, 0), 0
    for parent in range(first, len(parents.reaches)):
        game, before = parents.games[parents.starts[parent]], sizes
        actions = rules.legal_actions(game) if _is_responders(game, settings) else 0
        own_moves = range(moves.starts[parent], moves.starts[parent + 1])
        for move in own_moves:
            action, actions = first_of(actions) if actions else -1, without_first(actions)
            totals = moves.totals[move]
            totals[LOW] = totals[ESTIMATE] = totals[HIGH] = totals[LEFT_OUT] = 0
            count = _list_outcomes(
                parents, parent, action, probabilities, settings, outcomes, totals
            )
            count, open_count = _deal_and_settle(
                count, game.draw_count, settings, payoffs, tables, outcomes, totals
            )
            used = max(children.states.starts[sizes[0]], sizes[1])
            if count == _FULL or used + open_count > len(children.links):
                return parent, before[0], before[1], work
            work += count
            if open_count:
                _group(outcomes, count, open_count)
                sizes = _link(move, count, settings, tables, outcomes, children, sizes, totals)
            is_sure_win = totals[LOW] > payoffs.highest - _ROUNDING
            if is_sure_win and not values_every_move:  # then no other move can matter
                for other in own_moves:
                    for column in range(LEFT_OUT + 1):
                        moves.totals[other, column] = totals[column]
                sizes = before
                break
    return len(parents.reaches), sizes[0], sizes[1], work


@in_place_kernel
def store(table: States, keys: NDArray[np.uint64], states: BeliefStates, values: Floats) -> None:
    for index in range(len(values)):
        deck_size = states.games[states.starts[index]].deck_size
        slot = np.int64(keys[index]) & (len(table) - 2)
        if deck_size < table[slot].deck_size:
            slot += 1
        elif table[slot].key != keys[index]:
            table[slot + 1] = table[slot]
        entry = table[slot]
        entry.key, entry.reach, entry.deck_size = keys[index], states.reaches[index], deck_size
        for bound in range(3):
            entry.value[bound] = values[index, bound]


@in_place_kernel
def add_children(links: States, values: Floats, totals: Floats) -> None:
    for index in range(len(links)):
        link = links[index]
        value = values[link.child]
        _add(totals[link.move], link.chance, (value[LOW], value[ESTIMATE], value[HIGH]))


@kernel
def move_values(totals: Floats, lowest: float, highest: float) -> Floats:
    """What was left out may be worth anything. The estimate takes it to be like the rest."""
    values = np.empty((len(totals), 3))
    for move in range(len(totals)):
        left_out = totals[move, LEFT_OUT]
        values[move, LOW] = totals[move, LOW] + left_out * lowest
        values[move, HIGH] = totals[move, HIGH] + left_out * highest
        if left_out < 1 - 1e-6:
            values[move, ESTIMATE] = totals[move, ESTIMATE] / (1 - left_out)
        else:
            values[move, ESTIMATE] = (values[move, LOW] + values[move, HIGH]) / 2
    return values
