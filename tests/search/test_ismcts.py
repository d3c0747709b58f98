"""The search player. `test_baselines.py` checks what it shares with the scripts."""

import numpy as np
import pytest

import onze
from bot_helpers import answer, deck_of, mask_of, position, random_steps
from onze.core.game import engine_state
from onze_agents import evaluate, load
from onze_agents.search.ismcts import values_after_round


def test_it_finds_the_only_winning_move():
    # Seat 0 has seen the 10 that seat 1 still holds, and draws the last card.
    options = {"deck": deck_of(2, 3, 4, 5, 7, 9, 10), "episode": "round"}
    game = position(5, 7, 9, 10, 2, 4, 4, 10, 3, **options)
    game.apply(answer(load("ismcts", **options), game).argmax())
    assert game.winners == [0]


def test_it_overrules_counter_at_times_and_its_seed_matters():
    *_, (batch, step) = random_steps(2, 60, observation="history")
    scripted = load("counter")(batch.observe("features"), step.masks)
    first, other = (load(f"ismcts?seed={seed}")(step.observations, step.masks) for seed in (0, 1))
    assert 0.5 < (first * scripted).sum() / len(first) < 1
    assert not np.array_equal(first, other)


def test_it_keeps_to_a_narrower_mask_and_refuses_a_wider_one():
    game = position(1, 2, 11, 5, 9)
    row, mask = game.observe(0, "history")[None], mask_of(game)[None]
    mask[0, answer(load("ismcts"), game).argmax()] = False
    assert load("ismcts")(row, mask)[mask].sum() == 1
    with pytest.raises(onze.OnzeError, match="illegal in this observation"):
        load("ismcts")(row, np.ones_like(mask))


@pytest.mark.parametrize(
    "query", ["simulations=0", "simulations=2.5", "simulations=100000000", "seed=-1"]
)
def test_bad_parameters(query):
    with pytest.raises(onze.OnzeError, match=f"{query.partition('=')[0]} must be"):
        load(f"ismcts?{query}")


def test_the_value_of_a_score_is_that_of_an_even_race():
    def value(*scores):
        games = engine_state(onze.Game(num_players=len(scores), target_score=15))
        games["scores"][0, : len(scores)] = scores
        return values_after_round(games)[0]

    assert value(0, 0) == pytest.approx(0) == value(9, 9, 9)
    assert value(14, 3) == pytest.approx(-value(3, 14))
    assert 0 < value(3, 0) < value(8, 0) < value(14, 0) < 1


@pytest.mark.slow
def test_it_beats_counter_in_rounds():
    result = evaluate("ismcts?simulations=300", "counter", 1500, seed=1, episode="round")
    assert result.interval[0] > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("players", [2, 3, 4])
def test_it_beats_counter_in_matches(players):
    result = evaluate("ismcts", "counter", 1000, seed=1, num_players=players)
    assert result.interval[0] > 1 / players


@pytest.mark.slow
def test_more_simulations_win_more():
    few, many = (
        evaluate(f"ismcts?simulations={budget}", "counter", 4000, seed=1, episode="round").by_deal
        for budget in (30, 1000)
    )
    assert np.mean(many - few) > 2 * np.std(many - few) / np.sqrt(len(few))
