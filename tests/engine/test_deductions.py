"""What the features tell a seat about the other hands, and about what is known of its own."""

import pytest

import onze
from scripted_games import TWO_OF_EACH, Table


def may_hold(table, viewer, seat):
    return table.marked(viewer, "may_hold", offset=(seat - viewer) % len(table.hands))


def shown(table, viewer):
    """The viewer's card if it was shown, and to the seats at which offsets."""
    seats = table.game.observe(viewer)[onze.observation_layout()["shown_to"]]
    return table.marked(viewer, "shown_card"), seats.nonzero()[0].tolist()


def test_at_first_an_opponent_may_hold_any_unseen_card_in_proportion_to_its_copies():
    features = Table([1, 1], [2, 3], deck=TWO_OF_EACH).game.observe(0)
    shares = features[onze.observation_layout()["may_hold"]].reshape(4, 11)[1]
    assert shares * 19 == pytest.approx([0, 1, *[2] * 9])


def test_a_2_shows_the_card_to_its_player_alone_and_the_target_knows_that():
    table = Table([1], [3, 9, 4]).turn(2, on=1)
    assert may_hold(table, viewer=0, seat=1) == [9]
    assert may_hold(table, viewer=2, seat=1) == [3, 5, 6, 7, 8, 9, 10, 11]
    assert shown(table, viewer=1) == ([9], [2])
    assert shown(table, viewer=0) == shown(table, viewer=2) == ([], [])


def test_a_card_known_to_be_in_one_hand_is_in_no_other():
    assert 9 not in may_hold(Table([1], [3, 9, 4]).turn(2, on=1), viewer=0, seat=2)


def test_a_seen_card_stays_known_until_its_value_is_played():
    table = Table([1, 5], [3, 9]).turn(2, on=1).turn(4)
    assert may_hold(table, viewer=0, seat=1) == [9]
    table.turn(7).turn(11, plays=9)
    assert may_hold(table, viewer=0, seat=1) == [6, 10, 11]
    assert shown(table, viewer=1) == ([], [])


def test_after_a_3_each_knows_the_card_it_gave():
    table = Table([1, 2], [4, 9]).turn(3, on=1)
    assert may_hold(table, viewer=0, seat=1) == [4]
    assert may_hold(table, viewer=1, seat=0) == [9]
    assert shown(table, viewer=0) == ([9], [1])


def test_a_known_card_is_followed_through_an_exchange_between_others():
    table = Table([1], [4, 9, 10]).turn(2, on=1).turn(3, on=1)
    assert may_hold(table, viewer=0, seat=2) == [9]


def test_a_5_that_puts_someone_out_tells_everyone_of_a_higher_card():
    table = Table([1], [10, 7, 2]).turn(5, on=1)
    assert may_hold(table, viewer=2, seat=0) == [8, 9, 10, 11]


def test_a_5_lost_to_a_known_card_tells_of_a_lower_one():
    table = Table([11], [9, 1, 4]).turn(2, on=2).turn(5, on=1)
    assert may_hold(table, viewer=0, seat=1) == [1, 3]


def test_a_card_taken_back_with_a_9_is_known_to_all():
    table = Table([1, 2], [3, 5]).turn(10).turn(4).turn(9, value=10)
    assert may_hold(table, viewer=1, seat=0) == may_hold(table, viewer=0, seat=0) == [10]


def test_a_failed_11_rules_the_value_out_for_everyone():
    table = Table([1], [2, 3, 4]).turn(11, on=1, value=9)
    assert may_hold(table, viewer=2, seat=1) == [2, 3, 5, 6, 7, 8, 10]


@pytest.mark.parametrize(
    ("played", "ruled_out"), [(4, {6}), (7, {8, 10}), (8, {6, 7, 9, 10, 11}), (10, {8})]
)
def test_a_card_played_rules_out_those_that_would_have_forced_something_else(played, ruled_out):
    table = Table([1, 2], [5, 3]).turn(played)
    assert set(may_hold(table, viewer=1, seat=0)) == set(range(4, 12)) - {played} - ruled_out


def test_a_discard_through_a_1_voids_what_was_known():
    table = Table([11], [3, 10, 5]).turn(2, on=1).turn(7, plays=10).turn(1, on=2).deal(4)
    assert may_hold(table, viewer=0, seat=1) == [4, 5, 6, 8, 9]


def test_a_shuffle_under_the_held_rule_gives_the_4_away():
    table = Table([1, 2], [4, 3], four_trigger="held").deal(6, 9).play(9)
    assert may_hold(table, viewer=1, seat=0) == [4]


def test_cards_played_in_preference_to_the_one_held_are_remembered():
    table = Table([1, 5], [11, 3]).turn(4).turn(10).turn(7)
    assert table.marked(viewer=1, block="kept_over", offset=1) == [4, 7]
    assert table.marked(viewer=1, block="last_played", offset=1) == [7]
