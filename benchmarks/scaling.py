"""Two workers against one, on an evaluation that takes one worker about a minute."""

import argparse
import time
from typing import Any

from timing import report

import onze_agents
from onze.core.game_array import MAX_GAMES
from onze_agents.evaluation.matches import Result

PILOT_GAMES = 50_000


def timed(games: int, **place: Any) -> tuple[Result, float]:
    """The time includes starting the workers, as it does for a user."""
    start = time.perf_counter()
    result = onze_agents.evaluate("counter", "counter?deterministic=true", games, **place)
    return result, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="of the job, for one worker")
    parser.add_argument("--ray", metavar="ADDRESS", help="also time this cluster")
    arguments = parser.parse_args()

    timed(100)  # compiles
    games = min(round(PILOT_GAMES * arguments.seconds / timed(PILOT_GAMES)[1]), MAX_GAMES)
    expected, alone = timed(games)
    report(f"{games:,} matches, one worker", f"{alone:.1f} s")
    places: dict[str, dict[str, Any]] = {"two workers": {"workers": 2}}
    if arguments.ray:
        places["the Ray cluster"] = {"ray": arguments.ray}
    for name, place in places.items():
        result, seconds = timed(games, **place)
        if result != expected:
            raise SystemExit(f"{name} gave {result}, and one worker gave {expected}")
        report(f"the same result from {name}", f"{seconds:.1f} s")
        report("  ratio to one worker", f"{alone / seconds:.2f}")


if __name__ == "__main__":
    main()
