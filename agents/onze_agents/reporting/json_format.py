"""A comparison as JSON. Later releases may add keys, and change none."""

import dataclasses
from typing import Any

import onze
from onze_agents.evaluation.measurements import Measurements

VERSION = 1
_NAMES_FIRST = ("group", "policy", "other", "opponents")


def as_dict(measured: Measurements) -> dict[str, Any]:
    content = {
        "version": VERSION,
        "onze": onze.__version__,
        "command": measured.command,
        "options": dict(measured.options),
        "seed": measured.seed,
    }
    sections = ["results", "differences"]
    if measured.mode == "tournament":
        sections += ["standings", "head_to_head", "cycles"]
    optional = ("styles", "over_seeds", "group_differences", "curves", "warnings")
    sections += [name for name in optional if getattr(measured, name)]
    content |= {name: _plain(getattr(measured, name)) for name in sections}
    if measured.exploitability:
        content["exploitability"] = [
            {"policy": name} | result.as_dict() for name, result in measured.exploitability.items()
        ]
    return content


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(entry) for entry in value]
    if not dataclasses.is_dataclass(value):
        return value
    fields = sorted(dataclasses.fields(value), key=lambda field: field.name not in _NAMES_FIRST)
    return {
        field.name: _plain(getattr(value, field.name))
        for field in fields
        if field.name != "by_deal" and getattr(value, field.name) != field.default
    }
