"""Machine code on disk is reused, but never after an edit to anything that it was built from."""

import importlib
import re
import sys
from pathlib import Path

import pytest

import onze
import onze_agents
from onze.engine import jit

MODULES = {
    "onze_tiny_constant": "FACTOR = 2\n",
    "onze_tiny_helper": (
        "from onze.engine.jit import compiled\n"
        "from onze_tiny_constant import (\n    FACTOR,\n)\n"
        "@compiled\ndef scaled(number):\n    return FACTOR * number\n"
    ),
    "onze_tiny_kernel": (
        "from onze.engine.jit import kernel\n"
        "from onze_tiny_helper import scaled\n"
        "@kernel\ndef answer(number):\n    return scaled(number)\n"
    ),
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Import the modules afresh. Return the kernel's answer, and whether it came from disk."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name, source in MODULES.items():
        (tmp_path / f"{name}.py").write_text(source)

    def run():
        jit._source_digest.cache_clear()
        importlib.invalidate_caches()
        answer = importlib.import_module("onze_tiny_kernel").answer
        result = answer(10), bool(answer.stats.cache_hits)
        for name in MODULES:
            del sys.modules[name]
        return result

    return run


@pytest.mark.parametrize(
    ("module", "old", "new", "answer"),
    [("onze_tiny_helper", "FACTOR *", "FACTOR +", 12), ("onze_tiny_constant", "2", "3", 30)],
)
def test_an_edit_in_another_file_recompiles(run, tmp_path, module, old, new, answer):
    assert [run(), run()] == [(20, False), (20, True)]
    (tmp_path / f"{module}.py").write_text(MODULES[module].replace(old, new))
    assert run() == (answer, False)


def test_compiled_code_is_imported_only_in_ways_that_the_cache_follows():
    files = [file for root in (onze, onze_agents) for file in Path(*root.__path__).rglob("*.py")]
    compiled = [file for file in files if re.search("^@(kernel|compiled)", file.read_text(), re.M)]
    assert compiled
    for file in compiled:
        assert file.name != "__init__.py", file
        assert not re.search(r"^(from \.|import onze)", file.read_text(), re.M), file
