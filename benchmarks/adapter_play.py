"""Random legal play through other libraries' interfaces. An earlier release runs this file too."""

import random
from typing import Any

import gymnasium
from timing import Work

STEPS = 50


def gymnasium_env(opponent: str) -> Work:
    """Only the learner's steps count. Resets take time but do not."""
    env: Any = gymnasium.make("onze:Onze-v0", opponent=opponent)
    choose = random.Random(0).choice
    env.reset(seed=0)

    def play() -> int:
        for _ in range(STEPS):
            if env.step(choose(env.action_masks().nonzero()[0].tolist()))[2]:
                env.reset()
        return STEPS

    return play


def rl_environment(game: str, **params: Any) -> Work:
    """Each step gives every seat's information-state tensor. Resets take time but do not count."""
    from open_spiel.python.rl_environment import Environment

    import onze.openspiel  # noqa: F401

    env, choose = Environment(game, **params), random.Random(0).choice
    env.seed(0)
    seen = env.reset()

    def play() -> int:
        nonlocal seen
        for _ in range(STEPS):
            seen = env.step([choose(seen.observations["legal_actions"][seen.current_player()])])
            if seen.last():
                seen = env.reset()
        return STEPS

    return play
