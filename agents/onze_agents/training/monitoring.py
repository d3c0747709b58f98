"""The evaluation at each checkpoint, from which a run's curves are drawn."""

import math
from collections.abc import Mapping
from typing import SupportsFloat

from onze.core.errors import OnzeError
from onze.core.options import Options
from onze.core.policy import Policy
from onze.core.streams import MONITORING_SEED
from onze_agents.evaluation.exploitability import Exploitability, exploitability
from onze_agents.evaluation.matches import evaluate
from onze_agents.storage.run_folder import LoggedExploitability, LoggedWinRate, Progress

BASELINES = ("random", "counter")


def new_progress(
    steps: int,
    decisions: int | None,
    seconds: float,
    cpu_seconds: float | None,
    metrics: Mapping[str, SupportsFloat],
) -> Progress:
    """A row that waits for its evaluation."""
    numbers = {name: _plain_number(value, name) for name, value in metrics.items()}
    return Progress(
        steps=steps,
        decisions=decisions,
        seconds=round(seconds, 1),
        cpu_seconds=None if cpu_seconds is None else round(cpu_seconds, 3),
        against={},
        metrics=numbers,
    )


def _plain_number(value: SupportsFloat, name: str) -> float | None:
    try:
        number = float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        raise OnzeError(f"the metric {name} must be one number, not {value!r:.80}") from None
    return number if math.isfinite(number) else None  # JSON has no NaN


def add_evaluation(
    progress: Progress,
    policy: Policy,
    options: Options,
    games: int,
    with_exploitability: bool,
    show_progress: bool,
) -> None:
    """Every checkpoint of every run meets the same deals, and no run trains on them."""
    game = options.as_dict()
    if games:
        for name in BASELINES:
            result = evaluate(policy, name, games, MONITORING_SEED, progress=show_progress, **game)
            progress["against"][name] = LoggedWinRate(
                win_rate=result.win_rate, interval=list(result.interval), games=result.games
            )
    if with_exploitability:
        gap = exploitability(
            policy, seed=MONITORING_SEED, progress=show_progress, rough=True, **game
        )
        progress["exploitability"] = LoggedExploitability(
            value=gap.value, interval=list(gap.interval), kind=gap.kind
        )


def as_scalars(progress: Progress) -> dict[str, float]:
    """The evaluation's figures, under their names in TensorBoard."""
    scalars = {f"win_rate/{name}": score["win_rate"] for name, score in progress["against"].items()}
    if gap := progress.get("exploitability"):
        scalars[f"exploitability/{gap['kind']}"] = Exploitability.from_dict(gap).claim
    return scalars


def in_words(progress: Progress) -> str:
    parts = [f"{name} {score['win_rate']:.1%}" for name, score in progress["against"].items()]
    if gap := progress.get("exploitability"):
        parts.append(f"exploitability {Exploitability.from_dict(gap).figure}")
    return ", ".join(parts)
