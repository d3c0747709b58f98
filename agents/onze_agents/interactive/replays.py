"""A recorded game as pages of text, as pictures, or in the viewer."""

import functools
import html
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.files import check_outputs, write_atomically
from onze.core.game import Game, checked_options
from onze.core.observations import View
from onze.core.options import Options
from onze.core.progress import progress_bar
from onze.core.record import Record
from onze.core.user_input import read_choice, read_file_path, read_number, read_switch
from onze.core.words import as_printed
from onze.engine.sight import REFEREE
from onze.rendering.scene import Moment, Scene, moments, table_text
from onze_agents.interactive.advice import METHODS, Method
from onze_agents.interactive.decisions import (
    Adviser,
    LikelyMove,
    RecordOrGame,
    as_records,
    probability_lines,
    warning_lines,
)
from onze_agents.interactive.pages import archive_page, in_a_frame
from onze_agents.interactive.reviews import Review, games_with_progress, grade, names_in
from onze_agents.interactive.viewer import describe_game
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
    """Games step by step, as `replay` returns them. A notebook shows them in the viewer.

    It prints as `onze replay` does. Of several games, text and pictures show the first.
    """

    def __init__(
        self,
        records: Mapping[int, Record],
        view: View,
        policy: Spec | None,
        grades: bool,
        method: Method,
        progress: bool,
    ) -> None:
        """Call `replay` instead, which has the same `view`, `policy`, `grades`, `method` and
        `progress`. Here, `records` are checked already, and come by their numbers in a file."""
        self._records, self._view = records, view
        self._grades, self._progress = read_switch(grades, "grades"), progress
        self._method = read_choice(method, "method", METHODS)
        self._advisers: dict[Options, Adviser | None] = {}
        for record in games_with_progress("checking", records.values(), progress):
            Moment(game := Game.from_record(record)).viewer(view)  # refuses one that does not exist
            if (options := checked_options(game)) not in self._advisers:
                self._advisers[options] = None if policy is None else Adviser(policy, options)
        self._first = next(iter(records.values()))
        self._adviser = next(iter(self._advisers.values()))
        self._policy_name = self._adviser.name if self._adviser else ""

    @property
    def players(self) -> list[str]:
        """A line for each seat that the record names."""
        return [f"Player {seat}: {name}" for seat, name in enumerate(names_in(self._first)) if name]

    @property
    def warnings(self) -> list[str]:
        """A line for each warning that the policy carries."""
        return warning_lines(self._policy_name, self._adviser.warnings) if self._adviser else []

    @property
    def pages(self) -> list[str]:
        """The text for each decision and each round's end."""
        return [self._page(step) for step in self._steps]

    @functools.cached_property
    def _steps(self) -> list[_Step]:
        return _steps(self._first, self._view, self._adviser)

    def __str__(self) -> str:
        return "\n".join([*self.players, *self.warnings, *self.pages])

    _repr_pretty_ = as_printed

    def html(self) -> str:
        """The viewer with all the games, as one page that needs nothing else."""
        records = list(self._records.values())
        seat = None if isinstance(self._view, str) else int(self._view)
        reviews: Sequence[Review | None] = [None] * len(records)
        if self._grades:
            reviews = grade(records, self._method, self._progress, seat)
        games = {}
        drawing = games_with_progress("drawing", records, self._progress)
        for number, record, review in zip(self._records, drawing, reviews, strict=True):
            adviser = self._advisers[Options.parse(record["options"])]
            games[number] = describe_game(record, seat, adviser, review)
        return archive_page(games, self._view if seat is None else seat, self._policy_name)

    def _repr_html_(self) -> str:
        # A notebook that is not trusted drops the frame, and keeps the text.
        which = "The game" if len(self._records) == 1 else "The first game"
        summary = f"{which} as text. The viewer shows only in a notebook that is trusted."
        text = f"<details><summary>{summary}</summary><pre>{html.escape(str(self))}</pre></details>"
        return in_a_frame(self.html(), "820px") + text

    def picture(self, page: int = -1) -> NDArray[np.uint8]:
        """Draw the page with this index, by default the last, as an RGB array."""
        from onze.rendering.picture import Odds, table_picture  # text needs no pygame

        step, name = self._steps[page], self._policy_name
        if not name:
            return table_picture(step.scene)
        bars = [(words, odds, action == step.played) for action, words, odds in step.likely_moves]
        return table_picture(step.scene, Odds(f"{name} would play" if bars else name, bars))

    def save(self, path: str | os.PathLike[str], seconds: float = SECONDS) -> None:
        """Write the viewer as .html, or draw the game as a .gif or its last position as a .png.

        Args:
            path: The file, whose suffix says which of the three it is.
            seconds: How long a frame of the GIF lasts, from 0.02 to 60.

        Raises:
            OnzeError: If the path has another suffix or cannot be written.
        """
        file = read_file_path(path, "path")
        seconds = read_number(seconds, "seconds", *SECONDS_RANGE)
        check_outputs({"path": file})
        if file.suffix.lower() not in (".html", ".gif", ".png"):
            raise OnzeError(f"path must end in .html, .gif or .png, not {file}")
        if file.suffix.lower() == ".html":
            write_atomically(file, self.html().encode())
            return
        from onze.rendering.picture import png_bytes, write_gif

        if file.suffix.lower() == ".png":
            write_atomically(file, png_bytes(self.picture()))
            return
        pages = range(len(self._steps))
        with progress_bar(
            "drawing", None, " frames", self._progress, iterable=pages, leave=False
        ) as bar:
            write_gif(file, map(self.picture, bar), seconds)

    def _page(self, step: _Step) -> str:
        lines = [f"\n--- {step.heading} ---", table_text(step.scene)]
        if step.likely_moves:
            lines.append(f"{self._policy_name} would play:")
            lines += probability_lines(step.likely_moves, step.played)
        return "\n".join(lines)


def replay(
    record: RecordOrGame | Iterable[RecordOrGame],
    view: View = "all",
    policy: Spec | None = None,
    *,
    grades: bool = True,
    method: Method = "auto",
    progress: bool = True,
) -> Replay:
    """Go through a game, with a page for each decision and each round's end.

    Args:
        record: A record of a game or a `Game`, or a list of them.
        view: Whose cards are shown: a seat's number, "mover" or "all". A viewer for one seat holds
            nothing that this seat has not seen. Any other can switch between all the views.
        policy: Anything that `load` takes. Its likeliest moves are shown wherever the view shows
            the mover's hand.
        grades: Whether the viewer values and grades the moves, which takes most of its time.
        method: How they are valued, as for `move_values`.
        progress: Whether long work says what it will cost, and shows a progress bar.

    Returns:
        The pages, which can be printed, or saved as pictures or as the viewer.

    Raises:
        OnzeError: If the record is faulty, the view does not exist, or the policy cannot be loaded.

    Example:
        >>> game = replay({"cards": [2, 7, 6, 5, 11], "actions": [14]}, view=0)
        >>> print(game.pages[0].splitlines()[1])
        --- Before move 1 of 1 ---
    """
    records = dict(enumerate(as_records(record, progress), 1))
    return Replay(records, view, policy, grades, method, progress)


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
