"""One part of a round, which its scores and its cards aside fix: its tree, and its solution."""

import zlib
from collections import OrderedDict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.files import MEGABYTE
from onze.core.options import Options
from onze.engine.state import Floats
from onze_agents.solver.histories import Histories, number_histories
from onze_agents.solver.public_tree import PublicTree, build_public_tree
from onze_agents.solver.reduction import empty_reduction
from onze_agents.solver.regrets import empty_regrets
from onze_agents.solver.sequence_form import empty_assessment, empty_form
from onze_agents.solver.subgames import Goal, Workspace, solve_subgames
from onze_agents.solver.values import Aside

_ROOMS = (2**14, 2**18, 2**21)  # in nodes; the largest takes about 3 GB when it is full
_MOST_SLOTS = 2**24  # each takes 100 bytes
_KEPT_BYTES = 2560 * MEGABYTE  # enough for all the trees of the default round
_ATTEMPTS = 5

_kept: OrderedDict[tuple[Options, Aside], "PartTree"] = OrderedDict()


class PartTree(NamedTuple):
    tree: PublicTree
    histories: Histories
    layout: str  # a digest of what each index of a strategy means

    @property
    def size(self) -> int:
        arrays = *self.tree, self.histories.stages, self.histories.crossings
        return sum(array.nbytes for array in arrays)

    def workspace(self) -> Workspace:
        histories = self.histories
        return Workspace(
            empty_reduction(self.tree), empty_form(histories), empty_assessment(histories)
        )


class PartSolution(NamedTuple):
    lower: float
    upper: float
    strategy: NDArray[np.float32]  # both seats'; empty unless it was asked for


def too_large(options: Options) -> OnzeError:
    cure = "use a smaller deck" if options.aside_face_up else "use a smaller deck or face-up cards"
    return OnzeError(
        f"this game is too large to solve in 4 GB of memory; {cure} (the default game fits)"
    )


def part_tree(options: Options, aside: Aside) -> PartTree:
    """Build the tree, or take it from those that this process used last."""
    key = options, aside
    if key not in _kept:
        _kept[key] = _build(options, aside)
        while len(_kept) > 1 and sum(kept.size for kept in _kept.values()) > _KEPT_BYTES:
            _kept.popitem(last=False)
    _kept.move_to_end(key)
    return _kept[key]


def forget_trees() -> None:
    _kept.clear()


def _build(options: Options, aside: Aside) -> PartTree:
    for room in _ROOMS[sum(options.deck) > 9 :]:
        tree = build_public_tree(options, aside, room)
        if tree is not None:
            histories = number_histories(tree, max(16 * len(tree.nodes), room))
            if histories is not None and histories.room.slots <= _MOST_SLOTS:
                return PartTree(tree, histories, _layout(tree, histories))
            break
    raise too_large(options)


def _layout(tree: PublicTree, histories: Histories) -> str:
    tables = tree.sequences, tree.edges, tree.links, histories.stages, histories.crossings
    return "".join(f"{zlib.crc32(table.view(np.uint8).data):08x}" for table in tables)


def solve_part(part: PartTree, payoffs: Floats, goal: Goal, with_strategy: bool) -> PartSolution:
    """The same arguments always give the same solution."""
    strategy = np.empty(part.histories.strategy_size if with_strategy else 0, np.float32)
    work, regrets = part.workspace(), empty_regrets(part.histories)
    for _ in range(_ATTEMPTS):
        lower, upper = solve_subgames(
            part.tree, part.histories, payoffs, goal, work, regrets, strategy
        )
        if upper - lower <= goal.gap:
            break
        goal = goal.tighter()
    return PartSolution(lower, upper, strategy)
