"""What solving costs, projected from the deck alone, so that the answer is quick and steady."""

import math

import numpy as np

from onze.core.options import Options
from onze_agents.gametree.parts import round_parts
from onze_agents.solver.part_solver import too_large
from onze_agents.solver.values import check_two_players, ordered_starts

# Processor time on one core of a 2 GHz Xeon. A part's real time may be several times more or less.
_SECONDS_FOR_EACH_ORDER = 4e-6
_LEAST_SECONDS = 5e-4
_BUILD_COST = 5  # in solves of the same part
_MOST_ORDERS = 3e6  # no larger part fits in memory


def card_orders(options: Options) -> float:
    """The orders in which a part's cards can be played, but for the last: a measure of its size."""
    length, unseen = options.max_draws - 1, 1.0
    series = np.ones(1)  # the exponential generating function of the arrangements
    for copies in options.deck:
        series = np.convolve(series, [1 / math.factorial(used) for used in range(copies + 1)])
    cards = sum(options.deck)
    if options.aside_face_up:
        unseen = math.comb(cards - 2, length) / math.comb(cards, length)
        unseen = unseen ** (np.count_nonzero(options.deck) / cards)  # copies stand in for them
    return float(series[length] * math.factorial(length) * (unseen if options.aside_face_up else 4))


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
