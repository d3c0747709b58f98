"""Train a GRU of your own, save it as ONNX, and evaluate the file. Needs the `train` extra.

To be quick, the network learns by imitating `counter`. How it was trained does not matter to Onze.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import nn

import onze
import onze_agents

GAMES = 256
LAYOUT = onze.observation_layout("history")


class Recurrent(nn.Module):
    """Reads a round's draws in order, and then the present state of the table."""

    def __init__(self, draws: int = 7, width: int = 64) -> None:
        super().__init__()
        self.draws = draws
        self.first_draw = LAYOUT["draws"].start
        self.gru = nn.GRU(
            (LAYOUT["draws"].stop - self.first_draw) // draws, width, batch_first=True
        )
        self.head = nn.Sequential(
            nn.Linear(self.first_draw + width, width), nn.ReLU(), nn.Linear(width, onze.NUM_ACTIONS)
        )

    def forward(self, observations: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        """Return a probability for each action, and zero for the illegal ones."""
        header, draws = observations[:, : self.first_draw], observations[:, self.first_draw :]
        _, memory = self.gru(draws.unflatten(1, (self.draws, -1)))
        logits: torch.Tensor = self.head(torch.cat([header, memory[0]], dim=1))
        return logits.masked_fill(~masks, -torch.inf).softmax(dim=1)


def imitate(network: nn.Module, teacher: onze.Policy, updates: int) -> None:
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    generator = np.random.default_rng(0)
    games = onze.GameBatch(GAMES, seed=0, observation="history")
    step = games.reset()
    for _ in range(updates):
        moves = onze.sample_actions(teacher(games.observe("features"), step.masks), generator)
        probabilities = network(torch.tensor(step.observations), torch.tensor(step.masks))
        loss = -probabilities[torch.arange(GAMES), moves].log().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step = games.step(moves)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=300)
    parser.add_argument("--out", type=Path, default=Path("gru.onnx"))
    arguments = parser.parse_args()

    torch.manual_seed(0)
    network = Recurrent()
    imitate(network, onze_agents.load("counter"), arguments.updates)
    onze_agents.save(network, arguments.out, observation="history")

    result = onze_agents.evaluate(arguments.out, "random", games=2000)
    low, high = result.interval
    print(f"Won {result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.games:,} against random")


if __name__ == "__main__":
    main()
