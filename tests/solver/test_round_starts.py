"""How rounds follow each other."""

import pytest

from exploitability_helpers import deck_of
from onze.core.options import Options
from onze_agents.rounds import next_starts, round_endings, round_starts


def test_in_the_default_match_only_a_seat_that_has_scored_starts_a_later_round():
    expected = {(first, other) for first in range(1, 15) for other in range(15)} | {(0, 0)}
    assert sorted(round_starts(Options.parse({}))) == sorted(expected)


def test_a_single_round_has_one_start():
    assert list(round_starts(Options.parse({"episode": "round", "num_players": 3}))) == [(0, 0, 0)]


def test_all_winners_score_and_the_first_of_them_starts():
    options = Options.parse({"num_players": 3, "deck": deck_of(2, 2, 9, 10, 11), "target_score": 6})
    alone = {(3, 2, 3), (4, 3, 1), (5, 1, 2)}
    shared = {(3, 4, 3), (3, 2, 5), (4, 5, 1)}
    assert next_starts(options, (1, 2, 3)) == alone | shared


def test_an_ending_has_the_engines_rewards():
    options = Options.parse({"reward": "points"})
    ending = next(each for each in round_endings(options, (3, 9)) if each.hands == (0, 4))
    assert ending.rewards == pytest.approx((-4 / 11, 4 / 11))
    assert (ending.next_first, ending.next_start) == (1, (13, 3))
