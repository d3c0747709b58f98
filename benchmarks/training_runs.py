"""Training, one rollout at a time. An earlier release imports this file too."""

import itertools
from pkgutil import resolve_name
from typing import Any

import gymnasium
from timing import Work


def current(**given: Any) -> Work:
    """A run of `onze train` without its evaluations. Its schedules start again at their end."""
    from onze_agents.training.plan import plan_new
    from onze_agents.training.trainer import build_algorithm

    plan = plan_new({"device": "cpu"} | given)
    algorithm, settings = build_algorithm(plan), plan.settings
    starts = itertools.cycle(range(0, settings.total_steps, settings.rollout_size))

    def work() -> int:
        algorithm.improve(next(starts))
        return settings.rollout_size

    return work


def released(steps: int) -> Work:
    """The same with the default algorithm, in the release's own modules."""
    from stable_baselines3.common.logger import Logger

    options = resolve_name("onze.options:Options").parse({})
    view = resolve_name("onze_agents.training.view:View")(options, "features")
    settings = resolve_name("onze_agents.training.settings:Settings")(steps=steps, device="cpu")
    learner = resolve_name("onze_agents.training.learner:Learner")(view, settings, None)
    learner.set_logger(Logger(None, []))

    def work() -> int:
        learner.num_timesteps %= settings.total_steps
        learner.improve()
        return int(settings.rollout_size)

    return work


def stock_maskable_ppo() -> Work:
    """With SB3's defaults, on the single environment."""
    from sb3_contrib import MaskablePPO

    model = MaskablePPO("MlpPolicy", gymnasium.make("onze:Onze-v0"), device="cpu")

    def work() -> int:
        model.learn(model.n_steps, reset_num_timesteps=False)
        return int(model.n_steps)

    return work
