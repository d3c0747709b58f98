"""The "history" observation, all that a seat has seen this round in order, and "match_history".

Blocks by seat start with the viewer. Blocks by value run from 1 to 11.
"""

from onze.engine.actions import CARD_OF, NO_TARGET, VALUE_OF
from onze.engine.compiler.jit import compiled
from onze.engine.features import Blocks, count_card, lay_out
from onze.engine.rules import offset_from, round_is_over, seat_after, seats, target_of
from onze.engine.sight import SeenDraw, seen_aside, seen_dealt, seen_draw, seen_hand
from onze.engine.state import (
    BETWEEN_ROUNDS,
    DECIDING,
    MAX_PLAYERS,
    NO_ACTION,
    VALUES,
    Floats,
    State,
    States,
)

# name: (length, highest entry)
HEADER_BLOCKS = {
    "scores": (MAX_PLAYERS, 10),  # divided by 11
    "first_player": (MAX_PLAYERS, 1),
    "to_move": (MAX_PLAYERS, 1),
    "aside": (VALUES, 2),  # copies, if face up
    "dealt": (VALUES, 1),
    "hand": (VALUES, 2),  # copies held now
    "showdown": (MAX_PLAYERS * VALUES, 1),  # the hands shown when the round has ended
}
# The header is followed by one of these for each card that can be drawn in a round.
DRAW_BLOCKS = {
    "seat": (MAX_PLAYERS, 1),
    "forced": (1, 1),  # it replaces a card discarded through a 1
    "card": (VALUES, 1),  # if the viewer drew it
    "shuffled": (1, 1),
    "redrawn": (VALUES, 1),  # if the viewer drew it
    "played": (VALUES, 1),  # the card of the action that followed
    "target": (MAX_PLAYERS, 1),
    "value": (VALUES, 1),  # named with an 11, or taken back with a 9
    "blocked": (1, 1),
    "exposed": (VALUES, 1),  # a second card that the action turned face up
    "put_out": (1, 1),
    "actor_card": (VALUES, 1),  # passed or shown, if the viewer is actor or target
    "target_card": (VALUES, 1),
}
HEADER_LAYOUT = lay_out(HEADER_BLOCKS)
DRAW_LAYOUT = lay_out(DRAW_BLOCKS)
SCORES, FIRST_PLAYER, TO_MOVE, ASIDE, DEALT, HAND, SHOWDOWN = (
    block.start for block in HEADER_LAYOUT.values()
)
(
    SEAT,
    FORCED,
    CARD,
    SHUFFLED,
    REDRAWN,
    PLAYED,
    TARGET,
    VALUE,
    BLOCKED,
    EXPOSED,
    PUT_OUT,
    ACTOR_CARD,
    TARGET_CARD,
) = (block.start for block in DRAW_LAYOUT.values())
HEADER_SIZE = HEADER_LAYOUT["showdown"].stop
DRAW_SIZE = DRAW_LAYOUT["target_card"].stop


def blocks(draws: int) -> Blocks:
    return HEADER_BLOCKS | {"draws": (draws * DRAW_SIZE, 1)}


@compiled
def _write_draw(game: State, viewer: int, draw: SeenDraw, row: Floats, start: int) -> None:
    row[start + SEAT + offset_from(game, viewer, draw.seat)] = 1
    row[start + FORCED] = draw.forced
    count_card(row, start + CARD, draw.card, 1)
    row[start + SHUFFLED] = draw.shuffled
    count_card(row, start + REDRAWN, draw.redrawn, 1)
    if draw.action == NO_ACTION:
        return
    count_card(row, start + PLAYED, CARD_OF[draw.action], 1)
    target = target_of(game, draw.seat, draw.action)
    if target != NO_TARGET:
        row[start + TARGET + offset_from(game, viewer, target)] = 1
    count_card(row, start + VALUE, VALUE_OF[draw.action], 1)
    row[start + BLOCKED] = draw.blocked
    count_card(row, start + EXPOSED, draw.exposed, 1)
    row[start + PUT_OUT] = draw.put_out
    count_card(row, start + ACTOR_CARD, draw.actor_card, 1)
    count_card(row, start + TARGET_CARD, draw.target_card, 1)


@compiled
def write_history(game: State, viewer: int, row: Floats) -> None:
    row[:] = 0
    for offset in seats(game):
        seat = seat_after(game, viewer, offset)
        row[SCORES + offset] = game.scores[seat] / VALUES
        if round_is_over(game):
            count_card(row, SHOWDOWN + offset * VALUES, seen_hand(game, viewer, seat)[0], 1)
    row[FIRST_PLAYER + offset_from(game, viewer, game.first)] = 1
    if game.phase == DECIDING:
        row[TO_MOVE + offset_from(game, viewer, game.mover)] = 1
    for place in range(2):
        count_card(row, ASIDE, seen_aside(game, viewer, place), 1)
    count_card(row, DEALT, seen_dealt(game, viewer, viewer), 1)
    for card in seen_hand(game, viewer, viewer):
        count_card(row, HAND, card, 1)
    for index in range(game.draw_count):
        start = HEADER_SIZE + index * DRAW_SIZE
        _write_draw(game, viewer, seen_draw(game, viewer, index), row, start)


# "match_history" is the present round's "history", then those of earlier rounds. These lie outside
# a game's record, so that only games that need them pay for them. `earlier` is a ring of games as
# they were when a round ended: round r is at r % len(earlier).


EARLIER_ROUNDS = 7
ROUNDS = 1 + EARLIER_ROUNDS

# These follow the rounds. name: (length, highest entry)
LAST_BLOCKS = {
    "seat": (MAX_PLAYERS, 1),  # the viewer's own, counted from the match's seat 0
    "rounds_played": (1, 36),  # before the present one, divided by 11
}
LAST_SIZE = MAX_PLAYERS + 1


def match_blocks(draws: int) -> Blocks:
    present = blocks(draws)
    lengths, highest = zip(*present.values(), strict=True)
    return present | {"earlier_rounds": (EARLIER_ROUNDS * sum(lengths), max(highest))} | LAST_BLOCKS


@compiled
def keep_ended_round(game: State, earlier: States) -> None:
    """Call this before the cards are gathered."""
    if game.phase == BETWEEN_ROUNDS:
        earlier[game.round % len(earlier)] = game


@compiled
def write_match_history(game: State, earlier: States, viewer: int, row: Floats) -> bool:
    """Return False if a round that is needed was not kept."""
    size = (len(row) - LAST_SIZE) // ROUNDS
    last = row[ROUNDS * size :]
    for seat in range(MAX_PLAYERS):
        last[seat] = seat == viewer
    last[MAX_PLAYERS] = game.round / VALUES
    write_history(game, viewer, row[:size])
    for age in range(1, ROUNDS):
        part, number = row[age * size : (age + 1) * size], game.round - age
        if number < 0:
            part[:] = 0
            continue
        if len(earlier) == 0:
            return False
        ended = earlier[number % len(earlier)]
        if ended.players == 0 or ended.seed != game.seed or ended.round != number:
            return False
        write_history(ended, viewer, part)
    return True
