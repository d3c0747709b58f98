"""Named players on fixed deals, played to their ends in chunks that any worker plays alike."""

import collections
import dataclasses
import itertools
import math
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, cast, overload

import numpy as np
from numpy.typing import NDArray

from onze.core import streams
from onze.core.errors import OnzeError, OnzeWarning
from onze.core.game_array import MAX_GAMES, GameArray
from onze.core.options import Options
from onze.core.policy import (
    CountsInvalidReplies,
    Deterministic,
    Policy,
    SolvesOnDemand,
    unwrapped,
    warnings_of,
)
from onze.core.record import Record
from onze.core.sampling import pick_actions
from onze.core.user_input import read_integer
from onze.core.words import printable
from onze.engine.chance import mix, uniform
from onze.engine.compiler.jit import in_place_kernel
from onze.engine.state import MAX_DRAWS, Floats, Ints, States
from onze.records.replaying import record_from_seed
from onze_agents.evaluation.style import StyleCounts, count_moves
from onze_agents.loading.specs import Spec
from onze_agents.policies.checks import (
    DRAWS,
    DependenceError,
    WorkerCheck,
    ask_by_name,
    probe,
)
from onze_agents.workers.execution import Execution

DEFAULT_GAMES = 10_000
_MAX_GAMES_AT_ONCE = 2048  # keeps a chunk's observations in the processor's cache
_ENDED = 255  # in place of an action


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


class Player(NamedTuple):
    name: str
    policy: Policy
    warnings: tuple[str, ...]  # each starts with the name
    check: WorkerCheck | None  # for a worker to call before it plays


def checked_player(name: str, policy: Policy, experiment: Experiment) -> Player:
    """Refuse a policy whose win rate would be wrong. A costly one is not called."""
    try:
        draws = DRAWS in probe(name, policy, experiment.options)
    except DependenceError as fault:
        raise OnzeError(f"{name} must answer from each row alone, but {fault}") from None
    texts, check = list(warnings_of(policy)), None
    if draws:
        texts.append(f"its figures depend on the workers and may not repeat, because {DRAWS}")
    if not experiment.execution.in_this_process:
        check = WorkerCheck(name, policy, experiment.options, draws)
    return Player(name, policy, tuple(named_warning(name, text) for text in texts), check)


def check_in_worker(players: Iterable[Player]) -> None:
    for player in players:
        if player.check:
            player.check()


def name_of(spec: Spec) -> str:
    """What was typed, or else the name of the function or of the object's class."""
    if isinstance(spec, str | os.PathLike):
        return printable(os.fspath(spec))
    return printable(str(getattr(spec, "__name__", type(spec).__name__)))


def named_warning(name: str, text: str) -> str:
    return f"{name}: {printable(text)}"


def player_warnings(player: Player, moves: int, invalid_replies: int) -> tuple[str, ...]:
    """All that a player's figures carry, once it has played."""
    if not invalid_replies:
        return player.warnings
    count = f"{invalid_replies:,} of its {moves:,} moves were random ones, after invalid replies"
    return (*player.warnings, named_warning(player.name, count))


def warn_about(players: Iterable[Player], stacklevel: int = 3) -> None:
    """Tell the caller of a public function before the work, in case it reads only a figure."""
    for player in players:
        for text in player.warnings:
            warnings.warn(text, OnzeWarning, stacklevel=stacklevel)


class Matchup(NamedTuple):
    players: Sequence[Player]
    seatings: Ints  # (seatings, seats): which player has each seat. A deal is played in each.
    sides: int = 1  # how many of the players, from the first on, get a result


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

    def record(self, options: Options) -> SavedGame:
        record = cast(SavedGame, record_from_seed(options, self.seed, self.actions))
        if self.invalid_replies:
            record["invalid_replies"] = list(self.invalid_replies)
        record["players"] = list(self.players)
        record["deal"] = self.deal
        return record


class SavedGames(Sequence[SavedGame]):
    """Each game becomes a record when it is read."""

    def __init__(self, options: Options, games: Sequence[PlayedGame]) -> None:
        self._options, self._games = options, games

    def __len__(self) -> int:
        return len(self._games)

    @overload
    def __getitem__(self, index: int) -> SavedGame: ...

    @overload
    def __getitem__(self, index: slice) -> "SavedGames": ...

    def __getitem__(self, index: int | slice) -> "SavedGame | SavedGames":
        if isinstance(index, slice):
            return SavedGames(self._options, self._games[index])
        return self._games[index].record(self._options)

    def __repr__(self) -> str:
        return f"<the records of {len(self):,} games>"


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
    _announce_solving(chunks, execution)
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
                policy = unwrapped(player.policy)
                if not execution.in_this_process and isinstance(policy, CountsInvalidReplies):
                    policy.invalid_replies += int(count)  # the workers counted in their copies
            yield outcome
    next(parts, None)  # joblib may take a job that is not read to its end for one that was stopped


def _announce_solving(chunks: Sequence[_Chunk], execution: Execution) -> None:
    """Let a policy that must first solve for hours say so."""
    policies: dict[str, Policy] = {}
    games: collections.Counter[str] = collections.Counter()
    for chunk in chunks:
        at_table = {player.name: unwrapped(player.policy) for player in chunk.matchup.players}
        policies |= at_table
        games.update(dict.fromkeys(at_table, chunk.games))
    for name, policy in policies.items():
        notice = policy.announce(games[name]) if isinstance(policy, SolvesOnDemand) else None
        if notice and execution.progress:
            print(f"{name}: {notice}", file=sys.stderr)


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
    check_in_worker(chunk.matchup.players)
    return _ChunkInPlay(chunk).play()


class _ChunkInPlay:
    """A game for each of the chunk's deals in each seating."""

    def __init__(self, chunk: _Chunk) -> None:
        self._experiment = experiment = chunk.experiment
        self._players, seatings, _ = chunk.matchup
        self._shape = len(chunk.deals), *seatings.shape
        self._seated = np.tile(seatings, (len(chunk.deals), 1))
        self._deals = np.repeat(np.arange(chunk.deals.start, chunk.deals.stop), len(seatings))
        policies = [unwrapped(player.policy) for player in self._players]
        self._games = GameArray(experiment.options, chunk.games, [p.observation for p in policies])

        stream = np.random.SeedSequence(experiment.seed, spawn_key=[streams.EVALUATION_DEALS])
        card_key, move_key = stream.generate_state(2, np.uint64)
        self._card_seeds, self._move_seeds = np.empty((2, chunk.games), np.uint64)
        _write_deal_seeds(card_key, self._deals, self._card_seeds)
        _write_deal_seeds(move_key, self._deals, self._move_seeds)

        self._counting = [p if isinstance(p, CountsInvalidReplies) else None for p in policies]
        self._moves, self._invalid_replies = np.zeros((2, len(policies)), np.int64)
        self._styles = [StyleCounts() for _ in policies] if experiment.keep_styles else []
        self._turns: list[bytes] = []  # each holds an action for every game, or _ENDED
        self._invalid_moves: dict[int, list[int]] = collections.defaultdict(list)

    def play(self) -> Outcome:
        """Play every game out. Stopping at the first to finish would favour short ones."""
        games, rows = self._games, self._games.all_rows
        games.start(rows, self._card_seeds)
        games.play_out(self._choose)
        winners = games.winners(rows)
        return Outcome(
            shares=(winners / winners.sum(axis=1, keepdims=True)).reshape(self._shape),
            returns=games.returns(rows).reshape(self._shape),
            moves=self._moves,
            invalid_replies=self._invalid_replies,
            styles=self._styles,
            games=list(map(self._game, rows.tolist())) if self._experiment.keep_records else [],
        )

    def _choose(self, rows: Ints) -> NDArray[np.int64]:
        movers = self._seated[rows, self._games.actors(rows)]
        uniforms = np.empty(len(rows), np.float64)
        _write_uniforms(self._games.games, rows, self._move_seeds, uniforms)
        actions = np.empty(len(rows), np.int64)
        for number in range(len(self._players)):
            own = np.flatnonzero(movers == number)
            if len(own):
                actions[own] = self._actions_of(number, rows[own], uniforms[own])
        if self._styles:
            count_moves(self._styles, self._games, rows, actions, self._seated[rows])
        turn = np.full(len(self._deals), _ENDED, np.uint8)
        turn[rows] = actions
        self._turns.append(turn.tobytes())
        return actions

    def _actions_of(self, number: int, rows: Ints, uniforms: Floats) -> Ints:
        games, player = self._games, self._players[number]
        probabilities = ask_by_name(
            player.name,
            unwrapped(player.policy),  # or a wrapper's own check would name the class
            *games.observe(player.policy.observation, rows, games.actors(rows)),
            record_of=lambda place: self._game(int(rows[place])).record(games.options),
        )
        self._moves[number] += len(rows)
        if (counting := self._counting[number]) is not None:
            for row in rows[counting.last_invalid].tolist():
                self._invalid_replies[number] += 1
                self._invalid_moves[row].append(len(self._turns) + 1)
        if isinstance(player.policy, Deterministic):
            return np.asarray(probabilities.argmax(axis=1))
        return pick_actions(probabilities, uniforms)

    def _game(self, row: int) -> PlayedGame:
        """As far as it has got."""
        return PlayedGame(
            deal=int(self._deals[row]),
            seed=int(self._card_seeds[row]),
            players=tuple(self._players[number].name for number in self._seated[row].tolist()),
            actions=bytes(turn[row] for turn in self._turns if turn[row] != _ENDED),
            invalid_replies=tuple(self._invalid_moves[row]),
        )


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
