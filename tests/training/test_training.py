import json
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import onze_agents
from onze_agents.cli import main
from onze_agents.storage.checkpoint import read_checkpoint
from onze_agents.storage.run_folder import RunFolder
from onze_agents.training import folder, snapshot
from onze_agents.training.learner import Learner

SAMPLE_RUN = Path(__file__).parents[1] / "data" / "run_v1"
TINY = "--num-envs 32 --rollout-steps 8 --batch-size 128 --hidden 16 --threads 1 --device cpu"


def words(out, flags=""):
    return ["train", "--out", str(out), *f"{TINY} --steps 1024 --eval-games 0 {flags}".split()]


def train(out, flags=""):
    return main(words(out, flags))


def weights(out):
    tensors = read_checkpoint(RunFolder(out).last_checkpoint()).tensors
    return b"".join(tensors[name].tobytes() for name in sorted(tensors))


def files(out):
    return {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}


def complaint(capsys):
    error = capsys.readouterr().err
    assert "Traceback" not in error
    return error.splitlines()[-1]


def test_a_run_keeps_its_settings_curves_and_results(tmp_path, capsys):
    flags = "--checkpoints 2 --eval-games 100 --log-exploitability --seed 3 --report"
    assert train(tmp_path, f"{flags} --episode round --deck 1,0,1,0,1,1,1,0,0,0,1") == 0
    run = RunFolder(tmp_path)
    description = run.description()
    assert description["settings"]["seed"] == 3
    assert description["options"]["episode"] == "round"
    assert description["versions"]["torch"] == torch.__version__
    assert list(run.checkpoints()) == [512, 1024] == [row["steps"] for row in run.progress()]
    last = run.progress()[-1]
    assert last["against"]["counter"]["games"] == 100
    exact = onze_agents.exploitability(tmp_path, progress=False)
    assert last["exploitability"]["value"] == pytest.approx(exact.value)
    logged = set(EventAccumulator(str(run.tensorboard_folder)).Reload().Tags()["scalars"])
    assert {"train/entropy_loss", "train/approx_kl", "train/clip_fraction", "time/fps"} <= logged
    assert {"win_rate/random", "exploitability/exact"} <= logged
    printed = capsys.readouterr().out
    assert all(name in printed for name in ("random", "greedy", "counter"))
    assert "exploitability" in run.report_file.read_text().lower()


@pytest.mark.parametrize("opponent", ["self", "random"])
def test_training_learns(tmp_path, opponent):
    flags = "--num-envs 256 --batch-size 256 --hidden 32 --steps 60000 --episode round"
    assert train(tmp_path, f"{flags} --opponent {opponent} --checkpoints 1") == 0
    assert onze_agents.evaluate(tmp_path, "random", games=4000, progress=False).interval[0] > 0.6


@pytest.mark.parametrize(
    "flags",
    [
        "--num-players 3 --reward points --opponent counter",
        "--num-players 4 --observation history --no-aside-face-up --four-trigger held",
        # Only seat 0 ever moves.
        "--num-players 4 --deck 1,1,1,1,1,0,0,0,0,0,1 --episode round --opponent random",
    ],
)
def test_any_options_give_a_checkpoint_that_plays(tmp_path, flags):
    assert train(tmp_path, flags) == 0
    assert onze_agents.evaluate(tmp_path, "random", games=12, progress=False).games == 12


def test_the_seed_decides_the_weights(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert train(tmp_path / name, f"--seed {seed}") == 0
    assert weights(tmp_path / "a") == weights(tmp_path / "b") != weights(tmp_path / "c")


@pytest.mark.parametrize("opponent", ["self", "random"])
@pytest.mark.parametrize("saves", [0, 1, 3])
def test_a_stopped_run_ends_as_if_it_had_not_been(tmp_path, monkeypatch, capsys, opponent, saves):
    flags = f"--opponent {opponent} --checkpoints 4"
    train(tmp_path / "whole", flags)
    save, allowed = snapshot.save, iter(range(saves))

    def save_until_stopped(*arguments):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        save(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(snapshot, "save", save_until_stopped)
        assert train(tmp_path / "cut", flags) == 130
    assert "--resume" in complaint(capsys)
    assert main(["train", "--out", str(tmp_path / "cut"), "--resume"]) == 0
    assert weights(tmp_path / "cut") == weights(tmp_path / "whole")
    assert [row["steps"] for row in RunFolder(tmp_path / "cut").progress()] == [256, 512, 768, 1024]
    logged = EventAccumulator(
        str(RunFolder(tmp_path / "cut").tensorboard_folder), purge_orphaned_data=True
    )
    assert [event.step for event in logged.Reload().Scalars("time/fps")] == [256, 512, 768, 1024]


def command(out, flags):
    return [sys.executable, str(Path(__file__).parents[2] / "train.py"), *words(out, flags)[1:]]


@pytest.mark.slow
def test_a_run_killed_again_and_again_ends_the_same(tmp_path):
    flags = "--steps 100000 --checkpoints 100 --threads 2"
    subprocess.run(command(tmp_path / "whole", flags), check=True, capture_output=True)
    run = RunFolder(tmp_path / "cut")
    for attempt, stop in enumerate([signal.SIGKILL, signal.SIGINT, signal.SIGKILL]):
        before = len(run.checkpoints())
        again = " --resume" * (attempt > 0)
        with subprocess.Popen(command(run.folder, flags + again), stderr=subprocess.PIPE) as child:
            while len(run.checkpoints()) < before + 3 + attempt and child.poll() is None:
                time.sleep(0.003)
            child.send_signal(stop)
            assert b"Traceback" not in child.communicate()[1]
        assert child.returncode != 0
    subprocess.run(command(run.folder, flags + " --resume"), check=True, capture_output=True)
    assert weights(run.folder) == weights(tmp_path / "whole")
    assert len(run.progress()) == 100


@pytest.mark.slow
def test_a_refused_write_stops_the_run_and_keeps_its_checkpoints(tmp_path):
    train(tmp_path)
    before = weights(tmp_path), RunFolder(tmp_path).resume_file.read_bytes()
    stopped = subprocess.run(
        command(tmp_path, "--resume --steps 4096"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
        capture_output=True,
        text=True,
    )
    assert stopped.returncode == 1
    assert "Traceback" not in stopped.stderr
    assert "step_00000001024.safetensors is intact" in stopped.stderr
    assert (weights(tmp_path), RunFolder(tmp_path).resume_file.read_bytes()) == before
    assert train(tmp_path, "--resume --steps 4096") == 0


def test_a_diverged_run_stops_with_its_last_good_checkpoint(tmp_path, monkeypatch, capsys):
    update = Learner.train

    def update_with_a_wild_step(learner):
        if learner.num_timesteps == 512:
            learner.lr_schedule = lambda _: 1e30
        update(learner)

    monkeypatch.setattr(Learner, "train", update_with_a_wild_step)
    assert train(tmp_path, "--checkpoints 4") == 1
    message = complaint(capsys)
    assert "diverged" in message
    assert "step_00000000512.safetensors is intact" in message
    assert onze_agents.evaluate(tmp_path, "random", games=2, progress=False).games == 2


def test_a_run_is_replaced_only_on_request(tmp_path, capsys):
    train(tmp_path)
    (tmp_path / "checkpoints" / "notes.txt").write_text("mine")
    before = files(tmp_path)
    for flags, cause in [
        ("", "already holds a run"),
        ("--resume --seed 5", "seed=0, not 5"),
        ("--resume --num-players 3", "num_players=2, not 3"),
        ("--resume --steps 256", "past that"),
        ("--overwrite --opponent nobody", "no policy is named"),
    ]:
        assert train(tmp_path, flags) == 1
        assert cause in complaint(capsys)
        assert files(tmp_path) == before
    assert train(tmp_path, "--overwrite --steps 256") == 0
    assert list(RunFolder(tmp_path).checkpoints()) == [256]
    assert (tmp_path / "checkpoints" / "notes.txt").read_text() == "mine"


def test_files_that_belong_to_no_run_are_never_replaced(tmp_path, capsys):
    (tmp_path / "report.html").write_text("mine")
    assert train(tmp_path, "--overwrite") == 1
    assert "report.html is in the way" in complaint(capsys)
    assert list(files(tmp_path).values()) == [b"mine"]


def test_a_finished_run_can_be_extended_but_not_without_its_snapshot(tmp_path, capsys):
    train(tmp_path)
    assert train(tmp_path, "--resume") == 0
    assert "complete already" in complaint(capsys)
    assert train(tmp_path, "--resume --steps 2048 --eval-games 10") == 0
    run = RunFolder(tmp_path)
    assert run.description()["resumed"][0][0] == 1024
    assert max(run.checkpoints()) == 2048

    run.resume_file.unlink()
    before = files(tmp_path)
    assert main(["train", "--out", str(tmp_path), "--resume"]) == 1
    assert "resume.safetensors is missing" in complaint(capsys)
    assert files(tmp_path) == before


def test_two_trainers_do_not_share_a_folder(tmp_path, capsys):
    with folder.locked(RunFolder(tmp_path)):
        assert train(tmp_path) == 1
    assert "another process" in complaint(capsys)


def test_without_out_each_run_gets_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        assert main(["train", *words("")[3:]]) == 0
    assert len(list(tmp_path.glob("runs/*/run.json"))) == 2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--steps 0", "steps must be from 1"),
        ("--steps 1.5", "steps must be an integer"),
        ("--learning-rate nan", "learning_rate must be a number"),
        ("--clip-range 1e39", "clip_range must be a number"),
        ("--gamma 2", "gamma must be a number from 0 to 1"),
        ("--batch-size 999", "batch_size must be from 2 to 256"),
        ("--num-envs 1e9", "num_envs times rollout_steps"),
        ("--hidden 0", "a width in hidden"),
        ("--observation pixels", "observation must be"),
        ("--device abacus", "device 'abacus' cannot be used"),
        ("--num-players 5", "num_players must be from 2 to 4"),
        ("--deck 0,0,0,0,0,0,0,4,0,4,0", "nothing to learn"),
        ("--resume", "holds no run to resume"),
        ("--config missing.toml", "does not exist"),
    ],
)
def test_bad_settings_get_one_line_and_no_folder(tmp_path, capsys, flags, cause):
    assert train(tmp_path / "run", flags) == 1
    assert cause in complaint(capsys)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_settings_file_reads_as_people_save_it_and_flags_win(tmp_path, encoding):
    text = 'Learning-Rate = 1e-3\r\nseed = 4\r\n\r\n[game]\r\nepisode = "Round"\r\n'
    (tmp_path / "a.toml").write_bytes(text.encode(encoding))
    assert train(tmp_path / "run", f"--config {tmp_path / 'a.toml'} --seed 9") == 0
    description = RunFolder(tmp_path / "run").description()
    assert (description["settings"]["learning_rate"], description["settings"]["seed"]) == (1e-3, 9)
    assert description["options"]["episode"] == "round"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("learning_rat = 1", "did you mean 'learning_rate'"),
        ("seed = ", "is not TOML"),
        ("seed = 1\n[run]\nSEED = 2", "sets seed twice"),
        ('seed = "one"', "seed must be an integer"),
    ],
)
def test_a_wrong_settings_file_names_the_cause(tmp_path, capsys, text, cause):
    (tmp_path / "a.toml").write_text(text)
    assert train(tmp_path / "run", f"--config {tmp_path / 'a.toml'}") == 1
    assert cause in complaint(capsys)


def test_a_stored_run_of_version_1_opens_and_goes_on(tmp_path, capsys):
    run = RunFolder(shutil.copytree(SAMPLE_RUN, tmp_path / "run"))
    assert np.isfinite(onze_agents.evaluate(run.folder, "random", 10, progress=False).win_rate)
    assert main(["train", "--out", str(run.folder), "--resume", "--steps", "128"]) == 0
    assert [row["steps"] for row in run.progress()] == [64, 128]

    run.description_file.write_text(json.dumps(run.description() | {"version": 2}))
    assert main(["train", "--out", str(run.folder), "--resume"]) == 1
    assert "upgrade Onze" in complaint(capsys)
