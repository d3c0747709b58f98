"""`Run.create` and `run.add` give any loop a run folder."""

import collections
import re
import runpy
import shutil
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize

import onze
import onze.sb3
import onze_agents
from evaluation_helpers import saved_network, some_decisions
from onze_agents import Run
from training_helpers import SIX_CARDS, files, resume, stop_at, tiny_run, weights


def assert_same_play(policy, other):
    decisions = some_decisions(**SIX_CARDS)
    np.testing.assert_allclose(policy(*decisions), other(*decisions), atol=1e-4)


def new_model(env=None):
    return MaskablePPO("MlpPolicy", env or onze.sb3.VecEnv(8, **SIX_CARDS), n_steps=8, n_epochs=1)


@pytest.mark.slow
def test_added_files_give_curves_tournaments_seeds_and_a_report(tmp_path):
    runs = []
    for seed in (0, 1):
        settings = {"rate": np.float32(0.5), "data": Path("here")}
        common = {"settings": settings, "eval_games": 20, "log_exploitability": True}
        run = Run.create(tmp_path / str(seed), "my-dqn", seed, **common, **SIX_CARDS)
        for steps in (0, 1e3):
            file = saved_network(tmp_path / "latest", seed + int(steps), **SIX_CARDS)
            row = run.add(file, steps, loss=torch.tensor(0.25, requires_grad=True), kl=np.nan)
        runs.append(run)
    assert row == run.progress[-1]
    assert row["metrics"] == {"loss": 0.25, "kl": None}
    assert row["against"]["counter"]["games"] == 20
    exact = onze_agents.exploitability(run, progress=False).value
    assert row["exploitability"]["value"] == pytest.approx(exact)
    assert run.settings.items() >= {"seed": 1, "rate": 0.5, "data": "here"}.items()
    assert_same_play(run.policy, onze_agents.load(file))

    assert "step 1,000" in str(onze_agents.compare([run], tournament=True, games=20))
    findings = onze_agents.compare(runs, against=["random"], over_seeds=True, games=20)
    findings.save(tmp_path / "report.html")
    assert "my-dqn" in (tmp_path / "report.html").read_text()


@pytest.fixture
def normalised(tmp_path):
    """A model, which is also in saved/model.zip, and the spec that names its statistics."""
    model = new_model(VecNormalize(onze.sb3.VecEnv(8, **SIX_CARDS))).learn(64)
    (tmp_path / "saved").mkdir()
    model.save(tmp_path / "saved/model.zip")
    model.get_env().save(tmp_path / "saved/env.pkl")
    return model, f"{tmp_path}/saved/model.zip?statistics={tmp_path}/saved/env.pkl"


def test_a_zip_is_added_only_to_a_run_of_its_own_game(tmp_path):
    model, run = new_model(), Run.create(tmp_path / "run", eval_games=0, **SIX_CARDS)
    model.save(tmp_path / "model.zip")
    run.add(tmp_path / "model.zip", 5)
    assert onze_agents.load(run.checkpoints[5]).options == run.options
    assert_same_play(run.policy, onze.sb3.as_policy(model))
    other = Run.create(tmp_path / "other", eval_games=0)
    for network in (tmp_path / "model.zip", model):
        with pytest.raises(onze.OnzeError, match=r"made for|trained on"):
            other.add(network, 5)
    assert not other.checkpoints


def test_a_zip_is_added_with_its_normaliser_or_refused(tmp_path, normalised):
    (model, spec), run = normalised, Run.create(tmp_path / "run", eval_games=0, **SIX_CARDS)
    with pytest.raises(onze.OnzeError, match=r"VecNormalize.*\?statistics="):
        run.add(tmp_path / "saved/model.zip", 64)
    run.add(spec, 64)
    shutil.rmtree(tmp_path / "saved")
    assert_same_play(run.policy, onze.sb3.as_policy(model))


def test_a_zip_as_the_opponent_is_kept_with_its_game_and_its_normaliser(tmp_path, normalised):
    model, spec = normalised
    with pytest.raises(onze.OnzeError, match="VecNormalize"):
        tiny_run(tmp_path / "cut", opponent=tmp_path / "saved/model.zip")
    settings = {"opponent": f"{spec}&deterministic=true", "steps": 512, "resume": "auto"}
    whole = tiny_run(tmp_path / "whole", **settings)
    assert whole.options == onze.Game(**SIX_CARDS).options
    tiny_run(tmp_path / "cut", stop_at(256), **settings)
    shutil.rmtree(tmp_path / "saved")
    assert weights(tiny_run(tmp_path / "cut", **settings)) == weights(whole)
    kept = onze_agents.load(tmp_path / "cut/opponent.checkpoint")
    assert_same_play(kept, onze.sb3.as_policy(model))


def test_an_older_run_goes_on_against_the_bare_zip_that_it_kept(tmp_path, normalised):
    bare = new_model()
    bare.set_parameters(normalised[0].get_parameters())
    bare.save(tmp_path / "bare.zip")
    tiny_run(tmp_path / "run", stop_at(256), opponent=tmp_path / "bare.zip", steps=512)
    shutil.copy(tmp_path / "saved/model.zip", tmp_path / "run/opponent.checkpoint")
    assert max(resume(tmp_path / "run").checkpoints) == 512


@pytest.mark.slow
def test_a_live_model_is_stored_with_its_normaliser_and_a_reopened_run_goes_on(
    tmp_path, normalised
):
    model, run = normalised[0], Run.create(tmp_path / "run", eval_games=0, **SIX_CARDS)
    run.add(model, model.num_timesteps)
    Run(run.folder).add(run.checkpoints[64], 65)
    assert [file.suffix for file in run.checkpoints.values()] == [".onnx", ".onnx"]
    assert_same_play(run.policy, onze.sb3.as_policy(model))


def test_any_mapping_or_sequence_is_stored_as_what_it_holds(tmp_path):
    net = collections.UserDict(widths=collections.UserList([64, np.int64(32)]))
    settings = types.MappingProxyType({"net": net, "seeds": range(2), "seed": 3.0})
    run = Run.create(tmp_path / "run", seed=3.0, settings=settings, num_players=3.0)
    assert run.settings.items() >= {"net": {"widths": [64, 32]}, "seeds": [0, 1]}.items()
    assert repr((run.settings["seed"], run.options["num_players"])) == "(3, 3)"
    with pytest.raises(onze.OnzeError, match=r"cannot hold .*ReLU.* give a name"):
        Run.create(tmp_path / "other", settings={"activation": torch.nn.ReLU})
    assert not (tmp_path / "other").exists()


def test_what_does_not_belong_in_a_run_is_refused_and_changes_nothing(tmp_path):
    run = Run.create(tmp_path / "run", eval_games=0, **SIX_CARDS)
    good = saved_network(tmp_path / "good", **SIX_CARDS)
    run.add(good, 10)
    before = files(run.folder)
    for network, steps, metrics, cause in [
        (good, 10, {}, "steps must be at least 11"),
        (good, -1, {}, "steps must be from 0"),
        (good, 11, {"loss": [1, 2]}, "loss must be one number"),
        (tmp_path / "missing", 11, {}, "does not exist"),
        (saved_network(tmp_path / "match"), 11, {}, "was made for"),
        (saved_network(tmp_path / "h", observation="history", **SIX_CARDS), 11, {}, "'history'"),
        (lambda observations, masks: masks, 11, {}, "is not a Policy"),
    ]:
        with pytest.raises(onze.OnzeError, match=cause):
            run.add(network, steps, **metrics)
    with pytest.raises(onze.OnzeError, match="already holds a run"):
        Run.create(run.folder)
    with pytest.raises(onze.OnzeError, match="the argument seed is 0"):
        Run.create(run.folder, settings={"seed": 4}, overwrite=True)
    with pytest.raises(onze.OnzeError, match="leave log_exploitability off"):
        Run.create(run.folder, "a", 0, "match_history", log_exploitability=True, overwrite=True)
    with pytest.raises(onze.OnzeError, match="only the program that trained it"):
        resume(run.folder)
    assert files(run.folder) == before
    assert not Run.create(run.folder, overwrite=True).checkpoints
    with pytest.raises(onze.OnzeError, match="`train` made the run"):
        tiny_run(tmp_path / "trained", steps=1, **SIX_CARDS).add(good, 999)


def test_a_checkpoint_that_a_kill_left_without_its_row_never_outranks_a_newer_one(tmp_path):
    run, file = Run.create(tmp_path / "run", eval_games=0), saved_network(tmp_path / "file")
    run.add(file, 10)
    (run.checkpoints[10].parent / "step_00000000030.onnx").write_bytes(b"left behind")
    with pytest.raises(onze.OnzeError, match="at least 30"):
        run.add(file, 20)
    run.add(file, 30)
    assert sorted(run.checkpoints[10].parent.iterdir()) == list(run.checkpoints.values())
    assert run.checkpoints[30].suffix == ".safetensors"


@pytest.mark.slow
def test_a_run_needs_no_torch(tmp_path):
    code = f"""
import sys, onze_agents
run = onze_agents.Run.create({str(tmp_path / "run")!r}, eval_games=0)
run.add({str(saved_network(tmp_path / "file"))!r}, 1)
assert run.policy and onze_agents.train and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_magnetic_mirror_descent_becomes_less_exploitable(tmp_path, monkeypatch, capsys):
    example = Path(__file__).parents[2] / "examples" / "magnetic_mirror_descent.py"
    words = ["--out", str(tmp_path), "--updates", "60", "--checkpoints", "1"]
    words += ["--learning-rate", "3e-3", "--magnet", "0.05"]
    monkeypatch.setattr(sys, "argv", [str(example), *words])
    runpy.run_path(str(example), run_name="__main__")
    first, last = (row["exploitability"] for row in Run(tmp_path).progress)
    assert first["kind"] == last["kind"] == "exact"
    assert last["value"] < 0.6 * first["value"]
    assert len(re.findall("exact exploitability", capsys.readouterr().out)) == 2
    assert onze_agents.evaluate(tmp_path, "random", games=2000).interval[0] > 0.6
