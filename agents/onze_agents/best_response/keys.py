"""Keys that tell positions apart, and may forget the order in which a seat drew its own cards."""

import numpy as np
from numpy.typing import NDArray

from onze.core.options import Options
from onze.engine.actions import ENGLAND
from onze.engine.chance import Hash, mix
from onze.engine.compiler.jit import compiled, kernel
from onze.engine.sight import SeenDraw, packed, seen_aside, seen_dealt, seen_draw, seen_hand
from onze.engine.state import NO_CARD, Ints, State, States
from onze_agents.policies.table import order_matters

EMPTY = -1


@compiled
def _recalled(game: State, card: int, in_order: bool) -> int:
    return card if in_order or order_matters(card, game.full_deck[ENGLAND]) else NO_CARD


@compiled
def _with_pair(number: int, cards: tuple[int, int]) -> int:
    return (number * 16 + min(cards)) * 16 + max(cards)


@compiled
def memory_key(game: State, viewer: int, recalling: int) -> Hash:
    """A hash of what the viewer has seen. Only the seats in the bits of `recalling` keep order."""
    cards = _with_pair(0, (seen_aside(game, viewer, 0), seen_aside(game, viewer, 1)))
    for seat in range(game.players):
        dealt = _recalled(game, seen_dealt(game, viewer, seat), (recalling >> seat) & 1 == 1)
        cards = _with_pair(cards * 16 + dealt, seen_hand(game, viewer, seat))
    key = mix(0, cards * 16 + recalling)
    for index in range(game.draw_count):
        draw = seen_draw(game, viewer, index)
        in_order = (recalling >> draw.seat) & 1 == 1
        recalled = SeenDraw(
            draw.seat,
            draw.forced,
            _recalled(game, draw.card, in_order),
            draw.shuffled,
            _recalled(game, draw.redrawn, in_order),
            draw.action,
            draw.blocked,
            draw.exposed,
            draw.put_out,
            draw.actor_card,
            draw.target_card,
        )
        key = mix(key, packed(recalled))
    return key


@kernel
def memory_keys(games: States, rows: Ints, viewers: Ints, in_order: bool) -> NDArray[np.uint64]:
    keys = np.empty(len(rows), np.uint64)
    for index, row in enumerate(rows):
        viewer = viewers[index]
        keys[index] = memory_key(games[row], viewer, 1 << viewer if in_order else 0)
    return keys


@compiled
def first_index(slots: Ints, keys: NDArray[np.uint64], index: int) -> int:
    """Enter `keys[index]` in a hash table, and return the first index that had this key."""
    last = len(slots) - 1  # the length is a power of two
    slot = np.int64(keys[index]) & last
    while slots[slot] != EMPTY and keys[slots[slot]] != keys[index]:
        slot = (slot + 1) & last
    if slots[slot] == EMPTY:
        slots[slot] = index
    return int(slots[slot])


def table_size(options: Options, most_bits: int) -> int:
    """A power of two with room for one part of a round. Memory that is not needed takes time."""
    return 1 << min(2 * (options.max_draws + options.num_players) + 1, most_bits)


def empty_slots(entries: int) -> NDArray[np.int32]:
    return np.full(2 << entries.bit_length(), EMPTY, np.int32)
