"""The compiled step from positions to those one decision later.

A position has a move for each legal action. A move has a link for each position that chance can
then lead to; where the round ends instead, the result goes straight into the move's value.
Weights and values have a column for each question asked of the tree.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.engine import rules
from onze.engine.actions import count_of, first_of, without_first
from onze.engine.jit import compiled, kernel
from onze.engine.sight import REFEREE
from onze.engine.state import (
    DECIDING,
    FINISHED,
    REWARD_UNIT,
    VALUES,
    Floats,
    Ints,
    State,
    States,
)
from onze_agents.gametree.keys import first_index, memory_key

NOT_ASKED = -1
NO_ROOM = -1
STACK_SIZE = VALUES * 10  # at most 8 cards leave the deck between two decisions
SCORE_BASE = 128


class Columns(NamedTuple):
    payees: Ints  # whose return each column holds
    responders: Ints  # who plays a best response in it; all others follow the policy


class Sequels(NamedTuple):
    """What the rest of a match is worth, by the scores that its next round starts from."""

    scores: Ints  # as digits, the lowest for the round's first player; ascending
    values: Floats  # to each seat as the responder, from the first player on


class Positions(NamedTuple):
    games: States
    rows: Ints  # the games in use
    weights: Floats  # by game and column: the probability that chance and the policy lead there


class Moves(NamedTuple):
    legal: Ints  # each position's set of actions
    starts: Ints  # each position's first move, and then the number of moves
    probabilities: Floats  # the policy's
    values: Floats  # by column


class Links(NamedTuple):
    moves: Ints
    children: Ints
    chances: Floats


class Scratch(NamedTuple):
    stack: States
    chances: Floats  # of each game on the stack
    weights: Floats  # of the move at hand
    slots: Ints
    keys: NDArray[np.uint64]


@compiled
def _follows_policy(seat: int, weights: Floats, columns: Columns) -> bool:
    follows = False
    for column in range(len(weights)):
        follows |= weights[column] > 0 and columns.responders[column] != seat
    return follows


@kernel
def list_moves(positions: Positions, columns: Columns) -> tuple[Ints, Ints, Ints, Ints]:
    """Each position's mover, legal actions and first move, and where the policy has a say."""
    count = len(positions.rows)
    movers, legal = np.empty(count, np.int64), np.empty(count, np.int64)
    starts = np.zeros(count + 1, np.int64)
    has_say = np.empty(count, np.bool_)
    for index, row in enumerate(positions.rows):
        movers[index] = mover = rules.actor(positions.games[row])
        legal[index] = rules.legal_actions(positions.games[row])
        choices = count_of(legal[index])
        starts[index + 1] = starts[index] + max(choices, 1)  # the deal is a move too
        has_say[index] = choices > 1 and _follows_policy(mover, positions.weights[row], columns)
    return movers, legal, starts, np.flatnonzero(has_say)


@kernel
def move_probabilities(legal: Ints, starts: Ints, answer_rows: Ints, answers: Floats) -> Floats:
    """The policy's answers by move, summing to 1 in float64; uniform where it was not asked."""
    probabilities = np.ones(starts[-1])
    for index, row in enumerate(answer_rows):
        actions, total = legal[index], 0.0
        for move in range(starts[index], starts[index + 1]):
            if row != NOT_ASKED:
                probabilities[move] = answers[row, first_of(actions)]
                actions = without_first(actions)
            total += probabilities[move]
        for move in range(starts[index], starts[index + 1]):
            probabilities[move] /= total
    return probabilities


@compiled
def _sequel_value(game: State, seat: int, sequels: Sequels) -> float:
    first = rules.next_first_player(game)
    scores = 0
    for offset in range(game.players - 1, -1, -1):
        scores = scores * SCORE_BASE + game.scores[rules.seat_after(game, first, offset)]
    low, high = 0, len(sequels.scores) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if sequels.scores[middle] < scores else (low, middle)
    return float(sequels.values[low, rules.offset_from(game, first, seat)])


@compiled
def _add_result(
    game: State, chance: float, columns: Columns, sequels: Sequels, values: Floats
) -> None:
    for column in range(len(values)):
        seat = columns.payees[column]
        value = game.returns[seat] * (1 / REWARD_UNIT)
        if game.phase != FINISHED and len(sequels.scores):
            value += _sequel_value(game, seat, sequels)
        values[column] += chance * value


@compiled
def _deal_each_card(stack: States, chances: Floats, top: int) -> int:
    """Replace the game on top of the stack by one for each value in its deck."""
    game, chance = stack[top], chances[top] / stack[top].deck_size
    highest = VALUES
    while game.deck[highest] == 0:
        highest -= 1
    above = top
    for card in range(1, highest):
        if game.deck[card]:
            above += 1
            stack[above], chances[above] = game, chance * game.deck[card]
            rules.deal(stack[above], card)
    chances[top] = chance * game.deck[highest]
    rules.deal(game, highest)
    return above


@compiled
def _weigh_move(
    before: Floats, mover: int, probability: float, columns: Columns, after: Floats
) -> bool:
    """Return whether the move matters in any column."""
    matters = False
    for column in range(len(before)):
        after[column] = before[column] * (1 if columns.responders[column] == mover else probability)
        matters |= after[column] > 0
    return matters


@compiled
def _recalling(players: int, weights: Floats, columns: Columns) -> int:
    seats = 0
    for seat in range(players):
        seats |= _follows_policy(seat, weights, columns) << seat
    return seats


@compiled
def _merge_child(top: int, count: int, scratch: Scratch, children: Positions) -> int:
    """Add the game on top of the stack, whose key is `keys[count]`, and return its position."""
    child = first_index(scratch.slots, scratch.keys, count)
    if child == count:
        children.games[child] = scratch.stack[top]
    for column in range(len(scratch.weights)):
        earlier = 0 if child == count else children.weights[child, column]
        children.weights[child, column] = earlier + scratch.chances[top] * scratch.weights[column]
    return child


@kernel
def follow_moves(
    positions: Positions,
    moves: Moves,
    columns: Columns,
    sequels: Sequels,
    policy_recalls: bool,
    scratch: Scratch,
    children: Positions,
    links: Links,
) -> tuple[int, int, int]:
    """Return the numbers of children (or NO_ROOM), of links, and of engine states made."""
    stack, chances, weights = scratch.stack, scratch.chances, scratch.weights
    child_count = link_count = states = 0
    for index, row in enumerate(positions.rows):
        parent, actions = positions.games[row], moves.legal[index]
        mover = rules.actor(parent)
        for move in range(moves.starts[index], moves.starts[index + 1]):
            action, actions = first_of(actions), without_first(actions)
            probability = moves.probabilities[move]
            if not _weigh_move(positions.weights[row], mover, probability, columns, weights):
                continue
            recalling = _recalling(parent.players, weights, columns) if policy_recalls else 0
            stack[0], chances[0], top = parent, 1.0, 0
            if parent.phase == DECIDING:
                rules.play(stack[0], action)
            while top >= 0:
                states += 1
                if rules.round_is_over(stack[top]):
                    _add_result(stack[top], chances[top], columns, sequels, moves.values[move])
                    top -= 1
                elif stack[top].phase != DECIDING:
                    top = _deal_each_card(stack, chances, top)
                elif link_count == len(links.moves):
                    return NO_ROOM, link_count, states
                else:
                    scratch.keys[child_count] = memory_key(stack[top], REFEREE, recalling)
                    child = _merge_child(top, child_count, scratch, children)
                    links.moves[link_count], links.children[link_count] = move, child
                    links.chances[link_count] = chances[top]
                    child_count += child == child_count
                    link_count += 1
                    top -= 1
    return child_count, link_count, states
