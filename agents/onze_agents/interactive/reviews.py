"""Grading a game's moves, after the model of backgammon programs.

A move's loss is its value below the best move's, from the mover's view. Against a fixed opponent,
a seat's expected losses add up to its best possible result minus its expected result. So the
starting value, minus a seat's own losses and plus the other's, is the result without the luck.
"""

from collections.abc import Collection

from tqdm import tqdm

from onze.core.errors import OnzeError
from onze.core.game import Game, engine_state
from onze.core.options import Options
from onze.core.record_format import Record, Start, start_of
from onze.core.user_input import read_integer, read_integers
from onze.core.words import move_words, player_names, printable
from onze.engine.state import OVER
from onze.rendering.scene import moments
from onze_agents.interactive.decisions import RecordOrGame, as_record, decisions_in
from onze_agents.interactive.grades import GradedMove, Review, SeatSummary, mark_for
from onze_agents.interactive.move_values import Method, Valuer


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
    bar = tqdm(made, "reviewing", unit=" moves", delay=2, leave=False, disable=not progress)
    moves = [
        _graded(number, moment.game, action, valuer, number in at_random)
        for number, (moment, action) in enumerate(bar, start=1)
    ]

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
