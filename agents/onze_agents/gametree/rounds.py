"""How the rounds of a match follow each other."""

import itertools
from collections.abc import Iterator
from typing import TypeAlias

from onze.core.options import Options

Scores: TypeAlias = tuple[int, ...]  # from the round's first player on


def round_starts(options: Options) -> Iterator[Scores]:
    """The scores from which a round may start."""
    waiting = [(0,) * options.num_players]
    found = set(waiting)
    while waiting:
        scores = waiting.pop()
        yield scores
        later = next_starts(options, scores) - found
        found |= later
        waiting += later


def next_starts(options: Options, scores: Scores) -> set[Scores]:
    """Any card may win, and as many seats may share the win as it has copies."""
    if options.episode == "round":
        return set()
    seats = range(options.num_players)
    starts = set()
    for card, copies in enumerate(options.deck, start=1):
        for count in range(1, copies + 1):
            for winners in itertools.combinations(seats, count):
                later = tuple(scores[seat] + card * (seat in winners) for seat in seats)
                if max(later) < options.target_score:
                    starts.add(later[winners[0] :] + later[: winners[0]])  # R5
    return starts
