"""`onze solve`: near-perfect play for a two-player round on a small deck."""

import argparse
import os
from pathlib import Path

from onze.core.errors import OnzeError
from onze.core.words import printable
from onze_agents.cli.game_flags import add_game_flags, game_options
from onze_agents.solver import MAX_ITERATIONS, TOLERANCE, solve


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, metavar="FILE", help="save the policy as a checkpoint")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add(
        "--tolerance",
        type=float,
        default=TOLERANCE,
        metavar="X",
        help=f"the exploitability to reach (default: {TOLERANCE})",
    )
    add(
        "--max-iterations",
        type=int,
        default=MAX_ITERATIONS,
        metavar="N",
        help=f"stop there in any case (default: {MAX_ITERATIONS})",
    )
    place = parser.add_mutually_exclusive_group().add_argument
    place("--workers", type=int, default=1, metavar="N", help="local processes (default: 1)")
    place("--ray", metavar="ADDRESS", help="use every core of the Ray cluster at HOST:PORT")
    add_game_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.out:
        _check_output(arguments.out, arguments.overwrite)
    policy = solve(
        tolerance=arguments.tolerance,
        max_iterations=arguments.max_iterations,
        workers=arguments.workers,
        ray=arguments.ray,
        **game_options(arguments),
    )
    print(f"Value of the game to seat 0: {policy.value:+.6f} +/- {policy.exploitability:.6f}")
    print(f"Exploitability: {policy.exploitability:.6f} (exact)")
    if policy.exploitability > arguments.tolerance:
        print(f"That is above the tolerance of {arguments.tolerance:g}: raise --max-iterations")
    if arguments.out:
        policy.save(arguments.out.resolve())
        print(f"Saved as {printable(str(arguments.out))}")


def _check_output(path: Path, overwrite: bool) -> None:
    if path.exists() and not path.is_file():
        raise OnzeError(f"--out {path} is not a file")
    if path.exists() and not overwrite:
        raise OnzeError(f"{path} exists; use --overwrite to replace it")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise OnzeError(f"cannot write {path}: {folder} is not a writable folder")
