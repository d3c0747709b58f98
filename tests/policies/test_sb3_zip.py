import base64
import io
import json
import os
import pickle
import zipfile

import gymnasium
import numpy as np
import pytest

from evaluation_helpers import some_decisions
from onze import OnzeError
from onze_agents import evaluate, load
from onze_agents.policies import sb3_zip

torch = pytest.importorskip("torch")
sb3_contrib = pytest.importorskip("sb3_contrib")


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
        ({"net_arch": []}, "features"),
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
        return members | {"data": json.dumps(data)}

    load(rewritten(path, in_data))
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


def test_training_under_vec_normalize_is_warned_of(tmp_path):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env = VecNormalize(DummyVecEnv([lambda: gymnasium.make("onze:Onze-v0")]))
    model = sb3_contrib.MaskablePPO("MlpPolicy", env, n_steps=4, batch_size=4, n_epochs=1)
    model.learn(4).save(tmp_path / "a.zip")
    with pytest.warns(UserWarning, match="VecNormalize"):
        load(tmp_path / "a.zip")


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
