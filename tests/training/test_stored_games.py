import numpy as np

from onze.engine.state import STATE
from onze_agents.storage.checkpoint import read_checkpoint
from onze_agents.training.stored_games import fill_games, games_by_name, version_1_by_name
from scripted_games import DATA


def sample_games():
    raw_bytes = read_checkpoint(DATA / "run_v1" / "resume.safetensors").tensors["games"]
    return version_1_by_name(raw_bytes)


def test_version_1_games_hold_every_card_once():
    games = np.zeros(8, STATE)
    fill_games(games, sample_games())
    for game in games:
        piles = [game["piles"][seat, : game["pile_size"][seat]] for seat in range(2)]
        in_deck = np.flatnonzero(game["deck"])
        cards = np.concatenate([*piles, in_deck, game["aside"], game["hand"], [game["drawn"]]])
        assert sorted(cards[cards > 0]) == list(range(1, 12))
        assert game["draws"][game["draw_count"] - 1]["seat"] == game["mover"]


def test_a_reordered_record_reads_the_same_games():
    reordered = np.zeros(8, [(name, STATE[name]) for name in reversed(STATE.names)])
    fill_games(reordered, sample_games())
    np.testing.assert_equal(games_by_name(reordered), sample_games())
