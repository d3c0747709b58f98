"""Runs that differ only in their seed, summarised together."""

import collections
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onze.core.errors import OnzeError
from onze_agents.evaluation.intervals import Interval, student_interval
from onze_agents.evaluation.study import Findings
from onze_agents.storage.run_folder import RunFolder

_BOUNDS = {
    "win_rate": (0, 1),
    "rating": (-np.inf, np.inf),
    "exploitability_lower_bound": (-np.inf, np.inf),  # an exploiter may lose
}


def seed_groups(runs: Mapping[str, RunFolder]) -> list[dict[str, Any]]:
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
        for other in group:
            if runs[other].last_checkpoint().name != run.last_checkpoint().name:
                raise OnzeError(
                    f"{other} and {name} have the same settings, but stopped at different steps; "
                    "finish the shorter with `onze train --resume`"
                )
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
        for row in findings["results"]:
            if row["policy"] in group and group.keys().isdisjoint(row["opponents"]):
                samples["win_rate", *row["opponents"]].append((row["win_rate"], *row["interval"]))
        standings = findings.get("standings", [])
        for row in standings if len(standings) > len(group) else []:  # all ratings average 0
            if row["policy"] in group and "rating" in row:
                samples["rating",].append((row["rating"], *row["rating_interval"]))
        for row in findings.get("exploitability", []):
            if row["policy"] in group:
                samples[f"exploitability_{row['kind']}",].append((row["value"], *row["interval"]))
        for (measure, *opponents), figures in samples.items():
            if len(figures) < len(group):  # measured in different ways, so not to be averaged
                continue
            mean, interval = _mean_of_runs(figures)
            summaries.append(
                {
                    "runs": list(group),
                    "seeds": list(group.values()),
                    "measure": measure,
                    "opponents": opponents,
                    "mean": mean,
                    "interval": np.clip(interval, *_BOUNDS.get(measure, (0, np.inf))).tolist(),
                }
            )
    return summaries


def _mean_of_runs(figures: Sequence[Sequence[float]]) -> tuple[float, Interval]:
    """From each run's value, low and high.

    All the runs meet the same deals, and luck that they share does not show in their spread.
    So the margin over deals is added to Student's, as an independent error.
    """
    values, lows, highs = np.transpose(figures)
    mean = float(values.mean())
    margin = math.hypot(student_interval(values)[1] - mean, np.mean(highs - lows) / 2)
    return mean, (mean - margin, mean + margin)
