"""The manual's page on the environments is true."""

import re
from pathlib import Path

import pytest

from onze.core.options import Options
from onze.engine import features, history, overview
from onze.engine.layout import lay_out

PAGE = (Path(__file__).parents[2] / "docs" / "environments.md").read_text(encoding="utf-8")
HISTORY = history.blocks(Options.parse({}).max_draws)


def test_the_observation_tables_match_the_layouts():
    def rows(blocks):
        return [(name, part.start, *blocks[name]) for name, part in lay_out(blocks).items()]

    found = re.findall(r"^\| `(\w+)` \| (\d+) \| (\d+) \| (\d+) \|", PAGE, re.MULTILINE)
    assert [(name, *map(int, numbers)) for name, *numbers in found] == [
        *rows(features.BLOCKS),
        *rows(HISTORY),
        *rows(history.DRAW_BLOCKS),
        *rows(overview.BLOCKS)[len(features.BLOCKS) :],
    ]
    sizes = [int(size) for size in re.findall(r"has (\d+)\s(?:entries|numbers)", PAGE)]
    assert sizes == [features.SIZE, lay_out(HISTORY)["draws"].stop, history.DRAW_SIZE]


@pytest.mark.filterwarnings("error")
def test_the_code_runs():
    blocks = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    assert len(blocks) == 5
    for code in blocks:
        exec(code, {})
