"""The "match_history" observation. That it leaks nothing is in test_game_properties.py."""

import pickle
from random import Random

import numpy as np
import pytest

import onze
from onze.core.game_array import GameArray
from onze.core.observations import observation_bounds
from onze.core.options import Options
from onze.records.replaying import positions, record_from_seed
from scripted_games import random_course, random_options

LONG = Options.parse({"num_players": 3, "target_score": 45, "reward": "points"})


def rounds_in(row, **options):
    """The present round's history, then those of the earlier ones."""
    end = onze.observation_layout("match_history", **options)["earlier_rounds"].stop
    return row[:end].reshape(8, -1)


def random_actions(game_array, rows, generator):
    masks = game_array.observe("features", rows, game_array.actors(rows))[1]
    return onze.sample_actions(masks, generator)


def test_it_is_the_history_and_then_the_final_histories_of_the_last_seven_rounds():
    longest = 0
    for seed in range(8):
        options = random_options(Random(seed)) | {"episode": "match", "target_score": 40}
        game = onze.Game(**options)
        layout = onze.observation_layout("match_history", **options)
        highest = observation_bounds("match_history", Options.parse(options))
        seat, ended = seed % options["num_players"], []
        for _, choice in random_course(options, Random(seed)):
            if game.actor == onze.CHANCE and game.observe(0, "history")[layout["showdown"]].any():
                ended.insert(0, game.observe(seat, "history"))
            game.apply(choice)
            row, present = game.observe(seat, "match_history"), game.observe(seat, "history")
            expected = [present, *ended, *[np.zeros_like(present)] * 7][:8]
            assert np.array_equal(rounds_in(row, **options), expected)
            assert row[layout["seat"]].tolist() == np.eye(4)[seat].tolist()
            assert row[layout["rounds_played"]] * 11 == pytest.approx([len(ended)])
            assert row.dtype == np.float32
            assert ((row >= 0) & (row <= highest)).all()
        longest = max(longest, len(ended))
    assert longest > 8


def test_the_count_of_rounds_has_room_for_the_longest_match():
    assert observation_bounds("match_history", LONG)[-1] * 11 == 4 * (100 - 1)


def test_a_round_in_which_a_seat_never_moved_is_there_with_the_hand_that_won_it():
    game = onze.Game.from_record({"cards": [1, 2, 3, 4, 6, 1, 2, 3, 4, 5], "actions": [14]})
    showdown = onze.observation_layout("history")["showdown"]
    for seat, place_of_winner in [(0, 1), (1, 0)]:
        shown = rounds_in(game.observe(seat, "match_history"))[1, showdown].reshape(4, 11)
        assert np.argwhere(shown).tolist() == [[place_of_winner, 4 - 1]]


def test_a_batch_plays_as_any_other_and_forgets_a_match_when_it_restarts():
    batch = onze.GameBatch(6, observation="match_history", **LONG.as_dict())
    plain = onze.GameBatch(6, observation="history", **LONG.as_dict())
    step, other, generator, restarts = batch.reset(), plain.reset(), np.random.default_rng(0), 0
    for _ in range(200):
        actions = onze.sample_actions(step.masks, generator)
        step, other = batch.step(actions), plain.step(actions)
        size = other.observations.shape[1]
        np.testing.assert_equal(step._replace(observations=step.observations[:, :size]), other)
        assert not step.observations[step.done, size : 8 * size].any()
        restarts += step.done.sum()
    assert restarts > 6
    assert np.array_equal(batch.observe("match_history"), step.observations)
    with pytest.raises(onze.IllegalActionError):
        batch.step([62] * 6)


@pytest.mark.parametrize("one_at_a_time", [False, True])
def test_an_array_and_its_copies_give_what_a_game_gives(one_at_a_time):
    game_array, generator = GameArray(LONG, 3, ["match_history"]), np.random.default_rng(0)
    game_array.start(game_array.all_rows, np.array([7, 8, 9], np.uint64))
    row, seen, moves = np.array([1]), [], []
    while (actor := game_array.actors(row)[0]) != onze.OVER:
        seen.append(game_array.observe_one("match_history", 1, actor)[0])
        moves += random_actions(game_array, row, generator).tolist()
        if one_at_a_time:
            game_array.play_one(1, moves[-1])
        else:
            copy = pickle.loads(pickle.dumps(game_array.take(row)))
            copy.play(copy.all_rows, np.array(moves[-1:]))
            game_array.put(row, copy)
    games = positions(record_from_seed(LONG, 8, moves))
    expected = [game.observe(game.actor, "match_history") for game in games if game.actor >= 0]
    assert np.array_equal(seen, expected)
    assert game_array.games["round"][1] > 7


def test_rounds_that_were_not_kept_are_refused_and_never_made_up():
    game_array, generator = GameArray(LONG, 1, ["features", "history"]), np.random.default_rng(0)
    rows = game_array.all_rows
    assert game_array.earlier_rounds is None

    def reach_the_second_round():
        game_array.start(rows)
        game_array.observe("match_history", rows, rows)
        while game_array.games["round"][0] == 0:
            game_array.play(rows, random_actions(game_array, rows, generator))

    reach_the_second_round()
    for kinds in ([], ["match_history"]):
        game_array.serve(kinds)
        with pytest.raises(onze.OnzeError, match="have not kept"):
            game_array.observe("match_history", rows, rows)
    reach_the_second_round()
    assert rounds_in(game_array.observe("match_history", rows, rows)[0][0])[1].any()


def test_only_a_batch_of_rounds_gives_it_without_being_made_for_it():
    rounds, matches = onze.GameBatch(2, episode="round"), onze.GameBatch(2)
    rounds.reset(), matches.reset()
    assert np.array_equal(rounds.observe("match_history")[:, :712], rounds.observe("history"))
    with pytest.raises(onze.OnzeError, match="make it with observation='match_history'"):
        matches.observe("match_history")
