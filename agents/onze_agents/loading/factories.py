"""Policies that come from code: a registered name, or "module:name"."""

import functools
import importlib
import importlib.util
import inspect
import json
import math
import re
import sys
from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from onze.core.errors import OnzeError, closest
from onze.core.options import Options, UnknownOptionError
from onze.core.policy import ENTRY_POINT_GROUP, policy_names
from onze.core.user_input import plain_name, read_integer, read_number, read_path, read_switch
from onze_agents.loading.specs import Parameters

_MODULE_AND_NAME = re.compile(r"([^\W\d]\w*(?:\.\w+)*):(\w+(?:\.\w+)*)")


def find_in_code(head: str) -> Any:
    """What a text that `names_code` stands for."""
    names = policy_names()
    name = head if head in names else {plain_name(n): n for n in names}.get(plain_name(head))
    if name is not None:
        return entry_points(group=ENTRY_POINT_GROUP)[name].load()
    module, attribute = head.strip().split(":")
    return imported(module.removesuffix(".py"), attribute)


def names_code(head: str) -> bool:
    """Whether the text is a registered name, in any letter case, or has the form "module:name"."""
    is_name = plain_name(head) in map(plain_name, policy_names())
    return is_name or _MODULE_AND_NAME.fullmatch(head.strip()) is not None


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
