"""From the words of a move to its action, one part of the move at a time or all at once.

`onze play` reads what a person types with this, and `replies` the move that a model ends with.
"""

import re
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from onze.core.errors import OnzeError
from onze.core.words import CARD_LABELS, CARD_NAMES, joined
from onze.engine.actions import ARGENTINA, GUESS, NO_TARGET, TABLE
from onze.engine.state import NO_CARD


class Part(IntEnum):
    """The parts of a move, in the order in which they are said."""

    CARD = 0
    TARGET = 1
    VALUE = 2


class _Term(NamedTuple):
    part: Part | None  # None unless the words around the number say which part it is
    number: int


ONESELF = ("me", "myself", "self", "you", "yourself")
NOTHING = ("nothing", "none", "no", "keep")

_FILLERS = ("play", "card", "the", "and", "back", ",", ".")
_INTRODUCES = {
    **dict.fromkeys(("on", "at", "player", "p"), Part.TARGET),
    **dict.fromkeys(("name", "naming", "guess", "take", "taking"), Part.VALUE),
}


class PartialMove(NamedTuple):
    """The legal moves that fit what has been said so far."""

    moves: dict[int, tuple[int, int, int]]  # action: card, target's seat, value
    seat: int
    players: int
    asking: Part = Part.CARD  # always first, so that even a forced move waits for its player

    @classmethod
    def among(cls, legal_actions: Iterable[int], seat: int, players: int) -> "PartialMove":
        moves = {}
        for action in legal_actions:
            card, offset, value = TABLE[action]
            target = NO_TARGET if offset == NO_TARGET else (seat + offset) % players
            moves[action] = card, target, value
        return cls(moves, seat, players)

    @property
    def action(self) -> int | None:
        """The move, once only one is left."""
        if len(self.moves) > 1 or self.asking == Part.CARD:
            return None
        return next(iter(self.moves))

    def choices(self, part: Part) -> list[int]:
        return sorted({move[part] for move in self.moves.values()})

    def answered(self, text: str) -> "PartialMove":
        """Narrow the moves down, or raise an OnzeError that says what is wrong."""
        terms = _terms(text, self.seat)
        if not terms and (text.strip() or len(self.choices(self.asking)) > 1):
            raise OnzeError(self.what_fits(self.asking))
        if terms and self.asking == Part.CARD and terms[0].part is not None:
            raise OnzeError(f"Start with the card. {self.what_fits(Part.CARD)}")
        move, next_part = self, int(self.asking)
        for place, (part, number) in enumerate(terms, start=1):
            if part is None:
                part = move._unmarked_part(next_part, is_last=place == len(terms))
            move = move._narrowed(part, number)
            next_part = part + 1
        has_targets = len(move.choices(Part.TARGET)) > 1
        return move._replace(asking=Part.TARGET if has_targets else Part.VALUE)

    def what_fits(self, part: Part) -> str:
        """A sentence that lists the choices for one part of the move."""
        choices, card = self.choices(part), self.choices(Part.CARD)[0]
        if part == Part.CARD:
            verb = "only play" if len(choices) == 1 else "play"
            return f"You can {verb} {joined(choices, 'or')}."
        if choices == [NO_TARGET if part == Part.TARGET else NO_CARD]:
            return f"The {card} has no such choice now."
        if part == Part.TARGET:
            targets = ["yourself" if seat == self.seat else f"player {seat}" for seat in choices]
            return f"Choose {joined(targets, 'or')}."
        verb = "take back" if card == ARGENTINA else "name"
        return f"You can {verb} {joined([value or 'nothing' for value in choices], 'or')}."

    def _unmarked_part(self, next_part: int, is_last: bool) -> Part:
        """Which part a bare number is. A target may go unsaid where there is no choice of one."""
        if next_part > Part.VALUE:
            raise OnzeError("That is more than one move.")
        has_no_target = self.choices(Part.TARGET) == [NO_TARGET]
        guesses_at_only_opponent = self.players == 2 and self.choices(Part.CARD) == [GUESS]
        if next_part == Part.TARGET and (has_no_target or (guesses_at_only_opponent and is_last)):
            return Part.VALUE
        return Part(next_part)

    def _narrowed(self, part: Part, number: int) -> "PartialMove":
        moves = {action: move for action, move in self.moves.items() if move[part] == number}
        if not moves:
            raise OnzeError(self.what_fits(part))
        return self._replace(moves=moves)


def with_cards_as_numbers(text: str) -> str:
    """Lower-case text, in which "Italia", "7 (Italia)" and "Italia (7)" have all become "7"."""
    text = text.lower()
    for card, label in CARD_LABELS.items():
        text = re.sub(rf"\b{card} ?\({label.lower()}\)", str(card), text)
    for card, name in CARD_NAMES.items():
        before, after = f"{card}[ :-]{{0,3}}", rf" ?\({card}\)| {card}\b"
        text = re.sub(rf"\b(?:{before})?{name.lower()}\b(?:{after})?", str(card), text)
    return text


def _terms(text: str, seat: int) -> list[_Term]:
    """Each number in the text, with the part of a move that its words say it is."""
    terms = []
    part = None
    for word in re.findall(r"[a-z]+|[0-9]{1,9}|\S", with_cards_as_numbers(text)):
        if word in _INTRODUCES:
            part = _INTRODUCES[word]
        elif word not in _FILLERS:
            terms.append(_term(word, part, seat))
            part = None
    return terms


def _term(word: str, part: Part | None, seat: int) -> _Term:
    if word in ONESELF:
        return _Term(Part.TARGET, seat)
    if word in NOTHING:
        return _Term(Part.VALUE, NO_CARD)
    if not re.fullmatch("[0-9]+", word):
        raise OnzeError(f"{word[:20]!a} is no card, player or command. Type help to see them.")
    return _Term(part, int(word))
