"""What a user may give for a policy, and how the text "head?name=value&name=value" is read."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from onze.core.errors import OnzeError, did_you_mean
from onze.core.options import NAMES, Options
from onze.core.policy import Policy, policy_names
from onze.core.user_input import plain_name, read_path, read_switch
from onze.integrations.sb3_policy import Model

Spec: TypeAlias = str | os.PathLike[str] | Policy | Model


@dataclasses.dataclass
class Source:
    """A policy whose game may not be known yet."""

    name: str
    build: Callable[[Options], Policy]
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # that it was made for
    is_factory: bool = False  # then what it builds may turn out to have options
    lacks_options: bool = False  # it was made for one game, and does not say which
    deterministic: bool = False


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
    if "?" not in spec or _existing(spec):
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
