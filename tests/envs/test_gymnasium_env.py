import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

import onze
import onze.tianshou
import onze_agents
from env_helpers import (
    GAMES,
    SEAT_1_NEVER_MOVES,
    WAIT,
    Lowest,
    play_single,
)
from onze import OnzeError, onze_v0
from onze.core.errors import OnzeWarning


def make(**arguments):
    return gymnasium.make("onze:Onze-v0", **arguments)


@pytest.mark.filterwarnings("ignore:.*forfeits")
@pytest.mark.parametrize("arguments", GAMES)
def test_gymnasium_accepts_it(arguments):
    check_env(make(**arguments), skip_render_check=True)


def test_gymnasium_accepts_its_rendering(monkeypatch):
    pytest.importorskip("pygame")
    monkeypatch.setattr("onze.rendering.FPS", 1000)
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", ".*forfeits")
        check_env(make(render_mode="rgb_array"))


def test_waiting_collects_a_result_from_before_the_first_move():
    env = make(opponent=Lowest(), seat=1, episode="round", illegal_action="raise")
    _, info = env.reset(seed=0, options={"cards": SEAT_1_NEVER_MOVES})
    assert np.flatnonzero(info["action_mask"]).tolist() == [WAIT]
    with pytest.raises(onze.IllegalActionError, match=r"legal actions are \[62\]"):
        env.step(4)
    assert env.step(WAIT)[1:3] == (-1, True)
    assert env.step(WAIT)[1:3] == (0, True)


def test_points_from_before_the_first_move_come_with_it():
    env = make(opponent=Lowest(), seat=1, reward="points")
    env.reset(seed=0, options={"cards": [*SEAT_1_NEVER_MOVES, 1, 3, 10, 2, 7, 4, 9]})
    assert env.step(10)[1] == -1


def test_the_default_view_stays_the_learners():
    texts = []
    for view in [None, 1, 0]:
        env = make(seat=1, render_mode="ansi", render_view=view)
        env.reset(seed=0)
        list(play_single(env, np.random.default_rng(0)))
        texts.append(env.render())
    assert texts[0] == texts[1] != texts[2]


def test_opponents_sit_in_playing_order_after_the_learner():
    first, second = Lowest(), Lowest()
    env = make(opponent=[first, second], seat=1, num_players=3)
    env.reset(seed=0, options={"cards": [1, 7, 2, 3, 9, 4]})  # only seat 0 has moved
    assert (first.batches, second.batches) == ([], [1])


def test_unseeded_episodes_are_dealt_as_in_the_aec_env():
    env, aec, generator = (
        make(episode="round"),
        onze_v0.env(episode="round"),
        np.random.default_rng(0),
    )
    for seed in [0, None, None]:
        env.reset(seed=seed)
        list(play_single(env, generator))
        aec.reset(seed=seed)
        for action in env.record()["actions"]:
            aec.step(action)
        assert aec.record() == env.record()


def test_a_game_is_forfeited_once_and_its_record_says_so():
    env = make(seat=0)
    env.reset(seed=0)
    with pytest.warns(OnzeWarning, match="forfeits"):
        env.step(WAIT)
    assert np.flatnonzero(env.action_masks()).tolist() == [WAIT]
    assert env.step(0)[1] == 0
    assert env.record()["forfeit"] == WAIT
    assert onze.Game.from_record(env.record()).returns == [-1, 1]


def test_a_reset_in_which_the_opponent_fails_leaves_the_game_under_way():
    env = make(opponent=Lowest(), seat=1)
    env.reset(seed=0)
    before = env.record(), env.action_masks().tolist(), env.decisions

    def broken(observations, masks):
        return masks * np.nan

    broken.observation = "features"
    env.opponent = broken
    with pytest.raises(OnzeError, match="returned NaN"):
        env.reset(seed=1)
    assert (env.record(), env.action_masks().tolist(), env.decisions) == before
    assert env.decisions == len(env.record()["actions"]) > 0


@pytest.mark.parametrize("method", ["action_masks", "record"])
def test_use_before_reset_is_refused(method):
    with pytest.raises(OnzeError, match="reset"):
        getattr(make(), method)()


def test_a_seed_among_the_arguments_is_pointed_to_reset():
    with pytest.raises(OnzeError, match=r"reset\(seed=...\)"):
        make(seed=0)


def test_an_opponent_may_be_any_spec_that_the_agents_package_loads():
    path = next(Path(onze_agents.__file__).parent.rglob("match-2.safetensors"))
    records = []
    for opponent in ("ppo", path, str(path), "ppo?deterministic=false"):
        env = make(opponent=opponent)
        env.reset(seed=0)
        list(play_single(env, np.random.default_rng(0)))
        records.append(env.record())
    assert records == [records[0]] * 4
    with pytest.raises(OnzeError, match="made for num_players=2"):
        make(opponent=path, num_players=3)


def test_assigning_the_opponent_changes_it():
    env, first, second = make(seat=1), Lowest(), Lowest()
    assert env.opponent == "random"
    env.opponent = first
    env.reset(seed=0)
    gymnasium.Wrapper(env).set_wrapper_attr("opponent", second)
    env.reset(seed=0)
    assert first.batches == second.batches != []


def test_a_subclass_may_have_attributes_that_are_named_like_arguments():
    class Counting(onze.tianshou.Env):
        def reset(self, **arguments):
            self.episode = getattr(self, "episode", 0) + 1
            return super().reset(**arguments)

    env = Counting()
    env.reset()
    assert (env.episode, env.game_options["episode"]) == (1, "match")


@pytest.mark.parametrize("build", [make, lambda: gymnasium.make_vec("onze:Onze-v0", 3)])
def test_gymnasiums_own_seed_and_generator_deal_the_games(build):
    env, other = build(), build()
    first = env.reset()
    assert data_equivalence(env.reset(seed=env.np_random_seed), first, exact=True)
    env.np_random, other.np_random = np.random.default_rng(5), np.random.default_rng(5)
    assert data_equivalence(env.reset(), other.reset(), exact=True)
