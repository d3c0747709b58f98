"""Every public name has a docstring that names its arguments, and every example in one runs."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import pytest

import onze
import onze_agents
from onze.envs.gymnasium_env import OnzeEnv, OnzeVectorEnv

DOORS = ["onze", "onze_agents", "onze.onze_v0", "onze.sb3", "onze.openspiel", "onze.tianshou"]


def modules_with_examples():
    for package in (onze, onze_agents):
        folder = Path(package.__file__).parent
        for file in sorted(folder.rglob("*.py")):
            # RLlib lives in an environment of its own.
            if ">>> " in file.read_text(encoding="utf-8") and file.stem != "rllib":
                parts = file.relative_to(folder.parent).with_suffix("").parts
                yield ".".join(parts).removesuffix(".__init__")


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    outcome = doctest.testmod(importlib.import_module(name), optionflags=flags)
    assert outcome.attempted
    assert not outcome.failed


def functions_and_classes(door):
    module = importlib.import_module(door)
    values = [getattr(module, name) for name in module.__all__]
    if door == "onze":
        values += [OnzeEnv, OnzeVectorEnv]  # what Gymnasium makes
    return [value for value in values if inspect.isclass(value) or inspect.isfunction(value)]


def own_members(cls):
    """Methods and properties that Onze adds. One that a library's class defines has its manual."""
    inherited = {name for base in cls.__mro__[1:] for name in vars(base)}
    for name, member in vars(cls).items():
        is_code = isinstance(member, property) or inspect.isroutine(member)
        if is_code and not name.startswith("_") and name not in inherited:
            yield getattr(cls, name)


def unexplained(value):
    """What a docstring leaves out: all of it, or some arguments."""
    name = getattr(value, "__qualname__", None) or value.fget.__qualname__
    text = value.__doc__ or ""
    if not text or text.startswith(f"{name}("):  # dataclasses make up such a one
        return [name]
    if inspect.isclass(value):
        text += value.__init__.__doc__ or ""
        value = vars(value).get("__init__")
    arguments = inspect.signature(value).parameters if inspect.isfunction(value) else ()
    return [
        f"{name}: {argument}"
        for argument in arguments
        if argument not in ("self", "args", "kwargs")
        and not argument.startswith("_")
        and not re.search(rf"\b{argument}\b", text)
    ]


@pytest.mark.parametrize("door", DOORS)
def test_every_public_name_and_argument_is_explained(door):
    values = functions_and_classes(door)
    values += [member for cls in filter(inspect.isclass, values) for member in own_members(cls)]
    assert values
    assert [gap for value in values for gap in unexplained(value)] == []
