"""A run's fixed opponent, and how a resumed run finds the very same one."""

import dataclasses
import math
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeGuard

from onze.core.errors import OnzeError, OnzeWarning
from onze.core.files import write_atomically
from onze.core.options import Options
from onze.core.policy import Policy, is_costly, policy_names, warnings_of
from onze_agents.loading.load import Spec, resolve, split_spec, stored_file
from onze_agents.policies.row_independence import row_dependence
from onze_agents.policies.samples import FINGERPRINT_TOLERANCE, fingerprint
from onze_agents.storage.run_folder import RunFolder

_FINGERPRINT_DECISIONS = 512


@dataclasses.dataclass(frozen=True)
class Opponent:
    policy: Policy
    file: Path | None  # that it was read from
    # For run.json: "source" is "name", "copy" or "object". "parameters" is the end of its spec,
    # from the question mark on. "fingerprint" is a sum over its answers, or null.
    record: dict[str, Any]

    def keep_copy(self, run: RunFolder) -> None:
        """Its own run may train on, and its file may move."""
        if self.file is not None and self.file != run.opponent_file:
            write_atomically(run.opponent_file, self.file.read_bytes())


def opponent_name(spec: Spec) -> str:
    """What the setting `opponent` records."""
    return os.fspath(spec) if isinstance(spec, str | os.PathLike) else f"<{type(spec).__name__}>"


def load_opponent(spec: Spec, given_options: Mapping[str, Any]) -> tuple[Opponent, Options]:
    """The opponent, and the game's options, of which it fills in those that are left out."""
    [policy], options = resolve([spec], given_options)
    for doubt in warnings_of(policy):
        warnings.warn(f"the opponent: {doubt}", OnzeWarning, stacklevel=2)
    file, name = stored_file(spec), opponent_name(spec)
    source = "name" if isinstance(spec, str) else "object"
    record = {
        "source": "copy" if file else source,
        "parameters": name.removeprefix(split_spec(name)[0]),
        "fingerprint": None if _is_installed(spec) else _fingerprint(policy, options),
    }
    return Opponent(policy, file, record), options


def same_opponent(run: RunFolder, given: Spec | None, options: Options) -> Opponent:
    """The opponent that a run has trained against so far. One that is given must play as it did."""
    description = run.description()
    name, record = description["settings"]["opponent"], description.get("opponent")
    if record is None and description["version"] == 1:
        return _unrecorded_opponent(run, name, given, options)
    if not _is_record(record):
        raise OnzeError(f"{run.description_file} has no record of its opponent")

    is_named_again = given is None or opponent_name(given) == name
    if is_named_again and record["source"] == "copy" and run.opponent_file.exists():
        given = f"{run.opponent_file}{record['parameters']}"
    if given is None and record["source"] == "object":
        raise OnzeError(
            f"run {run.folder} trained against the Python object {name}; resume it with "
            "`onze_agents.train`, and give the same opponent"
        )
    found = _load_again(run, name if given is None else given, options)
    old, new = record["fingerprint"], found.record["fingerprint"]
    if old is None or new is None:
        is_same = is_named_again and old == new
    else:
        is_same = math.isclose(old, new, abs_tol=FINGERPRINT_TOLERANCE)
    if not is_same:
        raise OnzeError(
            f"run {run.folder} trained against {name!r}, and the opponent that it would get now "
            "plays differently; give the one that it had, or start a new run"
        )
    return Opponent(found.policy, None, record)


def _is_installed(spec: Spec) -> bool:
    """A policy with an installed name keeps its play from release to release."""
    return isinstance(spec, str) and split_spec(spec)[0] in policy_names()


def _is_record(record: object) -> TypeGuard[dict[str, Any]]:
    kinds = {"source": str, "parameters": str, "fingerprint": float | None}
    return isinstance(record, dict) and all(
        key in record and isinstance(record[key], kind) for key, kind in kinds.items()
    )


def _unrecorded_opponent(
    run: RunFolder, name: str, given: Spec | None, options: Options
) -> Opponent:
    """Version 1 kept only the name."""
    spec = name if given is None else given
    if spec != name and (_is_installed(name) or _is_installed(spec)):
        raise OnzeError(f"run {run.folder} has opponent={name!r}, not {opponent_name(spec)!r}")
    opponent = _load_again(run, spec, options)
    if not _is_installed(spec):
        warnings.warn(
            f"run {run.folder} is too old to tell whether its opponent {name!r} has changed; "
            f"it goes on against {opponent.file or 'that policy as it is now'}",
            OnzeWarning,
            stacklevel=2,
        )
    return opponent


def _load_again(run: RunFolder, spec: Spec, options: Options) -> Opponent:
    try:
        return load_opponent(spec, options.as_dict())[0]
    except OnzeError as error:
        raise OnzeError(
            f"run {run.folder} cannot load its opponent; resume it from the folder where it was "
            f"started, or say where the opponent is now ({error})"
        ) from None


def _fingerprint(policy: Policy, options: Options) -> float | None:
    """Knows a policy by how it plays, unless asking costs money or gives changing answers."""
    if is_costly(policy) or row_dependence(policy, options):
        return None
    return fingerprint(policy, options, _FINGERPRINT_DECISIONS)
