"""Policy-space response oracles (PSRO) in one file, for any number of players.

A population of networks grows by one in each iteration:

1. Games between the members fill a table of payoffs, with an axis for each seat.
2. A meta-solver turns the table into each seat's weights over the members. Here it is OpenSpiel's
   projected replicator dynamics.
3. A new member learns a best response to those weights, by policy gradient.

What is scored is the weighted population: a `Mixture` for each seat, joined by `BySeat`.
`onze_agents.Run` stores it, and this then sets it beside the reference curves:

    onze evaluate runs/psro --reference --report psro.html

It needs the `train` extra and `requirements/openspiel.txt`.
"""

import argparse
import copy
import itertools
import time
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from open_spiel.python.algorithms.projected_replicator_dynamics import projected_replicator_dynamics
from torch import Tensor, nn

import onze
import onze_agents

Array: TypeAlias = NDArray[Any]

MASKED = -1e4  # a logit whose probability is exactly 0, yet finite in products
LEAST_WEIGHT = 0.01  # members below this are dropped from a mixture, which makes it quicker


class Member(nn.Module):
    """Onze plays any module that maps observations and masks to probabilities."""

    observation = "features"

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU())
        self.actor, self.critic = nn.Linear(64, onze.NUM_ACTIONS), nn.Linear(64, 1)

    def logits(self, hidden: Tensor, masks: Tensor) -> Tensor:
        return torch.where(masks, self.actor(hidden), MASKED)

    def forward(self, observations: Tensor, masks: Tensor) -> Tensor:
        return self.logits(self.body(observations), masks).softmax(dim=1)


class Psro:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, self.variant = arguments, arguments.variant
        self.generator = np.random.default_rng(arguments.seed)
        self.batch = onze.GameBatch(2048, seed=arguments.seed, variant=self.variant)
        step = self.batch.reset()
        self.seats = step.rewards.shape[1]
        self.members = [Member(step.observations.shape[1])]
        self.payoffs: dict[tuple[int, ...], list[float]] = {}  # by the member in each seat
        self.weights = np.ones((self.seats, 1))  # by seat and member
        self.decisions = 0  # every move that the engine has played, as the benchmark counts them

    def iterate(self) -> None:
        self.members.append(self.best_response())
        table = self.payoff_table()
        weights = np.array(projected_replicator_dynamics(table, prd_iterations=2000, prd_dt=0.5))
        weights[weights < LEAST_WEIGHT] = 0
        self.weights = weights / weights.sum(axis=1, keepdims=True)

    def policy(self) -> onze.Policy:
        mixtures = []
        for own in self.weights:
            members = [self.members[number] for number in np.flatnonzero(own)]
            mixtures.append(onze_agents.Mixture(members, own[own > 0], variant=self.variant))
        return onze_agents.BySeat(mixtures)

    def payoff_table(self) -> Array:
        """Each seat's return, by the member in each seat. All seatings meet the same deals."""
        arguments, count = self.arguments, len(self.members)
        seatings = list(itertools.product(range(count), repeat=self.seats))
        for seating in seatings:
            if seating not in self.payoffs:
                seated = [self.members[number] for number in seating]
                profile = onze_agents.BySeat(seated, variant=self.variant)
                result = onze_agents.evaluate(profile, games=arguments.games, seed=arguments.seed)
                self.payoffs[seating] = [score.mean_return for score in result.by_seat]
                self.decisions += result.decisions
        by_seat = np.transpose([self.payoffs[seating] for seating in seatings])
        return by_seat.reshape(self.seats, *[count] * self.seats)

    def best_response(self) -> Member:
        """An actor-critic, which starts from the newest member and learns every seat."""
        arguments, learner = self.arguments, copy.deepcopy(self.members[-1])
        optimizer = torch.optim.Adam(learner.parameters(), arguments.learning_rate)
        for update in range(arguments.updates):
            rate = arguments.learning_rate * (1 - update / arguments.updates)
            optimizer.param_groups[0]["lr"] = rate
            observations, masks, actions, returns = self.play_episodes(learner)
            for rows in torch.randperm(len(actions)).tensor_split(4):
                hidden = learner.body(observations[rows])
                logs = learner.logits(hidden, masks[rows]).log_softmax(dim=1)
                errors = returns[rows] - learner.critic(hidden).squeeze(1)
                gain = logs.gather(1, actions[rows, None]).squeeze(1) * errors.detach()
                entropy = -(logs.exp() * logs).sum(dim=1)
                optimizer.zero_grad()
                (0.5 * errors**2 - gain - arguments.entropy * entropy).mean().backward()
                optimizer.step()
        return learner

    @torch.no_grad()
    def play_episodes(self, learner: Member) -> list[Tensor]:
        """One episode in each game: the learner's observations, masks, actions and returns."""
        games, players = np.arange(len(self.batch)), [*self.members, learner]
        draws = [self.generator.choice(len(own), len(games), p=own) for own in self.weights]
        seated, own_seats = np.transpose(draws), games % self.seats
        seated[games, own_seats] = len(self.members)

        step, playing = self.batch.reset(), np.ones(len(games), bool)
        returns, moves = np.zeros(len(games), np.float32), []
        while playing.any():
            # A game that has restarted plays at random. Its moves count all the same.
            movers, probabilities = seated[games, step.actors], step.masks.astype(np.float32)
            for number in np.unique(movers[playing]):
                rows = np.flatnonzero(playing & (movers == number))
                seen = torch.tensor(step.observations[rows]), torch.tensor(step.masks[rows])
                probabilities[rows] = players[number](*seen).numpy()
            actions = onze.sample_actions(probabilities, self.generator)
            rows = np.flatnonzero(playing & (step.actors == own_seats))
            moves.append([step.observations[rows], step.masks[rows], actions[rows], rows])
            step = self.batch.step(actions)
            self.decisions += len(games)
            returns += playing * step.rewards[games, own_seats]
            playing &= ~step.done
        *decisions, rows = map(np.concatenate, zip(*moves, strict=True))
        return [torch.tensor(column) for column in (*decisions, returns[rows])]


def main() -> None:
    parser = argparse.ArgumentParser(description="PSRO on a small round.")
    parser.add_argument("--out", default="runs/psro", help="the run's folder")
    parser.add_argument("--variant", default="small", choices=["small", "small-3", "small-4"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--iterations", type=int, default=6, help="each adds one member")
    parser.add_argument("--checkpoints", type=int, default=3)
    parser.add_argument("--updates", type=int, default=50, help="for each best response")
    parser.add_argument("--games", type=int, default=4000, help="for each entry of the table")
    parser.add_argument("--learning-rate", type=float, default=5e-3, help="falls in a line to 0")
    parser.add_argument("--entropy", type=float, default=0.12, help="keeps a response exploring")
    arguments = parser.parse_args()

    settings = {name: value for name, value in vars(arguments).items() if name != "out"}
    run = onze_agents.Run.create(
        arguments.out, "psro", arguments.seed, settings=settings, variant=arguments.variant
    )
    torch.manual_seed(arguments.seed)
    psro, cpu_seconds = Psro(arguments), 0.0
    due = np.linspace(0, arguments.iterations, arguments.checkpoints + 1).round()
    for iteration in range(1, arguments.iterations + 1):
        start = time.process_time()
        psro.iterate()
        cpu_seconds += time.process_time() - start
        if iteration in due:
            run.add(psro.policy(), iteration, decisions=psro.decisions, cpu_seconds=cpu_seconds)
        in_use = [np.flatnonzero(own).tolist() for own in psro.weights]
        print(f"{psro.decisions:>10,} decisions; the seats mix the members {in_use}", flush=True)


if __name__ == "__main__":
    main()
