"""The run loop: improve, and now and then evaluate and save. It knows no algorithm."""

import contextlib
import dataclasses
import errno
import pkgutil
import time
import uuid
from collections.abc import Generator, Iterator, Mapping
from typing import Any

import joblib
import numpy as np
import threadpoolctl
import torch
from numba.core import event
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from onze.core.errors import OnzeError
from onze.core.progress import Timer, progress_bar
from onze.engine.state import Floats
from onze_agents.evaluation.exploitability import Exploitability
from onze_agents.policies.network import NetworkPolicy
from onze_agents.storage.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from onze_agents.storage.run_folder import LATER_SETTINGS, Progress, RunFolder, checked_progress
from onze_agents.training.algorithm import Algorithm, DivergedError
from onze_agents.training.onze_ppo import version_1
from onze_agents.training.plan import Plan
from onze_agents.training.run import add_evaluation, new_progress
from onze_agents.training.settings import ALGORITHMS, Settings

RESUME_VERSION = 3  # version 2 lacks only the optimiser's bases
_RESUME_KIND = "resume"
_SECONDS_BETWEEN_RESUME_FILES = 30
_MOST_AUTOMATIC_THREADS = 4  # the networks are too small to keep more busy


class Loop:
    """An algorithm, and how far it has come. A folder that it is given must be locked."""

    def __init__(self, plan: Plan, show_progress: bool) -> None:
        self._plan, self._settings, self._show_progress = plan, plan.settings, show_progress
        build: type[Algorithm] = pkgutil.resolve_name(ALGORITHMS[plan.settings.algorithm].home)
        opponent = plan.opponent.policy if plan.opponent else None
        self._algorithm = build(plan.settings, plan.options, opponent)
        # A total that the run's first part did not count stays None.
        self._totals: dict[str, Any] = {
            "steps": 0,
            "decisions": 0,
            "seconds": 0.0,
            "cpu_seconds": 0.0,
        }
        self._counted_decisions = 0  # of the algorithm's own count
        self._rows: list[Progress] = []

    @property
    def steps(self) -> int:
        return int(self._totals["steps"])

    def begin(self) -> None:
        """Evaluate the untrained policy, so that curves start at step 0."""
        if self._settings.eval_games or self._settings.log_exploitability:
            self._add_row({})

    def resume(self, run: RunFolder) -> None:
        """Take the run up where it stopped. This changes no file."""
        settings, checkpoints = self._settings, run.checkpoints()
        if run.resume_file.exists():
            self._read_resume_file(run)
        elif checkpoints.keys() - {min(settings.checkpoint_steps)}:  # that one may precede it
            raise OnzeError(f"run {run.folder} cannot go on: {run.resume_file.name} is missing")
        else:
            self.begin()
        if (reached := max([self.steps, *checkpoints])) > settings.total_steps:
            raise OnzeError(
                f"steps is {settings.steps:,}, and run {run.folder} is past that: at {reached:,}"
            )

    def checkpoints(self, run: RunFolder) -> Generator[Progress, None, None]:
        """Train to the end. Each checkpoint is yielded when the run could be resumed from it."""
        total, due = self._settings.total_steps, self._settings.checkpoint_steps
        timer = Timer(_SECONDS_BETWEEN_RESUME_FILES)
        look = {"initial": self.steps, "unit_scale": True, "mininterval": 1}
        with self._failures_explained(run):
            self._write_what_is_missing(run)
            if self.steps == total:
                return
            with (
                self._board(run) as board,
                progress_bar("training", total, "step", self._show_progress, **look) as bar,
            ):
                if self.steps == 0 and self._rows:
                    self._log(board, _as_scalars(self._rows[0]))
                while self.steps < total:
                    metrics = self._improve()
                    if self.steps in due:
                        self._write_checkpoint(run)
                        row = self._add_row(metrics)
                        run.write_progress(self._rows)
                        metrics |= _as_scalars(row)
                        bar.set_postfix_str(_in_words(row), refresh=False)
                    bar.update(self._settings.rollout_size)
                    self._log(board, metrics)
                    # Last, so that whatever a kill leaves undone is done again after resuming.
                    if self.steps in due or timer.is_due():
                        self._write_resume_file(run)
                        timer.restart()
                    if self.steps in due:
                        yield row

    def _improve(self) -> dict[str, float]:
        clock = _WorkClock()
        with event.install_listener("numba:compiler_lock", clock):
            metrics = self._algorithm.improve(self.steps)
        seconds, cpu_seconds = clock.read().tolist()
        steps = self._settings.rollout_size
        decisions = self._algorithm.decisions - self._counted_decisions
        self._counted_decisions += decisions
        for name, spent in zip(self._totals, (steps, decisions, seconds, cpu_seconds), strict=True):
            if self._totals[name] is not None:
                self._totals[name] += spent
        return metrics | {"time/fps": steps / seconds}

    def _policy(self) -> NetworkPolicy:
        policy = self._algorithm.policy()
        for weights in policy.layers[-1]:
            weights /= self._settings.temperature
        return policy

    def _add_row(self, metrics: Mapping[str, float]) -> Progress:
        row, policy = new_progress(**self._totals, metrics=metrics), self._policy()
        games, with_exploitability = self._settings.eval_games, self._settings.log_exploitability
        options = self._plan.options
        add_evaluation(row, policy, options, games, with_exploitability, self._show_progress)
        self._rows.append(row)
        return row

    def _write_checkpoint(self, run: RunFolder) -> None:
        seconds, command = round(self._totals["seconds"], 1), run.description()["command"]
        checkpoint = self._policy().to_checkpoint(
            steps=self.steps, seconds=seconds, command=command
        )
        write_checkpoint(run.checkpoint_file(self.steps), checkpoint)

    def _write_resume_file(self, run: RunFolder) -> None:
        header = {
            "version": RESUME_VERSION,
            "kind": _RESUME_KIND,
            "run": self._plan.fixed_choices(),
        }
        header |= self._totals | {"rows": self._rows}
        write_checkpoint(run.resume_file, Checkpoint(header, dict(self._algorithm.state())))

    def _read_resume_file(self, run: RunFolder) -> None:
        """Refuse a file that is damaged, or that was written under other settings."""
        path = run.resume_file
        try:
            header, arrays = read_checkpoint(path, RESUME_VERSION)  # checks the digest
        except OnzeError as error:
            raise OnzeError(
                f"{error}; to go on, put back a sound copy of that file, or else start a new run. "
                "The run's checkpoints still play"
            ) from None
        try:
            if header["kind"] != _RESUME_KIND:
                raise ValueError("it is not a resume file")
            if header["version"] == 1:
                steps, options = header["steps"], self._plan.options
                arrays = version_1.migrated(arrays, steps, self._settings, options)
            else:
                for name, value in self._plan.fixed_choices().items():
                    if (had := (LATER_SETTINGS | header["run"]).get(name)) != value:
                        raise ValueError(
                            f"run.json has {name}={value!r}, but it was trained with {had!r}"
                        )
            self._algorithm.restore(arrays)
            self._rows = [checked_progress(row, "a row") for row in header["rows"]]
            reached = dict(checked_progress(header, "its header"))
            self._totals = {name: reached[name] for name in self._totals}
        except (KeyError, TypeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
            raise OnzeError(
                f"{path} is damaged, or run.json has been edited: {cause:.200}; "
                "undo any edit, or start a new run"
            ) from None

    def _write_what_is_missing(self, run: RunFolder) -> None:
        """The resume file holds the log so far, and the checkpoint at its own step."""
        is_logged = any(row["steps"] == self.steps for row in self._rows)
        if self.steps and (is_logged or self.steps in self._settings.checkpoint_steps):
            try:
                read_checkpoint(run.checkpoint_file(self.steps))
            except OnzeError:
                self._write_checkpoint(run)
            if not is_logged:
                self._add_row({})
                self._write_resume_file(run)
        if self._rows:
            run.write_progress(self._rows)

    @contextlib.contextmanager
    def _board(self, run: RunFolder) -> Iterator[RecordWriter]:
        """TensorBoard's own writer has a thread, whose failure would print a traceback."""
        run.tensorboard_folder.mkdir(exist_ok=True)
        name = f"events.out.tfevents.{time.time():.6f}.{uuid.uuid4().hex}"
        with (run.tensorboard_folder / name).open("xb") as file:
            board = RecordWriter(file)
            _write_event(board, file_version="brain.Event:2")
            # This hides what a stopped run logged after its last snapshot.
            first_new_step = self.steps + 1 if self.steps else 0
            _write_event(
                board, step=first_new_step, session_log=SessionLog(status=SessionLog.START)
            )
            yield board

    def _log(self, board: RecordWriter, scalars: Mapping[str, float]) -> None:
        values = [Summary.Value(tag=name, simple_value=value) for name, value in scalars.items()]
        _write_event(board, step=self.steps, summary=Summary(value=values))

    @contextlib.contextmanager
    def _failures_explained(self, run: RunFolder) -> Iterator[None]:
        going_on = f"go on with --out {run.folder} --resume (in Python, resume=True)"
        try:
            yield
        except DivergedError:
            raise DivergedError(
                f"training diverged at step {self.steps:,}: the loss is not finite "
                f"({_kept(run)}); start again with a lower learning rate"
            ) from None
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            raise OnzeError(
                f"training stopped: {error.strerror or error} ({_kept(run)}); "
                f"{'make room' if is_full else 'mend that'}, and {going_on}"
            ) from error
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"stopped ({_kept(run)}); {going_on}") from None


def _write_event(board: RecordWriter, **content: Any) -> None:
    board.write(Event(wall_time=time.time(), **content).SerializeToString())
    board.flush()


def _kept(run: RunFolder) -> str:
    checkpoints = run.checkpoints()
    return f"{checkpoints[max(checkpoints)]} is intact" if checkpoints else "no checkpoint yet"


class _WorkClock(event.Listener):
    """Seconds by the clock and of the processor, without those in which numba compiles or loads."""

    def __init__(self) -> None:
        self._origin: Floats = np.zeros(2)
        self._origin = self.read()
        self._pauses: list[Floats] = []  # the reading at the start of each; they nest

    def read(self) -> Floats:
        return np.array([time.perf_counter(), time.process_time()] - self._origin)

    def on_start(self, _: object) -> None:
        self._pauses.append(self.read())

    def on_end(self, _: object) -> None:
        self._origin += self.read() - self._pauses.pop()


def _as_scalars(progress: Progress) -> dict[str, float]:
    """The evaluation's figures, under their names in TensorBoard."""
    scalars = {f"win_rate/{name}": score["win_rate"] for name, score in progress["against"].items()}
    if gap := progress.get("exploitability"):
        scalars[f"exploitability/{gap['kind']}"] = Exploitability.from_dict(gap).claim
    return scalars


def _in_words(progress: Progress) -> str:
    parts = [f"{name} {score['win_rate']:.1%}" for name, score in progress["against"].items()]
    if gap := progress.get("exploitability"):
        parts.append(f"exploitability {Exploitability.from_dict(gap).figure}")
    return ", ".join(parts)


@contextlib.contextmanager
def on_this_machine(settings: Settings) -> Iterator[Settings]:
    """Yield the settings with the real device and threads. The caller's threads come back."""
    callers_threads = torch.get_num_threads()  # follows OMP_NUM_THREADS
    usable_cores = joblib.cpu_count()  # follows the affinity, and a container's quota
    threads = settings.threads or min(callers_threads, usable_cores, _MOST_AUTOMATIC_THREADS)
    fitted = dataclasses.replace(settings, device=_real_device(settings.device), threads=threads)
    try:
        with threadpoolctl.threadpool_limits(threads, "blas"):  # for opponents and evaluations
            torch.set_num_threads(threads)
            yield fitted
    finally:
        torch.set_num_threads(callers_threads)


def _real_device(name: str) -> str:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        probe = torch.zeros(1, device=name)
        probe.cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0]
        raise OnzeError(
            f"device {name!r} cannot be used: {cause:.200}; the device 'cpu' always works"
        ) from None
    return str(probe.device)
