"""The text of a spec, "head?name=value&name=value", and the file or the code that it names."""

import functools
import importlib
import importlib.util
import inspect
import json
import math
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeAlias

from onze.core.errors import OnzeError, closest, did_you_mean
from onze.core.options import NAMES, Options, UnknownOptionError
from onze.core.policy import ENTRY_POINT_GROUP, Policy, policy_names
from onze.core.user_input import plain_name, read_integer, read_number, read_path, read_switch
from onze.envs.opponents import Model

Spec: TypeAlias = str | os.PathLike[str] | Policy | Model

BY_SEAT = "by-seat:"  # and then a spec for each seat, between commas
_MODULE_AND_NAME = re.compile(r"([^\W\d]\w*(?:\.\w+)*):(\w+(?:\.\w+)*)")


class Parameters(dict[str, str]):
    """The parameters of a spec, as they were typed. Whoever understands one takes it out."""

    def __init__(self, spec: str) -> None:
        super().__init__()
        self.spec = spec

    def take(self, name: str) -> str | None:
        for key in self:
            if plain_name(key) == name:
                return self.pop(key)
        return None

    def take_switch(self, name: str) -> bool:
        text = self.take(name)
        return text is not None and read_switch(text, f"in {self.spec!r}, {name}")

    def unknown(self, key: str, known: Sequence[str]) -> OnzeError:
        hint = did_you_mean(key, [*known, "deterministic"])
        return OnzeError(f"{self.spec!r} takes no parameter {key!r}; {hint}")

    def refuse_the_rest(self, *known: str) -> None:
        if self:
            raise self.unknown(next(iter(self)), known)


def split_spec(spec: str) -> tuple[str, Parameters]:
    """Split "head?a=1&b=text". A path that exists may hold a question mark."""
    parameters = Parameters(spec)
    if "?" not in spec or _existing(spec) or spec.startswith(BY_SEAT):
        return spec, parameters
    head, _, query = spec.rpartition("?")
    if "?" in head and not _existing(head):
        raise OnzeError(f"in {spec!r}, write one question mark, and & between the parameters")
    for pair in query.split("&"):
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not (key and equals) or plain_name(key) in map(plain_name, parameters):
            raise OnzeError(f"in {spec!r}, write each parameter once, as name=value, between &s")
        if plain_name(key) in NAMES:
            raise OnzeError(f"in {spec!r}, {key} is an option of the game; give it as one")
        parameters[key] = text
    return head, parameters


def path_of(spec: Spec) -> Path | None:
    """The file or folder that a spec names, if it names one that exists."""
    if not isinstance(spec, str | os.PathLike):
        return None
    head, _ = split_spec(os.fsdecode(spec))
    if isinstance(spec, str) and head in policy_names():  # a folder of that name is "./name"
        return None
    return _existing(head)


def _existing(text: str) -> Path | None:
    if os.path.lexists(text):
        return Path(text)
    if text.startswith("~") and os.path.lexists(path := read_path(text, "a policy's path")):
        return path
    return None


def find_in_code(head: str) -> Any:
    """What a registered name, in any letter case, or a "module:name" stands for."""
    names = policy_names()
    name = head if head in names else {plain_name(n): n for n in names}.get(plain_name(head))
    if name is not None:
        return entry_points(group=ENTRY_POINT_GROUP)[name].load()
    if match := _MODULE_AND_NAME.fullmatch(head.strip()):
        return imported(match[1].removesuffix(".py"), match[2])
    raise not_found(head)


def not_found(head: str) -> OnzeError:
    if _existing(f"{head}.zip"):  # SB3 adds the suffix when it saves
        hint = f"did you mean {head + '.zip'!r}?"
    else:
        names = policy_names()
        kinds = "module:name, a checkpoint, a run, an ONNX file or an SB3 zip"
        hint = did_you_mean(head, names, f"use {', '.join(names)}, {kinds}")
    return OnzeError(f"no policy is named {head!r:.300}, and that path does not exist; {hint}")


def imported(module: str, name: str) -> Any:
    package = module.partition(".")[0]
    if package not in sys.modules and importlib.util.find_spec(package) is None:
        if str(Path.cwd()) not in sys.path:  # an installed script does not look there by itself
            sys.path.append(str(Path.cwd()))
        importlib.invalidate_caches()
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise OnzeError(f"cannot import {module}: {error}") from None
    try:
        return functools.reduce(getattr, name.split("."), found)
    except AttributeError:
        meant = closest(name, dir(found))
        hint = f"did you mean {meant!r}?" if meant else f"it is {found!r}"
        raise OnzeError(f"module {module} has no {name!r}; {hint}") from None


def call_factory(factory: Callable[..., Any], parameters: Parameters, game: Options) -> Any:
    """Call `factory` with every option of the game, and with the spec's parameters."""
    not_a_factory = f"{parameters.spec!r} must be a factory, f(**options) -> Policy"
    try:
        signature = inspect.signature(factory)
    except (TypeError, ValueError) as error:
        raise OnzeError(f"{not_a_factory}: {error}") from None
    declared = {
        name: parameter.annotation
        for name, parameter in signature.parameters.items()
        if parameter.kind != parameter.VAR_KEYWORD
    }
    keywords = _keywords(parameters, declared)
    try:
        signature.bind(**game.as_dict(), **keywords)
    except TypeError as error:
        raise OnzeError(f"{not_a_factory}: {error}") from None
    try:
        return factory(**game.as_dict(), **keywords)
    except UnknownOptionError as error:
        # A misspelt parameter falls into `**options`, whose error would list the game's options.
        if error.option in keywords:
            raise parameters.unknown(error.option, list(declared)) from None
        raise


def _keywords(parameters: Parameters, declared: Mapping[str, Any]) -> dict[str, Any]:
    spellings = {plain_name(name): name for name in declared}
    keywords = {}
    for key, text in parameters.items():
        name = key if key in declared else spellings.get(plain_name(key), key)
        keywords[name] = _value(text, f"in {parameters.spec!r}, {name}", declared.get(name))
    return keywords


def _value(text: str, name: str, annotation: Any) -> Any:
    """Read a value as its annotation asks, or else as JSON where it is that, or else as text."""
    if annotation in (int, "int"):
        return read_integer(text, name)
    if annotation in (bool, "bool"):
        return read_switch(text, name)
    if text.startswith("~/"):
        return str(read_path(text, name))
    try:
        return json.loads(text.lower() if text.isalpha() else text)
    except (ValueError, RecursionError):
        return read_number(text, name, -math.inf) if annotation in (float, "float") else text
