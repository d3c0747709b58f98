"""A training run from top to bottom: set up or resume, then learn, evaluate and save."""

import contextlib
import dataclasses
import errno
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from stable_baselines3.common.logger import Logger, TensorBoardOutputFormat
from stable_baselines3.common.utils import get_device
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

import onze_agents
from onze.core.errors import OnzeError
from onze.core.options import Options
from onze.core.policy import Policy
from onze_agents.policies.loading import resolve
from onze_agents.storage.checkpoint import write_checkpoint
from onze_agents.storage.run_folder import RunFolder
from onze_agents.training import folder, snapshot
from onze_agents.training.learner import DivergedError, Learner
from onze_agents.training.settings import SELF, Settings
from onze_agents.training.view import View

MONITORED_OPPONENTS = ("random", "counter")
_MONITORING_SEED = 2**40  # far from the seeds that people report on
_SNAPSHOT_SECONDS = 30
_MOST_DEFAULT_THREADS = 4  # the networks are too small to keep more busy


class _Board(TensorBoardOutputFormat):
    """Hides what a stopped run logged after its last snapshot."""

    def __init__(self, run: RunFolder, steps: int) -> None:
        self.writer = SummaryWriter(str(run.tensorboard_folder), purge_step=steps + 1)
        self._is_closed = False


def train(
    run: RunFolder,
    choices: Mapping[str, Any],
    command: Sequence[str] = (),
    resume: bool = False,
    overwrite: bool = False,
) -> dict[str, float]:
    """Train with these settings and game options. Return the seconds spent in each part."""
    if resume:
        choices = folder.resumed_choices(run, choices)
    settings, given_options = folder.split_choices(choices)
    opponents, options = resolve([settings.opponent] * (settings.opponent != SELF), given_options)
    settings = _fit_to_machine(settings)
    if not resume:
        folder.check_free(run, overwrite)

    torch.set_num_threads(settings.threads)
    view = View(options, settings.observation)
    learner = Learner(view, settings, opponents[0] if opponents else None)
    with folder.locked(run):
        if resume:
            progress, origin = _restore(run, learner), run.description()
            if settings.steps != origin["settings"]["steps"]:  # the first command is not enough
                origin["resumed"] = [*origin.get("resumed", []), [learner.num_timesteps, command]]
        else:
            folder.check_free(run, overwrite)  # again, now that no other trainer can slip in
            for file in run.contents():
                file.unlink()
            progress = snapshot.Progress(0.0, [])
            origin = {"command": list(command), "versions": folder.versions()}
        run.describe(origin | {"options": options.as_dict(), "settings": settings.as_dict()})
        _learn_or_explain(run, learner, progress)
    return {part: spent / 1e9 for part, spent in learner.collector.stopwatch.items()}


def _restore(run: RunFolder, learner: Learner) -> snapshot.Progress:
    progress, checkpoints = snapshot.Progress(0.0, []), run.checkpoints()
    if run.resume_file.exists():
        progress = snapshot.restore(run.resume_file, learner)
    elif checkpoints.keys() - {min(learner.settings.checkpoint_steps)}:  # that one may precede it
        raise OnzeError(f"run {run.folder} cannot go on: {run.resume_file.name} is missing")
    reached = max([learner.num_timesteps, *checkpoints])
    if reached > learner.settings.total_steps:
        raise OnzeError(f"run {run.folder} is past that: at {reached:,} steps")
    return progress


def _fit_to_machine(settings: Settings) -> Settings:
    try:
        torch.zeros(1, device=get_device(settings.device)).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise OnzeError(f"device {settings.device!r} cannot be used: {cause:.200}") from None
    cores = (
        os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    )
    return dataclasses.replace(
        settings, threads=settings.threads or min(len(cores), _MOST_DEFAULT_THREADS)
    )


def _learn_or_explain(run: RunFolder, learner: Learner, progress: snapshot.Progress) -> None:
    def kept() -> str:
        checkpoints = run.checkpoints()
        return f"{checkpoints[max(checkpoints)]} is intact" if checkpoints else "no checkpoint yet"

    going_on = f"go on with --out {run.folder} --resume"
    try:
        board = _Board(run, learner.num_timesteps)
        learner.set_logger(Logger(str(run.tensorboard_folder), [board]))
        try:
            _learn(run, learner, progress)
        finally:
            with contextlib.suppress(OSError):  # a failed write has been raised already
                board.close()
    except DivergedError:
        raise OnzeError(
            f"training diverged at step {learner.num_timesteps:,}: the loss is not finite "
            f"({kept()}); start again with a lower --learning-rate"
        ) from None
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        raise OnzeError(
            f"training stopped: {error.strerror or error} ({kept()}); "
            f"{'make room' if is_full else 'mend that'}, and {going_on}"
        ) from None
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"stopped ({kept()}); {going_on}") from None


def _learn(run: RunFolder, learner: Learner, progress: snapshot.Progress) -> None:
    settings, logger = learner.settings, learner.logger
    seconds, rows = progress
    due, command = settings.checkpoint_steps, run.description()["command"]
    last_snapshot = time.monotonic()
    with tqdm(
        desc="training",
        total=settings.total_steps,
        initial=learner.num_timesteps,
        unit="step",
        unit_scale=True,
        mininterval=1,
    ) as bar:
        while learner.num_timesteps < settings.total_steps:
            start = time.perf_counter()
            learner.improve()
            spent = time.perf_counter() - start
            seconds += spent
            steps = learner.num_timesteps
            logger.record("time/fps", settings.rollout_size / spent)
            bar.update(settings.rollout_size)

            if steps in due:
                policy = learner.policy.export()
                checkpoint = policy.to_checkpoint(
                    steps=steps, seconds=round(seconds, 1), command=command
                )
                write_checkpoint(run.checkpoint_file(steps), checkpoint)
                measured = _measure(policy, learner.policy.view.options, settings)
                rows = [*rows, {"steps": steps, "seconds": round(seconds, 1)} | measured]
                run.write_progress(rows)
                bar.set_postfix(_log_measures(measured, logger))
            logger.dump(steps)
            # Last, so that whatever a kill leaves undone is done again from the snapshot before.
            if steps in due or time.monotonic() - last_snapshot > _SNAPSHOT_SECONDS:
                snapshot.save(run.resume_file, learner, snapshot.Progress(seconds, rows))
                last_snapshot = time.monotonic()


def _measure(policy: Policy, options: Options, settings: Settings) -> dict[str, Any]:
    common: dict[str, Any] = {"seed": _MONITORING_SEED} | options.as_dict()
    measured: dict[str, Any] = {"against": {}}
    for name in MONITORED_OPPONENTS if settings.eval_games else ():
        result = onze_agents.evaluate(policy, name, settings.eval_games, progress=False, **common)
        measured["against"][name] = {
            key: getattr(result, key) for key in ("win_rate", "interval", "games")
        }
    if settings.log_exploitability:
        gap = onze_agents.exploitability(policy, **common)
        measured["exploitability"] = {
            key: getattr(gap, key) for key in ("value", "interval", "kind")
        }
    return measured


def _log_measures(measured: Mapping[str, Any], logger: Logger) -> dict[str, str]:
    """Write to TensorBoard, and return the same for the progress bar."""
    shown = {}
    for name, result in measured["against"].items():
        logger.record(f"win_rate/{name}", result["win_rate"])
        shown[name] = f"{result['win_rate']:.1%}"
    if gap := measured.get("exploitability"):
        logger.record(f"exploitability/{gap['kind']}", gap["value"])
        shown[f"exploitability ({gap['kind']})"] = f"{gap['value']:.3f}"
    return shown
