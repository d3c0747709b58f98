import copy
import pickle

import gymnasium
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor, VecNormalize

import onze
import onze.sb3
import onze_agents
from env_helpers import VARIANTS, WAIT, Lowest
from onze import OnzeError


def single(**arguments):
    return gymnasium.make("onze:Onze-v0", **arguments)


@pytest.mark.filterwarnings("ignore:.*forfeits")
def test_sb3_accepts_the_single_env():
    check_env(single())


@pytest.mark.parametrize("arguments", VARIANTS)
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
        pytest.param(
            lambda: make_vec_env(
                "onze:Onze-v0", 2, env_kwargs={"illegal_action": "raise"}, vec_env_cls=SubprocVecEnv
            ),
            marks=pytest.mark.slow,
        ),
    ],
    ids=["make", "Monitor", "DummyVecEnv", "native", "SubprocVecEnv"],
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


def test_a_forfeit_is_reported_and_the_game_restarts():
    env = onze.sb3.VecEnv(2, seed=0, seat=0, illegal_action="forfeit")
    env.reset()
    with pytest.warns(UserWarning, match="in game 1"):
        _, rewards, done, infos = env.step(np.array([env.action_masks()[0].argmax(), WAIT]))
    assert (rewards[1], done[1], infos[1]["illegal_action"]) == (-1, True, True)
    assert "illegal_action" not in infos[0]
    assert not env.action_masks()[1, WAIT]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_as_the_original_does(clone):
    env = onze.sb3.VecEnv(8, episode="round")
    env.reset()
    for _ in range(5):
        twin, actions = clone(env), env.action_masks().argmax(axis=1)
        np.testing.assert_equal(twin.step(actions), env.step(actions))


def test_sb3s_ways_of_reaching_single_envs():
    env, opponent = VecMonitor(onze.sb3.VecEnv(3, seat=1)), Lowest()
    assert env.env_method("set_opponent", opponent) == [None] * 3
    env.reset()
    assert opponent.batches[0] == 3
    assert np.array_equal(env.env_method("action_masks", indices=2), get_action_masks(env)[2:])
    assert env.get_attr("render_mode", [0, 1]) == [None, None]
    assert not env.has_attr("compute_reward")
    with pytest.raises(OnzeError, match="takes no indices"):
        env.env_method("set_opponent", "random", indices=0)
    with pytest.raises(OnzeError, match="set_opponent"):
        env.set_attr("opponent", "greedy")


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
