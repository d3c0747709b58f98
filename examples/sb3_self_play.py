"""Stock MaskablePPO from sb3-contrib learns by playing against itself."""

import argparse
from pathlib import Path

import torch
from sb3_contrib import MaskablePPO

import onze.sb3
import onze_agents

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=200_000)
parser.add_argument("--out", type=Path, default=Path("runs/sb3_self_play"))
arguments = parser.parse_args()

model = MaskablePPO(
    "MlpPolicy",
    onze.sb3.VecEnv(512),
    n_steps=16,  # for each of the 512 games
    batch_size=1024,
    n_epochs=2,
    gamma=1.0,
    gae_lambda=0.8,
    ent_coef=0.02,
    learning_rate=2e-3,
    policy_kwargs={"net_arch": [128, 128], "activation_fn": torch.nn.ReLU},
    seed=0,
    verbose=1,
)
model.learn(arguments.steps, callback=onze.sb3.SelfPlay(), log_interval=10)
arguments.out.mkdir(parents=True, exist_ok=True)
model.save(arguments.out / "model.zip")

result = onze_agents.evaluate(arguments.out / "model.zip", "random")
low, high = result.interval
print(f"Won {result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.games:,} against random")
