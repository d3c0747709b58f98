"""Masked PPO in TorchRL, on Onze's native vector env."""

import argparse
from pathlib import Path
from typing import Any

import gymnasium
import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.data import Binary, Composite
from torchrl.envs import DTypeCastTransform, GymWrapper, default_info_dict_reader
from torchrl.modules import MLP, MaskedCategorical, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE
from tqdm import tqdm

import onze_agents

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=400_000)
parser.add_argument("--out", type=Path, default=Path("runs/torchrl_example"))
arguments = parser.parse_args()
torch.manual_seed(0)

GAMES, ROLLOUT, EPOCHS, MINIBATCH = 512, 16, 2, 1024

# TorchRL restarts finished games itself, and takes the mask from the info.
games = gymnasium.make_vec(
    "onze:Onze-v0", GAMES, opponent="random", autoreset_mode="Disabled", illegal_action="raise"
)
env = GymWrapper(games, categorical_action_encoding=True)
mask_spec = Composite(action_mask=Binary(shape=(GAMES, 63), dtype=torch.int8), shape=(GAMES,))
env.set_info_dict_reader(default_info_dict_reader(["action_mask"], mask_spec))
env = env.append_transform(DTypeCastTransform(torch.int8, torch.bool, in_keys=["action_mask"]))
env.set_seed(0)


def network(outputs: int) -> MLP:
    inputs = env.observation_spec["observation"].shape[-1]
    return MLP(inputs, outputs, num_cells=[128, 128], activation_class=torch.nn.ReLU)


def new_actor() -> ProbabilisticActor:
    # The mask is an input of the distribution, so it also applies when PPO re-scores actions.
    return ProbabilisticActor(
        TensorDictModule(network(63), in_keys=["observation"], out_keys=["logits"]),
        in_keys={"logits": "logits", "mask": "action_mask"},
        distribution_class=MaskedCategorical,
        return_log_prob=True,
    )


actor, critic = new_actor(), ValueOperator(network(1), in_keys=["observation"])
advantage = GAE(gamma=1.0, lmbda=0.8, value_network=critic)
ppo = ClipPPOLoss(actor, critic, entropy_coeff=0.02, normalize_advantage=True)
optimizer = torch.optim.Adam(ppo.parameters(), lr=2e-3)

rollouts = max(arguments.steps // (GAMES * ROLLOUT), 1)
collector = Collector(
    env,
    actor,
    frames_per_batch=GAMES * ROLLOUT,
    total_frames=rollouts * GAMES * ROLLOUT,
    auto_register_policy_transforms=True,
)
for rollout in tqdm(collector, total=rollouts, unit="rollout"):
    with torch.no_grad():
        samples = advantage(rollout).reshape(-1)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(samples)).split(MINIBATCH):
            losses = ppo(samples[rows])
            optimizer.zero_grad()
            (losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]).backward()
            torch.nn.utils.clip_grad_norm_(ppo.parameters(), 0.5)
            optimizer.step()
collector.shutdown()

arguments.out.mkdir(parents=True, exist_ok=True)
torch.save(actor.state_dict(), arguments.out / "actor.pt")


class Trained:
    """A saved actor as an `onze.Policy`."""

    observation = "features"

    def __init__(self, path: Path) -> None:
        self.actor = new_actor()
        self.actor.load_state_dict(torch.load(path, weights_only=True))

    @torch.no_grad()
    def __call__(self, observations: Any, masks: Any) -> Any:
        inputs = TensorDict(observation=observations, action_mask=masks, batch_size=len(masks))
        return self.actor.get_dist(inputs).probs.numpy()


result = onze_agents.evaluate(Trained(arguments.out / "actor.pt"), "random")
low, high = result.interval
print(f"Won {result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.games:,} against random")
