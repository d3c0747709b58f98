"""Grading a game's moves, after the model of backgammon programs.

A move's loss is its value below the best move's, from the mover's view. Against a fixed opponent,
a seat's expected losses add up to its best possible result minus its expected result. So the
starting value, minus a seat's own losses and plus the other's, is the result without the luck.
"""

import dataclasses
import itertools
import textwrap
from collections.abc import Collection, Iterator
from typing import Literal, TypeAlias

from onze.core.errors import OnzeError
from onze.core.game import Game, engine_state
from onze.core.options import Options
from onze.core.progress import progress_bar
from onze.core.record import Record, Start, start_of
from onze.core.user_input import read_integer, read_integers
from onze.core.words import counted, joined, move_words, player_names, printable
from onze.engine.state import OVER
from onze.rendering.scene import TEXT_WIDTH, moments
from onze_agents.interactive.advice import (
    SLIP_NOTE,
    Measure,
    Method,
    MethodUsed,
    MoveValues,
    Valuer,
    basis_words,
    figure,
    measure_words,
)
from onze_agents.interactive.decisions import RecordOrGame, as_record, decisions_in

Mark: TypeAlias = Literal["inaccuracy", "mistake", "blunder"]

# The least loss in the chance of winning that earns each mark.
THRESHOLDS: dict[Mark, float] = {"blunder": 0.10, "mistake": 0.05, "inaccuracy": 0.02}
_RETURN_PER_CHANCE = 2  # a loss and a win are two units of return apart
_PLURALS = {"blunder": "blunders", "mistake": "mistakes", "inaccuracy": "inaccuracies"}


def mark_for(values: MoveValues, action: int) -> Mark | None:
    """An estimated loss counts with the low end of its interval, so that noise earns no mark."""
    loss = values.loss_intervals[action][0] if values.method == "search" else values.loss(action)
    if values.measure == "return":
        loss /= _RETURN_PER_CHANCE
    return next((mark for mark, least in THRESHOLDS.items() if loss >= least), None)


@dataclasses.dataclass(frozen=True)
class GradedMove:
    """One move of a reviewed game.

    Attributes:
        number: Its place among the game's moves, from 1.
        round: The round that it belongs to, from 1.
        seat: Who made it.
        action: Its action number.
        words: The move in words.
        values: What each legal action was worth, or None if there was only one.
        loss: How much less it was worth than the best move.
        mark: "inaccuracy", "mistake" or "blunder", from a loss of 2%, 5% or 10% in the chance of
            winning (0.04, 0.1 or 0.2 in return), and otherwise None.
        invalid_reply: Whether it was a random move in place of a language model's unreadable
            replies. Such a move has a loss, but no mark.
    """

    number: int
    round: int
    seat: int
    action: int
    words: str
    values: MoveValues | None
    loss: float
    mark: Mark | None
    invalid_reply: bool

    @property
    def forced(self) -> bool:
        """Whether it was the only legal move."""
        return self.values is None

    @property
    def after_slip(self) -> bool:
        """Whether its grade rests on a guess at what the other seat holds after a slip."""
        return self.values is not None and self.values.after_slip


@dataclasses.dataclass(frozen=True)
class SeatSummary:
    """How one seat did in a reviewed game. Figures are in the review's measure.

    Attributes:
        name: Who played it, if the record says.
        decisions: Its unforced moves, without those that stand in for invalid replies.
        invalid_replies: Its random moves in place of a language model's unreadable replies.
        total_loss: The sum of the losses of all its moves.
        error_rate: The mean loss of its `decisions`, or None if it had none.
        result: Its share of the win, or its return. None unless the game was played to its end.
        value: What it could expect before the deal, with perfect play on both sides. None without
            a `result`, or if the game is not solved.
        result_without_luck: The `value`, minus its own losses and plus the other seat's. If either
            seat is `perfect`, its mean over many games is the mean `result`. In one game it may
            lie outside the range of results. None without a `value`.
    """

    name: str | None
    decisions: int
    invalid_replies: int
    total_loss: float
    error_rate: float | None
    result: float | None
    value: float | None
    result_without_luck: float | None


@dataclasses.dataclass(frozen=True)
class Review:
    """What `review` found. It prints as `onze review` does.

    Attributes:
        moves: Every move of the game, in order.
        seats: A summary for each seat.
        measure: "chance" if the figures are chances of winning, "return" if they are returns.
        method: "solver", or "search" if the values and losses are estimates.
        forfeited_by: The seat that ended the game with an illegal action, if any did.
    """

    moves: list[GradedMove]
    seats: list[SeatSummary]
    measure: Measure
    method: MethodUsed
    forfeited_by: int | None

    def text(self, seat: int | None = None) -> str:
        """The unforced moves with their grades, then the summary, for one `seat` or for all."""
        seats = list(range(len(self.seats)))
        if seat is not None:
            seats = [read_integer(seat, "seat", 0, len(self.seats) - 1)]
        moves = [move for move in self.moves if move.seat in seats and not move.forced]
        heading = f"{measure_words(self.measure)} after each move, {basis_words(self.method)}."
        paragraphs = [textwrap.fill(heading, TEXT_WIDTH)]
        for number, in_round in itertools.groupby(moves, key=lambda move: move.round):
            lines = [line for move in in_round for line in self._move_lines(move)]
            paragraphs.append("\n".join([f"Round {number}", *lines]))
        paragraphs += [self._summary_text(shown) for shown in seats]
        paragraphs += [textwrap.fill(note, TEXT_WIDTH) for note in self._notes(moves)]
        return "\n\n".join(paragraphs)

    def __str__(self) -> str:
        return self.text()

    def _figure(self, value: float) -> str:
        return figure(value, self.measure)

    def _move_lines(self, move: GradedMove) -> Iterator[str]:
        values = move.values
        assert values is not None
        slip = "*" if move.after_slip else " "
        value = self._figure(values[move.action])
        yield f"{move.number:>4}  Player {move.seat}  {value:>6}{slip} {move.words}"
        if self._figure(move.loss) == self._figure(0) and not move.invalid_reply:
            return
        loss = self._figure(move.loss)
        if values.loss_intervals:
            low, high = map(self._figure, values.loss_intervals[move.action])
            loss += f" ({low} to {high})"
        label = "random, after invalid replies" if move.invalid_reply else move.mark
        verdict = f"{label}: loses" if label else "loses"
        yield f"{'':24}{verdict} {loss}"
        if label and move.loss > 0:
            best = self._figure(values[values.best])
            yield f"{'best':>14}  {best:>6}  {values.words[values.best]}"

    def _summary_text(self, seat: int) -> str:
        summary = self.seats[seat]
        marks = [move.mark for move in self.moves if move.seat == seat]
        counts = [counted(marks.count(mark), mark, _PLURALS[mark]) for mark in THRESHOLDS]
        rows = {"Unforced moves": f"{summary.decisions}, with {joined(counts)}"}
        if summary.invalid_replies:
            rows["Invalid replies"] = counted(summary.invalid_replies, "random move")
        figures = {
            "Error rate, per move": summary.error_rate,
            "Total loss": summary.total_loss,
            "Value before the deal": summary.value,
            "Result": summary.result,
            "Result without luck": summary.result_without_luck,
        }
        rows |= {name: self._figure(value) for name, value in figures.items() if value is not None}
        title = f"Player {seat} ({summary.name})" if summary.name else f"Player {seat}"
        return "\n".join([title, *(f"  {name:<23}{text}" for name, text in rows.items())])

    def _notes(self, moves: list[GradedMove]) -> Iterator[str]:
        if any(move.after_slip for move in moves):
            yield f"* After the other seat's slip: {SLIP_NOTE}."
        if self.method == "search":
            yield "All losses are estimates, with 95% intervals. Marks go by an interval's low end."
        if self.forfeited_by is not None:
            yield f"Player {self.forfeited_by} then forfeited, so the game has no result to judge."
        elif self.seats[0].result is None:
            yield "The record stops before the end, so the game has no result to judge."
        elif self.seats[0].value is None:
            yield "The luck cannot be taken out of the result, because the game is not solved."
        else:
            yield "Without luck means the value, minus a seat's own losses and plus the other's."


def review(record: RecordOrGame, *, method: Method = "auto", progress: bool = True) -> Review:
    """Grade every move of a game against the best one, from what its mover had seen.

    Losses are in chances of winning, or in returns under `reward="points"`. Their sum is not a
    policy's exploitability: a policy that never mixes may lose nothing here and still be exploited.

    Args:
        record: A record of a game, or a `Game`. It need not be finished.
        method: How the moves are valued, as for `move_values`.
        progress: Whether a long review shows a progress bar.

    Returns:
        Each move's loss and mark, and each seat's error rate and result without luck.

    Raises:
        OnzeError: If the record is faulty or holds no move, or if the solver is asked for and
            cannot solve the game.

    Example:
        >>> options = {"episode": "round", "deck": [0, 1, 0, 0, 1, 1, 1, 0, 0, 1, 1]}
        >>> graded = review({"options": options, "cards": [2, 7, 6, 5, 11], "actions": [14]})
        >>> graded.moves[0].words, graded.moves[0].mark
        ('6 (England)', 'blunder')
    """
    record = as_record(record)
    course, actions = moments(record), record["actions"]
    if not actions:
        ending = "was forfeited before its first move" if "forfeit" in record else "has no move"
        raise OnzeError(f"the game {ending}, so there is nothing to review")
    options = Options.parse(record["options"])
    valuer, at_random = Valuer(options, method=method, progress=progress), _invalid_replies(record)
    made = list(zip(decisions_in(course), actions, strict=False))  # the last may still be open
    moves = []
    with progress_bar("reviewing", len(made), " moves", progress, leave=False) as bar:
        for number, (moment, action) in enumerate(made, start=1):
            moves.append(_graded(number, moment.game, action, valuer, number in at_random))
            bar.update()

    end = course[-1].game
    is_played_out = end.actor == OVER and "forfeit" not in record
    results = valuer.results(end) if is_played_out else None
    start = start_of(record) or Start(scores=[0] * options.num_players, first_player=0)
    values = valuer.start_values(**start) if is_played_out else None
    seats = [
        _summary(seat, name, moves, results, values)
        for seat, name in enumerate(_names(record, options.num_players))
    ]
    forfeited_by = decisions_in(course)[-1].game.actor if "forfeit" in record else None
    return Review(moves, seats, valuer.measure, valuer.method, forfeited_by)


def _invalid_replies(record: Record) -> Collection[int]:
    """The numbers of the moves that a language model left to chance."""
    name, listed = '"invalid_replies"', record.get("invalid_replies")
    if listed is None:  # also the null that a table of records writes in place of a missing key
        return ()
    numbers = read_integers(listed, name)
    return {read_integer(number, name, 1, len(record["actions"])) for number in numbers}


def _names(record: Record, players: int) -> list[str | None]:
    names = record.get("players")
    if not isinstance(names, list) or len(names) != players:
        return [None] * players
    return [printable(str(name)) for name in names]


def _graded(number: int, game: Game, action: int, valuer: Valuer, at_random: bool) -> GradedMove:
    values = valuer.values(game) if len(game.legal_actions()) > 1 else None
    return GradedMove(
        number=number,
        round=int(engine_state(game)["round"][0]) + 1,
        seat=game.actor,
        action=action,
        words=move_words(action, game.actor, player_names(len(game.scores))),
        values=values,
        loss=0.0 if values is None else values.loss(action),
        mark=None if values is None or at_random else mark_for(values, action),
        invalid_reply=at_random,
    )


def _summary(
    seat: int,
    name: str | None,
    moves: list[GradedMove],
    results: list[float] | None,
    values: list[float] | None,
) -> SeatSummary:
    own = [move for move in moves if move.seat == seat]
    chosen = [move for move in own if not move.forced and not move.invalid_reply]
    total_loss = sum(move.loss for move in own)
    others_loss = sum(move.loss for move in moves if move.seat != seat)
    return SeatSummary(
        name=name,
        decisions=len(chosen),
        invalid_replies=sum(move.invalid_reply for move in own),
        total_loss=total_loss,
        error_rate=sum(move.loss for move in chosen) / len(chosen) if chosen else None,
        result=None if results is None else results[seat],
        value=None if values is None else values[seat],
        result_without_luck=None if values is None else values[seat] - total_loss + others_loss,
    )
