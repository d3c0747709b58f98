"""OpenSpiel's own NFSP on a two-player round, kept as a run folder for the reference curves."""

import argparse
import time

import numpy as np
import torch
from open_spiel.python import rl_environment
from open_spiel.python.pytorch import nfsp
from torch import Tensor, nn
from tqdm import tqdm

import onze
import onze.openspiel
import onze_agents


class AveragePolicies(nn.Module):
    """Each seat's average policy. Seat 0 starts a round, so the first player tells the seat."""

    def __init__(self, agents: list[nfsp.NFSP], first_player_entry: int) -> None:
        super().__init__()
        self.first, self.second = (agent._avg_network for agent in agents)
        self.first_player_entry = first_player_entry

    def forward(self, observations: Tensor, masks: Tensor) -> Tensor:
        is_first = observations[:, self.first_player_entry, None] > 0
        logits = torch.where(is_first, self.first(observations), self.second(observations))
        return logits.masked_fill(~masks, -torch.inf).softmax(dim=1)


def new_agents(env: rl_environment.Environment, arguments: argparse.Namespace) -> list[nfsp.NFSP]:
    return [
        nfsp.NFSP(
            player_id=seat,
            state_representation_size=env.observation_spec()["info_state"][0],
            num_actions=onze.NUM_ACTIONS,
            hidden_layers_sizes=[64],
            reservoir_buffer_capacity=arguments.reservoir,
            replay_buffer_capacity=20_000,
            anticipatory_param=arguments.anticipatory,
            optimizer_str="adam",
            rl_learning_rate=arguments.learning_rate,
            sl_learning_rate=arguments.learning_rate,
            batch_size=128,
            learn_every=arguments.learn_every,
            min_buffer_size_to_learn=500,
            update_target_network_every=500,
            epsilon_start=0.1,
            epsilon_end=0.01,
            epsilon_decay_duration=arguments.decisions // 2,
            seed=10 * arguments.seed + 5 * seat,  # an agent uses the next few seeds too
        )
        for seat in range(env.num_players)
    ]


def play_episode(env: rl_environment.Environment, agents: list[nfsp.NFSP]) -> int:
    """Let the agents learn from one episode, and return its number of decisions."""
    time_step, decisions = env.reset(), 0
    while not time_step.last():
        time_step = env.step([agents[time_step.current_player()].step(time_step).action])
        decisions += 1
    for agent in agents:
        agent.step(time_step)
    return decisions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variant", choices=["tiny", "small", "round"], default="small")
    parser.add_argument("--out", default="runs/nfsp", help="the run's folder")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--decisions", type=int, default=1_000_000)
    parser.add_argument("--checkpoints", type=int, default=10)
    parser.add_argument("--learning-rate", type=float, default=3e-3)
    parser.add_argument("--anticipatory", type=float, default=0.6)
    parser.add_argument("--learn-every", type=int, default=32)
    parser.add_argument("--reservoir", type=int, default=100_000)
    arguments = parser.parse_args()

    settings = {name: value for name, value in vars(arguments).items() if name != "out"}
    game: onze.GameOptions = {"variant": settings.pop("variant")}
    run = onze_agents.Run.create(
        arguments.out, "nfsp", arguments.seed, "history", settings=settings, eval_games=0, **game
    )
    env = rl_environment.Environment("onze", **game)
    env.seed(arguments.seed)
    agents = new_agents(env, arguments)
    layout = onze.observation_layout("history", **game)
    network = AveragePolicies(agents, layout["first_player"].start)

    decisions, cpu_seconds = 0, 0.0
    with tqdm(total=arguments.decisions, unit="decision", unit_scale=True, mininterval=1) as bar:
        for due in np.linspace(0, arguments.decisions, arguments.checkpoints + 1)[1:]:
            start = time.process_time()
            while decisions < due:
                decisions += play_episode(env, agents)
                bar.update(decisions - bar.n)
            cpu_seconds += time.process_time() - start
            run.add(network, steps=decisions, decisions=decisions, cpu_seconds=cpu_seconds)


if __name__ == "__main__":
    main()
