"""Runs the code of the release 832785a in another process, to be timed beside today's."""

import argparse
import contextlib
import importlib
import inspect
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from timing import Work

RELEASE = "832785a"
_TURN_SECONDS = 0.05  # long enough that asking the other process costs next to nothing


def add_release_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--release", type=Path, metavar="FOLDER", help=f"a checkout of {RELEASE} (default: by git)"
    )


@contextlib.contextmanager
def release_environment(checkout: Path | None) -> Iterator[dict[str, str]]:
    """The variables under which a new Python process imports the release instead of this code.

    Without a checkout, the release is taken from git, and has to compile its engine afresh.
    """
    with tempfile.TemporaryDirectory() as scratch:
        if checkout is None:
            checkout = Path(scratch)
            archive = subprocess.run(
                ["git", "archive", RELEASE], cwd=Path(__file__).parents[1], stdout=subprocess.PIPE
            )
            if archive.returncode:
                sys.exit(f"git does not have {RELEASE} here; give a checkout of it with --release")
            subprocess.run(["tar", "-x", "-C", scratch], input=archive.stdout, check=True)
        packages = [checkout.resolve() / name for name in ("envs", "agents")]
        if not all(folder.is_dir() for folder in packages):  # Python would import this code instead
            sys.exit(f"{checkout} is not a checkout of Onze")
        paths = [*packages, *filter(None, [os.environ.get("PYTHONPATH")])]
        yield os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}


def run_script(environment: dict[str, str], script: str, job: Any = None) -> Any:
    """Run a script that finds `job` as JSON in `sys.argv[1]`, and read the JSON that it prints."""
    command = [sys.executable, "-c", script, json.dumps(job)]
    return json.loads(subprocess.check_output(command, env=environment))


@contextlib.contextmanager
def released_work(
    environment: dict[str, str], make: Callable[..., Work], **arguments: Any
) -> Iterator[Work]:
    """`make(**arguments)` in the release's code, as a contender for `timing.rates`.

    `make` is a function of a module in this folder, which must import under the release too.
    The other process inherits this one's cores, and sleeps between its turns.
    """
    job = [Path(inspect.getfile(make)).stem, make.__name__, arguments]
    command = [sys.executable, __file__, json.dumps(job)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True) as worker:

        def take_turn() -> int:
            assert worker.stdin is not None
            assert worker.stdout is not None
            print(file=worker.stdin, flush=True)
            return int(worker.stdout.readline() or sys.exit(f"{make.__name__} failed in {RELEASE}"))

        yield take_turn


def _serve(module: str, function: str, arguments: dict[str, Any]) -> None:
    """Work for one turn at each line of input, and answer with the count."""
    answers, sys.stdout = sys.stdout, sys.stderr  # libraries print too
    work = getattr(importlib.import_module(module), function)(**arguments)
    for _ in sys.stdin:
        count, end = 0, time.perf_counter() + _TURN_SECONDS
        while time.perf_counter() < end:
            count += work()
        print(count, file=answers, flush=True)


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
