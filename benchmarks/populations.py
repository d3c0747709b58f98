"""What it costs to score populations exactly, in processor time.

python benchmarks/populations.py networks --variant small-3   # beside one network
python benchmarks/populations.py networks --variant round --members 0
python benchmarks/populations.py openspiel --cards 1 2 3 5 7 9 11
python benchmarks/populations.py histories --cards 1 2 3 5 7 9 11
"""

import argparse
import math
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from timing import report

import onze
import onze_agents
from onze.core.options import Options
from onze_agents.loading.shipped import shipped_policy
from onze_agents.policies.network import NetworkPolicy

Result = TypeVar("Result")

NOISE = 0.1  # of a layer's spread of weights


def networks(count: int, game: Options) -> list[NetworkPolicy]:
    """`ppo` with different noise on its weights: alike in size, and in how many moves they mix."""
    trained, generator = shipped_policy(transfer=True, **game.as_dict()), np.random.default_rng(0)

    def noisy() -> NetworkPolicy:
        layers = [
            (weight + generator.normal(0, NOISE * weight.std(), weight.shape), bias)
            for weight, bias in trained.layers
        ]
        return NetworkPolicy(layers, "relu", "features", game, trained.inputs)

    return [noisy() for _ in range(count)]


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def score(policy: onze.Policy) -> tuple[float, float]:
    """Its exact exploitability, and the seconds that this takes."""
    result, seconds = timed(
        lambda: onze_agents.exploitability(policy, "exact", state_file=False, max_hours=math.inf)
    )
    return result.value, seconds


def warm_up() -> None:
    members = networks(2, Options.parse({"episode": "round", "deck": [1] * 6 + [0] * 5}))
    score(onze_agents.Mixture(members))


def beside_one_network(arguments: argparse.Namespace) -> None:
    game = Options.parse({"variant": arguments.variant})
    members = networks(max(arguments.members, game.num_players), game)
    populations: dict[str, onze.Policy] = {
        "BySeat": onze_agents.BySeat(members[: game.num_players])
    }
    if arguments.members:
        populations[f"Mixture of {arguments.members}"] = onze_agents.Mixture(members)
    warm_up()
    value, alone = score(members[0])
    report(f"one network: {value:.4f}", f"{alone:.1f} s")
    for name, population in populations.items():
        value, seconds = score(population)
        report(f"{name}: {value:.4f}", f"{seconds:.1f} s")
        report("  ratio to one network", f"{seconds / alone:.2f}")


class Member:
    """A network for OpenSpiel, which is asked once about each information state."""

    def __init__(self, network: NetworkPolicy) -> None:
        self._network = network
        self._answers: dict[str, dict[int, float]] = {}

    def action_probabilities(self, state: Any, player_id: int | None = None) -> dict[int, float]:
        if (name := state.information_state_string()) not in self._answers:
            row = np.array([state.observation_tensor()], np.float32)
            answer = self._network(row, np.array([state.legal_actions_mask()], bool))[0].tolist()
            self._answers[name] = {action: answer[action] for action in state.legal_actions()}
        return self._answers[name]


def beside_openspiel(arguments: argparse.Namespace) -> None:
    import pyspiel
    from open_spiel.python.algorithms import exploitability, policy_aggregator

    import onze.openspiel  # noqa: F401

    options = round_of(arguments)
    members, seats = networks(arguments.members, options), list(range(options.num_players))
    warm_up()
    ours, our_seconds = score(onze_agents.Mixture(members))
    report(f"Onze: {ours:.7f}", f"{our_seconds:.2f} s")

    deck = "_".join(map(str, options.deck))
    game = pyspiel.load_game("onze", {"episode": "round", "players": len(seats), "deck": deck})
    game = pyspiel.convert_to_cached_tree(game)  # or it would walk a Python game many times
    policies = [[Member(network) for network in members]] * len(seats)
    weights = [[1 / len(members)] * len(members) for _ in seats]
    aggregator = policy_aggregator.PolicyAggregator(game)
    aggregate, aggregating = timed(lambda: aggregator.aggregate(seats, policies, weights))
    report("OpenSpiel's aggregator", f"{aggregating:.1f} s")
    nash_conv, scoring = timed(lambda: exploitability.nash_conv(game, aggregate))
    report(f"and its nash_conv: {nash_conv / len(seats):.7f}", f"{scoring:.1f} s")
    report("  ratio to Onze", f"{(aggregating + scoring) / our_seconds:,.0f}")


def count_histories(arguments: argparse.Namespace) -> None:
    """OpenSpiel's time follows this count. It is estimated from random games, as by Knuth."""
    options, generator, total, games = round_of(arguments), np.random.default_rng(0), 0, 2000
    for _ in range(games):
        game, ways = onze.Game(**options.as_dict()), 1
        while game.actor != onze.OVER:
            steps = game.legal_actions() or [card for card, _ in game.chance_outcomes()]
            ways *= len(steps)
            total += ways
            game.apply(steps[generator.integers(len(steps))])
    report("histories", f"about {total / games:,.0f}")


def round_of(arguments: argparse.Namespace) -> Options:
    deck = [arguments.cards.count(value) for value in range(1, 12)]
    return Options.parse({"episode": "round", "num_players": arguments.players, "deck": deck})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    measures = {
        "networks": beside_one_network,
        "openspiel": beside_openspiel,
        "histories": count_histories,
    }
    add("measure", nargs="?", choices=measures, default="networks")
    add("--variant", default="small-3", help="the game of `networks` (default: small-3)")
    add("--members", type=int, default=8, help="of the mixture; 0 leaves it out (default: 8)")
    add("--cards", type=int, nargs="+", default=[1, 2, 3, 5, 7, 9, 11], help="the others' deck")
    add("--players", type=int, default=2, help="and their number of players")
    arguments = parser.parse_args()
    measures[arguments.measure](arguments)


if __name__ == "__main__":
    main()
