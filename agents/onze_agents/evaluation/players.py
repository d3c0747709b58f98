"""A policy as an evaluation knows it: under a name, and with what may make its figures wrong."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError, OnzeWarning
from onze.core.options import Options
from onze.core.policy import Policy, ask, is_costly, unwrapped, warnings_of
from onze.core.words import printable
from onze.engine.state import Floats, Masks
from onze_agents.loading.load import Spec
from onze_agents.policies.row_independence import row_dependence
from onze_agents.policies.samples import first_round_decisions
from onze_agents.workers.execution import Execution

DETERMINISTIC_SUFFIX = " (deterministic)"  # of a name
_SAMPLE_ROWS = 32
_ROUNDING = 0.02  # in a probability: more than processors differ by, even in bfloat16


class Sample(NamedTuple):
    """What a policy answered in the calling process."""

    observations: NDArray[np.float32]
    masks: Masks
    probabilities: Floats


class Player(NamedTuple):
    name: str
    policy: Policy
    warnings: tuple[str, ...] = ()  # each starts with the name
    sample: Sample | None = None

    def check_unchanged(self) -> None:
        """A worker imports a policy's module for itself, and may find other code there."""
        if self.sample is None:
            return
        observations, masks, expected = self.sample
        answer = ask(unwrapped(self.policy), observations.copy(), masks)
        if np.abs(answer - expected).max() > _ROUNDING:
            raise OnzeError(
                f"{self.name} plays differently in a worker, which imports its module afresh; "
                "reload a module that you have edited, keep settings in the policy and not in "
                "its module, and install the same code on every machine"
            )


def examined(name: str, policy: Policy, options: Options, execution: Execution) -> Player:
    """Collect a policy's warnings. A costly policy is not called."""
    texts = list(warnings_of(policy))
    sample = None
    if fault := row_dependence(policy, options):
        texts.append(f"its figures depend on the workers and may not repeat, because {fault}")
    elif not execution.in_this_process and _may_change_in_a_worker(unwrapped(policy)):
        observations, masks = first_round_decisions(options, policy.observation)
        rows = np.linspace(0, len(masks) - 1, _SAMPLE_ROWS, dtype=np.int64)
        answer = ask(unwrapped(policy), observations[rows], masks[rows])
        sample = Sample(observations[rows], masks[rows], answer)
    return Player(name, policy, tuple(named_warning(name, text) for text in texts), sample)


def warn_about(players: Iterable[Player]) -> None:
    """Tell the caller of a public function before the work, in case it reads only a figure."""
    for player in players:
        for text in player.warnings:
            warnings.warn(text, OnzeWarning, stacklevel=3)


def _may_change_in_a_worker(policy: Policy) -> bool:
    return not is_costly(policy) and not type(policy).__module__.startswith("onze_agents.")


def name_of(spec: Spec) -> str:
    """What was typed, or else the name of the function or of the object's class."""
    if isinstance(spec, str | os.PathLike):
        return printable(os.fspath(spec))
    return printable(str(getattr(spec, "__name__", type(spec).__name__)))


def named_warning(name: str, text: str) -> str:
    """A warning that starts with the policy's file, however that was typed, gets the name there."""
    text = printable(text)
    file = Path(name.removesuffix(DETERMINISTIC_SUFFIX).partition("?")[0])
    for subject in (name, str(file)):
        if text.startswith(f"{subject} "):
            return name + text.removeprefix(subject)
    return f"{name}: {text}"


def invalid_replies_warning(name: str, invalid_replies: int, moves: int) -> str:
    return named_warning(
        name, f"{invalid_replies:,} of its {moves:,} moves were random ones, after invalid replies"
    )
