"""Self-play with RLlib's PPO on the AEC env: one masked module plays every seat.

With --independent, each seat learns a module of its own on a small round, and `BySeat` scores the
two together, exactly.
"""

import argparse
import os
import site
import tempfile
from pathlib import Path
from typing import Any

# Read when Ray is imported. They keep the cluster on the loopback address, and quiet.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import RLModule, RLModuleSpec
from tqdm import trange

import onze.rllib
import onze_agents

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=50_000)
parser.add_argument("--out", type=Path, default=Path("runs/rllib_example"))
parser.add_argument("--independent", action="store_true", help="train a module for each seat")
arguments = parser.parse_args()

RUNNERS, BATCH = 2, 2048
# Single rounds pay off within a few moves, and what wins rounds wins matches.
GAME: onze.GameOptions = {"variant": "small"} if arguments.independent else {"episode": "round"}
MODULE_OF = {
    agent: agent if arguments.independent else "shared" for agent in ("player_0", "player_1")
}

# Unless it finds this file at home, Ray asks the cloud providers' metadata servers where it is.
home = tempfile.TemporaryDirectory()
Path(home.name, "ray_bootstrap_config.yaml").write_text("{}")
os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=home.name)
ray.init(address="local", num_cpus=RUNNERS, include_dashboard=False)

config = (
    PPOConfig()
    # RLlib's pre-check would step without the mask.
    .environment(onze.rllib.MultiAgentEnv, env_config=dict(GAME), disable_env_checking=True)
    .env_runners(num_env_runners=RUNNERS, num_envs_per_env_runner=32)
    .multi_agent(
        policies=set(MODULE_OF.values()), policy_mapping_fn=lambda agent, *_, **__: MODULE_OF[agent]
    )
    .rl_module(rl_module_spec=RLModuleSpec(module_class=onze.rllib.MaskedModule))
    .training(
        train_batch_size_per_learner=BATCH,
        minibatch_size=512,
        num_epochs=3,
        gamma=1.0,
        lambda_=0.8,
        lr=2e-3,
        entropy_coeff=0.02,
        clip_param=0.2,
        use_kl_loss=False,
    )
    .debugging(seed=0)
)
algorithm: Any = config.build_algo()
for _ in trange(max(arguments.steps // BATCH, 1), unit="batch"):
    algorithm.train()
for name in set(MODULE_OF.values()):
    algorithm.get_module(name).save_to_path(arguments.out.resolve() / name)
algorithm.stop()
ray.shutdown()


class Trained:
    """A saved module as an `onze.Policy`."""

    observation = "features"

    def __init__(self, path: Path) -> None:
        self.module: Any = RLModule.from_checkpoint(path.resolve())

    def __call__(self, observations: Any, masks: Any) -> Any:
        seen = {"observation": torch.as_tensor(observations), "action_mask": torch.as_tensor(masks)}
        logits = self.module.forward_inference({Columns.OBS: seen})[Columns.ACTION_DIST_INPUTS]
        return logits.softmax(dim=-1).numpy()


policy: onze.Policy
if arguments.independent:
    policy = onze_agents.BySeat([Trained(arguments.out / name) for name in MODULE_OF], **GAME)
    gap = onze_agents.exploitability(policy)
    first, second = gap.by_seat
    print(f"Exploitability {gap.value:.3f}: seat 0 could gain {first:.3f}, and seat 1 {second:.3f}")
else:
    policy = Trained(arguments.out / "shared")
result = onze_agents.evaluate(policy, "random")
low, high = result.interval
print(f"Won {result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.games:,} against random")
