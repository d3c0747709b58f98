"""Training steps a second of processor time on one core: Onze's trainer beside MaskablePPO."""

import argparse
import tempfile
import time

from timing import pin_to_one_core, report_rates

pin_to_one_core()

import gymnasium  # noqa: E402
from sb3_contrib import MaskablePPO  # noqa: E402

import onze_agents  # noqa: E402
from onze_agents.training.settings import AlgorithmName  # noqa: E402

STOCK_ROLLOUTS = 5


def rate_of_run(algorithm: AlgorithmName, steps: int) -> float:
    """Of a whole run, since `onze-ppo` tries fewer actions as it grows sure."""
    with tempfile.TemporaryDirectory() as out:
        run = onze_agents.train(out, algorithm=algorithm, steps=steps, eval_games=0, device="cpu")
        last = run.progress[-1]
    assert last["cpu_seconds"] is not None
    return last["steps"] / last["cpu_seconds"]


def rate_with_sb3_defaults() -> float:
    model = MaskablePPO("MlpPolicy", gymnasium.make("onze:Onze-v0"), device="cpu")
    model.learn(model.n_steps)  # compiles
    steps, start = STOCK_ROLLOUTS * model.n_steps, time.process_time()
    model.learn(steps, reset_num_timesteps=False)
    return steps / (time.process_time() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000, help="the length of each run")
    steps = parser.parse_args().steps
    ours = {"onze-ppo": rate_of_run("onze-ppo", steps)}
    peers = {
        "maskable-ppo": rate_of_run("maskable-ppo", steps),
        "MaskablePPO with SB3's defaults": rate_with_sb3_defaults(),
    }
    report_rates(ours | peers, peers)


if __name__ == "__main__":
    main()
