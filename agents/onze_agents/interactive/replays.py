"""A recorded game as pages of text or as pictures."""

import os
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.files import check_outputs, write_atomically
from onze.core.observations import View
from onze.core.options import Options
from onze.core.progress import progress_bar
from onze.core.record import Record
from onze.core.user_input import read_file_path, read_number
from onze.core.words import printable
from onze.engine.sight import REFEREE
from onze.rendering.scene import Scene, moments, table_text
from onze_agents.interactive.decisions import (
    Adviser,
    LikelyMove,
    RecordOrGame,
    as_record,
    probability_lines,
    warning_lines,
)
from onze_agents.loading.specs import Spec

SECONDS = 2.0
SECONDS_RANGE = 0.02, 60  # viewers slow down anything quicker
_SHOWN_MOVES = 8


class _Step(NamedTuple):
    heading: str
    scene: Scene
    likely_moves: list[LikelyMove]
    played: int | None


class Replay:
    """A game step by step, as `replay` returns it. It prints as `onze replay` does.

    Attributes:
        players: A line for each seat that the record names.
        pages: The text for each decision and each round's end.
        warnings: A line for each thing that may make the policy's probabilities wrong.
    """

    def __init__(self, record: Record, view: View, adviser: Adviser | None) -> None:
        """Call `replay` instead, which checks the record and the view and loads the adviser."""
        self._steps = _steps(record, view, adviser)
        self._policy_name = adviser.name if adviser else ""
        self.players = _player_lines(record)
        self.pages = [self._page(step) for step in self._steps]
        self.warnings = warning_lines(adviser.name, adviser.warnings) if adviser else []

    def __str__(self) -> str:
        return "\n".join([*self.players, *self.warnings, *self.pages])

    def picture(self, page: int = -1) -> NDArray[np.uint8]:
        """Draw the page with this index, by default the last, as an RGB array."""
        from onze.rendering.picture import Odds, table_picture  # text needs no pygame

        step, name = self._steps[page], self._policy_name
        if not name:
            return table_picture(step.scene)
        bars = [(words, odds, action == step.played) for action, words, odds in step.likely_moves]
        return table_picture(step.scene, Odds(f"{name} would play" if bars else name, bars))

    def save(
        self, path: str | os.PathLike[str], seconds: float = SECONDS, progress: bool = True
    ) -> None:
        """Draw the whole game into a .gif file, or its last position into a .png file.

        Args:
            path: The file, whose suffix says which of the two is drawn.
            seconds: How long a frame of the GIF lasts, from 0.02 to 60.
            progress: Whether long work shows a progress bar.

        Raises:
            OnzeError: If the path has another suffix or cannot be written.
        """
        file = read_file_path(path, "path")
        seconds = read_number(seconds, "seconds", *SECONDS_RANGE)
        check_outputs({"path": file})
        if file.suffix.lower() not in (".gif", ".png"):
            raise OnzeError(f"path must end in .gif or .png, not {file}")
        from onze.rendering.picture import png_bytes, write_gif

        if file.suffix.lower() == ".png":
            write_atomically(file, png_bytes(self.picture()))
            return
        pages = range(len(self.pages))
        with progress_bar("drawing", None, " frames", progress, iterable=pages, leave=False) as bar:
            write_gif(file, map(self.picture, bar), seconds)

    def _page(self, step: _Step) -> str:
        lines = [f"\n--- {step.heading} ---", table_text(step.scene)]
        if step.likely_moves:
            lines.append(f"{self._policy_name} would play:")
            lines += probability_lines(step.likely_moves, step.played)
        return "\n".join(lines)


def replay(record: RecordOrGame, view: View = "all", policy: Spec | None = None) -> Replay:
    """Go through a game, with a page for each decision and each round's end.

    Args:
        record: A record of a game, or a `Game`.
        view: Whose cards are shown: a seat's number, "mover" or "all".
        policy: Anything that `load` takes. Its likeliest moves are shown wherever the view shows
            the mover's hand.

    Returns:
        The pages, which can be printed, or saved as pictures.

    Raises:
        OnzeError: If the record is faulty, the view does not exist, or the policy cannot be loaded.

    Example:
        >>> game = replay({"cards": [2, 7, 6, 5, 11], "actions": [14]}, view=0)
        >>> print(game.pages[0].splitlines()[1])
        --- Before move 1 of 1 ---
    """
    record = as_record(record)
    adviser = None if policy is None else Adviser(policy, Options.parse(record["options"]))
    return Replay(record, view, adviser)


def _steps(record: Record, view: View, adviser: Adviser | None) -> list[_Step]:
    actions = record["actions"]
    steps, made = [], 0
    for moment in moments(record):
        game, heading, played = moment.game, f"After move {made}", None
        if game.legal_actions() and made < len(actions):
            heading, played = f"Before move {made + 1}", actions[made]
            made += 1
        shown = []
        # Another seat's probabilities would give its hand away.
        if adviser and game.legal_actions() and moment.viewer(view) in (game.actor, REFEREE):
            shown = [
                move
                for place, move in enumerate(adviser.likeliest_moves(game))
                if move.action == played or (place < _SHOWN_MOVES and move.probability > 0)
            ]
        steps.append(_Step(f"{heading} of {len(actions)}", moment.scene(view), shown, played))
    return steps


def _player_lines(record: Record) -> list[str]:
    players = record.get("players")
    if not isinstance(players, list):
        return []
    seated = players[: record["options"]["num_players"]]
    return [f"Player {seat}: {printable(str(player))}" for seat, player in enumerate(seated)]
