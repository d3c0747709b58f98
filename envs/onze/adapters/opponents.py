"""Who sits in the seats that a learner does not, and how they move in batches."""

import os
import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.game_array import GameArray
from onze.core.made_for import check_options, own_options
from onze.core.options import Options
from onze.core.policy import Policy, ask, checked_policy, named_policy, pick_actions, policy_names
from onze.engine.chance import mix, uniform
from onze.engine.jit import kernel
from onze.engine.rules import actor, offset_from
from onze.engine.state import MAX_DRAWS, Floats, Ints, States

Opponent: TypeAlias = Policy | str | Sequence[Policy | str]

# Places in a game's random stream that its cards never use. So there is no generator to keep.
_SEAT_STREAM = -3
_MOVE_STREAM = -4


class Opponents:
    """Each game keeps the opponents that it started with."""

    def __init__(self, opponent: Opponent, options: Options, count: int) -> None:
        self._options = options
        self._policies, self._lineup = _numbered(_lineup(opponent, options))
        # Indices into `_policies`, by game and by seat after the learner's.
        self.seated = np.tile(self._lineup, (count, 1))

    def replace(self, opponent: Opponent) -> None:
        """Choose who sits down at the games that start from now on. Let go of who has left."""
        lineup = _lineup(opponent, self._options)
        playing, places = np.unique(self.seated.ravel(), return_inverse=True)
        self._policies, numbers = _numbered([self._policies[index] for index in playing] + lineup)
        self.seated = numbers[places].reshape(self.seated.shape)
        self._lineup = numbers[len(playing) :]

    def sit_down(self, rows: Ints) -> None:
        self.seated[rows] = self._lineup

    def moves(
        self, game_array: GameArray, rows: Ints, learners: Ints
    ) -> tuple[Ints, NDArray[np.int64]]:
        """Those of the games in which an opponent is to move, and its action in each."""
        rows, movers, indices, uniforms = _turns(game_array.games, rows, learners, self.seated)
        actions = np.empty(len(rows), np.int64)
        for index, policy in enumerate(self._policies):
            own = (indices == index).nonzero()[0]
            if len(own):
                view = game_array.observe(policy.observation, rows[own], movers[own])
                actions[own] = pick_actions(ask(policy, *view), uniforms[own])
        return rows, actions


def _numbered(policies: list[Policy]) -> tuple[list[Policy], NDArray[np.int64]]:
    """The distinct policies, and the place among them of each one given."""
    distinct = {id(policy): policy for policy in policies}
    places = {key: place for place, key in enumerate(distinct)}
    return list(distinct.values()), np.array([places[id(policy)] for policy in policies], np.int64)


def _lineup(opponent: Any, options: Options) -> list[Policy]:
    others = options.num_players - 1
    given = list(opponent) if isinstance(opponent, list | tuple) else [opponent] * others
    if len(given) != others:
        raise OnzeError(
            f"opponent must be one policy, or a list of {others} with one for each other seat, "
            f"not a list of {len(given)}"
        )
    names = dict.fromkeys(entry for entry in given if isinstance(entry, str))
    named = {name: _policy(name, options) for name in names}
    return [named[entry] if isinstance(entry, str) else _policy(entry, options) for entry in given]


def _policy(entry: Any, options: Options) -> Policy:
    looks_like_spec = isinstance(entry, str | os.PathLike) and re.search(r"[/\\.:?]", str(entry))
    if looks_like_spec and entry not in policy_names():
        raise OnzeError(
            f"the opponent {str(entry)!r} is no installed policy's name; for a file, a run, "
            f"module:name or parameters, pass onze_agents.load({str(entry)!r})"
        )
    if isinstance(entry, str):
        return named_policy(entry, **options.as_dict())
    policy = checked_policy(entry, "the opponent")
    check_options("the opponent", own_options(policy), options)
    return policy


@kernel
def draw_seats(games: States, rows: Ints, seats: Ints) -> None:
    for row in rows:
        seats[row] = int(uniform(mix(games[row].seed, _SEAT_STREAM)) * games[row].players)


@kernel
def _turns(
    games: States, rows: Ints, learners: Ints, seated: Ints
) -> tuple[Ints, Ints, Ints, Floats]:
    """Where an opponent is to move: the game, the seat, its policy, and its random number."""
    waiting = np.empty(len(rows), np.int64)
    movers = np.empty(len(rows), np.int64)
    policies = np.empty(len(rows), np.int64)
    uniforms = np.empty(len(rows), np.float64)
    count = 0
    for row in rows:
        game = games[row]
        mover = actor(game)
        if mover >= 0 and mover != learners[row]:
            decision = game.round * MAX_DRAWS + game.draw_count  # a draw leads to one at most
            waiting[count], movers[count] = row, mover
            policies[count] = seated[row, offset_from(game, learners[row], mover) - 1]
            uniforms[count] = uniform(mix(mix(game.seed, _MOVE_STREAM), decision))
            count += 1
    return waiting[:count], movers[:count], policies[:count], uniforms[:count]
