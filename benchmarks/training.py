"""Learner steps a second: both algorithms of `onze train`, and MaskablePPO on the single env.

All run on one core. With --all-cores, only the default algorithm runs, as `onze train` would.
"""

import itertools
import sys

from timing import Work, pin_to_one_core, rates, report, report_rates

ALL_CORES = "--all-cores" in sys.argv
if not ALL_CORES:
    pin_to_one_core()

import gymnasium  # noqa: E402
from sb3_contrib import MaskablePPO  # noqa: E402

from onze.core.options import Options  # noqa: E402
from onze_agents.training.algorithm import Algorithm  # noqa: E402
from onze_agents.training.maskable_ppo import StockMaskablePpo  # noqa: E402
from onze_agents.training.onze_ppo.learner import OnzePpo  # noqa: E402
from onze_agents.training.settings import Settings  # noqa: E402

OURS, MASKABLE, STOCK = "onze-ppo", "maskable-ppo", "MaskablePPO with SB3's defaults"
SECONDS = 10


def one_rollout(algorithm: Algorithm, settings: Settings) -> Work:
    starts = itertools.cycle(range(0, settings.total_steps, settings.rollout_size))

    def work() -> int:
        algorithm.improve(next(starts))
        return settings.rollout_size

    return work


def stock_rollout() -> Work:
    model = MaskablePPO("MlpPolicy", gymnasium.make("onze:Onze-v0"), device="cpu")

    def work() -> int:
        model.learn(model.n_steps, reset_num_timesteps=False)
        return int(model.n_steps)

    return work


def main() -> None:
    options, settings = Options.parse({}), Settings.parse({"device": "cpu"})
    ours = OnzePpo(settings, options, None)
    contenders, stopwatch = {OURS: one_rollout(ours, settings)}, ours.collector.stopwatch
    contenders[OURS]()
    stopwatch.clear()  # of the time spent compiling
    if not ALL_CORES:
        settings = Settings.parse({"algorithm": MASKABLE, "device": "cpu"})
        contenders[MASKABLE] = one_rollout(StockMaskablePpo(settings, options, None), settings)
        contenders[STOCK] = stock_rollout()
    report_rates(rates(contenders, SECONDS), list(contenders)[1:])
    for part, spent in stopwatch.items():
        report(f"  {OURS}'s share of {part}", f"{spent / stopwatch.total():.0%}")


if __name__ == "__main__":
    main()
