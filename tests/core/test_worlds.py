"""From a "history" back to a game, and to the seat's earlier observations."""

import numpy as np
import pytest

import onze
from bot_helpers import OPTION_SETS, random_steps
from onze import OnzeError
from onze.core import worlds
from onze.core.options import Options


@pytest.mark.parametrize("options", OPTION_SETS)
def test_any_world_gives_the_seats_features(options):
    for batch, step in random_steps(14, 8, observation="history", **options):
        found = worlds.any_worlds(step.observations, Options.parse(options))
        features, masks = found.observe("features", found.all_rows, 0 * found.all_rows)
        assert np.array_equal(features, batch.observe("features"))
        assert np.array_equal(masks, step.masks)


def test_rows_that_the_search_gives_up_on_are_listed(monkeypatch):
    monkeypatch.setattr(worlds, "_search", lambda games, rows: np.zeros(len(rows), bool))
    test_any_world_gives_the_seats_features({})


@pytest.mark.parametrize("options", OPTION_SETS[:5])
def test_the_way_back_meets_what_the_seat_saw_before(options):
    generator, game_options = np.random.default_rng(0), Options.parse(options)
    for _ in range(4):
        game, before = onze.Game(**options), {}
        while game.actor != onze.OVER and not any(game.scores):
            if game.actor == onze.CHANCE:
                game.apply(generator.choice([card for card, _ in game.chance_outcomes()]))
                continue
            found = worlds.any_worlds(game.observe(game.actor, "history")[None], game_options)
            met = [
                (replay.observe_one("features", 0, 0)[0].tolist(), actions.item())
                for replay, _, actions in worlds.earlier_moves(found, [0])
            ]
            assert met == before.setdefault(game.actor, [])
            action = int(generator.choice(game.legal_actions()))
            before[game.actor].append((game.observe(game.actor).tolist(), action))
            game.apply(action)


def test_a_row_that_no_game_gives_is_refused():
    generator, options = np.random.default_rng(0), Options.parse({"num_players": 3})
    *_, (_, step) = random_steps(4, 64, observation="history", num_players=3)
    for row in step.observations:
        row[generator.integers(len(row))] = generator.choice([np.nan, -1, 0.3, 1e9])
        with pytest.raises(OnzeError, match="no game with these options"):
            worlds.any_worlds(row[None], options)
