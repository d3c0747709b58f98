"""An opponent that is drawn anew for each episode."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

import numpy as np

from onze.core.errors import OnzeError, did_you_mean
from onze.core.options import Options
from onze.core.user_input import read_number
from onze.engine.state import Floats, Ints
from onze.envs.lineup import Lineup, Players, checked_players, load_lineup


class Lottery(NamedTuple):
    """A pool as it is now, loaded for one set of options."""

    lineups: list[Lineup]
    running_weights: Floats

    def draw(self, uniforms: Floats) -> Ints:
        if not self.running_weights.any():
            raise OnzeError("the pool has no member with a weight above 0")
        shares = self.running_weights / self.running_weights[-1]
        return np.searchsorted(shares, uniforms, side="right")


class Pool:
    """An opponent that is drawn for each episode from named members, by weight.

    Give it as `opponent` to any single-agent environment. When an episode ends, `info["opponent"]`
    is the name of the member that played it. The draw comes from the episode's own seed, so one
    seed gives one game for as long as the pool is the same.

    You may change the weights and the members at any time. Each game takes up the change when its
    next episode starts. An environment in another process, as under `SubprocVecEnv`, has a copy of
    the pool, so send it the changed pool with `env_method("set_opponent", pool)`.

    Args:
        members: A dict from names to opponents. Each is a policy, a policy's name, a checkpoint's
            path or a MaskablePPO model, and plays all the other seats; or it is a list with one
            for each of those seats. A list of names or paths stands for members of those names.
        weights: How often each member is drawn, as a list in the members' order or a dict by name.
            They need not sum to 1, and by default they are equal.

    Raises:
        OnzeError: If a member is no opponent, or the weights do not fit the members.

    Example:
        >>> import gymnasium, onze
        >>> pool = onze.Pool({"weak": "random", "strong": "greedy"}, weights=[3, 1])
        >>> env = gymnasium.make("onze:Onze-v0", opponent=pool, episode="round")
        >>> pool.weights["weak"] = 0
        >>> _, info = env.reset(seed=0)
        >>> terminated = False
        >>> while not terminated:
        ...     _, _, terminated, _, info = env.step(info["action_mask"].argmax())
        >>> info["opponent"]
        'strong'
    """

    def __init__(
        self,
        members: Mapping[str, Players] | Iterable[str | os.PathLike[str]] = (),
        weights: Mapping[str, float] | Iterable[float] | None = None,
    ) -> None:
        self._members: dict[str, Players] = {}
        self._weights: dict[str, float] = {}
        self._lineups: dict[Options, dict[str, Lineup]] = {}  # for each game that it has joined
        self._lotteries: dict[Options, Lottery] = {}  # emptied by every change
        for name, member in _by_name(members).items():
            self.add(name, member)
        if weights is not None:
            self.weights = weights

    @property
    def weights(self) -> MutableMapping[str, float]:
        """Each member's weight, by name. Set one entry, or assign a whole list or dict."""
        return _Weights(self)

    @weights.setter
    def weights(self, weights: Mapping[str, float] | Iterable[float]) -> None:
        if isinstance(weights, Mapping):
            for name in weights:
                self._check_member(name)
            values = [weights[name] for name in self if name in weights]
        elif isinstance(weights, Iterable) and not isinstance(weights, str):
            values = list(weights)
        else:
            raise OnzeError(f"weights must be a list or a dict, not {weights!r:.80}")
        if len(values) != len(self):
            raise OnzeError(
                f"weights must have one number for each of {list(self)}, but has {len(values)}"
            )
        checked = {name: _weight(value, name) for name, value in zip(self, values, strict=True)}
        if checked and not any(checked.values()):
            raise OnzeError("weights must have at least one number above 0")
        self._weights = checked
        self._lotteries = {}

    def add(self, name: str, member: Players, weight: float | None = None) -> None:
        """Add a member, or replace the one of that name.

        Args:
            name: What `info["opponent"]` calls it.
            member: An opponent, in any of the forms that the pool takes when it is made.
            weight: By default, a new member gets 1 and a replaced one keeps its weight.

        Raises:
            OnzeError: If it cannot play in an environment that uses the pool. Nothing changes.
        """
        if not isinstance(name, str):
            raise OnzeError(f"a member's name must be a string, not {name!r:.80}")
        weight = self._weights.get(name, 1.0) if weight is None else _weight(weight, name)
        member = checked_players(member)
        loaded = {options: load_lineup(member, options, name) for options in self._lineups}
        for options, lineup in loaded.items():
            self._lineups[options][name] = lineup
        self._members[name] = member
        self._weights[name] = weight
        self._lotteries = {}

    def remove(self, name: str) -> None:
        """Take a member out. It still finishes the episodes that it is playing.

        Raises:
            OnzeError: If no member has that name.
        """
        self._check_member(name)
        del self._members[name], self._weights[name]
        for lineups in self._lineups.values():
            del lineups[name]
        self._lotteries = {}

    def __iter__(self) -> Iterator[str]:
        """The members' names, in the order in which they were added."""
        return iter(list(self._members))

    def __len__(self) -> int:
        """The number of members."""
        return len(self._members)

    def __repr__(self) -> str:
        return f"<Pool with the weights {self._weights}>"

    def _check_member(self, name: str) -> None:
        if name not in self._members:
            hint = did_you_mean(name, self, otherwise=f"its members are {list(self)}")
            raise OnzeError(f"the pool has no member {name!r}; {hint}")


def lottery_of(pool: Pool, options: Options) -> Lottery:
    """The same object until the pool changes."""
    if options not in pool._lineups:
        pool._lineups[options] = {
            name: load_lineup(member, options, name) for name, member in pool._members.items()
        }
    if options not in pool._lotteries:
        lineups = list(pool._lineups[options].values())
        pool._lotteries[options] = Lottery(lineups, np.cumsum(list(pool._weights.values())))
    return pool._lotteries[options]


class _Weights(MutableMapping[str, float]):
    """A view that checks each change and passes it on to the pool."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def __getitem__(self, name: str) -> float:
        return self._pool._weights[name]

    def __setitem__(self, name: str, weight: float) -> None:
        self._pool._check_member(name)
        self._pool._weights[name] = _weight(weight, name)
        self._pool._lotteries = {}

    def __delitem__(self, name: str) -> None:
        self._pool.remove(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._pool)

    def __len__(self) -> int:
        return len(self._pool)

    def __repr__(self) -> str:
        return repr(self._pool._weights)


def _weight(value: Any, name: str) -> float:
    weight = read_number(value, f"the weight of {name!r}")
    if math.isinf(weight):
        raise OnzeError(f"the weight of {name!r} must be finite")
    return weight


def _by_name(members: Any) -> Mapping[str, Players]:
    if isinstance(members, Mapping):
        return members
    if isinstance(members, Iterable) and not isinstance(members, str):
        specs = list(members)
        by_name = {os.fspath(spec): spec for spec in specs if isinstance(spec, str | os.PathLike)}
        if len(by_name) == len(specs):
            return by_name
    raise OnzeError(
        "members must be a dict from names to opponents, or a list of different names or paths, "
        f"not {members!r:.80}"
    )
