"""A network that learns to play from the solved game, as `master` did.

1. Every pair of cards aside is solved. In a match, each is solved at a few pairs of scores, and
   scores that come up often are picked more often. The network generalises to the rest.
2. The solution plays itself, but some moves are detours, which are likelier the less they lose.
   That is where a best response would lead the network. Each position becomes a sample, with the
   solution's probabilities and what each move loses against the best one (`samples`).
3. The network minimises its cross-entropy and the expected loss of its moves (`fitting`).
"""

import functools
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import numpy as np

from onze.core.errors import OnzeError, require
from onze.core.files import check_outputs
from onze.core.options import GameOptions, Options, without_variant
from onze.core.policy import Policy
from onze.core.user_input import read_file_path, read_integer, read_integers, read_switch
from onze_agents.distillation.samples import COLUMNS, joined, make_samples, plan_shards
from onze_agents.loading.stored import checkpoint_policy
from onze_agents.policies.network import Layer, NetworkPolicy
from onze_agents.solver.match_values import match_values
from onze_agents.solver.parts import check_solvable
from onze_agents.storage import cache
from onze_agents.storage.checkpoint import write_checkpoint
from onze_agents.workers.execution import Execution

GAMES = 4_000_000
SCORES = 10
STEPS = 7000
HIDDEN = (192, 192, 192, 192)
_MOST_GAMES = 20_000_000  # whose samples take some 10 GB
_MOST_SCORES = 10_000
_MOST_STEPS = 200_000
_MOST_LAYERS, _MOST_UNITS = 16, 2048


def distil(
    out: str | os.PathLike[str],
    *,
    games: int = GAMES,
    scores: int = SCORES,
    steps: int = STEPS,
    hidden: Sequence[int] = HIDDEN,
    start: str | os.PathLike[str] | None = None,
    seed: int = 0,
    overwrite: bool = False,
    workers: int = 1,
    ray: str | None = None,
    progress: bool = True,
    **options: Unpack[GameOptions],
) -> Policy:
    """Teach a network on "features" to play as the solution of a two-player game does.

    It needs the `train` extra, and returns the network. Progress is kept in the cache, so the same
    call after a kill goes on where it stopped. On one kind of processor, the same arguments give
    the same file, whatever `workers` and `ray` are.

    Args:
        out: The checkpoint to write.
        games: The rounds that are played to find the positions to learn from.
        scores: In a match, how many pairs of scores are solved for each pair of cards aside.
        steps: The updates of the network, each from 2,048 positions.
        hidden: The sizes of the hidden layers.
        start: A file that `distil` made for a round, with the same `hidden`, to start from.
        seed: Chooses the scores, the games, the first weights and the order of the positions.
        overwrite: Whether to replace `out` if it exists.
        workers: The number of local processes that solve and play. The network learns on one core.
        ray: The address of a Ray cluster, whose cores then solve and play instead.
        progress: Whether to show progress bars.
        **options: The game's options. Here `episode` defaults to "round".

    Example:
        >>> network = distil("tiny.safetensors", variant="tiny", games=500, steps=10, hidden=[32])
        >>> network.observation
        'features'
    """
    game = Options.parse({"episode": "round"} | without_variant(options))
    check_solvable(game)
    games = read_integer(games, "games", 1, _MOST_GAMES)
    scores = read_integer(scores, "scores", 1, _MOST_SCORES)
    if game.episode == "round":
        scores = 1
    steps = read_integer(steps, "steps", 1, _MOST_STEPS)
    seed = read_integer(seed, "seed", 0)
    sizes = _read_hidden(hidden)
    execution = Execution(workers, ray, progress)
    target, overwrite = read_file_path(out, "out"), read_switch(overwrite, "overwrite")
    sources = [] if start is None else [read_file_path(start, "start")]
    check_outputs({"out": target}, sources)
    if target.exists() and not overwrite:
        raise OnzeError(f"{target} exists; use --overwrite, or overwrite=True, to replace it")
    first_layers = _read_start(sources[0], sizes) if sources else None
    settings = {
        "games": games,
        "scores": scores,
        "steps": steps,
        "hidden": sizes,
        "start": hashlib.sha256(sources[0].read_bytes()).hexdigest() if sources else None,
        "seed": seed,
    }

    require("torch", "train")
    from onze_agents.distillation.fitting import Network, fit

    shards = plan_shards(game, games, scores, seed)
    prepare = functools.partial(make_samples, match_values(game, execution), seed)
    batches = []
    with execution.progress_bar("solve and play", len(shards), "aside") as bar:
        for batch in execution.map(prepare, shards):
            batches.append(batch)
            bar.update()
    samples = joined(batches)
    batches.clear()
    if not len(samples.visits):
        raise OnzeError("there is nothing to learn: no move in these games offered a choice")

    generator = np.random.default_rng(seed)
    network = Network(game, sizes, generator)
    if first_layers:
        network.start_from(first_layers)
    entry = cache.entry_name("network", game.as_dict(), settings)
    with cache.spared(entry):
        fit(network, samples, steps, generator, entry, execution)
    policy = network.policy()
    try:
        write_checkpoint(target.resolve(), policy.to_checkpoint(distillation=settings), overwrite)
    except FileExistsError:
        raise OnzeError(
            f"{target} was written by something else meanwhile; the work is in the cache, so run "
            "this again with another file, or with --overwrite (overwrite=True)"
        ) from None
    return policy


def _read_hidden(hidden: Sequence[int]) -> list[int]:
    sizes = read_integers(hidden, "hidden")
    read_integer(len(sizes), "the number of hidden layers", 1, _MOST_LAYERS)
    return [read_integer(size, "a hidden layer's size", 2, _MOST_UNITS) for size in sizes]


def _read_start(path: Path, hidden: list[int]) -> list[Layer]:
    network = checkpoint_policy(path)
    if not (
        isinstance(network, NetworkPolicy)
        and network.options["episode"] == "round"
        and np.array_equal(network.inputs, COLUMNS)
    ):
        raise OnzeError(f"start must be a network that was distilled for a round; {path} is not")
    sizes = [len(bias) for _, bias in network.layers[:-1]]
    if sizes != hidden:
        raise OnzeError(f"{path} has the hidden layers {sizes}, but hidden is {hidden}")
    return network.layers
