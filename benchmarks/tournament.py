"""A tournament of ten network checkpoints on one core, from loading to the printed tables."""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import report

from onze.core.observations import observation_size
from onze.core.options import Options
from onze.engine.actions import NUM_ACTIONS
from onze_agents import compare
from onze_agents.policies.network import NetworkPolicy
from onze_agents.storage.checkpoint import write_checkpoint


def untrained_checkpoint(path: Path, seed: int) -> str:
    """Two layers of 128 that read the whole observation."""
    options, generator = Options.parse({}), np.random.default_rng(seed)
    widths = [observation_size("features", options), 128, 128, NUM_ACTIONS]
    layers = [
        (generator.normal(0, inputs**-0.5, (outputs, inputs)), np.zeros(outputs))
        for inputs, outputs in itertools.pairwise(widths)
    ]
    write_checkpoint(path, NetworkPolicy(layers, "relu", "features", options).to_checkpoint())
    return str(path)


def seconds_taken(policies: list[str], games: int) -> float:
    start = time.perf_counter()
    str(compare(policies, tournament=True, games=games, styles=False))
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=10_000, help="for each pair")
    games = parser.parse_args().games
    with tempfile.TemporaryDirectory() as folder:
        policies = [untrained_checkpoint(Path(folder, str(seed)), seed) for seed in range(10)]
        seconds_taken(policies[:2], 2)  # compiles
        seconds = seconds_taken(policies, games)
    report(f"ten networks, {games:,} matches a pair", f"{seconds:.1f} s")


if __name__ == "__main__":
    main()
