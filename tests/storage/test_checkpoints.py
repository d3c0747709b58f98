import json
import os
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

import onze
from evaluation_helpers import DATA, network, saved_network, some_decisions
from onze import OnzeError
from onze_agents import load
from onze_agents.storage import checkpoint
from onze_agents.storage.checkpoint import MAX_BYTES, Checkpoint, read_checkpoint, write_checkpoint

SAMPLE = DATA / "network_v1.safetensors"


def test_the_sample_of_version_1_plays_as_it_did():
    """It reads the hand alone, and each action's logit is minus half the card that it plays."""
    game = onze.Game(episode="round")
    for card in (1, 2, 4, 5, 10):
        game.apply(card)
    mask = np.isin(np.arange(63), game.legal_actions())
    policy = load(SAMPLE)
    [probabilities] = policy(game.observe(0)[None], mask[None])
    assert policy.options["episode"] == "round"
    assert probabilities[[10, 28]] == pytest.approx(np.array([np.e**3, 1]) / (np.e**3 + 1))


def test_a_checkpoint_is_json_and_numbers_that_any_python_can_read():
    content = SAMPLE.read_bytes()
    length = int.from_bytes(content[:8], "little")
    header = json.loads(content[8 : 8 + length])
    assert json.loads(header.pop("__metadata__")["onze"])["version"] == 1
    assert max(tensor["data_offsets"][1] for tensor in header.values()) == len(content) - 8 - length


@pytest.mark.slow
def test_a_checkpoint_plays_without_torch():
    code = (
        "import sys, onze_agents; sys.modules['torch'] = None;"
        f"print(onze_agents.evaluate({str(SAMPLE)!r}, 'random', games=10).games)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "10\n"


@pytest.mark.parametrize("observation", ["features", "history", "match_history"])
def test_a_saved_network_is_the_softmax_of_its_layers_over_legal_actions(tmp_path, observation):
    observations, masks = (np.tile(rows, (20, 1)) for rows in some_decisions(observation))
    tensors = network(observation=observation).to_checkpoint().tensors
    hidden = np.maximum(observations @ tensors["layers.0.weight"].T + tensors["layers.0.bias"], 0)
    logits = hidden.astype(float) @ tensors["layers.1.weight"].T + tensors["layers.1.bias"]
    weights = np.exp(logits) * masks
    policy = load(saved_network(tmp_path / "a", observation=observation))
    expected = weights / weights.sum(axis=1, keepdims=True)
    assert np.allclose(policy(observations, masks), expected, atol=1e-4)
    with pytest.raises(OnzeError, match="must have shapes"):
        policy(observations[:, 1:], masks)


def test_a_checkpoint_cut_off_anywhere_is_refused(tmp_path):
    content, path = SAMPLE.read_bytes(), tmp_path / "cut.safetensors"
    for length in (0, 4, 8, 100, len(content) // 2, len(content) - 1):
        path.write_bytes(content[:length])
        with pytest.raises(OnzeError, match=r"cut\.safetensors is cut off"):
            load(path)


def test_a_flipped_bit_anywhere_is_called_damage(tmp_path):
    path = tmp_path / "a.safetensors"
    tensors = {"a": np.arange(6.0).reshape(2, 3).T, "b": np.array(7), "c": np.zeros((0, 2), bool)}
    header = {"version": 1, "kind": "test", "steps": 64, "value": 0.25}
    write_checkpoint(path, Checkpoint(header, tensors))
    content = path.read_bytes()
    np.testing.assert_equal(tuple(read_checkpoint(path)), (header, tensors))
    name_of_digest = range(content.index(b"sha256"), content.index(b"sha256") + 6)
    for place in set(range(len(content))) - set(name_of_digest):
        flipped = bytearray(content)
        flipped[place] ^= 1 << place % 8
        path.write_bytes(flipped)
        with pytest.raises(OnzeError, match="damaged"):
            read_checkpoint(path)


def test_a_checkpoint_too_large_to_read_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "MAX_BYTES", 1000)
    for size in (999, 2000):  # the first is too large only with its header
        with pytest.raises(OnzeError, match="too large for Onze to read back"):
            write_checkpoint(tmp_path / "a", Checkpoint({}, {"a": np.zeros(size, np.uint8)}))
    assert not list(tmp_path.iterdir())


def test_a_missing_oversized_or_foreign_file_is_refused(tmp_path):
    path = tmp_path / "a.safetensors"
    with pytest.raises(OnzeError, match="does not exist"):
        load(path)
    safetensors.numpy.save_file({"weight": np.zeros(3)}, path)
    with pytest.raises(OnzeError, match="not an Onze checkpoint"):
        load(path)
    os.truncate(path, MAX_BYTES + 1)
    with pytest.raises(OnzeError, match="too large"):
        load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "format version 2.*upgrade Onze"),
        ({"version": "1"}, "no valid format version"),
        ({"kind": "forest"}, "its kind must be 'network' or .*'table'"),
        ({"kind": "table"}, "malformed"),
        ({"kind": None}, "has no 'kind'"),
        ({"options": [2]}, "options must be a JSON object"),
        ({"options": {"num_players": 9}}, "num_players must be from 2 to 4"),
        ({"observation": "state"}, "observation must be"),
        ({"activation": ["relu"]}, "activation must be"),
        ({"layers.1.bias": None}, "has no 'layers.1.bias'"),
        ({"layers.1.weight": None}, "16 outputs, not 63"),
        ({"layers.1.weight": np.zeros((63, 5))}, "layer 1 has shape"),
        ({"layers.0.bias": np.full(16, np.nan)}, "NaN"),
        ({"inputs": np.array([10_000])}, "outside an observation"),
        ({"inputs": np.array([0.5])}, "outside an observation"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_checkpoint_is_named(tmp_path, change, message):
    header, tensors = network().to_checkpoint()
    for key, value in change.items():
        part = tensors if key in tensors else header
        part[key] = value
        if value is None:
            del part[key]
    write_checkpoint(tmp_path / "odd", Checkpoint(header, tensors))
    with pytest.raises(OnzeError, match=f"odd .*{message}"):
        load(tmp_path / "odd")
