"""Playing fixed deals to their ends, in chunks that any worker plays alike."""

import collections
import dataclasses
import itertools
import math
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.core import streams
from onze.core.game_array import MAX_GAMES, GameArray
from onze.core.options import Options
from onze.core.policy import Policy
from onze.core.record import Record
from onze.core.user_input import read_integer
from onze.engine.chance import mix, uniform
from onze.engine.compiler.jit import in_place_kernel
from onze.engine.state import MAX_DRAWS, Floats, Ints, States
from onze_agents.evaluation.players import Player, unwrapped
from onze_agents.evaluation.style import StyleCounts, count_moves
from onze_agents.workers.execution import Execution

_MAX_GAMES_AT_ONCE = 2048  # keeps a chunk's observations in the processor's cache


@dataclasses.dataclass
class Experiment:
    """What all the matchups of one evaluation share, the deals included."""

    options: Options
    games: int  # for each matchup
    seed: int
    execution: Execution = dataclasses.field(default_factory=Execution)
    keep_records: bool = False
    keep_styles: bool = False

    def __post_init__(self) -> None:
        self.games = read_integer(self.games, "games", 1, MAX_GAMES)
        self.seed = read_integer(self.seed, "seed", 0)


class Matchup(NamedTuple):
    players: Sequence[Player]
    seatings: Ints  # (seatings, seats): which player has each seat. A deal is played in each.


class SavedGame(Record, total=False):
    """The record of a game of an evaluation. Its "players" names the policy in each seat.

    Attributes:
        deal: The number of its deal. The games of one deal share their cards.
        invalid_replies: The moves, counted from 1, that were made at random after invalid replies.
    """

    deal: int
    invalid_replies: list[int]


class PlayedGame(NamedTuple):
    """All that its `SavedGame` follows from, in a fraction of the memory."""

    deal: int
    seed: int  # of its cards
    players: tuple[str, ...]
    actions: bytes
    invalid_replies: tuple[int, ...]


class Outcome(NamedTuple):
    shares: Floats  # of the win: (deals, seatings, seats)
    returns: Floats  # the same shape
    moves: Ints  # how many each player made
    invalid_replies: Ints  # how many of those were made at random, for want of a valid reply
    styles: list[StyleCounts]  # for each player, if kept
    games: list[PlayedGame]  # deal by deal, then seating by seating, if kept


class _Chunk(NamedTuple):
    experiment: Experiment
    matchup: Matchup
    deals: range

    @property
    def games(self) -> int:
        return len(self.deals) * len(self.matchup.seatings)


def rotations(lineup: Sequence[int]) -> Ints:
    """Seatings that move a table round one seat at a time: the k-th has its head in seat k."""
    return np.array([np.roll(lineup, shift) for shift in range(len(lineup))])


def play_matchups(experiment: Experiment, matchups: Sequence[Matchup]) -> Iterator[Outcome]:
    """Yield each matchup's outcome. All the matchups share the workers."""
    execution = experiment.execution
    plans = [_chunks(experiment, matchup) for matchup in matchups]
    chunks = list(itertools.chain(*plans))
    _announce(chunks, execution)
    # Workers count in copies of a policy, so the caller's own counter is brought up to date here.
    counters = {
        id(unwrapped(player.policy)): _invalid_replies(player.policy)
        for matchup in matchups
        for player in matchup.players
    }
    parts = execution.map(_play_chunk, chunks)
    total = sum(chunk.games for chunk in chunks)
    with execution.progress_bar("playing", total, " games", unit_scale=True, leave=False) as bar:
        for matchup, plan in zip(matchups, plans, strict=True):
            played = []
            for chunk in plan:
                played.append(next(parts))
                bar.update(chunk.games)
            outcome = _joined(played)
            for player, count in zip(matchup.players, outcome.invalid_replies, strict=True):
                if count:
                    policy = unwrapped(player.policy)
                    counters[id(policy)] += int(count)
                    policy.invalid_replies = counters[id(policy)]  # type: ignore[attr-defined]
            yield outcome
    next(parts, None)  # joblib may take a job that is not read to its end for one that was stopped


def _announce(chunks: Sequence[_Chunk], execution: Execution) -> None:
    """Let a policy that must first solve for hours say so, or refuse."""
    players: dict[str, Player] = {}
    games: collections.Counter[str] = collections.Counter()
    for chunk in chunks:
        at_table = {player.name: player for player in chunk.matchup.players}
        players |= at_table
        games.update(dict.fromkeys(at_table, chunk.games))
    for name, player in players.items():
        announce = getattr(unwrapped(player.policy), "announce", None)
        notice = announce(games[name]) if callable(announce) else None
        if notice and execution.progress:
            print(f"{name}: {notice}", file=sys.stderr)


def _invalid_replies(policy: Policy) -> int:
    return int(getattr(unwrapped(policy), "invalid_replies", 0))


def _chunks(experiment: Experiment, matchup: Matchup) -> list[_Chunk]:
    """Large chunks suit fast policies. Many chunks suit slow ones, and many workers."""
    seatings = len(matchup.seatings)
    deals = range(math.ceil(experiment.games / seatings))
    size = math.ceil(min(5 * math.isqrt(experiment.games), _MAX_GAMES_AT_ONCE) / seatings)
    return [_Chunk(experiment, matchup, deals[first : first + size]) for first in deals[::size]]


def _joined(parts: Sequence[Outcome]) -> Outcome:
    styles_by_player = zip(*(part.styles for part in parts), strict=True)
    return Outcome(
        shares=np.concatenate([part.shares for part in parts]),
        returns=np.concatenate([part.returns for part in parts]),
        moves=np.sum([part.moves for part in parts], axis=0),
        invalid_replies=np.sum([part.invalid_replies for part in parts], axis=0),
        styles=[sum(styles, StyleCounts()) for styles in styles_by_player],
        games=[game for part in parts for game in part.games],
    )


def _play_chunk(chunk: _Chunk) -> Outcome:
    for player in chunk.matchup.players:
        player.check_unchanged()
    return _ChunkInPlay(chunk).play()


class _ChunkInPlay:
    """A game for each of the chunk's deals in each seating."""

    def __init__(self, chunk: _Chunk) -> None:
        self._chunk = chunk
        self._experiment = experiment = chunk.experiment
        self._policies = [player.policy for player in chunk.matchup.players]
        seatings = chunk.matchup.seatings
        self._shape = len(chunk.deals), *seatings.shape
        self._seated = np.tile(seatings, (len(chunk.deals), 1))
        kinds = [policy.observation for policy in self._policies]
        self._games = GameArray(experiment.options, chunk.games, kinds)

        stream = np.random.SeedSequence(experiment.seed, spawn_key=[streams.EVALUATION_DEALS])
        card_key, move_key = stream.generate_state(2, np.uint64)
        deals = np.repeat(np.arange(chunk.deals.start, chunk.deals.stop), len(seatings))
        self._card_seeds, self._move_seeds = np.empty((2, len(deals)), np.uint64)
        _write_deal_seeds(card_key, deals, self._card_seeds)
        _write_deal_seeds(move_key, deals, self._move_seeds)

        self._moves = np.zeros(len(self._policies), np.int64)
        self._invalid_replies = np.zeros(len(self._policies), np.int64)
        self._styles = [StyleCounts() for _ in self._policies] if experiment.keep_styles else []
        self._actions: dict[int, list[int]] = collections.defaultdict(list)
        self._invalid_moves: dict[int, list[int]] = collections.defaultdict(list)

    def play(self) -> Outcome:
        """Play every game out. Stopping at the first to finish would favour short ones."""
        games = self._games
        rows = games.all_rows
        games.start(rows, self._card_seeds)
        while len(rows):
            actions = self._choose(rows)
            if self._experiment.keep_styles:
                count_moves(self._styles, games, rows, actions, self._seated[rows])
            if self._experiment.keep_records:
                for row, action in zip(rows.tolist(), actions.tolist(), strict=True):
                    self._actions[row].append(action)
            _, ended = games.play(rows, actions)
            rows = rows[~ended]

        winners = games.winners(games.all_rows)
        return Outcome(
            shares=(winners / winners.sum(axis=1, keepdims=True)).reshape(self._shape),
            returns=games.returns(games.all_rows).reshape(self._shape),
            moves=self._moves,
            invalid_replies=self._invalid_replies,
            styles=self._styles,
            games=self._played_games() if self._experiment.keep_records else [],
        )

    def _choose(self, rows: Ints) -> NDArray[np.int64]:
        movers = self._seated[rows, self._games.actors(rows)]
        uniforms = np.empty(len(rows), np.float64)
        _write_uniforms(self._games.games, rows, self._move_seeds, uniforms)
        actions = np.empty(len(rows), np.int64)
        for number, policy in enumerate(self._policies):
            own = np.flatnonzero(movers == number)
            if len(own) == 0:
                continue
            before = _invalid_replies(policy)
            actions[own] = self._games.choose(policy, rows[own], uniforms[own])
            self._moves[number] += len(own)
            if invalid := _invalid_replies(policy) - before:
                self._invalid_replies[number] += invalid
                self._mark_invalid_moves(policy, rows[own])
        return actions

    def _mark_invalid_moves(self, policy: Policy, rows: Ints) -> None:
        """So that a review of the record does not grade them as the policy's choices."""
        flags = getattr(unwrapped(policy), "last_invalid", None)
        if flags is not None:
            for row in rows[flags].tolist():
                self._invalid_moves[row].append(len(self._actions[row]) + 1)

    def _played_games(self) -> list[PlayedGame]:
        players, seatings = self._chunk.matchup
        tables = [tuple(players[number].name for number in seating) for seating in seatings]
        return [
            PlayedGame(
                deal=deal,
                seed=int(self._card_seeds[row]),
                players=names,
                actions=bytes(self._actions[row]),
                invalid_replies=tuple(self._invalid_moves[row]),
            )
            for row, (deal, names) in enumerate(itertools.product(self._chunk.deals, tables))
        ]


@in_place_kernel
def _write_deal_seeds(key: np.uint64, deals: Ints, seeds: NDArray[np.uint64]) -> None:
    for index, deal in enumerate(deals):
        seeds[index] = mix(key, deal)


@in_place_kernel
def _write_uniforms(games: States, rows: Ints, seeds: NDArray[np.uint64], uniforms: Floats) -> None:
    """A number for each decision. Like the cards, it is the same in every seating of a deal."""
    for index, row in enumerate(rows):
        decision = games[row].round * MAX_DRAWS + games[row].draw_count
        uniforms[index] = uniform(mix(seeds[row], decision))
