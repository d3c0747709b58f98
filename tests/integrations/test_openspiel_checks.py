"""OpenSpiel's own checks and example programs, and its NFSP in Onze's example."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

pyspiel = pytest.importorskip("pyspiel")

from absl import flags  # noqa: E402
from open_spiel.integration_tests import api_test  # noqa: E402
from open_spiel.python.algorithms import generate_playthrough  # noqa: E402
from open_spiel.python.observation import make_observation  # noqa: E402

import onze.openspiel  # noqa: E402

TINY = "onze(deck=1_0_1_0_2_0_0_0_0_0_1,episode=round)"


class TestTheApiOnSomeStates(api_test.EnforceAPIOnPartialTreeBase):
    game_name = "onze"
    game = pyspiel.load_game("onze(players=3,target_score=5)")


class TestTheApiOnAWholeTree(api_test.EnforceAPIOnFullTreeBase):
    game_name = "onze"
    game = pyspiel.load_game(TINY)
    test_number_of_nodes = None  # it looks the game up in OpenSpiel's list of its own games

    def test_game_is_perfect_recall(self):
        """OpenSpiel's check, without the look-up of the number of information states."""
        assert api_test._assert_is_perfect_recall(self.game)


@pytest.mark.parametrize("name", ["onze", "onze(players=3,episode=round)"])
def test_a_playthrough_is_made_and_replays(name, tmp_path):
    text = generate_playthrough.playthrough(name, None, seed=0)
    assert "IsTerminal() = True" in text
    (tmp_path / "onze.txt").write_text(text, encoding="utf-8")
    flags.FLAGS.mark_as_parsed()  # the replay reads a flag's default
    assert generate_playthrough.replay(str(tmp_path / "onze.txt")) == (text, text)


def test_an_unsupported_observer_is_none():
    game, private = pyspiel.load_game("onze"), pyspiel.PrivateInfoType
    for public, seats in [
        (True, private.NONE),
        (False, private.SINGLE_PLAYER),
        (True, private.ALL_PLAYERS),
    ]:
        assert make_observation(game, pyspiel.IIGObservationType(public, False, seats)) is None
    with pytest.raises(onze.OnzeError, match="no parameters"):
        make_observation(game, params={"name": "other"})


@pytest.mark.slow
def test_openspiels_example_program_plays_a_game():
    code = (
        "import runpy, onze.openspiel\n"
        "runpy.run_module('open_spiel.python.examples.example', run_name='__main__')"
    )
    command = [sys.executable, "-c", code, "--game_string=onze(players=3,episode=round)"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Utility for player 2" in result.stdout


@pytest.mark.slow
def test_nfsp_learns(tmp_path, monkeypatch, capsys):
    pytest.importorskip("open_spiel.python.pytorch.nfsp")
    monkeypatch.setattr(sys, "argv", ["", "--out", str(tmp_path)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "openspiel_nfsp.py"))
    before, after = re.findall(r"\(([\d.]+)% to ([\d.]+)%\)", capsys.readouterr().out)
    assert float(after[0]) > float(before[1]) + 5
