"""Which parts of a game are solved for the network, and how much each counts."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from onze.core.game_array import GameArray, spread_seeds
from onze.core.options import Options
from onze.engine.state import Floats
from onze_agents.best_response.parts import round_parts
from onze_agents.best_response.rounds import Scores
from onze_agents.policies.counter import CounterPolicy
from onze_agents.solver.values import Aside, ordered_starts

_MATCHES = 20_000  # that show how often each pair of scores comes up
_EVENNESS = 0.7  # a power of those counts; rare scores have as much to teach as common ones


class Topic(NamedTuple):
    """The parts that share a tree."""

    aside: Aside
    games: dict[Scores, int]  # the rounds to play from each pair of scores


def plan_topics(options: Options, games: int, scores: int, seed: int) -> list[Topic]:
    """Give each pair of cards aside so many pairs of scores, and share the games out."""
    starts, parts = ordered_starts(options), round_parts(options)
    shares = _meetings(options, seed) ** _EVENNESS
    shares /= shares.sum()
    # Systematic sampling: each topic's scores are spread widely, and all topics' more finely.
    offsets = np.random.default_rng(seed).permutation(len(parts)) + 0.5
    topics = []
    for part, offset in zip(parts, offsets / len(parts), strict=True):
        picks = np.searchsorted(shares.cumsum(), (np.arange(scores) + offset) / scores)
        games_a_pick = max(round(games * part.probability / scores), 1)
        counts = Counter(starts[pick] for pick in picks)
        topics.append(Topic(part.aside, {start: n * games_a_pick for start, n in counts.items()}))
    return topics


def _meetings(options: Options, seed: int) -> Floats:
    """How often a round starts from each pair of scores when `counter` plays itself, plus 1."""
    counter, games = CounterPolicy(**options.as_dict()), GameArray(options, _MATCHES)
    rows, rounds_counted = games.all_rows, np.zeros(_MATCHES, np.int64)
    games.start(rows, spread_seeds(seed, _MATCHES))
    met = Counter(ordered_starts(options))
    while len(rows):
        fresh = rows[games.games["round"][rows] >= rounds_counted[rows]]
        rounds_counted[fresh] = games.games["round"][fresh] + 1
        first, scores = games.games["first"][fresh], games.games["scores"]
        met.update(
            zip(scores[fresh, first].tolist(), scores[fresh, 1 - first].tolist(), strict=True)
        )
        rows = rows[~games.play(rows, games.choose(counter, rows, np.zeros(len(rows))))[1]]
    return np.array([met[start] for start in ordered_starts(options)], np.float64)
