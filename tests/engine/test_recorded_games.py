"""The games in data/games.jsonl are the authority on the rules."""

import pytest

import onze
from reference_game import CHANCE, OVER, ReferenceGame
from scripted_games import recorded_games


@pytest.mark.parametrize("new_game", [onze.Game, ReferenceGame])
def test_every_recorded_game_replays_exactly(new_game):
    records = recorded_games()
    assert len(records) == 460
    for line, record in enumerate(records, start=1):
        game = new_game(**record["options"])
        cards, actions = list(record["cards"]), list(record["actions"])
        actors, legal = [], []
        while game.actor != OVER:
            if game.actor != CHANCE:
                actors.append(game.actor)
                legal.append(game.legal_actions() if new_game is onze.Game else game.choices)
            game.apply((cards if game.actor == CHANCE else actions).pop(0))
        assert (cards, actions) == ([], []), f"line {line}"
        assert (actors, legal) == (record["actors"], record["legal"]), f"line {line}"
        assert game.returns == pytest.approx(record["returns"], abs=1e-6), f"line {line}"
