"""A collection of cards as one integer: 4 bits count each value, so collections add with `+`."""

import numpy as np

from onze.engine.actions import MEMBERS
from onze.engine.compiler.intrinsics import COUNT_BITS, count_bits, read_bytes
from onze.engine.compiler.jit import compiled
from onze.engine.state import VALUES, Card, CardCounts, Ints, ValueSet

_FIELD = 2**COUNT_BITS - 1
_EACH_FIELD = 0x111111111111
_EVEN_FIELDS = 0x0F0F0F0F0F0F
_EACH_BYTE = 0x0101010101010101  # multiplying by it gives the running sums of the bytes
_BYTE_SIGNS = 0x40 * _EACH_BYTE  # a bit that no sum of 32 cards reaches

# For each set of values, the bits of their fields.
_FIELDS_OF = MEMBERS @ (_FIELD << COUNT_BITS * np.arange(1, VALUES + 1))
_ALL_FIELDS = int(_FIELDS_OF[-1])


@compiled
def one(card: Card) -> CardCounts:
    """The collection of one card. It is empty for no card, or a hidden one."""
    return (1 << (COUNT_BITS * card)) & _ALL_FIELDS


@compiled
def among(cards: CardCounts, values: ValueSet) -> CardCounts:
    """Those of the cards whose value is in the set."""
    return cards & int(_FIELDS_OF[values >> 1])


@compiled
def values_in(cards: CardCounts) -> ValueSet:
    """The set of the values that the collection has."""
    bits = (cards + 7 * _EACH_FIELD) >> 3 & _EACH_FIELD  # no value has more than 8 copies
    bits = (bits | bits >> 3) & 0x030303030303
    bits = (bits | bits >> 6) & 0x000F000F000F
    return (bits | bits >> 12 | bits >> 24) & 0xFFF


@compiled
def size_of(cards: CardCounts) -> int:
    pairs = (cards & _EVEN_FIELDS) + ((cards >> COUNT_BITS) & _EVEN_FIELDS)
    return (pairs * _EACH_BYTE >> 40) & 0xFF


@compiled
def _halved(word: int) -> int:
    """Eight bytes as eight fields."""
    word = (word | word >> 4) & 0x00FF00FF00FF00FF
    word = (word | word >> 8) & 0x0000FFFF0000FFFF
    return (word | word >> 16) & 0xFFFFFFFF


@compiled
def from_copies(copies: Ints) -> CardCounts:
    """The collection with copies[value] of each value."""
    return _halved(read_bytes(copies, 0)) | _halved(read_bytes(copies, 4)) << (4 * COUNT_BITS)


@compiled
def card_at(copies: Ints, place: int) -> Card:
    """The card at a place, from 0, in a sorted deck: the number of running sums up to `place`."""
    low = read_bytes(copies, 0) * _EACH_BYTE
    high = ((read_bytes(copies, 4) >> 32) + (low >> 56)) * _EACH_BYTE
    limit = place * _EACH_BYTE | _BYTE_SIGNS
    return int(count_bits((limit - low) & _BYTE_SIGNS) + count_bits((limit - high) & _BYTE_SIGNS))
