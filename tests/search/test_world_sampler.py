"""`sample_worlds`, against plain enumeration of every order of the cards."""

import collections

import numpy as np
import pytest
from scipy.stats import chisquare, sem

import onze
from bot_helpers import OPTION_SETS, VARIANTS, answer, deck_of, position, random_steps
from onze.core.game import engine_state, game_at
from onze.core.options import Options
from onze.core.worlds import possible_worlds
from onze_agents import sample_worlds
from onze_agents.search.beliefs import MAX_WORLDS, likelihoods

SMALL_GAMES = [
    {"deck": deck_of(1, 2, 3, 5, 7, 9, 11)},
    {"deck": deck_of(1, 1, 4, 4, 6, 6, 9, 9)},
    {"deck": deck_of(1, 4, 4, 6, 6, 7, 10), "aside_face_up": False},
    {"deck": deck_of(1, 1, 4, 4, 6, 6, 8, 8), **VARIANTS},
    {"deck": deck_of(2, 2, 3, 3, 5, 11, 11), "num_players": 3},
    {"deck": deck_of(1, 4, 5, 6, 7, 7, 10), "num_players": 3, "four_trigger": "held"},
    {"deck": deck_of(1, 1, 3, 3, 5, 5, 8, 8), "num_players": 4, "aside_face_up": False},
]


class Quirky:
    """A policy whose every probability depends on all of the observation."""

    def __init__(self, observation):
        self.observation = observation

    def __call__(self, observations, masks):
        mood = observations.astype(float) @ np.sqrt(np.arange(observations.shape[1]))
        weights = masks * (1.2 + np.sin(mood[:, None] + np.arange(63)))
        return weights / weights.sum(axis=1, keepdims=True)


def identity(game):
    """All of a round's past, but for the order of the cards aside."""
    views = (game.observe(seat, "history").tobytes() for seat in range(len(game.scores)))
    return *views, *sorted(engine_state(game)["aside"][0].tolist())


def late_decision(options, seed):
    """The latest decision of a few random rounds, and the steps that led to it (None: a card)."""
    generator = np.random.default_rng(seed)
    decisions = []
    for _ in range(3):
        game, steps = onze.Game(**options), []
        while game.actor != onze.OVER:
            if game.actor == onze.CHANCE:
                steps.append(None)
                game.apply(generator.choice([card for card, _ in game.chance_outcomes()]))
            else:
                decisions.append((game.clone(), steps.copy()))
                steps.append(generator.choice(game.legal_actions()))
                game.apply(steps[-1])
    return max(decisions, key=lambda decision: len(decision[1]))


def enumerated(real, steps, viewer, policy):
    seen = real.observe(viewer, "history")
    law = collections.Counter()

    def walk(game, done, weight):
        if done == len(steps):
            if np.array_equal(game.observe(viewer, "history"), seen):
                law[identity(game)] += weight
        elif steps[done] is None:
            for card, chance in game.chance_outcomes():
                child = game.clone()
                child.apply(card)
                walk(child, done + 1, weight * chance)
        elif steps[done] in game.legal_actions():
            if policy and game.actor != viewer:
                weight *= answer(policy, game)[steps[done]]
            game.apply(steps[done])
            walk(game, done + 1, weight)

    walk(onze.Game(**real.options), 0, 1.0)
    return {world: weight / law.total() for world, weight in law.items()}


def worlds_of(game, viewer, most=MAX_WORLDS, seed=0):
    row, options = game.observe(viewer, "history"), Options.parse(game.options)
    return possible_worlds(row, options, viewer, most, np.random.default_rng(seed))


def check_exact_law(options, seed):
    game, steps = late_decision({"episode": "round", **options}, seed)
    parsed = Options.parse(game.options)
    viewer = (game.actor + seed // 3) % parsed.num_players
    policy = [None, Quirky("features"), Quirky("history")][seed % 3]
    games, weights = worlds_of(game, viewer)
    if policy:
        weights = weights * likelihoods(games, viewer, policy, parsed)
    law = {
        identity(game_at(parsed, games, row)): weight / weights.sum()
        for row, weight in enumerate(weights)
    }
    assert len(law) == len(games)
    assert law == pytest.approx(enumerated(game, steps, viewer, policy))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("options", SMALL_GAMES)
def test_the_weights_are_those_of_enumeration(options, seed):
    check_exact_law(options, seed)


@pytest.mark.slow
@pytest.mark.parametrize("options", SMALL_GAMES)
def test_the_weights_are_those_of_enumeration_in_many_rounds(options):
    for seed in range(2, 35):
        check_exact_law(options, seed)


FACE_DOWN = {"deck": deck_of(2, 4, 4, 5, 7, 10, 10, 10), "aside_face_up": False, "episode": "round"}
# Seat 0 plays a 4, seat 1 a 10, seat 0 a 10, and seat 1 is to move.
FACE_DOWN_STEPS = (2, 5, 4, 10, 10, 10, 10, 28, 4, 28, 7)
FACE_DOWN_TRAIL = [None] * 5 + [10, None, 28, None, 28, None]


@pytest.mark.parametrize("policy", [None, Quirky("features")])
def test_samples_follow_the_law(policy):
    game = position(*FACE_DOWN_STEPS, **FACE_DOWN)
    law = enumerated(game, FACE_DOWN_TRAIL, 1, policy)
    worlds = sample_worlds(game.observe(1, "history"), 3000, policy, **FACE_DOWN)
    counts = collections.Counter(map(identity, worlds))
    assert len(law) > 5
    assert set(counts) <= set(law)
    assert chisquare([counts[w] for w in law], [3000 * p for p in law.values()]).pvalue > 0.001


def test_merging_keeps_the_law_of_the_hidden_cards_and_on_average_of_their_past():
    game = position(*FACE_DOWN_STEPS, **FACE_DOWN)
    options = Options.parse(FACE_DOWN)

    def law(worlds, key):
        total = collections.Counter()
        for row, weight in enumerate(worlds.weights / worlds.weights.sum()):
            total[key(game_at(options, worlds.games, row))] += weight
        return total

    def hidden_cards(world):
        return world.observe(0)[:11].tobytes(), *identity(world)[-2:]

    whole, merged = worlds_of(game, 1), [worlds_of(game, 1, 0, seed) for seed in range(400)]
    assert len(merged[0].games) < len(whole.games)
    assert law(merged[0], hidden_cards) == pytest.approx(law(whole, hidden_cards))
    pasts = [law(worlds, identity) for worlds in merged]
    for past, exact in law(whole, identity).items():
        weights = [sample[past] for sample in pasts]
        assert np.mean(weights) == pytest.approx(exact, abs=4 * sem(weights) + 1e-9)


@pytest.mark.parametrize("options", OPTION_SETS)
def test_every_world_looks_like_the_real_game_to_its_viewer(options):
    for batch, step in random_steps(14, 2, observation="history", **options):
        for row, features, mask in zip(
            step.observations, batch.observe("features"), step.masks, strict=True
        ):
            for world in sample_worlds(row, 2, **options):
                assert np.array_equal(world.observe(world.actor, "history"), row)
                assert np.array_equal(world.observe(world.actor), features)
                assert world.legal_actions() == np.flatnonzero(mask).tolist()


def test_seats_seeds_and_independent_games():
    row = position(*FACE_DOWN_STEPS, **FACE_DOWN).observe(1, "history")
    first, again, other = (sample_worlds(row, 30, seed=seed, **FACE_DOWN) for seed in (0, 0, 1))
    assert [*map(identity, first)] == [*map(identity, again)] != [*map(identity, other)]
    first[0].apply(first[0].legal_actions()[0])
    assert [world.actor for world in first] == [onze.OVER] + [1] * 29
    assert sample_worlds(row, 1, seat=0, **FACE_DOWN)[0].actor == 0
    assert sample_worlds(row, 0, **FACE_DOWN) == []


def test_a_policy_that_rules_out_every_world_is_named_as_the_cause():
    with pytest.raises(onze.OnzeError, match="in none of the worlds"):
        sample_worlds(position(6, 3, 2, 7, 10, 28, 11).observe(1, "history"), 1, "greedy")


def test_too_many_worlds_are_refused_with_a_policy_and_drawn_without_one():
    options = {"num_players": 4, "aside_face_up": False, "deck": [3] * 10 + [2]}
    row = position(1, 2, 3, 5, 9, 7, 15, 7, 15, 7, 15, 4, **options).observe(3, "history")
    with pytest.raises(onze.OnzeError, match="leave `policy` out"):
        sample_worlds(row, 1, "random", **options)
    [world] = sample_worlds(row, 1, **options)
    assert np.array_equal(world.observe(3, "history"), row)


GOOD = position(1, 3, 7, 2, 10).observe(0, "history")


@pytest.mark.parametrize(
    ("observation", "keywords", "message"),
    [
        (position(1, 3, 7, 2, 10).observe(0), {}, "one 'history' row"),
        (position(1, 3, 7, 2, 10).observe(0, "match_history"), {}, "give the first 712 entries"),
        (GOOD, {"policy": 3}, "is not a Policy"),
        (GOOD, {"count": None}, "count must be"),
        (GOOD[None], {}, "one 'history' row"),
        ("text", {}, "array of numbers"),
        (GOOD * np.nan, {}, "no game with these options"),
        (GOOD, {"aside_face_up": False}, "no game with these options"),
        (GOOD, {"num_players": 3}, "no game with these options"),
        (position(1, 3).observe(0, "history"), {}, "some seat is to move"),
        (GOOD, {"count": -1}, "count must be"),
        (GOOD, {"count": 10**9}, "count must be"),
        (GOOD, {"seed": 0.5}, "seed must be"),
        (GOOD, {"seat": 2}, "seat must be"),
        (GOOD, {"players": 2}, "unknown option"),
    ],
)
def test_bad_input(observation, keywords, message):
    with pytest.raises(onze.OnzeError, match=message):
        sample_worlds(observation, **{"count": 1, **keywords})


def test_a_damaged_observation_is_refused_or_matched():
    generator = np.random.default_rng(0)
    refused = 0
    for _, step in random_steps(10, 60, observation="history", num_players=3):
        for row in step.observations:
            place = generator.choice(np.flatnonzero(row)) + generator.integers(-2, 3)
            row[place] = row[place] == 0
            try:
                [world] = sample_worlds(row, 1, seat=0, num_players=3)
            except onze.OnzeError:
                refused += 1
            else:
                assert np.array_equal(world.observe(0, "history"), row)
    assert refused > 400


class Uniform:
    observation = "match_history"

    def __call__(self, observations, masks):
        return masks / masks.sum(axis=1, keepdims=True)


def test_a_model_that_reads_earlier_rounds_is_taken_only_where_there_are_none():
    steps = (1, 3, 7, 2, 10, 28, 4)
    row = position(*steps, episode="round").observe(1, "history")
    ours, expected = (
        sample_worlds(row, 20, model, episode="round") for model in (Uniform(), "random")
    )
    assert [*map(identity, ours)] == [*map(identity, expected)]
    with pytest.raises(onze.OnzeError, match="'match_history' cannot be the model"):
        sample_worlds(position(*steps).observe(1, "history"), 1, Uniform())


def test_a_model_that_samples_is_refused():
    class Sampling:
        observation, dice = "features", np.random.default_rng(0)

        def __call__(self, observations, masks):
            return np.eye(63)[onze.sample_actions(masks, self.dice)]

    with pytest.raises(onze.OnzeError, match="return probabilities"):
        sample_worlds(GOOD, 1, Sampling())
