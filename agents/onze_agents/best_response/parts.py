"""The parts of a round: one for each set of cards that can lie face up aside."""

import itertools
from collections import Counter
from typing import NamedTuple

from onze.core.options import Options
from onze.engine.rules import cards_aside


class Part(NamedTuple):
    """A part of a round that can be solved alone, because every seat knows that it is there."""

    aside: tuple[int, ...]
    probability: float


def round_parts(options: Options) -> list[Part]:
    return parts_by_aside(options) if options.aside_face_up else [Part((), 1.0)]


def parts_by_aside(options: Options) -> list[Part]:
    cards = [value for value, copies in enumerate(options.deck, start=1) for _ in range(copies)]
    ways = Counter(itertools.combinations(cards, cards_aside(options.num_players)))
    return [Part(aside, ways[aside] / ways.total()) for aside in sorted(ways)]
