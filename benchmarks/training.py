"""Steps a second of the default training run on one core, beside an earlier release's."""

import argparse
import time

from timing import Work, pin_to_one_core, rates, report_rates

pin_to_one_core()

import training_runs  # noqa: E402
from release import RELEASE, add_release_flag, release_environment, released_work  # noqa: E402

OURS = "onze-ppo"


def side_by_side(ours: Work, earlier: Work, steps: int) -> dict[str, float]:
    """Two runs in short turns, kept level: a policy tries fewer actions as it grows sure."""
    done = {OURS: 0, RELEASE: 0}
    seconds = {OURS: 0.0, RELEASE: 0.0}
    ours()  # a first turn compiles
    untimed = earlier()
    while min(done.values()) + untimed < steps:
        name, work = (RELEASE, earlier) if done[RELEASE] <= done[OURS] else (OURS, ours)
        start = time.perf_counter()
        done[name] += work()
        seconds[name] += time.perf_counter() - start
    return {name: done[name] / seconds[name] for name in done}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000, help="the length of both runs")
    parser.add_argument("--peers", action="store_true", help="compare with MaskablePPO instead")
    add_release_flag(parser)
    arguments = parser.parse_args()
    ours = training_runs.current(steps=arguments.steps)
    if arguments.peers:
        peers = {
            "maskable-ppo": training_runs.current(algorithm="maskable-ppo"),
            "MaskablePPO with SB3's defaults": training_runs.stock_maskable_ppo(),
        }
        report_rates(rates({OURS: ours} | peers, seconds=10), peers)
        return
    with (
        release_environment(arguments.release) as release,
        released_work(release, training_runs.released, steps=arguments.steps) as earlier,
    ):
        report_rates(side_by_side(ours, earlier, arguments.steps), [RELEASE])


if __name__ == "__main__":
    main()
