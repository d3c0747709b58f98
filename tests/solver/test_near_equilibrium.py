"""`solve` for three and four players, and advice from its near-equilibrium."""

from pathlib import Path

import numpy as np
import pytest

import onze
import onze_agents
from bot_helpers import answer
from exploitability_helpers import Recalling, round_of
from onze_agents.cli import main
from onze_agents.storage.checkpoint import read_checkpoint, write_checkpoint
from reference_game import action

SAMPLE = Path(__file__).parents[1] / "data" / "near_equilibrium_v1.safetensors"
THREE = round_of(1, 2, 3, 5, 7, 11, 11, num_players=3)


@pytest.fixture(scope="module")
def solved():
    return onze_agents.solve(**THREE)


def random_decisions(options, games):
    dice = np.random.default_rng(0)
    for _ in range(games):
        game = onze.Game(**options)
        while game.actor != onze.OVER:
            if game.actor != onze.CHANCE:
                yield game
            cards = [card for card, _ in game.chance_outcomes()]
            game.apply(dice.choice(cards or game.legal_actions()))


@pytest.mark.parametrize(
    "options",
    [
        THREE,
        round_of(2, 3, 5, 5, 7, 7, 11, 11, num_players=4),
        round_of(1, 4, 4, 6, 6, 8, 9, num_players=3, reward="points"),
        round_of(1, 3, 4, 6, 7, 10, 11, num_players=3, four_trigger="held", aside_face_up=False),
        round_of(1, 1, 1, 5, 5, 9, 9, 9, num_players=3, forced_discard="inert"),
    ],
    ids=["three", "four", "two Englands", "held", "several turns"],
)
def test_the_tolerance_is_reached_and_the_figure_is_the_exact_one(options):
    solution = onze_agents.solve(tolerance=2e-4, **options)
    exact = onze_agents.exploitability(Recalling(solution), "exact")
    assert solution.exploitability == pytest.approx(exact.value, abs=1e-7)
    assert solution.exploitability <= 2e-4


def test_each_seat_earns_its_value_in_real_games(solved):
    batch = onze.GameBatch(40_000, seed=0, observation="history", **THREE)
    step, generator = batch.reset(), np.random.default_rng(0)
    returns, playing = np.zeros((40_000, 3)), np.ones(40_000, bool)
    while playing.any():
        step = batch.step(onze.sample_actions(solved(step.observations, step.masks), generator))
        returns[playing] += step.rewards[playing]
        playing &= ~step.done
    assert solved.values == pytest.approx(returns.mean(axis=0), abs=0.012)
    assert solved.value == solved.values[0]
    assert np.ptp(solved.values) > 0.05


def test_it_plays_sensibly_where_its_own_play_never_leads(solved):
    losses, random_losses = [], []
    for game in random_decisions(THREE, 80):
        values = onze_agents.move_values(game)
        if values.after_slip:
            loss = np.array([values.loss(move) for move in values])
            losses.append(answer(solved, game)[list(values)] @ loss)
            random_losses.append(loss.mean())
    assert len(losses) > 50
    assert np.mean(losses) < np.mean(random_losses) / 10


def test_the_result_depends_on_neither_the_cache_nor_the_workers(solved, empty_cache, tmp_path):
    solved.save(tmp_path / "first")
    for workers in (2, 1):  # the second finds every part in the cache
        onze_agents.solve(workers=workers, **THREE).save(tmp_path / "again")
        assert (tmp_path / "again").read_bytes() == (tmp_path / "first").read_bytes()
        assert onze_agents.cache_info().entries == 6


def test_the_command_says_what_it_reached_and_saves_a_policy(tmp_path, capsys):
    path = tmp_path / "solved.safetensors"
    flags = ["--num-players=3", "--deck=1,1,1,0,1,0,1,0,0,0,2", "--max-iterations=2"]
    assert main(["solve", *flags, "--out", str(path)]) == 0
    printed, loaded = capsys.readouterr().out, onze_agents.load(path)
    assert "Values by seat: {:+.6f}, {:+.6f}, {:+.6f}\n".format(*loaded.values) in printed
    assert "Another equilibrium may give other values" in printed
    assert "above the tolerance of 0.001" in printed
    exact = onze_agents.exploitability(path, "exact").value
    assert loaded.exploitability == pytest.approx(exact, abs=1e-7)


def test_the_sample_opens_and_keeps_its_figures():
    sample = onze_agents.load(SAMPLE)
    exact = onze_agents.exploitability(sample, "exact").value
    assert sample.exploitability == pytest.approx(exact, abs=1e-7)
    assert exact <= 0.001
    assert len(sample.values) == 3


@pytest.mark.parametrize("values", [[0.0, 0.0], [0.0, 0.0, None], 0.0])
def test_damaged_values_are_refused(tmp_path, values):
    checkpoint = read_checkpoint(SAMPLE)
    checkpoint.header["values"] = values
    write_checkpoint(tmp_path / "file", checkpoint)
    with pytest.raises(onze.OnzeError, match=r"malformed: .*value"):
        onze_agents.load(tmp_path / "file")


def test_a_graph_that_outgrows_the_memory_is_refused(empty_cache, monkeypatch):
    monkeypatch.setattr("onze_agents.solver.multiplayer.graph.MOST_MOVES", 1000)
    with pytest.raises(onze.OnzeError, match="too large"):
        onze_agents.solve(**THREE)


def test_the_first_moves_values_add_up_to_the_first_seats_value(solved):
    def expected(game):
        if game.actor == onze.CHANCE:
            total = 0.0
            for card, chance in game.chance_outcomes():
                child = game.clone()
                child.apply(card)
                total += chance * expected(child)
            return total
        view = game.observe(0, "history").tobytes()
        if view not in known:
            known[view] = max(onze_agents.move_values(game, measure="return").values())
        return known[view]

    known = {}
    gain = onze_agents.exploitability(solved, "exact").by_seat[0]
    assert expected(onze.Game(**THREE)) == pytest.approx(solved.value + gain, abs=1e-6)


def test_advice_and_reviews_say_what_their_figures_are():
    record = {"options": THREE, "cards": [1, 2, 3, 5, 11]}
    values = onze_agents.advise(record).values
    assert (values.method, values.intervals, values.after_slip) == ("near_equilibrium", {}, False)
    assert values == onze_agents.move_values(record | {"cards": [1, 2, 7, 11, 11]})
    assert onze_agents.move_values(record, method="search").method == "search"

    moves = [action(11, on=1, value=3), action(5, on=1)]
    review = onze_agents.review(record | {"cards": [1, 2, 3, 5, 11, 11], "actions": moves})
    assert [seat.result for seat in review.seats] == [0, 0, 1]
    assert {seat.result_without_luck for seat in review.seats} == {None}
    for text in (str(values), str(review)):
        assert "another equilibrium" in " ".join(text.split())
        assert "perfect" not in text


@pytest.mark.parametrize(("variant", "cause"), [("round-3", "too large"), ("match-3", "a match")])
def test_other_games_for_three_are_searched_or_refused(variant, cause):
    record = {"options": {"variant": variant}, "cards": [1, 2, 3, 5, 7]}
    assert onze_agents.move_values(record).method == "search"
    with pytest.raises(onze.OnzeError, match=cause):
        onze_agents.move_values(record, method="solver")
