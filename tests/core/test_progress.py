"""A terminal gets a bar, a log gets plain lines, and short work gets nothing."""

import sys
import time
from types import SimpleNamespace

import pytest
from tqdm import tqdm

from onze.core.progress import Timer, progress_bar


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    monkeypatch.setattr("tqdm.std.time", lambda: clock.now)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    return clock


@pytest.fixture
def work(clock, monkeypatch, capsys):
    """What is printed during work of one step a second."""

    def work(seconds, is_terminal, shown=True, remark=None):
        monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
        with progress_bar("playing", seconds, " games", shown) as bar:
            if remark:
                tqdm.write(remark, file=sys.stderr)
            for _ in range(seconds):
                clock.now += 1
                bar.update()
        return capsys.readouterr().err

    return work


def test_a_terminal_gets_one_line_that_is_redrawn(work):
    printed = work(35, is_terminal=True)
    assert printed.count("\rplaying") > 30
    assert printed.count("\n") == 1


def test_a_log_gets_a_plain_line_now_and_then(work):
    printed = work(35, is_terminal=False)
    assert [line.split()[2] for line in printed.split("\n")[:-1]] == ["10/35", "20/35", "30/35"]
    assert printed.replace("\n", "").isprintable()


@pytest.mark.parametrize("is_terminal", [True, False])
def test_short_work_and_work_that_is_not_to_be_shown_print_nothing(work, is_terminal):
    assert work(1, is_terminal) + work(35, is_terminal, shown=False) == ""


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_remark_gets_a_line_of_its_own_and_leaves_no_line_open(work, is_terminal):
    lines = work(1, is_terminal, remark="compiling").split("\n")
    assert (lines[0].split("\r")[-1], lines[-1]) == ("compiling", "")


def test_a_timer_is_due_once_in_each_period(clock):
    timer, due = Timer(3), []
    for second in range(12):
        clock.now = second
        if clock.now == 7:
            timer.restart()
        if timer.is_due():
            due.append(clock.now)
    assert due == [3, 6, 10]
