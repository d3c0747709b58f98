"""The OpenSpiel state's own shortcuts, and the states that users have serialised."""

import base64
import json
import pickle
import random
from pathlib import Path

import pytest

import onze

pyspiel = pytest.importorskip("pyspiel")

import onze.openspiel  # noqa: E402

DATA = Path(__file__).parents[1] / "data"
GAMES = [
    "onze",
    "onze(deck=1_1_1_0_1_1_1_0_1_0_1,episode=round)",
    "onze(players=3,reward=points,aside_face_up=False,forced_discard=inert)",
    "onze(players=4,deck=4_4_2_4_2_2_2_2_4_2_4,four_trigger=held,empty_deck=cancelled)",
]


def walk(game, seed):
    """One state, as it goes through an episode."""
    generator, state = random.Random(seed), game.new_initial_state()
    yield state
    while not state.is_terminal():
        state.apply_action(generator.choice(state.legal_actions()))
        yield state


def answer(method, *arguments):
    try:
        return method(*arguments)
    except pyspiel.SpielError:
        return "refused"


@pytest.mark.parametrize("name", GAMES)
def test_a_state_follows_the_plain_game(name):
    game = pyspiel.load_game(name)
    for seed in range(3):
        plain = onze.Game(**game.options.as_dict())
        for state in walk(game, seed):
            if state.history():
                plain.apply(state.history()[-1])
            assert state.chance_outcomes() == plain.chance_outcomes()
            if state.is_player_node():
                assert state.current_player() == plain.actor
                assert state.legal_actions() == plain.legal_actions()
            for seat in range(game.num_players()):
                history = plain.observe(seat, "history")
                assert state.information_state_tensor(seat) == history.tolist()
                assert state.observation_tensor(seat) == plain.observe(seat).tolist()
        assert (state.returns(), plain.actor) == (plain.returns, onze.OVER)


@pytest.mark.parametrize("name", GAMES[1:3])
def test_the_shortcuts_answer_as_openspiels_own_methods(name):
    game = pyspiel.load_game(name)
    players = [(), *((player,) for player in range(-1, game.num_players() + 1))]
    calls = [("is_chance_node", ())]
    for method in ("legal_actions", "information_state_tensor", "observation_tensor"):
        calls += [(method, player) for player in players]
    for state in walk(game, 0):
        for method, arguments in calls:
            theirs = answer(getattr(pyspiel.State, method), state, *arguments)
            assert answer(getattr(state, method), *arguments) == theirs
        assert any(state.rewards()) == state.is_terminal()


def test_changing_an_answer_changes_no_state():
    for state in walk(pyspiel.load_game(GAMES[1]), 0):
        for method in (state.legal_actions, state.chance_outcomes):
            before = list(method())
            method().append(0)
            assert method() == before


def test_a_subclass_keeps_its_own_observer():
    class FeaturesOnly(onze.openspiel.OnzeGame):
        def make_py_observer(self, kind=None, params=None):
            return super().make_py_observer()

    game = FeaturesOnly()
    state = next(state for state in walk(game, 0) if state.is_player_node())
    assert state.information_state_tensor() == state.observation_tensor()


def test_an_impossible_step_changes_nothing():
    for state in walk(pyspiel.load_game("onze(deck=1_1_1_0_1_1_1_0_1_0_1,target_score=12)"), 0):
        before = state.history(), state.information_state_string(0), state.legal_actions()
        cause = "not in the deck" if state.is_chance_node() else "illegal|is over"
        for step in {-2, 0, 4, 11, 12, 62, 64, 2**40} - set(state.legal_actions()):
            with pytest.raises(onze.OnzeError, match=cause):
                state.apply_action(step)
        assert (state.history(), state.information_state_string(0), state.legal_actions()) == before


def test_a_serialised_state_names_nothing_inside_onze():
    *_, state = walk(pyspiel.load_game(GAMES[1]), 0)
    attributes = base64.b64decode(state.serialize().partition("__dict__=")[2])
    assert pickle.loads(attributes)
    assert b"onze" not in attributes


@pytest.mark.parametrize("version", ["v1", "v2", "v3", "v3_parameters", "v4"])
def test_serialised_states_of_every_version_play_on(version):
    for sample in json.loads(
        (DATA / f"openspiel_states_{version}.json").read_text(encoding="utf-8")
    ):
        game, loaded = pyspiel.deserialize_game_and_state(sample["serialized"])
        assert game.options == pyspiel.load_game(sample["game"]).options
        for state in (loaded.clone(), pickle.loads(pickle.dumps(loaded)), loaded):
            assert state.history() == sample["history"]
            assert state.information_state_string(0) == sample["seen"]
            fresh = game.new_initial_state()
            for step in sample["history"]:
                fresh.apply_action(step)
            while not fresh.is_terminal():
                step = state.legal_actions()[0]
                state.apply_action(step)
                fresh.apply_action(step)
            assert state.returns() == fresh.returns()
