"""Helpers are compiled into their kernels, and one line says that Onze is compiling."""

import gc
import os
import re
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core import errors, event
from numba.extending import is_jitted

from onze.engine import kernels, rules
from onze.engine.compiler.cache import code_digest
from onze.engine.compiler.jit import QUIET_VARIABLE, compiled, compiled_apart, kernel


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize("helper", [compiled, compiled_apart])
def test_a_helper_is_translated_once_for_all_signed_integers(helper):
    @helper
    def difference(first, second):
        return first - second

    @kernel
    def differences(small):
        return difference(small[0], small[1]), difference(second=1, first=300)

    with event.install_recorder("numba:run_pass") as passes:
        assert differences(np.array([-100, 100], np.int8)) == (-200, 299)
    names = [each.data["name"] for _, each in passes.buffer if each.is_start]
    assert sum(bool(re.match(r"native_lowering .*\.difference\]", name)) for name in names) == 1
    assert difference(3, 1) == 2  # Python can still call it


def test_unsigned_integers_stay_unsigned():
    halved = compiled(lambda number: number >> np.uint64(1))
    assert kernel(lambda number: halved(number))(np.uint64(2**64 - 1)) == 2**63 - 1


def test_a_plain_numba_function_can_call_a_helper():
    assert numba.njit(lambda players: rules.cards_aside(players))(2) == 2


def test_how_a_helper_is_inlined_is_part_of_the_digest():
    digests = {code_digest(mark(lambda: 1)) for mark in (compiled, compiled, compiled_apart)}
    assert len(digests) == 2


def test_a_fault_in_a_helper_is_named_and_the_garbage_collector_runs_again():
    inner = compiled(lambda number: number.no_such_field)
    outer = compiled(lambda number: inner(number))
    with pytest.raises(errors.TypingError, match="no_such_field"):
        kernel(lambda number: outer(number))(1)
    assert gc.isenabled()


def test_a_garbage_collector_that_was_off_stays_off():
    gc.disable()
    try:
        assert kernel(lambda: 1)() == 1
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_every_kernel_has_a_name_of_its_own():
    names = {name: each.__qualname__ for name, each in vars(kernels).items() if is_jitted(each)}
    assert "step_features" in names
    assert list(names) == list(names.values())


WITH_WORKERS = """
import multiprocessing
import numba
from onze.engine.compiler.jit import kernel

def work(number):
    return kernel(lambda: number)()

numba.njit(lambda: 1)()
print("workers", flush=True)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(work, [1, 2]) == [1, 2]
print("parent", flush=True)
assert [work(3), work(4)] == [3, 4]
"""


def output_of(code, **variables):
    return subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ).stdout


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_one_line_tells_of_all_compiling_and_workers_add_none():
    output = output_of(WITH_WORKERS, **{QUIET_VARIABLE: ""})
    assert re.fullmatch(r"workers\nparent\nonze: compiling [^\n]*\n", output), output


@pytest.mark.slow
def test_the_line_can_be_turned_off():
    code = "from onze.engine.compiler.jit import kernel; print(kernel(lambda: 7)())"
    assert output_of(code, **{QUIET_VARIABLE: "1"}) == "7\n"


def test_without_the_compiler_the_import_says_what_to_do():
    assert "unset NUMBA_DISABLE_JIT" in output_of("import onze", NUMBA_DISABLE_JIT="1")
