import base64
import io
import json
import os
import pickle
import re
import shutil
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers

import onze
import onze.sb3
from bot_helpers import VARIANTS
from evaluation_helpers import network, some_decisions
from onze import OnzeError
from onze.core.options import Options
from onze_agents import Run, evaluate, load
from onze_agents.loading import sb3_zip
from onze_agents.loading.load import resolve
from onze_agents.policies.samples import sample_decisions

torch = pytest.importorskip("torch")
sb3_contrib = pytest.importorskip("sb3_contrib")
stable_baselines3 = pytest.importorskip("stable_baselines3")
vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
callbacks = pytest.importorskip("stable_baselines3.common.callbacks")

SMALL = {"episode": "round", "deck": [1, 1, 1, 0, 1, 1, 1, 0, 1, 0, 1]}
QUICK = {"n_steps": 4, "batch_size": 4, "n_epochs": 1, "policy_kwargs": {"net_arch": []}}


def make(**options):
    return gymnasium.make("onze:Onze-v0", **options)


def trained(env, path, callback=None, steps=4):
    model = sb3_contrib.MaskablePPO("MlpPolicy", env, seed=0, **QUICK)
    model.learn(steps, callback).save(path)
    return model


def without_label(members):
    """As a zip is whose environment did not name its game."""
    data = json.loads(members["data"])
    del data["observation_space"]["onze"]
    return members | {"data": json.dumps(data)}


def assert_same_play(policy, model):
    rows = some_decisions(policy.observation)
    assert np.allclose(policy(*rows), onze.sb3.as_policy(model)(*rows), atol=1e-6)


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
    policy = load(tmp_path / "a.zip")
    assert (policy.observation, policy.options["num_players"]) == (observation, 3)
    assert np.allclose(policy(observations, masks), expected.distribution.probs, atol=1e-5)


def test_no_pickle_in_a_zip_is_run(path, tmp_path):
    trace = MakesFolder(tmp_path / "ran")

    def in_data(members):
        data = json.loads(members["data"])
        for field in ("policy_class", "observation_space"):
            data[field][":serialized:"] = base64.b64encode(pickle.dumps(trace)).decode()
        return members | {"data": json.dumps(data)}

    (tmp_path / "statistics.pkl").write_bytes(pickle.dumps(trace))
    with pytest.raises(OnzeError, match="did not write it"):
        load(f"{path}?statistics={tmp_path}/statistics.pkl")
    with pytest.raises(OnzeError, match="its data is damaged"):
        load(rewritten(shutil.copy(path, tmp_path / "copy.zip"), in_data))
    weights = io.BytesIO()
    torch.save({"action_net.weight": trace}, weights)
    with pytest.raises(OnzeError, match="holds more than weights"):
        load(rewritten(path, lambda members: members | {"policy.pth": weights.getvalue()}))
    assert not (tmp_path / "ran").exists()


def test_what_cannot_be_rebuilt_is_refused(tmp_path):
    from stable_baselines3.common.torch_layers import FlattenExtractor

    class Halving(FlattenExtractor):
        def forward(self, observations):
            return observations / 2

    path = tmp_path / "a.zip"
    for keywords, message in [
        ({"activation_fn": torch.nn.GELU}, "the activation .*GELU"),
        ({"features_extractor_class": Halving}, "the features extractor .*Halving"),
    ]:
        model = saved_model(path, keywords)
        with pytest.raises(OnzeError, match=f"{message}.*MaskablePPO.load"):
            load(path)
        assert_same_play(load(sb3_contrib.MaskablePPO.load(path)), model)


@pytest.mark.parametrize("name", ["A2C", "DQN", "TRPO", "QRDQN", "RecurrentPPO"])
def test_another_algorithm_is_refused_and_the_manuals_policy_plays_it(tmp_path, name):
    algorithm = getattr(stable_baselines3, name, None) or getattr(sb3_contrib, name)
    keywords = {"buffer_size": 1} if "DQN" in name else {}
    model = algorithm("MlpLstmPolicy" if "Rec" in name else "MlpPolicy", make(), **keywords)
    model.save(tmp_path / "a.zip")
    for spec in (tmp_path / "a.zip", model):
        with pytest.raises(OnzeError, match=r"docs/sb3\.md shows\. A recurrent model cannot"):
            load(spec)
    if name != "RecurrentPPO":
        page, names = (Path(__file__).parents[2] / "docs" / "sb3.md").read_text(), {}
        exec(re.search(r"import torch\n+class Masked.*?(?=```)", page, re.DOTALL)[0], names)
        policy = names["Masked"](algorithm.load(tmp_path / "a.zip"))
        assert evaluate(policy, "random", games=4).games == 4


@pytest.mark.parametrize("observation", ["features", "history"])
def test_a_zip_plays_its_own_game_and_no_other(tmp_path, observation):
    path = tmp_path / "a.zip"
    trained(make(variant="small", observation=observation), path)
    assert resolve([path], {})[1].variant == "small"
    for other in ({"variant": "match"}, {"target_score": 5}):
        with pytest.raises(OnzeError, match="was made for") as refusal:
            load(path, **other)
        assert ("a.zip?transfer=true" in str(refusal.value)) == (observation == "features")
    if observation == "features":
        assert resolve([f"{path}?transfer=true"], {"variant": "match"})[1].variant == "match"


@pytest.mark.parametrize(
    ("options", "observation"),
    [(SMALL, "history"), ({"num_players": 3, "reward": "points", **VARIANTS}, "features")],
)
def test_a_zip_that_does_not_say_its_game_needs_options(tmp_path, options, observation):
    path = tmp_path / "a.zip"
    trained(make(observation=observation, **options), path)
    rewritten(path, without_label)
    with pytest.raises(OnzeError, match=r"[gG]ive th.* game"):
        resolve([path, network(**options)], {}, implied={"num_players": 3})
    with pytest.raises(OnzeError, match=r"was made for|Give the game options"):
        load(path, variant="match")
    assert load(path, **options).options == Options.parse(options).as_dict()
    assert make(opponent=path, **options).reset()


@pytest.mark.parametrize("later", [SMALL, {"target_score": 40, "reward": "points"}])
def test_a_zip_that_went_on_in_another_game_needs_options(tmp_path, later):
    path = tmp_path / "a.zip"
    model = trained(make(), path)
    model.set_env(make(**later))
    model.learn(4).save(path)
    assert load(model).options == load(path, **later).options == Options.parse(later).as_dict()
    for options in ({}, {"variant": "match"}):
        with pytest.raises(OnzeError, match=r"for sure|was made for|give its target_score"):
            load(path, **options)


@pytest.mark.parametrize(("observation", "counts_on"), [("features", False), ("history", True)])
def test_a_zip_whose_later_game_does_not_show_is_not_scored_on_its_first(
    tmp_path, observation, counts_on
):
    path, later = tmp_path / "a.zip", make(observation=observation, target_score=5)
    model = trained(make(observation=observation), path)
    # As in a zip of version 0.2, whose plain Box let the model move.
    model.env, model._last_obs = vec_env.DummyVecEnv([lambda: later]), None
    model.learn(4, reset_num_timesteps=not counts_on).save(path)
    for spec in (path, sb3_contrib.MaskablePPO.load(path)):
        with pytest.raises(OnzeError, match="learned more than once"):
            load(spec)
    assert load(path, variant="match").options == Options.parse({}).as_dict()
    model.observation_space = later.observation_space
    model.save(path)
    assert load(path, target_score=5).options == load(model).options


@pytest.mark.parametrize(
    ("observation", "change"),
    [("history", {"forced_discard": "inert"}), ("features", {"target_score": 5})],
)
@pytest.mark.parametrize("build", [make, lambda **options: onze.sb3.VecEnv(1, **options)])
def test_a_model_moves_to_a_game_that_would_not_show_only_with_its_space(
    tmp_path, build, observation, change
):
    path, later = tmp_path / "a.zip", build(observation=observation, **change)
    model = sb3_contrib.MaskablePPO("MlpPolicy", build(observation=observation), **QUICK)
    model.save(path)
    for move in (model.set_env, lambda env: sb3_contrib.MaskablePPO.load(path, env)):
        move(build(observation=observation))
        with pytest.raises(ValueError, match=f"spaces do not match.*{next(iter(change))}="):
            move(later)
    own_space = {"observation_space": later.observation_space}
    loaded = sb3_contrib.MaskablePPO.load(path, later, custom_objects=own_space)
    model.observation_space = later.observation_space
    model.set_env(later)
    for moved in (model, loaded):
        moved.learn(4).save(path)
        assert load(path).options == Options.parse(change).as_dict()


def test_the_class_that_saved_zips_name_stays_where_it_is():
    assert type(make().observation_space) is pickle.loads(b"conze.envs.conventions\nGameBox\n.")


def test_a_zip_that_learned_twice_needs_no_options_if_its_features_show_its_game(tmp_path):
    trained(onze.sb3.VecEnv(16), tmp_path / "a.zip").learn(4).save(tmp_path / "a.zip")
    assert resolve([tmp_path / "a.zip"], {})[1].variant == "match"


def transformed(change):
    return lambda env: wrappers.TransformObservation(env, lambda row: change(row, env), None)


def without_deductions(row, _):
    row[onze.observation_layout("features")["may_hold"]] = 0
    return row


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("wrap", "observation"),
    [
        (wrappers.NormalizeObservation, "features"),
        (lambda env: wrappers.DtypeObservation(env, np.float64), "features"),
        (lambda env: vec_env.VecFrameStack(vec_env.DummyVecEnv([lambda: env]), 4), "history"),
        (transformed(lambda row, _: row / 11), "history"),
        (transformed(lambda row, env: row / env.observation_space.high), "history"),
        (transformed(lambda row, _: np.sqrt(row)), "features"),
        (transformed(without_deductions), "features"),
        (
            lambda env: vec_env.VecNormalize(
                vec_env.DummyVecEnv([lambda: transformed(lambda row, _: row / 2)(env)])
            ),
            "features",
        ),
    ],
)
def test_a_model_trained_on_changed_observations_is_refused(tmp_path, wrap, observation):
    path = tmp_path / "a.zip"
    model = trained(wrap(make(observation=observation)), path)
    for spec in (path, model, sb3_contrib.MaskablePPO.load(path)):
        with pytest.raises(OnzeError, match="repeats the wrapper's work"):
            load(spec, variant="match")


def test_a_zip_that_kept_no_observation_needs_the_users_word(tmp_path):
    model = trained(make(), tmp_path / "a.zip")
    model.set_env(make())
    model.save(tmp_path / "a.zip")
    with pytest.raises(OnzeError, match="trust_wrappers=True"):
        load(tmp_path / "a.zip")
    loaded = sb3_contrib.MaskablePPO.load(tmp_path / "a.zip")
    assert_same_play(onze.sb3.as_policy(loaded, trust_wrappers=True), model)


def test_the_statistics_beside_a_zip_or_in_its_spec_are_applied_and_kept(tmp_path):
    env = vec_env.VecNormalize(onze.sb3.VecEnv(4), clip_obs=np.float32(2))
    folder, path = tmp_path / "logs", tmp_path / "a.zip"
    model = trained(env, path, callbacks.CheckpointCallback(2, str(folder), save_vecnormalize=True))
    torch.nn.init.normal_(model.policy.action_net.weight, std=0.1)
    for file in (path, folder / "rl_model_16_steps.zip"):
        model.save(file)
    with pytest.raises(OnzeError, match=r"VecNormalize.*\?statistics=PATH"):
        load(path)
    statistics = folder / "rl_model_vecnormalize_16_steps.pkl"
    run = Run.create(tmp_path / "run", eval_games=0)
    run.add(folder, 16)
    for spec in (folder, f"{path}?statistics={statistics}", run):
        assert_same_play(pickle.loads(pickle.dumps(load(spec))), model)

    trained(make(), path)
    with pytest.raises(OnzeError, match="not its own"):
        load(f"{path}?statistics={statistics}")
    vec_env.VecNormalize(onze.sb3.VecEnv(4, observation="history")).save(statistics)
    with pytest.raises(OnzeError, match="not those of an observation"):
        load(folder)


@pytest.mark.parametrize(
    ("observation", "other"),
    [
        ("features", {"num_players": 4}),
        ("features", {"target_score": 5}),
        ("history", {"forced_discard": "inert"}),
    ],
)
def test_statistics_of_another_game_are_refused(tmp_path, observation, other):
    path, own, foreign = tmp_path / "a.zip", tmp_path / "own.pkl", tmp_path / "foreign.pkl"
    env = vec_env.VecNormalize(onze.sb3.VecEnv(16, observation=observation))
    other_env = vec_env.VecNormalize(onze.sb3.VecEnv(4, observation=observation, **other))
    model = trained(env, path)
    other_env.reset()
    env.save(own)
    other_env.save(foreign)
    assert_same_play(load(f"{path}?statistics={own}"), model)
    refusal = f"statistics are of a game with {next(iter(other))}="
    with pytest.raises(OnzeError, match=refusal):
        load(f"{path}?statistics={foreign}")
    with pytest.raises(OnzeError, match=refusal):
        onze.sb3.as_policy(model, normalizer=other_env)
    if "num_players" in other:  # `load` gives them the space of its environment
        with pytest.raises(OnzeError, match=refusal):
            onze.sb3.as_policy(model, normalizer=vec_env.VecNormalize.load(foreign, env.venv))
        elsewhere = vec_env.VecNormalize.load(own, other_env.venv)
        policy = onze.sb3.as_policy(model, normalizer=elsewhere, transfer=True)
        assert (policy.options, policy.trained_on) == ({}, env.game_options)


@pytest.mark.slow  # importing torch's compiler takes seconds
@pytest.mark.parametrize("part", ["policy", "policy.mlp_extractor", "policy.action_net"])
def test_a_compiled_model_plays_live_as_a_zip_and_against_itself(tmp_path, part):
    model = saved_model(tmp_path / "plain.zip", {"net_arch": [8]})
    owner, name = (model.policy if "." in part else model), part.rpartition(".")[2]
    setattr(owner, name, torch.compile(getattr(owner, name), backend="eager"))
    model.save(tmp_path / "a.zip")
    for spec in (tmp_path / "plain.zip", tmp_path / "a.zip"):
        assert_same_play(load(spec), model)
    self_play = onze.sb3.SelfPlay()
    model.learn(4, [self_play, callbacks.ConvertCallback(lambda *_: False)])
    assert_same_play(self_play.pool.members["self"], model)


def test_a_zip_whose_normaliser_scaled_only_rewards_needs_no_statistics(tmp_path):
    model = trained(vec_env.VecNormalize(onze.sb3.VecEnv(4), norm_obs=False), tmp_path / "a.zip")
    assert_same_play(load(tmp_path / "a.zip"), model)


def test_a_live_model_is_a_spec_and_plays_as_its_zip(tmp_path):
    model = trained(make(observation="match_history", num_players=3), tmp_path / "a.zip")
    [live, stored], game = resolve([model, tmp_path / "a.zip"], {})
    rows = sample_decisions(game, "match_history", 256)
    assert game.num_players == 3
    assert rows[0][:, onze.observation_layout("match_history")["earlier_rounds"]].any()
    assert np.allclose(live(*rows), stored(*rows), atol=1e-6)


def test_a_zip_is_known_whatever_its_name(tmp_path):
    trained(make(), tmp_path / "ppo_gamma_0.95")
    assert load(tmp_path / "ppo_gamma_0.95").observation == "features"


def test_a_checkpoint_callbacks_folder_plays_its_last_zip(tmp_path):
    folder, rows = tmp_path / "logs", some_decisions()
    trained(make(), tmp_path / "a.zip", callbacks.CheckpointCallback(4, str(folder)), steps=12)
    last, earlier = (load(folder / f"rl_model_{n}_steps.zip") for n in (12, 8))
    assert np.array_equal(load(folder)(*rows), last(*rows))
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
