"""The run loop: improve, and now and then evaluate and save. It knows no algorithm."""

import contextlib
import errno
import time
from collections.abc import Generator, Iterator, Mapping
from typing import Never

from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from onze.core.errors import OnzeError
from onze_agents.storage.checkpoint import read_checkpoint, write_checkpoint
from onze_agents.storage.run_folder import Progress, RunFolder
from onze_agents.training import monitoring, snapshot
from onze_agents.training.algorithm import Algorithm, DivergedError
from onze_agents.training.plan import Plan
from onze_agents.training.snapshot import Position

_SNAPSHOT_SECONDS = 30


def first_position(plan: Plan, algorithm: Algorithm, show_progress: bool) -> Position:
    """Evaluate the untrained policy, so that curves start at step 0."""
    if not (plan.settings.eval_games or plan.settings.log_exploitability):
        return Position()
    row = Position().as_progress({})
    _evaluate(row, plan, algorithm, show_progress)
    return Position(rows=[row])


def _evaluate(row: Progress, plan: Plan, algorithm: Algorithm, show_progress: bool) -> None:
    games, with_exploitability = plan.settings.eval_games, plan.settings.log_exploitability
    monitoring.add_evaluation(
        row, algorithm.policy(), plan.options, games, with_exploitability, show_progress
    )


class Loop:
    """Trains in a folder that is locked, and whose run.json is written."""

    def __init__(
        self,
        run: RunFolder,
        plan: Plan,
        algorithm: Algorithm,
        position: Position,
        show_progress: bool,
    ) -> None:
        self._run, self._plan, self._algorithm, self._position = run, plan, algorithm, position
        self._show_progress = show_progress
        self._due = plan.settings.checkpoint_steps
        self._last_snapshot = time.monotonic()
        self._counted_decisions = 0  # of the algorithm's own count

    def checkpoints(self) -> Generator[Progress, None, None]:
        """Train to the end. Each checkpoint is yielded when the run could be resumed from it."""
        settings, position = self._plan.settings, self._position
        with self._failures_explained():
            self._write_what_is_missing()
            if position.steps == settings.total_steps:
                return
            with self._board() as board, self._bar() as bar:
                if position.steps == 0 and position.rows:
                    self._log(board, monitoring.as_scalars(position.rows[0]))
                while position.steps < settings.total_steps:
                    metrics = self._improve()
                    bar.update(settings.rollout_size)
                    is_due = position.steps in self._due
                    if is_due:
                        self._write_checkpoint()
                        row = self._write_progress(metrics)
                        metrics |= monitoring.as_scalars(row)
                        bar.set_postfix_str(monitoring.in_words(row))
                    self._log(board, metrics)
                    # Last, so that whatever a kill leaves undone is done again after resuming.
                    if is_due or time.monotonic() - self._last_snapshot > _SNAPSHOT_SECONDS:
                        self._write_snapshot()
                    if is_due:
                        yield row

    def _improve(self) -> dict[str, float]:
        start, cpu_start = time.perf_counter(), time.process_time()
        metrics = self._algorithm.improve(self._position.steps)
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        steps = self._plan.settings.rollout_size
        decisions = self._algorithm.decisions - self._counted_decisions
        self._counted_decisions += decisions
        self._position.advance(steps, decisions, seconds, cpu_seconds)
        return metrics | {"time/fps": steps / seconds}

    def _write_checkpoint(self) -> None:
        steps, seconds = self._position.steps, round(self._position.seconds, 1)
        command = self._run.description()["command"]
        policy = self._algorithm.policy()
        checkpoint = policy.to_checkpoint(steps=steps, seconds=seconds, command=command)
        write_checkpoint(self._run.checkpoint_file(steps), checkpoint)

    def _write_progress(self, metrics: Mapping[str, float]) -> Progress:
        row = self._position.as_progress(metrics)
        _evaluate(row, self._plan, self._algorithm, self._show_progress)
        self._position.rows.append(row)
        self._run.write_progress(self._position.rows)
        return row

    def _write_snapshot(self) -> None:
        snapshot.save(self._run.resume_file, self._plan, self._algorithm, self._position)
        self._last_snapshot = time.monotonic()

    def _write_what_is_missing(self) -> None:
        """The snapshot holds the log so far, and the checkpoint at its own step."""
        steps, rows = self._position.steps, self._position.rows
        is_logged = any(row["steps"] == steps for row in rows)
        if steps and (is_logged or steps in self._due):
            try:
                read_checkpoint(self._run.checkpoint_file(steps))
            except OnzeError:
                self._write_checkpoint()
            if not is_logged:
                self._write_progress({})
                self._write_snapshot()
        if rows:
            self._run.write_progress(rows)

    @contextlib.contextmanager
    def _board(self) -> Iterator[SummaryWriter]:
        # This hides what a stopped run logged after its last snapshot.
        first_new_step = self._position.steps + 1 if self._position.steps else 0
        board = SummaryWriter(str(self._run.tensorboard_folder), purge_step=first_new_step)
        try:
            yield board
        finally:
            with contextlib.suppress(OSError):  # a failed write has been raised already
                board.close()

    def _log(self, board: SummaryWriter, scalars: Mapping[str, float]) -> None:
        for name, value in scalars.items():
            board.add_scalar(name, value, self._position.steps)
        board.flush()

    def _bar(self) -> "tqdm[Never]":
        return tqdm(
            desc="training",
            total=self._plan.settings.total_steps,
            initial=self._position.steps,
            unit="step",
            unit_scale=True,
            mininterval=1,
            disable=not self._show_progress,
        )

    @contextlib.contextmanager
    def _failures_explained(self) -> Iterator[None]:
        going_on = f"go on with --out {self._run.folder} --resume (in Python, resume=True)"
        try:
            yield
        except DivergedError:
            raise DivergedError(
                f"training diverged at step {self._position.steps:,}: the loss is not finite "
                f"({self._kept()}); start again with a lower learning rate"
            ) from None
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            raise OnzeError(
                f"training stopped: {error.strerror or error} ({self._kept()}); "
                f"{'make room' if is_full else 'mend that'}, and {going_on}"
            ) from error
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"stopped ({self._kept()}); {going_on}") from None

    def _kept(self) -> str:
        checkpoints = self._run.checkpoints()
        return f"{checkpoints[max(checkpoints)]} is intact" if checkpoints else "no checkpoint yet"
