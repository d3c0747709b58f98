"""One policy against others: seats rotate over the same deals, and the deal is the unit."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Unpack, cast

import numpy as np

from onze.core.errors import OnzeError
from onze.core.options import GameOptions, Options
from onze.core.user_input import is_list
from onze.engine.state import VALUES, Floats, Ints
from onze_agents.evaluation.games import (
    Experiment,
    Matchup,
    Outcome,
    checked_player,
    name_of,
    play_matchups,
    player_warnings,
    rotations,
    warn_about,
)
from onze_agents.evaluation.intervals import Interval, mean_interval
from onze_agents.loading.load import resolve
from onze_agents.loading.specs import Spec
from onze_agents.workers.execution import Execution


@dataclasses.dataclass(frozen=True)
class Score:
    """How well a policy did in some games.

    Attributes:
        games: How many games were played.
        win_rate: The share of them that it won, from 0 to 1. A shared win counts as its share.
        interval: The low and the high end of the win rate's 95% interval.
        mean_return: Its mean return, which is the sum of its rewards in a game.
        return_interval: The low and the high end of the mean return's 95% interval.
    """

    games: int
    win_rate: float
    interval: Interval
    mean_return: float
    return_interval: Interval


@dataclasses.dataclass(frozen=True)
class Result(Score):
    """What `evaluate` returns: a `Score` over all the games, and what lies behind it.

    Its `games`, `win_rate`, `interval`, `mean_return` and `return_interval` are as in `Score`.

    Attributes:
        by_seat: A `Score` for the games in each seat. Seat 0 moves first.
        by_deal: The win rate on each deal. One seed gives any policies the same deals, so the
            difference of two such arrays is a paired comparison.
        warnings: Notes on how to read these figures. Each starts with the name of the policy or
            the opponent that it is about.
        invalid_replies: How many of the policy's moves were made at random, because a language
            model gave no valid reply.
    """

    by_seat: tuple[Score, ...] = dataclasses.field(repr=False)
    by_deal: Floats = dataclasses.field(repr=False, compare=False)
    warnings: tuple[str, ...] = ()
    invalid_replies: int = 0


def evaluate(
    policy: Spec,
    opponent: Spec | Sequence[Spec],
    games: int = 10_000,
    seed: int = 0,
    workers: int = 1,
    ray: str | None = None,
    progress: bool = True,
    **options: Unpack[GameOptions],
) -> Result:
    """Measure how often a policy wins. It plays each deal once in each seat.

    Args:
        policy: A Policy, or anything that `load` takes, such as a name, a checkpoint or a run.
        opponent: The same, to fill all the other seats. A list gives each of those seats its own,
            in playing order after `policy`.
        games: How many games to play. This is rounded up to whole deals.
        seed: Chooses the deals. No environment deals these, whatever its seed.
        workers: How many local processes play. The result does not depend on it.
        ray: The address of a Ray cluster to play on instead, as "HOST:PORT" or "auto".
        progress: Whether a job of more than two seconds shows a progress bar.
        **options: The game's options. Those that you leave out come from the checkpoints.

    Raises:
        OnzeError: If an argument is bad, a policy cannot be loaded or was made for another game,
            or a policy's answer depends on more than its row, other than by drawing its own move.
            Also if a policy raises or answers with no distribution over the legal actions: the
            error then has that position as its attribute `record`.

    Example:
        >>> from onze_agents import evaluate
        >>> result = evaluate("counter", "random", games=1000)
        >>> low, high = result.interval
        >>> result.games, 0.5 < low < result.win_rate < high
        (1000, True)
    """
    execution = Execution(workers, ray, progress)
    one_each = is_list(opponent)
    specs = [policy, *cast(Sequence[Spec], opponent if one_each else [opponent])]
    policies, game = resolve(specs, options)
    others = game.num_players - 1
    if one_each and len(specs) != game.num_players:
        raise OnzeError(f"give one opponent or a list of {others}, not of {len(specs) - 1}")
    experiment = Experiment(game, games, seed, execution)
    players = [
        checked_player(name_of(spec), loaded, experiment)
        for spec, loaded in zip(specs, policies, strict=True)
    ]
    warn_about(players)
    seatings = rotations(range(game.num_players) if one_each else [0] + [1] * others)
    [outcome] = play_matchups(experiment, [Matchup(players, seatings)])

    notes = itertools.chain(*map(player_warnings, players, outcome.moves, outcome.invalid_replies))
    result = result_of(outcome, seatings, 0, game)
    return dataclasses.replace(result, warnings=tuple(dict.fromkeys(notes)))


def result_of(outcome: Outcome, seatings: Ints, player: int, options: Options) -> Result:
    """One player's result, without warnings. It must have one seat in every seating."""
    every_seating, seats = (seatings == player).nonzero()
    shares = outcome.shares[:, every_seating, seats]
    returns = outcome.returns[:, every_seating, seats]
    by_seat = tuple(
        _score(shares[:, seats == seat], returns[:, seats == seat], options)
        for seat in range(options.num_players)
    )
    return Result(
        **vars(_score(shares, returns, options)),
        by_seat=by_seat,
        by_deal=shares.mean(axis=1),
        invalid_replies=int(outcome.invalid_replies[player]),
    )


def _score(shares: Floats, returns: Floats, options: Options) -> Score:
    """Games on one deal are not independent, so each deal counts once, with its mean."""
    return Score(
        games=shares.size,
        win_rate=float(np.mean(shares)),
        interval=mean_interval(shares.mean(axis=1)),
        mean_return=float(np.mean(returns)),
        return_interval=mean_interval(returns.mean(axis=1), *return_bounds(options)),
    )


def return_bounds(options: Options) -> Interval:
    """No episode's return lies outside these."""
    if options.reward == "points" and options.episode == "match":
        most = (options.target_score - 1 + VALUES) / VALUES  # the highest score, in rewards
        return -most, most
    return -1 / (options.num_players - 1), 1.0
