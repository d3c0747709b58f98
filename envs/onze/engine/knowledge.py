"""What each viewer can tell of each hand. The rules report events here, and never read it back.

A set of values is the bits 1 to 11 of an integer. For each seat, `possible` and `kept_over` pack
five such sets: one for each viewer, and one for a spectator. A public event changes all five at
once; a card shown to one seat changes only that seat's set.
"""

from onze.engine.compiler.jit import compiled
from onze.engine.state import MAX_PLAYERS, NO_CARD, VALUES, Card, State, ValueSet, ValueSets

PUBLIC = MAX_PLAYERS  # the spectator's place among the viewers
ANY_VALUE = (1 << (VALUES + 1)) - 2
_SET_BITS = VALUES + 1
_EVERYONE = sum(1 << (_SET_BITS * viewer) for viewer in range(PUBLIC + 1))  # times a set: 5 copies


@compiled
def only(value: Card) -> ValueSet:
    return 1 << value


@compiled
def set_of(sets: ValueSets, viewer: int) -> ValueSet:
    return (sets >> (_SET_BITS * viewer)) & ANY_VALUE


@compiled
def _with_set(sets: ValueSets, viewer: int, values: ValueSet) -> ValueSets:
    shift = _SET_BITS * viewer
    return (sets & ~(ANY_VALUE << shift)) | (values << shift)


@compiled
def _sets_with(sets: ValueSets, value: Card) -> ValueSets:
    """ANY_VALUE in place of each set that has the value, and nothing in place of the others."""
    return ((sets >> value) & _EVERYONE) * ANY_VALUE


@compiled
def _sets_not_empty(sets: ValueSets) -> ValueSets:
    """ANY_VALUE in place of each set that is not empty: adding to those carries out of them."""
    carries = (sets + ANY_VALUE * _EVERYONE) >> _SET_BITS
    return (carries & _EVERYONE) * ANY_VALUE


@compiled
def _from_lowest_up(values: ValueSet) -> ValueSet:
    return ANY_VALUE & -(values & -values)


@compiled
def _from_highest_down(values: ValueSet) -> ValueSet:
    for shift in (1, 2, 4, 8):
        values |= values >> shift
    return values


@compiled
def new_card(game: State, seat: int, values: ValueSet) -> None:
    """The seat's card is replaced, and everyone knows that the new one is among `values`."""
    game.possible[seat] = values * _EVERYONE
    game.kept_over[seat] = game.shown_to[seat] = 0


@compiled
def new_round(game: State, seat: int) -> None:
    new_card(game, seat, ANY_VALUE)
    game.last_played[seat] = NO_CARD


@compiled
def narrow(game: State, seat: int, values: ValueSet) -> None:
    """Everyone learns that the seat's card is among `values`."""
    game.possible[seat] &= values * _EVERYONE


@compiled
def played_on_turn(game: State, seat: int, card: Card) -> None:
    """Call this while the seat's hand is still the card from before its draw."""
    possible = game.possible[seat]
    may_be_old = _sets_not_empty(possible & ~(only(card) * _EVERYONE))
    game.kept_over[seat] = (game.kept_over[seat] & may_be_old) | (only(card) * _EVERYONE)
    game.possible[seat] = possible | _sets_with(possible, card)  # the old card may have gone
    game.shown_to[seat] *= game.hand[seat] != card
    game.last_played[seat] = card


@compiled
def shown(game: State, seat: int, viewer: int) -> None:
    game.possible[seat] = _with_set(game.possible[seat], viewer, only(game.hand[seat]))
    game.shown_to[seat] |= 1 << viewer


@compiled
def exchanged(game: State, seat: int, other: int) -> None:
    """Call this after the hands have changed places."""
    game.possible[seat], game.possible[other] = game.possible[other], game.possible[seat]
    game.kept_over[seat], game.kept_over[other] = game.kept_over[other], game.kept_over[seat]
    game.shown_to[seat] = game.shown_to[other] = 0
    shown(game, seat, other)
    shown(game, other, seat)


@compiled
def not_higher(game: State, seat: int, other: int) -> None:
    """Everyone learns that the seat's card is no higher than the other's."""
    for viewer in range(PUBLIC + 1):
        high = set_of(game.possible[other], viewer)
        low = set_of(game.possible[seat], viewer)
        high &= _from_lowest_up(low)
        low &= _from_highest_down(high)
        game.possible[other] = _with_set(game.possible[other], viewer, high)
        game.possible[seat] = _with_set(game.possible[seat], viewer, low)


@compiled
def higher_than(value: Card) -> ValueSet:
    return _from_lowest_up(only(value + 1))
