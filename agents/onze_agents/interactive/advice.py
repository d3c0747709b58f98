"""Advice on one position: what each move is worth, and what a policy would do."""

import dataclasses

from onze.core.options import Options
from onze.rendering.text import table_text
from onze_agents.interactive.advisers import (
    Adviser,
    LikelyMove,
    default_policy,
    probability_lines,
    warning_lines,
)
from onze_agents.interactive.decisions import RecordOrGame, as_record, decision_at
from onze_agents.interactive.move_values import Method, MoveValues, Valuer
from onze_agents.loading.load import Spec


@dataclasses.dataclass(frozen=True)
class Advice:
    """What `advise` found. It prints as `onze advise` does.

    Attributes:
        table: The table as the mover sees it, as text.
        values: What each legal action is worth.
        policy: The name of the policy that was asked.
        probabilities: Its probability for each legal action, the likeliest first.
        warnings: What may make those probabilities wrong.
    """

    table: str
    values: MoveValues
    policy: str
    probabilities: dict[int, float]
    warnings: tuple[str, ...]

    def __str__(self) -> str:
        moves = [
            LikelyMove(action, self.values.words[action], probability)
            for action, probability in self.probabilities.items()
        ]
        return f"{self.table}\n\n{self.values}\n\n{habits_text(self.policy, moves, self.warnings)}"


def advise(
    record: RecordOrGame,
    move: int | None = None,
    *,
    policy: Spec | None = None,
    method: Method = "auto",
) -> Advice:
    """Show a position as its mover sees it, what each move is worth, and what a policy would do.

    Args:
        record: A record of a game, or a `Game`.
        move: The decision, counted from 1. By default, the one where the record stops.
        policy: Anything that `load` takes. By default the shipped agent, or else "counter".
        method: How the moves are valued, as for `move_values`.

    Returns:
        The advice. Its values are chances of winning, or expected returns under `reward="points"`.

    Raises:
        OnzeError: If the record is faulty, no seat is to move, or the policy cannot be loaded.

    Example:
        >>> options = {"episode": "round", "deck": [0, 1, 0, 0, 1, 1, 1, 0, 0, 1, 1]}
        >>> advice = advise({"options": options, "cards": [2, 7, 5, 6, 11]}, policy="greedy")
        >>> advice.probabilities[advice.values.best]
        1.0
    """
    record = as_record(record)
    options, moment = Options.parse(record["options"]), decision_at(record, move)
    adviser = Adviser(default_policy(record["options"]) if policy is None else policy, options)
    values = Valuer(options, method=method).values(moment.game)
    moves = adviser.likeliest_moves(moment.game)
    probabilities = {likely.action: likely.probability for likely in moves}
    table = table_text(moment.scene("mover"))
    return Advice(table, values, adviser.name, probabilities, adviser.warnings)


def habits_text(name: str, moves: list[LikelyMove], warnings: tuple[str, ...]) -> str:
    """The moves that a policy makes, without those whose probability would print as zero."""
    made = [move for move in moves if round(move.probability, 3) > 0]
    heading = f"How often {name} would make each move:"
    return "\n".join([heading, *probability_lines(made), *warning_lines(name, warnings)])
