"""Runs that differ only in their seed, summarised together."""

import collections
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onze.errors import OnzeError
from onze_agents.evaluation.intervals import student_interval
from onze_agents.evaluation.study import Findings
from onze_agents.runs import Run


def seed_groups(runs: Mapping[str, Run]) -> list[dict[str, Any]]:
    """Each set of two or more runs with the same game and settings, as name: seed."""
    groups: dict[str, dict[str, Any]] = collections.defaultdict(dict)
    recipes = []
    for name, run in runs.items():
        description = run.description()
        recipe = description["options"] | description["settings"]
        seed = recipe.pop("seed", None)
        group = groups[json.dumps(recipe, sort_keys=True)]
        for twin in (other for other in group if group[other] == seed):
            raise OnzeError(f"{twin} and {name} have the same settings and the same seed, {seed}")
        group[name] = seed
        recipes.append(recipe)
    if found := [group for group in groups.values() if len(group) > 1]:
        return found
    keys = {key for recipe in recipes for key in recipe}
    differing = sorted(
        key for key in keys if any(r.get(key) != recipes[0].get(key) for r in recipes)
    )
    reason = f"; these differ in {', '.join(differing)}" if differing else ""
    raise OnzeError(f"a summary over seeds needs two run folders that differ only in seed{reason}")


def over_seeds(groups: Sequence[Mapping[str, Any]], findings: Findings) -> list[Findings]:
    """Each group's win rate against each opponent outside it, and its exploitability."""
    summaries = []
    for group in groups:
        samples = collections.defaultdict(list)
        for result in findings["results"]:
            if result["policy"] in group and group.keys().isdisjoint(result["opponents"]):
                samples["win_rate", *result["opponents"]].append(result["win_rate"])
        for row in findings.get("standings", []):
            if row["policy"] in group and "rating" in row:
                samples["rating",].append(row["rating"])
        for row in findings.get("exploitability", []):
            if row["policy"] in group:
                samples[f"exploitability_{row['kind']}",].append(row["value"])
        for (measure, *opponents), values in samples.items():
            if len(values) < len(group):  # measured in different ways, so not to be averaged
                continue
            bounds = (0, 1) if measure == "win_rate" else (-np.inf, np.inf)
            summaries.append(
                {
                    "runs": list(group),
                    "seeds": list(group.values()),
                    "measure": measure,
                    "opponents": opponents,
                    "mean": float(np.mean(values)),
                    "interval": np.clip(student_interval(values), *bounds).tolist(),
                }
            )
    return summaries
