"""The examples in short form, and each library's own PettingZoo wrapper.

`make test-frameworks` picks tests by the library in their name, and runs them in its environment.
That is why libraries are imported inside the tests.
"""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import onze
from env_helpers import COMPARE, SEAT_1_NEVER_MOVES, choose, play_single
from onze import onze_v0

pytestmark = pytest.mark.frameworks

EXAMPLES = Path(__file__).parents[2] / "examples"
LEARNED = 0.6  # an untrained network wins about half
GAMES = [{"num_players": 2}, {"num_players": 3, "reward": "points"}, {"num_players": 4}]
NEVER_MOVES = {"cards": SEAT_1_NEVER_MOVES}


def lowest_win_rate(example, *arguments):
    """The low end of the interval that an example prints. An illegal move would end it early."""
    command = [sys.executable, EXAMPLES / example, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr
    return float(re.search(r"Won \S+ \(([\d.]+)% to", result.stdout)[1]) / 100


def true_returns(env):
    game = onze.Game.from_record(env.record())
    assert game.actor == onze.OVER
    return pytest.approx(game.returns, abs=1e-5)


def test_own_bot_plays_by_name_in_a_base_install():
    assert lowest_win_rate("own_bot/own_bot.py") > LEARNED
    command = [Path(sys.executable).with_name("onze"), "evaluate", "greedy", "--against", "lowball"]
    assert "lowball" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("example", ["sb3_maskable_ppo.py", "sb3_self_play.py", "sb3_league.py"])
def test_sb3_example_learns(example, tmp_path):
    assert lowest_win_rate(example, "--steps", 80_000, "--out", tmp_path) > LEARNED


def test_sb3_and_gymnasium_record_videos(tmp_path):
    from stable_baselines3.common.vec_env import VecVideoRecorder

    import onze.sb3

    single = gymnasium.make("onze:Onze-v0", render_mode="rgb_array", episode="round")
    single = gymnasium.wrappers.RecordVideo(single, tmp_path / "single")
    single.reset(seed=0)
    list(play_single(single, np.random.default_rng(0)))
    native = onze.sb3.VecEnv(2, seed=0, render_mode="rgb_array")
    recorder = VecVideoRecorder(native, tmp_path / "native", lambda step: step == 0)
    recorder.reset()
    recorder.step(native.action_masks().argmax(axis=1))
    single.close()
    recorder.close()
    assert [film.stat().st_size > 5000 for film in tmp_path.glob("*/*.mp4")] == [True, True]


def test_torchrl_example_learns_and_rescores_under_the_mask(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", "--steps", "60000", "--out", str(tmp_path)])
    names = runpy.run_path(str(EXAMPLES / "torchrl_ppo.py"))
    assert names["result"].interval[0] > LEARNED
    fresh = names["actor"](names["samples"].clone()).detach()
    assert fresh["action_mask"].gather(1, fresh["action"][:, None]).all()
    assert names["ppo"](fresh)["kl_approx"].abs().max() < 1e-5  # the probability ratio is 1


def torchrl_returns(env, choose_action, **reset):
    import torch
    from torchrl.envs import PettingZooWrapper

    wrapped = PettingZooWrapper(env, use_mask=True, return_state=True)
    state, returns = wrapped.reset(**reset), np.zeros(env.max_num_agents)
    while not state["done"]:
        for agent in env.possible_agents:
            to_move = state[agent, "mask"][0]
            action = choose_action(state[agent, "action_mask"][0].numpy()) if to_move else 0
            state[agent, "action"] = torch.tensor([action])
        step = wrapped.step(state)
        returns += [step["next", agent, "reward"].item() for agent in env.possible_agents]
        state = wrapped.step_mdp(step)
    return returns.tolist()


def test_tianshou_example_learns(tmp_path):
    assert lowest_win_rate("tianshou_dqn.py", "--steps", 10_000, "--out", tmp_path) > LEARNED


def tianshou_returns(env, choose_action, **reset):
    from tianshou.env import PettingZooEnv

    wrapped = PettingZooEnv(env)
    (seen, _), returns, terminated = wrapped.reset(**reset), np.zeros(env.max_num_agents), False
    while not terminated:
        seen, rewards, terminated, _, _ = wrapped.step(choose_action(seen["mask"]))
        returns += rewards
    return returns.tolist()


def test_rllib_example_learns(tmp_path):
    assert lowest_win_rate("rllib_self_play.py", "--steps", 12_300, "--out", tmp_path) > LEARNED


def test_rllib_example_learns_a_module_for_each_seat(tmp_path):
    arguments = "--independent", "--steps", 12_300, "--out", tmp_path
    assert lowest_win_rate("rllib_self_play.py", *arguments) > LEARNED


def test_rllib_module_masks_when_sampling_and_when_rescoring():
    import torch

    from onze.rllib import MaskedModule

    env = onze_v0.env()
    env.reset(seed=0)
    module = MaskedModule(
        observation_space=env.observation_space("player_0"),
        action_space=env.action_space("player_0"),
    )
    views = [env.observe(agent) for agent in env.agents]  # the second has an empty mask
    batch = {"obs": {key: torch.tensor(np.array([v[key] for v in views])) for key in views[0]}}
    sampled = module.forward_exploration(batch)["action_dist_inputs"].softmax(-1)
    rescored = module.forward_train(batch)["action_dist_inputs"].softmax(-1)
    assert torch.equal(sampled, rescored)
    assert np.array_equal(sampled[0] > 0, views[0]["action_mask"])
    assert sampled.isfinite().all()


def test_rllib_env_renders():
    from onze.rllib import MultiAgentEnv

    env, plain = MultiAgentEnv({"render_mode": "ansi"}), onze_v0.env(render_mode="ansi")
    env.reset(seed=0)
    plain.reset(seed=0)
    assert (env.render_mode, env.render()) == ("ansi", plain.render())


def test_rllib_env_takes_a_variant():
    from onze.rllib import MultiAgentEnv

    assert len(MultiAgentEnv({"variant": "match-3"}).env.possible_agents) == 3
    with pytest.raises(onze.OnzeError, match="the variant 'small' has"):
        MultiAgentEnv({"variant": "small", "num_players": 3})


def rllib_returns(env, choose_action, **reset):
    from ray.rllib.env.wrappers.pettingzoo_env import PettingZooEnv

    wrapped = PettingZooEnv(env)
    (seen, _), returns = wrapped.reset(**reset), dict.fromkeys(env.possible_agents, 0.0)
    terminated = {"__all__": False}
    while not terminated["__all__"]:
        actions = {agent: choose_action(view["action_mask"]) for agent, view in seen.items()}
        seen, rewards, terminated, _, _ = wrapped.step(actions)
        for agent, reward in rewards.items():
            returns[agent] += reward
    return list(returns.values())


WRAPPERS = [torchrl_returns, tianshou_returns, rllib_returns]


@pytest.mark.parametrize("options", GAMES)
@pytest.mark.parametrize("play", WRAPPERS)
def test_the_wrapper_plays_whole_games(play, options):
    generator = np.random.default_rng(0)
    for seed in range(3):
        env = onze_v0.env(**options)
        assert play(env, lambda mask: choose(mask, generator), seed=seed) == true_returns(env)


@pytest.mark.parametrize("play", WRAPPERS)
def test_the_wrapper_pays_a_seat_that_never_moves(play):
    env = onze_v0.env(episode="round")
    assert play(env, lambda _: COMPARE, options=NEVER_MOVES) == [1, -1]
