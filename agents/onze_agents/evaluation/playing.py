"""Playing fixed deals to their ends, in chunks that any worker plays alike."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from onze.core.errors import whole_number
from onze.core.game_array import MAX_GAMES, GameArray
from onze.core.options import Options
from onze.core.policy import Policy, ask, pick_actions
from onze.engine.chance import mix, uniform
from onze.engine.jit import kernel
from onze.engine.state import MAX_DRAWS, Floats, Ints, States
from onze_agents.evaluation.style import Style
from onze_agents.workers.chunks import run_chunks

_MAX_GAMES_AT_ONCE = 2048  # keeps a chunk's observations in the processor's cache
_STREAM = 1  # apart from the deals that an environment gives a learner under the same seed


@dataclasses.dataclass(frozen=True)
class Experiment:
    """What all the matchups of one evaluation share, the deals included."""

    options: Options
    games: int  # for each matchup
    seed: int
    workers: int = 1
    ray: str | None = None
    progress: bool = False
    keep_records: bool = False
    keep_styles: bool = False

    def __post_init__(self) -> None:
        whole_number(self.games, "games", 1, MAX_GAMES)
        whole_number(self.seed, "seed", 0)


class Matchup(NamedTuple):
    policies: Sequence[Policy]
    seatings: Ints  # (seatings, players): which policy has each seat. A deal is played in each.


class Outcome(NamedTuple):
    shares: Floats  # of the win: (deals, seatings, players)
    returns: Floats  # the same shape
    styles: list[Style]  # for each policy, if kept
    records: list[dict[str, Any]]  # deal by deal, then seating by seating, if kept


class _Chunk(NamedTuple):
    experiment: Experiment
    matchup: Matchup
    deals: range


def rotations(lineup: Sequence[int]) -> Ints:
    """Seatings that move a table round one seat at a time: the k-th has its head in seat k."""
    return np.array([np.roll(lineup, shift) for shift in range(len(lineup))])


def play_matchups(experiment: Experiment, matchups: Sequence[Matchup]) -> Iterator[Outcome]:
    plans = [_chunks(experiment, matchup) for matchup in matchups]
    chunks = list(itertools.chain(*plans))
    outcomes = run_chunks(_play_chunk, chunks, experiment.workers, experiment.ray)
    total = sum(len(chunk.deals) * len(chunk.matchup.seatings) for chunk in chunks)
    quiet = not experiment.progress
    with tqdm(
        total=total, unit=" games", unit_scale=True, delay=2, leave=False, disable=quiet
    ) as bar:
        for plan in plans:
            parts = []
            for part in itertools.islice(outcomes, len(plan)):
                parts.append(part)
                bar.update(part.shares[..., 0].size)
            yield _joined(parts)


def _chunks(experiment: Experiment, matchup: Matchup) -> list[_Chunk]:
    """Large chunks suit fast policies. Many chunks suit slow ones, and many workers."""
    seatings = len(matchup.seatings)
    deals = range(math.ceil(experiment.games / seatings))
    size = math.ceil(min(5 * math.isqrt(experiment.games), _MAX_GAMES_AT_ONCE) / seatings)
    return [_Chunk(experiment, matchup, deals[first : first + size]) for first in deals[::size]]


def _joined(parts: Sequence[Outcome]) -> Outcome:
    shares, returns, styles, records = zip(*parts, strict=True)
    return Outcome(
        np.concatenate(shares),
        np.concatenate(returns),
        [sum(counts, Style()) for counts in zip(*styles, strict=True)],
        list(itertools.chain(*records)),
    )


def _play_chunk(chunk: _Chunk) -> Outcome:
    """Play every game of the chunk out. Stopping at the first to finish would favour short ones."""
    experiment, (policies, seatings), deals = chunk
    keys = np.random.SeedSequence(experiment.seed, spawn_key=[_STREAM]).generate_state(2, np.uint64)
    deal_of_game = np.repeat(np.arange(deals.start, deals.stop), len(seatings))
    card_seeds, dice_seeds = (_deal_seeds(key, deal_of_game) for key in keys)
    seated = np.tile(seatings, (len(deals), 1))
    game_array = GameArray(experiment.options, len(seated))
    styles = [Style() for _ in policies if experiment.keep_styles]
    moves: list[list[int]] = [[] for _ in seated if experiment.keep_records]

    rows = game_array.all_rows
    game_array.start(rows, card_seeds)
    while len(rows):
        actions = _choose(game_array, rows, policies, seated, dice_seeds)
        if styles:
            Style.watch(styles, game_array, rows, actions, seated[rows])
        if moves:
            for row, action in zip(rows.tolist(), actions.tolist(), strict=True):
                moves[row].append(action)
        rows = rows[~game_array.play(rows, actions)[1]]

    winners = game_array.winners(game_array.all_rows)
    shape = len(deals), *seatings.shape
    return Outcome(
        (winners / winners.sum(axis=1, keepdims=True)).reshape(shape),
        game_array.returns(game_array.all_rows).reshape(shape),
        styles,
        _records(experiment.options, card_seeds, moves) if moves else [],
    )


def _choose(
    game_array: GameArray,
    rows: Ints,
    policies: Sequence[Policy],
    seated: Ints,
    seeds: NDArray[np.uint64],
) -> NDArray[np.int64]:
    seats = game_array.actors(rows)
    movers = seated[rows, seats]
    dice = _roll_dice(game_array.games, rows, seeds)
    actions = np.empty(len(rows), np.int64)
    for number, policy in enumerate(policies):
        if len(own := (movers == number).nonzero()[0]):
            observations, masks = game_array.observe(policy.observation, rows[own], seats[own])
            actions[own] = pick_actions(ask(policy, observations, masks), dice[own])
    return actions


def _records(
    options: Options, seeds: NDArray[np.uint64], moves: list[list[int]]
) -> list[dict[str, Any]]:
    from onze.core.record import record_from_seed

    return [record_from_seed(options, *game) for game in zip(seeds.tolist(), moves, strict=True)]


@kernel
def _deal_seeds(key: np.uint64, deals: Ints) -> NDArray[np.uint64]:
    seeds = np.empty(len(deals), np.uint64)
    for index, deal in enumerate(deals):
        seeds[index] = mix(key, deal)
    return seeds


@kernel
def _roll_dice(games: States, rows: Ints, seeds: NDArray[np.uint64]) -> Floats:
    """A number for each decision. Like the cards, it is the same in every seating of a deal."""
    dice = np.empty(len(rows), np.float64)
    for index, row in enumerate(rows):
        decision = games[row].round * MAX_DRAWS + games[row].draw_count
        dice[index] = uniform(mix(seeds[row], decision))
    return dice
