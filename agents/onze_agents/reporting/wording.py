"""Figures and settings in words, the same in the printout, the notebook and the report."""

from collections.abc import Sequence

from onze.core.options import Options
from onze_agents.comparison.curves import Curve
from onze_agents.evaluation.exploitability import Exploitability
from onze_agents.evaluation.measurements import Measurements


def figure(value: float, interval: Sequence[float], form: str, scale: float = 1) -> str:
    """A value with its interval, as in "52.8 [51.8, 53.8]"."""
    middle, low, high = (f"{number * scale:{form}}" for number in (value, *interval))
    return f"{middle} [{low}, {high}]"


def percent(value: float, interval: Sequence[float]) -> str:
    return figure(value, interval, ".1f", 100)


def even_share(measured: Measurements) -> float:
    return 1 / measured.options["num_players"]


def game_in_words(measured: Measurements) -> str:
    options = dict(measured.options)
    defaults = Options.parse({"num_players": options["num_players"]}).as_dict()
    game = f"{options['num_players']}-player {options.pop('episode')}"
    unusual = [f"{name}={value}" for name, value in options.items() if value != defaults[name]]
    return ", ".join([game, *unusual, f"seed {measured.seed}"])


def cycles_in_words(measured: Measurements) -> list[str]:
    return [
        f"Cycle: {' beats '.join([*cycle, cycle[0]])}. No single ranking describes these."
        for cycle in measured.cycles
    ]


def curve_in_words(curve: Curve) -> str:
    return f"{curve.name} (reference)" if curve.is_reference else curve.name


def method_in_words(result: Exploitability) -> str:
    return f"Method: {result.method}, because {result.reason}."


def measure_in_words(measure: str, opponents: Sequence[str]) -> str:
    """One of the measures of a summary over seeds."""
    return {
        "win_rate": f"win rate % against {', '.join(opponents)}",
        "head_to_head": "win rate % against each other",
        "exploitability_exact": "exploitability, exact",
        "exploitability_estimate": "exploitability, estimated",
        "exploitability_lower_bound": "an exploiter's gain",  # its mean is no bound
    }.get(measure, measure)
