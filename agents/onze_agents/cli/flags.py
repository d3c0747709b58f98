"""What the flags of several commands share: their types, the game options and the workers."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from onze.core import user_input
from onze.core.errors import OnzeError
from onze.core.options import CHOICES, KEYWORDS, VARIANTS

Value = TypeVar("Value")


def _flag_type(read: Callable[..., Value], *limits: Any) -> Callable[[str], Value]:
    def parse(text: str) -> Value:
        try:
            return read(text, "the value", *limits)
        except OnzeError as error:  # argparse would replace a ValueError's message
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse


integer = _flag_type(user_input.read_integer)
number = _flag_type(user_input.read_number)
integers = _flag_type(user_input.read_integers)
path = _flag_type(user_input.read_path)
file_path = _flag_type(user_input.read_file_path)


def choice(choices: Sequence[str]) -> Callable[[str], str]:
    return _flag_type(user_input.read_choice, choices)


def add_game_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("game options")
    group.add_argument(
        "--variant",
        type=choice(tuple(VARIANTS)),
        choices=VARIANTS,
        help="one of the benchmark's games, which sets all the options below",
    )
    group.add_argument("--num-players", type=integer, metavar="N", help="2 (default), 3 or 4")
    group.add_argument(
        "--deck", type=integers, metavar="1,1,...", help="copies of each value, 1 to 11"
    )
    group.add_argument("--target-score", type=integer, metavar="N", help="default: 15, 11 or 8")
    group.add_argument("--aside-face-up", action=argparse.BooleanOptionalAction, help="default: up")
    for name, choices in CHOICES.items():
        flag = "--" + name.replace("_", "-")
        group.add_argument(
            flag, type=choice(choices), choices=choices, help=f"default: {choices[0]}"
        )


def game_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Only the options that were given, so a checkpoint can bring the rest."""
    return {name: value for name in KEYWORDS if (value := getattr(arguments, name)) is not None}


def add_workers(parser: argparse.ArgumentParser) -> None:
    place = parser.add_mutually_exclusive_group().add_argument
    place(
        "--workers",
        type=integer,
        default=1,
        metavar="N",
        help="local processes (default: 1)",
    )
    place("--ray", metavar="ADDRESS", help="use every core of the Ray cluster at HOST:PORT")
