"""A seed keeps its deals, its observations and its opponents' moves from release to release."""

import json
from pathlib import Path

import pytest

from released_play import GYMNASIUM_GAMES, OPENSPIEL_GAMES, gymnasium_digest, openspiel_digest

RELEASED = json.loads((Path(__file__).parents[1] / "data/adapter_play.json").read_text("utf-8"))


@pytest.mark.parametrize("name", GYMNASIUM_GAMES)
def test_the_gymnasium_env_plays_as_released(name):
    assert gymnasium_digest(GYMNASIUM_GAMES[name]) == RELEASED[name]


@pytest.mark.parametrize("name", OPENSPIEL_GAMES)
def test_the_openspiel_game_plays_as_released(name):
    pytest.importorskip("pyspiel")
    assert openspiel_digest(name) == RELEASED[name]
