"""A notebook's cell that ends in a result shows what `print` would."""

import inspect

import pytest
from IPython.lib.pretty import pretty

import onze
import onze_agents
from bot_helpers import deck_of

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
        onze_agents.solve(**RECORD["options"]),
        measured := onze_agents.exploitability("random", **RECORD["options"]),
        measured.leaks[0],
    ):
        assert pretty(result) == str(result)
        assert " object at 0x" not in str(result)


@pytest.mark.parametrize("package", [onze, onze_agents])
def test_every_public_class_with_words_of_its_own_tells_ipython_so(package):
    classes = [
        value for name in package.__all__ if isinstance(value := getattr(package, name), type)
    ]
    with_words = [cls for cls in classes if inspect.isfunction(cls.__str__)]
    assert with_words
    assert [cls for cls in with_words if "_repr_pretty_" not in vars(cls)] == []
