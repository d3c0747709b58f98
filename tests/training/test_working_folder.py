"""A run stays the same run when the working folder changes."""

from pathlib import Path

import pytest

import onze_agents
from onze_agents import Run

NETWORK = Path(__file__).parents[1] / "data" / "network_v1.safetensors"


def test_a_run_is_not_taken_for_one_of_its_name_in_another_working_folder(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    options = onze_agents.load(NETWORK).options  # type: ignore[attr-defined]
    runs = []
    for place in (tmp_path / "first", tmp_path / "second"):
        place.mkdir()
        monkeypatch.chdir(place)
        runs.append(Run.create("run", eval_games=0, **options))
    first, second = runs
    assert (first.folder, second.folder) == (tmp_path / "first" / "run", Path("run"))

    first.add(NETWORK, 1)
    assert (list(first.checkpoints), list(second.checkpoints)) == ([1], [])
    assert onze_agents.load(first).observation == "features"
