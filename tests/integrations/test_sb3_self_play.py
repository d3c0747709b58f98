"""A live model as a policy, and as its own opponent."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import (
    SubprocVecEnv,
    VecEnvWrapper,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
)

import onze.sb3
from env_helpers import SEAT_1_NEVER_MOVES, WAIT, Lowest
from onze import OnzeError, Pool
from onze.core.errors import OnzeWarning
from onze.core.options import Options
from onze.integrations.sb3_policy import are_unchanged
from onze.sb3 import SelfPlay, VecEnv, as_policy


def single(**arguments):
    return gymnasium.make("onze:Onze-v0", episode="round", illegal_action="raise", **arguments)


def native(**arguments):
    return VecEnv(8, episode="round", **arguments)


def new_model(env, policy="MlpPolicy", **network):
    settings = {"n_steps": 8, "batch_size": 64, "n_epochs": 1, "learning_rate": 0.01, "seed": 0}
    return MaskablePPO(policy, env, policy_kwargs={"net_arch": [16], **network}, **settings)


def decisions(kind="features"):
    return onze.GameBatch(20, observation=kind, episode="round").reset()[1:3]


def models_own_answer(model, observations, masks):
    if normalizer := model.get_vec_normalize_env():
        observations = normalizer.normalize_obs(observations)
    model.policy.set_training_mode(False)
    distribution = model.policy.get_distribution(torch.as_tensor(observations), masks)
    return pytest.approx(distribution.distribution.probs.detach().numpy(), abs=1e-6)


class Noisy(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 8)
        self.layers = torch.nn.Sequential(torch.nn.Linear(space.shape[0], 8), torch.nn.Dropout())

    def forward(self, observations):
        return self.layers(observations)


class Sharper(MaskableActorCriticPolicy):
    def _get_action_dist_from_latent(self, latent_pi):
        return super()._get_action_dist_from_latent(20 * latent_pi)


class Scaled(VecEnvWrapper):
    """Keeps the observation space, whatever it does to the observations."""

    def __init__(self, env, factor):
        super().__init__(env)
        self.factor = factor

    def reset(self):
        return self.venv.reset() * self.factor

    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        return observations * self.factor, *rest


class Opponents(BaseCallback):
    """Notes whom each finished episode was against."""

    def __init__(self):
        super().__init__()
        self.met = []

    def _on_step(self):
        self.met += [info["opponent"] for info in self.locals["infos"] if "opponent" in info]
        return True


@pytest.mark.parametrize(
    "build",
    [
        lambda: new_model(single(observation="history")),
        lambda: new_model(VecNormalize(VecMonitor(native()))),
        lambda: new_model(Scaled(VecNormalize(native()), 1)),
        lambda: new_model(native(), Sharper),
        lambda: new_model(native(), features_extractor_class=Noisy, share_features_extractor=False),
    ],
    ids=["Gymnasium", "VecNormalize", "harmless wrapper", "own policy class", "own extractor"],
)
def test_the_policy_follows_the_model_and_its_copies_stay_frozen(build):
    model = build().learn(1)
    policy = as_policy(model)
    rows = decisions(policy.observation)
    assert (policy.options["episode"], policy.figure_warnings) == ("round", ())
    before = policy(*rows)
    assert model.policy.training  # as `learn` left it
    assert before == models_own_answer(model, *rows)
    frozen = pickle.loads(pickle.dumps(copy.deepcopy(policy)))
    model.learn(1)
    assert policy(*rows) == models_own_answer(model, *rows)
    assert not np.allclose(policy(*rows), before, atol=1e-5)
    assert np.array_equal(frozen(*rows), before)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: gymnasium.wrappers.NormalizeObservation(single()), "NormalizeObservation"),
        (lambda: VecFrameStack(native(), 4), "VecFrameStack"),
        (lambda: Scaled(native(), 0.5), "Scaled seems to change observations"),
        (
            lambda: gymnasium.wrappers.TransformObservation(single(), np.sqrt, None),
            "TransformObservation seems to change",
        ),
        (lambda: VecNormalize(VecNormalize(native())), "more than once"),
    ],
)
def test_a_model_that_saw_other_observations_is_refused(build, message):
    with pytest.raises(OnzeError, match=message):
        as_policy(new_model(build()).learn(1))


def test_a_wrapper_that_cannot_be_checked_yet_warns_wherever_the_policy_plays():
    model = new_model(Scaled(native(), 0.5))
    assert as_policy(model, trust_wrappers=True).figure_warnings == ()
    with pytest.warns(OnzeWarning, match="the opponent: .* under Scaled"):
        single(opponent=model)


def test_a_model_without_masks_is_refused():
    with pytest.raises(OnzeError, match="MaskablePPO, not PPO"):
        single(opponent=PPO("MlpPolicy", single()))


def test_a_loaded_model_needs_its_options_and_its_normaliser(tmp_path):
    model = new_model(VecNormalize(native(observation="history"))).learn(1)
    model.save(tmp_path / "model.zip")
    loaded, normalizer = MaskablePPO.load(tmp_path / "model.zip"), model.get_vec_normalize_env()
    with pytest.raises(OnzeError, match="normalizer="):
        as_policy(loaded, episode="round")
    assert "which game" in as_policy(loaded, normalizer=normalizer).figure_warnings[0]
    policy, rows = as_policy(loaded, normalizer=normalizer, episode="round"), decisions("history")
    assert (policy.options, policy.figure_warnings) == ({"episode": "round"}, ())
    assert policy(*rows) == models_own_answer(model, *rows)


def test_a_loaded_model_is_judged_by_what_it_saw_last(tmp_path):
    new_model(Scaled(native(), 0.5)).learn(1).save(tmp_path / "scaled.zip")
    with pytest.raises(OnzeError, match="no observation of Onze's"):
        as_policy(MaskablePPO.load(tmp_path / "scaled.zip"), episode="round")


@pytest.mark.parametrize("kind", ["features", "history", "match_history"])
def test_a_game_that_ended_before_the_learners_move_is_no_sign_of_a_wrapper(kind):
    env = single(observation=kind, seat=1, opponent=Lowest())
    observation, info = env.reset(options={"cards": SEAT_1_NEVER_MOVES})
    assert info["action_mask"][WAIT]
    assert are_unchanged(observation[None], kind, Options.parse(env.game_options))


def test_a_doubt_about_a_file_is_given_once(tmp_path):
    new_model(VecNormalize(native())).learn(1).save(tmp_path / "model.zip")
    with pytest.warns(OnzeWarning, match="the opponent: .*VecNormalize") as caught:
        single(opponent=tmp_path / "model.zip")
    assert len(caught) == 1


def test_a_model_plays_another_game_only_when_told_to():
    model = new_model(native())
    with pytest.raises(OnzeError, match="made for episode='round'"):
        VecEnv(2, opponent=model)
    VecEnv(2, opponent=as_policy(model, transfer=True), num_players=3).reset()
    with pytest.raises(OnzeError, match="reads 'features'"):
        as_policy(new_model(native(observation="history")), transfer=True)


def test_an_env_whose_opponent_is_a_model_can_be_pickled():
    env = native(opponent=Pool({"model": new_model(native()).learn(1)}), seed=0)
    twin = pickle.loads(pickle.dumps(env))
    assert np.array_equal(twin.reset(), env.reset())


@pytest.mark.parametrize(
    "build",
    [
        lambda: VecNormalize(VecMonitor(native(num_players=3))),
        single,
        lambda: make_vec_env(single, 2),
        pytest.param(
            lambda: make_vec_env(
                "onze:Onze-v0", 2, env_kwargs={"episode": "round"}, vec_env_cls=SubprocVecEnv
            ),
            marks=pytest.mark.slow,
        ),
    ],
    ids=["native", "Gymnasium", "DummyVecEnv", "SubprocVecEnv"],
)
def test_self_play_faces_the_model_as_it_was_before_the_rollout(build):
    model, self_play, opponents = new_model(build()), SelfPlay(), Opponents()
    model.learn(1, [self_play, opponents])
    rows = decisions()
    expected = as_policy(model)(*rows)
    model.learn(1, [self_play, opponents], reset_num_timesteps=False)
    assert set(opponents.met) == {"self"}
    pool = model.get_env().get_attr("opponent")[-1]
    assert np.array_equal(pool._members["self"](*rows), expected)
    model.get_env().close()
    assert as_policy(model, episode="round").observation == "features"


def test_self_play_keeps_the_latest_past_beside_the_users_members():
    self_play = SelfPlay(past=2, every=128, past_weight=3, pool=Pool(["greedy"], [0.5]))
    model, opponents = new_model(native()), Opponents()
    for _ in range(8):  # 64 steps each
        model.learn(1, [self_play, opponents], reset_num_timesteps=False)
    assert self_play.pool.weights == {"greedy": 0.5, "self": 1, "step 256": 1.5, "step 384": 1.5}
    assert set(opponents.met) == {"greedy", "self", "step 128", "step 256", "step 384"}


def test_one_seed_gives_one_self_play_run():
    answers = [
        as_policy(new_model(native()).learn(200, SelfPlay(past=2, every=64)))(*decisions())
        for _ in range(2)
    ]
    assert np.array_equal(*answers)


def test_self_play_names_a_foreign_env():
    with pytest.raises(OnzeError, match="Onze's single-agent"):
        new_model(gymnasium.make("CartPole-v1")).learn(1, SelfPlay())
