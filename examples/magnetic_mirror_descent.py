"""A new algorithm in one file, to copy: magnetic mirror descent (MMD) on `onze.GameBatch`.

One network plays every seat. Each update follows the policy gradient, and two penalties hold it
back: the KL divergence from the policy before the update, which makes it mirror descent, and the
KL divergence from a fixed policy, the magnet, which keeps self-play from circling an equilibrium.
Here the magnet is uniform over the legal actions.

`onze_agents.Run` stores and evaluates the checkpoints, so afterwards this works:

    onze evaluate runs/mmd --reference --report mmd.html
"""

import argparse
import time
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

import onze
import onze_agents

# One round with eight cards, where exact exploitability takes about a second.
OPTIONS: onze.GameOptions = {"variant": "small"}
MASKED = -1e4  # a logit whose probability is exactly 0, yet finite in products


def layers(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, outputs)
    )


class Actor(nn.Module):
    """Onze can store any module that maps observations and masks to probabilities."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.layers = layers(inputs, onze.NUM_ACTIONS)

    def logits(self, observations: Tensor, masks: Tensor) -> Tensor:
        return torch.where(masks, self.layers(observations), MASKED)

    def forward(self, observations: Tensor, masks: Tensor) -> Tensor:
        return self.logits(observations, masks).softmax(dim=1)


class Decisions(NamedTuple):
    observations: Tensor
    masks: Tensor
    actions: Tensor
    old_logs: Tensor  # the log-probability of every action, when the decision was made
    returns: Tensor  # of the seat that made the decision


@torch.no_grad()
def play_episodes(
    batch: onze.GameBatch, actor: Actor, generator: np.random.Generator
) -> tuple[Decisions, int]:
    """One whole episode in each game, and how many moves the engine played for them.

    A game that restarts in the meantime is not learned from, but the benchmark counts its moves.
    """
    step, playing = batch.reset(), np.ones(len(batch), bool)
    returns = np.zeros_like(step.rewards)  # by game and seat
    moves = []
    while playing.any():
        logs = actor.logits(torch.tensor(step.observations), torch.tensor(step.masks))
        logs = logs.log_softmax(dim=1)
        actions = onze.sample_actions(logs.softmax(dim=1).numpy(), generator)
        games = playing.nonzero()[0]
        columns = step.observations, step.masks, actions, logs.numpy(), step.actors
        moves.append([*(column[games] for column in columns), games])
        step = batch.step(actions)
        returns[games] += step.rewards[games]  # a seat can also win or lose on another's move
        playing &= ~step.done
    *decisions, seats, games = map(np.concatenate, zip(*moves, strict=True))
    played = len(moves) * len(batch)
    return Decisions(*map(torch.tensor, (*decisions, returns[games, seats]))), played


def mmd_loss(
    actor: Actor, critic: nn.Module, decisions: Decisions, magnet: float, proximity: float
) -> Tensor:
    observations, masks, actions, old_logs, returns = decisions
    logs = actor.logits(observations, masks).log_softmax(dim=1)
    probabilities = logs.softmax(dim=1)
    values = critic(observations).squeeze(1)

    ratios = (logs - old_logs).gather(1, actions[:, None]).squeeze(1).exp()
    gain = ratios * (returns - values.detach())
    from_old = (probabilities * (logs - old_logs)).sum(dim=1)
    from_magnet = (probabilities * logs).sum(dim=1) + masks.sum(dim=1).log()
    value_error = (values - returns) ** 2
    loss: Tensor = -gain + proximity * from_old + magnet * from_magnet + 0.5 * value_error
    return loss.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description="Magnetic mirror descent on eight cards.")
    parser.add_argument("--out", default="runs/mmd", help="the run's folder")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--updates", type=int, default=300)
    parser.add_argument("--checkpoints", type=int, default=4)
    parser.add_argument("--learning-rate", type=float, default=5e-3, help="falls in a line to 0")
    parser.add_argument("--magnet", type=float, default=0.08, help="the pull towards uniform play")
    parser.add_argument("--proximity", type=float, default=0.2, help="the pull to the last policy")
    arguments = parser.parse_args()

    settings = {name: value for name, value in vars(arguments).items() if name != "out"}
    run = onze_agents.Run.create(
        arguments.out, "mmd", arguments.seed, settings=settings, log_exploitability=True, **OPTIONS
    )
    torch.manual_seed(arguments.seed)
    generator = np.random.default_rng(arguments.seed)
    batch = onze.GameBatch(2048, seed=arguments.seed, **OPTIONS)
    inputs = batch.reset().observations.shape[1]
    actor, critic = Actor(inputs), layers(inputs, 1)
    optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()])

    steps, played, cpu_seconds = 0, 0, 0.0

    def add_checkpoint() -> None:
        row = run.add(actor, steps, decisions=played, cpu_seconds=cpu_seconds)
        exploitability = row["exploitability"]["value"]
        print(f"{steps:>9,} steps: exact exploitability {exploitability:.3f}", flush=True)

    add_checkpoint()
    due = np.linspace(0, arguments.updates, arguments.checkpoints + 1).round()
    for update in range(arguments.updates):
        start = time.process_time()
        optimizer.param_groups[0]["lr"] = arguments.learning_rate * (1 - update / arguments.updates)
        decisions, moves = play_episodes(batch, actor, generator)
        for rows in torch.randperm(len(decisions.actions)).tensor_split(4):
            part = Decisions(*(column[rows] for column in decisions))
            loss = mmd_loss(actor, critic, part, arguments.magnet, arguments.proximity)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        steps += len(decisions.actions)
        played += moves
        cpu_seconds += time.process_time() - start
        if update + 1 in due:
            add_checkpoint()


if __name__ == "__main__":
    main()
