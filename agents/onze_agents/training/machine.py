"""The device and the threads that a run uses."""

import contextlib
import dataclasses
from collections.abc import Iterator

import joblib
import threadpoolctl
import torch

from onze.core.errors import OnzeError
from onze_agents.training.settings import Settings

_MOST_AUTOMATIC_THREADS = 4  # the networks are too small to keep more busy


@contextlib.contextmanager
def in_use(settings: Settings) -> Iterator[Settings]:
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
