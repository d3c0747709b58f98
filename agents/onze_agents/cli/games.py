"""The commands about single games: `play`, `replay`, `advise` and `review`."""

import argparse
import sys
from pathlib import Path
from typing import cast

from onze.core.errors import OnzeError
from onze.core.files import check_outputs
from onze.core.observations import View
from onze.core.record import Record
from onze.core.user_input import plain_name, read_integer, read_number
from onze.core.words import printable
from onze.records.record_files import read_record, read_records
from onze_agents.cli import flags
from onze_agents.interactive.advice import METHODS, advise
from onze_agents.interactive.replays import SECONDS, SECONDS_RANGE, Replay
from onze_agents.interactive.reviews import review, review_several
from onze_agents.interactive.terminal import play


def add_play(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_play)
    parser.add_argument(
        "--against",
        nargs="+",
        metavar="POLICY",
        help="one for all other seats, or one for each; default: master, else counter",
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
    parser.add_argument("--web", action="store_true", help="play in a browser")
    parser.add_argument(
        "--port", type=flags.integer, default=0, metavar="N", help="for --web; default: a free one"
    )
    flags.add_game_options(parser)


def _play(arguments: argparse.Namespace) -> None:
    play(
        arguments.against,
        seat=arguments.seat,
        seed=arguments.seed,
        save=arguments.save,
        hints_from=arguments.hints_from,
        web=arguments.web,
        port=arguments.port,
        **flags.game_options(arguments),
    )


def add_replay(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_replay)
    _add_record_flags(parser, "the first, or all for --html")
    parser.add_argument(
        "--view", type=_view, default="all", help="a seat from 0, mover, or all (default)"
    )
    parser.add_argument("--policy", help="show its probabilities at each move")
    parser.add_argument(
        "--html", type=flags.file_path, metavar="FILE.html", help="write the viewer, for a browser"
    )
    parser.add_argument(
        "--no-grades", action="store_true", help="leave the moves' values out of the viewer"
    )
    _add_method_flag(parser)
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
    outputs = _checked_outputs(arguments)
    records, count = _chosen_games(arguments, all_by_default=arguments.html is not None)
    number = next(iter(records))
    grades = not arguments.no_grades
    game = Replay(records, arguments.view, arguments.policy, grades, arguments.method, True)
    which = f"{number} of {count}"
    if outputs:
        for path in outputs:
            game.save(path, seconds)
            drawn = (
                f"{count} games" if path == arguments.html and len(records) > 1 else f"game {which}"
            )
            print(f"Drew {drawn} in {printable(str(path))}")
        for warning in game.warnings:
            print(warning)
    elif sys.stdin.isatty() and sys.stdout.isatty():
        print(f"Game {which}", *game.players, *game.warnings, sep="\n")
        _leaf_through(game.pages)
    else:
        print(f"Game {which}\n{game}")


def _checked_outputs(arguments: argparse.Namespace) -> list[Path]:
    given = {"--html": arguments.html, "--gif": arguments.gif, "--png": arguments.png}
    outputs = {flag: path for flag, path in given.items() if path is not None}
    for flag, path in outputs.items():
        suffix = flag.replace("--", ".")
        if path.suffix.lower() != suffix:
            raise OnzeError(f"{flag} must end in {suffix}, not {path}")
    check_outputs(outputs, inputs=[arguments.file])
    return list(outputs.values())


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
    _add_record_flags(parser, "the first")
    parser.add_argument(
        "--move", type=flags.integer, metavar="N", help="default: where the record stops"
    )
    parser.add_argument("--policy", help="whose choices are shown; default: master, else counter")
    _add_method_flag(parser)


def _advise(arguments: argparse.Namespace) -> None:
    [record] = _chosen_games(arguments, all_by_default=False)[0].values()
    print(advise(record, arguments.move, policy=arguments.policy, method=arguments.method))


def add_review(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_review)
    _add_record_flags(parser, "all, summed by player and card")
    parser.add_argument(
        "--seat", type=flags.integer, metavar="N", help="show only this seat; default: all"
    )
    _add_method_flag(parser)


def _review(arguments: argparse.Namespace) -> None:
    records, count = _chosen_games(arguments, all_by_default=True)
    if arguments.seat is not None:  # before the work
        players = max(each["options"]["num_players"] for each in records.values())
        read_integer(arguments.seat, "--seat", 0, players - 1)
    if len(records) > 1:
        print(review_several(list(records.values()), arguments.method, True).text(arguments.seat))
    else:
        [(number, record)] = records.items()
        graded = review(record, method=arguments.method)
        print(f"Game {number} of {count}\n{graded.text(arguments.seat)}")


def _chosen_games(
    arguments: argparse.Namespace, all_by_default: bool
) -> tuple[dict[int, Record], int]:
    """Their records by their numbers, and how many games the file has."""
    if arguments.game is None and all_by_default:
        records = read_records(arguments.file)
        return dict(enumerate(records, start=1)), len(records)
    number = 1 if arguments.game is None else arguments.game
    record, count = read_record(arguments.file, number)
    return {number: record}, count


def _add_record_flags(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "file", type=flags.file_path, metavar="FILE", help="a record, or one on each line"
    )
    parser.add_argument(
        "--game", type=flags.integer, metavar="N", help=f"from 1; default: {default}"
    )


def _add_method_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--method",
        type=flags.choice(METHODS),
        choices=METHODS,
        default="auto",
        help="how moves are valued; default: by the solver where that is quick, else by search",
    )
