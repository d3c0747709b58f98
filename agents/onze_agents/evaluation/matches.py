"""One policy against others: seats rotate over the same deals, and the deal is the unit."""

import dataclasses
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from onze.core.errors import OnzeError
from onze.core.options import Options
from onze.engine.state import VALUES, Floats, Ints
from onze_agents.evaluation.intervals import Interval, mean_interval
from onze_agents.evaluation.playing import Experiment, Matchup, Outcome, play_matchups, rotations
from onze_agents.policies.loading import Spec, resolve


@dataclasses.dataclass(frozen=True)
class Score:
    """Means over games, with 95% intervals. A shared win counts as its share."""

    games: int
    win_rate: float
    interval: Interval
    mean_return: float
    return_interval: Interval


@dataclasses.dataclass(frozen=True)
class Result(Score):
    """`by_deal` is the win rate on each deal. One seed gives any policies the same deals."""

    by_seat: tuple[Score, ...] = dataclasses.field(repr=False)
    by_deal: Floats = dataclasses.field(repr=False, compare=False)


def evaluate(
    policy: Spec,
    opponent: Spec | Sequence[Spec],
    games: int = 10_000,
    seed: int = 0,
    workers: int = 1,
    ray: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Result:
    """Play `games`, rounded up to whole deals, with `policy` in each seat in turn.

    `opponent` fills all other seats, or lists one for each, in playing order after `policy`.
    Both are Policies or anything that `load` takes. Omitted options come from checkpoints.
    """
    one_each = isinstance(opponent, list | tuple)
    opponents = cast(Sequence[Spec], opponent if one_each else [opponent])
    policies, game = resolve([policy, *opponents], options)
    others = game.num_players - 1
    if one_each and len(opponents) != others:
        raise OnzeError(f"give one opponent or a list of {others}, not of {len(opponents)}")
    seatings = rotations(range(others + 1) if one_each else [0] + [1] * others)
    experiment = Experiment(game, games, seed, workers, ray, progress)
    [outcome] = play_matchups(experiment, [Matchup(policies, seatings)])
    return result_of(outcome, seatings, 0, game)


def result_of(outcome: Outcome, seatings: Ints, policy: int, options: Options) -> Result:
    """One policy's result. It must have one seat in every seating."""
    every_seating, seats = (seatings == policy).nonzero()
    shares = outcome.shares[:, every_seating, seats]
    returns = outcome.returns[:, every_seating, seats]
    by_seat = tuple(
        _score(shares[:, seats == seat], returns[:, seats == seat], options)
        for seat in range(options.num_players)
    )
    overall = _score(shares, returns, options)
    return Result(**vars(overall), by_seat=by_seat, by_deal=shares.mean(axis=1))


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
