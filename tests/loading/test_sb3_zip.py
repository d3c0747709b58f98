import base64
import io
import json
import os
import pickle
import zipfile

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers

import onze
from bot_helpers import VARIANTS
from evaluation_helpers import some_decisions
from onze import OnzeError
from onze.core.errors import OnzeWarning
from onze.core.policy import warnings_of
from onze.engine.actions import WAIT
from onze_agents import evaluate, load
from onze_agents.loading import sb3_zip
from onze_agents.loading.load import resolve
from onze_agents.policies.samples import sample_decisions

torch = pytest.importorskip("torch")
sb3_contrib = pytest.importorskip("sb3_contrib")
vec_env = pytest.importorskip("stable_baselines3.common.vec_env")

SMALL = {"episode": "round", "deck": [1, 1, 1, 0, 1, 1, 1, 0, 1, 0, 1]}


def make(**options):
    return gymnasium.make("onze:Onze-v0", **options)


def trained(env, path, callback=None, steps=4):
    keywords = {"n_steps": 4, "batch_size": 4, "n_epochs": 1, "policy_kwargs": {"net_arch": []}}
    model = sb3_contrib.MaskablePPO("MlpPolicy", env, seed=0, **keywords)
    model.learn(steps, callback).save(path)
    return model


def warnings_about(spec, **options):
    return warnings_of(resolve([spec], options)[0][0])


def saved_model(path, policy_kwargs=None, **options):
    env = gymnasium.make("onze:Onze-v0", **options)
    model = sb3_contrib.MaskablePPO("MlpPolicy", env, policy_kwargs=policy_kwargs, seed=0)
    torch.nn.init.normal_(model.policy.action_net.weight)  # as built, it is all but uniform
    model.save(path)
    return model


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in change(members).items():
            archive.writestr(name, content)
    return path


@pytest.fixture
def path(tmp_path):
    saved_model(tmp_path / "model.zip")
    return tmp_path / "model.zip"


class MakesFolder:
    """Harmless, and shows whether it was unpickled."""

    def __init__(self, folder):
        self.folder = str(folder)

    def __reduce__(self):
        return os.mkdir, (self.folder,)


@pytest.mark.parametrize(
    ("keywords", "observation"),
    [
        (None, "features"),
        ({"net_arch": []}, "match_history"),
        ({"net_arch": {"pi": [8] * 6, "vf": [4]}, "activation_fn": torch.nn.ReLU}, "history"),
    ],
)
def test_a_zip_gives_the_models_own_probabilities(tmp_path, keywords, observation):
    model = saved_model(tmp_path / "a.zip", keywords, observation=observation, num_players=3)
    observations, masks = some_decisions(observation, num_players=3)
    with torch.no_grad():
        expected = model.policy.get_distribution(torch.tensor(observations), masks)
    policy = load(tmp_path / "a.zip", num_players=3)
    assert policy.observation == observation
    assert np.allclose(policy(observations, masks), expected.distribution.probs, atol=1e-5)
    assert evaluate(tmp_path / "a.zip", "random", games=30, num_players=3).games == 30


def test_no_pickle_in_a_zip_is_run(path, tmp_path):
    trace = MakesFolder(tmp_path / "ran")

    def in_data(members):
        data = json.loads(members["data"])
        data["policy_class"][":serialized:"] = base64.b64encode(pickle.dumps(trace)).decode()
        space = pickle.loads(base64.b64decode(data["observation_space"][":serialized:"]))
        both = pickle.dumps([trace, space])
        data["observation_space"][":serialized:"] = base64.b64encode(both).decode()
        return members | {"data": json.dumps(data)}

    load(rewritten(path, in_data), num_players=2)
    weights = io.BytesIO()
    torch.save({"action_net.weight": trace}, weights)
    with pytest.raises(OnzeError, match="holds more than weights"):
        load(rewritten(path, lambda members: members | {"policy.pth": weights.getvalue()}))
    assert not (tmp_path / "ran").exists()


def test_what_cannot_be_rebuilt_is_refused(tmp_path):
    from stable_baselines3 import DQN
    from stable_baselines3.common.torch_layers import FlattenExtractor

    class Halving(FlattenExtractor):
        def forward(self, observations):
            return observations / 2

    path = tmp_path / "a.zip"
    for keywords, message in [
        ({"activation_fn": torch.nn.GELU}, "the activation .*GELU"),
        ({"features_extractor_class": Halving}, "the features extractor .*Halving"),
    ]:
        saved_model(path, keywords)
        with pytest.raises(OnzeError, match=message):
            load(path)
    DQN("MlpPolicy", gymnasium.make("onze:Onze-v0"), buffer_size=1).save(path)
    with pytest.raises(OnzeError, match="not MaskablePPO's MlpPolicy"):
        load(path)


def test_a_zip_for_another_deck_is_named(tmp_path):
    saved_model(tmp_path / "a.zip", observation="history", deck=[2] * 11)
    with pytest.raises(OnzeError, match="give the game options that it was trained on"):
        load(tmp_path / "a.zip")


@pytest.mark.parametrize(
    ("wrap", "wrapper"),
    [
        (wrappers.NormalizeObservation, "NormalizeObservation"),
        (lambda env: wrappers.RescaleObservation(env, np.float32(0), np.float32(1)), "Rescale"),
        (lambda env: wrappers.DtypeObservation(env, np.float64), "DtypeObservation"),
        (lambda env: wrappers.FrameStackObservation(env, 2), "FrameStackObservation"),
        (lambda env: wrappers.TransformObservation(env, lambda row: row / 4, None), "Transform"),
        (
            lambda env: vec_env.VecFrameStack(vec_env.DummyVecEnv([lambda: env]), 4),
            r"VecFrameStack\(4\)",
        ),
    ],
)
@pytest.mark.parametrize("observation", ["features", "history"])
def test_a_zip_trained_on_changed_observations_is_refused(tmp_path, wrap, wrapper, observation):
    trained(wrap(make(observation=observation)), tmp_path / "a.zip")
    with pytest.raises(OnzeError, match=rf"{wrapper}.*onze\.sb3\.as_policy"):
        load(tmp_path / "a.zip")


@pytest.mark.parametrize("norm_obs", [True, False])
def test_training_under_vec_normalize_is_a_warning_that_travels(tmp_path, norm_obs):
    path = tmp_path / "a.zip"
    trained(vec_env.VecNormalize(vec_env.DummyVecEnv([make] * 2), norm_obs=norm_obs), path)
    if not norm_obs:
        assert warnings_about(path, num_players=2) == ()
        return
    with pytest.warns(OnzeWarning, match="VecNormalize"):
        policy = load(path, deterministic=True, num_players=2)
    [warning] = warnings_of(pickle.loads(pickle.dumps(policy)))
    assert "VecNormalize" in warning
    with pytest.warns(OnzeWarning, match="VecNormalize"):
        result = evaluate(f"{tmp_path}/./a.zip?deterministic=true", "random", 4, num_players=2)
    [warning] = result.warnings
    assert warning.count("a.zip") == 1


@pytest.mark.parametrize("observation", ["features", "history", "match_history"])
def test_a_zip_whose_last_game_ended_before_its_move_is_accepted(tmp_path, observation):
    env = make(observation=observation, episode="round")
    model = trained(env, tmp_path / "a.zip")
    for seed in range(100):
        model._last_obs[0], _ = env.reset(seed=seed)
        if env.get_wrapper_attr("action_masks")()[WAIT]:
            break
    assert env.get_wrapper_attr("action_masks")()[WAIT]
    model.save(tmp_path / "a.zip")
    assert warnings_about(tmp_path / "a.zip", episode="round") == ()


@pytest.mark.parametrize(
    "options",
    [SMALL, {"num_players": 3, "reward": "points", **VARIANTS}, {"four_trigger": "held"}],
)
def test_assumed_options_are_named_and_so_is_the_game_that_it_last_saw(tmp_path, options):
    path = tmp_path / "a.zip"
    trained(make(**options), path)
    last_seen, assumed = warnings_about(path)
    assert all(f"{name}={value!r}" in last_seen for name, value in options.items())
    assert "assumed num_players=2, episode='match' and the defaults" in assumed
    [seated], _ = resolve([path], {}, implied={"num_players": 4})
    assert "assumed num_players=4" in warnings_of(seated)[-1]
    assert warnings_about(path, target_score=7) == (last_seen,)
    assert warnings_about(path, **options) == warnings_about(f"{path}?transfer=true") == ()


def test_a_live_model_is_a_spec_and_plays_as_its_zip(tmp_path):
    model = trained(make(observation="match_history", num_players=3), tmp_path / "a.zip")
    [live, stored], game = resolve([model, tmp_path / "a.zip"], {})
    rows = sample_decisions(game, "match_history", 256)
    assert (game.num_players, warnings_of(live)) == (3, ())
    assert rows[0][:, onze.observation_layout("match_history")["earlier_rounds"]].any()
    assert np.allclose(live(*rows), stored(*rows), atol=1e-6)
    assert evaluate(model, "random", games=9, **game.as_dict()).games == 9


def test_a_zip_is_known_whatever_its_name(tmp_path):
    trained(make(), tmp_path / "ppo_gamma_0.95")
    assert load(tmp_path / "ppo_gamma_0.95", num_players=2).observation == "features"


def test_a_checkpoint_callbacks_folder_plays_its_last_zip(tmp_path):
    from stable_baselines3.common.callbacks import CheckpointCallback

    folder, rows = tmp_path / "logs", some_decisions()
    trained(make(), tmp_path / "a.zip", CheckpointCallback(4, str(folder)), steps=12)
    last, earlier = (load(folder / f"rl_model_{n}_steps.zip", num_players=2) for n in (12, 8))
    assert np.array_equal(load(folder, num_players=2)(*rows), last(*rows))
    assert not np.array_equal(earlier(*rows), last(*rows))


@pytest.mark.parametrize("zipped", [True, False])
def test_a_torch_file_or_module_is_pointed_to_save(tmp_path, zipped):
    module = torch.nn.Linear(2, 2)
    torch.save(module.state_dict(), tmp_path / "a.pt", _use_new_zipfile_serialization=zipped)
    for spec in (tmp_path / "a.pt", module):
        with pytest.raises(OnzeError, match=r"onze_agents\.save"):
            load(spec)


def test_a_damaged_zip_is_named(path, monkeypatch):
    with pytest.raises(OnzeError, match=r"did you mean '.*model\.zip'"):
        load(path.with_suffix(""))
    with monkeypatch.context() as patch:
        with zipfile.ZipFile(path.with_name("dense.zip"), "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("data", bytes(2**21))
        patch.setattr(sb3_zip, "MAX_BYTES", 2**20)
        with pytest.raises(OnzeError, match="too large: over 1 MB unpacked"):
            load(path.with_name("dense.zip"))
    for length in (3000, 10, 0):
        rewritten(path, lambda parts, n=length: parts | {"policy.pth": parts["policy.pth"][:n]})
        with pytest.raises(OnzeError, match=r"policy\.pth' is damaged"):
            load(path)
    with pytest.raises(OnzeError, match="has no 'data'"):
        load(rewritten(path, lambda _: {"notes.txt": "hello"}))
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(OnzeError, match="cut off"):
        load(path)
