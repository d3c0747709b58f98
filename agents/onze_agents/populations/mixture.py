"""`Mixture`: a weighted population as one ordinary policy.

To draw a member at the start of a round is a mixed strategy. By Kuhn's theorem, a behavioural
strategy plays exactly the same: at each decision it averages the members' answers, weighting each
by its prior times the probability with which it would have made this seat's earlier moves. A
"history" holds those moves and all that the seat saw before each, so no memory is needed.
"""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.game_array import GameArray
from onze.core.options import GameOptions, Options
from onze.core.policy import Policy
from onze.core.user_input import is_list, read_number, read_switch
from onze.core.worlds import any_worlds, earlier_moves
from onze.engine.actions import NUM_ACTIONS
from onze.engine.state import Floats, Ints, Masks
from onze.envs.opponents import Pool
from onze_agents.loading.specs import Spec
from onze_agents.policies.checks import check_row_independence
from onze_agents.populations.member_answers import MemberAnswers
from onze_agents.populations.population import Population, members_in, remembering
from onze_agents.storage.checkpoint import Checkpoint

_MOST_REMEMBERED = 2**25  # probabilities for each kind of observation, which take 134 MB


class Mixture(Population):
    """A population in which each seat draws a member for itself, by weight, once a round.

    It is a policy like any other: it plays, is an opponent, and has an exact exploitability. It is
    not the mean of its members' probabilities, which would draw a new member for every move.

    Args:
        members: A list of anything that `load` takes, also of other mixtures. Or a `Pool`, with
            its members and weights as they are now.
        weights: How often each member is drawn. They need not sum to 1, and by default they are
            equal, or the pool's.
        per_round: In a match, give True to accept that each round has a draw of its own.
        **options: The game's options. The members fill in those that are left out.

    Attributes:
        members: The policies, loaded.
        weights: Their probabilities, which sum to 1.
        options: The game's options.

    Raises:
        OnzeError: If the weights are not one number from 0 up for each member, the members were
            made for different games, a member's answer does not depend on its row alone, or the
            game is a match and `per_round` is not given.

    Example:
        >>> import onze_agents
        >>> mixture = onze_agents.Mixture(["counter", "greedy"], weights=[3, 1], variant="small")
        >>> mixture.weights
        (0.75, 0.25)
        >>> onze_agents.evaluate(mixture, "random", games=200).win_rate > 0.5
        True
    """

    def __init__(
        self,
        members: Sequence[Spec] | Pool,
        weights: Sequence[float] | Floats | None = None,
        *,
        per_round: bool = False,
        **options: Unpack[GameOptions],
    ) -> None:
        if isinstance(members, Pool):
            weights = list(members.weights.values()) if weights is None else weights
            members = _members_of(members)
        if not is_list(members) or not members:
            raise OnzeError(
                f"members must be a Pool or a list of one or more policies, not {members!r:.80}"
            )
        self.weights = _probabilities(weights, len(members))
        self._tables: dict[str, MemberAnswers] = {}  # only in a copy from `remembering`
        per_round = read_switch(per_round, "per_round")
        super().__init__(members, options, implied={})
        if self._game.episode == "match" and not per_round:
            raise OnzeError(
                "a Mixture draws its members anew in each round, and this game is a match. Give "
                "per_round=True if that is what you want, or a game of one round, such as "
                "episode='round'. To train against one member for a whole match, use a Pool"
            )
        for number, member in enumerate(self.members):
            check_row_independence(member, self._game, f"member {number} of the Mixture")

    def __repr__(self) -> str:
        return f"<Mixture with the weights {np.round(self.weights, 4).tolist()}>"

    @property
    def rows_are_independent(self) -> bool:
        """Whether every member promises that its answer depends on its row alone."""
        return self._all_promise("rows_are_independent")

    def _flat(self) -> Iterator[tuple[Policy, float]]:
        """The members with their weights, and in place of a mixture its own.

        That plays the same, and spares each inner mixture a replay for every earlier move.
        """
        for member, weight in zip(self.members, self.weights, strict=True):
            if type(member) is Mixture:
                yield from ((inner, weight * share) for inner, share in member._flat())
            else:
                yield member, weight

    def _remembering(self) -> Self:
        twin = copy.copy(self)
        twin._tables = _tables_for([remembering(m) for m, _ in self._flat()], _MOST_REMEMBERED)
        return twin

    def _answers(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        worlds = any_worlds(observations[:, : self._history_size], self._game)
        members, priors = zip(*self._flat(), strict=True)
        posteriors = np.tile(priors, (len(masks), 1))
        tables = self._tables or _tables_for(members, 0)

        def ask_members(games: GameArray, rows: Ints) -> tuple[Masks, Floats]:
            """The masks, and for each action in them its probability under each member."""
            answers = []
            for kind, table in tables.items():
                seen, legal = games.observe(kind.removeprefix("match_"), rows, np.zeros_like(rows))
                if kind == "match_history":
                    seen = np.hstack([seen, observations[rows, self._history_size :]])
                if games is worlds:
                    legal = masks
                reads_it = [member.observation == kind for member in members]
                answers.append(table.probabilities(seen, legal, (posteriors[rows] > 0) & reads_it))
            return legal, functools.reduce(np.maximum, answers)

        for replays, rows, moves in earlier_moves(worlds, [0]):
            legal, answers = ask_members(replays, rows)
            places, actions = np.divmod(np.flatnonzero(legal), NUM_ACTIONS)
            joint = posteriors[rows] * answers[actions == moves[places]]
            # A move that no member makes, as in a person's game, tells nothing about the draw.
            totals = joint.sum(axis=1)
            posteriors[rows[totals > 0]] = joint[totals > 0] / totals[totals > 0, None]

        _, answers = ask_members(worlds, worlds.all_rows)
        by_action = np.repeat(posteriors, np.count_nonzero(masks, axis=1), axis=0)
        mean = np.zeros(masks.shape)
        mean[masks] = np.einsum("am,am->a", by_action, answers)
        return mean

    def to_checkpoint(self) -> Checkpoint:
        """What `save` writes."""
        return self._checkpoint(kind="mixture", weights=self.weights)

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> "Mixture":
        """Open what `save` wrote. Use `onze_agents.load` instead."""
        weights, game = checkpoint.header["weights"], Options.read(checkpoint.header["options"])
        return cls(members_in(checkpoint), weights, per_round=True, **game.as_dict())


def _tables_for(members: Sequence[Policy], most_numbers: int) -> dict[str, MemberAnswers]:
    kinds = dict.fromkeys(member.observation for member in members)
    return {kind: MemberAnswers(members, most_numbers) for kind in kinds}


def _members_of(pool: Pool) -> list[Any]:
    for name, member in pool.members.items():
        if isinstance(member, list):
            raise OnzeError(
                f"the pool's member {name!r} is a list of opponents, and a member of a Mixture is "
                "one policy, since each seat draws its own"
            )
    return list(pool.members.values())


def _probabilities(weights: Any, count: int) -> tuple[float, ...]:
    if weights is None:
        weights = [1] * count
    given = weights.tolist() if hasattr(weights, "tolist") else weights  # NumPy's and torch's
    if not is_list(given) or len(given) != count:
        raise OnzeError(
            f"weights must be a list with a number for each of the {count} members, "
            f"not {weights!r:.80}"
        )
    numbers = np.array([read_number(weight, f"weight {n}") for n, weight in enumerate(given)])
    if not 0 < numbers.max() < np.inf:
        raise OnzeError(f"weights must be finite, and at least one above 0, not {given!r:.80}")
    numbers /= numbers.max()  # so that their sum is finite too
    return tuple((numbers / numbers.sum()).tolist())
