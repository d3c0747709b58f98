"""Machine code on disk is reused, but never after an edit to anything that it was built from."""

import importlib
import os
import subprocess
import sys

import pytest

MODULES = {
    "tiny/__init__.py": "from tiny.helper import scaled\nfrom tiny import constants\nSHIFT = 0\n",
    "tiny/constants.py": "import numpy\nFACTOR = 2\nSTEPS = numpy.array([0, 0])\n",
    "tiny/helper.py": (
        "from onze.engine.compiler.jit import compiled\n"
        "from .constants import FACTOR\n"
        "@compiled\ndef scaled(number):\n    return FACTOR * number\n"
    ),
    "tiny/pair.py": "import collections\nPair = collections.namedtuple('Pair', 'used spare')\n",
    "tiny/entry.py": (
        "import tiny\n"
        "from onze.engine.compiler.jit import kernel\n"
        "from tiny import SHIFT, scaled\n"
        "@kernel\ndef answer(pair):\n"
        "    return scaled(pair.used) + SHIFT + tiny.constants.STEPS[1]\n"
    ),
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Import the modules afresh. Return the kernel's answer, and whether it came from disk."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "tiny").mkdir()
    for name, source in MODULES.items():
        (tmp_path / name).write_text(source)

    def run():
        importlib.invalidate_caches()
        answer = importlib.import_module("tiny.entry").answer
        pair = importlib.import_module("tiny.pair").Pair(used=10, spare=0)
        result = answer(pair), bool(answer.stats.cache_hits)
        for name in [name for name in sys.modules if name.partition(".")[0] == "tiny"]:
            del sys.modules[name]
        return result

    return run


@pytest.mark.parametrize(
    ("module", "old", "new", "answer"),
    [
        ("tiny/helper.py", "FACTOR *", "FACTOR +", 12),
        ("tiny/constants.py", "= 2", "= 3", 30),
        ("tiny/constants.py", "0, 0", "0, 5", 25),
        ("tiny/__init__.py", "= 0", "= 1", 21),
        ("tiny/pair.py", "used spare", "spare used", 20),
    ],
)
def test_an_edit_in_another_file_recompiles(run, tmp_path, module, old, new, answer):
    assert run() == (20, False)
    (tmp_path / module).write_text(MODULES[module].replace(old, new))
    assert run() == (answer, False)


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_a_cut_off_cache_file_is_a_miss_and_is_mended(run, tmp_path, suffix):
    assert [run(), run()] == [(20, False), (20, True)]
    [file] = tmp_path.rglob(f"*{suffix}")
    file.write_bytes(file.read_bytes()[:40])
    assert [run(), run()] == [(20, False), (20, True)]


def test_a_cache_file_that_cannot_be_written_ends_nothing(run, tmp_path):
    run()
    [file] = tmp_path.rglob("*.nbc")
    file.unlink()
    file.mkdir()
    assert run() == (20, False)


def python(code, **variables):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.slow
def test_a_second_process_compiles_nothing():
    code = "import onze; onze.GameBatch(1).reset()"
    python(code, PYTHONHASHSEED="1")
    second = python(code, PYTHONHASHSEED="2")
    assert (second.returncode, second.stderr) == (0, "")


def test_without_the_compiler_the_import_says_what_to_do():
    assert "unset NUMBA_DISABLE_JIT" in python("import onze", NUMBA_DISABLE_JIT="1").stderr
