"""Fit a student to the lessons."""

import contextlib
import time
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from onze_agents.distillation.lessons import Lessons
from onze_agents.distillation.soap import Soap
from onze_agents.distillation.student import Student
from onze_agents.storage import cache
from onze_agents.storage.checkpoint import Checkpoint
from onze_agents.workers.execution import Execution

_BATCH_SIZE = 2048
_LEARNING_RATE = 8e-3
_WARM_UP_STEPS = 50
_WEIGHT_DECAY = 0.03
_VISITS_POWER = 0.8  # below 1, since a position that is met very often is soon learned
_PRICE_OF_LOSS = 12.0  # of the whole stake, in nats of cross-entropy
_TIE = 1e-6  # a smaller loss is none
_ILLEGAL = -1e4  # a logit
_SECONDS_BETWEEN_SAVES = 30.0


def fit(
    student: Student,
    lessons: Lessons,
    steps: int,
    generator: np.random.Generator,
    entry: str,
    execution: Execution,
) -> None:
    """Progress is kept in the cache under `entry`, so a job that was killed goes on from there."""
    parameters = [*student.weights, *student.biases]
    optimiser = Soap(parameters, _WEIGHT_DECAY)
    batches = _batches(lessons, steps, generator)
    done, saved_at = 0, time.monotonic()
    if saved := cache.read_entry(entry):
        done = saved.header["steps"]
        for name, tensor in optimiser.state().items():
            tensor.copy_(torch.from_numpy(saved.tensors[name]))
    with _steady_and_quick(), execution.progress_bar("fit", steps, "step", initial=done) as bar:
        for step in range(done + 1, steps + 1):
            batch = Lessons._make(array.take(batches[step - 1], axis=0) for array in lessons)
            gradients = torch.autograd.grad(_error(student, batch), parameters)
            share = min(step / _WARM_UP_STEPS, 1 - (step - 1) / steps)
            optimiser.step(step, gradients, share * _LEARNING_RATE)
            bar.update()
            if time.monotonic() > saved_at + _SECONDS_BETWEEN_SAVES:
                state = {name: tensor.numpy() for name, tensor in optimiser.state().items()}
                cache.write_entry(entry, Checkpoint({"steps": step}, state))
                saved_at = time.monotonic()


@contextlib.contextmanager
def _steady_and_quick() -> Iterator[None]:
    """Rounding depends on the threads, and the gradients of unlikely moves are slow denormals."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def _batches(lessons: Lessons, steps: int, generator: np.random.Generator) -> NDArray[np.int32]:
    """The rows for each step. Each row comes up as nearly as often as it is due as can be."""
    due = (lessons.stakes * lessons.visits.astype(np.float64) ** _VISITS_POWER).cumsum()
    counts = np.diff(np.round(due / due[-1] * steps * _BATCH_SIZE), prepend=0).astype(np.int64)
    rows = np.arange(len(counts), dtype=np.int32).repeat(counts)
    generator.shuffle(rows)
    return rows.reshape(steps, _BATCH_SIZE)


def _error(student: Student, batch: Lessons) -> Tensor:
    """Cross-entropy teaches how to mix, and the expected loss which mistakes matter."""
    targets, losses = (torch.from_numpy(array).float() for array in (batch.targets, batch.losses))
    logits = student.logits(batch.observations).masked_fill(losses.isnan(), _ILLEGAL)
    losses = losses.nan_to_num(1.0)
    probabilities = logits.softmax(dim=1)
    cross_entropy = -(targets * logits.log_softmax(dim=1)).sum(dim=1)
    # Where the solver does not mix, its choice among equal moves is arbitrary, and any will do.
    is_as_good = (losses < _TIE) | (targets > 0)
    any_as_good = -((probabilities * is_as_good).sum(dim=1) + 1e-12).log()
    surprise = torch.where(targets.amax(dim=1) == 1, any_as_good, cross_entropy)
    return (surprise + _PRICE_OF_LOSS * (probabilities * losses).sum(dim=1)).mean()
