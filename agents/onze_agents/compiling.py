"""`precompile`: fill the cache of machine code, by doing a very little of every kind of work."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

import onze
from onze import onze_v0
from onze.core.observations import KINDS
from onze.core.progress import progress_bar
from onze_agents.comparison import compare
from onze_agents.evaluation.exploitability import METHODS, exploitability
from onze_agents.interactive.reviews import review
from onze_agents.populations.mixture import Mixture
from onze_agents.solver import solve

_SMALL: onze.GameOptions = {
    "episode": "match",
    "deck": [1, 1, 1, 0, 1, 0, 0, 0, 1, 0, 1],
    "target_score": 3,
}


def precompile(progress: bool = True) -> None:
    """Compile the engine, the scripts, the best response and the solver, as `onze compile` does.

    Later runs on this kind of processor then start without a pause. It takes a minute or two, and
    only seconds if all is compiled already.

    Args:
        progress: Whether to show a progress bar.
    """
    parts: dict[str, Callable[[], None]] = {
        "the engine": _engine,
        "the scripts": _scripts,
        "the solver": _solver,
        "the best response": _best_response,
    }
    with progress_bar("compiling", len(parts), "part", progress, delay=0, leave=False) as bar:
        for name, work in parts.items():
            bar.set_postfix_str(name)
            work()
            bar.update()


def _engine() -> None:
    generator = np.random.default_rng(0)
    for kind in KINDS:
        batch = onze.GameBatch(2, observation=kind)
        batch.step(onze.sample_actions(batch.reset().masks, generator))
        batch.state()
        table = onze_v0.env(observation=kind)
        table.reset(seed=0)
        table.step(table.last()[0]["action_mask"].argmax())
        onze.dataset([table.record()], kind, progress=False)
        for opponent in ("random", "counter", "ppo"):
            env: Any = gymnasium.make("onze:Onze-v0", observation=kind, opponent=opponent)
            env.step(env.reset(seed=0)[1]["action_mask"].argmax())
            env.step(env.reset(seed=1)[1]["action_mask"].argmax())
        envs = gymnasium.make_vec("onze:Onze-v0", 4, observation=kind)
        envs.step(envs.reset(seed=0)[1]["action_mask"].argmax(axis=1))


def _scripts() -> None:
    policies = ["greedy", "counter", "ismcts?simulations=10", "ppo", "master"]
    findings = compare(policies, against="random", games=20, keep_games=True, progress=False)
    review(findings.records[0], method="search", progress=False)


def _solver() -> None:
    solution = solve(progress=False, **_SMALL)
    findings = compare([solution], against="perfect", games=2, keep_games=True, progress=False)
    review(findings.records[0], method="solver", progress=False)
    solve(num_players=3, deck=_SMALL["deck"], progress=False)


def _best_response() -> None:
    exploitability(Mixture(["counter", "greedy"], per_round=True, **_SMALL), progress=False)
    for method in METHODS:
        options = _SMALL.copy()
        if method == "estimate":
            options["episode"] = "round"
        samples = None if method in ("auto", "exact") else 32
        exploitability("counter", method=method, samples=samples, progress=False, **options)
