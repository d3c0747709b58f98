"""The manual's tables of the observations are true."""

import re
from pathlib import Path

from onze.core.observations import observation_size
from onze.core.options import Options
from onze.engine import features, history
from onze.engine.features import lay_out

PAGE = (Path(__file__).parents[2] / "docs" / "observations.md").read_text(encoding="utf-8")
DEFAULTS = Options.parse({})


def rows(blocks):
    return [(name, part.start, *blocks[name]) for name, part in lay_out(blocks).items()]


def test_the_tables_match_the_layouts():
    found = re.findall(r"^\| `(\w+)` \| (\d+) \| (\d+) \| (\d+) \|", PAGE, re.MULTILINE)
    history_rows = rows(history.blocks(DEFAULTS.max_draws))
    assert [(name, *map(int, numbers)) for name, *numbers in found] == [
        *rows(features.BLOCKS),
        *history_rows,
        *rows(history.DRAW_BLOCKS),
        *rows(history.match_blocks(DEFAULTS.max_draws))[len(history_rows) :],
        *rows(features.STATE_BLOCKS)[len(features.BLOCKS) :],
    ]


def test_the_sizes_are_true():
    found = re.findall(r'^\| \[`"(\w+)"`\].* \| ([\d,]+) \|$', PAGE, re.MULTILINE)
    assert [(kind, int(size.replace(",", ""))) for kind, size in found] == [
        (kind, observation_size(kind, DEFAULTS))
        for kind in ("features", "history", "match_history")
    ]
    assert f"has {history.DRAW_SIZE} numbers" in PAGE
