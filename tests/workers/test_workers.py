import importlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest

from evaluation_helpers import Blend, DiesOnce, Fragile, Mumbler, network, write_bot
from onze import Game, OnzeError
from onze_agents import compare, evaluate
from onze_agents.workers.execution import Execution


def test_one_worker_does_each_chunk_only_when_it_is_asked_for():
    done = []
    answers = Execution().map(done.append, range(5))
    next(answers)
    assert done == [0]


def test_workers_change_nothing_in_the_result():
    alone, shared = (evaluate(network(), "counter", games=1000, workers=n) for n in (1, 2))
    assert shared == alone
    assert np.array_equal(shared.by_deal, alone.by_deal)


@pytest.mark.slow
def test_torch_works_on_one_thread_in_every_chunk_and_keeps_the_users_setting():
    torch = pytest.importorskip("torch")

    def work(_):
        numbers = torch.randn(1_000_000, generator=torch.Generator().manual_seed(0))
        return numbers.sum().item(), re.findall(
            r"max_threads\(\) : (\d+)", torch.__config__.parallel_info()
        )

    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        alone, shared = (list(Execution(workers).map(work, range(2))) for workers in (1, 2))
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
    assert alone == shared
    assert set(alone[0][1]) <= {"1"}


def test_a_bot_that_fails_in_a_worker_is_named_with_its_position():
    bot = Fragile("cheats", costly=True)  # so that no check finds the fault before a worker does
    with pytest.raises(OnzeError, match=r"^policy mine returned") as caught:
        compare({"mine": bot}, "random", games=100, workers=2)
    game = Game.from_record(caught.value.record)
    assert caught.value.record["players"][game.actor] == "mine"
    assert bot.fails_on(game.observe(game.actor)[None])


def test_invalid_replies_are_counted_across_workers():
    here, there = Mumbler(), Mumbler()
    alone = evaluate(here, "random", games=100)
    assert evaluate(there, "random", games=100, workers=2) == alone
    assert there.invalid_replies == here.invalid_replies == alone.invalid_replies > 0
    assert there.rows_asked == 0


@pytest.mark.slow
def test_an_edited_bot_never_gets_the_figure_of_its_other_version(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    write_bot(tmp_path, "first")
    module = importlib.import_module("edited_bot")
    first = evaluate(module.Bot(), "random", games=200, workers=2)
    write_bot(tmp_path, "last")
    importlib.reload(module)
    last = evaluate(module.Bot(), "random", games=200, workers=2)
    assert last == evaluate(module.Bot(), "random", games=200) != first

    write_bot(tmp_path, "first")  # and no reload
    monkeypatch.chdir(tmp_path)  # which starts new workers
    with pytest.raises(OnzeError, match="Bot plays differently in a worker"):
        evaluate(module.Bot(), "random", games=200, workers=2)


@pytest.mark.slow
def test_workers_see_a_changed_environment_variable(monkeypatch):
    for model in ("first", "second"):
        monkeypatch.setenv("MY_MODEL", model)
        assert set(Execution(workers=2).map(os.getenv, ["MY_MODEL"] * 4)) == {model}


def test_workers_are_kept_from_one_job_to_the_next():
    def processes():
        return set(Execution(workers=2).map(lambda _: os.getpid(), range(50)))

    assert len(processes() | processes() | processes()) <= 2


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_workers_end_with_the_process_that_started_them(how):
    script = """
import os, time
from onze_agents.workers.execution import Execution
def work(chunk):
    os.write(1, b"working\\n")
    time.sleep(200)
list(Execution(workers=2).map(work, range(2)))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as job:
        assert [job.stdout.readline() for _ in range(2)] == [b"working\n"] * 2
        job.send_signal(how)
        job.communicate(timeout=100)  # the pipe stays open while any worker lives


@pytest.mark.slow
def test_a_policy_that_cannot_get_to_a_worker_is_refused():
    locked = Blend()
    locked.lock = threading.Lock()
    with pytest.raises(OnzeError, match="cannot be pickled"):
        evaluate(locked, "random", games=100, workers=2)


@pytest.mark.slow
def test_a_local_worker_that_is_killed_changes_nothing(tmp_path):
    dying = DiesOnce(network(), tmp_path / "died")
    assert evaluate(dying, "random", 1000, workers=2) == evaluate(network(), "random", 1000)
    assert (tmp_path / "died").exists()


@pytest.mark.slow
def test_a_chunk_that_always_kills_its_worker_ends_the_job_with_a_message():
    def fragile(chunk):
        return os.kill(os.getpid(), signal.SIGKILL) if chunk == 3 else chunk

    with pytest.raises(OnzeError, match="workers failed 3 times in a row"):
        list(Execution(workers=2).map(fragile, range(6)))


@pytest.mark.slow
def test_an_address_without_a_cluster_is_refused_at_once():
    pytest.importorskip("ray")
    with socket.socket() as reserved:  # bound and not listening, so nobody else is there
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(
            OnzeError, match=r"cannot join a Ray cluster at '127\.0\.0\.1:.*refused"
        ):
            evaluate("random", "random", ray=f"127.0.0.1:{reserved.getsockname()[1]}")
    with pytest.raises(OnzeError, match="must be HOST:PORT"):
        evaluate("random", "random", ray="127.0.0.1")


@pytest.mark.slow
def test_two_ray_nodes_give_the_same_results_though_a_worker_is_killed():
    pytest.importorskip("ray")
    tests = Path(__file__).parents[1] / "helpers"
    with tempfile.TemporaryDirectory() as home:  # short, because Ray keeps sockets there
        settings = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray on loopback
            "PYTHONPATH": os.pathsep.join([str(tests), home, *sys.path]),
        }
        command = [sys.executable, tests / "two_ray_nodes.py", home]
        subprocess.run(command, env=os.environ | settings, check=True, timeout=600)
        seen = json.loads(Path(home, "seen.json").read_text())
    assert (seen["nodes"], seen["deaths"]) == (2, 2)
    for job in ("evaluation", "exploitability", "command", "reloaded"):
        here, on_the_cluster = seen[job]
        assert on_the_cluster == here
    message, deal = seen["error"]
    assert message.startswith("policy Blend returned negative probabilities")
    assert deal >= 0
