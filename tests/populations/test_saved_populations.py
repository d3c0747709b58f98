"""Populations in checkpoints and in runs."""

import subprocess
import sys

import numpy as np
import pytest

import onze_agents
from evaluation_helpers import DATA, Blend, saved_network
from exploitability_helpers import RandomTable, round_of
from onze import OnzeError, OnzeWarning
from onze.core.options import Options
from onze_agents import BySeat, Mixture, Run
from onze_agents.cli import main
from onze_agents.loading import stored
from onze_agents.policies.samples import sample_decisions
from onze_agents.policies.scripted import GreedyPolicy
from onze_agents.storage.checkpoint import read_checkpoint, write_checkpoint

GAME = round_of(1, 2, 3, 5, 7, 9, 11)


def assert_same_play(policy, other, tolerance=0.0):
    assert (policy.observation, policy.options) == (other.observation, other.options)
    decisions = sample_decisions(Options.parse(policy.options), policy.observation, 64)
    np.testing.assert_allclose(policy(*decisions), other(*decisions), atol=tolerance + 1e-12)


def new_module(seed):
    import torch

    class Linear(torch.nn.Module):
        observation = "features"

        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(274, 63)

        def forward(self, observations, masks):
            return self.layer(observations).masked_fill(~masks, -torch.inf).softmax(dim=1)

    torch.manual_seed(seed)
    return Linear()


def test_one_file_holds_names_networks_solutions_and_other_populations(tmp_path):
    network = saved_network(tmp_path / "network", observation="history", **GAME)
    names = ["counter", "ismcts?simulations=5&seed=3", "ppo?transfer=true"]
    inner = Mixture([*names, f"{network}?deterministic=true", onze_agents.solve(**GAME)])
    profile = BySeat([Mixture([inner, network, onze_agents.load("random")], [1, 2, 3]), "greedy"])
    profile.save(tmp_path / "profile")
    network.unlink()
    loaded = onze_agents.load(tmp_path / "profile")
    assert_same_play(loaded, profile)
    loaded.save(tmp_path / "again")
    assert_same_play(onze_agents.load(tmp_path / "again"), profile)


def test_the_first_version_still_opens():
    profile = onze_agents.load(DATA / "population_v1.safetensors")
    assert profile.members[0].weights == (0.5, 0.25, 0.25)
    assert onze_agents.exploitability(profile, progress=False).by_seat == pytest.approx(
        [0.671979, 0.288606], abs=1e-5
    )


def test_a_member_that_only_code_describes_is_not_saved(tmp_path):
    class Contrary(GreedyPolicy):
        pass

    for member in RandomTable("features"), Contrary():
        with pytest.raises(OnzeError, match=f"{type(member).__name__} cannot be stored"):
            Mixture(["counter", member], **GAME).save(tmp_path / "mixture")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda header: header["members"][0].update(name="this:s"), "its name must be"),
        (lambda header: header["members"][0].update(name="by-seat:this:s,a"), "its name must be"),
        (lambda header: header["members"][0].update(name="counter?a=1"), "no parameter 'a'"),
        (lambda header: header["members"][0].update(kind="onnx"), "it has no 'file'"),
        (lambda header: header.update(members=["counter"]), "list of JSON objects"),
        (lambda header: header.update(weights=[1, -1]), "weight 1 must be"),
        (lambda header: header.pop("weights"), "it has no 'weights'"),
        (lambda header: header.update(version=2), "upgrade Onze"),
    ],
)
def test_a_changed_file_is_refused_and_imports_nothing(change, cause, tmp_path):
    Mixture(["counter", "greedy"], **GAME).save(file := tmp_path / "mixture")
    checkpoint = read_checkpoint(file)
    change(checkpoint.header)
    write_checkpoint(file, checkpoint)
    with pytest.raises(OnzeError, match=cause):
        onze_agents.load(file)
    assert "this" not in sys.modules


def test_a_run_stores_a_mixture_or_a_name(tmp_path):
    run = Run.create(tmp_path, eval_games=0, **GAME)
    run.add("counter?deterministic=true", 1)
    run.add(mixture := Mixture([run, "random"]), 2)
    assert list(run.checkpoints) == [1, 2]
    assert_same_play(run.policy, mixture)


@pytest.mark.slow
def test_modules_are_exported_once_and_then_play_without_torch(tmp_path, monkeypatch):
    exported, export = [], stored.save
    monkeypatch.setattr(
        stored, "save", lambda *given, **game: exported.append(export(*given, **game))
    )
    run, modules = Run.create(tmp_path, eval_games=0, **GAME), [new_module(0), new_module(1)]
    run.add(Mixture(modules[:1], **GAME), 1)
    run.add(BySeat([Mixture(modules, own, **GAME) for own in ([1, 2], [2, 1])]), 2)
    assert len(exported) == 2
    modules[0].layer.weight.data *= 5  # it has gone on learning
    run.add(mixture := Mixture(modules, **GAME), 3)
    assert len(exported) == 3
    assert_same_play(run.policy, mixture, 1e-5)
    code = f"""
import sys, onze_agents
onze_agents.evaluate({str(tmp_path)!r}, "random", 10)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_a_modules_warnings_are_saved_with_it(tmp_path):
    module = new_module(0)
    module.figure_warnings = ["it was cut short"]
    Mixture([module], **GAME).save(tmp_path / "mixture")
    with pytest.warns(OnzeWarning, match="it was cut short"):
        onze_agents.load(tmp_path / "mixture")


@pytest.mark.slow
def test_a_policy_that_cannot_be_stored_is_measured_and_reaches_the_benchmark(tmp_path, capsys):
    run = Run.create(tmp_path / "run", "blend", eval_games=20, variant="small")
    run.add("greedy", 1, decisions=1000)
    with pytest.warns(OnzeWarning, match="Blend cannot be stored"):
        row = run.add(Blend(1.0), 2, decisions=2000)
    assert (row, list(run.checkpoints)) == (run.progress[-1], [1])
    assert row["against"]["counter"]["win_rate"] == 0.5
    with pytest.raises(OnzeError, match="only the figures of its last policy"):
        onze_agents.load(run)  # and not the older checkpoint

    findings = onze_agents.compare([run], reference=True, progress=False)
    values = [
        onze_agents.exploitability(name, variant="small").value for name in ("greedy", "counter")
    ]
    assert [point.exploitability for point in findings.curves[0].points] == pytest.approx(values)
    run.checkpoints[1].unlink()
    files = ["--report", str(tmp_path / "report.html"), "--csv", str(tmp_path / "curves.csv")]
    main(["evaluate", str(run.folder), "--reference", "--json", str(tmp_path / "all.json"), *files])
    assert f"{values[1]:.4f}" in capsys.readouterr().out
