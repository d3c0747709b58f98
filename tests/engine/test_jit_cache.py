"""Machine code on disk is reused, but never after an edit to anything that it was built from."""

import importlib
import os
import signal
import subprocess
import sys

import pytest
from numba.core import caching
from numba.core.registry import cpu_target

from onze.engine.compiler.jit import QUIET_VARIABLE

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

    def run(argument="Pair"):
        importlib.invalidate_caches()
        answer = importlib.import_module("tiny.entry").answer
        pair = getattr(importlib.import_module("tiny.pair"), argument)(used=10, spare=0)
        try:
            return answer(pair), bool(answer.stats.cache_hits)
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "tiny"]:
                del sys.modules[name]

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


def test_a_helper_that_has_moved_recompiles(run, tmp_path):
    assert run() == (20, False)
    (tmp_path / "tiny/helper.py").rename(tmp_path / "tiny/moved.py")
    package = MODULES["tiny/__init__.py"].replace("tiny.helper", "tiny.moved")
    (tmp_path / "tiny/__init__.py").write_text(package)
    assert run() == (20, False)


def test_an_arguments_class_that_was_renamed_recompiles(run, tmp_path):
    assert run() == (20, False)
    renamed = MODULES["tiny/pair.py"].replace("Pair", "Couple")
    (tmp_path / "tiny/pair.py").write_text(renamed)
    assert run("Couple") == (20, False)


@pytest.mark.parametrize(
    "damage",
    [lambda content: content[:40], lambda content: content[:-99] + bytes(99), lambda _: b""],
)
def test_the_cache_is_hit_and_a_damaged_file_is_replaced(run, tmp_path, damage):
    assert [run(), run()] == [(20, False), (20, True)]
    [file] = tmp_path.rglob("*.nbc")
    file.write_bytes(damage(file.read_bytes()))
    assert [run(), run()] == [(20, False), (20, True)]


def test_an_edit_that_leaves_the_code_as_it_was_compiles_nothing(run, tmp_path):
    run()
    (tmp_path / "tiny/entry.py").write_text("# A remark\n" + MODULES["tiny/entry.py"])
    assert run() == (20, True)


@pytest.mark.parametrize("method", ["__init__", "reduce", "rebuild"])
def test_a_change_in_numba_is_an_error_and_no_silent_miss(run, monkeypatch, method):
    monkeypatch.setattr(caching.CompileResultCacheImpl, method, lambda a, b, c, d: None)
    with pytest.raises(TypeError, match="argument"):
        [run(), run()]


def test_without_a_writable_folder_a_kernel_still_runs(run, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr(os, "makedirs", refuse)  # file modes would not stop root
    assert [run(), run()] == [(20, False), (20, False)]


def test_a_cache_file_that_cannot_be_written_ends_nothing(run, tmp_path):
    run()
    [file] = tmp_path.rglob("*.nbc")
    file.unlink()
    file.mkdir()
    assert run() == (20, False)


def test_a_second_process_compiles_nothing():
    code = "import onze; batch = onze.GameBatch(1); batch.step(batch.reset().masks.argmax(axis=1))"
    exec(code)
    variables = os.environ | {"PYTHONHASHSEED": "2", QUIET_VARIABLE: ""}
    second = subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True)
    assert (second.returncode, second.stderr) == (0, b"")


@pytest.mark.parametrize("hook", ["_object_cache_notify", "_object_cache_getbuffer"])
def test_a_stop_waits_while_llvm_calls_back(run, monkeypatch, hook):
    """An exception there is swallowed, and leaves a kernel without its machine code."""
    engine = cpu_target.target_context.codegen()._engine._ee
    original = getattr(engine, hook)

    def stopping(*arguments):
        signal.raise_signal(signal.SIGINT)
        return original(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(engine, hook, stopping)
        with pytest.raises(KeyboardInterrupt):
            run()
    assert run()[0] == 20
