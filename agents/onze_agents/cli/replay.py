"""`onze replay`: step through a recorded game, or draw it."""

import argparse
import sys
from pathlib import Path
from typing import cast

from onze.core.errors import OnzeError
from onze.core.files import check_outputs
from onze.core.observations import View
from onze.core.user_input import plain_name, read_number
from onze.core.words import printable
from onze.records.record_files import read_record
from onze_agents.cli import flag_types
from onze_agents.cli.record_flags import add_record_flags
from onze_agents.interactive.replays import SECONDS, SECONDS_RANGE, replay


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_record_flags(parser)
    parser.add_argument(
        "--view", type=_view, default="all", help="a seat from 0, mover, or all (default)"
    )
    parser.add_argument("--policy", help="show its probabilities at each move")
    parser.add_argument(
        "--gif", type=flag_types.file_path, metavar="FILE.gif", help="draw the whole game"
    )
    parser.add_argument(
        "--png", type=flag_types.file_path, metavar="FILE.png", help="draw where the record stops"
    )
    parser.add_argument(
        "--seconds", default=SECONDS, metavar="S", help="for each frame (default: 2)"
    )


def _view(text: str) -> View:
    if any(character.isdecimal() for character in text):
        return flag_types.integer(text)
    return cast(View, plain_name(text))  # `replay` refuses any other word


def run(arguments: argparse.Namespace) -> None:
    seconds = read_number(arguments.seconds, "--seconds", *SECONDS_RANGE)
    images = _checked_images(arguments)
    record, count = read_record(arguments.file, arguments.game)
    game = replay(record, arguments.view, arguments.policy)
    which = f"{arguments.game} of {count}"
    if images:
        for path in images:
            game.save(path, seconds)
        drawn = [f"Drew game {which} in {printable(str(path))}" for path in images]
        print(*drawn, *game.warnings, sep="\n")
    elif sys.stdin.isatty() and sys.stdout.isatty():
        print(f"Game {which}", *game.players, *game.warnings, sep="\n")
        _leaf_through(game.pages)
    else:
        print(f"Game {which}\n{game}")


def _checked_images(arguments: argparse.Namespace) -> list[Path]:
    flags = {"--gif": arguments.gif, "--png": arguments.png}
    images = {flag: path for flag, path in flags.items() if path is not None}
    for flag, path in images.items():
        suffix = flag.replace("--", ".")
        if path.suffix.lower() != suffix:
            raise OnzeError(f"{flag} must end in {suffix}, not {path}")
    check_outputs(images, inputs=[arguments.file])
    return list(images.values())


def _leaf_through(pages: list[str]) -> None:
    place = 0
    while place < len(pages):
        print(pages[place])
        onward = "next" if place < len(pages) - 1 else "end"
        try:
            key = input(f"[Enter] {onward}  [b] back  [q] quit > ").strip().lower()[:1]
        except EOFError:
            return
        if key == "q":
            return
        place = max(place - 1, 0) if key == "b" else place + 1
