"""From what a user types to a policy, and to the options that all the policies agree on."""

import dataclasses
import difflib
import functools
import importlib
import importlib.util
import inspect
import json
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeAlias

from onze.core.errors import OnzeError, one_of
from onze.core.made_for import check_options, own_options
from onze.core.options import NAMES, Options
from onze.core.policy import ENTRY_POINT_GROUP, Policy, checked_policy, policy_names
from onze_agents.policies.deterministic import Deterministic
from onze_agents.policies.sb3_zip import read_sb3_zip
from onze_agents.storage.checkpoint import read_checkpoint
from onze_agents.storage.run_folder import RunFolder

Spec: TypeAlias = str | os.PathLike[str] | Policy

_CHECKPOINT_KINDS = {
    "network": "onze_agents.policies.network:NetworkPolicy",
    "table": "onze_agents.policies.table:TablePolicy",
}
_MODULE_AND_NAME = re.compile(r"([^\W\d]\w*(?:\.\w+)*):(\w+(?:\.\w+)*)")


def load(spec: Spec, deterministic: bool = False, **options: Any) -> Policy:
    """Build a policy from a name, `module:name`, a checkpoint, a run folder or an SB3 zip.

    Parameters follow a question mark: "ismcts?simulations=1000". A Policy is returned as it is.
    With `deterministic`, it always takes its likeliest action.
    """
    return resolve([spec], options, deterministic)[0][0]


def resolve(
    specs: Sequence[Spec], options: Mapping[str, Any], deterministic: bool = False
) -> tuple[list[Policy], Options]:
    """Load policies for one game. Those made for certain options fill in the omitted ones."""
    sources = [_source(spec) for spec in specs]
    game = _agreed_options(sources, options)
    policies = []
    for source in sources:
        policy = source.build(game)
        check_options(source.name, own_options(policy), game)
        policies.append(Deterministic(policy) if deterministic or source.deterministic else policy)
    return policies, game


@dataclasses.dataclass
class _Source:
    """A policy whose game may not be known yet."""

    name: str
    build: Callable[[Options], Policy]
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    deterministic: bool = False


def _source(spec: Spec) -> _Source:
    if not isinstance(spec, str | os.PathLike):
        policy = checked_policy(spec, "the given policy")
        return _Source(type(policy).__name__, lambda _: policy, own_options(policy))
    name = os.fspath(spec)
    head, parameters = split_spec(name)
    deterministic = _switch(parameters, "deterministic", name)
    if isinstance(spec, str) and head in policy_names():  # a folder of that name is "./name"
        factory = entry_points(group=ENTRY_POINT_GROUP)[head].load()
        source = _Source(name, functools.partial(_call_factory, factory, name, parameters))
    elif head and os.path.lexists(head):
        source = _stored(Path(head), name, parameters)
    elif match := _MODULE_AND_NAME.fullmatch(head):
        factory = _imported(match[1].removesuffix(".py"), match[2])
        source = _Source(name, functools.partial(_call_factory, factory, name, parameters))
    else:
        raise OnzeError(_not_found(head))
    return dataclasses.replace(source, deterministic=deterministic)


def split_spec(spec: str) -> tuple[str, dict[str, Any]]:
    """Split "head?a=1&b=text". Values are read as JSON where they can be."""
    if "?" not in spec or os.path.lexists(spec):
        return spec, {}
    head, _, query = spec.rpartition("?")
    parameters: dict[str, Any] = {}
    for pair in query.split("&"):
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not (key and equals) or key in parameters:
            raise OnzeError(f"in {spec!r}, write each parameter once, as name=value, between &s")
        if key in NAMES:
            raise OnzeError(f"in {spec!r}, {key} is an option of the game; give it as one")
        try:
            parameters[key] = json.loads(text.lower() if text.isalpha() else text)
        except (ValueError, RecursionError):
            parameters[key] = text
    return head, parameters


def _switch(parameters: dict[str, Any], key: str, name: str) -> bool:
    """Take a true-or-false parameter out of `parameters`."""
    value = parameters.pop(key, False)
    if value not in (True, False):
        raise OnzeError(f"in {name!r}, {key} must be true or false, not {value!r}")
    return bool(value)


def _not_found(head: str) -> str:
    if os.path.lexists(f"{head}.zip"):  # SB3 adds the suffix when it saves
        hint = f"did you mean {head + '.zip'!r}?"
    elif close := difflib.get_close_matches(head.lower(), policy_names(), n=1):
        hint = f"did you mean {close[0]!r}?"
    else:
        hint = f"use {', '.join(policy_names())}, module:name, a checkpoint, a run or an SB3 zip"
    return f"no policy is named {head!r}, and that path does not exist; {hint}"


def _imported(module: str, name: str) -> Any:
    package = module.partition(".")[0]
    if package not in sys.modules and importlib.util.find_spec(package) is None:
        sys.path.append(str(Path.cwd()))  # an installed script does not look there by itself
        importlib.invalidate_caches()
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise OnzeError(f"cannot import {module}: {error}") from None
    try:
        return functools.reduce(getattr, name.split("."), found)
    except AttributeError:
        raise OnzeError(f"module {module} has no {name!r}") from None


def _call_factory(factory: Any, name: str, parameters: dict[str, Any], game: Options) -> Policy:
    if hasattr(factory, "observation") and not isinstance(factory, type) and not parameters:
        return checked_policy(factory, repr(name))  # a policy already
    keywords = game.as_dict() | parameters
    try:
        signature = inspect.signature(factory)
        signature.bind(**keywords)
    except (TypeError, ValueError) as error:
        raise OnzeError(f"{name!r} must be a factory, f(**options) -> Policy: {error}") from None
    try:
        return checked_policy(factory(**keywords), f"what {name!r} returned")
    except OnzeError as error:
        # A misspelt parameter falls into `**options`, whose error would list the game's options.
        for key in (key for key in parameters if f"unknown option {key!r}" in str(error)):
            own = [p.name for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
            known = ", ".join([*own, "deterministic"])
            raise OnzeError(f"{name!r} takes no parameter {key!r}; use {known}") from None
        raise


def _stored(path: Path, name: str, parameters: dict[str, Any]) -> _Source:
    is_zip = path.suffix.lower() == ".zip" and not path.is_dir()
    transfer = not is_zip and _switch(parameters, "transfer", name)
    if parameters:
        raise OnzeError(f"{name!r} takes no parameter {next(iter(parameters))!r}")
    if is_zip:
        return _Source(name, functools.partial(read_sb3_zip, path))
    policy = _read_policy(RunFolder(path).last_checkpoint() if path.is_dir() else path)
    if not transfer:
        return _Source(name, lambda _: policy, policy.options)
    if policy.observation != "features":
        raise OnzeError(f"{name!r}: only a network that reads 'features' can play another game")
    policy.options = {}
    return _Source(name, lambda _: policy)


def _read_policy(path: Path) -> Any:
    checkpoint = read_checkpoint(path)
    try:
        kind = one_of(checkpoint.header["kind"], "its kind", tuple(_CHECKPOINT_KINDS))
        if not isinstance(checkpoint.header["options"], dict):
            raise OnzeError("its options must be a JSON object")
        return _imported(*_CHECKPOINT_KINDS[kind].split(":")).from_checkpoint(checkpoint)
    except KeyError as error:
        raise OnzeError(f"checkpoint {path} is malformed: it has no {error}") from None
    except OnzeError as error:
        raise OnzeError(f"checkpoint {path} is malformed: {error}") from None


def _agreed_options(sources: Sequence[_Source], given: Mapping[str, Any]) -> Options:
    brought: dict[str, Any] = {}
    for source in sources:
        brought = {**source.options, **brought}
    stated = {name: v for name, v in given.items() if v is not None or name not in brought}
    game = Options.parse(brought | stated)
    for source in sources:
        check_options(source.name, source.options, game)
    return game
