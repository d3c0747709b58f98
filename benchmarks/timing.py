"""What the benchmarks share: one core, a fair stopwatch, and one line for each result."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping

Work = Callable[[], int]  # does a few milliseconds' work, and says how many things it did

_TURN_SECONDS = 0.05
_CORES = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None


def pin_to_one_core() -> None:
    """Call this before importing NumPy, JAX or torch, which size their thread pools at import."""
    os.environ["OMP_NUM_THREADS"] = "1"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    else:
        print("this system cannot pin a process; a peer may use more cores", file=sys.stderr)


@contextlib.contextmanager
def on_all_cores() -> Iterator[None]:
    """Lift the pin for a while, for this thread and those that it starts."""
    if _CORES is None:
        yield
        return
    pinned = os.sched_getaffinity(0)
    os.sched_setaffinity(0, _CORES)
    try:
        yield
    finally:
        os.sched_setaffinity(0, pinned)


def rates(contenders: Mapping[str, Work], seconds: float) -> dict[str, float]:
    """Things done a second, over about `seconds` each, in turns of a twentieth of a second.

    Short turns spread the machine's changes of speed over all the contenders alike.
    """
    for work in contenders.values():
        work()  # compiles
    counts, spent = dict.fromkeys(contenders, 0), dict.fromkeys(contenders, 0.0)
    while spent[name := min(spent, key=spent.__getitem__)] < seconds:
        work, elapsed, start = contenders[name], 0.0, time.perf_counter()
        while elapsed < _TURN_SECONDS:
            counts[name] += work()
            elapsed = time.perf_counter() - start
        spent[name] += elapsed
    return {name: counts[name] / spent[name] for name in contenders}


def report(name: str, figure: str) -> None:
    print(f"{name:<52}{figure:>14}", flush=True)


def report_rates(measured: Mapping[str, float], peers: Iterable[str] = ()) -> None:
    """Print each rate, and how many times as fast the first is as each of the peers."""
    for name, rate in measured.items():
        report(name, f"{rate:,.0f}/s")
    ours = next(iter(measured.values()))
    for peer in peers:
        report(f"  ratio to {peer}", f"{ours / measured[peer]:.2f}")
