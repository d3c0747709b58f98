"""What holds for every command, shown on one whose work is replaced."""

import os
import signal
import subprocess
import sys
import warnings

import pytest

from onze.core.errors import OnzeWarning
from onze_agents import cli


@pytest.fixture
def run_as_command(monkeypatch):
    def run(work):
        monkeypatch.setattr("onze_agents.precompile", work)
        return cli.main(["compile"])

    return run


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_work_goes_on_when_nobody_reads(run_as_command, monkeypatch, tmp_path, stream):
    def work():
        for _ in range(3):
            print("a line", file=getattr(sys, stream), flush=True)
        (tmp_path / "result").touch()

    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, stream, pipe)
        assert run_as_command(work) == 0
    assert (tmp_path / "result").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_lost_to_a_full_disk_is_reported_after_the_work(run_as_command, monkeypatch, capsys):
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:  # noqa: PTH123
        patch.setattr(sys, "stdout", full)
        assert run_as_command(lambda: print("a line", flush=True)) == 1
    assert "the work is done, but its output was lost" in capsys.readouterr().err


@pytest.mark.slow
def test_a_command_writes_its_file_with_all_its_streams_closed(tmp_path):
    script = '"$0" -c "$1" evaluate random --against random --games 20 --json a.json <&- >&- 2>&-'
    code = "import sys, onze_agents.cli; sys.exit(onze_agents.cli.main())"
    subprocess.run(["sh", "-c", script, sys.executable, code], cwd=tmp_path, check=True)
    assert (tmp_path / "a.json").read_text().startswith("{")


def test_kill_ends_a_command_as_ctrl_c_does(run_as_command, capsys):
    def work():
        try:
            signal.raise_signal(signal.SIGTERM)
        except KeyboardInterrupt:
            signal.raise_signal(signal.SIGTERM)
            raise KeyboardInterrupt("stopped, and saved") from None

    assert run_as_command(work) == 128 + signal.SIGTERM
    assert capsys.readouterr().err == "\nonze compile: stopped, and saved\n"
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_warning_of_onze_is_one_plain_line(run_as_command, capsys):
    def work():
        warnings.warn("mind this", OnzeWarning, stacklevel=1)
        warnings.warn("mind this", OnzeWarning, stacklevel=2)

    assert run_as_command(work) == 0
    assert capsys.readouterr().err == "onze compile: warning: mind this\n"


@pytest.mark.slow
def test_after_onze_compile_no_command_pauses_to_compile(tmp_path):
    def notices(*words):
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "ONZE_QUIET_COMPILING": ""}
        code = "import sys, onze_agents.cli; sys.exit(onze_agents.cli.main())"
        command = [sys.executable, "-c", code, *words]
        done = subprocess.run(command, env=variables, check=True, capture_output=True, text=True)
        return done.stderr.count("onze: compiling")

    assert notices("compile") == 1
    assert notices("evaluate", "ppo", "ismcts", "--games", "20") == 0
    assert notices("evaluate", "greedy", "--exploitability", "--variant", "small") == 0
    assert notices("solve", "--variant", "tiny") == 0
