"""Checkpoints of the kind "table", which earlier releases' solver wrote."""

from pathlib import Path

import pytest

import onze
import onze_agents
from exploitability_helpers import round_of
from onze_agents.storage.checkpoint import read_checkpoint, write_checkpoint

SAMPLE = Path(__file__).parents[1] / "data" / "table_v1.safetensors"


def test_the_sample_table_opens_and_is_still_solved(tmp_path):
    table = onze_agents.load(SAMPLE)
    assert onze_agents.exploitability(table, "exact").value == pytest.approx(
        table.exploitability, abs=1e-9
    )
    again = onze_agents.solve(**table.options)
    assert abs(again.value - table.value) <= again.exploitability + table.exploitability + 1e-9
    table.save(tmp_path / "copy")
    assert onze_agents.evaluate(tmp_path / "copy", "random", 50) == onze_agents.evaluate(
        SAMPLE, "random", 50
    )


def test_a_table_refuses_another_game():
    table = onze_agents.load(SAMPLE)
    cards = range(11, 11 - sum(table.options["deck"]), -1)
    step = onze.GameBatch(64, observation="history", **round_of(*cards)).reset()
    with pytest.raises(onze.OnzeError, match="no such position"):
        table(step.observations, step.masks)
    with pytest.raises(onze.OnzeError, match="must have shapes"):
        table(step.observations[:, :-1], step.masks)


@pytest.mark.parametrize(
    ("name", "edit", "cause"),
    [
        ("keys", lambda keys: keys[::-1], "must ascend"),
        ("starts", lambda starts: starts.astype("int64"), "wrong shapes or types"),
        ("starts", lambda starts: starts + 10**6, "no such position"),
        ("probabilities", lambda probabilities: probabilities * float("nan"), "outside 0 to 1"),
    ],
)
def test_a_damaged_table_is_refused(tmp_path, name, edit, cause):
    checkpoint = read_checkpoint(SAMPLE)
    checkpoint.tensors[name] = edit(checkpoint.tensors[name])
    write_checkpoint(tmp_path / "table.safetensors", checkpoint)
    with pytest.raises(onze.OnzeError, match=cause):
        onze_agents.evaluate(tmp_path / "table.safetensors", "random", 20)
