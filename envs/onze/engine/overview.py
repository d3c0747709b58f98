"""The vector for centralised critics: seat 0's features, then every hidden card."""

from onze.engine import features
from onze.engine.compiler.jit import compiled
from onze.engine.features import count_card, write_features
from onze.engine.layout import lay_out
from onze.engine.rules import seats
from onze.engine.sight import REFEREE, seen_aside, seen_hand
from onze.engine.state import MAX_PLAYERS, VALUES, Floats, State

BLOCKS = features.BLOCKS | {
    "hands": (MAX_PLAYERS * VALUES, 2),
    "deck": (VALUES, 4),
    "aside": (VALUES, 2),
    "first_player": (MAX_PLAYERS, 1),
}
LAYOUT = lay_out(BLOCKS)
HANDS, DECK, ASIDE, FIRST_PLAYER = (
    LAYOUT[name].start for name in ("hands", "deck", "aside", "first_player")
)


@compiled
def write_overview(game: State, row: Floats) -> None:
    write_features(game, 0, row)
    for index in range(HANDS, len(row)):
        row[index] = 0
    for seat in seats(game):
        for card in seen_hand(game, REFEREE, seat):
            count_card(row, HANDS + seat * VALUES, card, 1)
    for value in range(VALUES):
        row[DECK + value] = game.deck[value + 1]
    for place in range(2):
        count_card(row, ASIDE, seen_aside(game, REFEREE, place), 1)
    row[FIRST_PLAYER + game.first] = 1
