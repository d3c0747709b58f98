from collections import OrderedDict

import pytest


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """Return a function that leaves nothing in memory and names a new folder, unless told one."""

    def start_again(name="cache"):
        monkeypatch.setenv("ONZE_CACHE_DIR", str(tmp_path / name))
        monkeypatch.setattr("onze_agents.solver.playing._kept", OrderedDict())
        monkeypatch.setattr("onze_agents.solver.part_solver._kept", OrderedDict())
        return tmp_path / name

    start_again()
    return start_again
