"""The environments in fresh, forked and read-only surroundings."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import onze

PLAY = """
import gymnasium, numpy, onze, random

def play(seed):
    env = gymnasium.make("onze:Onze-v0", num_players=3, observation="match_history")
    env.opponent = onze.Pool({name: ["random", name] for name in ("greedy", "counter", "random")})
    env.reset(seed=seed)
    while not env.step(env.action_masks().argmax())[2]:
        numpy.random.random(), random.random()
    return env.record()
"""


def run(code, **variables):
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_one_seed_gives_one_game_in_any_process_and_needs_no_extras():
    here = {}
    exec(PLAY, here)
    code = PLAY + (
        "import sys; play(1); print(play(5))\n"
        "assert not {'torch', 'pygame', 'matplotlib'} & set(sys.modules)"
    )
    assert run(code, PYTHONHASHSEED="1234") == str(here["play"](5))


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_after_play_plays_on():
    code = PLAY + (
        "import multiprocessing\n"
        "expected = play(5)\n"
        "with multiprocessing.get_context('fork').Pool(1) as pool:\n"
        "    print(pool.apply_async(play, [5]).get(timeout=120) == expected)"
    )
    assert run(code) == "True"


@pytest.mark.slow
def test_it_plays_when_no_cache_folder_is_writable(tmp_path):
    # Files stand where the folders would go, which stops even root.
    package = tmp_path / "onze"
    shutil.copytree(
        Path(onze.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    for module in package.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    blocked = str(package / "__pycache__" / "cache")
    code = (
        "from onze import onze_v0\n"
        "env = onze_v0.env()\n"
        "env.reset(seed=0)\n"
        "env.step(env.last()[0]['action_mask'].argmax())\n"
        "print(onze_v0.__file__)"
    )
    variables = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], blocked)
    assert run(code, PYTHONPATH=str(tmp_path), **variables) == str(package / "onze_v0.py")
    assert not list(tmp_path.rglob("*.nbi"))
