"""Grading a game's moves, after the model of backgammon programs.

A move's loss is its value below the best move's, from the mover's view. Against a fixed opponent,
a seat's expected losses add up to its best possible result minus its expected result. So the
starting value, minus a seat's own losses and plus the other's, is the result without the luck.
"""

import collections
import dataclasses
import itertools
import sys
import textwrap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias, overload

import numpy as np

from onze.core.errors import OnzeError
from onze.core.game import Game, checked_options, engine_state
from onze.core.options import Options
from onze.core.progress import progress_bar
from onze.core.record import Record, Start, start_of
from onze.core.user_input import read_integer, read_integers
from onze.core.words import (
    as_printed,
    card_words,
    counted,
    duration_words,
    joined,
    move_words,
    player_names,
    printable,
)
from onze.engine.actions import CARD_OF
from onze.engine.state import OVER
from onze.rendering.scene import TEXT_WIDTH, Moment, moments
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
from onze_agents.interactive.decisions import (
    RecordOrGame,
    as_records,
    decisions_in,
    is_several,
)

Mark: TypeAlias = Literal["inaccuracy", "mistake", "blunder"]

# The least loss in the chance of winning that earns each mark.
THRESHOLDS: dict[Mark, float] = {"blunder": 0.10, "mistake": 0.05, "inaccuracy": 0.02}
ESTIMATES_NOTE = "All losses are estimates, with 95% intervals. Marks go by an interval's low end."
_WORTH_SAYING_SECONDS = 30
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

    def loss_text(self) -> str | None:
        """The loss as a figure, with its interval if it is an estimate. None if it rounds to 0."""
        values = self.values
        if values is None or figure(self.loss, values.measure) == figure(0, values.measure):
            return None
        text = figure(self.loss, values.measure)
        if values.loss_intervals:
            low, high = (figure(end, values.measure) for end in values.loss_intervals[self.action])
            text += f" ({low} to {high})"
        return text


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
        method: "solver", "near_equilibrium", or "search" if the values and losses are estimates.
        forfeited_by: The seat that ended the game with an illegal action, if any did.
        next_values: What each action is worth where the record stops, if a seat has a choice there.
        playout_policy: The name of the policy that plays the playouts of a search, or None.
    """

    moves: list[GradedMove]
    seats: list[SeatSummary]
    measure: Measure
    method: MethodUsed
    forfeited_by: int | None
    next_values: MoveValues | None
    playout_policy: str | None

    def text(self, seat: int | None = None) -> str:
        """The unforced moves with their grades, then the summary, for one `seat` or for all."""
        seats = list(range(len(self.seats)))
        if seat is not None:
            seats = [read_integer(seat, "seat", 0, len(self.seats) - 1)]
        moves = [move for move in self.moves if move.seat in seats and not move.forced]
        basis = basis_words(self.method, self.playout_policy)
        heading = f"{measure_words(self.measure)} after each move, {basis}."
        paragraphs = [textwrap.fill(heading, TEXT_WIDTH)]
        for number, in_round in itertools.groupby(moves, key=lambda move: move.round):
            lines = [line for move in in_round for line in self._move_lines(move)]
            paragraphs.append("\n".join([f"Round {number}", *lines]))
        paragraphs += [self._summary_text(shown) for shown in seats]
        paragraphs += [textwrap.fill(note, TEXT_WIDTH) for note in self._notes(moves)]
        return "\n\n".join(paragraphs)

    def __str__(self) -> str:
        return self.text()

    _repr_pretty_ = as_printed

    def title(self, seat: int) -> str:
        """A `seat`'s number, with the name of its player if the record has one."""
        name = self.seats[seat].name
        return f"Player {seat} ({name})" if name else f"Player {seat}"

    def summary(self, seat: int) -> dict[str, str]:
        """A `seat`'s figures as text, under their names."""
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
        return rows

    def _figure(self, value: float) -> str:
        return figure(value, self.measure)

    def _move_lines(self, move: GradedMove) -> Iterator[str]:
        values = move.values
        assert values is not None
        slip = "*" if move.after_slip else " "
        value = self._figure(values[move.action])
        yield f"{move.number:>4}  Player {move.seat}  {value:>6}{slip} {move.words}"
        if not (move.loss_text() or move.invalid_reply):
            return
        label = "random, after invalid replies" if move.invalid_reply else move.mark
        verdict = f"{label}: loses" if label else "loses"
        yield f"{'':24}{verdict} {move.loss_text() or self._figure(0)}"
        if label and move.loss > 0:
            best = self._figure(values[values.best])
            yield f"{'best':>14}  {best:>6}  {values.words[values.best]}"

    def _summary_text(self, seat: int) -> str:
        rows = self.summary(seat).items()
        return "\n".join([self.title(seat), *(f"  {name:<23}{text}" for name, text in rows)])

    def _notes(self, moves: list[GradedMove]) -> Iterator[str]:
        if any(move.after_slip for move in moves):
            yield f"* After another seat's slip: {SLIP_NOTE}."
        if self.method == "search":
            yield ESTIMATES_NOTE
        if self.forfeited_by is not None:
            yield f"Player {self.forfeited_by} then forfeited, so the game has no result to judge."
        elif self.seats[0].result is None:
            yield "The record stops before the end, so the game has no result to judge."
        elif self.seats[0].value is None:
            yield "Luck can be taken out of the result only in a solved game for two players."
        else:
            yield "Without luck means the value, minus a seat's own losses and plus the other's."


class CardLosses(NamedTuple):
    """What a player lost by its unforced moves with one card.

    Attributes:
        moves: How many such moves it made.
        marked: How many of them were inaccuracies, mistakes or blunders.
        loss: The sum of their losses.
    """

    moves: int
    marked: int
    loss: float


@dataclasses.dataclass(frozen=True)
class Reviews:
    """What `review` found in several games. It prints as `onze review` does for a whole file.

    Attributes:
        games: The review of each game, in order.
    """

    games: list[Review]

    def by_card(self, seat: int | None = None) -> dict[str, dict[int, CardLosses]]:
        """Each player's losses by the card that it played, the costliest card first.

        A player goes by its name in the records, or else by its seat. With `seat`, only the moves
        of that seat count. Random moves after invalid replies are left out.
        """
        moves: dict[str, dict[int, list[GradedMove]]] = {}
        for game in self.games:
            for move in game.moves:
                if seat in (None, move.seat) and not (move.forced or move.invalid_reply):
                    name = game.seats[move.seat].name or f"Player {move.seat}"
                    card = int(CARD_OF[move.action])
                    moves.setdefault(name, {}).setdefault(card, []).append(move)
        players = {}
        for name, by_card in moves.items():
            losses = {
                card: CardLosses(len(own), sum(bool(m.mark) for m in own), sum(m.loss for m in own))
                for card, own in by_card.items()
            }
            players[name] = dict(sorted(losses.items(), key=lambda item: -item[1].loss))
        return players

    def text(self, seat: int | None = None) -> str:
        """A table for each player, of all its moves or of those in one `seat`."""
        measure = self.games[0].measure
        bases = dict.fromkeys(basis_words(game.method, game.playout_policy) for game in self.games)
        heading = (
            f"{measure_words(measure)} that was thrown away in {counted(len(self.games), 'game')}, "
            f"{'; in other games, '.join(bases)}."
        )
        if any(game.method == "search" for game in self.games):
            heading += (
                " The sums are somewhat too high, since the best estimate is often a lucky one."
            )
        paragraphs = [textwrap.fill(heading, TEXT_WIDTH)]
        for name, by_card in self.by_card(seat).items():
            rows = {card_words(card): losses for card, losses in by_card.items()}
            rows["All"] = CardLosses(*map(sum, zip(*by_card.values(), strict=True)))
            lines = [
                name,
                f"  {'Card played':<15}{'Moves':>7}{'Marked':>8}{'Loss':>11}{'Per move':>10}",
            ]
            for card, (count, marked, loss) in rows.items():
                total, mean = figure(loss, measure), figure(loss / count, measure)
                lines.append(f"  {card:<15}{count:>7,}{marked:>8,}{total:>11}{mean:>10}")
            paragraphs.append("\n".join(lines))
        return "\n\n".join(paragraphs)

    def __str__(self) -> str:
        return self.text()

    _repr_pretty_ = as_printed


@overload
def review(record: RecordOrGame, *, method: Method = "auto", progress: bool = True) -> Review: ...  # type: ignore[overload-overlap]


@overload
def review(
    record: Iterable[RecordOrGame], *, method: Method = "auto", progress: bool = True
) -> Reviews: ...


def review(
    record: RecordOrGame | Iterable[RecordOrGame], *, method: Method = "auto", progress: bool = True
) -> Review | Reviews:
    """Grade every move of a game against the best one, from what its mover had seen.

    Losses are in chances of winning, or in returns under `reward="points"`. Their sum is not a
    policy's exploitability: a policy that never mixes may lose nothing here and still be exploited.

    Args:
        record: A record of a game, or a `Game`. It need not be finished. Or a list of them.
        method: How the moves are valued, as for `move_values`.
        progress: Whether a long review says what it will cost, and shows a progress bar.

    Returns:
        Each move's loss and mark, and each seat's error rate and result without luck. For
        a list, a review of each game and every player's losses by card.

    Raises:
        OnzeError: If the record is faulty or holds no move, or if the solver is asked for and
            cannot solve the game.

    Example:
        >>> options = {"episode": "round", "deck": [0, 1, 0, 0, 1, 1, 1, 0, 0, 1, 1]}
        >>> graded = review({"options": options, "cards": [2, 7, 6, 5, 11], "actions": [14]})
        >>> graded.moves[0].words, graded.moves[0].mark
        ('6 (England)', 'blunder')
    """
    records = as_records(record, progress)
    if is_several(record):
        return review_several(records, method, progress)
    if not records[0]["actions"]:
        ending = "was forfeited before its first move" if "forfeit" in records[0] else "has no move"
        raise OnzeError(f"the game {ending}, so there is nothing to review")
    return grade(records, method, progress)[0]


def review_several(records: Sequence[Record], method: Method, progress: bool) -> Reviews:
    """The records have been checked."""
    if _mix_rewards(records):
        raise OnzeError("losses under two kinds of reward do not add up; review them apart")
    return Reviews(grade(records, method, progress))


def _mix_rewards(records: Iterable[Record]) -> bool:
    return len({record["options"]["reward"] for record in records}) > 1


def grade(
    records: Sequence[Record],
    method: Method = "auto",
    progress: bool = True,
    seat: int | None = None,
) -> list[Review]:
    """With `seat`, a review holds only that seat's moves, and so nothing that it has not seen.

    All the reviews are in one measure, which is the return if the games' rewards differ.
    """
    at_random = [_invalid_replies(record) for record in records]
    measure: Measure | None = "return" if _mix_rewards(records) else None
    courses: list[tuple[Options, list[Moment]]] = []
    valuers: dict[Options, Valuer] = {}
    waiting: dict[Options, list[Game]] = collections.defaultdict(list)
    starts: dict[Game, tuple[list[int], list[int]]] = {}
    for record in games_with_progress("replaying", records, progress):
        course = moments(record)
        options = checked_options(course[0].game)
        courses.append((options, course))
        if options not in valuers:
            valuers[options] = Valuer(options, measure, method, progress and len(records) == 1)
        for game in (moment.game for moment in course):
            if len(game.legal_actions()) > 1 and seat in (None, game.actor):
                waiting[options].append(game)
                starts[game] = _round_start(game)

    if progress:
        played = collections.Counter(options for options, _ in courses)
        seconds = sum(valuers[key].seconds_for(waiting[key], played[key]) for key in played)
        _announce(len(starts), seconds)
    values: dict[Game, MoveValues] = {}
    with progress_bar("grading", len(starts), " moves", progress, leave=False) as bar:
        for options, games in waiting.items():
            for game in sorted(games, key=starts.__getitem__):  # the solver meets each round once
                values[game] = valuers[options].values(game)
                bar.update()
    summing = games_with_progress("summing up", records, progress)
    return [
        _review(record, course, values, valuers[options], random, seat)
        for record, (options, course), random in zip(summing, courses, at_random, strict=True)
    ]


def games_with_progress(doing: str, records: Collection[Record], shown: bool) -> Iterable[Record]:
    return progress_bar(doing, len(records), " games", shown, iterable=records, leave=False)


def _announce(moves: int, seconds: float) -> None:
    if seconds >= _WORTH_SAYING_SECONDS:
        print(
            f"Grading {moves:,} moves can take {duration_words(seconds)} on one core. For less, "
            "press Ctrl-C and give --game N or --method search; `replay` also takes --no-grades.",
            file=sys.stderr,
        )


def _round_start(game: Game) -> tuple[list[int], list[int]]:
    state = engine_state(game)[0]
    return sorted(state["aside"].tolist()), np.roll(game.scores, -state["first"]).tolist()


def _review(
    record: Record,
    course: list[Moment],
    values: Mapping[Game, MoveValues],
    valuer: Valuer,
    at_random: Collection[int],
    only: int | None,
) -> Review:
    decisions = [moment.game for moment in decisions_in(course)]  # the last may still be open
    moves = [
        _graded(number, game, action, values.get(game), number in at_random)
        for number, (game, action) in enumerate(zip(decisions, record["actions"], strict=False), 1)
        if only in (None, game.actor)
    ]
    end = course[-1].game
    is_played_out = end.actor == OVER and "forfeit" not in record
    results = valuer.results(end) if is_played_out else None
    start = start_of(record) or Start(scores=[0] * len(end.scores), first_player=0)
    at_start = valuer.start_values(**start) if is_played_out and only is None else None
    seats = [
        _summary(seat, name, moves, results, at_start) for seat, name in enumerate(names_in(record))
    ]
    forfeited_by = decisions[-1].actor if "forfeit" in record else None
    return Review(
        moves,
        seats,
        valuer.measure,
        valuer.method,
        forfeited_by,
        values.get(end),
        valuer.playout_policy,
    )


def _invalid_replies(record: Record) -> Collection[int]:
    """The numbers of the moves that a language model left to chance."""
    name, listed = '"invalid_replies"', record.get("invalid_replies")
    if listed is None:  # also the null that a table of records writes in place of a missing key
        return ()
    numbers = read_integers(listed, name)
    return {read_integer(number, name, 1, len(record["actions"])) for number in numbers}


def names_in(record: Record) -> list[str | None]:
    """Who played each seat, if the record says."""
    names, players = record.get("players"), record["options"]["num_players"]
    if not isinstance(names, list) or len(names) != players:
        return [None] * players
    return [printable(str(name)) for name in names]


def _graded(
    number: int, game: Game, action: int, values: MoveValues | None, at_random: bool
) -> GradedMove:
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
