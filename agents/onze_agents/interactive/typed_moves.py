"""From what a person types to an action, one part of the move at a time or all at once."""

import re
from typing import NamedTuple

from onze.core.errors import OnzeError
from onze.core.game import Game
from onze.core.words import CARD_NAMES, joined
from onze.engine.actions import ARGENTINA, NO_TARGET, TABLE
from onze.engine.state import NO_CARD

CARD, TARGET, VALUE = range(3)

_CARDS_BY_NAME = {name.lower(): card for card, name in CARD_NAMES.items()}
_INTRODUCES = {
    **dict.fromkeys(("on", "at", "player", "p"), TARGET),
    **dict.fromkeys(("name", "naming", "guess", "take", "taking"), VALUE),
}
_ONESELF = ("me", "myself", "self", "you", "yourself")
_NOTHING = ("nothing", "none", "no", "keep")
_FILLERS = ("play", "card", "the", "and", "back", ",", ".")


class Choice(NamedTuple):
    """The legal moves that fit what has been typed so far."""

    moves: dict[int, tuple[int, int, int]]  # action: card, target's seat, value
    seat: int
    players: int
    asking: int = CARD  # always first, so that even a forced move waits for its player

    @classmethod
    def at(cls, game: Game) -> "Choice":
        seat, players, moves = game.actor, len(game.scores), {}
        for action in game.legal_actions():
            card, offset, value = TABLE[action]
            moves[action] = (
                card,
                offset if offset == NO_TARGET else (seat + offset) % players,
                value,
            )
        return cls(moves, seat, players)

    @property
    def action(self) -> int | None:
        """The move, once only one is left."""
        return min(self.moves) if len(self.moves) == 1 and self.asking != CARD else None

    def options(self, part: int) -> list[int]:
        return sorted({move[part] for move in self.moves.values()})

    def answered(self, text: str) -> "Choice":
        """Narrow the moves down, or raise an OnzeError that says what is wrong."""
        terms = _terms(text, self.seat)
        if not terms and (text.strip() or len(self.options(self.asking)) > 1):
            raise OnzeError(self._advice(self.asking))
        if terms and self.asking == CARD and terms[0][0] is not None:
            raise OnzeError(f"Start with the card. {self._advice(CARD)}")
        choice, part = self, self.asking
        for place, (marked, number) in enumerate(terms, start=1):
            if marked is None and part == TARGET and choice._target_goes_unsaid(len(terms) - place):
                part = VALUE
            part = part if marked is None else marked
            choice = choice._with(part, number)
            part += 1
        return choice._replace(asking=TARGET if len(choice.options(TARGET)) > 1 else VALUE)

    def _target_goes_unsaid(self, terms_to_come: int) -> bool:
        guesses_at_only_opponent = self.players == 2 and self.options(CARD) == [11]
        return self.options(TARGET) == [NO_TARGET] or (
            guesses_at_only_opponent and not terms_to_come
        )

    def _with(self, part: int, number: int) -> "Choice":
        if part > VALUE:
            raise OnzeError("That is more than one move.")
        moves = {action: move for action, move in self.moves.items() if move[part] == number}
        if not moves:
            raise OnzeError(self._advice(part))
        return self._replace(moves=moves)

    def _advice(self, part: int) -> str:
        options, card = self.options(part), self.options(CARD)[0]
        if part == CARD:
            return f"You can {'only ' * (len(options) == 1)}play {joined(options, 'or')}."
        if options == [NO_TARGET if part == TARGET else NO_CARD]:
            return f"The {card} has no such choice now."
        if part == TARGET:
            return f"Choose player {joined(options, 'or')}."
        verb = "take back" if card == ARGENTINA else "name"
        return f"You can {verb} {joined([value or 'nothing' for value in options], 'or')}."


def _terms(text: str, seat: int) -> list[tuple[int | None, int]]:
    """Each number in the text, with the part of a move that its words say it is."""
    terms: list[tuple[int | None, int]] = []
    part = None
    plain = re.sub(r"(?<=[0-9]) ?\([a-z]+\)", "", text.lower())  # "7 (Italia)" is one card
    for word in re.findall(r"[a-z]+|[0-9]{1,9}|\S", plain):
        if word in _INTRODUCES:
            part = _INTRODUCES[word]
        elif word not in _FILLERS:
            terms.append(_term(word, part, seat))
            part = None
    return terms


def _term(word: str, part: int | None, seat: int) -> tuple[int | None, int]:
    if word in _ONESELF:
        return TARGET, seat
    if word in _NOTHING:
        return VALUE, NO_CARD
    if word in _CARDS_BY_NAME:
        return part, _CARDS_BY_NAME[word]
    if not re.fullmatch("[0-9]+", word):
        raise OnzeError(f"{word[:20]!a} is no card, player or command. Type help to see them.")
    return part, int(word)
