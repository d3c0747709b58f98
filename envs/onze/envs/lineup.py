"""From what a user gives as an opponent to a policy for each of the other seats."""

import dataclasses
import os
import warnings
from collections.abc import Sequence
from importlib.metadata import entry_points
from typing import Any, TypeAlias

from onze.core.errors import OnzeError, OnzeWarning
from onze.core.made_for import check_options
from onze.core.options import Options
from onze.core.policy import (
    Policy,
    checked_policy,
    named_policy,
    own_options,
    policy_names,
    warnings_of,
)
from onze.integrations.sb3_policy import Model, as_policy, is_sb3_model

Player: TypeAlias = Policy | Model | str | os.PathLike[str]
Players: TypeAlias = Player | Sequence[Player]

_LOADERS = "onze.loaders"  # `onze_agents` registers its `load` here, as `onze` cannot import it


@dataclasses.dataclass(frozen=True, eq=False)
class Lineup:
    """The opponents of one episode."""

    given: Players
    policies: tuple[Policy, ...]  # in playing order after the learner
    name: str | None = None  # in a pool


def checked_players(given: Any, options: Options | None = None) -> Players:
    """Check all that needs no loading. A model becomes its policy, which can be pickled."""
    if isinstance(given, list | tuple):
        return [_checked_player(player, options) for player in given]
    return _checked_player(given, options)


def _checked_player(player: Any, options: Options | None) -> Player:
    if isinstance(player, str | os.PathLike):
        return player
    if is_sb3_model(player):
        return as_policy(player, **(options.as_dict() if options else {}))
    return checked_policy(player, "the opponent")


def load_lineup(given: Any, options: Options, name: str | None = None) -> Lineup:
    given = checked_players(given, options)
    others = options.num_players - 1
    players = given if isinstance(given, list) else [given] * others
    if len(players) != others:
        raise OnzeError(
            f"opponent must be one policy, or a list of {others} with one for each other seat, "
            f"not a list of {len(players)}"
        )
    role = "the opponent" if name is None else f"the opponent {name!r}"
    loaded: dict[object, Policy] = {}  # one policy in several seats is asked once for them all
    policies = []
    for player in players:
        key = player if isinstance(player, str | os.PathLike) else id(player)
        if key not in loaded:
            loaded[key] = _load(player, options, role)
        policies.append(loaded[key])
    return Lineup(given, tuple(policies), name)


def _load(player: Any, options: Options, role: str) -> Policy:
    policy: Policy = player
    doubts: list[str] = []
    if isinstance(player, str) and player in policy_names():
        policy = named_policy(player, **options.as_dict())
    elif isinstance(player, str | os.PathLike):
        with warnings.catch_warnings(record=True) as caught:  # so that each is given once, below
            warnings.simplefilter("always", OnzeWarning)
            policy = _from_loader(player, options)
        doubts = [str(warning.message) for warning in caught]
    check_options(role, own_options(policy), options)
    for doubt in dict.fromkeys([*doubts, *warnings_of(policy)]):
        warnings.warn(f"{role}: {doubt}", OnzeWarning, stacklevel=2)
    return policy


def _from_loader(spec: str | os.PathLike[str], options: Options) -> Policy:
    for loader in entry_points(group=_LOADERS, name="load"):
        return checked_policy(loader.load()(spec, **options.as_dict()), repr(os.fspath(spec)))
    raise OnzeError(
        f"nothing can load the opponent {os.fspath(spec)!r}, because the entry-point group "
        f"{_LOADERS!r} is empty; install Onze again"
    )
