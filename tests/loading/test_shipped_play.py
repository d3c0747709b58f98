"""A named policy keeps its play in every release, so these probabilities never change."""

import json

import numpy as np
import pytest

import onze
import onze_agents
from scripted_games import DATA

GAMES = {
    "match-2": {},
    "match-3": {"num_players": 3},
    "match-4": {"num_players": 4},
    "round-2": {"episode": "round"},
}


def play(name, options):
    """The probability of each legal action, along games in which every action comes up in turn."""
    policy, games = onze_agents.load(name, **options), onze.GameBatch(4, seed=0, **options)
    step, probabilities = games.reset(), []
    for turn in range(40):
        probabilities += policy(step.observations, step.masks)[step.masks].tolist()
        step = games.step([np.flatnonzero(mask)[turn % mask.sum()] for mask in step.masks])
    return probabilities


@pytest.mark.parametrize(
    ("name", "game"),
    [*(("ppo", game) for game in GAMES), ("master", "match-2"), ("master", "round-2")],
)
def test_a_shipped_network_plays_as_it_did(name, game):
    pinned = json.loads((DATA / f"{name}_play.json").read_text())[game]
    np.testing.assert_allclose(play(name, GAMES[game]), pinned, atol=2e-4)
