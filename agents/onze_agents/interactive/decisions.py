"""The decisions in a record: those that were made, and the one where it stops."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from onze.core.errors import OnzeError
from onze.core.game import Game
from onze.core.user_input import read_integer
from onze.engine.state import CHANCE, OVER
from onze.records.record import Record, tidied
from onze.rendering.scene import Moment, moments

RecordOrGame: TypeAlias = Mapping[str, Any] | Game


def as_record(game: RecordOrGame) -> Record:
    return tidied(game.record() if isinstance(game, Game) else game)


def decisions_in(course: list[Moment]) -> list[Moment]:
    return [moment for moment in course if moment.game.legal_actions()]


def decision_at(record: Record, move: int | None) -> Moment:
    """The position before a move, counted from 1. By default, the one where the record stops."""
    course = moments(record)
    decisions = decisions_in(course)
    if move is not None and decisions:
        return decisions[read_integer(move, "move", 1, len(decisions)) - 1]
    actor = course[-1].game.actor
    if actor == OVER:
        ending = "ended in a forfeit" if "forfeit" in record else "is over"
        raise OnzeError(f"the game {ending}; choose a move from 1 to {len(decisions)}")
    if actor == CHANCE:
        raise OnzeError('the record stops before a card is taken; add that card to "cards"')
    return course[-1]
