"""The opponents of a learner: how they are given, pools of them, and how they move in batches."""

import dataclasses
import math
import os
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from importlib.metadata import entry_points
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError, did_you_mean
from onze.core.game_array import GameArray
from onze.core.options import Options, check_options
from onze.core.policy import ENTRY_POINT_GROUP, Policy, own_options
from onze.core.streams import LEARNER_SEAT, OPPONENT_MOVES, POOL_MEMBER
from onze.core.torch_modules import playable
from onze.core.user_input import is_list, read_number
from onze.engine.chance import mix, uniform
from onze.engine.compiler.jit import compiled, in_place_kernel, kernel
from onze.engine.rules import actor, offset_from
from onze.engine.state import MAX_DRAWS, Floats, Ints, State, States


class Model(Protocol):
    """A model of Stable-Baselines3, such as `sb3_contrib.MaskablePPO`."""

    def get_env(self) -> Any: ...


Player: TypeAlias = Policy | Model | str | os.PathLike[str]
Players: TypeAlias = Player | Sequence[Player]

_LOADERS = "onze.loaders"  # `onze_agents` registers its `load` here, as `onze` cannot import it


@dataclasses.dataclass(frozen=True, eq=False)
class Lineup:
    """The opponents of one episode."""

    given: Players
    policies: tuple[Policy, ...]  # in playing order after the learner
    name: str | None = None  # in a pool


def _load_lineup(given: Any, options: Options, name: str | None = None) -> Lineup:
    given = _checked_players(given, options.as_dict())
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
            loaded[key] = _load(player, options.as_dict())
            check_options(role, own_options(loaded[key]), options)
        policies.append(loaded[key])
    return Lineup(given, tuple(policies), name)


def _checked_players(given: Any, options: Mapping[str, Any]) -> Players:
    """Names and paths stay as they are. A model becomes its policy, which can be pickled."""

    def checked(player: Any) -> Player:
        if isinstance(player, Pool):
            raise OnzeError(
                "a Pool is not a Policy: it fills all the other seats, so give it alone. To mix "
                "policies in one game, make the list a member of the pool"
            )
        return player if isinstance(player, str | os.PathLike) else _load(player, options)

    if is_list(given) and not isinstance(given, Policy):
        return [checked(player) for player in given]
    return checked(given)


def _load(player: Any, options: Mapping[str, Any]) -> Policy:
    if isinstance(player, Policy):
        return playable(player, "the opponent")
    if isinstance(player, str):  # a name needs none of the loader's imports
        for entry in entry_points(group=ENTRY_POINT_GROUP, name=player):
            return playable(entry.load()(**options), repr(player))
    for loader in entry_points(group=_LOADERS, name="load"):
        return playable(loader.load()(player, **options), "the opponent")
    raise OnzeError(
        f"nothing can load the opponent {player!r:.80}, because the entry-point group "
        f"{_LOADERS!r} is empty; install Onze again"
    )


class WeightedLineups(NamedTuple):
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
        self._weighted: dict[Options, WeightedLineups] = {}  # emptied by every change
        for name, member in _by_name(members).items():
            self.add(name, member)
        if weights is not None:
            self.weights = weights

    @property
    def members(self) -> dict[str, Players]:
        """Each member, by name. To change them, use `add` and `remove`."""
        return dict(self._members)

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
        elif _is_ordered(weights):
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
        self._weighted = {}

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
        member = _checked_players(member, {})
        loaded = {options: _load_lineup(member, options, name) for options in self._lineups}
        for options, lineup in loaded.items():
            self._lineups[options][name] = lineup
        self._members[name] = member
        self._weights[name] = weight
        self._weighted = {}

    def remove(self, name: str) -> None:
        """Take out the member of that name. It still finishes the episodes that it is playing."""
        self._check_member(name)
        del self._members[name], self._weights[name]
        for lineups in self._lineups.values():
            del lineups[name]
        self._weighted = {}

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

    def _loaded(self, options: Options) -> WeightedLineups:
        """The pool as it is now, loaded for a game: the same object until the pool changes."""
        if options not in self._lineups:
            self._lineups[options] = {
                name: _load_lineup(member, options, name) for name, member in self._members.items()
            }
        if options not in self._weighted:
            lineups = list(self._lineups[options].values())
            running_weights = np.cumsum(list(self._weights.values()))
            self._weighted[options] = WeightedLineups(lineups, running_weights)
        return self._weighted[options]


class _Weights(MutableMapping[str, float]):
    """A view that checks each change and passes it on to the pool."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def __getitem__(self, name: str) -> float:
        return self._pool._weights[name]

    def __setitem__(self, name: str, weight: float) -> None:
        self._pool._check_member(name)
        self._pool._weights[name] = _weight(weight, name)
        self._pool._weighted = {}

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


def _is_ordered(values: Any) -> bool:
    """A set's order differs from process to process, and so would the games of one seed."""
    return isinstance(values, Iterable) and not isinstance(values, str | set | frozenset | Pool)


def _by_name(members: Any) -> Mapping[str, Players]:
    if isinstance(members, Mapping):
        return members
    if isinstance(members, Pool):
        raise OnzeError("to copy a pool, use Pool(pool.members, pool.weights)")
    if _is_ordered(members):
        specs = list(members)
        by_name = {os.fspath(spec): spec for spec in specs if isinstance(spec, str | os.PathLike)}
        if len(by_name) == len(specs):
            return by_name
    raise OnzeError(
        "members must be a dict from names to opponents, or a list of different names or paths, "
        f"not {members!r:.80}"
    )


Opponent: TypeAlias = Players | Pool


class Opponents:
    """Each game keeps the lineup that it started with, and takes the next from its source.

    Every random choice comes from a game's own seed, so there is no generator to keep.
    """

    def __init__(self, opponent: Opponent, game_array: GameArray) -> None:
        self._game_array = game_array
        self._policies: list[Policy] = []
        count = len(game_array.games)
        self._sources: list[Lineup | Pool] = []
        self._source_of = np.zeros(count, np.int64)  # by game, an index into `_sources`
        self._lineups = [Lineup((), ())]  # nobody, until the first deal
        self.seated = np.zeros(count, np.int64)  # by game, an index into `_lineups`
        self.replace(game_array.all_rows, opponent)

    def replace(self, rows: Sequence[int] | Ints, opponent: Opponent) -> None:
        """Choose who sits down at these games from their next episode on."""
        options = self._game_array.options
        if isinstance(opponent, Pool):
            opponent._loaded(options)  # a member that cannot play is refused before any change
            source: Lineup | Pool = opponent
        else:
            source = _load_lineup(opponent, options)
        self._source_of[rows] = len(self._sources)
        self._sources.append(source)
        self._renumber()

    def next_opponent(self, row: int) -> Opponent:
        source = self._sources[self._source_of[row]]
        return source if isinstance(source, Pool) else source.given

    def follow_pools(self) -> None:
        """Take up any change in a pool. This renumbers `seated`, so a step begins with it."""
        for pool, weighted in self._weighted.items():
            if pool._loaded(self._game_array.options) is not weighted:
                self._renumber()
                return

    def sit_down(self, rows: Ints) -> None:
        for number, source in enumerate(self._sources):
            own = rows if len(self._sources) == 1 else rows[self._source_of[rows] == number]
            self.seated[own] = self._first_lineups[number]
            if isinstance(source, Pool) and len(own):
                uniforms = _pool_uniforms(self._game_array.games, own)
                self.seated[own] += self._weighted[source].draw(uniforms)

    def names(self, rows: Ints) -> NDArray[Any]:
        """The pool's member in each of these games, or None where there is no pool."""
        return self._names[self.seated[rows]]

    def moves(self, rows: Ints, learners: Ints) -> tuple[Ints, NDArray[np.int64]]:
        """Those of the games in which an opponent is to move, and its action in each."""
        game_array = self._game_array
        rows, numbers, uniforms = _turns(game_array.games, rows, learners, self.seated, self._seats)
        actions = np.empty(len(rows), np.int64)
        for number in np.bincount(numbers).nonzero()[0].tolist():
            own = (numbers == number).nonzero()[0]
            actions[own] = game_array.choose(self._policies[number], rows[own], uniforms[own])
        return rows, actions

    def only_mover(self, seats_after_learner: int) -> tuple[Policy, Floats]:
        """Where there is one game: the policy that is to move, and its random number."""
        policies = self._lineups[self.seated.item()].policies
        uniforms = np.empty(1)
        _first_uniform(self._game_array.games, uniforms)
        return policies[seats_after_learner % (len(policies) + 1) - 1], uniforms

    def _renumber(self) -> None:
        """List the lineups in play and those that may be drawn. Let go of all others."""
        self._sources, self._source_of = _in_use(self._sources, self._source_of)
        self._lineups, self.seated = _in_use(self._lineups, self.seated)
        self._weighted: dict[Pool, WeightedLineups] = {}
        self._first_lineups = []  # by source, where its lineups begin
        for source in self._sources:
            self._first_lineups.append(len(self._lineups))
            if isinstance(source, Pool):
                self._weighted[source] = source._loaded(self._game_array.options)
                self._lineups += self._weighted[source].lineups
            else:
                self._lineups.append(source)
        self._names = np.array([lineup.name for lineup in self._lineups], object)
        self._number_policies()
        self._game_array.serve(policy.observation for policy in self._policies)

    def _number_policies(self) -> None:
        """A policy that sits in several lineups is still asked once for all its games."""
        by_id = {id(policy): policy for lineup in self._lineups for policy in lineup.policies}
        numbers = {key: number for number, key in enumerate(by_id)}
        self._policies = list(by_id.values())
        others = self._game_array.options.num_players - 1
        self._seats = np.zeros((len(self._lineups), others), np.int64)  # indices into `_policies`
        for seats, lineup in zip(self._seats, self._lineups, strict=True):
            seats[: len(lineup.policies)] = [numbers[id(policy)] for policy in lineup.policies]


def _in_use(items: list[Any], indices: Ints) -> tuple[list[Any], NDArray[np.int64]]:
    """The items that some index points to, and the indices into that shorter list."""
    used, renumbered = np.unique(indices, return_inverse=True)
    return [items[index] for index in used], renumbered.astype(np.int64)


@kernel
def draw_seats(games: States, rows: Ints, seats: Ints) -> None:
    for row in rows:
        seats[row] = int(uniform(mix(games[row].seed, LEARNER_SEAT)) * games[row].players)


@kernel
def _pool_uniforms(games: States, rows: Ints) -> Floats:
    uniforms = np.empty(len(rows), np.float64)
    for index, row in enumerate(rows):
        uniforms[index] = uniform(mix(games[row].seed, POOL_MEMBER))
    return uniforms


@compiled
def move_uniform(game: State) -> float:
    decision = game.round * MAX_DRAWS + game.draw_count  # a draw leads to one at most
    return uniform(mix(mix(game.seed, OPPONENT_MOVES), decision))


@in_place_kernel
def _first_uniform(games: States, uniforms: Floats) -> None:
    uniforms[0] = move_uniform(games[0])


@kernel
def _turns(
    games: States, rows: Ints, learners: Ints, lineups: Ints, seats: Ints
) -> tuple[Ints, Ints, Floats]:
    """Where an opponent is to move: the game, the mover's policy, and its random number."""
    waiting = np.empty(len(rows), np.int64)
    policies = np.empty(len(rows), np.int64)
    uniforms = np.empty(len(rows), np.float64)
    count = 0
    for row in rows:
        game = games[row]
        mover = actor(game)
        if mover >= 0 and mover != learners[row]:
            waiting[count] = row
            policies[count] = seats[lineups[row], offset_from(game, learners[row], mover) - 1]
            uniforms[count] = move_uniform(game)
            count += 1
    return waiting[:count], policies[:count], uniforms[:count]
