"""`solve`, the solutions that it saves, and `onze solve`."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import onze
import onze_agents
from exploitability_helpers import EIGHT_CARDS, Recalling, deck_of, round_of
from onze_agents.cli import main
from onze_agents.storage.checkpoint import Checkpoint, read_checkpoint, write_checkpoint

SAMPLE = Path(__file__).parents[1] / "data" / "solution_v1.safetensors"
SMALL = ["--deck", "1,0,1,0,1,0,1,0,1,0,1"]


def match_of(*cards, target, **options):
    return {"episode": "match", "deck": deck_of(*cards), "target_score": target} | options


SMALL_MATCH = match_of(1, 2, 3, 5, 7, 9, 11, target=2)


def exact(policy):
    return onze_agents.exploitability(policy, "exact", progress=False).value


@pytest.fixture(scope="module")
def solved():
    return onze_agents.solve(**EIGHT_CARDS)


@pytest.mark.slow
def test_eight_cards_are_solved_to_a_thousandth(solved):
    assert solved.exploitability <= 0.001
    assert exact(solved) == pytest.approx(solved.exploitability, abs=1e-9)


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
        round_of(1, 2, 4, 4, 6, 7, 11, aside_face_up=False),
        round_of(1, 2, 4, 4, 6, 6, 7, 11),
        round_of(1, 4, 4, 6, 6, 8, 9, four_trigger="held", reward="points"),
        round_of(1, 1, 7, 7, 8, 10, 11, forced_discard="inert"),
        round_of(1, 1, 2, 5, 9, 9, 11, empty_deck="cancelled"),
        round_of(7, 7, 7, 10, 10),
    ],
)
def test_a_rounds_exploitability_is_exact_under_every_option(options):
    solution = onze_agents.solve(tolerance=1e-4, **options)
    assert solution.exploitability <= 1e-4
    assert exact(Recalling(solution)) == pytest.approx(solution.exploitability, abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_random_games_are_solved(seed):
    generator = np.random.default_rng(seed)
    cards = generator.choice(np.repeat(np.arange(1, 12), 3), 8 - seed % 2, replace=False).tolist()
    options = match_of(
        *cards,
        target=1 + 3 * (seed % 2),
        reward=generator.choice(["win", "points"]).item(),
        aside_face_up=seed % 3 > 0,
        four_trigger=generator.choice(["played", "held"]).item(),
        forced_discard=generator.choice(["applied", "inert"]).item(),
        empty_deck=generator.choice(["out", "cancelled"]).item(),
    )
    solution = onze_agents.solve(**options)
    assert exact(Recalling(solution)) - 1e-9 <= solution.exploitability <= 0.001


@pytest.mark.parametrize(
    "options",
    [
        SMALL_MATCH,
        match_of(2, 2, 3, 5, 5, 11, target=3, reward="points"),
        pytest.param(match_of(1, 2, 3, 5, 7, 9, 11, target=4), marks=pytest.mark.slow),
        match_of(1, 2, 2, 4, 6, 11, target=4, aside_face_up=False),
    ],
)
@pytest.mark.parametrize("max_iterations", [1, 10_000])
def test_a_matchs_bound_holds_and_is_close(options, max_iterations):
    solution = onze_agents.solve(max_iterations=max_iterations, **options)
    measured = exact(solution)
    assert measured - 1e-9 <= solution.exploitability <= 1.1 * measured + 1e-5
    assert solution.exploitability <= 0.001 or max_iterations == 1


def test_a_tight_tolerance_is_reached():
    assert onze_agents.solve(tolerance=1e-6, **SMALL_MATCH).exploitability <= 1e-6


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        round_of(1, 2, 4, 6, 6, 11, aside_face_up=False),
        match_of(2, 2, 3, 5, 5, target=3, reward="points"),
    ],
)
def test_the_value_is_that_of_openspiels_cfr(options):
    pyspiel = pytest.importorskip("pyspiel")
    pytest.importorskip("onze.openspiel")
    game = pyspiel.load_game("onze", options | {"deck": "_".join(map(str, options["deck"]))})
    game = pyspiel.convert_to_cached_tree(game)
    solver = pyspiel.CFRPlusSolver(game)
    for _ in range(100):
        solver.evaluate_and_update_policy()
    theirs = solver.average_policy()
    gap = pyspiel.nash_conv(game, theirs)
    value = pyspiel.expected_returns(game.new_initial_state(), theirs, -1, True)[0]
    ours = onze_agents.solve(tolerance=1e-5, **options)
    assert abs(value - ours.value) <= gap + ours.exploitability < 0.002


def test_an_interrupted_job_goes_on_where_it_stopped(empty_cache, solves):
    options = match_of(1, 2, 3, 5, 7, 11, target=2)
    whole = onze_agents.solve(**options)
    count, solves.stop_at = solves.count, solves.count + 30
    empty_cache("another")
    with pytest.raises(KeyboardInterrupt):
        onze_agents.solve(**options)
    resumed = onze_agents.solve(**options)
    assert solves.count == 2 * count + 1
    assert (resumed.value, resumed.exploitability) == (whole.value, whole.exploitability)


@pytest.mark.slow
def test_a_killed_job_and_one_on_two_workers_give_the_same_values(empty_cache):
    options = EIGHT_CARDS | {"episode": "match", "target_score": 7}
    flags = ["--episode=match", "--target-score=7", "--deck=1,1,1,0,1,1,1,0,1,0,1"]
    script = "import sys; from onze_agents.cli import main; main(sys.argv[1:])"
    with subprocess.Popen([sys.executable, "-c", script, "solve", *flags]) as job:
        while not onze_agents.cache_info().entries and job.poll() is None:
            time.sleep(0.01)
        job.send_signal(signal.SIGKILL)
    resumed = onze_agents.solve(**options)
    empty_cache("another")
    shared = onze_agents.solve(workers=2, **options)
    assert (resumed.value, resumed.exploitability) == (shared.value, shared.exploitability)


def test_a_large_solution_saves_its_values_and_plays_the_same(
    empty_cache, solves, tmp_path, monkeypatch
):
    solution = onze_agents.solve(**SMALL_MATCH)
    solution.save(tmp_path / "whole")
    monkeypatch.setattr("onze_agents.solver.solution.MOST_BYTES_SAVED", 1000)
    solution.save(tmp_path / "values")
    assert (tmp_path / "values").stat().st_size < (tmp_path / "whole").stat().st_size / 10
    expected = onze_agents.evaluate(solution, "random", 300)
    empty_cache("another")
    assert onze_agents.evaluate(tmp_path / "values", "random", 300) == expected
    empty_cache("a third")
    before = solves.count
    assert onze_agents.evaluate(tmp_path / "whole", "random", 300) == expected
    assert solves.count == before


@pytest.mark.parametrize("same_layout", [True, False])
def test_the_sample_solution_opens_and_keeps_its_bound(tmp_path, same_layout):
    header, tensors = read_checkpoint(SAMPLE)
    if not same_layout:
        header["layouts"] = ["another release's"] * len(header["layouts"])
        tensors |= {name: tensors[name] * 0 for name in tensors if name.startswith("strategies")}
    write_checkpoint(tmp_path / "sample", Checkpoint(header, tensors))
    solution = onze_agents.load(tmp_path / "sample")
    assert exact(solution) - 1e-9 <= solution.exploitability <= 0.001


@pytest.mark.parametrize(
    ("name", "edit", "cause"),
    [
        ("lower", lambda lower: lower[1:], "do not fit"),
        ("scores", lambda scores: scores[::-1], "do not fit"),
        ("upper", lambda upper: upper * np.nan, "must be numbers"),
        ("lower", lambda lower: lower + 1, "at most the upper"),
        ("strategies_0", lambda strategies: strategies - 1, "outside 0 to 1"),
        ("strategies_0", lambda strategies: strategies[0], "wrong shapes"),
    ],
)
def test_a_damaged_solution_is_refused(tmp_path, name, edit, cause):
    header, tensors = read_checkpoint(SAMPLE)
    edited = tensors | {name: edit(tensors[name])}
    write_checkpoint(tmp_path / "edited", Checkpoint(header, edited))
    with pytest.raises(onze.OnzeError, match=cause):
        onze_agents.load(tmp_path / "edited")


def test_values_that_no_strategy_achieves_are_refused(tmp_path):
    header, tensors = read_checkpoint(SAMPLE)
    del header["layouts"]
    tensors["lower"] = tensors["upper"] = np.full_like(tensors["lower"], 0.9)
    write_checkpoint(tmp_path / "edited", Checkpoint(header, tensors))
    with pytest.raises(onze.OnzeError, match="solve it again"):
        onze_agents.evaluate(tmp_path / "edited", "random", 20)


def test_the_command_saves_a_checkpoint_that_plays(tmp_path, capsys):
    path = tmp_path / "new" / "solved.safetensors"
    assert main(["solve", *SMALL, "--out", str(path), "--tolerance", "1e-3"]) == 0
    policy = onze_agents.load(path)
    assert f"seat 0: {policy.value:+.6f}" in capsys.readouterr().out
    assert onze_agents.evaluate(path, "random", 2000).interval[0] > 0.5
    before = path.read_bytes()
    stopped = ["solve", "--deck=1,1,1,0,1,0,1,0,1,0,1", "--out", str(path), "--max-iterations=1e0"]
    assert main(stopped) == 1
    assert "use --overwrite" in capsys.readouterr().err
    assert path.read_bytes() == before
    assert main([*stopped, "--overwrite"]) == 0
    assert "above the tolerance" in capsys.readouterr().out
    assert main(["solve", "--out", str(tmp_path)]) == 1
    assert "not a plain file" in capsys.readouterr().err


def test_a_file_that_another_command_wrote_meanwhile_is_not_replaced(tmp_path, monkeypatch, capsys):
    out = tmp_path / "solved.safetensors"

    def overtaken(**arguments):
        out.write_text("the other's")
        return onze_agents.solve(**arguments)

    monkeypatch.setattr("onze_agents.cli.solve.solve", overtaken)
    assert main(["solve", "--variant", "tiny", "--out", str(out)]) == 1
    assert "the work is in the cache" in capsys.readouterr().err
    assert out.read_text() == "the other's"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"num_players": 3, "episode": "match"}, "not a match; use episode 'round'"),
        ({"num_players": 3, "deck": [1] * 11}, "too large to solve .* variant 'small-3'"),
        ({"num_players": 4, "deck": [3] * 10 + [2]}, "too large to solve .* variant 'small-4'"),
        ({"tolerance": 0}, "tolerance must be"),
        ({"tolerance": float("nan")}, "tolerance must be"),
        ({"max_iterations": 0}, "max_iterations must be"),
        ({"deck": [3] * 10 + [2]}, r"^this game is too large to solve in 4 GB\D*$"),
    ],
)
def test_what_cannot_be_solved_is_refused(arguments, cause):
    with pytest.raises(onze.OnzeError, match=cause):
        onze_agents.solve(**EIGHT_CARDS | arguments)


def test_a_tree_that_outgrows_the_memory_is_refused(empty_cache, monkeypatch):
    monkeypatch.setattr("onze_agents.solver.parts.CAPACITIES", (64, 256))
    with pytest.raises(onze.OnzeError, match="too large"):
        onze_agents.solve(**EIGHT_CARDS)


def test_a_solution_refuses_another_game(solved):
    step = onze.GameBatch(64, observation="history", **round_of(1, 2, 3, 4, 5, 8, 9, 10)).reset()
    with pytest.raises(onze.OnzeError, match="no such position"):
        solved(step.observations, step.masks)
    with pytest.raises(onze.OnzeError, match="must have shapes"):
        solved(step.observations[:, :-1], step.masks)
    step = onze.GameBatch(64, observation="history", **EIGHT_CARDS).reset()
    for rows, masks in [
        (step.observations, np.roll(step.masks, 1, axis=0)),
        (step.observations * np.nan, step.masks),
        (np.random.default_rng(0).integers(0, 2, step.observations.shape), step.masks),
    ]:
        with pytest.raises(onze.OnzeError, match="no such position"):
            solved(rows, masks)
