"""All the positions of one part of a round, and the moves between them, as flat arrays.

Histories that differ only in the order of a seat's own cards are one position, and a position with
a single move is passed over. Chance counts as one more seat, whose information state is the deck.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.options import Options
from onze.engine import kernels, rules
from onze.engine.actions import count_of, first_of, nth_of, without_first
from onze.engine.chance import mix, uniform
from onze.engine.compiler.intrinsics import read_values
from onze.engine.compiler.jit import compiled, compiled_apart, kernel
from onze.engine.counts import from_copies
from onze.engine.history import write_history
from onze.engine.sight import REFEREE
from onze.engine.state import (
    CHANCE,
    DECIDING,
    MAX_DRAWS,
    MAX_PLAYERS,
    NO_CARD,
    OVER,
    REWARD_UNIT,
    VALUES,
    Floats,
    Ints,
    State,
    States,
)
from onze_agents.best_response.keys import empty_slots, first_index, memory_key
from onze_agents.policies.table import key_factors, row_keys

# The first positions stand for the ways to end: one for each winning card and set of winners.
ENDINGS = (VALUES + 1) << MAX_PLAYERS
ROOT = ENDINGS
MOST_MOVES = 50_000_000  # each takes up to 75 bytes while its part is solved
_DEEPEST = 3 * MAX_DRAWS + MAX_PLAYERS + 2  # a draw, an action and a redraw each
_PROBES = 20_000


class Graph(NamedTuple):
    """A slot is a move of an information state. Those of one state are in ascending order."""

    order: Ints  # the positions, each after all that follow from it
    states: Ints  # by position: the mover's information state
    first_moves: Ints  # by position
    children: Ints  # by move: the position that it leads to
    payoffs: Floats  # by ending and seat
    seats: Ints  # by information state
    keys: NDArray[np.uint64]  # by information state, as in a `ProbabilityTable`
    starts: Ints  # each information state's first slot, and then the number of slots
    odds: Floats  # by slot: chance's, and even ones for a seat


def build_graph(options: Options, aside: tuple[int, ...]) -> Graph:
    """The graph for these cards aside, or with none for a round that has them face down."""
    room = 2 * estimated_moves(options, aside)
    while True:
        room = min(room, MOST_MOVES)
        if graph := _graph_within(options, aside, room):
            return graph
        if room == MOST_MOVES:
            raise too_large(options)
        room *= 2


@functools.lru_cache(maxsize=128)
def estimated_moves(options: Options, aside: tuple[int, ...]) -> int:
    """The size of a graph without building it, roughly."""
    return int(_probe(_start(options, aside, 2)))


def too_large(options: Options) -> OnzeError:
    return OnzeError(
        "this round is too large to solve in 4 GB of memory; use a smaller deck, such as that of "
        f"the variant 'small-{options.num_players}'"
    )


def _start(options: Options, aside: tuple[int, ...], count: int) -> States:
    """Games of which the first has these cards aside."""
    games = options.new_games(count)
    for card in aside:
        kernels.deal(games, card)
    return games


def _graph_within(options: Options, aside: tuple[int, ...], moves: int) -> Graph | None:
    positions = ENDINGS + moves // 2
    states = 1 + positions // 2
    graph = Graph(
        order=np.empty(positions, np.int32),
        states=np.empty(positions, np.int32),
        first_moves=np.empty(positions, np.int32),
        children=np.empty(moves, np.int32),
        payoffs=np.zeros((ENDINGS, options.num_players)),
        seats=np.empty(states, np.int8),
        keys=np.empty(states, np.uint64),
        starts=np.zeros(states + 1, np.int64),
        odds=np.empty(moves),
    )
    tables = empty_slots(positions // 2), np.empty(positions, np.uint64), empty_slots(states // 2)
    path = _start(options, aside, _DEEPEST)
    positions, moves, states = _explore(path, key_factors(options), graph, *tables)
    if positions == 0:
        return None
    return Graph(
        graph.order[: positions - ENDINGS],
        graph.states[:positions],
        graph.first_moves[:positions],
        graph.children[:moves],
        graph.payoffs,
        graph.seats[:states],
        graph.keys[:states],
        graph.starts[: states + 1],
        graph.odds[: graph.starts[states]],
    )


@compiled
def _moves(game: State) -> int:
    """As a set of bits: the cards that can be drawn, or the legal actions. None at the end."""
    return read_values(game.deck) if rules.actor(game) == CHANCE else rules.legal_actions(game)


@compiled_apart
def _make_move(game: State, move: int) -> None:
    """And all the forced ones after it."""
    while True:
        if game.phase == DECIDING:
            rules.play(game, move)
        else:
            rules.deal(game, move)
        moves = _moves(game)
        if count_of(moves) != 1:
            return
        move = first_of(moves)


@kernel
def _probe(games: States) -> float:
    """Knuth's estimate: a random path stands for all that it passes by."""
    total, key = 0.0, np.uint64(0)
    for _ in range(_PROBES):
        games[1] = games[0]
        game, width = games[1], 1.0
        while rules.actor(game) != OVER:
            moves = _moves(game)
            width *= count_of(moves)
            total += width
            key = mix(key, 0)
            _make_move(game, nth_of(moves, int(uniform(key) * count_of(moves))))
            has_two_values = game.drawn != NO_CARD and game.drawn != game.hand[game.mover]
            if has_two_values and game.shown_to[game.mover] == 0:
                width /= 2  # the two cards could have come in the other order
    return total / _PROBES


@compiled
def _ending(game: State, payoffs: Floats) -> int:
    winners, highest = 0, 0
    for seat in rules.seats(game):
        winners |= game.round_winners[seat] << seat
        highest = max(highest, game.hand[seat])
    ending = highest << MAX_PLAYERS | winners
    for seat in rules.seats(game):
        payoffs[ending, seat] = game.returns[seat] / REWARD_UNIT
    return ending


@compiled
def _add_state(game: State, graph: Graph, state: int) -> None:
    moves, start = _moves(game), graph.starts[state]
    count = count_of(moves)
    graph.seats[state], graph.starts[state + 1] = rules.actor(game), start + count
    for place in range(count):
        if game.phase == DECIDING:
            graph.odds[start + place] = 1 / count
        else:
            graph.odds[start + place] = game.deck[nth_of(moves, place)] / game.deck_size


@kernel
def _explore(
    path: States,
    factors: NDArray[np.uint64],
    graph: Graph,
    known_positions: Ints,
    position_keys: NDArray[np.uint64],
    known_states: Ints,
) -> tuple[int, int, int]:
    """Go depth first from `path[0]`. Count positions, moves and states; zeros if room runs out."""
    observation = np.empty((1, len(factors)), np.float32)
    on_path, untried, next_move = np.zeros((3, len(path)), np.int64)
    positions, moves, states, finished, depth = ENDINGS, 0, 0, 0, 0
    while True:
        game = path[depth]
        if rules.actor(game) == OVER:
            position = _ending(game, graph.payoffs)
        else:
            position_keys[positions] = memory_key(game, REFEREE, 0)
            position = first_index(known_positions, position_keys, positions)
        if depth > 0:
            graph.children[next_move[depth - 1]] = position
            next_move[depth - 1] += 1

        if position == positions:
            on_path[depth], untried[depth], next_move[depth] = position, _moves(game), moves
            graph.first_moves[position] = moves
            positions, moves = positions + 1, moves + count_of(untried[depth])
            if (
                positions == len(graph.states)
                or moves > len(graph.children)
                or states == len(graph.seats)
            ):
                return 0, 0, 0
            if game.phase == DECIDING:
                write_history(game, game.mover, observation[0])
                graph.keys[states] = row_keys(observation, factors)[0]
            else:
                graph.keys[states] = mix(0, from_copies(game.deck))
            graph.states[position] = first_index(known_states, graph.keys, states)
            if graph.states[position] == states:
                _add_state(game, graph, states)
                states += 1
        else:
            depth -= 1

        while untried[depth] == 0:
            graph.order[finished] = on_path[depth]
            if depth == 0:
                return positions, moves, states
            finished, depth = finished + 1, depth - 1
        path[depth + 1] = path[depth]
        _make_move(path[depth + 1], first_of(untried[depth]))
        untried[depth] = without_first(untried[depth])
        depth += 1
