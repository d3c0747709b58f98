from pathlib import Path

import numpy as np
import pytest

from evaluation_helpers import Doubtful, saved_network, saved_run
from onze import OnzeError, OnzeWarning
from onze_agents import Run, compare
from onze_agents.comparison import gains, seeds
from onze_agents.comparison.seeds import SeedGroup
from onze_agents.evaluation.intervals import mean_interval
from onze_agents.reporting.measurements import MatchupResult, Measurements
from onze_agents.reporting.verdict import verdict
from report_page import Page


def group(name, size):
    return SeedGroup(name, {f"{name}{seed}": seed for seed in range(size)})


def measurements(mode, wins):
    """From the wins on each deal, by policy and opponent."""
    results = [
        MatchupResult(
            len(won), won.mean(), mean_interval(won), 0, (0, 0), (), won, policy=a, opponents=(b,)
        )
        for (a, b), won in wins.items()
    ]
    options = {"num_players": 2, "episode": "match"}
    return Measurements(mode=mode, policies=(), options=options, seed=0, results=tuple(results))


def against_one_opponent(generator, skills, deals=500):
    """Runs of these skills, which share most of their luck."""
    shared = generator.random(deals)
    wins = {}
    for name, skill in skills.items():
        luck = np.where(generator.random(deals) < 0.8, shared, generator.random(deals))
        wins[name, "x"] = (luck < skill).astype(float)
    return measurements("against", wins)


def test_the_interval_over_seeds_covers_though_the_runs_share_their_luck():
    generator, runs, covered = np.random.default_rng(0), group("s", 5), []
    for _ in range(300):
        skills = {name: generator.normal(0.5, 0.005) for name in runs.seeds}
        [summary] = seeds.summaries([runs], against_one_opponent(generator, skills))
        covered.append(summary.interval[0] <= 0.5 <= summary.interval[1])
    assert 0.93 <= np.mean(covered) < 1


def rate_of_real_differences(groups, means, spreads):
    generator, found = np.random.default_rng(0), []
    for _ in range(300):
        skills = {
            name: generator.normal(mean, spread)
            for runs, mean, spread in zip(groups, means, spreads, strict=True)
            for name in runs.seeds
        }
        rows = seeds.group_differences(groups, against_one_opponent(generator, skills, 2000))
        found.append(any(row.real for row in rows))
    return np.mean(found)


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(3, 3), (2, 8), (3, 3, 3)])
def test_equal_groups_are_rarely_told_apart_however_much_their_seeds_differ(sizes):
    groups = [group(name, size) for name, size in zip("abc", sizes, strict=False)]
    spreads = [0.1, 0.04, 0.04][: len(sizes)]
    assert rate_of_real_differences(groups, [0.5] * len(sizes), spreads) <= 0.07


def test_groups_that_differ_are_told_apart():
    groups = [group("a", 5), group("b", 5)]
    assert rate_of_real_differences(groups, [0.5, 0.56], [0.015, 0.015]) > 0.9


@pytest.mark.parametrize(("skills", "real"), [((0.6, 0.61, 0.59), True), ((0.9, 0.5, 0.4), False)])
def test_in_a_tournament_one_lucky_seed_does_not_carry_its_group(skills, real):
    groups, wins = [group("weak", 3), group("strong", 3)], {}
    luck = np.random.default_rng(0).random(4000)
    for strong, skill in zip(groups[1].seeds, skills, strict=True):
        for weak in groups[0].seeds:
            wins[strong, weak] = (luck < skill).astype(float)
            wins[weak, strong] = 1 - wins[strong, weak]
    measured = measurements("tournament", wins)
    [row] = seeds.group_differences(groups, measured)
    assert (row.group, row.other, row.measure, row.real) == ("strong", "weak", "head_to_head", real)
    assert row.difference == pytest.approx(0.2, abs=0.03)
    told = verdict(Measurements(**vars(measured) | {"group_differences": (row,)}))
    assert ("strong really differs from weak" in told) == real


def test_exploitability_is_averaged_only_if_one_method_measures_every_run(tmp_path, monkeypatch):
    game = {"episode": "round", "deck": [1, 1, 1, 0, 1, 0, 0, 0, 0, 0, 1]}
    runs = [saved_run(tmp_path / str(seed), seed, **game).folder for seed in range(2)]
    plan, automatic = gains.plan_exploitability, iter(["exact", "estimate"])

    def as_if_one_were_slower(policy, options, method, **limits):
        return plan(policy, options, next(automatic) if method == "auto" else method, **limits)

    monkeypatch.setattr(gains, "plan_exploitability", as_if_one_were_slower)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(OnzeError, match=r"methods estimate and exact.*choose one with `method`"):
        compare(runs, over_seeds=True, exploitability=True)
    findings = compare(runs, over_seeds=True, exploitability=True, method="exact")
    [summary] = findings.over_seeds
    values = [result.value for result in findings.exploitability.values()]
    assert (summary.measure, summary.mean) == ("exploitability_exact", np.mean(values))


def test_equal_settings_form_one_group_and_no_two_groups_share_a_name(tmp_path):
    recipes = [{"gamma": 1}, {"gamma": 1.0}, {"gamma": 1, "clip": None}, {"gamma": 1, "clip": None}]
    runs = []
    for seed, settings in enumerate(recipes):
        runs.append(Run.create(tmp_path / str(seed), "mine", seed, settings=settings, eval_games=0))
        runs[-1].add(saved_network(tmp_path / "network", seed), steps=1000)
    findings = compare(runs, "random", over_seeds=True, games=2)
    assert [summary.group for summary in findings.over_seeds] == ["mine", "mine (clip=None)"]


def test_runs_of_a_users_own_loop_form_groups_once_they_are_about_as_long(tmp_path):
    runs = {}
    for seed, (rate, steps) in enumerate([(0.1, 1000), (0.1, 950), (0.2, 500), (0.2, 503)]):
        run = Run.create(tmp_path / str(seed), "mine", seed, settings={"lr": rate}, eval_games=0)
        run.add(saved_network(tmp_path / "network", seed), steps=steps)
        runs[f"s{seed}"] = run
    with pytest.raises(OnzeError, match="s1 and s0 have the same settings, but stopped at diff"):
        compare(runs, "random", over_seeds=True, games=2)
    runs["s1"].add(tmp_path / "network", steps=1000)
    findings = compare(runs, "random", over_seeds=True, games=2)
    groups = [(summary.group, summary.seeds) for summary in findings.over_seeds]
    assert groups == [("mine (lr=0.1)", (0, 1)), ("mine (lr=0.2)", (2, 3))]
    assert (len(findings.group_differences), findings.warnings) == (1, ())


def test_a_warning_travels_with_the_groups_that_met_its_policy(tmp_path):
    runs = [
        saved_run(tmp_path / f"{name}{seed}", seed, algorithm=name).folder
        for name in "ab"
        for seed in range(2)
    ]
    with pytest.warns(OnzeWarning):
        findings = compare(runs, [Doubtful(), "random"], over_seeds=True, games=2)
    rows = [*findings.over_seeds, *findings.group_differences]
    assert [row.warnings for row in rows] == [findings.warnings, ()] * 3
    assert len(findings.warnings) == 1


def test_groups_are_named_by_what_sets_them_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipes = {"a": {}, "b": {"settings": {"entropy": 0.2}}, "c": {"algorithm": "mine"}}
    runs = [
        saved_run(Path(f"{name}{seed}"), seed, **recipe).folder
        for name, recipe in recipes.items()
        for seed in range(2)
    ]
    findings = compare(runs, "random", over_seeds=True, games=20)
    names = ["onze-ppo (entropy=0.02)", "onze-ppo (entropy=0.2)", "mine"]
    assert [summary.group for summary in findings.over_seeds] == names
    assert [row.real for row in findings.group_differences] == [False] * 3
    assert "Differences between groups" in str(findings)
    assert len(findings.as_dict()["group_differences"]) == 3


def test_runs_of_different_games_are_refused_or_else_labelled_with_the_game_that_scored_them(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    game = {"episode": "round", "deck": [1, 1, 1, 0, 1, 0, 0, 0, 0, 0, 1]}
    for seed in range(2):
        saved_run(Path(f"usual{seed}"), seed, **game)
        saved_run(Path(f"inert{seed}"), seed, forced_discard="inert", **game)
    switches = {"over_seeds": True, "exploitability": True}
    with pytest.raises(OnzeError, match="use it in its own game, apart from policies of other"):
        compare(["usual0", "usual1", "inert0", "inert1"], **switches)

    runs = [f"{name}{seed}?transfer=true" for name in ("usual", "inert") for seed in range(2)]
    findings = compare(runs, save="a.csv", **switches, **game)
    label = "figures are of the game with forced_discard='applied', and say nothing of its own game"
    assert [label in text and text.startswith("inert") for text in findings.warnings] == [True] * 2
    assert "scored_with_forced_discard=applied" in findings.over_seeds[1].group
    content = findings.as_dict()
    for key, is_foreign in {
        "exploitability": [False, False, True, True],
        "over_seeds": [False, True],
        "group_differences": [True],
    }.items():
        assert [label in str(row.get("warnings")) for row in content[key]] == is_foreign
    rows = [row for row in findings.rows() if row["measure"].startswith("exploitability")]
    assert sum(label in row["warnings"] for row in rows) == 4
    assert label in str(findings)
    assert label in Path("a.csv").read_text()
    pytest.importorskip("matplotlib")
    findings.save("a.html")
    assert label in Page(Path("a.html").read_text(encoding="utf-8")).text
