"""What `move_values` says that a move is worth."""

import json
import pickle

import numpy as np
import pytest

import onze
from bot_helpers import answer, deck_of
from onze.core.game_array import GameArray
from onze.core.options import Options
from onze.core.streams import spread_seeds
from onze_agents import load
from onze_agents.interactive.advice import move_values
from reference_game import action

DECK = deck_of(2, 5, 6, 7, 10, 11)
GUESSES = {value: action(11, on=1, value=value) for value in (2, 5, 6, 7, 10, 11)}


def position(cards, actions=(), **options):
    options = {"episode": "round", "deck": DECK} | options
    return {"options": options, "cards": cards, "actions": list(actions)}


# Seat 0 holds 5 and 11, and the other seat 6 or 10. A guess hits half of the time. After a miss
# the other seat holds both, and must play the 6 and go out, or keep it and beat the 5.
FIVE_AND_ELEVEN = [2, 7, 5, 6, 11]


@pytest.mark.parametrize("method", ["solver", "search"])
def test_chances_are_those_worked_out_by_hand(method):
    values = move_values(position(FIVE_AND_ELEVEN), method=method)
    expected = {action(5, on=1): 1} | dict.fromkeys(GUESSES.values(), 0)
    expected |= {GUESSES[6]: 0.5, GUESSES[10]: 0.5}
    assert values == pytest.approx(expected, abs=1e-6 if method == "solver" else 0.04)
    assert (values.method, values.best, values.after_slip) == (method, action(5, on=1), False)
    assert bool(values.intervals) == ("estimated" in str(values)) == (method == "search")
    for move, (low, high) in values.intervals.items():
        assert low <= expected[move] <= high
        assert 0 < high - low < 0.05


@pytest.mark.parametrize("method", ["solver", "search"])
def test_the_hidden_card_plays_no_part(method):
    one, other = (position([2, 7, 5, hidden, 11], episode="match") for hidden in (6, 10))
    assert move_values(one, method=method) == move_values(other, method=method)


@pytest.mark.parametrize("method", ["solver", "search"])
def test_points_give_a_chance_unless_the_return_is_asked_for(method):
    points = position(FIVE_AND_ELEVEN, reward="points")
    assert move_values(points, method=method) == move_values(
        position(FIVE_AND_ELEVEN), method=method
    )
    returns = move_values(points, measure="return", method=method)
    assert returns[action(5, on=1)] == pytest.approx(1)
    assert returns[GUESSES[2]] == pytest.approx(-6 / 11)
    assert str(returns).startswith("Expected return")
    assert "%  " not in str(returns)


def test_a_return_counts_the_points_of_earlier_rounds():
    # Seat 0 wins round 1 with 11, and is then sure to win the match with another 11.
    cards, actions = [2, 7, 5, 6, 11] * 2, [action(5, on=1)]
    record = position(cards, actions, episode="match", reward="points", target_score=12)
    assert move_values(record, measure="return")[action(5, on=1)] == pytest.approx(2)


def test_a_position_after_a_move_that_perfect_never_makes_is_flagged():
    # Whatever the other seat holds, it would not give up the 11 to name a card that lies aside.
    deck = deck_of(2, 3, 5, 6, 7, 10, 11)
    slip = move_values(position([2, 7, 10, 5, 11, 3], [GUESSES[2]], deck=deck))
    assert slip.after_slip
    assert "slip" in str(slip)


def test_an_estimate_agrees_with_games_that_were_really_played():
    """Nobody has moved yet, so the worlds are simply the deals that give the mover these cards."""
    options = {"num_players": 3, "deck": deck_of(2, 3, 5, 7, 9, 10, 11), "target_score": 11}
    values = move_values({"options": options, "cards": [2, 5, 3, 7, 9]})
    counter, dice, move, wins = load("counter"), np.random.default_rng(0), action(5, on=2), []
    for _ in range(400):
        game = onze.Game(**options)
        for step in (2, 5, *dice.permutation([3, 7, 10, 11])[:2], 9, move):
            game.apply(step)
        while game.actor != onze.OVER:
            cards = [card for card, _ in game.chance_outcomes()]
            game.apply(dice.choice(cards) if cards else answer(counter, game).argmax())
        wins.append(0 in game.winners)
    assert values.method == "search"
    assert values[move] == pytest.approx(np.mean(wins), abs=0.07)


def test_a_game_too_large_to_solve_is_estimated():
    record = position([1, 2, 7, 3, 10], deck=[3] * 10 + [2])
    assert move_values(record).method == "search"
    with pytest.raises(onze.OnzeError, match="too large"):
        move_values(record, method="solver")


def test_values_are_a_plain_dict_of_a_record_or_a_game():
    record = position(FIVE_AND_ELEVEN)
    values = move_values(onze.Game.from_record(record))
    assert list(values) == onze.Game.from_record(record).legal_actions()
    assert json.loads(json.dumps(values))[str(values.best)] == values[values.best]
    assert str(pickle.loads(pickle.dumps(values))) == str(move_values(record))


@pytest.mark.parametrize(
    ("record", "arguments", "message"),
    [
        (position([2, 7, 6, 5, 11], [action(6)]), {}, "the game is over"),
        (position([2, 7, 5]), {}, "stops before a card"),
        (position(FIVE_AND_ELEVEN) | {"forfeit": 0}, {}, "forfeit"),
        (position(FIVE_AND_ELEVEN), {"move": 2}, "move must be from 1 to 1"),
        (position(FIVE_AND_ELEVEN), {"measure": "points"}, "measure must be"),
        (position(FIVE_AND_ELEVEN), {"method": "exact"}, "method must be"),
        ("game.json", {}, "a record must be"),
    ],
)
def test_bad_input_is_refused(record, arguments, message):
    with pytest.raises(onze.OnzeError, match=message):
        move_values(record, **arguments)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"variant": "round-3"}, "master"),
        ({"variant": "match-3"}, "master"),
        ({"num_players": 3, "target_score": 5}, "counter"),
    ],
)
def test_master_plays_the_playouts_where_it_comes_and_there_is_no_solution(options, name):
    one, other = ({"options": options, "cards": [2, 5, hidden, 7, 9]} for hidden in (3, 10))
    values = move_values(one)
    assert values == move_values(other)
    assert (values.method, values.playout_policy) == ("search", name)
    assert f"all play as {name})" in " ".join(str(values).split())


@pytest.mark.slow
def test_an_estimate_by_master_agrees_with_games_that_it_really_played():
    record = {"options": {"variant": "round-3"}, "cards": [2, 5, 3, 7, 9]}
    values, master = move_values(record), load("master", variant="round-3")
    games = GameArray(Options.parse(record["options"]), 600_000)
    games.start(games.all_rows, spread_seeds(0, 600_000))
    dealt = games.games[["aside", "hand", "drawn"]]
    is_alike = (dealt["aside"][:, 0] == 2) & (dealt["hand"][:, 0] * dealt["drawn"] == 45)
    games, dice = games.take(np.flatnonzero(is_alike)), np.random.default_rng(0)
    games.play(games.all_rows, np.full(is_alike.sum(), values.best))
    games.play_out(lambda rows: games.choose(master, rows, dice.random(len(rows))))
    wins = games.winners(games.all_rows)[:, 0]
    assert values[values.best] == pytest.approx(wins.mean(), abs=0.05)
