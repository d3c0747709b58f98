"""A named policy keeps its play in every release, so these probabilities never change."""

import json

import numpy as np
import pytest

import onze
import onze_agents
from onze_agents.loading import shipped
from scripted_games import DATA

GAMES = {
    "match-2": {},
    "match-3": {"num_players": 3},
    "match-4": {"num_players": 4},
    "round-2": {"episode": "round"},
    "round-3": {"variant": "round-3"},
    "round-4": {"variant": "round-4"},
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
    [
        *(("ppo", game) for game in shipped.GAMES),
        *(("master", game) for game in shipped.MASTER_GAMES),
    ],
)
def test_a_shipped_network_plays_as_it_did(name, game):
    pinned = json.loads((DATA / f"{name}_play.json").read_text())[game]
    np.testing.assert_allclose(play(name, GAMES[game]), pinned, atol=2e-4)
