"""Which runs differ only in their seed, and what to call each such group."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from onze.core.errors import OnzeError
from onze.core.words import printable
from onze_agents.storage.run_folder import RunFolder

# These change what a run logs or how fast it goes, and not what is trained.
_NOT_OF_THE_RECIPE = ("seed", "device", "threads", "eval_games", "log_exploitability")
_STEPS_TOLERANCE = 0.01  # a training loop that stops between episodes overshoots a little

_Recipe = dict[str, Any]


class RunEntry(NamedTuple):
    """A run, and the parameters that it was loaded with, such as `deterministic`."""

    run: RunFolder
    parameters: Mapping[str, Any]


class SeedGroup(NamedTuple):
    name: str
    seeds: dict[str, int | None]  # by the name of each run
    warnings: tuple[str, ...] = ()


def seed_groups(entries: Mapping[str, RunEntry]) -> list[SeedGroup]:
    """The groups of `any_seed_groups`, of which there must be one."""
    if groups := any_seed_groups(entries):
        return groups
    differing = _differing_keys([_recipe(entry) for entry in entries.values()])
    reason = f"; these differ in {', '.join(differing)}" if differing else ""
    raise OnzeError(f"a summary over seeds needs two run folders that differ only in seed{reason}")


def any_seed_groups(entries: Mapping[str, RunEntry]) -> list[SeedGroup]:
    """Each set of two or more runs with the same algorithm, game and settings."""
    recipes: list[_Recipe] = []
    seeds: dict[int, dict[str, int | None]] = collections.defaultdict(dict)
    for name, entry in entries.items():
        recipe, settings = _recipe(entry), entry.run.description()["settings"]
        if recipe not in recipes:
            recipes.append(recipe)
        key = recipes.index(recipe)
        for other, other_seed in seeds[key].items():
            if other_seed == settings.get("seed"):
                raise OnzeError(
                    f"{other} and {name} have the same settings and the same seed, {other_seed}"
                )
        seeds[key][name] = settings.get("seed")

    grouped = [key for key in seeds if len(seeds[key]) > 1]
    all_recipes = [recipes[key] for key in grouped]
    return [
        SeedGroup(
            _name(recipes[key], all_recipes),
            seeds[key],
            _length_warnings({name: entries[name].run for name in seeds[key]}),
        )
        for key in grouped
    ]


def _recipe(entry: RunEntry) -> _Recipe:
    description = entry.run.description()
    recipe = description["options"] | description["settings"] | dict(entry.parameters)
    recipe = {key: value for key, value in recipe.items() if key not in _NOT_OF_THE_RECIPE}
    return recipe | {"algorithm": description["algorithm"]}


def left_out_warnings(
    names: Iterable[str], entries: Mapping[str, RunEntry], groups: Sequence[SeedGroup]
) -> list[str]:
    warnings = []
    for name in names:
        if not any(name in group.seeds for group in groups):
            reason = "no other run has its settings" if name in entries else "it is no run folder"
            warnings.append(f"{name}: left out of the summary over seeds, because {reason}")
    return warnings


def _length_warnings(runs: Mapping[str, RunFolder]) -> tuple[str, ...]:
    """A user's loop may count episodes or minutes, so only runs of `train` are refused."""
    steps = {name: max(run.checkpoints(), default=0) for name, run in runs.items()}
    shortest, *_, longest = sorted(steps, key=steps.__getitem__)
    if steps[shortest] >= (1 - _STEPS_TOLERANCE) * steps[longest]:
        return ()
    fault = (
        f"{shortest} and {longest} have the same settings, but stopped at different steps, "
        f"{steps[shortest]:,} and {steps[longest]:,}"
    )
    if not runs[shortest].description().get("own_loop"):
        raise OnzeError(f"{fault}; finish the shorter, as `onze train --resume` does")
    return (f"{fault}, so their mean is over runs of unequal length",)


def _differing_keys(recipes: Sequence[_Recipe]) -> list[str]:
    keys = sorted({key for recipe in recipes for key in recipe})
    return [
        key
        for key in keys
        if any(key not in recipe or recipe[key] != recipes[0].get(key) for recipe in recipes)
    ]


def _name(recipe: _Recipe, recipes: Sequence[_Recipe]) -> str:
    """The algorithm, and the settings in which the groups of that algorithm differ."""
    algorithm = recipe["algorithm"]
    relatives = [other for other in recipes if other["algorithm"] == algorithm]
    settings = [f"{key}={recipe[key]}" for key in _differing_keys(relatives) if key in recipe]
    return printable(f"{algorithm} ({', '.join(settings)})" if settings else algorithm)
