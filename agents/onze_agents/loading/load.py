"""From what a user gives to a policy, and to the options that all the policies agree on."""

import dataclasses
import functools
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

from onze.core.errors import OnzeError, OnzeWarning
from onze.core.options import GameOptions, Options, differing_options
from onze.core.policy import Deterministic, Policy, own_options, warnings_of
from onze.core.torch_modules import is_torch_module, playable
from onze.core.user_input import read_switch
from onze.engine.state import MAX_PLAYERS
from onze.envs.opponents import Pool
from onze.integrations.sb3_policy import (
    ModelPolicy,
    as_policy,
    check_game,
    is_sb3_model,
    stated_options,
)
from onze_agents.loading.specs import (
    BY_SEAT,
    Spec,
    call_factory,
    find_in_code,
    imported,
    not_found,
    path_of,
    split_spec,
)
from onze_agents.loading.stored import read_stored


def load(spec: Spec, deterministic: bool = False, **options: Unpack[GameOptions]) -> Policy:
    """Build a policy from a name, a file, a folder or an object, and warn of its `figure_warnings`.

    Loading a file or a folder never runs code from it. "module:name" imports that module.

    Args:
        spec: A name such as "counter"; a checkpoint, an ONNX file or a MaskablePPO zip; a run
            folder or the folder of SB3's CheckpointCallback, for its last checkpoint;
            "module:name" of a Policy or of a factory `f(**options)`; "by-seat:A,B" for a
            `BySeat`; a live MaskablePPO model; or a Policy, which is returned as it is. In text,
            parameters follow a question mark, as in "ismcts?simulations=300" or
            "runs/a?transfer=true".
        deterministic: Always take the likeliest action.
        **options: The game's options. A policy that was made for one game fills in those that
            are left out. A file or a model that does not say its game needs them.

    Raises:
        OnzeError: The spec names nothing, the file is damaged or of another kind, or the policy
            was made for another game or does not say for which.
        MissingExtraError: The file needs the extra `onnx`, or for a zip `train`.

    Example:
        >>> import onze, onze_agents
        >>> policy = onze_agents.load("counter", num_players=3)
        >>> step = onze.GameBatch(4, observation=policy.observation, num_players=3).reset()
        >>> policy(step.observations, step.masks).shape
        (4, 63)
    """
    [policy], _ = resolve([spec], options, deterministic)
    if policy is not spec:
        for warning in warnings_of(policy):
            warnings.warn(warning, OnzeWarning, stacklevel=2)
    return policy


def resolve(
    specs: Sequence[Spec],
    options: Mapping[str, Any],
    deterministic: bool = False,
    implied: Mapping[str, Any] | None = None,
) -> tuple[list[Policy], Options]:
    """Load policies for one game. Those made for certain options fill in the omitted ones.

    `implied` holds options that follow from the request but that the user did not state, such as
    the number of players at a table. Neither these alone nor another policy's options tell the
    game of a file that does not say its own.
    """
    deterministic = read_switch(deterministic or False, "deterministic")
    stated = stated_options(options)
    given = {**(implied or {}), **stated}
    sources = [_source(spec, given if stated else {}) for spec in specs]
    game = _agreed_options(sources, given)
    for source in sources:
        if source.is_factory:
            source.options = differing_options(own_options(source.build(game)), game)
            game = _agreed_options(sources, given)

    policies: list[Policy] = []
    for source in sources:
        policy = source.build(game)
        check_game(source.name, own_options(policy), game, source.transfer)
        policies.append(Deterministic(policy) if deterministic or source.deterministic else policy)
    return policies, game


@dataclasses.dataclass
class _Source:
    """A policy whose game may not be known yet."""

    name: str
    build: Callable[[Options], Policy]
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # that it was made for
    transfer: str | None = None  # what to give in its place, for another game
    is_factory: bool = False  # then what it builds may turn out to have options
    deterministic: bool = False


def _agreed_options(sources: Sequence[_Source], given: Mapping[str, Any]) -> Options:
    brought: dict[str, Any] = {}
    for source in sources:
        brought = {**source.options, **brought}
    game = Options.parse({**brought, **given})
    for source in sources:
        check_game(source.name, source.options, game, source.transfer)
    return game


def _source(spec: Spec, stated: Mapping[str, Any]) -> _Source:
    if not isinstance(spec, str | os.PathLike):
        return _ready(type(spec).__name__, _as_policy(spec, "the given policy", stated))
    name = os.fsdecode(spec)
    if name.startswith(BY_SEAT):
        return _by_seat(name, stated)
    head, parameters = split_spec(name)
    separator = "&" if parameters else "?"
    deterministic = parameters.take_switch("deterministic")
    if path := path_of(spec):
        policy = read_stored(path, parameters, stated)
        source = _ready(name, policy)
        if policy.observation == "features":
            source.transfer = f"'{name}{separator}transfer=true'"
    elif not isinstance(spec, str):
        raise not_found(head)
    elif _is_factory(found := find_in_code(head)):

        @functools.cache
        def build(game: Options) -> Policy:
            built = call_factory(found, parameters, game)
            return _as_policy(built, f"what {name!r} returned", stated)

        source = _Source(name, build, is_factory=True)
    else:
        parameters.refuse_the_rest()
        source = _ready(name, _as_policy(found, repr(name), stated))
    source.deterministic = deterministic
    return source


def _by_seat(name: str, stated: Mapping[str, Any]) -> _Source:
    specs = [spec.strip() for spec in name.removeprefix(BY_SEAT).split(",")]
    if not 2 <= len(specs) <= MAX_PLAYERS or not all(specs):
        raise OnzeError(
            f"{name!r:.300} must name a policy for each seat, as in {BY_SEAT}runs/a,counter"
        )
    options = {"num_players": len(specs)}
    for spec in specs:
        options = {**_source(spec, stated).options, **options}
    by_seat = imported("onze_agents.populations.by_seat", "BySeat")  # from the layer above
    return _Source(name, functools.cache(lambda game: by_seat(specs, **game.as_dict())), options)


def _ready(name: str, policy: Policy) -> _Source:
    transfer = policy.transfer if isinstance(policy, ModelPolicy) else None
    return _Source(name, lambda _: policy, own_options(policy), transfer)


def _is_factory(found: Any) -> bool:
    if isinstance(found, type):
        return True
    return callable(found) and not hasattr(found, "observation") and not is_torch_module(found)


def _as_policy(candidate: Any, name: str, stated: Mapping[str, Any]) -> Policy:
    if isinstance(candidate, Pool):
        raise OnzeError(
            "a Pool is an opponent for environments, and not a policy; give "
            "`onze_agents.Mixture(pool)` to measure it as one policy, or give its members"
        )
    if is_sb3_model(candidate):
        return as_policy(candidate, **stated)
    if is_torch_module(candidate) and not hasattr(candidate, "observation"):
        raise OnzeError(
            f"{name} is not a Policy but a torch module; give it an attribute such as "
            "`observation = 'features'`, or write it with `onze_agents.save(network, path)`"
        )
    return playable(candidate, name)
