"""A user's type checker accepts right calls, and catches a misspelt name, option or choice."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

RIGHT = """
import numpy as np
import onze, onze.sb3, onze_agents
from onze import onze_v0

class Bot:
    observation = "features"
    def __call__(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return np.asarray(masks / masks.sum(axis=1, keepdims=True))

game = onze.Game(num_players=3, episode="round", deck=[1] * 11)
onze.write_records("games.jsonl", [game.record(), *onze.read_records("games.jsonl")])
card: int | None = onze.ACTIONS[0].card
onze_v0.env(observation="history", reward="points")
rate: float = onze_agents.evaluate(Bot(), "random", episode="round").win_rate
run = onze_agents.train(steps=1000, hidden=[64, 64], num_players=3)
onze_agents.compare([run.policy, "counter"], tournament=True).save("a.json")
onze_agents.compare({"mine": Bot()}, against=["random"])
value: float = onze_agents.exploitability(Bot(), method="exact").value
"""
WRONG = [
    'onze.Game(num_player="three")',
    'onze.Game(num_players="three")',
    'onze.Game(episode="rounds")',
    "onze.Gam()",
    'onze.GameBatch(8, observation="feature")',
    'game.observe(0, "histroy")',
    'onze_v0.env(render_mode="text")',
    "onze_v0.env(player=3)",
    'onze.sb3.VecEnv(illegal_action="ignore")',
    'onze_agents.evalute("ppo", "random")',
    'onze_agents.evaluate("ppo", "random", game=10)',
    'onze_agents.evaluate("ppo", "random").winrate',
    'onze_agents.load("ppo", reward="point")',
    "onze_agents.train(learning_rat=0.1)",
    'onze_agents.train(algorithm="dqn")',
    'onze_agents.compare(["ppo"], tournamnet=True)',
    'onze_agents.exploitability("ppo", method="exactly")',
    'onze_agents.solve(episode="game")',
]


@pytest.mark.slow
def test_mypy_finds_each_mistake_and_nothing_else(tmp_path):
    script = tmp_path / "user.py"
    script.write_text(RIGHT + "\n".join(WRONG) + "\n")
    # Run in the checkout, to share the cache of `make lint`.
    command, root = [sys.executable, "-m", "mypy", script], Path(__file__).parents[2]
    report = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout
    lines = script.read_text().splitlines()
    faulted = {lines[int(number) - 1] for number in re.findall(r"user\.py:(\d+): error", report)}
    assert faulted == set(WRONG), report
