"""A live model as a policy, and as its own opponent."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import (
    SubprocVecEnv,
    VecEnvWrapper,
    VecMonitor,
    VecNormalize,
)

import onze.sb3
from bot_helpers import VARIANTS
from onze import OnzeError, Pool
from onze.core.options import Options
from onze.integrations.sb3_policy import Traces, trained_for
from onze.sb3 import SelfPlay, VecEnv, as_policy
from onze_agents.policies.identity import identify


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


class Recording(Pool):
    def add(self, name, member, weight=None):
        super().add(name, member, weight)
        self.latest = member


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
    assert policy.options["episode"] == "round"
    before = policy(*rows)
    assert model.policy.training  # as `learn` left it
    assert before == models_own_answer(model, *rows)
    frozen = pickle.loads(pickle.dumps(copy.deepcopy(policy)))
    model.learn(1)
    assert policy(*rows) == models_own_answer(model, *rows)
    assert not np.allclose(policy(*rows), before, atol=1e-5)
    assert np.array_equal(frozen(*rows), before)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "change",
    [
        torch.jit.script,
        lambda layer: torch.jit.trace(layer, torch.zeros(1, 16)),
        torch.nn.utils.parametrizations.spectral_norm,
        torch.nn.utils.weight_norm,
    ],
    ids=["script", "trace", "parametrized", "hooked"],
)
def test_self_play_freezes_layers_that_torch_does_not_pickle_or_copy(change):
    model, self_play, rows = new_model(native()), SelfPlay(), decisions()
    model.policy.action_net = change(model.policy.action_net)
    before = as_policy(model)(*rows)
    model.learn(1, self_play)
    frozen = self_play.pool.members["self"]
    assert not np.allclose(as_policy(model)(*rows), before, atol=1e-5)
    assert np.array_equal(frozen(*rows), before)
    assert np.array_equal(pickle.loads(pickle.dumps(frozen))(*rows), before)


def test_a_models_identity_stays_while_it_plays_and_changes_when_it_learns():
    model = MaskablePPO("MlpPolicy", native(), n_steps=8, n_epochs=1).learn(1)
    policy = as_policy(model)
    before = identify(policy).digest
    policy(*decisions())
    assert before is not None
    assert identify(as_policy(model)).digest == before
    assert identify(as_policy(model.learn(1))).digest not in (None, before)


def blanking(env):
    """Leaves rows that Onze could have given, so only the live environment shows it."""
    kept = np.ones(env.observation_space.shape, np.float32)
    kept[onze.observation_layout("features")["unseen"]] = 0
    return kept


class Blanked(gymnasium.Wrapper):
    def step(self, action):
        observation, *rest = self.env.step(action)
        return observation * blanking(self), *rest

    def reset(self, **arguments):
        observation, info = self.env.reset(**arguments)
        return observation * blanking(self), info


@pytest.mark.parametrize(
    "build",
    [
        lambda: Scaled(native(), blanking(single())),
        lambda: Blanked(single()),
        lambda: gymnasium.wrappers.TransformObservation(single(), blanking(single()).__mul__, None),
        lambda: gymnasium.wrappers.TransformAction(single(), int, None),
        pytest.param(
            lambda: make_vec_env(single, 2, wrapper_class=Blanked, vec_env_cls=SubprocVecEnv),
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_wrapper_that_may_change_observations_or_actions_needs_the_users_word(build, tmp_path):
    model = new_model(build())
    model.learn(1).save(tmp_path / "model.zip")
    for refused in (model, MaskablePPO.load(tmp_path / "model.zip", env=model.get_env())):
        with pytest.raises(OnzeError, match="trust_wrappers=True"):
            as_policy(refused)
        assert as_policy(refused, trust_wrappers=True).observation == "features"
    model.get_env().close()


def test_the_libraries_wrappers_need_no_such_proof():
    model = new_model(VecNormalize(make_vec_env(single, 2))).learn(1)
    model.get_env().reset()
    assert as_policy(model)(*decisions()) == models_own_answer(model, *decisions())
    with pytest.raises(OnzeError, match="more than once"):
        as_policy(new_model(VecNormalize(VecNormalize(native()))))


def test_a_loaded_model_knows_its_game_and_needs_its_normaliser(tmp_path):
    model, path = new_model(VecNormalize(native(observation="history"))), tmp_path / "model.zip"
    model.learn(1).save(path)
    model.get_vec_normalize_env().save(tmp_path / "statistics.pkl")
    plain, rows = native(observation="history"), decisions("history")
    for env in (None, plain, VecNormalize(plain), VecNormalize(plain, norm_obs=False)):
        with pytest.raises(OnzeError, match="normalizer="):
            as_policy(MaskablePPO.load(path, env=env, force_reset=env is None or env is plain))
    with pytest.raises(OnzeError, match="normalizer="):
        as_policy(MaskablePPO.load(path, env=VecNormalize(plain)))
    normalizer = VecNormalize.load(tmp_path / "statistics.pkl", plain)
    for policy in (
        as_policy(MaskablePPO.load(path), normalizer=normalizer),
        as_policy(MaskablePPO.load(path, env=normalizer)),
    ):
        assert policy.options == plain.game_options
        assert policy(*rows) == models_own_answer(model, *rows)


def test_a_model_that_was_given_another_game_and_has_not_played_it_needs_options():
    model = new_model(native()).learn(1)
    model.set_env(VecEnv(8))
    with pytest.raises(OnzeError, match="for sure which game"):
        as_policy(model)
    assert as_policy(model, episode="round").options == native().game_options


@pytest.mark.parametrize("kind", ["features", "history", "match_history"])
@pytest.mark.parametrize(
    "options", [{"episode": "round"}, {"num_players": 4, "deck": [2] * 11, **VARIANTS}]
)
def test_no_observation_of_onzes_is_taken_for_a_wrappers(kind, options):
    env, generator = VecEnv(64, seed=0, observation=kind, **options), np.random.default_rng(0)
    seen = [env.reset()]
    for _ in range(30):
        seen.append(env.step(onze.sample_actions(env.action_masks(), generator))[0])
    rows, space = np.concatenate(seen), env.observation_space
    game = Options.parse(options)
    traces = Traces((space.low, space.high), game, rows)
    assert trained_for(traces, {}, False, None, "") == (kind, game)


def test_a_model_plays_another_game_only_when_told_to():
    model = new_model(native())
    with pytest.raises(OnzeError, match=r"made for episode='round'.*transfer=True"):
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
    self_play = SelfPlay(pool=Recording())
    model, opponents = new_model(build()), Opponents()
    model.learn(1, [self_play, opponents])
    rows = decisions()
    expected = as_policy(model)(*rows)
    model.learn(1, [self_play, opponents], reset_num_timesteps=False)
    assert set(opponents.met) == {"self"}
    pool = model.get_env().get_attr("opponent")[-1]
    assert np.array_equal(pool.latest(*rows), expected)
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
