"""The "features" observation: a summary with one shape under every option.

Blocks by seat start with the viewer. Blocks by value run from 1 to 11.
"""

from onze.engine.actions import first_of, without_first
from onze.engine.deduction import Deductions, deduce, only, set_of
from onze.engine.jit import compiled
from onze.engine.layout import lay_out
from onze.engine.rules import offset_from, round_is_over, seat_after
from onze.engine.sight import HIDDEN, seen_aside, seen_hand
from onze.engine.state import DECIDING, MAX_PLAYERS, NO_CARD, VALUES, Floats, State

DECK_STEPS = 8
_BY_SEAT_AND_VALUE = MAX_PLAYERS * VALUES

# name: (length, highest entry)
BLOCKS = {
    "hand": (VALUES, 2),  # copies held
    "forced_discard": (VALUES, 1),  # discarded through a 1, and still to be applied
    "unseen": (VALUES, 4),  # copies not in the viewer's hand, a pile or face up aside
    "piles": (_BY_SEAT_AND_VALUE, 4),  # copies in each pile
    "may_hold": (_BY_SEAT_AND_VALUE, 1),  # shares of 1; the viewer's row is the public view
    "last_played": (_BY_SEAT_AND_VALUE, 1),  # on the seat's own turn
    "kept_over": (_BY_SEAT_AND_VALUE, 1),  # cards played in preference to the one now held
    "shown_card": (VALUES, 1),  # the viewer's card, if another seat was shown it
    "shown_to": (MAX_PLAYERS, 1),
    "seated": (MAX_PLAYERS, 1),
    "out": (MAX_PLAYERS, 1),
    "protected": (MAX_PLAYERS, 1),
    "turn": (MAX_PLAYERS, 1),
    "to_move": (MAX_PLAYERS, 1),
    "points_needed": (MAX_PLAYERS, 10),  # divided by 11; 0 when the episode is a round
    "deck_size": (1, 3),  # divided by 11
    "deck_size_one_hot": (DECK_STEPS, 1),  # 0 to 6, then 7 or more
    "full_deck": (VALUES, 4),
    "rules": (6, 1),  # round, points, aside face up, held, inert, cancelled
}
LAYOUT = lay_out(BLOCKS)
(
    HAND,
    FORCED_DISCARD,
    UNSEEN,
    PILES,
    MAY_HOLD,
    LAST_PLAYED,
    KEPT_OVER,
    SHOWN_CARD,
    SHOWN_TO,
    SEATED,
    OUT,
    PROTECTED,
    TURN,
    TO_MOVE,
    POINTS_NEEDED,
    DECK_SIZE,
    DECK_SIZE_ONE_HOT,
    FULL_DECK,
    RULES,
) = (block.start for block in LAYOUT.values())
SIZE = LAYOUT["rules"].stop


@compiled
def count_card(row: Floats, block: int, card: int, copies: int) -> None:
    """Add to a card's entry in a block by value, if the viewer can see the card."""
    if NO_CARD < card < HIDDEN:
        row[block + card - 1] += copies


@compiled
def _mark_values(row: Floats, block: int, values: int) -> None:
    while values:
        row[block + first_of(values) - 1] = 1
        values = without_first(values)


@compiled
def _write_cards(game: State, viewer: int, row: Floats) -> None:
    for value in range(VALUES):
        row[FULL_DECK + value] = row[UNSEEN + value] = game.full_deck[value + 1]
    for place in range(2):
        count_card(row, UNSEEN, seen_aside(game, viewer, place), -1)
    for offset in range(game.players):
        seat = seat_after(game, viewer, offset)
        for place in range(game.pile_size[seat]):
            row[PILES + offset * VALUES + game.piles[seat, place] - 1] += 1
            row[UNSEEN + game.piles[seat, place] - 1] -= 1
    for card in seen_hand(game, viewer, viewer):
        count_card(row, HAND, card, 1)
        count_card(row, UNSEEN, card, -1)
    count_card(row, FORCED_DISCARD, game.discarded, 1)


@compiled
def _write_may_hold(game: State, viewer: int, known: Deductions, offset: int, row: Floats) -> None:
    """Share 1 among the copies that the seat may hold."""
    seat = seat_after(game, viewer, offset)
    block = MAY_HOLD + offset * VALUES
    card = seen_hand(game, viewer, seat)[0]
    if card == NO_CARD or round_is_over(game):
        count_card(row, block, card, 1)
        return
    values = set_of(known.private if offset else known.public, seat)
    for value in range(VALUES):
        copies = row[UNSEEN + value] + (0 if offset else row[HAND + value])
        row[block + value] = copies * ((values >> (value + 1)) & 1)
    for other in range(game.players):
        if offset and other != seat and other != viewer and game.hand[other] != NO_CARD:
            certain = set_of(known.private, other)
            if without_first(certain) == 0 and certain & values:
                row[block + first_of(certain) - 1] -= 1
    total = row[block]
    for value in range(1, VALUES):
        total += row[block + value]
    for value in range(VALUES):
        row[block + value] /= total


@compiled
def _write_seat(game: State, viewer: int, known: Deductions, offset: int, row: Floats) -> None:
    seat = seat_after(game, viewer, offset)
    row[SEATED + offset] = 1
    row[OUT + offset] = game.out[seat]
    row[PROTECTED + offset] = game.protected[seat]
    row[SHOWN_TO + offset] = known.shown_to & only(seat) != 0
    if not game.single_round:
        row[POINTS_NEEDED + offset] = max(game.target_score - game.scores[seat], 0) / VALUES
    _mark_values(row, LAST_PLAYED + offset * VALUES, set_of(known.last_played, seat))
    if not game.out[seat]:
        _mark_values(row, KEPT_OVER + offset * VALUES, set_of(known.kept_over, seat))
        _write_may_hold(game, viewer, known, offset, row)


@compiled
def write_features(game: State, viewer: int, row: Floats) -> None:
    for index in range(SIZE):
        row[index] = 0
    _write_cards(game, viewer, row)
    known = deduce(game, viewer)
    for offset in range(game.players):
        _write_seat(game, viewer, known, offset, row)
    count_card(row, SHOWN_CARD, known.shown_card, 1)
    if not round_is_over(game):
        row[TURN + offset_from(game, viewer, game.turn)] = 1
    if game.phase == DECIDING:
        row[TO_MOVE + offset_from(game, viewer, game.mover)] = 1
    row[DECK_SIZE] = game.deck_size / VALUES
    row[DECK_SIZE_ONE_HOT + min(game.deck_size, DECK_STEPS - 1)] = 1
    row[RULES] = game.single_round
    row[RULES + 1] = game.points_reward
    row[RULES + 2] = game.aside_face_up
    row[RULES + 3] = game.four_when_held
    row[RULES + 4] = game.inert_discards
    row[RULES + 5] = game.empty_deck_cancels
