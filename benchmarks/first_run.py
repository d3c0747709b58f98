"""The wait for a first `evaluate` on an empty cache of machine code, beside the release's.

Both run at once on one core, so that the machine's changes of speed meet both alike. Today's code
starts afresh until the release is done, and its mean counts.
"""

import argparse
import os
import statistics
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from release import RELEASE, add_release_flag, release_environment, run_script
from timing import pin_to_one_core, report

FIRST_EVALUATION = """
import json, sys, time
import onze_agents
onze_agents.evaluate(*json.loads(sys.argv[1]), 200, progress=False)
print(time.process_time())
"""
IMPORTS = "import onze_agents; onze_agents.evaluate; print(0)"


def cold_seconds(environment: Mapping[str, str], policies: list[str]) -> float:
    """The CPU time of a whole process, from the start of Python."""
    with tempfile.TemporaryDirectory() as cache:
        cold = {**environment, "NUMBA_CACHE_DIR": cache}
        cold.pop("NUMBA_CACHE_LOCATOR_CLASSES", None)  # it could lead to another cache
        cold.pop("PYTHONDONTWRITEBYTECODE", None)
        run_script(cold, IMPORTS)  # Python's own bytecode, which pip writes when it installs
        return float(run_script(cold, FIRST_EVALUATION, policies))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policies", nargs=2, default=["ppo", "counter"], metavar="NAME")
    add_release_flag(parser)
    arguments = parser.parse_args()
    pin_to_one_core()
    with release_environment(arguments.release) as released, ThreadPoolExecutor() as pool:
        release = pool.submit(cold_seconds, released, arguments.policies)
        runs: list[float] = []
        while not (runs and release.done()):
            runs.append(cold_seconds(os.environ, arguments.policies))
    ours, theirs = statistics.mean(runs), release.result()
    report(f"First evaluate of {' against '.join(arguments.policies)}", f"{ours:.1f} CPU s")
    report(f"The same in {RELEASE}", f"{theirs:.1f} CPU s")
    report("  ratio", f"{theirs / ours:.2f}")


if __name__ == "__main__":
    main()
