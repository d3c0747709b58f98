"""`evaluate`: one policy against others, in sampled games or exactly."""

from collections.abc import Sequence
from typing import Unpack, cast

import numpy as np

from onze.core.errors import OnzeError
from onze.core.options import GameOptions
from onze.core.user_input import is_list, read_switch
from onze_agents.evaluation.exact_returns import check_exact, exact_results
from onze_agents.evaluation.exploitability import MAX_HOURS
from onze_agents.evaluation.games import (
    DEFAULT_GAMES,
    Experiment,
    Matchup,
    checked_player,
    name_of,
    rotations,
    warn_about,
)
from onze_agents.evaluation.matches import Result, sampled_result
from onze_agents.loading.load import resolve
from onze_agents.loading.specs import Spec
from onze_agents.workers.execution import Execution


def evaluate(
    policy: Spec,
    opponent: Spec | Sequence[Spec] | None = None,
    games: int | None = None,
    seed: int = 0,
    workers: int = 1,
    ray: str | None = None,
    progress: bool = True,
    *,
    exact: bool = False,
    max_hours: float | None = None,
    **options: Unpack[GameOptions],
) -> Result:
    """Measure how often a policy wins. It plays each deal once in each seat.

    Args:
        policy: A Policy, or anything that `load` takes, such as a name, a checkpoint or a run.
        opponent: The same, to fill all the other seats. A list gives each of those seats its own,
            in playing order after `policy`. If it is left out, `policy` fills every seat and plays
            each deal once. With a `BySeat`, `by_seat` then has the returns of one fixed seating.
        games: How many games to play. The default is 10,000, and the number is rounded up to whole
            deals.
        seed: Chooses the deals. No environment deals these, whatever its seed.
        workers: How many local processes play. The result does not depend on it.
        ray: The address of a Ray cluster to play on instead, as "HOST:PORT" or "auto".
        progress: Whether a job of more than two seconds shows a progress bar.
        exact: Sum over every deal and every move of one round, in place of sampled games. On a
            deck of more than ten cards the rarest lines may be left out. The result's `kind` is
            then "bounded", and its intervals are proven bounds.
        max_hours: With `exact`, refuse a job that would take longer on one core. The default is 8.
        **options: The game's options. Those that you leave out come from the checkpoints.

    Raises:
        OnzeError: If an argument is bad, a policy cannot be loaded or was made for another game,
            or a policy's answer depends on more than its row, other than by drawing its own move.
            Also if a policy raises or answers with no distribution over the legal actions: the
            error then has that position as its attribute `record`. `exact` also refuses a match,
            a policy that draws its own moves or whose calls cost money, and a job that is too long.

    Example:
        >>> from onze_agents import evaluate
        >>> result = evaluate("counter", "random", games=1000)
        >>> low, high = result.interval
        >>> result.games, 0.5 < low < result.win_rate < high
        (1000, True)
        >>> result = evaluate("counter", "random", exact=True, variant="small")
        >>> result.kind, round(result.win_rate, 4)
        ('exact', 0.7692)
    """
    execution, exact = Execution(workers, ray, progress), read_switch(exact, "exact")
    specs = [policy]
    if opponent is not None:
        specs += opponent if is_list(opponent) else [cast(Spec, opponent)]
    policies, game = resolve(specs, options)
    others = game.num_players - 1
    seatings = rotations([0] + [1] * others)
    if opponent is None:
        seatings = np.zeros((1, game.num_players), np.int64)
    elif is_list(opponent):
        if len(opponent) != others:
            raise OnzeError(f"give one opponent or a list of {others}, not of {len(opponent)}")
        seatings = rotations(range(game.num_players))
    experiment = Experiment(game, DEFAULT_GAMES if games is None else games, seed, execution)
    if exact and (games is not None or experiment.seed):
        raise OnzeError("exact figures sample no games, so leave out games and seed")
    if not exact and max_hours is not None:
        raise OnzeError("max_hours needs exact=True")

    players = [
        checked_player(name_of(spec), loaded, experiment)
        for spec, loaded in zip(specs, policies, strict=True)
    ]
    matchup = Matchup(players, seatings)
    if exact:
        check_exact([matchup], game, MAX_HOURS if max_hours is None else max_hours)
    warn_about(players)
    if not exact:
        return sampled_result(experiment, matchup)
    [[result]] = exact_results(experiment, [matchup])
    return result
