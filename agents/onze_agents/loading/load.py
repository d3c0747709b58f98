"""From what a user gives to a policy, and to the options that all the policies agree on."""

import functools
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from onze.core.errors import OnzeError, OnzeWarning, did_you_mean
from onze.core.options import (
    GameOptions,
    Options,
    as_keywords,
    check_options,
    differing_options,
    without_variant,
)
from onze.core.policy import (
    Deterministic,
    Policy,
    checked_policy,
    own_options,
    policy_names,
    warnings_of,
)
from onze.core.user_input import read_switch
from onze.integrations.sb3_policy import as_policy, is_sb3_model
from onze_agents.loading.factories import call_factory, find_in_code, names_code
from onze_agents.loading.specs import Source, Spec, path_of, split_spec
from onze_agents.loading.stored import checkpoints_in, stored_file, stored_source

__all__ = [
    "Deterministic",
    "Spec",
    "checkpoints_in",
    "load",
    "path_of",
    "resolve",
    "split_spec",
    "stored_file",
]


def load(spec: Spec, deterministic: bool = False, **options: Unpack[GameOptions]) -> Policy:
    """Build a policy from a name, a file, a folder or an object.

    Loading a file or a folder never runs code from it. "module:name" imports that module.

    Args:
        spec: A name such as "counter"; a checkpoint, an ONNX file or a MaskablePPO zip; a run
            folder or the folder of SB3's CheckpointCallback, for its last checkpoint;
            "module:name" of a Policy or of a factory `f(**options)`; a live MaskablePPO model; or
            a Policy, which is returned as it is. In text, parameters follow a question mark, as in
            "ismcts?simulations=300" or "runs/a?transfer=true".
        deterministic: Always take the likeliest action.
        **options: The game's options. A policy that was made for one game fills in those that
            are left out.

    Returns:
        A Policy: call it with a batch of observations and masks to get probabilities.

    Raises:
        OnzeError: The spec names nothing, the file is damaged or of another kind, or the policy
            was made for another game.
        MissingExtraError: The file needs the extra `onnx`, or for a zip `train`.

    Warns:
        OnzeWarning: The file or model may not play as it was trained to. The policy keeps the
            reasons in `figure_warnings`, and every figure about it repeats them.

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
    the number of players at a table.
    """
    none_stated = all(value is None for value in options.values())
    options = {**(implied or {}), **without_variant(options)}
    deterministic = read_switch(deterministic or False, "deterministic")
    sources = [_source(spec, options) for spec in specs]
    game = _agreed_options(sources, options)
    for source in sources:
        if source.is_factory:
            source.options = differing_options(own_options(source.build(game)), game)
            game = _agreed_options(sources, options)

    policies: list[Policy] = []
    for source in sources:
        policy = source.build(game)
        check_options(source.name, own_options(policy), game)
        if source.lacks_options and none_stated:
            _note_assumed_options(policy, source.name, game)
        policies.append(Deterministic(policy) if deterministic or source.deterministic else policy)
    return policies, game


def _source(spec: Spec, options: Mapping[str, Any]) -> Source:
    if not isinstance(spec, str | os.PathLike):
        policy = _as_policy(spec, "the given policy", options)
        return Source(type(spec).__name__, lambda _: policy, own_options(policy))
    name = os.fsdecode(spec)
    head, parameters = split_spec(name)
    deterministic = parameters.take_switch("deterministic")
    if path := path_of(spec):
        source = stored_source(path, parameters)
    elif not isinstance(spec, str) or not names_code(head):
        raise OnzeError(_not_found(head))
    elif _is_factory(found := find_in_code(head)):

        @functools.cache
        def build(game: Options) -> Policy:
            built = call_factory(found, parameters, game)
            return _as_policy(built, f"what {name!r} returned", options)

        source = Source(name, build, is_factory=True)
    else:
        parameters.refuse_the_rest()
        policy = _as_policy(found, repr(name), options)
        source = Source(name, lambda _: policy, own_options(policy))
    source.deterministic = deterministic
    return source


def _is_factory(found: Any) -> bool:
    if isinstance(found, type):
        return True
    return callable(found) and not hasattr(found, "observation") and not _is_torch_module(found)


def _is_torch_module(candidate: Any) -> bool:
    return any(base.__module__.startswith("torch.nn.") for base in type(candidate).__mro__)


def _as_policy(candidate: Any, name: str, options: Mapping[str, Any]) -> Policy:
    if is_sb3_model(candidate):
        return as_policy(candidate, **options)
    if _is_torch_module(candidate) and not hasattr(candidate, "observation"):
        raise OnzeError(
            f"{name} is not a Policy but a torch module; write it with "
            "`onze_agents.save(network, path)`, and give that path"
        )
    return checked_policy(candidate, name)


def _not_found(head: str) -> str:
    if path_of(f"{head}.zip"):  # SB3 adds the suffix when it saves
        hint = f"did you mean {head + '.zip'!r}?"
    elif ".py:" in head:
        hint = "name a module as `import` would, such as bots.mybot:Bot"
    else:
        names = policy_names()
        kinds = "module:name, a checkpoint, a run, an ONNX file or an SB3 zip"
        hint = did_you_mean(head, names, f"use {', '.join(names)}, {kinds}")
    return f"no policy is named {head!r:.300}, and that path does not exist; {hint}"


def _agreed_options(sources: Sequence[Source], given: Mapping[str, Any]) -> Options:
    brought: dict[str, Any] = {}
    for source in sources:
        brought = {**source.options, **brought}
    stated = {
        name: value for name, value in given.items() if value is not None or name not in brought
    }
    game = Options.parse(brought | stated)
    for source in sources:
        check_options(source.name, source.options, game)
    return game


def _note_assumed_options(policy: Any, name: str, game: Options) -> None:
    unusual = differing_options(game.as_dict(), Options.parse({"num_players": game.num_players}))
    assumed = as_keywords({"num_players": game.num_players, "episode": game.episode} | unusual)
    policy.figure_warnings = (
        *warnings_of(policy),
        f"{name} does not store its game options and none were given, so Onze assumed {assumed} "
        "and the defaults for the rest; give the options that it was trained on",
    )
