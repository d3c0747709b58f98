"""A row of progress says how many decisions, and how much processor time, training has taken."""

import time

import numba
import pytest

import onze
import onze_agents
from evaluation_helpers import saved_network
from onze.core.game_array import GameArray
from onze_agents import Run
from onze_agents.training.onze_ppo.ppo import OnzePpo
from training_helpers import files, resume, stop_at, tiny_run


def column(run, name):
    return [row[name] for row in run.progress]


class CountingOpponent:
    """Plays at random, and counts the moves that it is asked for."""

    observation = "features"
    calls_are_costly = True  # so that nothing probes it
    bookkeeping = ("moves",)
    moves = 0

    def __call__(self, observations, masks):
        self.moves += len(masks)
        return masks / masks.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("opponent", ["self", "random"])
def test_onze_ppo_counts_every_move_that_the_engine_plays(tmp_path, monkeypatch, opponent):
    tiny_run(tmp_path / "warm", steps=1)  # surveys the observation, once
    play, played, totals = GameArray.play, [], []

    def counting(game_array, rows, actions):
        played.append(len(rows))
        return play(game_array, rows, actions)

    monkeypatch.setattr(GameArray, "play", counting)
    run = tiny_run(tmp_path / "run", lambda _: totals.append(sum(played)), opponent=opponent)
    assert column(run, "decisions") == totals
    assert totals[-1] > 2 * 1024


def test_maskable_ppo_counts_both_sides_across_a_resume(tmp_path):
    # No match this long ends before the learner's first move, so each of its steps is a move.
    game, opponent = {"num_players": 3, "target_score": 40}, CountingOpponent()
    tiny_run(tmp_path, stop_at(512), algorithm="maskable-ppo", opponent=opponent, **game)
    last = resume(tmp_path, opponent=opponent).progress[-1]
    assert last["decisions"] == last["steps"] + opponent.moves > 2.5 * 1024


def test_maskable_ppo_counts_both_seats_in_self_play(tmp_path):
    last = tiny_run(tmp_path, algorithm="maskable-ppo").progress[-1]
    assert last["decisions"] == pytest.approx(2 * last["steps"], rel=0.1)


@pytest.mark.parametrize("opponent", ["self", "random"])
def test_neither_a_resume_nor_an_evaluation_changes_the_count(tmp_path, opponent):
    whole = tiny_run(tmp_path / "whole", opponent=opponent)
    tiny_run(tmp_path / "cut", stop_at(512), opponent=opponent, eval_games=10)
    assert column(resume(tmp_path / "cut"), "decisions") == [0, *column(whole, "decisions")]


def test_the_times_leave_out_evaluating_and_compiling_across_a_resume(tmp_path, monkeypatch):
    improve, spent = OnzePpo.improve, []

    def improve_and_compile(*arguments):
        spent.append(2)
        with numba.core.event.trigger_event("numba:compiler_lock"):
            spent.append(30)
            with numba.core.event.trigger_event("numba:compiler_lock"):  # a kernel that it calls
                spent.append(20)
        return improve(*arguments)

    for clock in ("process_time", "perf_counter"):
        monkeypatch.setattr(time, clock, lambda: sum(spent))
    monkeypatch.setattr(OnzePpo, "improve", improve_and_compile)
    monkeypatch.setattr("onze_agents.training.loop.add_evaluation", lambda *_: spent.append(100))
    tiny_run(tmp_path, stop_at(512), eval_games=2)
    run = resume(tmp_path)
    assert column(run, "cpu_seconds") == column(run, "seconds") == [0, 2, 4, 6, 8]


def test_numba_announces_its_compiling_as_the_test_above_does():
    with numba.core.event.install_recorder("numba:compiler_lock") as recorder:
        numba.njit(lambda: 1)()
    assert recorder.buffer


def test_an_own_loop_gives_its_totals(tmp_path):
    run, file = Run.create(tmp_path / "run", eval_games=0), saved_network(tmp_path / "file")
    run.add(file, 10)
    run.add(file, steps=20, decisions=70, cpu_seconds=1.5, loss=0.5)
    assert column(onze_agents.Run(run), "decisions") == [None, 70]
    assert column(run, "cpu_seconds") == [None, 1.5]
    assert run.progress[-1]["metrics"] == {"loss": 0.5}

    before = files(run.folder)
    for totals, cause in [
        ({"decisions": 30}, "decisions is the total .* at least 70, not 30"),
        ({"decisions": 80, "cpu_seconds": 0.2}, "cpu_seconds is the total"),
        ({"decisions": 80.5}, "decisions must be"),
        ({"decisions": 80, "cpu_seconds": float("nan")}, "cpu_seconds must be"),
    ]:
        with pytest.raises(onze.OnzeError, match=cause):
            run.add(file, 30, **totals)
    assert files(run.folder) == before
