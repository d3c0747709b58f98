"""A warning for SB3's default rollout length, which is meant for a handful of environments."""

import inspect
import warnings
from typing import Any

from onze.core.errors import OnzeWarning
from onze.integrations.sb3_policy import is_sb3_model

_SMALL_ROLLOUT = 100_000  # steps; SB3's defaults train on this many within about a minute
_MANY_UPDATES = 20_000  # gradient steps on one rollout


def warn_of_long_rollouts(env: Any) -> None:
    """Call this in `reset`, which is the first thing that a model's `learn` does."""
    model, total_steps = _learning_model()
    if not hasattr(model, "rollout_buffer") or model.get_env().unwrapped is not env:
        return
    steps = model.n_steps * env.num_envs
    updates = getattr(model, "n_epochs", 1) * steps // (getattr(model, "batch_size", 0) or steps)
    if steps > _SMALL_ROLLOUT and (steps > total_steps or updates > _MANY_UPDATES):
        gigabytes = steps * (env.observation_space.shape[0] + env.action_space.n) * 4 / 1e9
        warnings.warn(
            f"n_steps={model.n_steps} counts for each of the {env.num_envs} games, so the model "
            f"will collect {steps:,} steps ({gigabytes:.1f} GB) before it learns anything, and "
            f"then take {updates:,} gradient steps without a word. Settings that work are "
            "n_steps=16, batch_size=1024, n_epochs=2; see help(onze.sb3.VecEnv).",
            OnzeWarning,
            stacklevel=3,
        )


def _learning_model() -> tuple[Any, float]:
    """SB3 tells an environment nothing about its model, so look among the callers."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == "_setup_learn" and is_sb3_model(frame.f_locals.get("self")):
            return frame.f_locals["self"], frame.f_locals.get("total_timesteps", float("inf"))
        frame = frame.f_back
    return None, 0
