"""`onze solve`: the value of a two-player round or match, and a policy that achieves it."""

import argparse
import math

from onze.core.errors import OnzeError
from onze.core.files import check_outputs
from onze.core.words import printable
from onze_agents.cli import flag_types
from onze_agents.cli.game_flags import add_game_flags, game_options
from onze_agents.solver import solve
from onze_agents.solver.match_values import MAX_ITERATIONS, TOLERANCE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Here --episode defaults to round. After a kill, the same command goes on where it stopped."
    )
    add = parser.add_argument
    add("--out", type=flag_types.file_path, metavar="FILE", help="save the policy as a checkpoint")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add(
        "--tolerance",
        type=flag_types.number,
        default=TOLERANCE,
        metavar="X",
        help=f"the exploitability to reach over the whole episode (default: {TOLERANCE})",
    )
    add(
        "--max-iterations",
        type=flag_types.integer,
        default=MAX_ITERATIONS,
        metavar="N",
        help=f"stop each subgame there in any case (default: {MAX_ITERATIONS})",
    )
    add_worker_flags(parser)
    add_game_flags(parser)


def add_worker_flags(parser: argparse.ArgumentParser) -> None:
    place = parser.add_mutually_exclusive_group().add_argument
    place(
        "--workers",
        type=flag_types.integer,
        default=1,
        metavar="N",
        help="local processes (default: 1)",
    )
    place("--ray", metavar="ADDRESS", help="use every core of the Ray cluster at HOST:PORT")


def run(arguments: argparse.Namespace) -> None:
    if arguments.out:
        check_outputs({"--out": arguments.out})
        if arguments.out.exists() and not arguments.overwrite:
            raise OnzeError(f"{arguments.out} exists; use --overwrite to replace it")
    solution = solve(
        tolerance=arguments.tolerance,
        max_iterations=arguments.max_iterations,
        workers=arguments.workers,
        ray=arguments.ray,
        **game_options(arguments),
    )
    kind = "exact" if solution.options["episode"] == "round" else "a proven upper bound"
    margin = solution.exploitability + abs(solution.value - round(solution.value, 6))
    print(f"Value of the game to seat 0: {solution.value:+.6f} +/- {_rounded_up(margin)}")
    print(f"Exploitability: {_rounded_up(solution.exploitability)} ({kind})")
    if solution.exploitability > arguments.tolerance:
        print(f"That is above the tolerance of {arguments.tolerance:g}: raise --max-iterations")
    if arguments.out:
        solution.save(arguments.out.resolve())
        print(f"Saved as {printable(str(arguments.out))}")


def _rounded_up(bound: float) -> str:
    """To six places. The inner rounding keeps a bound of 1e-17 at 0."""
    return f"{math.ceil(round(bound * 1e6, 6)) / 1e6:.6f}"
