import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_commands_work_from_a_wheel_outside_the_checkout(tmp_path):
    site = tmp_path / "site"

    def run(*words):
        environment = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    pip = sys.executable, "-m", "pip"
    run(*pip, "wheel", "--no-deps", Path(__file__).parents[2])
    run(*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("onze-*.whl"))
    homes = run(sys.executable, "-c", "import onze, onze_agents; print(onze, onze_agents)")
    assert homes.count(str(site)) == 2
    assert all((site / package / "py.typed").exists() for package in ("onze", "onze_agents"))

    onze = site / "bin" / "onze"
    small = "--episode", "round", "--deck", "1,1,1,0,1,0,1,0,1,0,1"
    assert "counter" in run(onze, "train", "--steps", "1", "--out", "a", "--report", *small)
    assert (tmp_path / "a" / "report.html").exists()
    assert "ppo" in run(onze, "evaluate", "random", "--against", "ppo", "--games", "10")
    run(onze, "evaluate", "random", "--against", "ppo", "--games", "2", "--save-games", "games")
    run(onze, "replay", "games", "--no-grades", "--html", "games.html")
    assert "importmap" in (tmp_path / "games.html").read_text(encoding="utf-8")
    chance = run(sys.executable, "-c", "import onze_agents as a; print(a.winning_chance((0, 0)))")
    assert 0.51 < float(chance) < 0.52
