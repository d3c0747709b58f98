"""From what a user asked for, and what a stopped run recorded, to all that decides a run."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from onze.core.errors import OnzeError
from onze.core.options import Options
from onze_agents.storage.run_folder import RunFolder
from onze_agents.training.opponent import Opponent, load_opponent, opponent_name, same_opponent
from onze_agents.training.settings import (
    ALGORITHMS,
    SELF,
    Settings,
    read_setting,
    settings_of,
    split_choices,
)

FREE_ON_RESUME = ("steps", "device", "threads", "eval_games", "log_exploitability")
_AUTOMATIC = {"device": "auto", "threads": 0}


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


def plan_new(choices: Mapping[str, Any]) -> Plan:
    given, given_options = split_choices(choices)
    spec = given.get("opponent", SELF)
    settings = Settings.parse(given | {"opponent": _opponent_setting(spec)})
    if settings.opponent == SELF:
        opponent, options = None, Options.parse(given_options)
    else:
        opponent, options = load_opponent(spec, given_options)
    kinds = [settings.observation, opponent.policy.observation if opponent else None]
    settings.check_resume_size(options, "match_history" in kinds)
    return Plan(settings, options, opponent, _automatic(settings))


def plan_resumed(run: RunFolder, choices: Mapping[str, Any]) -> Plan:
    """The run's own settings and options. Those given again must agree with them."""
    stored, options = _stored_choices(run)
    given, given_options = split_choices(choices)
    spec = given.pop("opponent", None)
    if spec is not None and SELF in (stored["opponent"], _opponent_setting(spec)):
        given["opponent"] = _opponent_setting(spec)

    wanted = {name: read_setting(name, value) for name, value in given.items()}
    wanted_options = Options.parse(options.as_dict() | given_options)
    wanted |= vars(wanted_options)
    had = vars(Settings.parse(stored)) | vars(options)
    for name, value in wanted.items():
        if name not in FREE_ON_RESUME and value != had[name]:
            raise OnzeError(
                f"run {run.folder} has {name}={had[name]!r}, not {value!r}; "
                f"a resumed run may change only {', '.join(FREE_ON_RESUME)}"
            )
    settings = Settings.parse(stored | given)
    opponent = None if settings.opponent == SELF else same_opponent(run, spec, options)
    return Plan(settings, options, opponent, _automatic(settings))


def _stored_choices(run: RunFolder) -> tuple[dict[str, Any], Options]:
    if not run.exists():
        raise OnzeError(
            f"{run.folder} holds no run to resume; if one was stopped while it was starting, "
            "start it again"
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


def _opponent_setting(spec: Any) -> str:
    name: str = read_setting("opponent", opponent_name(spec))
    # A Path is a file's, whatever it is called.
    return f"./{SELF}" if name == SELF and not isinstance(spec, str) else name


def _automatic(settings: Settings) -> list[str]:
    return [name for name, value in _AUTOMATIC.items() if getattr(settings, name) == value]
