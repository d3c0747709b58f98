"""A named policy keeps its play in every release, so these probabilities never change."""

import json

import numpy as np
import pytest

import onze
import onze_agents
from scripted_games import DATA

PINNED = DATA / "ppo_play.json"
GAMES = {
    "match-2": {},
    "match-3": {"num_players": 3},
    "match-4": {"num_players": 4},
    "round-2": {"episode": "round"},
}


def play(options):
    """The probability of each legal action, along games in which every action comes up in turn."""
    policy, games = onze_agents.load("ppo", **options), onze.GameBatch(4, seed=0, **options)
    step, probabilities = games.reset(), []
    for turn in range(40):
        probabilities += policy(step.observations, step.masks)[step.masks].tolist()
        step = games.step([np.flatnonzero(mask)[turn % mask.sum()] for mask in step.masks])
    return probabilities


@pytest.mark.parametrize("name", GAMES)
def test_ppo_plays_as_it_did(name):
    pinned = json.loads(PINNED.read_text())[name]
    np.testing.assert_allclose(play(GAMES[name]), pinned, atol=2e-4)
