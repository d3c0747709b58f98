"""The two-player game, solved: a round or a whole match, with proven bounds on its value."""

import sys
from typing import Unpack

from onze.core.options import GameOptions, Options, without_variant
from onze.core.user_input import read_integer
from onze_agents.solver.cost import check_solvable
from onze_agents.solver.induction import MAX_ITERATIONS, TOLERANCE, solve_values
from onze_agents.solver.solution import Solution
from onze_agents.solver.values import read_tolerance
from onze_agents.workers.execution import Execution

__all__ = ["MAX_ITERATIONS", "TOLERANCE", "Solution", "solve"]

COMPILED_PART = "the solver"


def solve(
    *,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
    workers: int = 1,
    ray: str | None = None,
    progress: bool = True,
    **options: Unpack[GameOptions],
) -> Solution:
    """Solve a round, or with `episode="match"` a match, for two players.

    Finished parts are kept in the cache, so the same call after a kill goes on where it stopped.
    The result does not depend on `workers` or `ray`.

    Args:
        tolerance: The exploitability to reach over the whole episode, in units of return.
        max_iterations: The most iterations for any one subgame. If that stops the solver, the
            result's `exploitability` may be above `tolerance`.
        workers: The number of local processes.
        ray: The address of a Ray cluster, whose cores are then used instead.
        progress: Whether to show a progress bar, and to say first if the job is long.
        **options: The game's options. Here `episode` defaults to "round".

    Returns:
        A Policy, with the game's `value` to seat 0, its own `exploitability`, and `save(path)`.

    Raises:
        OnzeError: If the game has more than two players or is too large, or an argument is bad.

    Example:
        >>> import onze_agents
        >>> solution = onze_agents.solve(deck=[1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1])
        >>> solution.exploitability <= 0.001
        True
    """
    game = Options.parse({"episode": "round"} | without_variant(options))
    check_solvable(game)
    tolerance = read_tolerance(tolerance)
    max_iterations = read_integer(max_iterations, "max_iterations", 1, sys.maxsize)
    values = solve_values(game, tolerance, max_iterations, Execution(workers, ray, progress))
    return Solution(values, progress)
