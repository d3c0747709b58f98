"""What solving costs, projected from the deck alone, so that the answer is quick and steady."""

import functools
import math

import numpy as np

from onze.core.files import MEGABYTE
from onze.core.options import Options
from onze.engine.state import VALUES
from onze_agents.best_response.parts import round_parts
from onze_agents.solver.part_solver import too_large
from onze_agents.solver.values import check_two_players, ordered_starts
from onze_agents.storage.cache import cache_limit

KEPT_STRATEGY_BYTES = 512 * MEGABYTE  # in memory

# Processor time on one core of a 2 GHz Xeon. A part's real time may be several times more or less.
_SECONDS_FOR_EACH_ORDER = 4.5e-6
_LEAST_SECONDS = 1e-3
_BUILD_COST = 4  # in solves of the same part
_PLAYING_COST = 6  # likewise: a part is solved more closely for play than for its value
_FACE_DOWN_COST = 4
_BYTES_FOR_EACH_ORDER = 100  # of a strategy
_MOST_ORDERS = 1e6  # no larger part fits in memory


@functools.lru_cache(maxsize=8)
def card_orders(options: Options) -> float:
    """The orders in which a part's cards can be played, but for the last: a measure of its size."""
    length, cards = options.max_draws - 1, sum(options.deck)
    series = np.ones(1)  # the exponential generating function of the arrangements
    for copies in options.deck:
        series = np.convolve(series, [1 / math.factorial(used) for used in range(copies + 1)])
    orders = float(series[length]) * math.factorial(length)
    if not options.aside_face_up:
        return _FACE_DOWN_COST * orders
    without_aside = math.comb(cards - 2, length) / math.comb(cards, length)
    distinct = np.count_nonzero(options.deck) / cards  # copies stand in for the cards aside
    return float(orders * without_aside**distinct)


def is_solvable(options: Options) -> bool:
    return options.num_players == 2 and card_orders(options) <= _MOST_ORDERS


def check_solvable(options: Options) -> None:
    check_two_players(options)
    if not is_solvable(options):
        raise too_large(options)


def part_seconds(options: Options) -> float:
    """To solve one part whose tree is built."""
    return _LEAST_SECONDS + _SECONDS_FOR_EACH_ORDER * card_orders(options)


def build_seconds(options: Options) -> float:
    return _BUILD_COST * part_seconds(options)


def whole_seconds(options: Options) -> float:
    """To solve every part of every round."""
    solving = len(ordered_starts(options)) * part_seconds(options)
    return len(round_parts(options)) * (build_seconds(options) + solving)


def playing_seconds(options: Options, games: int) -> float:
    """To solve the parts that so many episodes meet."""
    asides = len(round_parts(options))
    parts = asides * len(ordered_starts(options))
    rounds = float(games)
    if parts > asides:
        mean_card = np.average(np.arange(1, VALUES + 1), weights=options.deck)
        rounds *= 1.5 * math.ceil(options.target_score / mean_card)
    solves = parts * -math.expm1(-rounds / parts)
    kept = max(cache_limit(), KEPT_STRATEGY_BYTES) / (_BYTES_FOR_EACH_ORDER * card_orders(options))
    if solves > kept:  # a later round's part is then often gone again by its next decision
        solves += (rounds - games) * options.max_draws / 2 * (1 - kept / solves)
    solving = solves * _PLAYING_COST * part_seconds(options)
    return solving + min(rounds, asides) * build_seconds(options)
