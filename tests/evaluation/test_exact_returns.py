import csv
import json
from pathlib import Path

import numpy as np
import pytest

import onze
from evaluation_helpers import Doubtful, DrawsItself, Mumbler, onze_evaluate, saved_run
from exploitability_helpers import RandomTable, Sharp, Slow, round_of
from onze.core.options import Options
from onze_agents import BySeat, compare, evaluate
from onze_agents.evaluation import exact_returns

TWO = round_of(1, 3, 5, 5, 5, 11)
THREE = round_of(2, 2, 3, 3, 5, 11, num_players=3)
ELEVEN_CARDS = round_of(2, 2, 2, 2, 3, 3, 3, 3, 5, 5, 5)  # enough for rare lines to be left out


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def csv_rows(name):
    with Path(name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("reward", [pytest.param("win", marks=pytest.mark.slow), "points"])
def test_sampled_figures_lie_around_the_exact_ones(reward):
    policy, opponents = RandomTable("features"), ["counter", RandomTable("match_history", 1)]
    exact = evaluate(policy, opponents, exact=True, reward=reward, **THREE)
    sampled = evaluate(policy, opponents, games=6000, reward=reward, **THREE)
    assert (exact.kind, exact.games, sampled.kind) == ("exact", 0, "sampled")
    for truth, score in zip([exact, *exact.by_seat], [sampled, *sampled.by_seat], strict=True):
        assert truth.interval == (truth.win_rate, truth.win_rate)
        assert abs(truth.win_rate - score.win_rate) < np.ptp(score.interval)
        assert abs(truth.mean_return - score.mean_return) < np.ptp(score.return_interval)


def test_without_an_opponent_each_seat_of_one_seating_gets_its_return():
    first, *others = seated = ["counter", "random", "greedy"]
    profile = BySeat(seated, **THREE)
    exact, sampled = evaluate(profile, exact=True), evaluate(profile, games=4000)
    rotated = evaluate(first, others, exact=True, **THREE)
    assert exact.by_seat[0].mean_return == pytest.approx(rotated.by_seat[0].mean_return)
    assert (sampled.games, [seat.games for seat in sampled.by_seat]) == (4000, [4000] * 3)
    for truth, score in zip(exact.by_seat, sampled.by_seat, strict=True):
        assert abs(truth.mean_return - score.mean_return) < np.ptp(score.return_interval)


def test_a_by_seat_is_walked_as_cheaply_as_its_members():
    alone = evaluate("random", exact=True, **THREE)
    seated = evaluate(BySeat(["random"] * 3, **THREE), exact=True)
    assert (seated.decisions, seated.by_seat) == (alone.decisions, alone.by_seat)


def test_a_sampled_result_counts_the_moves_of_every_seat():
    findings = compare(["greedy", "random"], tournament=True, games=50, keep_games=True)
    moves = sum(len(record["actions"]) for record in findings.records)
    assert [row.decisions for row in findings.results] == [moves, moves]
    assert findings.as_dict()["decisions"] == evaluate("greedy", "random", 50).decisions == moves
    assert f"from {moves:,} decisions" in str(findings)


@pytest.mark.slow
def test_rare_lines_that_are_left_out_give_bounds_and_nothing_is_called_exact(monkeypatch):
    players = {"sharp": Sharp(), "other": RandomTable("features", 1)}
    monkeypatch.setattr(exact_returns, "pruning_threshold", lambda *_, **__: 0.0)
    truth = evaluate(*players.values(), exact=True, **ELEVEN_CARDS)
    monkeypatch.setattr(exact_returns, "pruning_threshold", lambda *_, **__: 0.001)
    findings = compare(players, tournament=True, exact=True, save="a.csv", **ELEVEN_CARDS)
    ours, theirs = findings.results
    assert (truth.kind, ours.kind, theirs.kind) == ("exact", "bounded", "bounded")
    for exact, score in zip([truth, *truth.by_seat], [ours, *ours.by_seat], strict=True):
        assert score.interval[0] < exact.win_rate < score.interval[1]
        assert score.return_interval[0] < exact.mean_return < score.return_interval[1]
    assert theirs.interval[0] < 1 - truth.win_rate < theirs.interval[1]
    [duel] = findings.head_to_head
    assert duel.interval[0] < abs(2 * truth.win_rate - 1) < duel.interval[1]
    assert "proven bounds" in str(findings)
    assert "exact" not in f"{findings} {findings.verdict}"
    assert {row["kind"] for row in csv_rows("a.csv") if row["measure"] != "rating"} == {"bounded"}


@pytest.mark.slow
def test_a_round_that_is_cut_by_its_first_move_has_the_same_value(monkeypatch):
    options = round_of(2, 2, 2, 3, 3, 3, 5, 5, 5, 11, num_players=4)
    assert len(exact_returns._first_actions(Options.parse(options))) > 1
    cut = evaluate("counter", "random", exact=True, **options)
    monkeypatch.setattr(exact_returns, "round_pieces", lambda _: [])
    whole = evaluate("counter", "random", exact=True, **options)
    assert (cut.kind, cut.mean_return) == ("exact", pytest.approx(whole.mean_return, abs=1e-12))


@pytest.mark.slow
def test_the_full_round_has_close_bounds_that_agree_with_sampled_games():
    exact = evaluate("ppo", "greedy", exact=True, variant="round")
    sampled = evaluate("ppo", "greedy", games=200_000, variant="round")
    assert np.ptp(exact.interval) < 0.0005
    assert abs(exact.win_rate - sampled.win_rate) < np.ptp(sampled.interval)


@pytest.mark.slow
def test_workers_change_no_figure():
    alone, shared = (evaluate("counter", "random", workers=n, exact=True, **THREE) for n in (1, 2))
    assert alone == shared


@pytest.mark.parametrize("options", [TWO, THREE], ids=["two", "three"])
def test_a_tournament_has_each_pairings_exact_figure_and_does_not_part_twins(options):
    policies = {"a": "counter", "twin": "counter", "b": "random"}
    findings = compare(policies, tournament=True, exact=True, **options)
    for row in findings.results:
        alone = evaluate(policies[row.policy], policies[row.opponents[0]], exact=True, **options)
        assert [seat.win_rate for seat in row.by_seat] == pytest.approx(
            [seat.win_rate for seat in alone.by_seat]
        )
    for differences in (findings.differences, findings.head_to_head):
        assert [{row.policy, row.other} for row in differences if not row.real] == [{"a", "twin"}]
    assert "no proven lead over" in findings.verdict
    assert "95%" not in f"{findings} {findings.verdict}"


def test_exact_ratings_predict_the_win_rate_of_a_duel():
    findings = compare(["counter", "random"], tournament=True, exact=True, **TWO)
    lead = findings.standings[0].rating - findings.standings[1].rating
    assert 1 / (1 + 10 ** (-lead / 400)) == pytest.approx(findings.standings[0].win_rate, abs=1e-5)


def test_a_table_averages_every_order():
    names = ["counter", "greedy", "random"]
    results = compare(names, table=True, exact=True, **THREE).results
    orders = [evaluate("random", two, exact=True, **THREE) for two in (names[:2], names[1::-1])]
    assert results[2].win_rate == pytest.approx(np.mean([order.win_rate for order in orders]))
    assert sum(row.win_rate for row in results) == pytest.approx(1)


def test_over_seeds_only_the_runs_add_to_an_interval():
    runs = [
        saved_run(Path(f"{name}{seed}"), seed, algorithm=name, **TWO).folder
        for name in "ab"
        for seed in range(2)
    ]
    findings = compare(runs, "counter", over_seeds=True, exact=True)
    first, second = (row.win_rate for row in findings.results[:2])
    margin = 12.706 * abs(first - second) / 2  # Student's, for two samples
    assert findings.over_seeds[0].interval[1] == pytest.approx((first + second) / 2 + margin, 1e-3)
    [gap] = findings.group_differences  # of two groups with the same weights
    assert gap.interval[1] == pytest.approx(4.303 * abs(first - second) / 2**0.5, 1e-3)


def test_the_command_prints_and_saves_exact_figures(tmp_path, capsys):
    words = ["--against", "random", "--exact", "--variant", "tiny"]
    assert onze_evaluate("counter", *words, "--json", "a.json", "--csv", "a.csv") == 0
    truth = evaluate("counter", "random", exact=True, variant="tiny")
    shown = capsys.readouterr().out
    assert f"{100 * truth.win_rate:.3f}" in shown
    assert "These figures are exact" in shown
    content = json.loads((tmp_path / "a.json").read_text())
    [result] = content["results"]
    assert (content["exact"], result["kind"], result["win_rate"]) == (True, "exact", truth.win_rate)
    assert {(row["kind"], row["games"]) for row in csv_rows("a.csv")} == {("exact", "")}


def test_a_warning_travels_with_an_exact_result():
    with pytest.warns(onze.OnzeWarning):
        result = evaluate("random", Doubtful(**TWO), exact=True, **TWO)
    assert result.warnings == (f"Doubtful: {Doubtful.figure_warnings[0]}",)


@pytest.mark.parametrize("measure", [evaluate, compare])
@pytest.mark.parametrize(
    ("policy", "arguments", "message"),
    [
        ("counter", {"episode": "match"}, "for one round"),
        (Mumbler(), {}, "Mumbler about millions of positions"),
        (DrawsItself(), {}, "DrawsItself must answer from each row alone, but it draws"),
        (Slow(0.001), {"deck": None}, "would take about .* raise max_hours"),
        ("counter", {"max_hours": 1e-9}, "would take about"),
        ("counter", {"games": 100}, "samples? no games, so leave out .?games"),
        ("counter", {"seed": 1}, "samples? no games, so leave out .*seed"),
        ("counter", {"exact": False, "max_hours": 1}, "max_hours.? needs"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_work(
    monkeypatch, measure, policy, arguments, message
):
    monkeypatch.setattr(exact_returns, "_walk", lambda *_: pytest.fail("the work began"))
    with pytest.raises(onze.OnzeError, match=message):
        measure(policy, "random", **TWO | {"exact": True} | arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"save": "a.jsonl"}, "none to keep"), ({"exploitability": True}, "`method` exact")],
)
def test_exact_is_refused_where_it_would_do_nothing(arguments, message):
    with pytest.raises(onze.OnzeError, match=message):
        compare("counter", exact=True, **TWO, **arguments)


@pytest.mark.slow
def test_one_slow_policy_is_not_missed_in_a_large_tournament():
    policies = {str(number): "greedy" for number in range(5)} | {"slow": Slow(0.001)}
    options = round_of(1, 2, 3, 5, 7, 9, 11)
    with pytest.raises(onze.OnzeError, match="would take about"):
        compare(policies, tournament=True, exact=True, max_hours=10 / 3600, **options)
