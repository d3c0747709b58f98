"""The size of each variant, and the processor time that scoring a policy on it takes."""

import argparse
import random
import statistics
import tempfile
import time

from timing import pin_to_one_core, report

pin_to_one_core()

import numpy as np  # noqa: E402
from numpy.typing import NDArray  # noqa: E402

import onze  # noqa: E402
import onze_agents  # noqa: E402
from onze.core.options import VARIANTS, Variant  # noqa: E402

PROBES = 10_000
GAMES = 10_000
BOUND_GAMES = 2000
MIXED_BELOW = 0.9  # the probability of the likeliest move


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


def decisions_by_seat(variant: Variant, policy: onze.Policy) -> NDArray[np.int64]:
    """A row for each episode, with the policy in every seat."""
    batch = onze.GameBatch(GAMES, seed=0, observation=policy.observation, variant=variant)
    generator = np.random.default_rng(0)
    step, playing = batch.reset(), np.ones(GAMES, bool)
    decisions = np.zeros((GAMES, VARIANTS[variant]["num_players"]), np.int64)
    while playing.any():
        decisions[playing, step.actors[playing]] += 1
        step = batch.step(onze.sample_actions(policy(step.observations, step.masks), generator))
        playing &= ~step.done
    return decisions


def report_solution(variant: Variant) -> None:
    """Name an empty ONZE_CACHE_DIR to time the whole of the solving."""
    start = time.process_time()
    solution = onze_agents.solve(variant=variant)
    report(f"{variant}: processor time to solve", f"{time.process_time() - start:.1f} s")
    turns = (decisions_by_seat(variant, solution) > 0).mean(axis=0)
    report(f"{variant}: each seat gets a move in", ", ".join(f"{share:.0%}" for share in turns))
    first = onze.GameBatch(GAMES, seed=0, observation="history", variant=variant).reset()
    mixes = solution(first.observations, first.masks).max(axis=1) < MIXED_BELOW
    report(f"{variant}: the first move is mixed in", f"{mixes.mean():.0%}")


def seconds_to_score(variant: Variant) -> float:
    """A trained network: `ppo`, or a short run where there is none."""
    policy: onze.Policy
    if variant in ("tiny", "small", "small-3", "small-4"):
        with tempfile.TemporaryDirectory() as out:
            policy = onze_agents.train(out, variant=variant, steps=200_000, eval_games=0).policy
        onze_agents.exploitability(policy)  # compiles
    else:
        has_no_agent = variant in ("round-3", "round-4")
        policy = onze_agents.load("ppo?transfer=true" if has_no_agent else "ppo", variant=variant)
    start = time.process_time()
    samples = BOUND_GAMES if variant in ("match-3", "match-4") else None
    onze_agents.exploitability(policy, samples=samples, state_file=False, variant=variant)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", metavar="VARIANT", help="default: all")
    parser.add_argument("--score", action="store_true", help="time the scoring, for minutes each")
    parser.add_argument("--solve", action="store_true", help="describe the solution's play")
    arguments = parser.parse_args()
    for variant in arguments.variants or VARIANTS:
        histories, margin = histories_in_a_round(variant)
        report(f"{variant}: histories in a round", f"{histories:.2g} ±{margin / histories:.0%}")
        decisions = decisions_by_seat(variant, onze_agents.load("counter", variant=variant))
        report(f"{variant}: decisions in an episode", f"{decisions.sum() / GAMES:.1f}")
        if arguments.solve:
            report_solution(variant)
        if arguments.score:
            report(f"{variant}: processor time to score", f"{seconds_to_score(variant):.1f} s")


if __name__ == "__main__":
    main()
