"""What must hold in every game, under random options, checked against the plain reference."""

from collections import Counter
from random import Random

import numpy as np
import pytest

import onze
from onze.core.game import all_rounds, engine_state
from onze.core.observations import observation_bounds
from onze.core.options import Options
from onze.engine import kernels
from onze.rendering import Renderer
from onze.rendering.scene import moments
from reference_game import CHANCE, OVER, ReferenceGame
from scripted_games import deck_of, random_course, random_options, record_of

KINDS = ("features", "history", "match_history")
FEATURES = onze.observation_layout("features")


@pytest.fixture(params=[range(80), pytest.param(range(80, 600), marks=pytest.mark.slow)])
def seeds(request):
    return request.param


def random_positions(seeds):
    """The engine and the reference side by side, after every card and action."""
    for seed in seeds:
        random = Random(seed)
        options = random_options(random)
        game, reference = onze.Game(**options), ReferenceGame(**options)
        for _, choice in random_course(options, random):
            game.apply(choice)
            reference.apply(choice)
            yield game, reference


def test_the_engine_plays_as_the_reference_does_and_rewards_sum_to_zero(seeds):
    for game, reference in random_positions(seeds):
        assert (game.actor, game.scores) == (reference.actor, reference.scores)
        cards = [card for card, _ in game.chance_outcomes()]
        assert cards + game.legal_actions() == reference.choices
        assert game.returns == pytest.approx(reference.returns)
        assert sum(game.returns) == pytest.approx(0)
        assert game.winners == (reference.winners if game.actor == OVER else [])


def test_cards_are_conserved_and_piles_keep_their_order(seeds):
    for game, reference in random_positions(seeds):
        state, players = engine_state(game)[0], reference.players
        piles = [state["piles"][s, : state["pile_size"][s]].tolist() for s in range(players)]
        assert piles == reference.piles
        held = [*state["aside"], *state["hand"], state["drawn"], *np.concatenate(piles)]
        counts = np.bincount(np.array(held, int), minlength=12) + state["deck"]
        assert counts[1:].tolist() == reference.options["deck"]
        assert state["deck_size"] == state["deck"].sum()


def test_rounds_and_matches_keep_to_their_bounds(seeds):
    for game, reference in random_positions(seeds):
        players = reference.players
        draws = sum(reference.options["deck"]) - (2 if players == 2 else 1) - players
        assert reference.decisions <= draws <= 28
        assert max(map(len, reference.piles)) <= (
            6 if reference.options["deck"] == [1] * 11 else 19
        )
        assert engine_state(game)["round"][0] <= players * (reference.target - 1)


def test_every_observation_lies_within_its_bounds(seeds):
    for game, reference in random_positions(seeds):
        if game.actor == CHANCE and not reference.round_over:
            continue
        for kind in KINDS:
            rows = np.array([game.observe(seat, kind) for seat in range(reference.players)])
            assert rows.dtype == np.float32
            assert rows.min() >= 0
            assert (rows <= observation_bounds(kind, Options.parse(game.options))).all()


def test_deductions_are_never_wrong(seeds):
    times_shown = 0
    for game, reference in random_positions(seeds):
        for viewer in range(reference.players):
            features = game.observe(viewer)
            hands = reference.hands[viewer:] + reference.hands[:viewer]
            for hand, shares in zip(
                hands, features[FEATURES["may_hold"]].reshape(4, 11), strict=False
            ):
                assert abs(shares.sum() - bool(hand)) < 1e-5
                assert not hand or shares[hand[0] - 1] > 0
            cards = np.flatnonzero(features[FEATURES["shown_card"]]) + 1
            offsets = np.flatnonzero(features[FEATURES["shown_to"]])
            assert len(cards) == min(len(offsets), 1)
            for offset in offsets:
                assert (viewer, cards[0], (viewer + offset) % reference.players) in reference.shown
                assert cards[0] in hands[0] or viewer in reference.out
                times_shown += 1
    assert times_shown > 100


def twin_positions(seeds):
    """Pairs of (course, reference) that differ in one or two cards, or in one action."""
    for seed in seeds:
        random = Random(seed)
        options = random_options(random) | {"target_score": 8}
        whole = random_course(options, random)
        for _ in range(4):
            course = whole[: random.randint(6, len(whole))]
            original = reference_after(options, course)
            for _ in range(6):
                changed = mutated(course, random)
                twin = reference_after(options, changed)
                if twin and changed != course:
                    yield options, (course, original), (changed, twin)


def mutated(course, random):
    changed = list(course)
    one, other = random.sample(range(len(course))[-16:], 2)
    if course[one][0] == course[other][0] == CHANCE and random.random() < 0.5:
        changed[one], changed[other] = course[other], course[one]
    else:
        actor, choice = course[one]
        changed[one] = actor, random.randint(1, 11) if actor == CHANCE else choice + 1
    return changed


def reference_after(options, course):
    """None if the course is not possible."""
    reference = ReferenceGame(**options)
    for actor, choice in course:
        if actor != reference.actor or choice not in reference.choices:
            return None
        reference.apply(choice)
    return reference


def all_that_a_seat_gets(record, seat):
    moment = moments(record)[-1]
    game = moment.game
    return (
        [game.observe(seat, kind).tobytes() for kind in KINDS],
        game.legal_actions() if game.actor == seat else game.actor,
        Renderer("ansi").render(record, seat),
        moment.scene(seat),  # all that a picture is drawn from
        moment.story(seat),
    )


def differ_in_an_earlier_round(records):
    first, second = (all_rounds(onze.Game.from_record(record))[:-1] for record in records)
    return first.tobytes() != second.tobytes()


def test_cards_that_a_seat_has_not_seen_change_nothing_it_gets(seeds):
    covered = Counter()
    for options, (course, original), (changed, twin) in twin_positions(seeds):
        records = record_of(options, course), record_of(options, changed)
        for seat in range(original.players):
            if original.seen[seat] == twin.seen[seat]:
                first, second = (all_that_a_seat_gets(record, seat) for record in records)
                assert first == second, (seat, records)
                covered["to move" if original.actor == seat else "waiting"] += 1
                covered["out"] += seat in original.out
                covered["face-down aside"] += sorted(original.aside) != sorted(twin.aside)
                covered["over"] += original.actor == OVER
                covered["in an earlier round"] += differ_in_an_earlier_round(records)
    assert len(covered) == 6
    assert min(covered.values()) >= 3, covered


def test_the_key_of_the_hidden_cards_stands_for_just_those_cards():
    keys_and_cards = set()
    for game, reference in random_positions(range(20)):
        state = engine_state(game)
        hidden = *state["hand"][0].tolist(), state["drawn"].item(), *sorted(reference.aside)
        keys_and_cards.add((kernels.hidden_cards(state).item(), hidden))
    keys, cards = map(set, zip(*keys_and_cards, strict=True))
    assert len(keys) == len(cards) == len(keys_and_cards) > 200


def test_the_histories_tell_apart_any_two_games_that_a_seat_saw_differently(seeds):
    compared = 0
    for options, (course, original), (changed, twin) in twin_positions(seeds):
        if CHANCE in (original.actor, twin.actor):
            continue
        games = [onze.Game.from_record(record_of(options, each)) for each in (course, changed)]
        for seat in range(original.players):
            saw_the_same = original.seen_this_round(seat) == twin.seen_this_round(seat)
            first, second = (game.observe(seat, "history") for game in games)
            assert np.array_equal(first, second) == saw_the_same, (seat, options, course, changed)
            compared += not saw_the_same
            if all(len(all_rounds(game)) <= 8 for game in games):
                first, second = (game.observe(seat, "match_history") for game in games)
                assert np.array_equal(first, second) == (original.seen[seat] == twin.seen[seat])
    assert compared > 50


@pytest.mark.parametrize(
    "options",
    [
        {"deck": deck_of(1, 2, 3, 5, 9, 11), "aside_face_up": False},
        {"deck": deck_of(2, 2, 3, 5, 5, 7, 7), "num_players": 3},
        {"deck": deck_of(1, 4, 4, 6, 8, 9), "four_trigger": "held"},
        {"deck": deck_of(1, 1, 4, 6, 7, 10), "num_players": 3},
    ],
)
def test_on_small_decks_histories_and_what_was_seen_match_one_to_one(options):
    options, pairs = options | {"episode": "round"}, set()
    for seed in range(300):
        game, reference = onze.Game(**options), ReferenceGame(**options)
        for _, choice in random_course(options, Random(seed)):
            game.apply(choice)
            reference.apply(choice)
            for seat in range(reference.players if game.actor != CHANCE else 0):
                history = game.observe(seat, "history").tobytes()
                pairs.add(((seat, history), (seat, reference.seen_this_round(seat))))
    histories, sights = map(set, zip(*pairs, strict=True))
    assert len(histories) == len(sights) == len(pairs) > 200


def test_history_never_overwrites_what_it_held_earlier_in_the_round(seeds):
    earlier = {}
    for game, reference in random_positions(seeds):
        if not any(reference.hands):
            layout = onze.observation_layout("history", **game.options)
            kept = np.r_[layout["first_player"], layout["aside"], layout["dealt"], layout["draws"]]
            earlier.clear()
        for seat in range(reference.players):
            row = game.observe(seat, "history")[kept]
            assert (row >= earlier.get(seat, 0)).all()
            earlier[seat] = row
