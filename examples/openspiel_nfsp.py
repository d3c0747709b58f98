"""OpenSpiel's own NFSP learns a round on a small deck, and Onze scores it."""

import argparse
from pathlib import Path

import torch
from open_spiel.python import rl_environment
from open_spiel.python.pytorch import nfsp
from tqdm import trange

import onze.openspiel
import onze_agents

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--episodes", type=int, default=3000)
parser.add_argument("--out", type=Path, default=Path("runs/nfsp_example"))
arguments = parser.parse_args()

env = rl_environment.Environment("onze", variant="small")
env.seed(0)


def new_agents() -> list[nfsp.NFSP]:
    return [
        nfsp.NFSP(
            player_id=seat,
            state_representation_size=env.observation_spec()["info_state"][0],
            num_actions=env.action_spec()["num_actions"],
            hidden_layers_sizes=[64],
            reservoir_buffer_capacity=20_000,
            anticipatory_param=0.5,
            optimizer_str="adam",
            rl_learning_rate=3e-3,
            sl_learning_rate=3e-3,
            learn_every=16,
            min_buffer_size_to_learn=200,
            update_target_network_every=200,
            epsilon_start=0.2,
            epsilon_end=0.05,
            epsilon_decay_duration=arguments.episodes,
            seed=seat,
        )
        for seat in range(env.num_players)
    ]


def report(label: str, agents: list[nfsp.NFSP]) -> None:
    policy = onze.openspiel.as_policy(agents, env)
    result = onze_agents.evaluate(policy, "random", games=1000)
    low, high = result.interval
    print(
        label, f"{result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.games:,} against random"
    )


agents = new_agents()
report("Untrained:", agents)
for _ in trange(arguments.episodes, unit="episode"):
    time_step = env.reset()
    while not time_step.last():
        mover = agents[time_step.current_player()]
        time_step = env.step([mover.step(time_step).action])
    for agent in agents:
        agent.step(time_step)

# NFSP's own `save` and `restore` do not fit each other in OpenSpiel 2.0, so keep the weights.
arguments.out.mkdir(parents=True, exist_ok=True)
torch.save([agent._avg_network.state_dict() for agent in agents], arguments.out / "networks.pt")
reloaded = new_agents()
for agent, weights in zip(reloaded, torch.load(arguments.out / "networks.pt"), strict=True):
    agent._avg_network.load_state_dict(weights)
report("Won", reloaded)
