"""The two-player game, solved: a round or a whole match, with proven bounds on its value.

1. Public states (`public_tree`). With two players, every card that is shown is shown to both, so a
   position is a public state and a private state for each seat. Every move is played and every card
   dealt in the engine, and a public state is stored once, however many histories reach it. Private
   states that give the same beliefs are one, and so are actions that do the same in every position.
2. Subgames (`histories`). Where both seats know the whole position, as after a 3 or a 5, the rest
   is a game of its own, and is solved once. So is the last decision of a round.
3. Dominance (`sequence_form`). An action is dropped if, under this round's payoffs, another is at
   least as good against every card. What is left of a subgame is written in sequence form.
4. Regret minimisation (`cfr`, `subgames`). Predictive CFR+ solves the subgames, the last first.
5. Backward induction (`parts`, `match_values`). A round leads only to scores with a higher sum, so
   rounds are solved from the highest sum down, with the values found so far as their payoffs.

The bounds do not rest on the iteration. Both seats' best responses to the strategies are worked out
in double precision, and each seat's guarantee is carried through every subgame and later round. The
gap that remains at the start of the game is the proof.

Strategies are too large to keep for a whole match. So the policies (`perfect`, `solution`) hold the
values, and solve a part again when they are asked about it (`on_demand`).

A round for three or four players has a plainer solver of its own, in `multiplayer`.
"""

import sys
from typing import Unpack

from onze.core.options import GameOptions, Options, without_variant
from onze.core.user_input import read_integer
from onze_agents.solver.match_values import MAX_ITERATIONS, TOLERANCE, read_tolerance, solve_values
from onze_agents.solver.multiplayer.near_equilibrium import (
    NearEquilibrium,
    StoppingRule,
    solve_round,
)
from onze_agents.solver.parts import check_solvable
from onze_agents.solver.solution import Solution
from onze_agents.workers.execution import Execution


def solve(
    *,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
    workers: int = 1,
    ray: str | None = None,
    progress: bool = True,
    **options: Unpack[GameOptions],
) -> Solution | NearEquilibrium:
    """Solve a round, or for two players with `episode="match"` a match.

    With three or four players the result is one near-equilibrium, and another equilibrium may give
    the seats other values.

    Finished parts are kept in the cache, so the same call after a kill goes on where it stopped.
    The result does not depend on `workers` or `ray`.

    Args:
        tolerance: The exploitability to reach over the whole episode, in units of return.
        max_iterations: The most iterations for any one subgame. If that stops the solver, the
            result's `exploitability` may be above `tolerance`.
        workers: The number of local processes.
        ray: The address of a Ray cluster, whose cores are then used instead.
        progress: Whether to show a progress bar, here and when the result is saved.
        **options: The game's options. Here `episode` defaults to "round".

    Returns:
        A Policy, with `values` by seat, `value` for seat 0, its `exploitability`, and `save(path)`.

    Raises:
        OnzeError: If the game is too large, or a match for more than two, or an argument is bad.

    Example:
        >>> import onze_agents
        >>> solution = onze_agents.solve(deck=[1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1])
        >>> solution.exploitability <= 0.001
        True
        >>> len(onze_agents.solve(num_players=3, deck=[0, 1, 1, 0, 1, 0, 1, 0, 1, 0, 2]).values)
        3
    """
    game = Options.parse({"episode": "round"} | without_variant(options))
    tolerance = read_tolerance(tolerance)
    max_iterations = read_integer(max_iterations, "max_iterations", 1, sys.maxsize)
    execution = Execution(workers, ray, progress)
    if game.num_players > 2:
        return solve_round(game, StoppingRule(tolerance, max_iterations), execution)
    check_solvable(game)
    values = solve_values(game, tolerance, max_iterations, execution)
    return Solution(values, saving_shows_progress=progress)
