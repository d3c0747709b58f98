import gymnasium
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

import onze
import onze.sb3
import onze_agents
from env_helpers import LEARNER_GAMES, WAIT, Lowest
from onze import OnzeError


def single(**arguments):
    return gymnasium.make("onze:Onze-v0", **arguments)


@pytest.mark.filterwarnings("ignore:.*forfeits")
def test_sb3_accepts_the_single_env():
    check_env(single())


@pytest.mark.parametrize("arguments", LEARNER_GAMES)
def test_it_gives_what_a_loop_over_single_envs_gives(arguments):
    native, loop = (
        onze.sb3.VecEnv(4, seed=3, **arguments),
        DummyVecEnv([lambda: single(**arguments)] * 4),
    )
    loop.seed(3)
    assert np.array_equal(native.reset(), loop.reset())
    generator, handed = np.random.default_rng(0), []
    for _ in range(40):
        masks = get_action_masks(native)
        assert np.array_equal(masks, get_action_masks(loop))
        actions = onze.sample_actions(masks, generator)
        handed.append((native.step(actions), loop.step(actions)))
        np.testing.assert_equal(native.reset_infos, loop.reset_infos)
    assert sum(ours[2].sum() for ours, _ in handed) >= 4
    for (*arrays, infos), (*expected_arrays, expected_infos) in handed:  # none was overwritten
        for array, expected in zip(arrays, expected_arrays, strict=True):
            np.testing.assert_array_equal(array, expected, strict=True)
        for done, info, expected in zip(arrays[2], infos, expected_infos, strict=True):
            del expected["action_mask"]
            np.testing.assert_equal(info, expected if done else {})


@pytest.mark.parametrize(
    "build",
    [
        lambda: single(illegal_action="raise"),
        lambda: Monitor(single(illegal_action="raise")),
        lambda: VecNormalize(
            make_vec_env("onze:Onze-v0", 2, env_kwargs={"illegal_action": "raise"})
        ),
        lambda: VecNormalize(VecMonitor(onze.sb3.VecEnv(4))),
        lambda: VecNormalize(VecMonitor(onze.sb3.VecEnv(4, observation="match_history"))),
    ],
    ids=["make", "Monitor", "DummyVecEnv", "native", "match_history"],
)
def test_masks_reach_maskable_ppo(build):
    env = build()
    assert is_masking_supported(env)
    model = MaskablePPO("MlpPolicy", env, n_steps=32, batch_size=32, n_epochs=1, seed=0).learn(32)
    env.close()
    assert len(model.ep_info_buffer) > 0
    assert [episode["r"] > 0 for episode in model.ep_info_buffer] == list(model.ep_success_buffer)


def test_a_forgotten_mask_is_named():
    env = VecMonitor(onze.sb3.VecEnv(8, seed=0))
    with pytest.raises(onze.IllegalActionError, match="MaskableEvalCallback"):
        evaluate_policy(MaskablePPO("MlpPolicy", env, n_steps=8, seed=0), env, use_masking=False)


@pytest.mark.parametrize(
    "build",
    [lambda: onze.sb3.VecEnv(3, seat=1), lambda: DummyVecEnv([lambda: single(seat=1)] * 3)],
    ids=["native", "DummyVecEnv"],
)
def test_sb3s_ways_of_reaching_single_envs(build):
    env, first, last = VecMonitor(build()), Lowest(), Lowest()
    assert env.env_method("set_opponent", "greedy") == [None] * 3
    assert env.env_method("set_opponent", first, indices=0) == [None]
    env.set_attr("opponent", last, indices=[-1])
    assert env.get_attr("opponent") == [first, "greedy", last]
    env.reset()
    assert set(first.batches) == set(last.batches) == {1}
    masks = get_action_masks(env)
    assert np.array_equal(env.env_method("action_masks", indices=2), masks[2:])
    methods = env.env_method("get_wrapper_attr", "action_masks")
    assert np.array_equal([method() for method in methods], masks)
    assert np.array_equal(env.get_attr("action_masks", 1)[0](), masks[1])
    assert env.env_method("has_wrapper_attr", "nothing", indices=1) == [False]
    assert env.get_attr("render_mode", [0, 1]) == [None, None]
    assert not env.has_attr("compute_reward")
    env.set_attr("note", 5)
    assert env.get_attr("note") == [5] * 3
    with pytest.raises(OnzeError, match="seat is chosen when"):
        env.set_attr("seat", 0)
    with pytest.raises(IndexError):
        env.get_attr("opponent", 3)


def test_what_concerns_all_games_takes_no_indices():
    with pytest.raises(OnzeError, match="takes no indices"):
        onze.sb3.VecEnv(3).env_method("close", indices=0)


def test_refused_options_and_seeds_are_forgotten():
    env = onze.sb3.VecEnv(3, seed=4)
    env.set_options({"num_players": 3})
    with pytest.raises(OnzeError, match="when the environment is made"):
        env.reset()
    with pytest.raises(OnzeError, match="seed must be at least 0"):
        env.seed(-1)
    assert np.array_equal(env.reset(), onze.sb3.VecEnv(3, seed=4).reset())


def test_a_models_seed_replaces_the_envs():
    env = onze.sb3.VecEnv(8, seed=5000)
    MaskablePPO("MlpPolicy", env, n_steps=8, seed=1)
    assert np.array_equal(env.reset(), onze.sb3.VecEnv(8, seed=1).reset())


def test_it_renders_every_game():
    texts, pictures = (
        onze.sb3.VecEnv(2, seed=0, render_mode=mode) for mode in ("ansi", "rgb_array")
    )
    loop = make_vec_env("onze:Onze-v0", 2, seed=0)
    for env in (texts, pictures, loop):
        env.reset()
    assert np.array_equal(pictures.render(), loop.render())
    alone = single(render_mode="ansi")
    alone.reset(seed=1)
    assert texts.render().endswith(alone.render())


@pytest.mark.slow
def test_stock_maskable_ppo_learns_with_no_wrapper(tmp_path):
    MaskablePPO("MlpPolicy", single(), seed=0).learn(20_000).save(tmp_path / "model.zip")
    result = onze_agents.evaluate(tmp_path / "model.zip", "random", games=4000)
    assert result.interval[0] > 0.55


def test_decisions_count_every_seats_moves():
    opponent = Lowest()
    env = onze.sb3.VecEnv(8, opponent, seed=0, num_players=3, episode="round")
    env.reset()
    assert env.decisions == sum(opponent.batches) > 0
    learners = 0
    for _ in range(10):
        actions = env.action_masks().argmax(axis=1)
        env.step(actions)
        learners += np.count_nonzero(actions != WAIT)
    assert env.decisions == learners + sum(opponent.batches)
