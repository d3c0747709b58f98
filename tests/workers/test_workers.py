import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest

from evaluation_helpers import Blend, DiesOnce, network
from onze import OnzeError
from onze_agents import evaluate
from onze_agents.workers.chunks import run_chunks


def test_one_worker_does_each_chunk_only_when_it_is_asked_for():
    done = []
    answers = run_chunks(done.append, range(5))
    next(answers)
    assert done == [0]


def test_workers_change_nothing_in_the_result():
    alone, shared = (evaluate(network(), "counter", games=1000, workers=n) for n in (1, 2))
    assert shared == alone
    assert np.array_equal(shared.by_deal, alone.by_deal)


def test_a_policy_that_fails_in_a_worker_or_cannot_get_there_is_named():
    with pytest.raises(OnzeError, match=r"^policy Blend returned negative probabilities$"):
        evaluate(Blend(skill=2), "random", games=100, workers=2)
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
        list(run_chunks(fragile, range(6), workers=2))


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
def test_an_address_must_be_text():
    pytest.importorskip("ray")
    with pytest.raises(OnzeError, match="ray must be an address"):
        evaluate("random", "random", ray=True)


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
            "PYTHONPATH": str(tests),
        }
        command = [sys.executable, tests / "two_ray_nodes.py", home]
        subprocess.run(command, env=os.environ | settings, check=True, timeout=600)
        seen = json.loads(Path(home, "seen.json").read_text())
    assert (seen["nodes"], seen["deaths"]) == (2, 2)
    for job in ("evaluation", "exploitability", "command"):
        here, on_the_cluster = seen[job]
        assert on_the_cluster == here
    assert seen["error"] == "policy Blend returned negative probabilities"
