"""`onze.Game`: copies, arrays and bad input."""

import copy
import pickle
import sys
from random import Random

import numpy as np
import pytest

import onze
from onze.core.game import all_rounds, game_at
from onze.core.options import Options
from reference_game import action
from scripted_games import Table, random_course, random_options


def snapshot(game):
    seats = range(len(game.scores))
    views = [
        game.observe(seat, kind).tolist() for seat in seats for kind in ("features", "history")
    ]
    return game.actor, game.legal_actions(), game.chance_outcomes(), game.returns, views


@pytest.mark.parametrize(
    "duplicate",
    [onze.Game.clone, copy.copy, copy.deepcopy, lambda game: pickle.loads(pickle.dumps(game))],
)
def test_a_copy_made_at_any_step_goes_on_as_the_original_does_and_leaves_it_alone(duplicate):
    for seed in range(5):
        options = random_options(Random(seed))
        game = onze.Game(**options)
        for _, choice in random_course(options, Random(seed)):
            before, twin = snapshot(game), duplicate(game)
            twin.apply(choice)
            assert snapshot(game) == before
            game.apply(choice)
            assert snapshot(game) == snapshot(twin)
        assert game.record() == twin.record()


def test_what_a_game_hands_out_is_the_callers_own():
    table = Table([1, 2], [3, 4])
    observation, scores = table.game.observe(0), table.game.scores
    kept = observation.copy()
    table.turn(6).game.observe(0)
    assert np.array_equal(observation, kept)
    assert (scores, table.game.scores) == ([0, 0], [0, 4])


def test_features_have_one_shape_under_every_option():
    sizes = {onze.Game(**random_options(Random(seed))).observe(0).shape for seed in range(20)}
    assert sizes == {(max(block.stop for block in onze.observation_layout().values()),)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_player": 3}, "did you mean 'num_players'"),
        ({"colour": "red"}, "unknown option 'colour'"),
        ({"num_players": 1}, "num_players must be from 2 to 4"),
        ({"num_players": 5}, "num_players must be from 2 to 4"),
        ({"num_players": 2.5}, "num_players must be an integer"),
        ({"target_score": 0}, "target_score must be from 1 to 100"),
        ({"target_score": 101}, "target_score must be from 1 to 100"),
        ({"target_score": True}, "target_score must be an integer"),
        ({"deck": [1] * 10}, "deck must be 11 counts"),
        ({"deck": "11111111111"}, "deck must be 11 counts"),
        ({"deck": [5] + [1] * 10}, "count of card 1 must be from 0 to 4"),
        ({"deck": [3] * 11}, "5 to 32 cards"),
        ({"deck": [1] * 4 + [0] * 7}, "5 to 32 cards"),
        ({"deck": [1] * 5 + [0] * 6, "num_players": 4}, "6 to 32 cards"),
        ({"episode": "game"}, "episode must be 'match' or 'round'"),
        ({"aside_face_up": "no"}, "aside_face_up must be True or False"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(onze.OnzeError, match=message):
        onze.Game(**options)


@pytest.mark.parametrize("number", [0, 62, 63, -1, 2**70])
def test_an_illegal_action_changes_nothing_and_the_message_helps(number):
    game = Table([1, 2], [7, 3]).deal(4).game
    before = snapshot(game)
    with pytest.raises(onze.IllegalActionError, match=r"\[10, 15\].*action_masks=.*MaskableEval"):
        game.apply(number)
    assert snapshot(game) == before


@pytest.mark.parametrize("choice", [10.0, "10", True, None, [10]])
def test_what_is_no_integer_is_neither_card_nor_action(choice):
    for game in (onze.Game(), Table([1, 2], [7, 3]).deal(4).game):
        with pytest.raises(onze.OnzeError, match="must be an integer"):
            game.apply(choice)


@pytest.mark.parametrize("card", [0, 11, 12, -1])
def test_a_card_that_is_not_in_the_deck_changes_nothing_even_between_rounds(card):
    deck = [1] * 10 + [0]
    for game in (onze.Game(deck=deck), Table([1, 2], [3, 4], deck=deck).turn(6).game):
        before = snapshot(game)
        with pytest.raises(onze.OnzeError, match=f"card {card} is not in the deck"):
            game.apply(card)
        assert snapshot(game) == before


def test_a_finished_game_takes_nothing_more():
    game = Table([1, 2], [3, 4], episode="round").turn(np.int32(6)).game
    assert (game.legal_actions(), game.chance_outcomes()) == ([], [])
    with pytest.raises(onze.OnzeError, match="the game is over"):
        game.apply(1)


@pytest.mark.parametrize(("seat", "kind"), [(2, "features"), (-1, "history"), (0, "state")])
def test_only_a_seat_can_observe_and_only_as_a_seat(seat, kind):
    with pytest.raises(onze.OnzeError, match=r"(seat|observation) must be"):
        onze.Game().observe(seat, kind)


def test_winners_lists_seats_and_winner_flags_has_one_for_each_seat():
    table = Table([1, 2], [3, 4], episode="round")
    assert (table.game.winners, table.game.winner_flags.tolist()) == ([], [False, False])
    table.turn(6)
    assert (table.game.winners, table.game.winner_flags.tolist()) == ([1], [False, True])


def test_a_game_made_from_one_round_has_a_record_that_leads_to_it():
    options = {"num_players": 3, "target_score": 30}
    course = random_course(options, Random(0))
    whole, versions = onze.Game(**options), set()
    for _, choice in course:
        whole.apply(choice)
        game = game_at(Options.parse(options), all_rounds(whole), len(all_rounds(whole)) - 1)
        again = onze.Game.from_record(game.record())
        assert snapshot(again) == snapshot(game) == snapshot(whole)
        assert np.array_equal(again.observe(1, "match_history"), game.observe(1, "match_history"))
        versions.add(game.record()["version"])
    assert versions == {1, 2}


def test_a_game_prints_as_the_movers_view_of_its_table():
    game = Table([1, 2], [7, 3]).deal(4).game
    assert str(game) == game.table(0) != game.table(1)
    assert "Player 0   0       7 4    -      to move\nPlayer 1   0       ?" in str(game)
    assert repr(game) == "<onze.Game: scores [0, 0], seat 0 to move>"
    assert "as everyone sees it" in str(onze.Game())


def test_a_notebook_gets_a_picture_or_without_the_render_extra_none(monkeypatch):
    game = Table([1, 2], [7, 3]).deal(4).game
    assert game._repr_png_().startswith(b"\x89PNG")
    monkeypatch.delitem(sys.modules, "onze.rendering.picture")
    monkeypatch.setitem(sys.modules, "pygame", None)
    assert game._repr_png_() is None


def test_the_action_table_has_the_numbers_of_the_rules():
    *moves, wait = onze.ACTIONS
    assert [action(move.card, move.target, move.value) for move in moves] == list(range(62))
    assert wait == (None, None, None, "wait")
    assert len({move.words for move in onze.ACTIONS}) == onze.NUM_ACTIONS == 63


def test_the_libraries_modules_are_imported_on_first_use():
    assert onze.__getattr__("onze_v0") is sys.modules["onze.onze_v0"]
    assert not hasattr(onze, "onze_v1")
