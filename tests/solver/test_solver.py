"""The solver, the table that it makes, and `onze solve`."""

from pathlib import Path

import numpy as np
import pytest

import onze
import onze_agents
from exploitability_helpers import EIGHT_CARDS, round_of
from onze_agents.cli import main
from onze_agents.storage.checkpoint import read_checkpoint, write_checkpoint

SAMPLE = Path(__file__).parents[1] / "data" / "table_v1.safetensors"
SMALL = ["--deck", "1,0,1,0,1,0,1,0,1,0,1"]


@pytest.fixture(scope="module")
def solved():
    return onze_agents.solve(**EIGHT_CARDS)


def test_eight_cards_are_solved_to_a_thousandth(solved):
    measured = onze_agents.exploitability(solved, "exact")
    assert measured.value <= 0.001
    assert measured.value == pytest.approx(solved.exploitability, abs=1e-9)


def test_seat_0_earns_the_games_value_in_real_games(solved):
    batch = onze.GameBatch(20_000, seed=0, observation="history", **EIGHT_CARDS)
    step, generator = batch.reset(), np.random.default_rng(0)
    returns, playing = np.zeros(20_000), np.ones(20_000, bool)
    while playing.any():
        step = batch.step(onze.sample_actions(solved(step.observations, step.masks), generator))
        returns += step.rewards[:, 0] * playing
        playing &= ~step.done
    assert abs(returns.mean() - solved.value) < 3 / 20_000**0.5


@pytest.mark.parametrize(
    "options",
    [
        round_of(2, 3, 4, 4, 6, 6, 6, 7, aside_face_up=False),
        round_of(1, 4, 4, 6, 6, 8, 9, four_trigger="held", reward="points"),
        round_of(7, 7, 7, 10, 10),
    ],
)
def test_other_options_are_solved(options):
    policy = onze_agents.solve(tolerance=1e-4, **options)
    assert onze_agents.exploitability(policy, "exact").value <= 1e-4


def test_the_command_saves_a_checkpoint_that_plays(tmp_path, capsys):
    path = tmp_path / "new" / "solved.safetensors"
    assert main(["solve", *SMALL, "--out", str(path)]) == 0
    policy = onze_agents.load(path)
    assert f"seat 0: {policy.value:+.6f}" in capsys.readouterr().out
    assert onze_agents.evaluate(path, "random", 2000).interval[0] > 0.5
    before = path.read_bytes()
    assert main(["solve", *SMALL, "--out", str(path), "--max-iterations", "1"]) == 1
    assert "use --overwrite" in capsys.readouterr().err
    assert path.read_bytes() == before
    assert main(["solve", *SMALL, "--out", str(path), "--max-iterations", "1", "--overwrite"]) == 0
    assert "above the tolerance" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"episode": "match"}, "only episode 'round'"),
        ({"num_players": 3}, "2 players"),
        ({"tolerance": 0}, "tolerance must be"),
        ({"max_iterations": 0}, "max_iterations must be"),
        ({"deck": None}, r"table of about [\d,]+ MB.*smaller deck"),
    ],
)
def test_what_cannot_be_solved_is_refused(arguments, cause):
    with pytest.raises(onze.OnzeError, match=cause):
        onze_agents.solve(**EIGHT_CARDS | arguments)


def test_a_table_refuses_another_game(solved):
    step = onze.GameBatch(64, observation="history", **round_of(1, 2, 3, 4, 5, 8, 9, 10)).reset()
    with pytest.raises(onze.OnzeError, match="no such position"):
        solved(step.observations, step.masks)
    with pytest.raises(onze.OnzeError, match="must have shapes"):
        solved(step.observations[:, :-1], step.masks)


def test_the_sample_table_opens_and_is_still_solved():
    assert onze_agents.exploitability(SAMPLE, "exact").value <= 0.001


@pytest.mark.parametrize(
    ("name", "edit", "cause"),
    [
        ("keys", lambda keys: keys[::-1], "must ascend"),
        ("starts", lambda starts: starts.astype(np.int64), "wrong shapes or types"),
        ("starts", lambda starts: starts + 10**6, "no such position"),
        ("probabilities", lambda probabilities: probabilities * np.nan, "outside 0 to 1"),
    ],
)
def test_a_damaged_table_is_refused(tmp_path, name, edit, cause):
    checkpoint = read_checkpoint(SAMPLE)
    checkpoint.tensors[name] = edit(checkpoint.tensors[name])
    write_checkpoint(tmp_path / "table.safetensors", checkpoint)
    with pytest.raises(onze.OnzeError, match=cause):
        onze_agents.evaluate(tmp_path / "table.safetensors", "random", 20)
