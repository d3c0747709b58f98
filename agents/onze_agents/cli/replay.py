"""`onze replay`: step through a recorded game, or draw it."""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from onze.core.errors import OnzeError
from onze.core.policy import Policy
from onze.core.record import Record, read_record
from onze.core.words import printable
from onze.engine.sight import REFEREE
from onze.rendering.image_files import write_gif, write_png
from onze.rendering.scene import Scene, View, moments
from onze.rendering.text import table_text
from onze_agents.interactive.advice import RankedMove, likeliest_moves, ranking_text
from onze_agents.policies.loading import load

_SHOWN_MOVES = 8
_SHORTEST, _LONGEST = 0.02, 60  # seconds; viewers slow down anything quicker


class _Step(NamedTuple):
    heading: str
    scene: Scene
    ranking: list[RankedMove]
    played: int | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a record, or one on each line")
    parser.add_argument("--game", type=int, default=1, metavar="N", help="default: the first")
    parser.add_argument(
        "--view", type=_view, default="all", help="a seat from 0, mover, or all (default)"
    )
    parser.add_argument("--policy", help="show its probabilities at each move")
    parser.add_argument("--gif", type=Path, metavar="FILE.gif", help="draw the whole game")
    parser.add_argument("--png", type=Path, metavar="FILE.png", help="draw where the record stops")
    parser.add_argument(
        "--seconds", type=float, default=2, metavar="S", help="for each frame (default: 2)"
    )


def _view(text: str) -> View:
    return int(text) if text.isdecimal() else text.lower()


def run(arguments: argparse.Namespace) -> None:
    images = {kind: path for kind in ("gif", "png") if (path := getattr(arguments, kind))}
    for kind, path in images.items():
        if path.suffix.lower() != f".{kind}":
            raise OnzeError(f"--{kind} must end in .{kind}, not {path}")
    if not _SHORTEST <= arguments.seconds <= _LONGEST:
        raise OnzeError(f"--seconds must be from {_SHORTEST} to {_LONGEST}")
    record, count = read_record(arguments.file, arguments.game)
    policy = load(arguments.policy, **record["options"]) if arguments.policy else None
    name = printable(arguments.policy or "")
    steps = _steps(record, arguments.view, policy)
    for kind, path in images.items():
        if kind == "gif":
            frames = (_picture(step, name) for step in tqdm(steps, "drawing", delay=1, leave=False))
            write_gif(path, frames, arguments.seconds)
        else:
            write_png(path, _picture(steps[-1], name))
        print(f"Drew game {arguments.game} of {count} in {printable(str(path))}")
    if images:
        return
    print(f"Game {arguments.game} of {count}")
    if isinstance(players := record.get("players"), list):
        for seat, player in enumerate(players[: record["options"]["num_players"]]):
            print(f"Player {seat}: {printable(str(player))}")
    pages = [_page(step, name) for step in steps]
    if sys.stdin.isatty() and sys.stdout.isatty():
        _leaf_through(pages)
    else:
        print(*pages, sep="\n")


def _steps(record: Record, view: View, policy: Policy | None) -> list[_Step]:
    actions = record["actions"]
    steps, made = [], 0
    for moment in tqdm(moments(record), "replaying", delay=3, leave=False):
        game, heading, ranking, played = moment.game, f"After move {made}", [], None
        if game.legal_actions():
            if made < len(actions):
                heading, played = f"Before move {made + 1}", actions[made]
                made += 1
            # Another seat's probabilities would give its hand away.
            if policy is not None and moment.viewer(view) in (game.actor, REFEREE):
                ranking = likeliest_moves(policy, game)
        shown = [
            move
            for place, move in enumerate(ranking)
            if move.action == played or (place < _SHOWN_MOVES and move.probability > 0)
        ]
        steps.append(_Step(f"{heading} of {len(actions)}", moment.scene(view), shown, played))
    return steps


def _page(step: _Step, policy_name: str) -> str:
    page = f"\n--- {step.heading} ---\n{table_text(step.scene)}"
    if step.ranking:
        page += f"\n{policy_name} would play:\n{ranking_text(step.ranking, step.played)}"
    return page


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


def _picture(step: _Step, policy_name: str) -> NDArray[np.uint8]:
    from onze.rendering.picture import Odds, table_picture  # text needs no pygame

    bars = [(move.words, move.probability, move.action == step.played) for move in step.ranking]
    odds = Odds(f"{policy_name} would play" if bars else policy_name, bars)
    return table_picture(step.scene, odds if policy_name else None)
