"""From what a user asked for, and what a stopped run recorded, to all that decides a run."""

import dataclasses
import json
import os
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from onze.core.errors import OnzeError
from onze.core.files import parse_json_object
from onze.core.options import Options
from onze.core.policy import Policy, is_costly, policy_names
from onze_agents.loading.load import resolve
from onze_agents.loading.specs import Spec, split_spec
from onze_agents.loading.stored import stored_file
from onze_agents.policies.checks import row_dependence
from onze_agents.policies.identity import BOOKKEEPING_ADVICE, Identity, identify
from onze_agents.policies.samples import fingerprint, is_same_fingerprint
from onze_agents.storage.run_folder import RunFolder
from onze_agents.training.settings import ALGORITHMS, SELF, Settings, read_setting, settings_of

FREE_ON_RESUME = ("steps", "device", "threads", "eval_games", "log_exploitability")
_AUTOMATIC = {"device": "auto", "threads": 0}
_FINGERPRINT_DECISIONS = 512
_RECORD_TYPES = {"source": str, "parameters": str, "fingerprint": float | None}


@dataclasses.dataclass(frozen=True)
class Opponent:
    policy: Policy
    identity: Identity
    file: Path | None  # that it was read from, if the run has yet to copy that
    # For run.json: "source" is "name", "copy" or "object". "parameters" is the end of a spec
    # for the copy, from the question mark on. "fingerprint" is a sum over its answers, or null.
    # Older runs lack "identity", and "changes_in_play", which says that play changes the identity.
    record: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Plan:
    settings: Settings
    options: Options
    opponent: Opponent | None  # None in self-play
    automatic: list[str]  # the settings that are left to the machine, also when resuming

    def description(self) -> dict[str, Any]:
        """Its part of run.json."""
        settings = self.settings.as_dict()
        return {
            "algorithm": settings.pop("algorithm"),
            "options": self.options.as_dict(),
            "settings": settings,
            "automatic": self.automatic,
            "opponent": self.opponent.record if self.opponent else None,
        }

    def fixed_choices(self) -> dict[str, Any]:
        """What may never change once the run has begun."""
        choices = self.options.as_dict() | self.settings.as_dict()
        choices["opponent's record"] = self.opponent.record if self.opponent else None
        return {name: value for name, value in choices.items() if name not in FREE_ON_RESUME}


def plan_new(given: Mapping[str, Any], given_options: Mapping[str, Any]) -> Plan:
    spec = given.get("opponent", SELF)
    settings = Settings.parse({**given, "opponent": _opponent_name(spec)})
    if settings.opponent == SELF:
        opponent, options = None, Options.parse(given_options)
    else:
        opponent, options = _load_opponent(spec, given_options)
    kinds = [settings.observation, opponent.policy.observation if opponent else None]
    settings.check_resume_size(options, "match_history" in kinds)
    return Plan(settings, options, opponent, _automatic(settings))


def plan_resumed(run: RunFolder, given: dict[str, Any], given_options: dict[str, Any]) -> Plan:
    """The run's own settings and options. Those given again must agree with them."""
    stored, options = _stored_choices(run)
    spec = given.get("opponent")
    wanted = {
        name: read_setting(name, value) for name, value in given.items() if name != "opponent"
    }
    # Any other opponent may go by a new name, and is known by its identity.
    if spec is not None and SELF in (stored["opponent"], _opponent_name(spec)):
        wanted["opponent"] = _opponent_name(spec)
    had = vars(Settings.parse(stored)) | vars(options)
    for name, value in (wanted | vars(Options.parse(options.as_dict() | given_options))).items():
        if name not in FREE_ON_RESUME and value != had[name]:
            raise OnzeError(
                f"run {run.folder} has {name}={had[name]!r}, not {value!r}; "
                f"a resumed run may change only {', '.join(FREE_ON_RESUME)}"
            )
    settings = Settings.parse(stored | wanted)
    opponent = None if settings.opponent == SELF else _same_opponent(run, spec, options)
    return Plan(settings, options, opponent, _automatic(settings))


def _stored_choices(run: RunFolder) -> tuple[dict[str, Any], Options]:
    if not run.exists():
        raise OnzeError(
            f"{run.folder} holds no run to resume; to start one where there is none, use "
            "--resume auto (in Python, resume='auto')"
        )
    description = run.description()
    algorithm = description["algorithm"]
    if description.get("own_loop") or algorithm not in ALGORITHMS:
        raise OnzeError(
            f"run {run.folder} is of the algorithm {algorithm!r}, and only the program that "
            "trained it can go on with it"
        )
    stored = description["settings"] | {"algorithm": algorithm}
    try:
        Settings.parse(stored)
        options = Options.parse(description["options"])
    except OnzeError as error:
        raise OnzeError(f"in {run.description_file}, {error}") from None
    expected = {*settings_of(algorithm), *options.as_dict()}
    if missing := expected - stored.keys() - description["options"].keys():
        raise OnzeError(f"{run.description_file} has no {min(missing)}")
    automatic = description.get("automatic")
    if isinstance(automatic, list):
        stored |= {name: value for name, value in _AUTOMATIC.items() if name in automatic}
    return stored, options


def _automatic(settings: Settings) -> list[str]:
    return [name for name, value in _AUTOMATIC.items() if getattr(settings, name) == value]


def _opponent_name(spec: Any) -> str:
    """What the setting `opponent` records."""
    if isinstance(spec, Sequence | Mapping) and not isinstance(spec, str) and not callable(spec):
        raise OnzeError(f"opponent must be one policy, not the collection {spec!r:.80}")
    if not isinstance(spec, str | os.PathLike):
        return f"<{type(spec).__name__}>"
    name: str = read_setting("opponent", os.fspath(spec))
    # A Path is a file's, whatever it is called.
    return f"./{SELF}" if name == SELF and not isinstance(spec, str) else name


def _is_installed(spec: Spec) -> bool:
    return isinstance(spec, str) and split_spec(spec)[0] in policy_names()


def _load_opponent(spec: Spec, given_options: Mapping[str, Any]) -> tuple[Opponent, Options]:
    """The opponent, and the game's options, of which it fills in those that are left out."""
    [policy], options = resolve([spec], given_options)
    file, (_, parameters) = stored_file(spec), split_spec(_opponent_name(spec))
    parameters.take("statistics")  # the copy holds them
    query = "&".join(f"{name}={value}" for name, value in parameters.items())
    identity = identify(policy)  # before any question has filled its caches
    source = "name" if isinstance(spec, str) else "object"
    record: dict[str, Any] = {
        "source": "copy" if file else source,
        "parameters": f"?{query}" if query else "",
        "fingerprint": None,
    }
    if _is_installed(spec) and not identity.has_users_code:  # Onze's names keep their play
        return Opponent(policy, identity, file, record), options
    # Asking may cost money, or give changing answers. No stored run has asked an installed policy.
    if not (_is_installed(spec) or is_costly(policy) or row_dependence(policy, options)):
        record["fingerprint"] = fingerprint(policy, options, _FINGERPRINT_DECISIONS)
    record["identity"] = identity.as_dict()
    record["changes_in_play"] = identify(policy).digest != identity.digest
    return Opponent(policy, identity, file, record), options


def _same_opponent(run: RunFolder, given: Spec | None, options: Options) -> Opponent:
    """The opponent that a run has trained against so far. One that is given must be the same."""
    description = run.description()
    name, record = description["settings"]["opponent"], description.get("opponent")
    if record is None and description["version"] == 1:
        return _unrecorded_opponent(run, name, given, options)
    if not isinstance(record, dict) or not all(
        key in record and isinstance(record[key], kind) for key, kind in _RECORD_TYPES.items()
    ):
        raise OnzeError(f"{run.description_file} has no record of its opponent")

    is_named_again = given is None or _opponent_name(given) == name
    is_own_copy = is_named_again and record["source"] == "copy" and run.opponent_file.exists()
    if is_own_copy:
        try:
            found = _load_copy(run, record["parameters"], options)
        except (OnzeError, zipfile.BadZipFile, KeyError, ValueError) as error:
            raise OnzeError(
                f"run {run.folder} cannot go on against {name!r} as it began, so start a new run; "
                f"its checkpoints still play ({error})"
            ) from None
    elif given is None and record["source"] == "object":
        raise OnzeError(
            f"run {run.folder} trained against the Python object {name}; resume it with "
            "`onze_agents.train`, and give the same opponent"
        )
    else:
        found = _load_again(run, name if given is None else given, options)
    if not _is_same(record, found, is_named_again, is_own_copy):
        raise OnzeError(
            f"run {run.folder} trained against {name!r}, and the opponent that it would get now "
            "is another, or plays differently; give the one that it had, as it was when the run "
            f"began, or start a new run. {BOOKKEEPING_ADVICE}"
        )
    # A kill may have come between run.json and the copy.
    lacks_copy = is_named_again and not run.opponent_file.exists()
    return dataclasses.replace(found, file=found.file if lacks_copy else None, record=record)


def _is_same(
    record: dict[str, Any], found: Opponent, is_named_again: bool, is_own_copy: bool
) -> bool:
    """Where the identity cannot tell, a sample of its play must do, or the run would be lost."""
    can_tell = not (is_own_copy or record.get("changes_in_play"))
    if can_tell and found.identity.matches(record.get("identity")) is False:
        return False
    old, new = record["fingerprint"], found.record["fingerprint"]
    if old is None or new is None:
        return is_named_again and old == new
    return is_same_fingerprint(old, new)


def _unrecorded_opponent(
    run: RunFolder, name: str, given: Spec | None, options: Options
) -> Opponent:
    """Version 1 kept only the name, so only the user knows whether a file is still the same."""
    if given is None and not _is_installed(name):
        raise OnzeError(
            f"run {run.folder} kept only the name of its opponent {name!r}, which may have changed "
            "since; give the policy that it trained against with --opponent (in Python, opponent=)"
        )
    spec = name if given is None else given
    if spec != name and (_is_installed(name) or _is_installed(spec)):
        raise OnzeError(f"run {run.folder} has opponent={name!r}, not {_opponent_name(spec)!r}")
    return _load_again(run, spec, options)


def _load_copy(run: RunFolder, parameters: str, options: Options) -> Opponent:
    if not zipfile.is_zipfile(run.opponent_file):
        return _load_opponent(f"{run.opponent_file}{parameters}", options.as_dict())[0]
    # An older run kept a zip, and played its bare network whatever that was trained on. To go on
    # as it began, it needs the zip without the traces of training for which `load` may refuse it.
    with tempfile.TemporaryDirectory() as scratch:
        bare = Path(scratch, "opponent.zip")
        with zipfile.ZipFile(run.opponent_file) as old, zipfile.ZipFile(bare, "w") as new:
            data = parse_json_object(old.read("data").decode(), "its data")
            untrained = {"_last_obs": None, "_last_original_obs": None, "num_timesteps": 0}
            new.writestr("data", json.dumps(data | untrained))
            new.writestr("policy.pth", old.read("policy.pth"))
        return _load_opponent(f"{bare}{parameters}", options.as_dict())[0]


def _load_again(run: RunFolder, spec: Spec, options: Options) -> Opponent:
    try:
        return _load_opponent(spec, options.as_dict())[0]
    except OnzeError as error:
        raise OnzeError(
            f"run {run.folder} cannot load its opponent; resume it from the folder where it was "
            f"started, or say where the opponent is now ({error})"
        ) from None
