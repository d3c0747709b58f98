import base64
import dataclasses
import json
import os
import shutil
import subprocess
import sys

import pytest

import onze
from evaluation_helpers import onze_evaluate, saved_run
from onze_agents import Exploitability, compare
from onze_agents.evaluation.exploitability.result import CardShare
from onze_agents.reporting.history import Panel, curves_by_name, read_history
from report_page import Page

pytest.importorskip("matplotlib")

AWKWARD_NAME = '_<i id="x">$\\a$ & {{7*7}} \u65e5'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the report and the JSON of a tournament between a run and a baseline."""
    folder = tmp_path_factory.mktemp("report")
    saved_run(folder / AWKWARD_NAME, seed=41)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        words = ["--games", 200, "--seed", 5, "--report", "page.html", "--json", "out.json"]
        assert onze_evaluate(AWKWARD_NAME, "greedy", "random", "--tournament", *words) == 0
    return folder


@pytest.fixture(scope="module")
def page(folder):
    return Page((folder / "page.html").read_text(encoding="utf-8"))


def test_the_page_shows_the_figures_and_how_to_reproduce_them(folder, page):
    findings = json.loads((folder / "out.json").read_text())
    for result in findings["results"]:
        rate = f"{result['win_rate'] * 100:.1f}"
        assert f"{rate} [{result['interval'][0] * 100:.1f}" in page.text
        assert rate in page.charts["Who beats whom"]
    curves = page.charts["Evaluations logged during training"]
    assert {"Win rate % against random", "Exploitability, estimated"} <= set(curves)
    for style in findings["styles"]:
        rounds = f"% of {sum(style['endings'].values()):,} rounds"
        assert {rounds, "put out by a 5", "keeps"} <= set(page.charts[style["policy"]])
    for words in (findings["command"], "onze train --seed 41", "entropy0.02", "torch2.13.0"):
        assert words in page.text


def test_the_page_opens_with_its_verdict(page):
    opening = page.text.partition("Settings and seeds")[2].strip()
    assert opening.startswith("Of 3 policies, greedy does best, winning")


def test_the_costliest_decisions_are_drawn_without_the_render_extra(tmp_path, monkeypatch):
    for module in ("pygame", "onze.rendering.picture"):
        monkeypatch.setitem(sys.modules, module, None)
    deck = [1, 1, 1, 0, 1, 0, 0, 0, 0, 0, 1]
    file = tmp_path / "page.html"
    findings = compare("random", exploitability=True, save=file, episode="round", deck=deck)
    page = Page(file.read_text(encoding="utf-8"))
    result = findings.exploitability["random"]
    assert f"from perfect play is {result.figure}" in page.text
    links = [address for address in page.addresses if address.startswith("data:application/json")]
    assert len(links) == 5
    for link, leak in zip(links, result.leaks, strict=False):
        assert f"It plays {leak.move_words}" in page.text
        assert f"Better is {leak.better_move_words}" in page.text
        (tmp_path / "leak.json").write_bytes(base64.b64decode(link.partition(",")[2]))
        [record] = onze.read_records(tmp_path / "leak.json")
        assert record == leak.record | {"policy": "random", "note": str(leak)}


@pytest.mark.parametrize(("method", "label"), [("exact", "exactly"), ("estimate", "from a sample")])
def test_the_split_by_card_is_a_table_of_percentages(method, label, tmp_path):
    game = {"episode": "round", "deck": [1, 1, 1, 0, 1, 0, 0, 0, 0, 0, 1]}
    findings = compare("random", exploitability=True, method=method, **game)
    losses = [CardShare(11, 11, 0.15), CardShare(11, 2, 0.0496), CardShare(2, 11, 0.0004)]
    result = dataclasses.replace(findings.exploitability["random"], value=0.2, card_shares=losses)
    dataclasses.replace(findings, exploitability={"random": result}).save(tmp_path / "page.html")
    text = " ".join(Page((tmp_path / "page.html").read_text(encoding="utf-8")).text.split())
    assert "75% from playing 11 with the wrong target or guess; 25% from playing 11 where 2" in text
    assert "2 · · 11 25 75 100 Percent of 0.2000" in text
    assert label in text.partition("Percent of")[2][:40]


def test_a_sampled_figure_shows_its_method_and_claims_no_share_of_the_exploitability(tmp_path):
    deck = [1, 1, 1, 0, 1, 0, 0, 0, 0, 0, 1]
    findings = compare("random", exploitability=True, episode="round", deck=deck)
    exact = findings.exploitability["random"]
    leaks = [dataclasses.replace(exact.leaks[0], share=share) for share in (0.2, 0.000012)]
    bound = Exploitability(0.2, (0.1, 0.3), "lower_bound", 32, "solved_bound", "so", leaks=leaks)
    dataclasses.replace(findings, exploitability={"random": bound}).save(tmp_path / "page.html")
    text = Page((tmp_path / "page.html").read_text(encoding="utf-8")).text
    assert "at least 0.1000, with 95% confidence" in text
    assert "Method: solved_bound, because so." in text
    for share in ("0.2 (100%)", "0.000012 (0.006%)"):
        assert f"In the sample, this one decision made up {share} of the responder's gain" in text


def test_a_group_of_seeds_is_one_band_from_step_0(tmp_path):
    histories = []
    for seed, (rate, last) in enumerate([(0.5, 1000), (0.6, 1004), (0.7, 1002), (0.1, 1000)]):
        run = saved_run(tmp_path / str(seed), seed, steps=[last])
        rows = run.progress()
        rows[-1]["against"]["random"]["win_rate"] = rate
        run.write_progress(rows)
        histories.append(read_history(str(seed), run))
    curves = curves_by_name(histories, {"mine": ["0", "1", "2"]})
    assert list(curves) == ["mine, 3 seeds", "3"]
    start, end = curves["mine, 3 seeds"][Panel(True, "random")]
    assert start == pytest.approx([0, 0.6, 0.58, 0.62])
    assert end == pytest.approx([1000, 0.6, 0.351, 0.849], abs=1e-3)


def test_a_logged_lower_bound_is_drawn_at_the_low_end_of_its_interval(tmp_path):
    run = saved_run(tmp_path / "a")
    bound = {"value": 0.3, "interval": [0.2, 0.4], "kind": "lower_bound"}
    run.write_progress([{"steps": 5, "seconds": 1, "exploitability": bound}])
    assert read_history("a", run).curves[Panel(False, "lower_bound")].tolist() == [
        [5, 0.2, 0.2, 0.2]
    ]


def test_the_page_is_self_contained(page):
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    assert not page.tags & {"script", "link", "iframe"}


def test_names_stay_text(page):
    assert "i" not in page.tags
    assert AWKWARD_NAME in page.text
    assert any(text.startswith(AWKWARD_NAME) for text in page.charts["Who beats whom"])
    assert AWKWARD_NAME in page.charts["Evaluations logged during training"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        "random --against greedy --games 24",
        "--table random greedy counter random --games 24",
        "random greedy --tournament --num-players 3 --games 24",
        "random --exploitability --episode round --deck 1,1,1,0,1,0,0,0,0,0,1",
    ],
)
def test_every_kind_of_evaluation_has_a_report(tmp_path, words):
    assert onze_evaluate(*words.split(), "--report", tmp_path / "page.html") == 0
    page = Page((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert ("Exploitability" in page.text) == ("random" not in page.charts)
    assert "Who beats whom" not in page.charts  # it would only repeat a table


def test_a_malformed_log_or_a_missing_extra_is_named_before_any_game(tmp_path, capsys, monkeypatch):
    saved_run(tmp_path / "a").write_progress([{"against": {"random": 0.5}}])
    words = [tmp_path / "a", "--report", tmp_path / "page.html"]
    assert onze_evaluate(*words) == 1
    assert "malformed log" in capsys.readouterr().err
    monkeypatch.delitem(sys.modules, "onze_agents.reporting.page")
    monkeypatch.setitem(sys.modules, "jinja2", None)
    assert onze_evaluate(*words) == 1
    shown = capsys.readouterr()
    assert ("'plot' extra" in shown.err, shown.out) == (True, "")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_a_browser_draws_every_chart_inside_the_window(folder, page, tmp_path):
    # The page allows no script, so one in a frame around it takes the measurements.
    (folder / "frame.html").write_text(
        """<iframe src="page.html" width="1000" onload="
            const page = this.contentDocument;
            const widths = [...page.images].map(image => image.naturalWidth);
            document.body.textContent = JSON.stringify([widths, page.body.scrollWidth]);
        "></iframe>"""
    )
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path}",
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]
    command = ["chromium", *flags, "--dump-dom", (folder / "frame.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    widths, page_width = json.loads(Page(shown.stdout).text)
    assert len(widths) == len(page.charts)
    assert min(widths) > 900
    assert page_width <= 1000
