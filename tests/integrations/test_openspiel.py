"""Onze as an OpenSpiel game, and OpenSpiel as the independent check of exploitability."""

import collections
import pickle
import random

import numpy as np
import pytest

import onze
import onze_agents
from exploitability_helpers import RandomTable, deck_of, round_of
from onze.core.options import VARIANTS
from openspiel_helpers import load, load_for_walking, outcomes, tabulated

pyspiel = pytest.importorskip("pyspiel")

from open_spiel.python.algorithms import ismcts, mcts  # noqa: E402

import onze.openspiel  # noqa: E402

slow = pytest.mark.slow
LARGER_GAMES = [
    round_of(1, 2, 3, 4, 6, 9, 9, reward="points"),
    round_of(4, 4, 4, 6, 6, 6, 3, num_players=3, four_trigger="held"),
    round_of(1, 1, 7, 7, 8, 10, 11, forced_discard="inert"),
    round_of(1, 1, 5, 5, 5, 2, 2, num_players=4, empty_deck="cancelled"),
    {"deck": deck_of(2, 2, 3, 5, 5, 5), "target_score": 3},
    {"deck": deck_of(2, 3, 3, 5, 5), "target_score": 4, "reward": "points", "num_players": 3},
]


def random_states(game, seed):
    generator, state = random.Random(seed), game.new_initial_state()
    while not state.is_terminal():
        state = state.child(generator.choice(outcomes(state))[0])
        yield state


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_players": 3, "reward": "points", "aside_face_up": False, "target_score": 9},
        {"num_players": 4, "episode": "round", "four_trigger": "held", "deck": [2] * 11},
    ],
    ids=str,
)
def test_random_sim_test(options):
    pyspiel.random_sim_test(load(**options), num_sims=3, serialize=True, verbose=False)


def test_options_can_be_written_in_the_games_name():
    game = pyspiel.load_game("onze(deck=1_1_1_0_1_1_1_0_1_0_1,episode=round,num_players=3)")
    assert game.num_players() == 3
    assert dict(game.new_initial_state().chance_outcomes()) == dict.fromkeys(
        (1, 2, 3, 5, 6, 7, 9, 11), 1 / 8
    )
    assert pickle.loads(pickle.dumps(game)).new_initial_state().num_players() == 3


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("onze(deck=1-1-x)", "write the deck"),
        ("onze(num_players=5)", "num_players"),
        ("onze(players=3,num_players=2)", "players is 3, but num_players is 2"),
        ("onze(players=2,num_players=3)", "players is 2, but num_players is 3"),
        ("onze(players=3,num_players=2,episode=round,reward=points)", "players is 3"),
        ("onze(variant=small,episode=match)", "the variant"),
        ("onze(variant=small,deck=1_1_1_1_1_1_1_1_1_1_1)", "the variant"),
        ("onze(variant=small,reward=points)", "the variant"),
        ("onze(variant=tiny,aside_face_up=True)", "the variant"),
        ("onze(variant=match,target_score=5)", "the variant"),
        ("onze(variant=match-3,players=2)", "the variant"),
        ("onze(variant=match-3,num_players=2)", "the variant"),
    ],
)
def test_bad_or_contradictory_parameters_are_refused(name, cause):
    with pytest.raises(onze.OnzeError, match=cause):
        pyspiel.load_game(name)
    params = pyspiel.game_parameters_from_string(name)
    del params["name"]
    with pytest.raises(onze.OnzeError, match=cause):
        onze.openspiel.OnzeGame(dict(reversed(params.items())))


def test_players_is_another_name_for_num_players():
    game = load(players=3)
    assert game.options == load(num_players=3).options == load(players=3, num_players=3).options
    for twin in (game, pyspiel.load_game(str(game)), pickle.loads(pickle.dumps(game))):
        params = twin.get_parameters()
        assert (twin.num_players(), params["players"], params["num_players"]) == (3, 3, 3)


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_is_played(variant):
    game = load(variant=variant)
    spelt_out = game.get_parameters()
    assert spelt_out.pop("variant") == variant
    twins = pyspiel.load_game(str(game)), pickle.loads(pickle.dumps(game))
    for twin in (game, pyspiel.load_game("onze", spelt_out), *twins):
        assert twin.options.as_dict() == onze.Game(variant=variant).options


def test_a_game_without_a_variant_keeps_its_string():
    assert str(load()) == (
        "onze(aside_face_up=True,deck=1_1_1_1_1_1_1_1_1_1_1,empty_deck=out,episode=match,"
        "forced_discard=applied,four_trigger=played,num_players=2,players=0,reward=win,"
        "target_score=0)"
    )


def test_strings_keep_earlier_rounds():
    states = list(random_states(load(target_score=30), 1))
    strings = [state.information_state_string(0) for state in states]
    rounds = strings[-1].splitlines()[1:]
    assert len(rounds) >= 3
    for count in range(1, len(rounds) + 1):
        assert "\n".join(["seat 0", *rounds[:count]]) in strings


@pytest.mark.parametrize(
    "options",
    [{"target_score": 9}, round_of(1, 2, 3, 4, 5, 6, 9, num_players=3, aside_face_up=False)],
)
def test_resampling_changes_only_what_the_seat_has_not_seen(options):
    sampler = pyspiel.UniformProbabilitySampler(1, 0.0, 1.0)
    changed = 0
    for state in list(random_states(load(**options), 4))[::3]:
        for seat in range(state.num_players()):
            other = state.resample_from_infostate(seat, sampler)
            for view in ("information_state", "observation"):
                for form in ("string", "tensor"):
                    seen = f"{view}_{form}"
                    assert getattr(other, seen)(seat) == getattr(state, seen)(seat)
            changed += other.history() != state.history()
    assert changed


def test_resampling_follows_chance():
    game = load(**round_of(2, 2, 2, 2, 7, 7, 9, 10, aside_face_up=False))
    state = game.new_initial_state()
    for step in (2, 10, 7, 2, 2, 15, 9, 17):
        state.apply_action(step)
    seen = state.information_state_string(0)
    worlds = [(game.new_initial_state(), 1.0)]
    for _ in state.history():
        worlds = [(old.child(step), p * q) for old, p in worlds for step, q in outcomes(old)]
    exact = {str(world): p for world, p in worlds if world.information_state_string(0) == seen}
    generator = random.Random(0)
    counts = collections.Counter(
        str(state.resample_from_infostate(0, generator.random)) for _ in range(2000)
    )
    assert counts.keys() == exact.keys()
    assert len(set(np.round(list(exact.values()), 9))) > 1
    for world, chance in exact.items():
        expected = 2000 * chance / sum(exact.values())
        assert abs(counts[world] - expected) < 4 * expected**0.5


def test_python_ismcts_plays_a_match():
    game, generator = load(target_score=8), np.random.RandomState(0)
    rollouts = mcts.RandomRolloutEvaluator(1, generator)
    bot = ismcts.ISMCTSBot(game, rollouts, 2.0, 8, random_state=generator)
    state = game.new_initial_state()
    while not state.is_terminal():
        steps = state.legal_actions()
        state.apply_action(generator.choice(steps) if state.is_chance_node() else bot.step(state))
    assert sorted(state.returns()) == [-1, 1]


@slow
def test_openspiels_cfr_finds_our_solvers_value():
    options = round_of(2, 3, 5, 7, 7, 11)
    pyspiel.CFRSolver(load(**round_of(2, 3, 5, 5, 7))).evaluate_and_update_policy()
    game = load_for_walking(**options)
    solver = pyspiel.CFRPlusSolver(game)
    for _ in range(200):
        solver.evaluate_and_update_policy()
    theirs = solver.average_policy()
    gap = pyspiel.nash_conv(game, theirs)
    value = pyspiel.expected_returns(game.new_initial_state(), theirs, -1, True)[0]
    ours = onze_agents.solve(tolerance=1e-5, **options)
    assert gap < 0.001
    assert abs(value - ours.value) <= gap + ours.exploitability
    (table,) = tabulated(game, [ours])
    assert pyspiel.exploitability(game, table) == pytest.approx(ours.exploitability, abs=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        round_of(2, 2, 2, 3, 3, 11, num_players=3),
        pytest.param(round_of(1, 1, 1, 3, 3, 3, 5, num_players=4, reward="points"), marks=slow),
    ],
    ids=["three", "four"],
)
def test_a_near_equilibriums_figures_equal_openspiels(options):
    game = load_for_walking(**options)
    rough, close = (onze_agents.solve(max_iterations=most, **options) for most in (1, 1000))
    for ours, table in zip((rough, close), tabulated(game, [rough, close]), strict=True):
        gain = pyspiel.nash_conv(game, table) / game.num_players()
        assert ours.exploitability == pytest.approx(gain, abs=1e-6)
        start, policy = game.new_initial_state(), pyspiel.TabularPolicy(table)
        assert ours.values == pytest.approx(
            pyspiel.expected_returns(start, policy, -1, True), abs=1e-6
        )
    assert close.exploitability <= 0.001 < rough.exploitability


@pytest.mark.parametrize(
    "options",
    [
        round_of(1, 3, 5, 5, 5, 11),
        round_of(4, 4, 6, 6, 6, 2, 2, aside_face_up=False),
        *(pytest.param(options, marks=slow) for options in LARGER_GAMES),
    ],
    ids=lambda options: ",".join(str(value).replace(", ", "") for value in options.values()),
)
def test_exploitability_equals_openspiels(options):
    game = load_for_walking(**options)
    policies = [
        onze_agents.load("random", **options),
        onze_agents.load("counter", **options),
        RandomTable("features"),
        RandomTable("history", zeros=0.4),
    ]
    for policy, table in zip(policies, tabulated(game, policies), strict=True):
        ours = onze_agents.exploitability(policy, "exact", **options).value
        assert ours == pytest.approx(pyspiel.nash_conv(game, table) / game.num_players(), abs=1e-6)
    assert ours > 0.01
