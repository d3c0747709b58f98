"""The policies that `onze evaluate` was given, under the names that its tables use."""

import argparse
from pathlib import Path

from onze.core.errors import OnzeError
from onze.core.policy import Policy, policy_names
from onze.core.words import printable
from onze_agents.cli.game_flags import game_options
from onze_agents.policies.loading import Deterministic, resolve, split_spec
from onze_agents.storage.run_folder import RunFolder

MAX_ENTRANTS = 100


class Entrants:
    """`names` are measured, `opponents` measure them, and `policies` holds both."""

    def __init__(self, arguments: argparse.Namespace, opponents: list[str]) -> None:
        measured = [(printable(spec), spec) for spec in arguments.policies]
        if arguments.tournament and len(measured) == 1:
            measured = _every_checkpoint(arguments.policies[0]) or measured
        if len(measured) + len(opponents) > MAX_ENTRANTS:
            count = len(measured) + len(opponents)
            raise OnzeError(f"that is {count} policies, and the limit is {MAX_ENTRANTS}")
        specs = [spec for _, spec in measured]
        opponents = list(dict.fromkeys(opponents))
        given = game_options(arguments)
        if arguments.table:
            given.setdefault("num_players", len(specs))
        loaded, self.options = resolve([*specs, *opponents], given)

        self.policies: dict[str, Policy] = {}
        for (name, _), policy in zip(measured, loaded, strict=False):
            if arguments.deterministic:
                name, policy = f"{name} (deterministic)", Deterministic(policy)
            self.policies[self._unused(name)] = policy
        self.names = list(self.policies)
        self.opponents = [printable(spec) for spec in opponents]
        for name, policy in zip(self.opponents, loaded[len(specs) :], strict=True):
            self.policies.setdefault(name, policy)

        paths = [_path(spec) for spec in [*specs, *opponents]]
        self.runs = {  # the measured policies that were given as run folders
            name: RunFolder(path)
            for name, path in zip(self.names, paths, strict=False)
            if path and path.is_dir()
        }
        folders = [path if path.is_dir() else path.parent.parent for path in paths if path]
        self.histories = [
            RunFolder(folder) for folder in dict.fromkeys(folders) if RunFolder(folder).exists()
        ]
        self.files = [path for path in paths if path]
        for run in self.histories:
            self.files += [run.description_file, run.progress_file, run.resume_file]
            self.files += run.checkpoints().values()

    def _unused(self, name: str) -> str:
        candidates = [name, *(f"{name} ({number})" for number in range(2, MAX_ENTRANTS + 2))]
        return next(candidate for candidate in candidates if candidate not in self.policies)


def _path(spec: str) -> Path | None:
    head = split_spec(spec)[0]
    return Path(head) if head and head not in policy_names() and Path(head).exists() else None


def _every_checkpoint(spec: str) -> list[tuple[str, str]]:
    """Names and specs, if `spec` is a run folder. Its parameters go to each checkpoint."""
    path = _path(spec)
    if path is None or not RunFolder(path).exists():
        return []
    query = spec.removeprefix(split_spec(spec)[0])
    checkpoints = RunFolder(path).checkpoints().items()
    return [(f"step {steps:,}", f"{file}{query}") for steps, file in checkpoints]
