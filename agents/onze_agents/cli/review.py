"""`onze review`: grade the moves of a recorded game."""

import argparse

from onze.core.user_input import read_integer
from onze.records.record_files import read_record
from onze_agents.cli import flag_types
from onze_agents.cli.record_flags import add_method_flag, add_record_flags
from onze_agents.interactive.reviews import review


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_record_flags(parser)
    parser.add_argument(
        "--seat", type=flag_types.integer, metavar="N", help="show only this seat; default: all"
    )
    add_method_flag(parser)


def run(arguments: argparse.Namespace) -> None:
    record, count = read_record(arguments.file, arguments.game)
    if arguments.seat is not None:  # before the work
        read_integer(arguments.seat, "--seat", 0, record["options"]["num_players"] - 1)
    graded = review(record, method=arguments.method)
    print(f"Game {arguments.game} of {count}\n{graded.text(arguments.seat)}")
