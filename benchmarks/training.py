"""Learner steps a second: `onze train` against stock MaskablePPO on the single env.

Both run on one core. With --all-cores, only Onze's trainer runs, as `onze train` would.
"""

import sys

from timing import Work, pin_to_one_core, rates, report, report_rates

ALL_CORES = "--all-cores" in sys.argv
if not ALL_CORES:
    pin_to_one_core()

import gymnasium  # noqa: E402
from sb3_contrib import MaskablePPO  # noqa: E402
from stable_baselines3.common.logger import Logger  # noqa: E402

from onze.core.options import Options  # noqa: E402
from onze_agents.training.learner import Learner  # noqa: E402
from onze_agents.training.settings import Settings  # noqa: E402
from onze_agents.training.view import View  # noqa: E402

OURS, STOCK = "onze train", "stock MaskablePPO"
SECONDS = 10


def our_rollout(learner: Learner) -> Work:
    def work() -> int:
        learner.num_timesteps %= learner.settings.total_steps  # the schedules end there
        learner.improve()
        return learner.settings.rollout_size

    return work


def stock_rollout() -> Work:
    model = MaskablePPO("MlpPolicy", gymnasium.make("onze:Onze-v0"), device="cpu")

    def work() -> int:
        model.learn(model.n_steps, reset_num_timesteps=False)
        return int(model.n_steps)

    return work


def main() -> None:
    learner = Learner(View(Options.parse({}), "features"), Settings(device="cpu"), None)
    learner.set_logger(Logger(None, []))
    work, stopwatch = our_rollout(learner), learner.collector.stopwatch
    work()
    stopwatch.clear()  # of the time spent compiling
    if ALL_CORES:
        rate = rates({OURS: work}, SECONDS)[OURS]
        report(f"{OURS}, all cores", f"{rate:,.0f}/s", "50,000 on two", rate >= 50_000)
    else:
        report_rates(rates({OURS: work, STOCK: stock_rollout()}, SECONDS), {STOCK: 10})
    for part, spent in stopwatch.items():
        report(f"  share of {part}", f"{spent / stopwatch.total():.0%}")


if __name__ == "__main__":
    main()
