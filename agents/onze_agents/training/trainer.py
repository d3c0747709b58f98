"""`train`: set a run up or resume it, and hand it to the run loop."""

import contextlib
import copy
import dataclasses
import os
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from onze.core.errors import OnzeError, require
from onze.core.options import without_variant
from onze.core.user_input import read_file_path, read_path, read_switch
from onze_agents.storage.run_folder import Progress, RunFolder
from onze_agents.training import folder, snapshot
from onze_agents.training.algorithm import Algorithm
from onze_agents.training.plan import FREE_ON_RESUME, Plan, plan_new, plan_resumed
from onze_agents.training.run import Run
from onze_agents.training.settings import ALGORITHMS, TrainingSettings, read_toml, split_choices


def train(
    out: str | os.PathLike[str] | None = None,
    callback: Callable[[Progress], object] | None = None,
    resume: bool = False,
    *,
    overwrite: bool = False,
    config: str | os.PathLike[str] | None = None,
    progress: bool = True,
    command: Sequence[str] = (),
    **settings: Unpack[TrainingSettings],
) -> Run:
    """Train a policy, by self-play unless `opponent` is given, and keep the run in a folder.

    It needs the `train` extra. Your own thread count and random generators are left as they were.

    Args:
        out: The run's folder. By default a new one is made under runs/.
        callback: Called with the `Progress` of each checkpoint, once that is safely stored. If it
            returns False, the run stops there. If it raises, as a pruned sweep does, the
            exception reaches you unchanged. Either way the run can be resumed.
        resume: Go on with the run in `out`, under its own settings. Only `steps`, `device`,
            `threads`, `eval_games` and `log_exploitability` may change.
        overwrite: Replace the run in `out`. Files that are not the run's own are left alone.
        config: A TOML file of settings and game options. Keywords override it.
        progress: Whether to show a progress bar.
        command: The words of the command that started the run, to be recorded with it.
        **settings: The settings, such as `algorithm`, `steps`, `seed` and `learning_rate`, and
            the game's options. docs/training.md explains each.

    Returns:
        The run, with its `policy`, its `progress` and its `folder`.

    Raises:
        OnzeError: For a bad setting, a folder that is taken, or a run that cannot be resumed;
            nothing has then been changed. Also when the loss stops being finite or a write
            fails; the checkpoints so far are then intact.

    Example:
        >>> import onze_agents
        >>> run = onze_agents.train(
        ...     "runs/tiny", steps=512, num_envs=16, checkpoints=2, eval_games=100, progress=False
        ... )
        >>> [row["steps"] for row in run.progress]
        [0, 256, 512]
    """
    resume, overwrite = read_switch(resume, "resume"), read_switch(overwrite, "overwrite")
    if callback is not None and not callable(callback):
        raise OnzeError(f"callback must be a function of the progress, not {callback!r:.80}")
    if resume and overwrite:
        raise OnzeError("a run can be resumed or overwritten, but not both")
    run = None if out is None else RunFolder(read_path(out, "out"))
    choices = _choices(config, settings)
    if not resume:
        plan = plan_new(choices)
        if run is not None:
            folder.check_free(run, overwrite, _files_read(plan))
    elif run is None:
        raise OnzeError("resuming needs `out` (--out), the folder of the run to go on with")
    else:
        plan = plan_resumed(run, choices)

    for module in ("torch", "tensorboard"):
        require(module, "train")
    from onze_agents.training import loop, machine  # they need those

    with contextlib.ExitStack() as stack:
        fitted = stack.enter_context(machine.in_use(plan.settings))
        plan = dataclasses.replace(plan, settings=fitted)
        algorithm = build_algorithm(plan)
        if resume and run is not None:
            stack.enter_context(folder.locked(run))
            restored = _restore(run, plan, algorithm)
            position = restored or loop.first_position(plan, algorithm, progress)
            _describe_resumed(run, plan, position.steps, command)
        else:
            # This may refuse too, so it comes before anything is deleted.
            position = loop.first_position(plan, algorithm, progress)
            run = run or folder.fresh_folder()
            stack.enter_context(folder.locked(run))
            folder.clear(run, overwrite)
            _describe(run, plan, {"command": [*map(str, command)], "versions": folder.versions()})

        checkpoints = loop.Loop(run, plan, algorithm, position, progress).checkpoints()
        for row in stack.enter_context(contextlib.closing(checkpoints)):
            answer = callback(copy.deepcopy(row)) if callback else None
            if answer is False or answer is np.False_:
                break
    return Run(run.folder)


def _choices(config: str | os.PathLike[str] | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
    from_file = {} if config is None else read_toml(read_file_path(config, "config"))
    return _spelled_out(from_file) | _spelled_out(keywords)


def _spelled_out(choices: Mapping[str, Any]) -> dict[str, Any]:
    settings, options = split_choices(choices)
    return settings | without_variant(options)


def _files_read(plan: Plan) -> list[Path]:
    return [plan.opponent.file] if plan.opponent and plan.opponent.file else []


def build_algorithm(plan: Plan) -> Algorithm:
    algorithm: type[Algorithm] = pkgutil.resolve_name(ALGORITHMS[plan.settings.algorithm].home)
    return algorithm(plan.settings, plan.options, plan.opponent.policy if plan.opponent else None)


def _restore(run: RunFolder, plan: Plan, algorithm: Algorithm) -> snapshot.Position | None:
    """Where the run stopped, or None if that was before its first snapshot."""
    position, checkpoints = None, run.checkpoints()
    if run.resume_file.exists():
        position = snapshot.restore(run.resume_file, plan, algorithm)
    elif checkpoints.keys() - {min(plan.settings.checkpoint_steps)}:  # that one may precede it
        raise OnzeError(f"run {run.folder} cannot go on: {run.resume_file.name} is missing")
    reached = max([position.steps if position else 0, *checkpoints])
    if reached > plan.settings.total_steps:
        raise OnzeError(
            f"steps is {plan.settings.steps:,}, and run {run.folder} is past that: at {reached:,}"
        )
    return position


def _describe(run: RunFolder, plan: Plan, origin: dict[str, Any]) -> None:
    run.describe(origin | plan.description())
    if plan.opponent:
        plan.opponent.keep_copy(run)


def _describe_resumed(run: RunFolder, plan: Plan, steps: int, command: Sequence[str]) -> None:
    """Note each change of settings: its step, its command, and the values until then."""
    description, settings = run.description(), plan.settings
    before = {name: description["settings"][name] for name in FREE_ON_RESUME}
    if steps == settings.total_steps and before["steps"] == settings.steps:
        return  # nothing is left to train, so what is recorded stays true
    if changed := {name: old for name, old in before.items() if old != getattr(settings, name)}:
        earlier = description.get("resumed")
        note = [steps, [*map(str, command)], changed]
        description["resumed"] = [*earlier, note] if isinstance(earlier, list) else [note]
    _describe(run, plan, description)
