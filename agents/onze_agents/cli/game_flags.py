"""The game's options as flags, the same for every command."""

import argparse
from typing import Any

from onze.core.options import CHOICES, KEYWORDS, VARIANTS
from onze_agents.cli import flag_types


def add_game_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("game options")
    group.add_argument(
        "--variant",
        type=flag_types.choice(tuple(VARIANTS)),
        choices=VARIANTS,
        help="one of the benchmark's games, which sets all the options below",
    )
    group.add_argument(
        "--num-players", type=flag_types.integer, metavar="N", help="2 (default), 3 or 4"
    )
    group.add_argument(
        "--deck", type=flag_types.integers, metavar="1,1,...", help="copies of each value, 1 to 11"
    )
    group.add_argument(
        "--target-score", type=flag_types.integer, metavar="N", help="default: 15, 11 or 8"
    )
    group.add_argument("--aside-face-up", action=argparse.BooleanOptionalAction, help="default: up")
    for name, choices in CHOICES.items():
        flag = "--" + name.replace("_", "-")
        group.add_argument(
            flag, type=flag_types.choice(choices), choices=choices, help=f"default: {choices[0]}"
        )


def game_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Only the options that were given, so a checkpoint can bring the rest."""
    return {name: value for name in KEYWORDS if (value := getattr(arguments, name)) is not None}
