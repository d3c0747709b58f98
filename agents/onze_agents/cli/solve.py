"""The commands about the solved game: `solve` and `distil`."""

import argparse

from onze.core.errors import OnzeError
from onze.core.files import check_outputs
from onze.core.words import printable
from onze_agents.cli import flags
from onze_agents.distillation import GAMES, HIDDEN, SCORES, STEPS, distil
from onze_agents.solver import solve
from onze_agents.solver.match_values import MAX_ITERATIONS, TOLERANCE
from onze_agents.storage.checkpoint import write_checkpoint

_NUMBERS = {
    "games": (GAMES, "the rounds that are played to find positions"),
    "scores": (SCORES, "in a match, the pairs of scores to solve for each pair of cards aside"),
    "steps": (STEPS, "the updates of the network"),
    "seed": (0, "chooses all that is random"),
}


def add_solve(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_solve)
    parser.epilog = (
        "Here --episode defaults to round. After a kill, the same command goes on where it stopped."
    )
    add = parser.add_argument
    add("--out", type=flags.file_path, metavar="FILE", help="save the policy as a checkpoint")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add(
        "--tolerance",
        type=flags.number,
        default=TOLERANCE,
        metavar="X",
        help=f"the exploitability to reach over the whole episode (default: {TOLERANCE})",
    )
    add(
        "--max-iterations",
        type=flags.integer,
        default=MAX_ITERATIONS,
        metavar="N",
        help=f"stop each subgame there in any case (default: {MAX_ITERATIONS})",
    )
    flags.add_workers(parser)
    flags.add_game_options(parser)


def _solve(arguments: argparse.Namespace) -> None:
    if arguments.out:
        check_outputs({"--out": arguments.out})
        if arguments.out.exists() and not arguments.overwrite:
            raise OnzeError(f"{arguments.out} exists; use --overwrite to replace it")
    solution = solve(
        tolerance=arguments.tolerance,
        max_iterations=arguments.max_iterations,
        workers=arguments.workers,
        ray=arguments.ray,
        **flags.game_options(arguments),
    )
    print(solution)
    if solution.exploitability > arguments.tolerance:
        print(f"That is above the tolerance of {arguments.tolerance:g}: raise --max-iterations")
    if arguments.out:
        try:
            write_checkpoint(arguments.out.resolve(), solution.to_checkpoint(), arguments.overwrite)
        except FileExistsError:
            raise OnzeError(
                f"{arguments.out} was written by something else meanwhile; the work is in the "
                "cache, so run this again with another --out, or with --overwrite"
            ) from None
        print(f"Saved as {printable(str(arguments.out))}")


def add_distil(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_distil)
    parser.epilog = (
        "Here --episode defaults to round. After a kill, the same command goes on where it stopped."
    )
    add = parser.add_argument
    file = flags.file_path
    add("--out", type=file, required=True, metavar="FILE", help="the checkpoint to write")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add("--start", type=file, metavar="FILE", help="start from a network distilled for a round")
    for name, (default, meaning) in _NUMBERS.items():
        meaning += f" (default: {default})"
        add(f"--{name}", type=flags.integer, default=default, metavar="N", help=meaning)
    add(
        "--hidden",
        type=flags.integers,
        default=HIDDEN,
        metavar="SIZES",
        help=f"the sizes of the hidden layers (default: {','.join(map(str, HIDDEN))})",
    )
    flags.add_workers(parser)
    flags.add_game_options(parser)


def _distil(arguments: argparse.Namespace) -> None:
    names = *_NUMBERS, "hidden", "start", "overwrite", "workers", "ray"
    settings = {name: getattr(arguments, name) for name in names}
    distil(arguments.out, **settings, **flags.game_options(arguments))
    print(f"Saved as {printable(str(arguments.out))}")
