"""A notebook's cell that ends in a result shows what `print` would."""

import pytest

import onze
import onze_agents
from bot_helpers import deck_of

pretty = pytest.importorskip("IPython.lib.pretty").pretty

RECORD = {
    "options": {"episode": "round", "deck": deck_of(2, 5, 6, 7, 10, 11)},
    "cards": [2, 7, 5, 6, 11],
    "actions": [11],
}


def test_results_show_as_they_print():
    for result in (
        onze.Game.from_record(RECORD),
        onze_agents.review(RECORD),
        onze_agents.review([RECORD]),
        onze_agents.advise(RECORD, 1, policy="counter"),
        onze_agents.move_values(RECORD, 1),
        onze_agents.replay(RECORD),
    ):
        assert pretty(result) == str(result)
