"""The result of sampled games: seats rotate over the same deals, and the deal is the unit."""

import dataclasses
import itertools
from typing import Literal, TypeAlias

import numpy as np

from onze.core.options import Options
from onze.core.policy import Policy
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
)
from onze_agents.evaluation.intervals import Interval, mean_interval

ScoreKind: TypeAlias = Literal["sampled", "exact", "bounded"]


@dataclasses.dataclass(frozen=True)
class Score:
    """How well a policy did in some games.

    Attributes:
        games: How many games were played; 0 unless they were sampled.
        win_rate: The share of them that it won, from 0 to 1. A shared win counts as its share.
        interval: The low and the high end of the win rate's 95% interval.
        mean_return: Its mean return, which is the sum of its rewards in a game.
        return_interval: The low and the high end of the mean return's 95% interval.
        kind: "sampled", or with `exact=True` either "exact" or, if the rarest lines were left out,
            "bounded". The intervals of those two are proven bounds, whose ends are equal if exact.
    """

    games: int
    win_rate: float
    interval: Interval
    mean_return: float
    return_interval: Interval
    kind: ScoreKind = dataclasses.field(default="sampled", kw_only=True)


@dataclasses.dataclass(frozen=True)
class Result(Score):
    """What `evaluate` returns: a `Score` over all the games, and what lies behind it.

    Its `games`, `win_rate`, `interval`, `mean_return`, `return_interval` and `kind` are as in
    `Score`.

    Attributes:
        by_seat: A `Score` for the games in each seat. Seat 0 moves first.
        by_deal: The win rate on each deal. One seed gives any policies the same deals, so the
            difference of two such arrays is a paired comparison. With `exact=True` it has one
            entry, for all the deals together.
        warnings: Notes on how to read these figures. Each starts with the name of the policy or
            the opponent that it is about.
        invalid_replies: How many of the policy's moves were made at random, because a language
            model gave no valid reply.
        decisions: How many moves the engine played for this result, in all the seats, or with
            `exact=True` how many it tried. The benchmark counts them if training uses the result.
    """

    by_seat: tuple[Score, ...] = dataclasses.field(repr=False)
    by_deal: Floats = dataclasses.field(repr=False, compare=False)
    warnings: tuple[str, ...] = ()
    invalid_replies: int = 0
    decisions: int = 0


def play_against(policy: Policy, opponent: Policy, experiment: Experiment) -> Result:
    """The opponent fills all the other seats."""
    players = [checked_player(name_of(each), each, experiment) for each in (policy, opponent)]
    seatings = rotations([0] + [1] * (experiment.options.num_players - 1))
    return sampled_result(experiment, Matchup(players, seatings))


def sampled_result(experiment: Experiment, matchup: Matchup) -> Result:
    """Of the matchup's first player, with the warnings of them all."""
    [outcome] = play_matchups(experiment, [matchup])
    warnings = map(player_warnings, matchup.players, outcome.moves, outcome.invalid_replies)
    result = result_of(outcome, matchup.seatings, 0, experiment.options)
    return dataclasses.replace(result, warnings=tuple(dict.fromkeys(itertools.chain(*warnings))))


def result_of(outcome: Outcome, seatings: Ints, player: int, options: Options) -> Result:
    """One player's result, without warnings. It has one seat in every seating, or else all."""
    every_seating, seats = (seatings == player).nonzero()
    shares = outcome.shares[:, every_seating, seats]
    returns = outcome.returns[:, every_seating, seats]
    by_seat = tuple(
        _score(shares[:, seats == seat], returns[:, seats == seat], options)
        for seat in range(options.num_players)
    )
    games = len(shares) * len(seatings)  # in self-play, one game gives a share for every seat
    overall = dataclasses.replace(_score(shares, returns, options), games=games)
    return Result(
        **vars(overall),
        by_seat=by_seat,
        by_deal=shares.mean(axis=1),
        invalid_replies=int(outcome.invalid_replies[player]),
        decisions=int(np.sum(outcome.moves)),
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
