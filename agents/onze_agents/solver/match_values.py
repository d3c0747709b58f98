"""The solved value of each round of a match: shipped for the default game, or solved on demand."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path

from onze.core.options import Options
from onze_agents.solver.cost import check_solvable, is_solvable, whole_seconds
from onze_agents.solver.induction import (
    MAX_ITERATIONS,
    TOLERANCE,
    cached_values,
    solve_values,
    values_entry,
)
from onze_agents.solver.values import MatchValues
from onze_agents.storage import cache
from onze_agents.storage.checkpoint import read_checkpoint
from onze_agents.workers.execution import Execution

__all__ = ["MatchValues", "match_values", "seconds_to_solve", "winning_chance"]

# Made by `onze solve --out round.safetensors`
# and `onze solve --episode match --tolerance 0.002 --out match.safetensors`.
_FOLDER = Path(__file__).with_name("solved")
_SHIPPED = {
    Options.parse({"episode": episode}): _FOLDER / f"{episode}.safetensors"
    for episode in ("match", "round")
}


def match_values(options: Options, execution: Execution | None = None) -> MatchValues:
    """Those of other games than the default are solved now, unless they are in the cache."""
    if options in _SHIPPED:
        return _read_shipped(_SHIPPED[options])
    check_solvable(options)
    with cache.working_on(values_entry(options, TOLERANCE, MAX_ITERATIONS)):
        return solve_values(options, TOLERANCE, MAX_ITERATIONS, execution or Execution())


def seconds_to_solve(options: Options) -> float:
    """What `match_values` would take on one core: 0 if they are at hand, infinity if it refuses."""
    if not is_solvable(options):
        return math.inf
    if options in _SHIPPED:
        return 0.0
    cached = cached_values(values_entry(options, TOLERANCE, MAX_ITERATIONS))
    return 0.0 if cached is not None and cached.is_complete else whole_seconds(options)


def winning_chance(scores: Sequence[int], aside: Sequence[int] | None = None) -> float:
    """The chance that a round's first player wins the default match, with perfect play by both.

    It is the middle of proven bounds, which `winning_chance_bounds` gives.

    Args:
        scores: The scores at the start of the round, with that of its first player first.
        aside: The two cards that lie face up aside. Leave it out for the chance before they are
            turned up.

    Returns:
        A probability, off by at most 0.001.

    Raises:
        OnzeError: If no round can start from those scores, or with those cards aside.

    Example:
        >>> import onze_agents
        >>> onze_agents.winning_chance((3, 9)) < 0.5 < onze_agents.winning_chance((9, 3))
        True
    """
    return sum(winning_chance_bounds(scores, aside)) / 2


def winning_chance_bounds(
    scores: Sequence[int], aside: Sequence[int] | None = None
) -> tuple[float, float]:
    """Proven bounds on the chance that a round's first player wins the default match.

    Args:
        scores: The scores at the start of the round, with that of its first player first.
        aside: The two cards that lie face up aside. Leave it out for the chance before they are
            turned up.

    Returns:
        The chance that the first player can be sure of, and that to which the other can hold it.

    Raises:
        OnzeError: If no round can start from those scores, or with those cards aside.
    """
    lower, upper = match_values(Options.parse({})).bounds(scores, aside)
    return (1 + lower) / 2, (1 + upper) / 2


@functools.cache
def _read_shipped(path: Path) -> MatchValues:
    return MatchValues.from_checkpoint(read_checkpoint(path))
