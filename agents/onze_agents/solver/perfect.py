"""`perfect`: an equilibrium for two players, which also plays well where only a blunder leads."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.options import GameOptions, Options
from onze.core.user_input import read_switch
from onze.engine.actions import WAIT
from onze.engine.state import Floats, Masks
from onze_agents.rounds import Scores
from onze_agents.solver.match_values import (
    TOLERANCE,
    MatchValues,
    match_values,
    seconds_to_solve,
)
from onze_agents.solver.on_demand import OnDemandPolicy, remembered
from onze_agents.solver.parts import Aside, PartTree, SequenceValues, part_tree
from onze_agents.solver.sequence_form import MIDDLE
from onze_agents.solver.subgames import goal_for
from onze_agents.storage import cache
from onze_agents.workers.execution import Execution

_GOAL = goal_for(gap=1.99 * TOLERANCE, own_gap=TOLERANCE, max_iterations=1000, slip=3e-5)


class ActionValues(NamedTuple):
    """What each action is worth to the seat that is to move.

    Attributes:
        values: By row and action, the return still to come against `perfect`, with best play
            afterwards. It is NaN for an illegal action.
        after_slip: By row, whether the mover's beliefs rest on a move of the other seat that
            `perfect` never makes.
    """

    values: NDArray[np.float64]
    after_slip: Masks


class PerfectPolicy(OnDemandPolicy):
    """Perfect play for two players, to an exploitability of 0.001 in each round.

    It solves a round when it first meets its scores and cards aside, and keeps the solution in the
    cache. Later releases will keep that tolerance, but may give other probabilities.

    Args:
        progress: Whether to show a progress bar while it solves. By default it does so only in a
            command, or in a job that shows progress itself.
        **options: The game's options.

    Raises:
        OnzeError: If the game has more than two players, or is too large to solve.
    """

    rows_are_independent = True
    ignores_draw_order = True
    bookkeeping = (*OnDemandPolicy.bookkeeping, "_payoffs_by_start", "_values")

    def __init__(
        self, *, progress: bool | str | None = None, **options: Unpack[GameOptions]
    ) -> None:
        shown = None if progress is None else read_switch(progress, "progress")
        super().__init__(Options.parse(options), shown)
        self._payoffs_by_start: dict[Scores, Floats] = {}

    def action_values(self, observations: NDArray[np.float32], masks: Masks) -> ActionValues:
        """Value each legal action from the mover's view alone.

        Every move is taken to have a tiny probability, so that there are always beliefs.

        Args:
            observations: "history" rows of seats that are to move.
            masks: Their legal actions.

        Returns:
            The values, in units of return, and a flag for the rows that only a slip leads to.

        Raises:
            OnzeError: If a row has no move to make, or no game under these options gives it.
        """
        observations, masks = self._checked(observations, masks)
        if not masks[:, :WAIT].any(axis=1).all():
            raise OnzeError(
                "there is no move to value: the game is over, or another seat is to move"
            )
        values, after_slip = np.empty(masks.shape), np.empty(len(masks), np.bool_)
        for part in self._by_part(observations, masks):
            name = "values of " + self._entry_name(part.scores, part.aside)
            found = remembered(
                name, functools.partial(self._sequence_values, part.scores, part.aside)
            )
            values[part.rows] = found.values[part.indices]
            after_slip[part.rows] = found.after_slip[part.indices.max(axis=1)]
        return ActionValues(np.where(masks, values, np.nan), after_slip)

    def round_value(self, scores: Sequence[int], aside: Sequence[int] | None = None) -> float:
        """The return still to come for a round's first player, before the deal.

        Args:
            scores: The scores at the start of the round, with that of its first player first.
            aside: The cards that lie face up aside, if they have been turned up.

        Returns:
            The middle of the proven bounds on it.

        Raises:
            OnzeError: If no round can start like that.
        """
        MatchValues.unsolved(self._game).bounds(scores, aside)  # refuses before any solving
        return self._values.value(scores, aside)

    def solving_seconds(self, games: int) -> float:
        """Project how long it would take to solve what some games need.

        Args:
            games: The number of episodes.

        Returns:
            Seconds on one core, if the cache has none of their rounds.
        """
        for_values = seconds_to_solve(self._game) if self._game.episode == "match" else 0
        return for_values + super().solving_seconds(games)

    @functools.cached_property
    def _values(self) -> MatchValues:
        return match_values(self._game, Execution(progress=self._shows_progress()))

    def _payoffs(self, scores: Scores) -> Floats:
        if scores not in self._payoffs_by_start:
            is_round = self._game.episode == "round"  # nothing follows, so no value is needed
            values = MatchValues.unsolved(self._game) if is_round else self._values
            self._payoffs_by_start[scores] = values.middle_payoffs(scores)
        return self._payoffs_by_start[scores]

    def _entry_name(self, scores: Scores, aside: Aside) -> str:
        payoffs = self._payoffs(scores)[:, MIDDLE].tolist()
        return cache.entry_name("perfect", _GOAL, self.options, payoffs, aside)

    def _solve(self, part: PartTree, scores: Scores, aside: Aside) -> NDArray[np.float32]:
        lower, upper, strategy = part.solve(self._payoffs(scores), _GOAL)
        if not upper - lower <= _GOAL.gap:
            raise OnzeError(
                f"the round from {scores} with {aside} aside could not be solved to {TOLERANCE}; "
                "`onze solve` gives a policy for this game, with its true exploitability"
            )
        return strategy

    def _sequence_values(self, scores: Scores, aside: Aside) -> SequenceValues:
        part, strategy = part_tree(self._game, aside), self._strategy(scores, aside)
        return part.sequence_values(self._payoffs(scores), strategy)
