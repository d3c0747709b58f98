"""`onze.core.user_input` in the form that argparse takes as a flag's `type`."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from onze.core import user_input
from onze.core.errors import OnzeError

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
