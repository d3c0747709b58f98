"""A league: MaskablePPO plays scripts and its own past, and most often those that beat it."""

import argparse
import collections
import copy
from pathlib import Path

import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback

import onze
import onze.sb3
import onze_agents

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=200_000)
parser.add_argument("--out", type=Path, default=Path("runs/sb3_league"))
arguments = parser.parse_args()

SEASONS = 5
league = onze.Pool(["random", "greedy", "counter"])


class Prioritise(BaseCallback):
    """Weighs each member by how often it has lately beaten the learner."""

    def __init__(self) -> None:
        super().__init__()
        self.losses: dict[str, collections.deque[bool]] = collections.defaultdict(
            lambda: collections.deque(maxlen=500)
        )

    def _on_step(self) -> bool:
        for info in self.locals["infos"]:
            if "opponent" in info:  # an episode has ended
                self.losses[info["opponent"]].append(not info["is_success"])
        return True

    def _on_rollout_end(self) -> None:
        for name, losses in self.losses.items():
            league.weights[name] = ((sum(losses) + 1) / (len(losses) + 2)) ** 2


model = MaskablePPO(
    "MlpPolicy",
    onze.sb3.VecEnv(512, opponent=league),
    n_steps=16,
    batch_size=1024,
    n_epochs=2,
    gamma=1.0,
    gae_lambda=0.8,
    ent_coef=0.02,
    learning_rate=2e-3,
    policy_kwargs={"net_arch": [128, 128], "activation_fn": torch.nn.ReLU},
    seed=0,
)
prioritise = Prioritise()
for season in range(1, SEASONS + 1):
    model.learn(arguments.steps // SEASONS, callback=prioritise, reset_num_timesteps=False)
    print(", ".join(f"{name}: {weight:.2f}" for name, weight in league.weights.items()))
    frozen = copy.deepcopy(onze.sb3.as_policy(model))
    league.add(f"season {season}", frozen, weight=0.25)
arguments.out.mkdir(parents=True, exist_ok=True)
model.save(arguments.out / "model.zip")

result = onze_agents.evaluate(arguments.out / "model.zip", "random")
low, high = result.interval
print(f"Won {result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.games:,} against random")
