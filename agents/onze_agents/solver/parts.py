"""A part is a round with given scores and cards aside: its size, its tree and its solution."""

import dataclasses
import functools
import math
import threading
import zlib
from typing import NamedTuple, TypeAlias

import cachetools
import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.files import MEGABYTE
from onze.core.options import Options
from onze.engine.state import Floats, Ints, Masks
from onze_agents.solver.cfr import empty_regrets
from onze_agents.solver.histories import Histories, find_sequences, number_histories
from onze_agents.solver.public_tree import PublicTree, build_public_tree
from onze_agents.solver.sequence_form import empty_assessment, empty_form, empty_reduction
from onze_agents.solver.subgames import Goal, Workspace, evaluate_subgames, solve_subgames

Aside: TypeAlias = tuple[int, ...]  # sorted; empty if the cards aside lie face down

CAPACITIES = (2**14, 2**18, 2**21)  # in nodes; the largest takes about 3 GB when it is full
_MOST_SLOTS = 2**24  # each takes 100 bytes
_MOST_ORDERS = 1e6  # no larger part fits in memory
_KEPT_BYTES = 2560 * MEGABYTE  # enough for all the trees of the default round
_ATTEMPTS = 5


class PartSolution(NamedTuple):
    lower: float
    upper: float
    strategy: NDArray[np.float32]  # both seats'; empty unless it was asked for


class SequenceValues(NamedTuple):
    """Laid out like a strategy."""

    values: NDArray[np.float64]  # to the mover, who plays its best from then on
    after_slip: Masks  # whether only a slip of the other seat leads here


@dataclasses.dataclass(frozen=True)
class PartTree:
    """The tree for one pair of cards aside. The scores come in through the payoffs."""

    options: Options
    tree: PublicTree
    histories: Histories

    @functools.cached_property
    def layout(self) -> str:
        """A digest of what each index of a strategy means."""
        tree, histories = self.tree, self.histories
        tables = tree.sequences, tree.edges, tree.links, histories.stages, histories.crossings
        return "".join(f"{zlib.crc32(table.view(np.uint8).data):08x}" for table in tables)

    def solve(self, payoffs: Floats, goal: Goal, with_strategy: bool = True) -> PartSolution:
        """The same arguments always give the same solution."""
        strategy = np.empty(self.histories.strategy_size if with_strategy else 0, np.float32)
        work, regrets = self._workspace(), empty_regrets(self.histories)
        for _ in range(_ATTEMPTS):
            lower, upper = solve_subgames(
                self.tree, self.histories, payoffs, goal, work, regrets, strategy
            )
            if upper - lower <= goal.gap:
                break
            goal = goal.tighter()
        return PartSolution(lower, upper, strategy)

    def exact_bounds(self, payoffs: Floats, strategy: Floats) -> tuple[float, float]:
        """Those of `solve` are a little wide where it dropped actions."""
        work, nothing = self._workspace(), np.empty((3, 0))
        return evaluate_subgames(self.tree, self.histories, work, payoffs, strategy, nothing)

    def sequence_values(self, payoffs: Floats, strategy: Floats) -> SequenceValues:
        found = np.empty((3, len(strategy)))
        evaluate_subgames(self.tree, self.histories, self._workspace(), payoffs, strategy, found)
        values, reach, without_slips = found
        for signed in (reach, without_slips):  # the second seat's come with the sign of its payoffs
            np.abs(signed, out=signed)
        return SequenceValues(values / reach, without_slips < reach / 2)

    def find(self, observations: NDArray[np.float32], rows: Ints) -> tuple[Ints, Masks]:
        """Where the actions of those rows lie in a strategy, as `find_sequences` gives it."""
        held = self.options.four_trigger == "held"
        return find_sequences(self.tree, self.histories, observations, rows, held)

    def _workspace(self) -> Workspace:
        histories = self.histories
        return Workspace(
            empty_reduction(self.tree), empty_form(histories), empty_assessment(histories)
        )


def _bytes_charged(part: PartTree) -> int:
    """At most the whole cache, so that the latest tree is always kept."""
    tables = *part.tree, part.histories.stages, part.histories.crossings
    return min(sum(table.nbytes for table in tables), _KEPT_BYTES)


@cachetools.cached(cachetools.LRUCache(_KEPT_BYTES, _bytes_charged), lock=threading.Lock())
def part_tree(options: Options, aside: Aside) -> PartTree:
    for capacity in CAPACITIES[sum(options.deck) > 9 :]:
        tree = build_public_tree(options, aside, capacity)
        if tree is not None:
            histories = number_histories(tree, max(16 * len(tree.nodes), capacity))
            if histories is not None and histories.buffers.slots <= _MOST_SLOTS:
                return PartTree(options, tree, histories)
            break
    raise _too_large(options)


@functools.lru_cache(maxsize=8)
def card_orders(options: Options) -> float:
    """A part's size, without building it: the orders in which its cards can be played."""
    length, cards = options.max_draws - 1, sum(options.deck)
    series = np.ones(1)  # the exponential generating function of the arrangements
    for copies in options.deck:
        series = np.convolve(series, [1 / math.factorial(used) for used in range(copies + 1)])
    orders = float(series[length]) * math.factorial(length)
    if not options.aside_face_up:
        return 4 * orders  # the seats have more private states
    without_aside = math.comb(cards - 2, length) / math.comb(cards, length)
    distinct = np.count_nonzero(options.deck) / cards  # copies stand in for the cards aside
    return float(orders * without_aside**distinct)


def rough_seconds(options: Options, trees: float, solves: float) -> float:
    """To build so many trees and solve so many parts on one core, within a factor of a few."""
    return (4 * trees + solves) * (1e-3 + 4.5e-6 * card_orders(options))


def is_solvable(options: Options) -> bool:
    return options.num_players == 2 and card_orders(options) <= _MOST_ORDERS


def check_solvable(options: Options) -> None:
    if options.num_players != 2:
        raise OnzeError(
            f"perfect play is known only for 2 players, and not for {options.num_players}; "
            "`onze solve` finds a near-equilibrium of a round with a small deck"
        )
    if not is_solvable(options):
        raise _too_large(options)


def _too_large(options: Options) -> OnzeError:
    cure = "use a smaller deck" if options.aside_face_up else "use a smaller deck or face-up cards"
    return OnzeError(
        f"this game is too large to solve in 4 GB of memory; {cure} (the default game fits)"
    )
