"""`BySeat`: a policy for each seat, as independent learners have."""

from collections.abc import Sequence
from typing import Self, Unpack

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.observations import observation_layout, observation_size
from onze.core.options import GameOptions, Options
from onze.core.policy import ask
from onze.core.user_input import is_list
from onze.core.worlds import any_worlds, first_player
from onze.engine.state import MAX_PLAYERS, Floats, Ints, Masks
from onze_agents.loading.specs import Spec
from onze_agents.populations.population import Population, members_in
from onze_agents.storage.checkpoint import Checkpoint


class BySeat(Population):
    """A policy that plays each seat with that seat's own policy.

    Its exploitability is the NashConv of these policies over the number of players, and `by_seat`
    of that result has what each seat could gain. Wherever it is seated, as an opponent or in
    `evaluate`, it plays that seat's member. In a command it is `by-seat:FIRST,SECOND`.

    Args:
        policies: One for each seat: anything that `load` takes, also a `Mixture`. Seat 0 starts
            the first round.
        **options: The game's options. The members fill in those that are left out.

    Attributes:
        members: The policies, loaded.
        options: The game's options.

    Raises:
        OnzeError: If the game has another number of seats, or the members were made for different
            games.

    Example:
        >>> import onze_agents
        >>> profile = onze_agents.BySeat(["counter", "greedy"], variant="small")
        >>> len(onze_agents.exploitability(profile).by_seat)
        2
    """

    def __init__(self, policies: Sequence[Spec], **options: Unpack[GameOptions]) -> None:
        if not is_list(policies) or not 2 <= len(policies) <= MAX_PLAYERS:
            raise OnzeError(
                f"BySeat takes a list with a policy for each of 2 to {MAX_PLAYERS} seats, "
                f"not {policies!r:.80}"
            )
        super().__init__(policies, options, implied={"num_players": len(policies)})
        if self._game.num_players != len(policies):
            raise OnzeError(
                f"BySeat needs a policy for each of this game's {self._game.num_players} seats, "
                f"but got {len(policies)}"
            )
        if self._game.episode == "match":  # no other observation tells the seat there
            self.observation = "match_history"

    def __repr__(self) -> str:
        return f"<BySeat of {len(self.members)} policies>"

    @property
    def rows_are_independent(self) -> bool:
        """Whether every member promises that its answer depends on its row alone."""
        return self._all_promise("rows_are_independent")

    @property
    def ignores_draw_order(self) -> bool:
        """Whether every member promises to ignore the order in which it drew its own cards."""
        return self._all_promise("ignores_draw_order")

    def _in_round(self, first_seat: int) -> Self:
        twin = super()._in_round(first_seat)
        if twin.observation == "history":  # which counts the seats from the first
            twin.members = twin.members[first_seat:] + twin.members[:first_seat]
        return twin

    def _answers(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        seats, answers = self._seats(observations), np.empty(masks.shape)
        for seat in np.unique(seats).tolist():
            member, rows = self.members[seat], np.flatnonzero(seats == seat)
            if member.observation == "features":
                worlds = any_worlds(observations[rows, : self._history_size], self._game)
                seen, _ = worlds.observe("features", worlds.all_rows, np.zeros_like(rows))
            else:
                seen = observations[rows, : observation_size(member.observation, self._game)]
            answers[rows] = ask(member, seen, masks[rows])
        return answers

    def _seats(self, observations: Floats) -> Ints:
        if self.observation == "history":
            return -first_player(observations) % len(self.members)
        seat = observation_layout("match_history", **self.options)["seat"].start
        return np.asarray(observations[:, seat : seat + len(self.members)].argmax(axis=1))

    def to_checkpoint(self) -> Checkpoint:
        """What `save` writes."""
        return self._checkpoint(kind="by_seat")

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> "BySeat":
        """Open what `save` wrote. Use `onze_agents.load` instead."""
        return cls(members_in(checkpoint), **Options.read(checkpoint.header["options"]).as_dict())
