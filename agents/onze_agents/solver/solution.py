"""What `solve` returns: the proven values, and a policy that keeps to them."""

import hashlib
import os

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.files import MEGABYTE
from onze.core.progress import progress_bar
from onze.core.user_input import read_file_path
from onze.core.words import as_printed
from onze_agents.rounds import Scores
from onze_agents.solver.match_values import MatchValues, rounded_up
from onze_agents.solver.on_demand import OnDemandPolicy
from onze_agents.solver.parts import Aside, PartTree, part_tree
from onze_agents.storage import cache
from onze_agents.storage.checkpoint import Checkpoint, write_checkpoint

MOST_BYTES_SAVED = 64 * MEGABYTE  # of strategies
_ROUNDING = 1e-9
_ATTEMPTS = 6


class Solution(OnDemandPolicy):
    """A solved game for two players, which is also a Policy on "history" observations.

    It holds the values. Each round's strategy is solved again, to the same bounds, when it is
    first needed, unless it came with the file.

    Attributes:
        value: The game's value to seat 0, in units of return. It is off by at most
            `exploitability`.
        values: The value to each seat.
        exploitability: The mean gain of the two seats' best responses to this policy. It is exact
            for a round, and a proven upper bound for a match.
        options: The game's options.
    """

    rows_are_independent = True
    ignores_draw_order = True
    bookkeeping = (*OnDemandPolicy.bookkeeping, "_saving_shows_progress")

    def __init__(self, values: MatchValues, saving_shows_progress: bool = False) -> None:
        super().__init__(values.options)
        self.value = values.value((0, 0))
        self.values = self.value, -self.value
        self.exploitability = values.exploitability
        self._saving_shows_progress = saving_shows_progress
        self._values = values
        self._digest = hashlib.sha256(values.lower.tobytes() + values.upper.tobytes()).hexdigest()
        self._stored: dict[Aside, tuple[str, NDArray[np.float32]]] = {}  # a layout, and by start

    def __str__(self) -> str:
        margin = self.exploitability + abs(self.value - round(self.value, 6))
        kind = "exact" if self.options["episode"] == "round" else "a proven upper bound"
        return (
            f"Value of the game to seat 0: {self.value:+.6f} +/- {rounded_up(margin)}\n"
            f"Exploitability: {rounded_up(self.exploitability)} ({kind})"
        )

    _repr_pretty_ = as_printed

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint that `onze_agents.load` and every command can open.

        The file holds the values, and also the strategies if these take at most 64 MB.

        Args:
            path: The file, which is replaced if it exists.

        Raises:
            OnzeError: If `path` is not a file's name.
        """
        write_checkpoint(read_file_path(path, "path"), self.to_checkpoint())

    def to_checkpoint(self) -> Checkpoint:
        """What `save` writes. Use that instead.

        Returns:
            The file's header and tensors.
        """
        values = self._values
        header, tensors = values.as_checkpoint()
        if self._fits_whole():
            header["layouts"] = [part_tree(self._game, aside).layout for aside in values.asides]
            with progress_bar(
                "save", len(values.asides), "part", self._saving_shows_progress
            ) as bar:
                for column, aside in enumerate(values.asides):
                    strategies = [self._strategy(scores, aside) for scores in values.starts]
                    tensors[f"strategies_{column}"] = np.stack(strategies)
                    bar.update()
        return Checkpoint(header, tensors)

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> "Solution":
        """Open what `save` wrote. Use `onze_agents.load` instead.

        Args:
            checkpoint: The file's header and tensors.

        Returns:
            The solution.

        Raises:
            KeyError: If a part of the file is missing.
            OnzeError: If the parts do not fit together.
        """
        values = MatchValues.from_checkpoint(checkpoint)
        if not values.is_complete or (values.lower > values.upper + _ROUNDING).any():
            raise OnzeError("its bounds must be numbers, and each lower one at most the upper")
        solution = cls(values)
        layouts = checkpoint.header.get("layouts", [])
        if not isinstance(layouts, list) or len(layouts) not in (0, len(values.asides)):
            raise OnzeError("its layouts do not fit its options")
        for column, layout in enumerate(layouts):
            strategies = checkpoint.tensors[f"strategies_{column}"]
            if strategies.ndim != 2 or len(strategies) != len(values.starts):
                raise OnzeError("its strategies have the wrong shapes")
            if not ((strategies >= 0) & (strategies <= 1)).all():
                raise OnzeError("its strategies hold probabilities outside 0 to 1")
            solution._stored[values.asides[column]] = layout, strategies
        return solution

    def _fits_whole(self) -> bool:
        size = 0
        for aside in self._values.asides:
            sequences = part_tree(self._game, aside).histories.strategy_size
            size += len(self._values.starts) * sequences * np.float32().itemsize
            if size > MOST_BYTES_SAVED:
                return False
        return True

    def _strategy(self, scores: Scores, aside: Aside) -> NDArray[np.float32]:
        if aside in self._stored:
            # A release that lays its tree out differently solves again from the values.
            (layout, strategies), part = self._stored[aside], part_tree(self._game, aside)
            if layout == part.layout and strategies.shape[1] == part.histories.strategy_size:
                return np.asarray(strategies[self._values.row_of(scores)])
        return super()._strategy(scores, aside)

    def _entry_name(self, scores: Scores, aside: Aside) -> str:
        settings = self.options, self._values.tolerance, self._values.max_iterations
        return cache.entry_name("solution", settings, self._digest, scores, aside)

    def _solve(self, part: PartTree, scores: Scores, aside: Aside) -> NDArray[np.float32]:
        """The first attempt repeats the work that gave the values, if this release gave them."""
        payoffs, goal = self._values.payoffs(scores), self._values.goal(scores)
        promised_lower, promised_upper = self._values.bounds(scores, aside)
        for _ in range(_ATTEMPTS):
            strategy = part.solve(payoffs, goal).strategy
            lower, upper = part.exact_bounds(payoffs, strategy)
            if lower >= promised_lower - _ROUNDING and upper <= promised_upper + _ROUNDING:
                return strategy
            goal = goal.tighter()._replace(gap=goal.gap / 4)
        raise OnzeError(
            "no strategy was found that keeps to this solution's bounds; solve it again"
        )
