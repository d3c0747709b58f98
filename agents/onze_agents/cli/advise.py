"""`onze advise`: rank the moves where a record stops."""

import argparse
from pathlib import Path

from onze.core.errors import OnzeError, whole_number
from onze.core.record import read_record
from onze.core.words import printable
from onze.engine.state import CHANCE, OVER
from onze.rendering.scene import Moment, moments
from onze.rendering.text import table_text
from onze_agents.interactive.advice import default_policy, ranked_moves, ranking_text
from onze_agents.policies.loading import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a record, or one on each line")
    parser.add_argument("--game", type=int, default=1, metavar="N", help="default: the first")
    parser.add_argument("--move", type=int, metavar="N", help="default: where the record stops")
    parser.add_argument("--policy", help="who advises; default: the shipped agent")


def run(arguments: argparse.Namespace) -> None:
    record, _ = read_record(arguments.file, arguments.game)
    moment = _position(moments(record), arguments.move)
    name = arguments.policy or default_policy(record["options"])
    ranking = ranking_text(ranked_moves(load(name, **record["options"]), moment.game))
    print(table_text(moment.scene("mover")))
    print(f"\nHow often {printable(name)} would make each move:\n{ranking}")


def _position(course: list[Moment], move: int | None) -> Moment:
    decisions = [moment for moment in course if moment.game.legal_actions()]
    if move is not None and decisions:
        return decisions[whole_number(move, "--move", 1, len(decisions)) - 1]
    actor = course[-1].game.actor
    if actor == OVER:
        raise OnzeError(f"the game is over; choose one of its {len(decisions)} moves with --move")
    if actor == CHANCE:
        raise OnzeError('the record stops before a card is taken; add that card to "cards"')
    return course[-1]
