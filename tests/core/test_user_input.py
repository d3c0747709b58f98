import argparse
import math
from collections import UserList
from pathlib import Path

import numpy as np
import pytest

import onze
from onze import OnzeError
from onze.core.user_input import (
    read_choice,
    read_file_path,
    read_integer,
    read_integers,
    read_number,
    read_path,
    read_switch,
)
from onze_agents.cli.flags import add_game_options, game_options


def read_kind(value, name):
    return read_choice(value, name, ("features", "history", "match_history"))


@pytest.mark.parametrize(
    ("read", "values", "expected"),
    [
        (read_integer, [5000, "5000", " +5_000\r\n", "5E3", "5000.0", 5e3, np.int16(5000)], 5000),
        (read_integer, ["1.5e3", np.float32(1500), np.array(1500)], 1500),
        (read_integer, ["18446744073709551615"], 2**64 - 1),
        (read_number, [0.5, ".5", "5e-1", " 0.50 ", np.float32(0.5)], 0.5),
        (read_number, [math.inf, "inf", "Infinity"], math.inf),
        (
            read_integers,
            ["64,128", "64 128", " [64, 128]\n", "(64,128,)", (64.0, "128")],
            [64, 128],
        ),
        (read_integers, ["1, 128", np.array([1, 128]), UserList([1.0, 128])], [1, 128]),
        (read_integers, ["1,0,1,0"], [1, 0, 1, 0]),
        (read_switch, [True, "TRUE", "Yes", 1, np.True_], True),
        (read_switch, [False, " false", "no", "0"], False),
        (read_kind, ["match_history", "Match-History", " match history "], "match_history"),
        (read_path, ["~/a", Path("~/a"), "~/a/"], Path("/home/ana/a")),
        (read_file_path, ["~draft.json"], Path("~draft.json")),
    ],
)
def test_every_spelling_reads_alike(read, values, expected, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ana")
    assert [repr(read(value, "x")) for value in values] == [repr(expected)] * len(values)


@pytest.mark.parametrize(
    ("read", "values", "message"),
    [
        (read_integer, ["many", "", "2.5", 2.5, "1e-9", True, None, [1]], "must be an integer"),
        (read_integer, ["nan", "inf", math.nan], "must be a finite number"),
        (read_integer, ["10.000", "-1.000", "1.000.000"], "the dot may mark thousands"),
        (read_integer, ["10,000", "0,5"], "the comma may mark"),
        (read_integer, ["1e999999999"], "too large"),
        (
            read_integer,
            [float(2**63 + 12345), np.float32(2**24 + 3)],
            "too large to keep its last digits",
        ),
        (read_number, ["fast", True, None, math.nan, -1, "-0.1"], "must be a number"),
        (read_number, ["1e999", 10**400], "too large"),
        (read_number, ["0,5"], "the comma may mark"),
        (read_integers, ["1,024", "[1,500]", "64,2,048"], "a comma may mark thousands"),
        (read_integers, ["", "1,,2", "a,b", [1.5], [[1]]], "must be an integer"),
        (read_integers, [None, 64, np.array(64)], "must be a list"),
        (read_switch, ["maybe", 2, None, ""], "must be true or false"),
        (read_kind, ["histroy"], "did you mean 'history'"),
        (read_kind, [None, 3, ""], "must be 'features' or"),
        (read_path, ["", " ", "a\0b", None, 3, b"a"], "must be a path"),
        (read_path, ["-"], "standard input or output"),
        (read_file_path, ["out/"], "names a folder"),
    ],
)
def test_a_bad_or_ambiguous_value_is_named(read, values, message):
    for value in values:
        with pytest.raises(OnzeError, match=f"the setting .*{message}"):
            read(value, "the setting")


def test_options_and_arguments_are_taken_as_a_sweep_gives_them():
    plain = {"num_players": 3, "target_score": 5, "deck": [2] * 11}
    swept = {"num_players": 3.0, "target_score": np.float64(5), "deck": UserList([2.0] * 11)}
    assert repr(onze.Game(**swept).options) == repr(onze.Game(**plain).options)
    assert onze.Game(variant="match-3", num_players=3.0).scores == [0, 0, 0]
    first, second = onze.GameBatch(2, 7, **plain), onze.GameBatch(2.0, 7.0, **swept)
    assert np.array_equal(first.reset().observations, second.reset().observations)
    first.reset([1, 2]), second.reset(UserList([1.0, 2.0]))
    assert np.array_equal(first.observe("history", 1), second.observe("history", 1.0))


def test_limits_hold_for_text_too():
    with pytest.raises(OnzeError, match="from 1 to 999, not 1000"):
        read_integer("1e3", "x", 1, 999)
    with pytest.raises(OnzeError, match="from 0 to 1, not inf"):
        read_number("inf", "x", 0, 1)


def test_the_games_flags_read_values_in_the_same_way():
    parser = argparse.ArgumentParser(exit_on_error=False)
    add_game_options(parser)
    words = ["--num-players", "3.0", "--target-score", "1e1", "--episode", "Round", "--deck", "1 2"]
    expected = {"num_players": 3, "target_score": 10, "episode": "round", "deck": [1, 2]}
    assert game_options(parser.parse_args(words)) == expected
    with pytest.raises(argparse.ArgumentError, match=r"--target-score: .*dot may mark"):
        parser.parse_args(["--target-score", "1.000"])
