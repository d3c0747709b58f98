"""What `perfect` and solutions share: when they solve, and what they show and say about it."""

import sys

import gymnasium
import numpy as np
import pytest

import onze
import onze_agents
from exploitability_helpers import round_of
from onze.engine import history
from onze_agents.cli import main
from onze_agents.solver.perfect import PerfectPolicy

SIX_CARDS = round_of(2, 3, 5, 7, 10, 11)


def first_move(*cards, **options):
    """The row of the first player, who is dealt the third card and draws the fifth."""
    game = onze.Game(**options)
    for card in cards:
        game.apply(card)
    return game.observe(0, "history")[None], np.isin(np.arange(63), game.legal_actions())[None]


@pytest.fixture(params=["perfect", "solution"])
def policy(request, empty_cache):
    if request.param == "perfect":
        return onze_agents.load("perfect", **SIX_CARDS)
    return onze_agents.solve(**SIX_CARDS)


@pytest.fixture
def slow_parts_in_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr("onze_agents.solver.on_demand.rough_seconds", lambda *work: 1000)
    return lambda: monkeypatch.setattr(sys.stderr, "isatty", lambda: True)


def test_a_forced_move_makes_the_same_pause_as_any_other(policy, solves):
    forced = first_move(2, 3, 7, 11, 10, **SIX_CARDS)
    free = first_move(2, 3, 7, 11, 5, **SIX_CARDS)
    assert forced[1].sum() == 1 < free[1].sum()
    assert np.array_equal(policy(*forced), forced[1])
    assert solves.count == 1
    policy(*free)
    assert solves.count == 1


def test_it_is_silent_in_a_quiet_job_and_in_an_env(policy, slow_parts_in_a_terminal, capsys):
    slow_parts_in_a_terminal()
    env = gymnasium.make("onze:Onze-v0", opponent=policy, seat=1, **SIX_CARDS)
    env.reset(seed=0)
    onze_agents.evaluate(policy, "random", 500, progress=False, **SIX_CARDS)
    assert capsys.readouterr() == ("", "")


def test_a_command_shows_the_solving(policy, slow_parts_in_a_terminal, tmp_path, capsys):
    spec = "perfect"
    if not isinstance(policy, PerfectPolicy):
        policy.save(spec := str(tmp_path / "solution"))
    slow_parts_in_a_terminal()
    game = ["--episode=round", "--deck=0,1,1,0,1,0,1,0,0,1,1"]
    assert main(["evaluate", spec, "--against=random", "--games=10", *game]) == 0
    assert "solve: " in capsys.readouterr().err


@pytest.mark.parametrize("drawn", [10, 5])
def test_a_bar_that_was_asked_for_shows_for_a_new_part(drawn, slow_parts_in_a_terminal, capsys):
    slow_parts_in_a_terminal()
    perfect = PerfectPolicy(progress=True, **SIX_CARDS)
    perfect(*first_move(2, 3, 7, 11, drawn, **SIX_CARDS))
    assert "solve" in capsys.readouterr().err
    perfect(*first_move(2, 3, 11, 7, 5, **SIX_CARDS))
    assert capsys.readouterr().err == ""


def test_what_is_refused_is_refused_before_any_solving(solves):
    options = SIX_CARDS | {"episode": "match", "reward": "points"}
    perfect = PerfectPolicy(**options)
    row, mask = first_move(2, 3, 7, 11, 5, **options)
    with pytest.raises(onze.OnzeError, match="no such position"):
        perfect(row, np.roll(mask, 1))
    with pytest.raises(onze.OnzeError, match="no round starts"):
        perfect.round_value((0, 5))
    row[0, history.SCORES + 1] = 5 / 11
    with pytest.raises(onze.OnzeError, match="no round starts"):
        perfect.action_values(row, mask)
    assert solves.count == 0


def test_a_job_that_needs_hours_is_announced():
    assert " hours on one core for 1000 games" in PerfectPolicy().announce(1000)
    assert PerfectPolicy().announce(1) is None
    assert PerfectPolicy(reward="points").solving_seconds(1) > 1800  # its values do not ship
    assert PerfectPolicy(**SIX_CARDS | {"episode": "match"}).announce(10_000) is None
