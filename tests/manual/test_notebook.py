import re
from pathlib import Path

import nbclient
import nbformat
import pytest


@pytest.mark.slow
def test_the_tour_trains_an_agent_and_ends_in_the_viewer(tmp_path):
    tour = nbformat.read(Path(__file__).parents[2] / "examples" / "tour.ipynb", as_version=4)
    tour.cells.append(nbformat.v4.new_code_cell("print(findings.results[0].interval[0])"))
    nbclient.execute(tour, cwd=str(tmp_path))
    outputs = [output for cell in tour.cells for output in cell.get("outputs", [])]
    pages = [output["data"].get("text/html", "") for output in outputs if "data" in output]
    assert [bool(re.match("<iframe", page)) for page in pages if page] == [False, True]
    assert float(outputs[-1]["text"]) > 0.7  # against `random`
    assert (tmp_path / "games.html").exists()
