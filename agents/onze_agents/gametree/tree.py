"""A round's tree under a policy, unfolded a bounded piece at a time."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.core.options import Options
from onze.core.policy import Policy
from onze.engine import kernels
from onze.engine.actions import NUM_ACTIONS
from onze.engine.sight import SPECTATOR
from onze.engine.state import STATE, Ints
from onze_agents.gametree import expansion
from onze_agents.gametree.answers import Answers
from onze_agents.gametree.expansion import (
    Columns,
    Links,
    Moves,
    Positions,
    Scratch,
    Sequels,
)
from onze_agents.gametree.keys import (
    empty_slots,
    first_with_same_key,
    memory_keys,
)
from onze_agents.gametree.parts import Part, parts_by_aside, round_parts  # noqa: F401

NOBODY = -9  # as a responder
PIECE_SIZE = 4096  # positions: enough to hide Python's cost, few enough for the processor's cache
NO_SEQUELS = Sequels(np.zeros(0, np.int64), np.zeros((0, 0)))


class Layer(NamedTuple):
    """Positions with their moves, and the positions one decision later."""

    movers: Ints
    leaders: Ints  # the first position that looks the same to a mover who forgets order
    moves: Moves
    links: Links
    children: Positions
    states: int  # engine states made; without merging, these are the tree's histories


def keys_for(viewer: int, positions: Positions, in_order: bool = False) -> NDArray[np.uint64]:
    viewers = np.full(len(positions.rows), viewer)
    return memory_keys(positions.games, positions.rows, viewers, in_order)


def pieces(positions: Positions) -> list[Positions]:
    """Split by what everyone has seen, which never parts an information state."""
    count = math.ceil(len(positions.rows) / PIECE_SIZE)
    if count <= 1:
        return [positions] * count
    piece = (keys_for(SPECTATOR, positions) % np.uint64(count)).astype(np.uint16)
    rows = positions.rows[np.argsort(piece, kind="stable")]
    ends = np.cumsum(np.bincount(piece))
    return [positions._replace(rows=some) for some in np.split(rows, ends) if len(some)]


class Tree:
    """With no policy, every legal action is equally likely. At first each seat has a column."""

    def __init__(
        self, options: Options, policy: Policy | None, sequels: Sequels = NO_SEQUELS
    ) -> None:
        seats = np.arange(options.num_players)
        self.options = options
        self.policy_recalls = policy is not None and policy.observation == "history"
        self.columns = Columns(seats, seats)
        self._answers = None if policy is None else Answers(policy, options)
        self._sequels = sequels
        self._links_per_move: dict[int, float] = defaultdict(lambda: 1 / 16)  # by draws so far

    def roots(self, asides: Sequence[Sequence[int]], scores: Sequence[int] = ()) -> Positions:
        """Rounds that seat 0 starts, before the deal. Each has one move."""
        games = self.options.new_games(len(asides))
        games["scores"][:, : len(scores)] = scores
        for row, aside in enumerate(asides):
            for card in aside:
                kernels.deal(games[row:], card)
        weights = np.ones((len(games), len(self.columns.payees)))
        return Positions(games, np.arange(len(games)), weights)

    def expand(self, positions: Positions) -> Layer:
        movers, legal, starts, with_say = expansion.list_moves(positions, self.columns)
        keys = memory_keys(positions.games, positions.rows, movers, False)
        answer_rows = np.full(len(movers), expansion.NOT_ASKED)
        table = np.zeros((0, NUM_ACTIONS), np.float32)
        if self._answers is not None and len(with_say):
            rows, seats = positions.rows[with_say], movers[with_say]
            seen = keys[with_say]
            if self.policy_recalls:
                seen = memory_keys(positions.games, rows, seats, True)
            firsts = first_with_same_key(seen)
            asked = np.flatnonzero(firsts == np.arange(len(firsts)))
            answer_rows[with_say[asked]] = self._answers.find(
                positions.games, rows[asked], seats[asked], legal[with_say[asked]]
            )
            answer_rows[with_say] = answer_rows[with_say[firsts]]
            table = self._answers.table
        probabilities = expansion.move_probabilities(legal, starts, answer_rows, table)
        values = np.empty((len(probabilities), len(self.columns.payees)))
        moves = Moves(legal, starts, probabilities, values)
        return Layer(movers, first_with_same_key(keys), moves, *self._follow(positions, moves))

    def _follow(self, positions: Positions, moves: Moves) -> tuple[Links, Positions, int]:
        """The number of links is not known beforehand, so guess it, and try again if need be."""
        stage = int(positions.games["draw_count"][positions.rows].min())
        width = len(self.columns.payees)
        while True:
            room = math.ceil(len(moves.values) * self._links_per_move[stage])
            links = Links(np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room))
            games, weights = np.empty(room, STATE), np.empty((room, width))
            scratch = Scratch(
                np.empty(expansion.STACK_SIZE, STATE),
                np.empty(expansion.STACK_SIZE),
                np.empty(width),
                empty_slots(room),
                np.empty(room, np.uint64),
            )
            moves.values[:] = 0
            child_count, link_count, states = expansion.follow_moves(
                positions,
                moves,
                self.columns,
                self._sequels,
                self.policy_recalls,
                scratch,
                Positions(games, np.arange(0), weights),
                links,
            )
            if child_count != expansion.NO_ROOM:
                children = Positions(games, np.arange(child_count), weights[:child_count])
                return Links._make(part[:link_count] for part in links), children, states
            self._links_per_move[stage] *= 2
