"""Masked DQN in Tianshou, on the single-agent env."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Batch, Collector, CollectStats, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

import onze.tianshou
import onze_agents

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=50_000)
parser.add_argument("--out", type=Path, default=Path("runs/tianshou_example"))
arguments = parser.parse_args()
torch.manual_seed(0)
np.random.seed(0)

GAMES = 32
# Single rounds pay off within a few moves, and what wins rounds wins matches.
# Tianshou's multi-agent manager would lose the rewards that come on another's move.
envs = DummyVectorEnv([lambda: onze.tianshou.Env(opponent="random", episode="round")] * GAMES)
envs.seed(0)


def new_policy() -> DiscreteQLearningPolicy:
    size = envs.observation_space[0]["obs"].shape
    network = Net(state_shape=size, action_shape=63, hidden_sizes=[128, 128])
    return DiscreteQLearningPolicy(
        model=network, action_space=envs.action_space[0], eps_training=0.2
    )


policy = new_policy()
dqn = DQN(
    policy=policy,
    optim=AdamOptimizerFactory(lr=5e-4),
    gamma=1.0,
    n_step_return_horizon=3,
    target_update_freq=100,
)
# Exploration keeps to the mask. `collect(random=True)` would not, so there is no warm-up.
buffer = VectorReplayBuffer(arguments.steps, GAMES)
collector = Collector[CollectStats](dqn, envs, buffer, exploration_noise=True)
dqn.run_training(
    OffPolicyTrainerParams(
        training_collector=collector,
        max_epochs=1,
        epoch_num_steps=arguments.steps,
        collection_step_num_env_steps=8 * GAMES,
        update_step_num_gradient_steps_per_sample=1 / 64,
        batch_size=256,
    )
)

arguments.out.mkdir(parents=True, exist_ok=True)
torch.save(policy.state_dict(), arguments.out / "policy.pt")


class Trained:
    """A saved policy as an `onze.Policy` that takes the best legal action."""

    observation = "features"

    def __init__(self, path: Path) -> None:
        self.policy = new_policy()
        self.policy.load_state_dict(torch.load(path, weights_only=True))

    @torch.no_grad()
    def __call__(self, observations: Any, masks: Any) -> Any:
        actions = self.policy(Batch(obs=Batch(obs=observations, mask=masks), info=None)).act
        return np.eye(63)[actions]


result = onze_agents.evaluate(Trained(arguments.out / "policy.pt"), "random")
low, high = result.interval
print(f"Won {result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.games:,} against random")
