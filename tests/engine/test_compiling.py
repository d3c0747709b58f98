"""Helpers are compiled into their kernels, and a pause to compile explains itself."""

import gc
import re
import sys

import numba
import numpy as np
import pytest
from numba.core import errors, event

from onze.engine import kernels, rules, stepping
from onze.engine.compiler import pauses
from onze.engine.compiler.code_digest import code_digest
from onze.engine.compiler.jit import _KernelCache, compiled, compiled_apart, kernel
from onze_agents.best_response import branching
from onze_agents.policies import counter
from onze_agents.search import ismcts
from onze_agents.solver import subgames


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch):
    monkeypatch.setattr(_KernelCache, "load_overload", lambda *_: None)
    monkeypatch.setattr(_KernelCache, "save_overload", lambda *_: None)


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


def test_each_pause_says_what_it_is_for_and_how_long(monkeypatch, capsys):
    monkeypatch.setattr(pauses, "NOTICEABLE_SECONDS", 0)
    monkeypatch.setattr(sys.modules[__name__], "COMPILED_PART", "the sums", raising=False)
    inner = kernel(lambda: 1)

    @kernel
    def _first():
        return inner()

    @kernel
    def second():
        return 2

    assert [_first(), _first(), numba.njit(lambda: 3)(), second()] == [1, 1, 3, 2]
    printed = capsys.readouterr()
    notice = r"onze: compiling the sums \({}\) for about \d+ s; later runs reuse the result\n"
    assert re.fullmatch(notice.format("first") + notice.format("second"), printed.err)
    assert printed.out == ""


def test_a_pause_too_short_to_notice_says_nothing(monkeypatch, capsys):
    monkeypatch.setattr(pauses, "NOTICEABLE_SECONDS", 1)
    monkeypatch.setattr(pauses, "_seconds_a_step", lambda: 1e-7)
    assert kernel(lambda: 1)() == 1
    assert capsys.readouterr().err == ""


def test_the_estimate_grows_with_the_code_and_falls_once_the_helpers_are_translated():
    small, large = kernels.status.py_func, kernels.play_rows.py_func
    estimates = pauses.Pauses()
    first, again = estimates._steps(large), estimates._steps(large)
    assert first > again > pauses.Pauses()._steps(small)


@pytest.mark.parametrize(
    ("function", "part"),
    [
        (stepping.step_features, "the game engine"),
        (counter._counter_rows, "the policy counter"),
        (subgames.solve_subgames, "the solver"),
        (branching.branch, "the search for best responses"),
        (ismcts._simulate, "the search of ismcts"),
    ],
)
def test_the_long_pauses_have_names_that_users_know(function, part):
    assert pauses.compiled_part(function.py_func) == part
