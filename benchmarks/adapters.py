"""Speed of the Gymnasium env and the OpenSpiel game, on one core, beside an earlier release's."""

import argparse
from typing import Any

from timing import pin_to_one_core, rates, report, report_rates

pin_to_one_core()

import adapter_play  # noqa: E402
from release import RELEASE, add_release_flag, release_environment, released_work  # noqa: E402

OPENSPIEL_GAMES: dict[str, dict[str, Any]] = {
    "match": {},
    "small": {"episode": "round", "deck": "1_1_1_0_1_1_1_0_1_0_1"},
}


def gymnasium(release: dict[str, str], seconds: float) -> None:
    for opponent in ("random", "counter", "ppo"):
        with released_work(release, adapter_play.gymnasium_env, opponent=opponent) as earlier:
            title = f"Gymnasium env against {opponent}, learner steps"
            contenders = {title: adapter_play.gymnasium_env(opponent), RELEASE: earlier}
            report_rates(rates(contenders, seconds), [RELEASE])


def openspiel(release: dict[str, str], seconds: float) -> None:
    leduc = "OpenSpiel's Leduc"
    for name, params in OPENSPIEL_GAMES.items():
        with released_work(release, adapter_play.rl_environment, game="onze", **params) as earlier:
            contenders = {
                f"rl_environment, {name}": adapter_play.rl_environment("onze", **params),
                RELEASE: earlier,
                leduc: adapter_play.rl_environment("leduc_poker"),
            }
            measured = rates(contenders, seconds)
        report_rates(measured, [RELEASE])
        ours, _, peer = measured.values()
        report(f"  ratio to {leduc}", f"{ours / peer:.2f}")


BENCHMARKS = {run.__name__: run for run in (gymnasium, openspiel)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=BENCHMARKS, help="run one of them (default: both)")
    parser.add_argument("--seconds", type=float, default=3, help="about this long for each figure")
    add_release_flag(parser)
    arguments = parser.parse_args()
    with release_environment(arguments.release) as release:
        for name in [arguments.only] if arguments.only else BENCHMARKS:
            BENCHMARKS[name](release, arguments.seconds)
            print()


if __name__ == "__main__":
    main()
