"""The policies that a comparison was given, under the names that its findings use."""

import itertools
import os
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, cast

from onze.core.errors import OnzeError
from onze.core.options import as_keywords, differing_options
from onze.core.policy import Deterministic, Policy, unwrapped
from onze.core.words import printable
from onze.envs.opponents import Pool
from onze_agents.evaluation.games import name_of
from onze_agents.loading.load import resolve
from onze_agents.loading.specs import Spec, path_of, split_spec
from onze_agents.loading.stored import checkpoints_in
from onze_agents.storage.run_folder import RunFolder

Specs: TypeAlias = Spec | Iterable[Spec] | Mapping[str, Spec]

MAX_ENTRANTS = 100


class Entry(NamedTuple):
    name: str
    spec: Spec


def entries_of(specs: Specs) -> list[Entry]:
    if isinstance(specs, Mapping):
        return [Entry(printable(str(name)), spec) for name, spec in specs.items()]
    if isinstance(specs, str | Pool) or callable(specs) or not isinstance(specs, Iterable):
        specs = [cast(Spec, specs)]  # loading refuses a Pool, and names the cure
    return [Entry(name_of(spec), spec) for spec in specs]


def every_checkpoint(spec: Spec) -> list[Entry]:
    """A folder's checkpoints, in order of steps. The folder's parameters go to each of them."""
    path = path_of(spec)
    if path is None or not path.is_dir():
        return []
    query = spec.removeprefix(split_spec(spec)[0]) if isinstance(spec, str) else ""
    return [
        Entry(f"step {steps:,}", f"{file}{query}" if query else file)
        for steps, file in checkpoints_in(path).items()
    ]


def logged_runs(entries: Sequence[Entry]) -> dict[str, RunFolder]:
    """Those that are runs whose last policy could not be stored."""
    runs = {name: RunFolder(path) for name, spec in entries if (path := path_of(spec))}
    return {name: run for name, run in runs.items() if run.exists() and run.why_not_stored()}


class Entrants:
    """`names` are measured, `opponents` measure them, and `policies` holds both.

    `logged` are runs that have no policy to play, and give only the figures in their logs.
    """

    def __init__(
        self,
        measured: Sequence[Entry],
        opponents: Sequence[Entry],
        deterministic: bool,
        options: Mapping[str, Any],
        logged: Mapping[str, RunFolder] | None = None,
        **implied: Any,
    ) -> None:
        entries = [*measured, *opponents]
        if len(entries) > MAX_ENTRANTS:
            raise OnzeError(f"that is {len(entries)} policies, and the limit is {MAX_ENTRANTS}")
        self.logged = dict(logged or {})
        for run in self.logged.values():
            implied = run.description()["options"] | implied
        loaded, self.options = resolve([entry.spec for entry in entries], options, implied=implied)
        self.policies: dict[str, Policy] = {}
        self._specs: dict[str, Spec] = {}

        for (name, spec), policy in zip(measured, loaded, strict=False):
            if deterministic:
                name, policy = f"{name} (deterministic)", Deterministic(policy)
            self._add(name, spec, policy)
        self.names = list(self.policies)

        opponent_names = []
        for (name, spec), policy in zip(opponents, loaded[len(measured) :], strict=True):
            has_entered = name in self._specs and _is_same(self._specs[name], spec)
            opponent_names.append(name if has_entered else self._add(name, spec, policy))
        self.opponents = list(dict.fromkeys(opponent_names))

        self._paths = {name: path for name, spec in self._specs.items() if (path := path_of(spec))}

    def _add(self, name: str, spec: Spec, policy: Policy) -> str:
        name = _unused(name, self.policies)
        self.policies[name], self._specs[name] = policy, spec
        return name

    def measured_runs(self) -> dict[str, RunFolder]:
        """The measured policies that were given as run folders."""
        runs = {name: RunFolder(path) for name, path in self._paths.items() if name in self.names}
        return {name: run for name, run in runs.items() if run.exists()}

    def parameters(self) -> dict[str, Mapping[str, Any]]:
        """What follows the question mark in each policy that was given as text.

        A group of runs is named by these, so a run in a foreign game has that game's options too.
        """
        return {
            name: split_spec(spec)[1]
            | {f"scored_with_{option}": value for option, value in self._foreign(name).items()}
            for name, spec in self._specs.items()
            if isinstance(spec, str)
        }

    def _trained_on(self, name: str) -> Mapping[str, Any]:
        """The options that `transfer` has set aside, where they differ from this game's."""
        own = getattr(unwrapped(self.policies[name]), "trained_on", {})
        return differing_options(own, self.options)

    def _foreign(self, name: str) -> dict[str, Any]:
        """This game's options that a policy has not learned."""
        return {option: self.options.as_dict()[option] for option in self._trained_on(name)}

    def foreign_game_labels(self) -> dict[str, list[str]]:
        """For each policy that plays another game than its own, a sentence that says so."""
        labels: dict[str, list[str]] = {name: [] for name in self.policies}
        for name in filter(self._foreign, self.policies):
            labels[name].append(
                f"its figures are of the game with {as_keywords(self._foreign(name))}, and say "
                f"nothing of its own game, which has {as_keywords(self._trained_on(name))}"
            )
        return labels

    def source_runs(self, *, with_opponents: bool = True) -> dict[str, RunFolder]:
        """Each run that an entrant comes from. One that entered whole has the entrant's name."""
        paths = {
            name: path for name, path in self._paths.items() if with_opponents or name in self.names
        }
        names = {path: name for name, path in reversed(paths.items()) if path.is_dir()}
        folders = [path if path.is_dir() else path.parent.parent for path in paths.values()]
        return self.logged | {
            names.get(folder, printable(os.fspath(folder))): RunFolder(folder)
            for folder in folders
            if RunFolder(folder).exists()
        }

    def input_files(self) -> list[Path]:
        """What no output may overwrite. A run's report may be written again."""
        files = list(self._paths.values())
        for path in self._paths.values():
            if path.is_dir():
                files += checkpoints_in(path).values()
        for run in self.source_runs().values():
            files += [file for file in run.contents() if file != run.report_file]
        return [file.absolute() for file in files]


def _is_same(spec: Spec, other: Spec) -> bool:
    """Not by `==`, which a policy's own class may define in any way."""
    if isinstance(spec, str | os.PathLike) and isinstance(other, str | os.PathLike):
        return os.fspath(spec) == os.fspath(other) and path_of(spec) == path_of(other)
    return spec is other


def _unused(name: str, taken: Container[str]) -> str:
    numbered = (f"{name} ({number})" for number in itertools.count(2))
    return next(option for option in itertools.chain([name], numbered) if option not in taken)
