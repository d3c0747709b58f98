import re
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "openspiel_nfsp.py"


@pytest.mark.slow
def test_nfsp_learns(tmp_path, monkeypatch, capsys):
    pytest.importorskip("open_spiel.python.pytorch.nfsp")
    monkeypatch.setattr(sys, "argv", ["", "--out", str(tmp_path)])
    runpy.run_path(str(EXAMPLE))
    before, after = re.findall(r"\(([\d.]+)% to ([\d.]+)%\)", capsys.readouterr().out)
    assert float(after[0]) > float(before[1]) + 5
