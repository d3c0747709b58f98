"""Each ruling and each option of docs/rules.md, as a short game."""

import pytest

import onze
from onze.engine.sight import HIDDEN
from reference_game import action
from scripted_games import TWO_OF_EACH, Table, deck_of


def test_r1_the_deck_has_one_card_of_each_value():
    assert onze.Game().chance_outcomes() == [(card, 1 / 11) for card in range(1, 12)]


@pytest.mark.parametrize(
    ("aside", "hands", "left"), [([1, 2], [3, 4], 7), ([1], [2, 3, 4], 7), ([1], [2, 3, 4, 5], 6)]
)
def test_r2_two_cards_lie_face_up_with_two_players_and_otherwise_one(aside, hands, left):
    table = Table(aside, hands)
    assert table.scene(view=1).aside == aside
    assert table.hands == [[card] for card in hands]
    assert table.scene().deck_size == left


def test_r3_the_round_ends_after_the_turn_that_takes_the_last_card():
    table = Table([1, 3], [5, 9], deck=deck_of(1, 2, 3, 5, 9)).turn(2, on=1)
    assert table.game.scores == [0, 9]


def test_r3_a_last_card_drawn_through_a_1_finishes_the_turn_and_gives_no_other():
    table = Table([4, 7], [5, 3], deck=deck_of(1, 3, 4, 5, 7, 9)).turn(1, on=1).deal(9)
    assert (table.game.actor, table.game.scores) == (1, [0, 0])
    assert table.play(3, on=1).game.scores == [9, 0]


def test_r3_the_round_ends_at_once_with_one_player_left():
    assert Table([1, 2], [3, 4]).turn(6).game.scores == [0, 4]


def test_r4_equal_highest_cards_all_score_and_equal_totals_share_the_win():
    table = Table([1], [9, 9, 3], deck=deck_of(1, 3, 7, 9, 9), target_score=9).turn(7)
    assert (table.game.scores, table.game.winners) == ([9, 9, 0], [0, 1])
    assert table.game.returns == [0.25, 0.25, -0.5]


def test_r4_of_several_who_reach_the_target_the_highest_total_wins():
    table = Table([9, 9], [3, 1], deck=deck_of(1, 3, 7, 9, 9), target_score=9).turn(7)
    table.deal(1, 3, 9, 9).turn(7)
    assert (table.game.scores, table.game.winners) == ([12, 9], [0])


def test_r5_seat_0_starts_and_then_the_winner():
    table = Table([1, 2], [3, 4]).deal(6)
    assert table.game.actor == 0
    table.play(6).deal(1, 2, 3, 4, 5)
    assert (table.game.actor, table.hands) == (1, [[4], [3, 5]])


def test_r5_of_several_winners_the_first_counting_from_the_last_starter_starts():
    table = Table([9], [1, 9, 3], deck=deck_of(1, 3, 7, 9, 9), target_score=100).turn(7)
    table.deal(1, 3, 9, 9).turn(7)  # seat 1 started; seats 2 and 0 won
    assert table.deal(1, 9, 9, 3, 7).game.actor == 2
    assert table.play(7).deal(1, 9, 9, 3, 7).game.actor == 2  # seats 2 and 0 won again


def test_r6_only_card_1_may_target_its_own_player():
    legal = Table([9, 10], [1, 3]).deal(2).game.legal_actions()
    assert legal == [action(1, on=0), action(1, on=1), action(2, on=1)]


def test_r6_a_player_who_is_out_is_skipped_and_no_target_but_still_counted():
    table = Table([9], [2, 3, 5]).turn(11, on=1, value=3).deal(10)
    assert table.game.actor == 2
    assert table.game.legal_actions() == [action(5, on=1), action(10)]
    assert table.play(10).deal(7).game.legal_actions() == [action(2, on=2), action(7)]


@pytest.mark.parametrize(("card", "value"), [(1, None), (2, None), (3, None), (5, None), (11, 4)])
def test_r7_an_action_aimed_at_a_protected_player_is_legal_and_does_nothing(card, value):
    table = Table([6, 8], [4, 9]).turn(7).turn(card, on=1, value=value)
    assert (table.hands, table.piles) == ([[4], [9]], [[7], [card]])
    assert len(table.marked(viewer=1, block="may_hold", offset=1)) > 1


def test_r7_protection_ends_when_the_next_turn_starts():
    table = Table([6, 8], [4, 9]).turn(7)
    assert table.seats_that_are("protected") == [0]
    table.turn(10).turn(2, on=1).turn(11, on=1, value=4)
    assert table.seats_that_are("out") == [0]


def test_r8_the_target_of_a_1_draws_and_applies_its_discard_out_of_turn():
    table = Table([8], [4, 9, 3]).turn(1, on=2).deal(10)
    assert table.game.actor == 2
    assert table.game.legal_actions() == [action(3, on=1), action(3, on=2)]
    table.play(3, on=1)  # one seat after the discarder
    assert (table.hands, table.piles) == ([[10], [9], [4]], [[1], [], [3]])
    assert table.deal(2).game.actor == 1


def test_r8_a_discarded_6_puts_its_holder_out_before_drawing():
    table = Table([8], [4, 6, 3]).turn(1, on=1)
    assert (table.seats_that_are("out"), table.scene().deck_size) == ([1], 6)


def test_r8_a_discarded_7_protects_without_a_decision():
    table = Table([8], [4, 3, 7]).turn(1, on=2).deal(9)
    assert (table.game.actor, table.seats_that_are("protected")) == (onze.CHANCE, [2])


def test_r8_a_1_can_set_off_another():
    table = Table([8, 9], [10, 1], deck=TWO_OF_EACH).turn(1, on=1).deal(4).play(1, on=1).deal(2)
    assert (table.hands, table.piles) == ([[2], [4]], [[1, 10], [1]])


def test_r9_with_an_empty_deck_a_1_puts_its_target_out_and_applies_nothing():
    table = Table([4, 7], [2, 11], deck=deck_of(1, 2, 4, 7, 11)).turn(1, on=1)
    assert (table.piles, table.game.scores) == ([[1], [11]], [2, 0])


def test_r10_playing_a_4_shuffles_england_in_and_everyone_sees_it():
    table = Table([1, 2], [6, 3]).turn(4)
    assert 6 in dict(table.game.chance_outcomes())
    assert "shuffled 6 (England)" in table.scene(view=1).last_move
    assert table.deal(9).hands == [[9], [3]]


def test_r10_with_an_empty_deck_england_comes_back():
    table = Table([1, 2], [6, 3], deck=deck_of(1, 2, 3, 4, 6)).turn(4)
    assert table.game.chance_outcomes() == [(6, 1.0)]
    assert table.deal(6).game.scores == [6, 0]


def test_r10_without_england_a_4_does_nothing():
    table = Table([1, 2], [9, 3]).turn(4)
    assert (table.hands, table.scene().deck_size) == ([[9], [3]], 6)


@pytest.mark.parametrize(("own", "out"), [(9, [1]), (4, []), (3, [])])
def test_r11_a_5_puts_only_a_lower_target_out(own, out):
    table = Table([1], [own, 4, 2], deck=TWO_OF_EACH).turn(5, on=1)
    assert table.seats_that_are("out") == out


def test_r11_the_two_see_each_others_card_and_nobody_else_does():
    table = Table([1], [3, 9, 2]).turn(5, on=1)
    assert table.marked(viewer=0, block="may_hold", offset=1) == [9]
    assert table.marked(viewer=1, block="may_hold", offset=2) == [3]
    assert len(table.marked(viewer=2, block="may_hold", offset=1)) > 1


@pytest.mark.parametrize(("held", "drawn"), [(8, 6), (6, 8), (11, 8), (8, 8)])
def test_r12_an_8_with_a_sum_above_13_must_be_played_and_puts_you_out(held, drawn):
    table = Table([1], [held, 2, 3], deck=TWO_OF_EACH).deal(drawn)
    assert table.game.legal_actions() == [action(8)]
    assert table.play(8).seats_that_are("out") == [0]


def test_r12_an_8_is_harmless_at_13_and_when_discarded_through_a_1():
    assert Table([1, 2], [5, 3]).turn(8).seats_that_are("out") == []
    assert Table([2, 3], [5, 8]).turn(1, on=1).deal(11).seats_that_are("out") == []


def test_r13_a_9_exchanges_with_the_earliest_such_card_in_your_pile():
    table = Table([1, 1], [6, 3], deck=TWO_OF_EACH)
    table.turn(2, on=1).turn(4).turn(9).turn(4).turn(2, on=1).turn(10).deal(9)
    assert table.game.legal_actions() == [action(6), action(9), action(9, value=2)]
    table.play(9, value=2)
    assert (table.hands[0], table.piles[0]) == ([2], [6, 9, 2, 9])
    assert table.seats_that_are("out") == []  # England was not discarded


def test_r14_an_11_may_name_any_value_of_the_full_deck_even_a_useless_one():
    table = Table([1, 2], [7, 3], deck=deck_of(1, 2, 3, 7, 9, 11)).deal(11)
    guesses = [action(11, on=1, value=value) for value in (1, 2, 3, 7, 9, 11)]
    assert table.game.legal_actions() == [action(7), *guesses]


@pytest.mark.parametrize(("named", "out"), [(3, [1]), (4, [])])
def test_r14_a_right_guess_puts_the_target_out(named, out):
    assert Table([1], [7, 3, 4]).turn(11, on=1, value=named).seats_that_are("out") == out


@pytest.mark.parametrize(("held", "drawn"), [(7, 10), (10, 7)])
def test_france_must_be_played_when_held_with_italia(held, drawn):
    assert Table([1, 2], [held, 3]).deal(drawn).game.legal_actions() == [action(10)]


@pytest.mark.parametrize(("players", "target"), [(2, 15), (3, 11), (4, 8)])
def test_option_num_players_sets_the_default_target(players, target):
    assert onze.Game(num_players=players).options["target_score"] == target


def test_option_deck_sets_the_odds():
    game = onze.Game(deck=deck_of(2, 2, 2, 5, 11))
    assert game.chance_outcomes() == [(2, 0.6), (5, 0.2), (11, 0.2)]


@pytest.mark.parametrize(("target", "actor"), [(4, onze.OVER), (5, onze.CHANCE)])
def test_option_target_score_ends_the_match_when_reached(target, actor):
    assert Table([1, 2], [3, 4], target_score=target).turn(6).game.actor == actor


def test_option_episode_round_ends_with_the_rounds_winner():
    game = Table([1, 2], [3, 4], episode="round").turn(6).game
    assert (game.actor, game.winners, game.returns) == (onze.OVER, [1], [-1, 1])


@pytest.mark.parametrize(("reward", "stake"), [("win", 0), ("points", 4 / 11)])
def test_option_reward_points_pays_after_every_round(reward, stake):
    table = Table([1], [3, 4, 2], reward=reward).turn(6).turn(5, on=1)
    assert table.game.returns == pytest.approx([-stake / 2, stake, -stake / 2])


def test_option_aside_face_down_hides_the_cards_to_the_end():
    table = Table([1, 2], [3, 4], aside_face_up=False, episode="round").turn(6)
    assert table.scene(view=0).aside == [HIDDEN, HIDDEN]
    assert {1, 2} <= set(table.marked(viewer=0, block="unseen"))


@pytest.mark.parametrize(("held", "drawn"), [(4, 6), (6, 4)])
def test_option_four_trigger_held_shuffles_before_the_choice_and_only_once(held, drawn):
    table = Table([1, 2], [held, 3], four_trigger="held").deal(drawn)
    assert "shuffled 6 (England)" in table.scene(view=1).last_move
    assert table.deal(6).game.legal_actions() == [action(4), action(6)]
    assert table.play(4).hands == [[6], [3]]


def test_option_forced_discard_inert_applies_nothing_but_a_6():
    table = Table([8], [4, 9, 7], forced_discard="inert").turn(1, on=2).deal(6)
    assert table.seats_that_are("protected") == []
    table = Table([8], [4, 9, 11], forced_discard="inert").turn(1, on=2).deal(6)
    assert table.game.actor == onze.CHANCE
    table = Table([8], [4, 9, 6], forced_discard="inert").turn(1, on=2)
    assert table.seats_that_are("out") == [2]


def test_option_empty_deck_cancelled_spares_even_england():
    table = Table([4, 7], [2, 6], deck=deck_of(1, 2, 4, 6, 7), empty_deck="cancelled")
    assert table.turn(1, on=1).game.scores == [0, 6]
