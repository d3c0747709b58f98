"""The game's options as flags, the same for every command."""

import argparse
import re
from typing import Any

from onze.core.options import CHOICES, NAMES


def add_game_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("game options")
    group.add_argument("--num-players", type=int, metavar="N", help="2 (default), 3 or 4")
    group.add_argument(
        "--deck", type=integer_list, metavar="1,1,...", help="copies of each value, 1 to 11"
    )
    group.add_argument("--target-score", type=int, metavar="N", help="default: 15, 11 or 8")
    group.add_argument("--aside-face-up", action=argparse.BooleanOptionalAction, help="default: up")
    for name, choices in CHOICES.items():
        flag = "--" + name.replace("_", "-")
        group.add_argument(flag, type=str.lower, choices=choices, help=f"default: {choices[0]}")


def game_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Only the options that were given, so a checkpoint can bring the rest."""
    return {name: value for name in NAMES if (value := getattr(arguments, name)) is not None}


def integer_list(text: str) -> list[int]:
    try:
        return [int(number) for number in re.split(r"\s*,\s*|\s+", text.strip(" []()"))]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not integers with commas between") from None
