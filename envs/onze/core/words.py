"""The words for cards, players and moves, and what each action number means."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from onze.core.options import Options
from onze.engine.actions import (
    ARGENTINA,
    COMPARE,
    DISCARD,
    ENGLAND,
    FRANCE,
    GUESS,
    ITALIA,
    LIMIT,
    LOOK,
    NO_TARGET,
    SHUFFLE,
    SWAP,
    TABLE,
    WAIT,
)
from onze.engine.state import NO_CARD, Card

CARD_NAMES = {ENGLAND: "England", ITALIA: "Italia", ARGENTINA: "Argentina", FRANCE: "France"}
_VERBS = {
    DISCARD: "discard",
    LOOK: "look",
    SWAP: "swap",
    SHUFFLE: "shuffle",
    COMPARE: "compare",
    LIMIT: "limit 13",
    GUESS: "guess",
}
CARD_LABELS = CARD_NAMES | _VERBS  # short enough to print on a card
YOU = "you"

_RULES = {
    DISCARD: "A player (or you) discards, draws, and applies the discarded card.",
    LOOK: "See a player's card.",
    SWAP: "Exchange cards with a player.",
    SHUFFLE: "If your other card is 6, shuffle it into the deck and draw.",
    COMPARE: "Compare cards with a player, who is out if yours is higher.",
    ENGLAND: "Playing or discarding it puts you out.",
    ITALIA: "You are protected until your next turn.",
    LIMIT: "If your two cards sum to more than 13, you must play it and are out.",
    ARGENTINA: "You may exchange your other card for one in your pile, except a 9.",
    FRANCE: "You must play it if you also hold 7. It does nothing.",
    GUESS: "Name a card. If the player you choose holds it, they are out.",
}


def card_rule(card: Card, options: Options) -> str:
    if card == SHUFFLE and options.four_trigger == "held":
        return "If you hold it with 6, you shuffle the 6 in and draw. It does nothing."
    if card != DISCARD:
        return _RULES[card]
    inert = options.forced_discard == "inert"
    rule = "A player (or you) discards their card and draws another." if inert else _RULES[card]
    with_no_deck = "they are out" if options.empty_deck == "out" else "it does nothing"
    return f"{rule} If the deck is empty, {with_no_deck}."


def card_words(card: Card) -> str:
    return f"{card} ({CARD_NAMES[card]})" if card in CARD_NAMES else str(card)


def player_names(players: int, you: int | None = None) -> list[str]:
    return [YOU if seat == you else f"Player {seat}" for seat in range(players)]


def move_words(action: int, seat: int, names: Sequence[str]) -> str:
    """An action of this seat, to follow "play" or "played": "11 on Player 2, naming 5"."""
    if action == WAIT:
        return "nothing"
    card, offset, value = TABLE[action]
    words = card_words(card)
    if offset == 0:
        words += " on yourself" if names[seat] == YOU else " on themselves"
    elif offset >= len(names):
        words += " on an empty seat"
    elif offset != NO_TARGET:
        words += f" on {names[(seat + offset) % len(names)]}"
    if value != NO_CARD:
        words += f", {'taking back' if card == ARGENTINA else 'naming'} {card_words(value)}"
    elif card == ARGENTINA:
        words += ", taking nothing back"
    return words


def joined(items: Sequence[object], last: str = "and") -> str:
    """A list as it is spoken: 3, 5 and 7."""
    *others, final = map(str, items)
    return f"{', '.join(others)} {last} {final}" if others else final


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {plural or noun + 's'}"


def duration_words(seconds: float) -> str:
    """A projected time, in words that claim no more precision than it has."""
    for unit, length in (("years", 31_557_600), ("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{float(f'{seconds / length:.2g}'):,.6g} {unit}"
    return f"{seconds:.2g} seconds" if seconds < 10 else f"{seconds:.0f} seconds"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def printable(text: str) -> str:
    """Spell out line breaks and control characters, so a name cannot steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def as_printed(result: object, printer: Any, cycle: bool) -> None:
    """A `_repr_pretty_`, with which a notebook shows a result as it prints.

    Each dataclass needs its own, since IPython prefers a class's `__repr__` to an inherited one.
    """
    printer.text(str(result))


_SEATS_FROM_THE_MOVER = (YOU, "the next player", "the second opponent", "the third opponent")


class Action(NamedTuple):
    """What an action number means. `onze.ACTIONS[number]` gives it, for each of the 63 numbers.

    Attributes:
        card: The card that is played, from 1 to 11. It is None for action 62, which only waits.
        target: How many seats after the mover the target sits, counting players who are out.
            0 is the mover, and None means that the card has no target.
        value: The value that an 11 names or a 9 takes back, and otherwise None.
        words: The move in words.

    Example:
        >>> import onze
        >>> onze.ACTIONS[33]
        Action(card=11, target=1, value=5, words='11 on the next player, naming 5')
    """

    card: int | None
    target: int | None
    value: int | None
    words: str


def _action(number: int) -> Action:
    card, offset, value = TABLE[number]
    if card == NO_CARD:
        return Action(None, None, None, "wait")
    return Action(
        card=card,
        target=None if offset == NO_TARGET else offset,
        value=None if value == NO_CARD else value,
        words=move_words(number, 0, _SEATS_FROM_THE_MOVER),
    )


ACTIONS: tuple[Action, ...] = tuple(map(_action, range(len(TABLE))))
