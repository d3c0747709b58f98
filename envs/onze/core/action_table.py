"""What each action number means."""

from typing import NamedTuple

from onze.core.words import YOU, move_words
from onze.engine.actions import NO_TARGET, TABLE
from onze.engine.state import NO_CARD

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
