"""`train`: set a run up or resume it, and hand it to the run loop."""

import contextlib
import copy
import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import Literal, Unpack

import numpy as np

from onze.core.errors import OnzeError, require
from onze.core.user_input import plain_name, read_file_path, read_path, read_switch
from onze_agents.loading.stored import write_copy
from onze_agents.storage.run_folder import Progress, RunFolder, fresh_folder
from onze_agents.training.plan import FREE_ON_RESUME, Plan, plan_new, plan_resumed
from onze_agents.training.run import Run
from onze_agents.training.settings import TrainingSettings, read_choices


def train(
    out: str | os.PathLike[str] | None = None,
    callback: Callable[[Progress], object] | None = None,
    resume: bool | Literal["auto"] = False,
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
            `threads`, `eval_games` and `log_exploitability` may change. With "auto", the run is
            started if `out` holds none, so a job may make the very same call again and again.
        overwrite: Replace the run in `out`. Files that are not the run's own are left alone.
        config: A TOML file of settings and game options. Keywords override it.
        progress: Whether to show a progress bar.
        command: The words of the command that started the run, to be recorded with it.
        **settings: The settings, such as `algorithm`, `steps`, `seed` and `learning_rate`, and
            the game's options. docs/training.md explains each.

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
    if callback is not None and not callable(callback):
        raise OnzeError(f"callback must be a function of the progress, not {callback!r:.80}")
    overwrite, progress = read_switch(overwrite, "overwrite"), read_switch(progress, "progress")
    run = None if out is None else RunFolder(read_path(out, "out"))
    resumed = _run_to_resume(run, resume, overwrite)
    choices = read_choices(None if config is None else read_file_path(config, "config"), settings)
    plan = plan_resumed(resumed, *choices) if resumed else plan_new(*choices)
    if run and not resumed:
        run.check_free(overwrite, plan.opponent.file if plan.opponent else None)
    words = [str(word) for word in command]

    for module in ("torch", "tensorboard"):
        require(module, "train")
    from onze_agents.training.loop import Loop, on_this_machine  # it needs those

    with on_this_machine(plan.settings) as fitted, contextlib.ExitStack() as stack:
        plan = dataclasses.replace(plan, settings=fitted)
        loop = Loop(plan, progress)
        if resumed:
            run = resumed
            stack.enter_context(run.locked())
            loop.resume(run)
            _describe_resumed(run, plan, loop.steps, words)
        else:
            loop.begin()  # this may refuse too, so it comes before anything is deleted
            run = run or fresh_folder()
            stack.enter_context(run.locked())
            run.start({"command": words} | plan.description(), overwrite)
        if plan.opponent and plan.opponent.file:  # its own run may train on, and its files may move
            write_copy(plan.opponent.policy, plan.opponent.file, run.opponent_file)

        for row in stack.enter_context(contextlib.closing(loop.checkpoints(run))):
            answer = callback(copy.deepcopy(row)) if callback else None
            if answer is False or answer is np.False_:
                break
    return Run(run.folder)


def _run_to_resume(run: RunFolder | None, resume: object, overwrite: bool) -> RunFolder | None:
    is_auto = isinstance(resume, str) and plain_name(resume) == "auto"
    if not is_auto and not read_switch(resume, "resume, unless it is 'auto',"):
        return None
    if overwrite:
        raise OnzeError("a run can be resumed or overwritten, but not both")
    if run is None:
        raise OnzeError("resuming needs `out` (--out), the folder of the run to go on with")
    return None if is_auto and not run.exists() else run


def _describe_resumed(run: RunFolder, plan: Plan, steps: int, command: list[str]) -> None:
    """Note each change of settings: its step, its command, and the values until then."""
    description, settings = run.description(), plan.settings
    before = {name: description["settings"][name] for name in FREE_ON_RESUME}
    if steps == settings.total_steps and before["steps"] == settings.steps:
        return  # nothing is left to train, so what is recorded stays true
    if changed := {name: old for name, old in before.items() if old != getattr(settings, name)}:
        earlier = description.get("resumed")
        note = [steps, command, changed]
        description["resumed"] = [*earlier, note] if isinstance(earlier, list) else [note]
    run.describe(description | plan.description())
