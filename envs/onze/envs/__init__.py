"""The Gymnasium environments, their opponents and pools. No rules are here."""

import gymnasium
import pettingzoo


def register_environments() -> None:
    gymnasium.register(
        "Onze-v0",
        entry_point="onze.envs.gymnasium_env:OnzeEnv",
        vector_entry_point="onze.envs.gymnasium_env:OnzeVectorEnv",
        # The environment checks its input itself, and a wrapper would hide `action_masks`.
        order_enforce=False,
        disable_env_checker=True,
    )
    if hasattr(pettingzoo, "register"):  # since 1.27
        pettingzoo.register("aec", "onze/onze_v0", entry_point="onze.onze_v0:env")
