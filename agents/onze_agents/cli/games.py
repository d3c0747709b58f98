"""The commands about single games: `play`, `replay`, `advise` and `review`."""

import argparse
import sys
from pathlib import Path
from typing import cast

from onze.core.errors import OnzeError
from onze.core.files import check_outputs
from onze.core.observations import View
from onze.core.user_input import plain_name, read_integer, read_number
from onze.core.words import printable
from onze.records.record_files import read_record
from onze_agents.cli import flags
from onze_agents.interactive.advice import METHODS, advise
from onze_agents.interactive.replays import SECONDS, SECONDS_RANGE, replay
from onze_agents.interactive.reviews import review
from onze_agents.interactive.terminal import play


def add_play(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_play)
    parser.add_argument(
        "--against",
        nargs="+",
        metavar="POLICY",
        help="one for all other seats, or one for each; default: the shipped agent",
    )
    parser.add_argument(
        "--seat", type=flags.integer, metavar="N", help="yours, from 0; default: by lot"
    )
    parser.add_argument(
        "--seed", type=flags.integer, metavar="S", help="the same seed deals the same cards"
    )
    parser.add_argument(
        "--save", type=flags.file_path, metavar="FILE", help="add the game to this file"
    )
    parser.add_argument("--hints-from", metavar="POLICY", help="a hint also shows its choices")
    flags.add_game_options(parser)


def _play(arguments: argparse.Namespace) -> None:
    play(
        arguments.against,
        seat=arguments.seat,
        seed=arguments.seed,
        save=arguments.save,
        hints_from=arguments.hints_from,
        **flags.game_options(arguments),
    )


def add_replay(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_replay)
    _add_record_flags(parser)
    parser.add_argument(
        "--view", type=_view, default="all", help="a seat from 0, mover, or all (default)"
    )
    parser.add_argument("--policy", help="show its probabilities at each move")
    parser.add_argument(
        "--gif", type=flags.file_path, metavar="FILE.gif", help="draw the whole game"
    )
    parser.add_argument(
        "--png", type=flags.file_path, metavar="FILE.png", help="draw where the record stops"
    )
    parser.add_argument(
        "--seconds", default=SECONDS, metavar="S", help="for each frame (default: 2)"
    )


def _view(text: str) -> View:
    if any(character.isdecimal() for character in text):
        return flags.integer(text)
    return cast(View, plain_name(text))  # `replay` refuses any other word


def _replay(arguments: argparse.Namespace) -> None:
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


def add_advise(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_advise)
    _add_record_flags(parser)
    parser.add_argument(
        "--move", type=flags.integer, metavar="N", help="default: where the record stops"
    )
    parser.add_argument("--policy", help="whose choices are shown; default: the shipped agent")
    _add_method_flag(parser)


def _advise(arguments: argparse.Namespace) -> None:
    record, _ = read_record(arguments.file, arguments.game)
    print(advise(record, arguments.move, policy=arguments.policy, method=arguments.method))


def add_review(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_review)
    _add_record_flags(parser)
    parser.add_argument(
        "--seat", type=flags.integer, metavar="N", help="show only this seat; default: all"
    )
    _add_method_flag(parser)


def _review(arguments: argparse.Namespace) -> None:
    record, count = read_record(arguments.file, arguments.game)
    if arguments.seat is not None:  # before the work
        read_integer(arguments.seat, "--seat", 0, record["options"]["num_players"] - 1)
    graded = review(record, method=arguments.method)
    print(f"Game {arguments.game} of {count}\n{graded.text(arguments.seat)}")


def _add_record_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=flags.file_path, metavar="FILE", help="a record, or one on each line"
    )
    parser.add_argument(
        "--game", type=flags.integer, default=1, metavar="N", help="default: the first"
    )


def _add_method_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--method",
        type=flags.choice(METHODS),
        choices=METHODS,
        default="auto",
        help="how moves are valued; default: by the solver where that is quick, else by search",
    )
