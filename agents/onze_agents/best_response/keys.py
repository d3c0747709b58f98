"""Keys of positions, and the hash table that finds equal ones.

Two positions have one key if neither the rules nor the policy can tell them apart.
"""

import numpy as np
from numpy.typing import NDArray

from onze.core.options import Options
from onze.core.policy import Policy, promises
from onze.engine.actions import ENGLAND
from onze.engine.chance import Hash, mix
from onze.engine.compiler.jit import compiled, kernel
from onze.engine.counts import from_copies
from onze.engine.knowledge import ANY_VALUE
from onze.engine.rules import seats
from onze.engine.sight import SeenDraw, packed, seen_aside, seen_dealt, seen_draw, seen_hand
from onze.engine.state import NO_CARD, Ints, State, States
from onze_agents.best_response.belief_states import RESPONDER
from onze_agents.policies.table import order_matters
from onze_agents.populations.by_seat import BySeat

EMPTY = -1  # a slot of a hash table

# What a policy recalls of the round.
SUMMARY = 0  # "features", which is made without the list of draws and the order of the piles
EVENTS = 1  # all that it saw, but for the order of its own cards
EVERYTHING = 2


def policies_by_place(policy: Policy) -> tuple[Policy, ...]:
    """The policy alone, or the members of a BySeat from the round's first player on.

    A BySeat reads "history" to learn its seat. A walk knows the seat, and so can ask members that
    read "features" directly, which lets it merge far more positions.
    """
    if type(policy) is not BySeat or policy.observation != "history":
        return (policy,)
    reads_features = all(member.observation == "features" for member in policy.members)
    return policy.members if reads_features else (policy,)


def recall_of(policy: Policy) -> int:
    if policies_by_place(policy)[0].observation == "features":
        return SUMMARY
    if promises(policy, "ignores_draw_order"):
        return EVENTS
    return EVERYTHING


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
def _hand(game: State, seat: int, in_order: bool) -> int:
    held, drawn = game.hand[seat], game.drawn if seat == game.mover else NO_CARD
    return int(held * 16 + drawn if in_order else min(held, drawn) * 16 + max(held, drawn))


@compiled
def _summary_key(game: State, seat: int, responds: bool) -> Hash:
    """A seat's part of the state. No policy reads what the responder knows, or who saw its card."""
    shown_to = 0 if responds and seat == RESPONDER else game.shown_to[seat]
    views = ~ANY_VALUE if responds else -1  # the responder's view is the lowest set
    marks = (shown_to * 16 + game.last_played[seat]) * 2 + game.protected[seat]
    marks = (marks * 256 + _hand(game, seat, shown_to != 0)) * 4 + seat
    key = mix(mix(marks, game.pile_cards[seat]), game.possible[seat] & views)
    return mix(key, game.kept_over[seat] & views)


@compiled
def position_key(game: State, recall: int, responds: bool) -> Hash:
    marks = ((game.first * 4 + game.turn) * 4 + game.mover) * 16 + game.discarded
    key = np.uint64(0)
    for seat in seats(game):
        marks = marks * 128 + game.scores[seat]
        if recall == SUMMARY:
            key += _summary_key(game, seat, responds)
        elif responds and seat == RESPONDER:
            key += mix(0, _hand(game, seat, False))
        else:
            key += mix(memory_key(game, seat, 1 << seat if recall == EVERYTHING else 0), seat)
    return mix(key + mix(0, marks), from_copies(game.deck))


@compiled
def news_key(game: State, known_draws: int) -> Hash:
    """What the responder has seen since a decision at which `known_draws` cards had been drawn."""
    key = np.uint64(0)
    if known_draws == 0:
        aside = seen_aside(game, RESPONDER, 0), seen_aside(game, RESPONDER, 1)
        key = mix(key, (min(aside) * 16 + max(aside)) * 16 + game.dealt[RESPONDER])
    for index in range(max(known_draws - 1, 0), game.draw_count):
        key = mix(key, packed(seen_draw(game, RESPONDER, index)))
    return key


@compiled
def history_key(game: State, viewer: int, recall: int) -> Hash:
    """A key for a seat's "history" observation, as far as the policy recalls it."""
    marks = game.first * 4 + viewer
    for seat in seats(game):
        marks = marks * 128 + game.scores[seat]
    return mix(memory_key(game, viewer, 1 << viewer if recall == EVERYTHING else 0), marks)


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
