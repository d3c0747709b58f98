"""Stock MaskablePPO from sb3-contrib, on Onze's native VecEnv."""

import argparse
from pathlib import Path

import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from stable_baselines3.common.vec_env import VecMonitor

import onze.sb3
import onze_agents

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=400_000)
parser.add_argument("--out", type=Path, default=Path("runs/sb3_example"))
arguments = parser.parse_args()

GAMES = 512
env = VecMonitor(onze.sb3.VecEnv(GAMES, opponent="random"))
# Game i gets seed + i, so this seed keeps clear of the training deals.
evaluation_env = VecMonitor(onze.sb3.VecEnv(256, opponent="random", seed=1_000_000))

model = MaskablePPO(
    "MlpPolicy",
    env,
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
# The plain EvalCallback would play without the mask.
callback = MaskableEvalCallback(
    evaluation_env,
    n_eval_episodes=1024,
    eval_freq=max(arguments.steps // GAMES // 5, 1),
    best_model_save_path=str(arguments.out),
)
model.learn(arguments.steps, callback=callback)

result = onze_agents.evaluate(arguments.out / "best_model.zip", "random")
low, high = result.interval
print(f"Won {result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.games:,} against random")
