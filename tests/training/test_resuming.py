"""A stopped run goes on as itself, or is refused."""

import errno
import json
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
import types
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.summary.writer.record_writer import RecordWriter

import onze
import onze_agents
from onze_agents.cli import main
from onze_agents.storage.checkpoint import read_checkpoint
from onze_agents.storage.run_folder import RunFolder
from onze_agents.training.loop import RESUME_VERSION
from training_helpers import (
    complaint,
    files,
    onze_train,
    resume,
    stop_at,
    tiny_run,
    tiny_words,
    weights,
)


@pytest.fixture(scope="module")
def whole_runs(tmp_path_factory):
    return {
        opponent: tiny_run(tmp_path_factory.mktemp(opponent), opponent=opponent)
        for opponent in ("self", "random")
    }


@pytest.fixture(scope="module")
def against_a_file(whole_runs, tmp_path_factory):
    return tiny_run(tmp_path_factory.mktemp("file"), opponent=whole_runs["self"])


@pytest.fixture
def finished(whole_runs, tmp_path):
    return RunFolder(shutil.copytree(whole_runs["self"], tmp_path / "finished"))


def edit(run, change):
    description = json.loads(run.description_file.read_text())
    change(description)
    run.description_file.write_text(json.dumps(description))


@pytest.mark.parametrize(("opponent", "saves"), [("self", 0), ("self", 3), ("random", 1)])
def test_an_interrupted_run_ends_as_if_it_had_not_been(
    tmp_path, monkeypatch, capsys, whole_runs, opponent, saves
):
    replace, allowed = Path.replace, iter(range(saves))

    def replace_until_stopped(partial, path):
        if path == RunFolder(tmp_path).resume_file and next(allowed, None) is None:
            raise KeyboardInterrupt
        return replace(partial, path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_until_stopped)
        assert onze_train(tmp_path, f"--opponent {opponent}") == 130
    assert "--resume" in complaint(capsys)
    assert main(["train", "--out", str(tmp_path), "--resume"]) == 0
    assert weights(tmp_path) == weights(whole_runs[opponent])
    run = RunFolder(tmp_path)
    assert [row["steps"] for row in run.progress()] == [256, 512, 768, 1024]
    logged = EventAccumulator(str(run.tensorboard_folder), purge_orphaned_data=True)
    assert [event.step for event in logged.Reload().Scalars("time/fps")] == [256, 512, 768, 1024]


@pytest.mark.parametrize("writes", range(5))  # run.json, the opponent, a checkpoint, its row, ...
def test_a_requeued_job_gives_the_same_command_wherever_it_was_stopped(
    tmp_path, monkeypatch, whole_runs, against_a_file, writes
):
    (tmp_path / "job.toml").write_text(f"opponent = '{whole_runs['self'].folder}'\nsteps = 9")
    run, flags = RunFolder(tmp_path / "run"), f"--resume auto --config {tmp_path / 'job.toml'}"
    replace, allowed = Path.replace, iter(range(writes))

    def replace_until_stopped(partial, path):
        if next(allowed, None) is None:
            shutil.copy(partial, partial.with_name(".left.1.partial"))  # as a kill would
            raise KeyboardInterrupt
        return replace(partial, path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_until_stopped)
        assert onze_train(run.folder, flags) == 130
    assert run.exists() == (writes > 0)
    assert onze_train(run.folder, flags) == 0
    assert weights(run.folder) == weights(against_a_file)
    assert run.opponent_file.exists()
    assert not list(run.folder.rglob("*.partial"))


def test_auto_leaves_a_finished_run_alone_and_refuses_other_settings(finished, capsys):
    before = files(finished.folder)
    assert onze_train(finished.folder, "--resume auto") == 0
    assert "complete already" in complaint(capsys)
    for keywords, cause in [
        ({"resume": "auto", "seed": 1}, "has seed=0, not 1"),
        ({"resume": "Auto", "variant": "small"}, "a resumed run may change only"),
        ({"resume": "auto", "overwrite": True}, "not both"),
        ({"resume": "always"}, "unless it is 'auto'"),
    ]:
        with pytest.raises(onze.OnzeError, match=cause):
            tiny_run(finished.folder, **keywords)
    with pytest.raises(onze.OnzeError, match="needs `out`"):
        tiny_run(None, resume="auto")
    assert files(finished.folder) == before


def test_a_run_that_its_callback_stopped_resumes(tmp_path, whole_runs):
    assert list(tiny_run(tmp_path, stop_at(512), resume="auto").checkpoints) == [256, 512]
    assert weights(tiny_run(tmp_path, resume="auto")) == weights(whole_runs["self"])


def test_maskable_ppo_resumes_with_its_weights_and_its_optimiser(tmp_path):
    tiny_run(tmp_path, stop_at(512), algorithm="maskable-ppo", learning_rate=1e-4, epochs=1)
    before = read_checkpoint(RunFolder(tmp_path).resume_file, RESUME_VERSION).tensors
    assert list(resume(tmp_path).checkpoints) == [256, 512, 768, 1024]
    after = read_checkpoint(RunFolder(tmp_path).resume_file, RESUME_VERSION).tensors
    assert [state["adam.action_net.bias.step"] for state in (before, after)] == [4, 8]
    assert np.abs(after["weights.action_net.bias"] - before["weights.action_net.bias"]).max() > 0


def test_a_finished_run_can_be_extended_but_not_without_its_resume_file(finished, capsys):
    assert onze_train(finished.folder, "--resume") == 0
    assert "complete already" in complaint(capsys)
    assert max(resume(finished.folder, steps=2048, eval_games=10).checkpoints) == 2048
    assert finished.description()["resumed"] == [[1024, [], {"steps": 1024, "eval_games": 0}]]

    finished.resume_file.unlink()
    before = files(finished.folder)
    with pytest.raises(onze.OnzeError, match=r"resume\.safetensors is missing"):
        resume(finished.folder)
    assert files(finished.folder) == before


@pytest.mark.parametrize("loss", [Path.unlink, lambda file: file.write_bytes(b"cut off")])
def test_a_lost_last_checkpoint_and_log_are_written_again(finished, loss):
    before = files(finished.folder)
    loss(finished.last_checkpoint())
    loss(finished.progress_file)
    resume(finished.folder)
    assert files(finished.folder) == before


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        ("options", "target_score", 5),
        ("options", "four_trigger", "held"),
        ("settings", "learning_rate", 0.5),
        ("settings", "seed", 1),
        ("settings", "temperature", 0.5),
        ("settings", "hidden", [8]),
    ],
)
def test_an_edited_description_is_refused(finished, part, name, value):
    edit(finished, lambda description: description[part].update({name: value}))
    before = files(finished.folder)
    with pytest.raises(onze.OnzeError, match=f"run.json has {name}=.*was trained with"):
        resume(finished.folder, steps=2048)
    assert files(finished.folder) == before


def test_a_missing_key_in_the_description_is_named(finished):
    original = finished.description_file.read_text()
    description = json.loads(original)
    for part in ("options", "settings"):
        for key in description[part]:
            rest = {name: value for name, value in description[part].items() if name != key}
            finished.description_file.write_text(json.dumps(description | {part: rest}))
            with pytest.raises(onze.OnzeError, match=f"has no {key}"):
                resume(finished.folder)
    for key in ("algorithm", "options", "settings"):
        finished.description_file.write_text(json.dumps(description | {key: None}))
        with pytest.raises(onze.OnzeError, match=f"has no {key}"):
            resume(finished.folder)
    needed = {key: description[key] for key in ("version", "algorithm", "options", "settings")}
    finished.description_file.write_text(json.dumps(needed))
    assert max(resume(finished.folder, steps=1280).checkpoints) == 1280


def test_a_flipped_bit_in_the_resume_file_is_called_damage(finished):
    content = finished.resume_file.read_bytes()
    for place in np.linspace(100, len(content) - 1, 8, dtype=int):
        damaged = bytearray(content)
        damaged[place] ^= 64
        finished.resume_file.write_bytes(damaged)
        with pytest.raises(onze.OnzeError, match=r"damaged.* start a new run"):
            resume(finished.folder, steps=2048)


def test_the_opponent_stays_the_same_when_its_run_trains_on_or_is_gone(
    finished, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    opponent = "finished?deterministic=true"
    whole = tiny_run("whole", opponent=opponent)
    for name in ("a", "b"):
        tiny_run(name, stop_at(256), opponent=opponent)
    resume("finished", steps=2048)
    with pytest.raises(onze.OnzeError, match="plays differently"):
        resume("a", opponent="./finished")
    assert weights(resume("a", opponent=opponent)) == weights(whole)
    shutil.rmtree(finished.folder)
    monkeypatch.chdir("a")
    assert weights(resume("../b")) == weights(tmp_path / "whole")


def test_an_opponent_that_is_an_object_must_be_given_again_and_play_the_same(tmp_path):
    tiny_run(tmp_path, stop_at(256), opponent=onze_agents.load("greedy"), steps=512)
    with pytest.raises(onze.OnzeError, match="give the same opponent"):
        resume(tmp_path)
    with pytest.raises(onze.OnzeError, match="plays differently"):
        resume(tmp_path, opponent=onze_agents.load("random"))
    assert max(resume(tmp_path, opponent=onze_agents.load("greedy")).checkpoints) == 512


def test_an_opponent_whose_code_has_changed_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "my_bots", bots := types.ModuleType("my_bots"))
    bots.bot = onze_agents.load("greedy")
    tiny_run(tmp_path, stop_at(256), opponent="my_bots:bot")
    bots.bot = onze_agents.load("random")
    with pytest.raises(onze.OnzeError, match="plays differently"):
        resume(tmp_path)


def command(out, flags):
    return [
        sys.executable,
        str(Path(__file__).parents[2] / "train.py"),
        *tiny_words(out, flags)[1:],
    ]


@pytest.mark.slow
def test_a_run_killed_again_and_again_ends_the_same(tmp_path):
    flags = "--steps 25600 --checkpoints 100 --resume auto"
    assert onze_train(tmp_path / "whole", flags) == 0
    run = RunFolder(tmp_path / "cut")
    for stop in (signal.SIGKILL, signal.SIGINT):
        before = len(run.checkpoints())
        with subprocess.Popen(command(run.folder, flags), stderr=subprocess.PIPE) as child:
            while len(run.checkpoints()) < before + 3 and child.poll() is None:
                time.sleep(0.003)
            child.send_signal(stop)
            assert b"Traceback" not in child.communicate()[1]
        assert child.returncode != 0
    assert weights(resume(run.folder)) == weights(tmp_path / "whole")
    assert len(run.progress()) == 100


@pytest.mark.slow
def test_a_refused_write_stops_the_run_and_keeps_its_checkpoints(finished):
    before = weights(finished.folder), finished.resume_file.read_bytes()
    stopped = subprocess.run(
        command(finished.folder, "--resume --steps 4096"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
        capture_output=True,
        text=True,
    )
    assert stopped.returncode == 1
    assert "Traceback" not in stopped.stderr
    assert "step_00000001024.safetensors is intact" in stopped.stderr
    assert (weights(finished.folder), finished.resume_file.read_bytes()) == before
    assert max(resume(finished.folder, steps=4096).checkpoints) == 4096


def test_a_full_disk_under_tensorboard_gives_no_traceback(tmp_path, monkeypatch, capsys):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(RecordWriter, "write", fail)
    monkeypatch.setattr(threading, "excepthook", threading.__excepthook__)
    assert onze_train(tmp_path, "") == 1
    assert "make room" in complaint(capsys)
