"""The table in words and in pictures. That no view leaks is in test_game_properties.py."""

import copy
import os
import subprocess
import sys
from random import Random

import numpy as np
import pytest

import onze
from onze.core.words import move_words, player_names
from onze.engine.actions import WAIT
from onze.records.record_files import read_record
from onze.rendering import Renderer
from onze.rendering.picture import table_picture
from onze.rendering.scene import moments
from scripted_games import DATA, Table, random_course, random_options, record_of

RECORD, _ = read_record(DATA / "record_v1.json")


def test_the_text_shows_the_whole_table_from_one_seat():
    assert Renderer("ansi").render(RECORD, "mover").splitlines() == [
        "Round 1, playing to 11, as seen by Player 0",
        "Deck: 3 cards   Aside: 8",
        "           Score   Hand   Pile",
        "Player 0   0       9 11   2      to move",
        "Player 1   0       ?      7      protected",
        "Player 2   0       ?      5",
        "Player 0 played 2 on Player 2. Player 0 saw that Player 2 held 10 (France).",
        "Player 1 played 7 (Italia). Player 2 played 5 on Player 1. Nothing happened:",
        "Player 1 had protection. Player 0 drew 11.",
    ]


def test_all_cards_shown_includes_hands_and_deck():
    scene = moments(RECORD)[-1].scene("all")
    assert ([seat.hand for seat in scene.seats], scene.deck) == ([[9, 11], [4], [10]], [1, 3, 6])


@pytest.mark.parametrize(
    ("move", "words"),
    [
        ((1, 1), "Player 0 played 1 on Player 1. Player 1 discarded 4."),
        ((2, 1), "Player 0 played 2 on Player 1. Player 0 saw that Player 1 held 4."),
        ((3, 1), "Player 0 played 3 on Player 1. Player 0 gave 9 (Argentina) and received 4."),
        ((11, 1, 2), "Player 0 played 11 on Player 1, naming 2. The guess was wrong."),
    ],
)
def test_the_last_move_is_in_words(move, words):
    assert Table([8], [9, 4, 10]).deal(move[0]).play(*move).scene(view=0).last_move == words


@pytest.mark.parametrize(
    ("move", "words"),
    [
        ((6,), "Player 0 went out for playing 6 (England), and laid down 9 (Argentina)."),
        ((5, 1), "Player 1 went out with 4, the lower card."),
        ((11, 1, 4), "Player 1 went out with 4: the guess was right."),
        ((8,), "Player 0 went out with 9 (Argentina): the two cards summed to more than 13."),
    ],
)
def test_an_onlooker_is_told_why_a_seat_went_out(move, words):
    assert Table([7], [9, 4, 10]).deal(move[0]).play(*move).scene(view=2).last_move.endswith(words)


def test_a_round_is_won_by_the_last_one_left_or_by_the_highest_card():
    assert (
        Table([8, 9], [3, 6])
        .turn(1, on=1)
        .scene(view=0)
        .last_move.endswith(
            "Player 1 went out for discarding 6 (England). "
            "Player 0 won round 1 as the last one left, holding 3."
        )
    )
    five_cards = Table([8, 9], [3, 4], deck=[0, 0, 1, 1, 0, 0, 1, 1, 1, 0, 0])
    assert five_cards.turn(7).scene(view=0).last_move.endswith("with the highest card, 4.")


def test_a_card_that_was_seen_stays_known_to_that_seat_until_it_may_have_gone():
    def known(table, view):
        return [seat.known for seat in table.scene(view=view).seats]

    table = Table([8], [9, 4, 10]).turn(2, on=1).deal(7)
    assert [known(table, view) for view in (0, 2)] == [[None, 4, None], [None] * 3]
    assert known(table.play(7).turn(5, on=2).deal(11), 0) == [None, 4, None]
    assert known(table.play(11, 2, 1).turn(1, plays=4), 0) == [None] * 3


def test_how_a_round_ended_is_still_told_once_the_next_is_dealt():
    record = {"cards": [1, 2, 3, 4, 6, 1, 2, 3, 4, 5], "actions": [14]}
    assert moments(record)[-1].scene(0).last_move.endswith("as the last one left, holding 4.")


def text_under_the_table(table, seat):
    return " ".join(table.game.table(seat).splitlines()[3 + len(table.game.scores) :])


def test_the_text_tells_a_seat_what_its_own_2_showed_and_nobody_else():
    table = Table([8], [9, 4, 10]).turn(2, on=1).turn(7).turn(3, on=1).deal(1)
    assert text_under_the_table(table, 0).startswith(
        "Player 0 played 2 on Player 1. Player 0 saw that Player 1 held 4. Player 1 played 7"
    )
    assert text_under_the_table(table, 2).startswith("Player 2 played 3 on Player 0.")
    assert "saw" not in text_under_the_table(table, 1) + text_under_the_table(table, 2)


def test_the_text_tells_of_whole_rounds_in_which_a_seat_never_moved():
    table = Table([1, 2], [3, 4]).turn(7).turn(6)
    table.deal(1, 2, 3, 4).turn(6).deal(1, 2, 3, 4, 5)
    assert text_under_the_table(table, 1) == (
        "Player 1 played 6 (England). Player 1 went out for playing 6 (England), and laid down 4. "
        "Player 0 won round 1 as the last one left, holding 3. "
        "Round 2: Player 0 to start. Set aside: 1 and 2. Player 1 received 4. "
        "Player 0 played 6 (England). Player 0 went out for playing 6 (England), and laid down 3. "
        "Player 1 won round 2 as the last one left, holding 4. "
        "Round 3: Player 1 to start. Set aside: 1 and 2. Player 1 received 3. Player 1 drew 5."
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_texts_at_a_seats_decisions_leave_nothing_of_its_story_out(seed):
    options = random_options(Random(seed)) | {"episode": "match", "target_score": 15}
    record = record_of(options, random_course(options, Random(seed)))
    turns = [moment for moment in moments(record) if moment.game.actor in (1, onze.OVER)]
    whole_story = " ".join(sentence.text for sentence in turns[-1].story(1))
    assert " ".join(moment.news(1) for moment in turns) == whole_story


def test_a_game_that_begins_within_a_match_gives_its_round_no_number():
    start = {"scores": [3, 9], "first_player": 0}
    text = onze.Game.from_record({"cards": [1, 3, 9, 4, 5], "start": start}).table()
    assert text.startswith("A later round, playing to 15")
    assert "round 1" not in text.lower()


def test_a_forfeit_is_told_and_shows_no_hand():
    scene = moments(RECORD | {"forfeit": 0})[-1].scene(1)
    assert scene.last_move == "Player 0 forfeited with an illegal action."
    assert scene.seats[0].hand == moments(RECORD)[-1].scene(1).seats[0].hand


def test_every_move_has_words_of_its_own():
    assert len({move_words(action, 2, player_names(4)) for action in range(WAIT)}) == WAIT


@pytest.mark.parametrize("seed", range(20))
def test_a_seats_story_only_ever_grows(seed):
    options = random_options(Random(seed)) | {"target_score": 8}
    record, told = record_of(options, random_course(options, Random(seed))), []
    for moment in moments(record):
        story = moment.story(1)
        assert story[: len(told)] == told
        told = story
    assert [kind for kind, _ in told].count("move") == len(record["actions"])


@pytest.mark.parametrize("players", [2, 3, 4])
def test_frames_keep_one_size_that_video_codecs_take(players):
    options = {"num_players": players}
    course, renderer = random_course(options, Random(0)), Renderer("rgb_array")
    frames = [renderer.render(record_of(options, course[:end]), 0) for end in (0, 9, None)]
    assert {(frame.shape, frame.dtype.name) for frame in frames} == {(frames[0].shape, "uint8")}
    assert np.array(frames[0].shape).tolist() == [240 + 112 * players, 896, 3]
    assert len({frame.tobytes() for frame in frames}) == 3


def test_every_card_of_the_longest_pile_can_be_read():
    scene = moments(RECORD)[-1].scene("all")

    def drawn(pile):
        return table_picture(scene._replace(seats=[scene.seats[0]._replace(pile=pile)]))

    plain = drawn([1] * 19)
    for place in (0, 9, 17, 18):
        assert not np.array_equal(drawn([1] * place + [2] + [1] * (18 - place)), plain)
    assert np.array_equal(plain[:, -24:], drawn([])[:, -24:])


def test_the_window_shows_the_picture_and_its_renderer_can_be_copied():
    import pygame

    renderer = Renderer("human")
    assert renderer.render(RECORD, 0) is None
    shown = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    assert np.array_equal(shown, Renderer("rgb_array").render(RECORD, 0))
    assert copy.deepcopy(renderer).mode == "human"
    renderer.close()
    assert not pygame.display.get_init()


@pytest.mark.slow
def test_pygame_is_imported_only_to_draw_and_needs_no_display():
    script = """if True:
        import sys
        from onze.rendering import Renderer
        Renderer("ansi").render({"cards": []}, "all")
        assert "pygame" not in sys.modules
        print(Renderer("rgb_array").render({"cards": []}, "all").shape)
    """
    bare = {k: v for k, v in os.environ.items() if "DISPLAY" not in k and "SDL" not in k}
    output = subprocess.check_output([sys.executable, "-c", script], env=bare, text=True)
    assert output == "(464, 896, 3)\n"


@pytest.mark.parametrize("view", [3, -1, "referee", None])
def test_a_view_that_does_not_exist_is_refused(view):
    with pytest.raises(onze.OnzeError, match="view"):
        Renderer("ansi").render(RECORD, view)
