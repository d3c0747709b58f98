import dataclasses
import re

import pytest

from onze_agents import Exploitability, compare


@pytest.fixture(scope="module")
def findings():
    return compare("greedy", ["random", "greedy", "counter"], games=1000, styles=False)


def test_one_policy_is_said_to_beat_only_those_that_its_intervals_exclude(findings):
    assert re.sub(r" ± \d\.\d", "", findings.verdict) == (
        "In 1,000 matches against each opponent, greedy beats random (winning {:.1%}), cannot be "
        "told apart from greedy (winning {:.1%}), and loses to counter (winning {:.1%}). "
        "The distance from perfect play, or exploitability, was not measured."
    ).format(*(row.win_rate for row in findings.results))


def test_a_lead_within_luck_is_not_called_clear():
    policies = {"a": "counter", "twin": "counter", "b": "random"}
    told = compare(policies, ["random", "greedy"], games=200, styles=False).verdict
    assert told.startswith("Against greedy, the hardest opponent here, a does best")
    assert "luck could explain its lead over twin." in told


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (Exploitability(0.2, (0.2, 0.2), "exact", 0), "and so wins 60.0% of the time"),
        (Exploitability(0.2, (0.1, 0.3), "estimate", 9), "about 0.2000 (0.1000 to 0.3000)"),
        (Exploitability(0.2, (0.1019, 0.3), "lower_bound", 9), "wins at least 55.0% of the time"),
        (Exploitability(0.2, (-0.1, 0.5), "lower_bound", 9), "does not prove that it plays perf"),
    ],
)
def test_the_distance_from_perfect_play_claims_no_more_than_its_kind(findings, result, words):
    measured = dataclasses.replace(findings, exploitability={"greedy": result})
    assert words in measured.verdict
    if result.kind == "lower_bound":
        assert "0.2000" not in measured._repr_html_()
