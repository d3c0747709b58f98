"""Your own bot. `pip install ./examples/own_bot` registers it as "lowball"; then run this file."""

from typing import Any

import gymnasium
import numpy as np

import onze
import onze_agents

# The card that each action number plays. The last is 62, wait.
CARDS = np.repeat([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 0], [4, 3, 3, 1, 3, 1, 1, 1, 11, 1, 33, 1])


class Lowball:
    """Plays its lower card, but avoids the two that would cost it the other: 3 and England."""

    observation = "features"

    def __init__(self, **options: Any) -> None:
        self.layout = onze.observation_layout("features", **options)

    def __call__(self, observations: Any, masks: Any) -> Any:
        """Take a batch of observations and masks, and return a probability for each action."""
        scores = np.where(masks, -CARDS - 20.0 * np.isin(CARDS, [3, 6]), -np.inf)
        scores[:, 0] -= 0.5  # a 1 is better aimed at someone else
        # With an 11, name the next seat's likeliest card.
        scores[:, 29:40] += observations[:, self.layout["may_hold"]][:, 11:22]
        return np.eye(63)[scores.argmax(axis=1)]


def main() -> None:
    env = gymnasium.make("onze:Onze-v0", opponent="lowball")
    _, info = env.reset(seed=0)
    terminated = False
    while not terminated:
        _, reward, terminated, _, info = env.step(env.action_space.sample(info["action_mask"]))
    print(f"Random moves against lowball earned {reward}")

    result = onze_agents.evaluate("lowball", "random")
    low, high = result.interval
    print(f"Won {result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.games:,} against random")


if __name__ == "__main__":
    main()
