"""A "match_history" observation in sentences, told from the row alone."""

import re
from random import Random

import numpy as np
import pytest

import onze
from onze.core.options import Options
from onze.core.words import card_words, counted, joined
from onze.rendering.scene import moments
from onze_agents.language.prompt import tell_observation
from scripted_games import Table, deck_of, random_course, random_options, record_of


def told(game, seat):
    return tell_observation(game.observe(seat, "match_history"), Options.parse(game.options))


def counted_from(seat, players, text):
    return re.sub(r"Player (\d)", lambda name: f"Player {(int(name[1]) - seat) % players}", text)


def facts_of(moment, seat):
    """What the table shows a seat, from the engine's own piles and flags."""
    scene, players = moment.scene(seat), len(moment.game.scores)
    facts = [f"The deck has {counted(scene.deck_size, 'card')} left."]
    for offset in range(players):
        place = scene.seats[(seat + offset) % players]
        owner, is_ = (
            (f"Player {offset}'s", f"Player {offset} is") if offset else ("Your", "You are")
        )
        facts.append(
            f"{owner} pile " + (f"holds {joined(place.pile)}." if place.pile else "is empty.")
        )
        if "out" in place.status:
            facts.append(f"{is_} out of this round.")
        if "protected" in place.status:
            facts.append(f"{is_} protected.")
    if hand := sorted(scene.seats[seat].hand):
        facts.append(f"You hold {joined([card_words(card) for card in hand])}.")
    return facts


@pytest.mark.parametrize("seed", range(30))
def test_it_is_the_seats_own_story_and_then_the_table(seed):
    options = random_options(Random(seed)) | {"target_score": 8}
    players = options["num_players"]
    seat = seed % players
    for moment in moments(record_of(options, random_course(options, Random(seed))))[-12:]:
        sentences = told(moment.game, seat)
        story = [text for kind, text in sentences if kind != "now"]
        expected = [counted_from(seat, players, text) for _, text in moment.story(seat, you=seat)]
        # A list of players follows the seats, which a row counts from its viewer.
        assert list(map(sorted, map(str.lower, story))) == list(
            map(sorted, map(str.lower, expected))
        )
        now = [text for kind, text in sentences if kind == "now" and "scores" not in text]
        assert now[:-1] == (facts_of(moment, seat) if moment.game.actor >= 0 else [])


def test_the_words():
    table = Table([1, 2], [3, 4]).turn(6).deal(7, 9, 1, 2).turn(8, plays=1, on=1).deal(10)
    assert [text for _, text in told(table.game, 0)] == [
        "Round 1: you to start.",
        "Set aside: 1 and 2.",
        "You received 3.",
        "You drew 6 (England).",
        "You played 6 (England).",
        "You went out for playing 6 (England), and laid down 3.",
        "Player 1 won round 1 as the last one left, holding 4.",
        "Round 2: Player 1 to start.",
        "Set aside: 7 (Italia) and 9 (Argentina).",
        "You received 2.",
        "Player 1 played 1 on you.",
        "You discarded 2.",
        "You drew 10 (France) in its place.",
        "The scores are 0 for you and 4 for Player 1.",
        "The deck has 5 cards left.",
        "Your pile holds 2.",
        "Player 1's pile holds 1.",
        "You hold 10 (France).",
        "You are to apply the discarded 2.",
    ]


def test_rounds_that_have_left_the_observation_are_summed_up():
    table = Table([1, 2], [3, 4], target_score=100).turn(6)
    for _ in range(9):
        table.deal(1, 2, 3, 4).turn(6)
    assert [text for _, text in told(table.game, 0)[:2]] == [
        "Earlier rounds left the scores at 4 for you and 4 for Player 1.",
        "Round 3: you to start.",
    ]


def test_different_observations_are_told_differently():
    options = {"deck": deck_of(1, 2, 3, 4, 5, 6, 7, 9), "num_players": 3, "episode": "round"}
    texts = {}
    for seed in range(120):
        game = onze.Game(**options)
        for _, choice in random_course(options, Random(seed)):
            game.apply(choice)
            if game.actor != onze.CHANCE:
                texts[game.observe(1, "match_history").tobytes()] = tuple(told(game, 1))
    assert len(set(texts.values())) == len(texts) > 200


@pytest.mark.parametrize(
    "row", [None, "text", [[1], []], np.zeros(712), np.zeros(5701), np.full(5701, np.nan)]
)
def test_what_is_no_such_observation_is_refused(row):
    with pytest.raises(onze.OnzeError, match="observation"):
        tell_observation(row, Options.parse({}))
