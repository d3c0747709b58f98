import runpy
import sys
from pathlib import Path

import pytest

import onze_agents

EXAMPLE = Path(__file__).parents[2] / "examples" / "psro.py"


@pytest.mark.slow
def test_the_population_learns_and_its_payoff_games_are_counted(tmp_path, monkeypatch):
    pytest.importorskip("open_spiel")
    pytest.importorskip("torch")
    words = ["--iterations", "2", "--checkpoints", "1", "--updates", "30", "--games", "500"]
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), "--out", str(tmp_path), *words])
    runpy.run_path(str(EXAMPLE), run_name="__main__")

    findings = onze_agents.compare(tmp_path, "random", exact=True, reference=True)
    [point] = findings.curves[0].points
    assert findings.results[0].win_rate > 0.65
    assert point.exploitability < 0.6 * onze_agents.exploitability("random", variant="small").value
    # Each update plays the four moves that a round can have, and a payoff game has one to four.
    for_payoffs = point.decisions - 2 * 30 * 2048 * 4
    assert 9 * 500 < for_payoffs < 4 * 9 * 500
