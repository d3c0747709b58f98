import pytest

from onze_agents.solver.on_demand import remembered
from onze_agents.solver.parts import PartTree, part_tree


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """Return a function that leaves nothing in memory and names a new folder, unless told one."""

    def start_again(name="cache"):
        monkeypatch.setenv("ONZE_CACHE_DIR", str(tmp_path / name))
        remembered.cache_clear()
        part_tree.cache_clear()
        return tmp_path / name

    start_again()
    return start_again


class Solves:
    """Counts the parts that are solved, and presses Ctrl-C at number `stop_at`."""

    count = 0
    stop_at = None


@pytest.fixture
def solves(empty_cache, monkeypatch):
    solve, solves = PartTree.solve, Solves()

    def counted(*arguments, **keywords):
        solves.count += 1
        if solves.count == solves.stop_at:
            raise KeyboardInterrupt
        return solve(*arguments, **keywords)

    monkeypatch.setattr(PartTree, "solve", counted)
    return solves
