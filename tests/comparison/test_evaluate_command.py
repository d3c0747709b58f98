import csv
import io
import json
import os
import shlex

import numpy as np
import pytest
import scipy.stats

import onze
from evaluation_helpers import DATA, onze_evaluate, saved_network, saved_run
from onze.records.record_files import read_records
from onze_agents import evaluate
from onze_agents.cli import main
from onze_agents.comparison import matchups

SMALL_DECK = "1,1,1,0,1,0,0,0,0,0,1"


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def findings_of(tmp_path):
    def run(*words):
        assert onze_evaluate(*words, "--json", "out.json") == 0
        return json.loads((tmp_path / "out.json").read_text())

    return run


def csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_run_meets_the_baselines_in_its_own_game(tmp_path, findings_of, capsys):
    saved_run(tmp_path / "a", num_players=3)
    findings = findings_of("a", "--games", 300, "--seed", 7)
    assert (findings["version"], findings["seed"], findings["options"]["num_players"]) == (1, 7, 3)
    assert [r["opponents"] for r in findings["results"]] == [["random"], ["greedy"], ["counter"]]
    expected, last = evaluate("a", "counter", games=300, seed=7), findings["results"][-1]
    assert (last["win_rate"], *last["interval"]) == (expected.win_rate, *expected.interval)
    assert [seat["mean_return"] for seat in last["by_seat"]] == [
        seat.mean_return for seat in expected.by_seat
    ]
    shown = capsys.readouterr().out
    for score in (expected, *expected.by_seat):
        low, high = score.interval
        assert f"{score.win_rate * 100:.1f} [{low * 100:.1f}, {high * 100:.1f}]" in shown


def test_the_csv_of_version_1_is_what_the_command_still_writes(tmp_path):
    assert onze_evaluate("random", "greedy", "--tournament", "--games", 100, "--csv", "a.csv") == 0
    fresh, sample = csv_rows(tmp_path / "a.csv"), csv_rows(DATA / "evaluation_v1.csv")
    for row in [*fresh, *sample]:
        row |= {key: round(float(row[key]), 6) for key in ("value", "low", "high")}
    assert [list(row.items()) for row in fresh] == [list(row.items()) for row in sample]


def test_deterministic_play_is_for_the_measured_policy_alone(tmp_path, findings_of):
    saved_network(tmp_path / "a")
    [result] = findings_of("a", "--against", "a", "--deterministic", "--games", 400)["results"]
    assert result["policy"] == "a (deterministic)"
    assert result["win_rate"] == evaluate("a?deterministic=true", "a", games=400).win_rate != 0.5


def test_a_run_alone_enters_all_its_checkpoints(tmp_path, findings_of, capsys):
    saved_run(tmp_path / "a", steps=(10, 2000, 30_000, 40_000))
    words = ["a", "--tournament", "--against", "counter", "--games", 200, "--csv", "t.csv"]
    standings = findings_of(*words)["standings"]
    assert standings[0]["policy"] == "counter"
    names = {"step 10", "step 2,000", "step 30,000", "step 40,000"}
    assert {row["policy"] for row in standings[1:]} == names
    ratings = [row for row in csv_rows(tmp_path / "t.csv") if row["measure"] == "rating"]
    assert [float(row["value"]) for row in ratings] == [row["rating"] for row in standings]
    assert "#2-5" in capsys.readouterr().out


def test_a_table_takes_its_size_from_its_policies_and_may_repeat_one(findings_of):
    results = findings_of("--table", "counter", "random", "random", "--games", 60)["results"]
    assert [result["policy"] for result in results] == ["counter", "random", "random (2)"]
    assert results[1]["win_rate"] == pytest.approx(results[2]["win_rate"])


def test_runs_that_differ_only_in_seed_are_summarised_over_seeds(tmp_path, findings_of, capsys):
    runs = [saved_run(tmp_path / f"s{seed}", seed).folder.name for seed in range(3)]
    saved_run(tmp_path / "other", settings={"entropy": 0.2})
    findings = findings_of(*runs, "--over-seeds", "--against", "random", "--games", 400)
    [summary] = findings["over_seeds"]
    rates = [result["win_rate"] for result in findings["results"][:3]]
    assert (summary["runs"], summary["seeds"]) == (runs, [0, 1, 2])
    assert summary["mean"] == pytest.approx(np.mean(rates))
    over_runs = np.ptp(scipy.stats.ttest_1samp(rates, 0).confidence_interval())
    over_deals = np.mean([np.ptp(result["interval"]) for result in findings["results"][:3]])
    assert np.ptp(summary["interval"]) == pytest.approx(np.hypot(over_runs, over_deals), abs=1e-5)
    assert "The runs of onze-ppo are s0, s1, s2." in capsys.readouterr().out
    words = ["--over-seeds", "--tournament", "--against", "other", "--games", 40]
    findings = findings_of(*runs, *words)
    measures = [(row["measure"], row["opponents"]) for row in findings["over_seeds"]]
    assert measures == [("win_rate", ["other"]), ("rating", [])]


def kept_in(fresh, sample):
    """What a program that was written for the sample would read of the fresh content."""
    if isinstance(sample, dict):
        return {key: kept_in(fresh[key], value) for key, value in sample.items()}
    if isinstance(sample, list):
        return [kept_in(*pair) for pair in zip(fresh, sample, strict=True)]
    assert type(fresh) is type(sample)
    return pytest.approx(fresh) if isinstance(sample, float) else fresh


@pytest.mark.parametrize("file", sorted(DATA.glob("evaluation_v1*.json")), ids=lambda f: f.stem)
def test_each_mode_still_writes_every_key_and_figure_of_its_sample(tmp_path, file):
    sample = json.loads(file.read_text())
    if "--report" in sample["command"]:
        pytest.importorskip("matplotlib")
    for seed in range(3):
        saved_run(tmp_path / f"s{seed}", seed)
    assert onze_evaluate(*shlex.split(sample["command"])[2:]) == 0
    fresh = json.loads((tmp_path / file.name).read_text())
    assert kept_in(fresh | {"onze": sample["onze"]}, sample) == sample


def test_values_are_read_as_people_type_them(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    words = ["--games", "1e1", "--seed", "1_0", "--workers", "1.0", "--json=~/a.json"]
    assert onze_evaluate("random", "--against", "greedy", *words) == 0
    findings = json.loads((tmp_path / "home" / "a.json").read_text())
    assert (findings["seed"], findings["results"][0]["games"]) == (10, 10)


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--json", "out/", "names a folder"),
        ("--csv", "-", "standard input or output"),
        ("--report", "", "must be a path"),
        ("--save-games", "games/", "names a folder"),
        ("--state-file", "-", "standard input or output"),
        ("--games", "10,000", "may mark thousands"),
        ("--samples", "2.5", "must be an integer"),
        ("--max-hours", "nan", "finite"),
    ],
)
def test_an_unclear_value_is_refused_with_its_cause(tmp_path, capsys, flag, value, cause):
    with pytest.raises(SystemExit):
        onze_evaluate("random", flag, value)
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_closed_pipe_loses_no_file(tmp_path, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        monkeypatch.setattr("sys.stdout", pipe)
        monkeypatch.setattr("sys.stderr", pipe)
        onze_evaluate("random", "--games", 2, "--json", "a.json", "--csv", "a.csv")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "a.json"]


def test_a_file_that_fails_costs_neither_the_others_nor_the_printout(tmp_path, monkeypatch, capsys):
    play = matchups.play_matchups

    def spoil_the_path_and_play(*job):
        (tmp_path / "a.json").mkdir()
        return play(*job)

    monkeypatch.setattr(matchups, "play_matchups", spoil_the_path_and_play)
    assert onze_evaluate("random", "--games", 2, "--json", "a.json", "--csv", "a.csv") == 1
    shown = capsys.readouterr()
    assert "win rate %" in shown.out
    assert "a.json is not a plain file" in shown.err
    assert csv_rows(tmp_path / "a.csv")


def test_saved_games_replay_to_the_reported_win_rate(findings_of):
    words = ["counter", "--against", "random", "--games", 40, "--save-games", "deep/games.jsonl"]
    [result] = findings_of(*words)["results"]
    records = read_records("deep/games.jsonl")
    assert [record["deal"] for record in records] == np.repeat(range(20), 2).tolist()
    wins = [r["players"].index("counter") in onze.Game.from_record(r).winners for r in records]
    assert np.mean(wins) == result["win_rate"]


def test_exploitability_alone_plays_no_matches(tmp_path, findings_of):
    words = ["--exploitability", "--episode", "round", "--deck", SMALL_DECK, "--csv", "e.csv"]
    findings = findings_of("random", *words)
    [row] = findings["exploitability"]
    assert (findings["results"], row["policy"], row["kind"]) == ([], "random", "exact")
    [line] = csv_rows(tmp_path / "e.csv")
    assert (line["measure"], float(line["value"])) == ("exploitability_exact", row["value"])


def test_each_seats_gain_and_the_leaks_are_saved_and_a_leak_replays(findings_of, capsys):
    words = ["--exploitability", "--episode", "round", "--deck", SMALL_DECK]
    [row] = findings_of("random", *words, "--save-leaks", "leaks.jsonl")["exploitability"]
    assert np.mean(row["by_seat"]) == pytest.approx(row["value"])
    records = read_records("leaks.jsonl")
    assert len(records) == len(row["leaks"]) > 1
    for record, leak in zip(records, row["leaks"], strict=True):
        game = onze.Game.from_record(record)
        assert game.actor == leak["seat"]
        assert {leak["move"], leak["better_move"]} <= set(game.legal_actions())
    assert f"Leak 1: {records[0]['note']}" in capsys.readouterr().out
    assert main(["replay", "leaks.jsonl", "--game", "2"]) == 0


def test_names_stay_text_in_the_terminal_and_in_csv(tmp_path, capsys):
    names = ["=1+1", '@a,"b"', "[bold]x:smile:", "\x1b[31mred\n", "\u65e5\u672c"]
    for name in names:
        saved_network(tmp_path / name)
    assert onze_evaluate(*names, "--against", "random", "--games", 2, "--csv", "out.csv") == 0
    shown = capsys.readouterr().out
    assert "\x1b" not in shown
    assert all(name in shown for name in [*names[:3], r"\x1b[31mred\n", names[4]])
    assert {row["policy"] for row in csv_rows(tmp_path / "out.csv")} == {
        "'=1+1",
        '\'@a,"b"',
        "[bold]x:smile:",
        r"\x1b[31mred\n",
        names[4],
    }


def test_a_name_that_the_terminal_cannot_encode_is_spelled_out(tmp_path, monkeypatch):
    saved_network(tmp_path / "\u65e5", episode="round", deck=json.loads(f"[{SMALL_DECK}]"))
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    monkeypatch.setattr("sys.stdout", terminal)
    assert onze_evaluate("\u65e5", "--exploitability", "--against", "random", "--games", 2) == 0
    assert terminal.buffer.getvalue().count(rb"\u65e5") == 3


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    saved_run(folder / "a")
    saved_run(folder / "b", seed=1, settings={"entropy": 0.2})
    saved_run(folder / "twin", seed=2)
    saved_run(folder / "short", seed=3, steps=[100])
    os.mkfifo(folder / "pipe")
    return folder


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("nobody", "no policy is named 'nobody'"),
        ("a --against nobody", "no policy is named 'nobody'"),
        ("a --num-players 3", "a was made for num_players=2"),
        ("a --games 0", "games must be from 1"),
        ("a --seed -1", "seed must be at least 0"),
        ("random --deck 1,1", "deck must be 11 counts"),
        ("a --json a", "not a plain file"),
        ("a --json pipe", "not a plain file"),
        ("a --csv a/run.json/x.csv", "cannot write a/run.json/x.csv"),
        ("a --json a/run.json", "which is an input"),
        ("a --json x --report ./x", "also the file of --json"),
        ("a --save-games x --games 100000", "the limit for saved games"),
        ("a --method exact", "--method needs --exploitability"),
        ("a --exploitability --games 50", "--games is for games against opponents"),
        ("a --max-hours 1", "--max-hours needs --exploitability"),
        ("a --save-leaks x", "saving leaks needs --exploitability"),
        ("a --exploitability --method lower-bound --save-leaks x", "no leaks to save"),
        ("a --exploitability --state-file x", "needs --method exact"),
        ("a b --exploitability --method exact --state-file x", "one policy's progress"),
        ("a --exploitability --method exact --state-file x --json x", "also the file of --json"),
        ("a --exploitability --save-games x --games 100000", "the limit for saved games"),
        ("a --exploitability --against random --max-hours 1e-9", "would take about"),
        ("random --tournament", "needs two policies"),
        ("--table random", "seats 2 to 4 policies, not 1"),
        ("--table random random --num-players 3", "needs 3 policies"),
        ("--table random random --against greedy", "takes no --against"),
        ("a twin random --over-seeds", "random is no run folder"),
        ("a twin b --over-seeds", "the settings of b (the runs differ in entropy)"),
        ("a short --over-seeds", "stopped at different steps"),
        ("a twin --over-seeds --tournament", "an opponent from outside"),
        ("a ./a --over-seeds", "the same seed"),
        ("random " * 101, "the limit is 100"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_input_gets_one_line_before_any_game(runs, capsys, monkeypatch, words, message):
    monkeypatch.chdir(runs)
    before = sorted(runs.rglob("*"))
    monkeypatch.setattr(matchups, "play_matchups", lambda *_: pytest.fail("games were played"))
    assert onze_evaluate(*words.split()) == 1
    shown = capsys.readouterr()
    [line] = shown.err.splitlines()
    assert message in line
    assert (shown.out, sorted(runs.rglob("*"))) == ("", before)
