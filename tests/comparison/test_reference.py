import csv
import json
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from scipy import stats

import onze
import onze_agents
from evaluation_helpers import onze_evaluate, saved_run
from onze_agents import compare, reference_curves
from onze_agents.comparison import benchmark
from onze_agents.reporting.measurements import BUDGET
from onze_agents.storage.run_folder import RunFolder
from report_page import Page

ROOT = Path(__file__).parents[2]
QUICK = {"against": "random", "games": 2, "reference": True}


def counted_run(
    folder, seed=0, decisions=(4_000_000, 9_000_000), cpu_seconds=7, variant="small", **settings
):
    steps = range(1, len(decisions) + 1)
    run = saved_run(folder, 10 * seed, steps, settings, variant=variant)
    rows = run.progress()
    for row, count in zip(rows, (0, *decisions), strict=True):
        row |= {"decisions": count, "cpu_seconds": cpu_seconds}
    run.write_progress(rows)
    return folder


def log_exact(folder, values):
    run = RunFolder(folder)
    rows = run.progress()
    for row, value in zip(rows[1:], values, strict=True):
        row["exploitability"] = {"value": value, "interval": [value, value], "kind": "exact"}
    run.write_progress(rows)
    return folder


def test_a_checkpoint_gets_its_exact_figure_once(tmp_path, monkeypatch):
    run = onze_agents.Run(counted_run(tmp_path / "a", decisions=[500]))  # it logged an estimate
    findings = compare([run], **QUICK)
    own, *references = findings.curves
    [point] = own.points
    exact = onze_agents.exploitability(run.policy).value
    assert (point.decisions, point.cpu_seconds, own.is_reference) == (500, 7, False)
    assert point.exploitability == pytest.approx(exact, abs=1e-9)
    assert tuple(references) == reference_curves("small")

    monkeypatch.delattr(benchmark.ExploitabilityPlan, "exact_value")
    assert compare([run], **QUICK).curves == findings.curves


def test_a_stop_says_how_to_go_on_and_keeps_what_is_scored(tmp_path, monkeypatch):
    run = counted_run(tmp_path / "a", seed=9)
    answers = [(0.4, 0.4, 0.4), None, (0.2, 0.2, 0.2)]

    def stopped_once(*_):
        if (answer := answers.pop(0)) is None:
            raise KeyboardInterrupt
        return answer

    monkeypatch.setenv("ONZE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(benchmark.ExploitabilityPlan, "exact_value", stopped_once)
    with pytest.raises(KeyboardInterrupt, match="the same command goes on"):
        compare([run], **QUICK)
    curve = compare([run], **QUICK).curves[0]
    assert [point.exploitability for point in curve.points] == [0.4, 0.2]


def test_seeds_become_a_mean_with_students_interval(tmp_path):
    values = [0.10, 0.12, 0.11]
    runs = [
        log_exact(counted_run(tmp_path / f"s{seed}", seed, [900 + 100 * seed]), [value])
        for seed, value in enumerate(values)
    ]
    other = log_exact(counted_run(tmp_path / "other", entropy=0.5), [0.3, 0.2])
    group, alone = compare([*runs, other], **QUICK).curves[:2]
    [point] = group.points
    assert (group.name, group.seeds, point.by_seed) == ("onze-ppo", (0, 10, 20), tuple(values))
    assert point.decisions == 1000
    assert point.interval == pytest.approx(stats.t.interval(0.95, 2, 0.11, stats.sem(values)), 1e-4)
    assert (alone.name, alone.at_budget.exploitability) == (str(other), 0.2)


def test_the_figure_is_that_of_the_last_checkpoint_within_the_budget(tmp_path):
    long = counted_run(tmp_path / "long", decisions=[5, BUDGET, BUDGET + 1], cpu_seconds=None)
    late = counted_run(tmp_path / "late", decisions=[2 * BUDGET], entropy=0.5)
    log_exact(long, [0.3, 0.2, 0.1])
    log_exact(late, [0.05])
    files = {kind: tmp_path / f"out.{kind}" for kind in ("json", "csv", "html")}
    flags = ["--json", files["json"], "--csv", files["csv"], "--report", files["html"]]
    assert onze_evaluate(long, late, "--reference", "--games", 2, *flags) == 0

    rows = list(csv.DictReader(files["csv"].read_text().splitlines()))
    own = [(r["policy"], r["value"]) for r in rows if r["measure"] == "exploitability_at_budget"]
    assert own == [(str(long), "0.2")]
    curves = json.loads(files["json"].read_text())["curves"]
    points = [(curve["name"], point) for curve in curves for point in curve["points"]]
    assert [
        (row["policy"], int(row["decisions"]), float(row["value"]), float(row["high"]))
        for row in rows
        if row["measure"] in ("exploitability_curve", "reference_curve")
    ] == [(name, p["decisions"], p["exploitability"], p["interval"][1]) for name, p in points]
    logged = [r for r in rows if (r["measure"], r["policy"]) == ("logged_win_rate", str(long))]
    assert [(r["against"], r["steps"], r["value"]) for r in logged] == [
        ("random", str(steps), "0.6") for steps in range(4)
    ]
    assert [point["exploitability"] for point in curves[0]["points"]] == [0.3, 0.2, 0.1]
    assert list(curves[-1]) == ["name", "seeds", "points", "is_reference", "command", "machine"]
    costs = ["decisions", "most_decisions", "cpu_seconds"]
    assert list(curves[0]["points"][0]) == [*costs, "exploitability", "interval", "by_seed"]
    assert [curve.get("is_reference", False) for curve in curves] == [False] * 2 + [True] * 5
    page = Page(files["html"].read_text(encoding="utf-8"))
    chart = page.charts["Your runs over the reference curves"]
    assert {"decisions", "processor seconds", "nfsp (reference)"} <= set(chart)
    assert f"{long} reaches an exploitability of 0.2000, and the lowest reference" in page.text
    assert "none so early" in page.text
    assert "10,000,0000.2000" in page.text


@pytest.mark.parametrize("decisions", [[100, 150, 300], [100, 200, 300, 301]])
def test_seeds_whose_checkpoints_do_not_pair_up_are_refused_until_they_do(tmp_path, decisions):
    runs = []
    for seed, counts in enumerate([[100, 200, 300], decisions]):
        run = saved_run(tmp_path / str(seed), seed, counts, variant="small")
        run.write_progress([row | {"decisions": row["steps"]} for row in run.progress()])
        runs.append(log_exact(run.folder, [0.1] * len(counts)))
    with pytest.raises(onze.OnzeError, match="delete the checkpoint files that have no partner"):
        compare(runs, **QUICK)
    for run in runs:
        for steps in {100, 200, 300} ^ set(decisions):
            RunFolder(run).checkpoint_file(steps).unlink(missing_ok=True)
    points = compare(runs, **QUICK).curves[0].points
    assert {point.decisions for point in points} == {100, 200, 300} & set(decisions)


def test_every_seed_must_be_within_the_budget(tmp_path):
    runs = [
        log_exact(counted_run(tmp_path / str(seed), seed, [1000, last]), [0.3, 0.2])
        for seed, last in enumerate([BUDGET - 9, BUDGET + 1])
    ]
    assert compare(runs, **QUICK).curves[0].at_budget.decisions == 1000


def test_a_run_on_the_round_meets_the_rounds_curves(tmp_path):
    run = log_exact(counted_run(tmp_path / "a", variant="round"), [0.06, 0.04])
    findings = compare([run], **QUICK)
    own, *references = findings.curves
    assert own.at_budget.exploitability == 0.04
    assert [(curve.name, curve.seeds) for curve in references] == [
        ("onze-ppo", (1, 2, 3)),
        ("maskable-ppo", (1, 2, 3)),
    ]
    findings.save(tmp_path / "out.html")
    page = Page((tmp_path / "out.html").read_text(encoding="utf-8"))
    labels = page.charts["Your runs over the reference curves"]
    assert {"0.03", "0.07", "3M", "7M"} <= set(labels)  # a narrow range still has several


@pytest.mark.parametrize("variant", benchmark.SOLVED)
def test_with_more_players_the_solutions_figure_is_drawn_too(tmp_path, variant):
    run = log_exact(counted_run(tmp_path / "a", variant=variant), [0.06, 0.04])
    findings = compare([run], **QUICK)
    assert findings.curves[1:] == reference_curves(variant)
    assert 0 < findings.solution_exploitability <= 0.001
    findings.save(tmp_path / "out.html")
    findings.save(tmp_path / "out.json")
    stored = json.loads((tmp_path / "out.json").read_text())
    assert stored["solution_exploitability"] == findings.solution_exploitability
    page = Page((tmp_path / "out.html").read_text(encoding="utf-8"))
    labels = page.charts["Your runs over the reference curves"]
    assert {"the solver's near-equilibrium", "0.001"} <= set(labels)
    assert f"near-equilibrium{findings.solution_exploitability:.4f}" in page.text


def test_what_has_no_curve_is_refused(tmp_path):
    old = saved_run(tmp_path / "old", variant="small").folder
    match = saved_run(tmp_path / "match").folder
    tiny = saved_run(tmp_path / "tiny", variant="tiny").folder
    unscored = counted_run(tmp_path / "unscored", seed=7)
    for policy, more, message in [
        ("counter", {"variant": "small"}, "none was given"),
        (match, {}, "for the variants 'small', 'round', .*, and this is another game"),
        (f"{tiny}?transfer=true", {"variant": "small"}, "trained on 'small', unlike"),
        ("counter", {"against": unscored}, "none was given"),
        (unscored, {"deterministic": True}, "leave out deterministic"),
        (f"{unscored}?deterministic=true", {}, "leave out deterministic"),
        (old, {}, "has not logged its decisions"),
        (unscored, {"max_hours": 0}, "max_hours must be a positive number"),
        (unscored, {"max_hours": 1e-9}, "fewer checkpoints, or raise max_hours"),
    ]:
        with pytest.raises(onze.OnzeError, match=message):
            compare([policy], **(QUICK | more))
    with pytest.raises(onze.OnzeError, match="not 'tiny'"):
        reference_curves("tiny")


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(ROOT / "benchmarks" / "reference_curves.py"))


@pytest.mark.parametrize("variant", benchmark.ALGORITHMS)
def test_the_shipped_curves_follow_the_protocol_and_stand_in_the_manual(variant, script):
    manual = (ROOT / "docs" / "benchmark.md").read_text(encoding="utf-8")
    for curve in reference_curves(variant):
        assert curve.seeds == tuple(script["SEEDS"][variant])
        assert curve.command == f"python {script['COMMANDS'][variant][curve.name]}"
        assert (ROOT / shlex.split(curve.command)[1]).exists()
        stored = json.loads(benchmark.curve_file(variant, curve.name).read_text())
        for run in stored["runs"]:
            assert len(run["checkpoints"]) == len(curve.points)
            for score in run["checkpoints"]:
                assert score["decisions"] <= BUDGET
                assert score["bounds"][1] - score["bounds"][0] <= 0.0005
        point = curve.at_budget
        low, high = point.interval
        assert f"{point.exploitability:.3f} ({low:.3f}\u2013{high:.3f})" in manual


@pytest.mark.slow
def test_the_nfsp_script_makes_a_run_that_can_be_scored(tmp_path, script):
    pytest.importorskip("open_spiel.python.pytorch.nfsp")
    flags = ["--variant=tiny", "--decisions=50", "--checkpoints=1", f"--out={tmp_path / 'run'}"]
    subprocess.run([sys.executable, ROOT / "benchmarks" / "nfsp.py", *flags], check=True)
    [score] = script["scored"]("tiny", RunFolder(tmp_path / "run"), 1)
    assert 50 <= score["decisions"] < 60
    assert 0 < score["exploitability"] < 1


def test_the_citation_names_this_version():
    assert f"\nversion: {onze.__version__}\n" in (ROOT / "CITATION.cff").read_text()
