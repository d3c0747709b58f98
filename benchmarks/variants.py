"""The size of each variant, and the processor time that scoring a policy on it takes."""

import argparse
import random
import statistics
import tempfile
import time

from timing import pin_to_one_core, report

pin_to_one_core()

import numpy as np  # noqa: E402

import onze  # noqa: E402
import onze_agents  # noqa: E402
from onze.core.options import VARIANTS, Variant  # noqa: E402

PROBES = 10_000
GAMES = 10_000
BOUND_GAMES = 2000


def histories_in_a_round(variant: Variant) -> tuple[float, float]:
    """Knuth's estimate, and its 95% margin: a random path stands for all that it passes by."""
    generator, counts = random.Random(0), []
    options = onze.Game(variant=variant).options
    options["episode"] = "round"
    start = onze.Game(**options)
    for _ in range(PROBES):
        game, width, count = start.clone(), 1, 1
        while game.actor != onze.OVER:
            if game.actor == onze.CHANCE:
                moves = [card for card, _ in game.chance_outcomes()]
            else:
                moves = game.legal_actions()
            width *= len(moves)
            count += width
            game.apply(generator.choice(moves))
        counts.append(count)
    return statistics.fmean(counts), 1.96 * statistics.stdev(counts) / PROBES**0.5


def decisions_in_an_episode(variant: Variant) -> float:
    """With `counter` in every seat."""
    policy = onze_agents.load("counter", variant=variant)
    batch = onze.GameBatch(GAMES, seed=0, observation=policy.observation, variant=variant)
    generator = np.random.default_rng(0)
    step, playing, decisions = batch.reset(), np.ones(GAMES, bool), 0
    while playing.any():
        decisions += int(playing.sum())
        step = batch.step(onze.sample_actions(policy(step.observations, step.masks), generator))
        playing &= ~step.done
    return decisions / GAMES


def seconds_to_score(variant: Variant) -> float:
    """A trained network: `ppo`, or a short run where there is none."""
    policy: onze.Policy
    if variant in ("tiny", "small"):
        with tempfile.TemporaryDirectory() as out:
            policy = onze_agents.train(out, variant=variant, steps=200_000, eval_games=0).policy
        onze_agents.exploitability(policy)  # compiles
    else:
        policy = onze_agents.load("ppo", variant=variant)
    start = time.process_time()
    samples = BOUND_GAMES if variant in ("match-3", "match-4") else None
    onze_agents.exploitability(policy, samples=samples, variant=variant)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", metavar="VARIANT", help="default: all")
    parser.add_argument("--score", action="store_true", help="time the scoring, for minutes each")
    arguments = parser.parse_args()
    for variant in arguments.variants or VARIANTS:
        histories, margin = histories_in_a_round(variant)
        report(f"{variant}: histories in a round", f"{histories:.2g} ±{margin / histories:.0%}")
        report(f"{variant}: decisions in an episode", f"{decisions_in_an_episode(variant):.1f}")
        if arguments.score:
            report(f"{variant}: processor time to score", f"{seconds_to_score(variant):.1f} s")


if __name__ == "__main__":
    main()
