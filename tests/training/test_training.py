"""`train` and `onze train`: what a run does and leaves behind."""

import itertools
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import onze
import onze_agents
from onze.core.game_array import GameArray
from onze.core.streams import MONITORING_SEED
from onze_agents.cli import main
from onze_agents.storage.run_folder import RunFolder
from onze_agents.training.settings import ALGORITHMS, Settings
from training_helpers import (
    SIX_CARDS,
    complaint,
    files,
    onze_train,
    resume,
    stop_at,
    tiny_run,
    tiny_words,
    weights,
)

each_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)


def test_a_run_keeps_its_settings_curves_and_results(tmp_path, capsys):
    flags = "--checkpoints 2 --eval-games 100 --log-exploitability --seed 3 --report"
    assert onze_train(tmp_path, f"{flags} --episode round --deck 1,0,1,0,1,1,1,0,0,0,1") == 0
    run = RunFolder(tmp_path)
    description = run.description()
    assert description["algorithm"] == "onze-ppo"
    assert description["settings"].items() >= {"seed": 3, "vf_coef": 0.5}.items()
    assert description["options"]["episode"] == "round"
    # A CUDA build adds its tag to `__version__`, but not to the installed version.
    assert description["versions"]["torch"].partition("+")[0] == torch.__version__.partition("+")[0]
    assert description["command"][:2] == ["onze", "train"]
    assert [0, *run.checkpoints()] == [0, 512, 1024] == [row["steps"] for row in run.progress()]
    last = run.progress()[-1]
    assert last["against"]["counter"]["games"] == 100
    exact = onze_agents.exploitability(tmp_path, progress=False)
    assert last["exploitability"]["value"] == pytest.approx(exact.value)
    board = EventAccumulator(str(run.tensorboard_folder)).Reload()
    logged = set(board.Tags()["scalars"])
    assert {"train/entropy_loss", "train/approx_kl", "train/clip_fraction", "time/fps"} <= logged
    for curve in ("win_rate/random", "exploitability/exact"):
        assert [event.step for event in board.Scalars(curve)] == [0, 512, 1024]
    printed = capsys.readouterr().out
    assert all(
        name in printed for name in ("random", "greedy", "counter", f"{exact.value:.3f}"[:4])
    )
    assert "exploitability" in run.report_file.read_text().lower()


@pytest.mark.parametrize(
    ("algorithm", "opponent"),
    [("onze-ppo", "self"), ("onze-ppo", "random"), ("maskable-ppo", "self")],
)
def test_training_learns(tmp_path, algorithm, opponent):
    sizes = {"num_envs": 256, "batch_size": 256, "hidden": 32, "steps": 16_000, "checkpoints": 1}
    run = tiny_run(tmp_path, algorithm=algorithm, opponent=opponent, episode="round", **sizes)
    assert onze_agents.evaluate(run.policy, "random", games=4000, progress=False).interval[0] > 0.58


@each_algorithm
@pytest.mark.parametrize(
    "settings",
    [
        {"num_players": 3, "reward": "points", "opponent": "counter"},
        {"num_players": 4, "observation": "history", "aside_face_up": False, "episode": "round"},
        # Only seat 0 ever moves.
        {
            "num_players": 4,
            "deck": [1] * 5 + [0] * 5 + [1],
            "episode": "round",
            "opponent": "random",
        },
    ],
)
def test_any_options_give_a_checkpoint_that_plays(tmp_path, algorithm, settings):
    run = tiny_run(tmp_path, algorithm=algorithm, steps=256, **settings)
    assert run.algorithm == algorithm
    assert onze_agents.evaluate(run, "random", games=12, progress=False).games == 12


@each_algorithm
def test_training_on_and_against_match_history_works_and_resumes(tmp_path, algorithm):
    game = {"deck": SIX_CARDS["deck"], "algorithm": algorithm}
    first = tiny_run(tmp_path / "a", observation="match_history", steps=256, **game)
    assert first.policy.observation == "match_history"
    settings = game | {"observation": "match_history", "opponent": first, "steps": 512}
    tiny_run(tmp_path / "cut", stop_at(256), **settings)
    assert list(resume(tmp_path / "cut").checkpoints) == [256, 512]
    if algorithm == "onze-ppo":
        assert weights(tiny_run(tmp_path / "whole", **settings)) == weights(tmp_path / "cut")


@pytest.mark.slow
def test_a_policy_without_an_exploitability_still_gets_its_report(tmp_path, capsys):
    flags = "--observation match_history --deck 1,0,1,0,1,1,1,0,0,0,1 --target-score 1 --steps 1"
    assert onze_train(tmp_path / "a", f"{flags} --log-exploitability") == 1
    assert "remembers earlier rounds" in complaint(capsys)
    assert not (tmp_path / "a").exists()
    assert onze_train(tmp_path / "a", f"{flags} --report") == 0
    assert "leaves exploitability out" in capsys.readouterr().err
    assert RunFolder(tmp_path / "a").report_file.exists()


@each_algorithm
def test_the_seed_decides_the_weights(tmp_path, algorithm):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        tiny_run(tmp_path / name, algorithm=algorithm, seed=seed, steps=512, threads=2)
    assert weights(tmp_path / "a") == weights(tmp_path / "b") != weights(tmp_path / "c")


@each_algorithm
def test_no_evaluation_deal_is_a_training_deal(tmp_path, monkeypatch, algorithm):
    """A deal is known by its game's seed, and every game is played through `GameArray`."""
    play, seen = GameArray.play, set()

    def noting(game_array, rows, actions):
        seen.update(game_array.games["seed"][rows].tolist())
        return play(game_array, rows, actions)

    def deals_of(work, *arguments, **keywords):
        seen.clear()
        work(*arguments, **keywords, episode="round")
        return set(seen)

    tiny_run(tmp_path / "warm", steps=1, episode="round")  # surveys the observation, once
    monkeypatch.setattr(GameArray, "play", noting)
    trained = [
        deals_of(tiny_run, tmp_path / str(seed), algorithm=algorithm, seed=seed, checkpoints=1)
        for seed in (0, 1)
    ]
    assert min(map(len, trained)) > 200
    assert trained[0].isdisjoint(trained[1])
    for seed in (0, 1, MONITORING_SEED):
        evaluated = deals_of(onze_agents.evaluate, "random", "random", 4000, seed, progress=False)
        assert len(evaluated) > 1900
        assert evaluated.isdisjoint(trained[0] | trained[1])


def test_the_callback_gets_each_checkpoint_once_it_is_stored(tmp_path):
    rows = []

    def log(progress):
        assert max(onze_agents.Run(tmp_path).checkpoints) == progress["steps"]
        rows.append(progress)
        return 0  # only False stops a run

    run = tiny_run(tmp_path, log, checkpoints=2, eval_games=10)
    assert rows == run.progress[1:]
    assert [row["steps"] for row in rows] == [512, 1024]
    assert rows[0]["metrics"]["train/value_loss"] > 0


def test_without_progress_nothing_is_printed_however_long_it_takes(tmp_path, monkeypatch, capsys):
    tiny_run(tmp_path / "compiled", steps=1, eval_games=2)
    capsys.readouterr()
    clock = itertools.count(step=60)
    monkeypatch.setattr("time.monotonic", lambda: next(clock))
    monkeypatch.setattr("tqdm.std.time", lambda: next(clock))
    run = tiny_run(tmp_path / "quiet", steps=512, eval_games=2)
    onze_agents.Run.create(tmp_path / "own", eval_games=2, progress=False).add(run, 1)
    assert capsys.readouterr() == ("", "")
    onze_agents.train(run, resume=True, steps=1024, eval_games=0)
    log = capsys.readouterr().err
    assert "training: 100%" in log
    assert "\r" not in log


@pytest.mark.parametrize("error", [OSError("the tracker is down"), LookupError("pruned")])
def test_a_callbacks_exception_comes_through_and_the_run_resumes(tmp_path, error):
    def prune(progress):
        raise error

    with pytest.raises(type(error)) as raised:
        tiny_run(tmp_path, prune, steps=512)
    assert raised.value is error
    assert list(resume(tmp_path).checkpoints) == [256, 512]


@each_algorithm
@pytest.mark.parametrize(("given", "used"), [({}, 1), ({"threads": 3}, 3)])
def test_a_run_has_its_own_threads_and_generators(tmp_path, algorithm, given, used):
    def threads():
        blas = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
        return {torch.get_num_threads(), *(pool["num_threads"] for pool in blas)}

    def generators():
        return random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()

    callers_threads, before, during = torch.get_num_threads(), generators(), []
    torch.set_num_threads(2)
    try:
        with threadpoolctl.threadpool_limits(2, "blas"):
            settings = given | {"algorithm": algorithm, "steps": 256}
            tiny_run(tmp_path, lambda _: during.append(threads()), **settings)
            assert (during, threads()) == ([{used}], {2})
    finally:
        torch.set_num_threads(callers_threads)
    np.testing.assert_equal(generators(), before)


@pytest.mark.parametrize(("from_environment", "quota"), [(1, 8), (8, 1)])
def test_automatic_threads_keep_to_every_limit(tmp_path, monkeypatch, from_environment, quota):
    monkeypatch.setattr("joblib.cpu_count", lambda: quota)
    before = torch.get_num_threads()
    torch.set_num_threads(from_environment)  # as OMP_NUM_THREADS does
    try:
        run = tiny_run(tmp_path, steps=256, device="auto", threads=0)
    finally:
        torch.set_num_threads(before)
    assert run.settings["threads"] == 1
    assert run.settings["device"] == ("cuda:0" if torch.cuda.is_available() else "cpu")


@each_algorithm
def test_a_diverged_run_stops_with_its_last_good_checkpoint(tmp_path, monkeypatch, algorithm):
    monkeypatch.setattr(
        Settings, "learning_rate_at", lambda _, steps: 1e-3 if steps < 512 else 1e30
    )
    with pytest.raises(onze.OnzeError, match=r"diverged.*step_00000000512.safetensors is intact"):
        tiny_run(tmp_path, algorithm=algorithm)
    assert onze_agents.evaluate(tmp_path, "random", games=2, progress=False).games == 2


def test_a_run_is_replaced_only_on_request(tmp_path, capsys):
    last = tiny_run(tmp_path).checkpoints[1024]
    (tmp_path / "checkpoints" / "notes.txt").write_text("mine")
    before = files(tmp_path)
    for flags, cause in [
        ("", "already holds a run"),
        ("--resume --seed 5", "seed=0, not 5"),
        ("--resume --num-players 3", "num_players=2, not 3"),
        ("--resume --algorithm maskable-ppo", "algorithm='onze-ppo', not 'maskable-ppo'"),
        ("--resume --opponent random", "opponent='self', not 'random'"),
        ("--resume --steps 256", "past that"),
        ("--overwrite --opponent nobody", "no policy is named"),
        ("--overwrite --device abacus", "cannot be used"),
        (f"--overwrite --opponent {tmp_path}", f"would delete {last}"),
        (f"--overwrite --opponent {last}?deterministic=true", f"would delete {last}"),
    ]:
        assert onze_train(tmp_path, flags) == 1
        assert cause in complaint(capsys)
        assert files(tmp_path) == before
    assert onze_train(tmp_path, "--overwrite --steps 256") == 0
    assert list(RunFolder(tmp_path).checkpoints()) == [256]
    assert (tmp_path / "checkpoints" / "notes.txt").read_text() == "mine"


def test_files_that_belong_to_no_run_are_never_replaced(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(onze.OnzeError, match=r"report\.html is in the way"):
        tiny_run(tmp_path, overwrite=True)
    with pytest.raises(onze.OnzeError, match="a run needs a folder"):
        tiny_run(tmp_path / "report.html", overwrite=True)
    assert list(files(tmp_path).values()) == [b"mine"]


def test_two_trainers_do_not_share_a_folder(tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(onze.OnzeError, match="another process"):
        tiny_run(tmp_path)


def test_without_out_each_run_gets_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        assert main(["train", *tiny_words("", "--steps 1")[3:]]) == 0
    assert len(list(tmp_path.glob("runs/*/run.json"))) == 2


@pytest.mark.slow
def test_a_run_and_its_report_are_written_though_nobody_reads_the_output(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    script = Path(__file__).parents[2] / "train.py"
    words = tiny_words(tmp_path, "--report --episode round --deck 1,0,1,0,1,1,1,0,0,0,1")[1:]
    subprocess.run([sys.executable, script, *words], stdout=writer, stderr=writer, check=True)
    os.close(writer)
    assert max(RunFolder(tmp_path).checkpoints()) == 1024
    assert RunFolder(tmp_path).report_file.exists()


@each_algorithm
def test_the_temperature_sharpens_the_checkpoints_and_leaves_training_alone(tmp_path, algorithm):
    step, answers = onze.GameBatch(32).reset(), {}
    for temperature in (1, 0.5):
        run = tiny_run(tmp_path / str(temperature), algorithm=algorithm, temperature=temperature)
        answers[temperature] = onze_agents.load(run.folder)(step.observations, step.masks)
    squares = answers[1] ** 2
    assert np.abs(answers[0.5] - answers[1]).max() > 1e-3
    np.testing.assert_allclose(answers[0.5], squares / squares.sum(axis=1)[:, None], atol=1e-6)
