import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGES[0].read_text(encoding="utf-8"), re.DOTALL)
PLAYING, LEARNING = EXAMPLES


def test_the_playing_example_runs(capsys):
    names = {}
    exec(PLAYING, names)
    assert names["env"].record()["actions"]
    assert capsys.readouterr().out


def test_the_learning_example_runs_in_short(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    short, changes = re.subn(r"learn\([\d_]+", "learn(1", LEARNING)
    assert changes == 1
    names = {}
    exec(short, names)
    assert names["result"].games == 10_000


@pytest.mark.slow
def test_stock_maskable_ppo_learns_as_the_readme_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(LEARNING, names)
    assert names["result"].interval[0] > 0.6


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
