"""The subgames that can be valued alone: a match's rounds, and a round's parts.

A round depends only on the scores at its start. A part is a round with certain cards face up
aside, which every seat sees. The solver and the best response both work through these.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from onze.core.options import Options
from onze.engine import rules
from onze.engine.compiler.jit import kernel
from onze.engine.state import FINISHED, NO_CARD, REWARD_UNIT, Ints, State, States

Scores: TypeAlias = tuple[int, ...]  # from the round's first player on


class Part(NamedTuple):
    """A part of a round that can be solved alone, because every seat knows that it is there."""

    aside: tuple[int, ...]
    probability: float


def round_parts(options: Options) -> list[Part]:
    return parts_by_aside(options) if options.aside_face_up else [Part((), 1.0)]


def parts_by_aside(options: Options) -> list[Part]:
    cards = [value for value, copies in enumerate(options.deck, start=1) for _ in range(copies)]
    ways = Counter(itertools.combinations(cards, rules.cards_aside(options.num_players)))
    return [Part(aside, ways[aside] / ways.total()) for aside in sorted(ways)]


def start_of(game: State) -> tuple[Scores, tuple[int, ...]]:
    """The scores from which a round in play started, and its part's cards aside."""
    scores = np.roll(game["scores"][: game["players"]], -game["first"])
    aside = np.sort(game["aside"][game["aside"] != NO_CARD]) if game["aside_face_up"] else ()
    return tuple(scores.tolist()), tuple(map(int, aside))


class Ending(NamedTuple):
    """One way for a round to end. Seats count from its first player."""

    hands: tuple[int, ...]  # the winning card for each winner, and NO_CARD for the others
    rewards: tuple[float, ...]
    next_first: int
    next_start: Scores | None  # None if the episode is over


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
    """The scores from which the round after this one may start."""
    return {ending.next_start for ending in round_endings(options, scores) if ending.next_start}


def round_endings(options: Options, scores: Scores) -> list[Ending]:
    """Any card may win, in as many hands as it has copies."""
    players = options.num_players
    showdowns = _showdowns(options.deck, players)
    games = options.new_games(len(showdowns))
    games["scores"][:, :players] = scores
    games["hand"][:, :players] = showdowns
    firsts = _end_rounds(games).tolist()
    rewards = (games["returns"][:, :players] / REWARD_UNIT).tolist()
    totals = games["scores"][:, :players].tolist()
    finished = (games["phase"] == FINISHED).tolist()
    return [
        Ending(hands, tuple(reward), first, None if is_over else (*total[first:], *total[:first]))
        for hands, reward, first, total, is_over in zip(
            showdowns, rewards, firsts, totals, finished, strict=True
        )
    ]


@functools.lru_cache(maxsize=8)
def _showdowns(deck: tuple[int, ...], players: int) -> list[tuple[int, ...]]:
    return [
        tuple(card if seat in winners else NO_CARD for seat in range(players))
        for card, copies in enumerate(deck, start=1)
        for count in range(1, copies + 1)
        for winners in itertools.combinations(range(players), count)
    ]


@kernel
def _end_rounds(games: States) -> Ints:
    """Return the seat that would start each game's next round."""
    firsts = np.empty(len(games), np.int64)
    for row in range(len(games)):
        rules.end_round(games[row])
        firsts[row] = rules.next_first_player(games[row])
    return firsts
