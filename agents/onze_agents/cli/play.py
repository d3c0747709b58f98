"""`onze play`: a person against policies, in the terminal."""

import argparse

from onze_agents.cli import flag_types
from onze_agents.cli.game_flags import add_game_flags, game_options
from onze_agents.interactive.terminal import play


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--against",
        nargs="+",
        metavar="POLICY",
        help="one for all other seats, or one for each; default: the shipped agent",
    )
    parser.add_argument(
        "--seat", type=flag_types.integer, metavar="N", help="yours, from 0; default: by lot"
    )
    parser.add_argument(
        "--seed", type=flag_types.integer, metavar="S", help="the same seed deals the same cards"
    )
    parser.add_argument(
        "--save", type=flag_types.file_path, metavar="FILE", help="add the game to this file"
    )
    parser.add_argument("--hints-from", metavar="POLICY", help="a hint also shows its choices")
    add_game_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    play(
        arguments.against,
        seat=arguments.seat,
        seed=arguments.seed,
        save=arguments.save,
        hints_from=arguments.hints_from,
        **game_options(arguments),
    )
