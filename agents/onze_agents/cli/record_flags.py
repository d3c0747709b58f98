"""The flags of the commands that read one game from a file of records."""

import argparse

from onze_agents.cli import flag_types
from onze_agents.interactive.advice import METHODS


def add_record_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=flag_types.file_path, metavar="FILE", help="a record, or one on each line"
    )
    parser.add_argument(
        "--game", type=flag_types.integer, default=1, metavar="N", help="default: the first"
    )


def add_method_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--method",
        type=flag_types.choice(METHODS),
        choices=METHODS,
        default="auto",
        help="how moves are valued; default: by the solver where that is quick, else by search",
    )
