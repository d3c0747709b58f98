"""`onze advise`: what each move is worth where a record stops."""

import argparse

from onze.records.record_files import read_record
from onze_agents.cli import flag_types
from onze_agents.cli.record_flags import add_method_flag, add_record_flags
from onze_agents.interactive.advice import advise


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_record_flags(parser)
    parser.add_argument(
        "--move", type=flag_types.integer, metavar="N", help="default: where the record stops"
    )
    parser.add_argument("--policy", help="whose choices are shown; default: the shipped agent")
    add_method_flag(parser)


def run(arguments: argparse.Namespace) -> None:
    record, _ = read_record(arguments.file, arguments.game)
    print(advise(record, arguments.move, policy=arguments.policy, method=arguments.method))
