"""Playing ONNX files. These graphs are built by hand, as another framework would export them."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

from bot_helpers import mask_of, position
from evaluation_helpers import DATA, network, saved_run, some_decisions
from onze import OnzeError, OnzeWarning
from onze.core.options import Options
from onze.core.policy import warnings_of
from onze_agents import Run, evaluate, load, play
from onze_agents.loading.load import resolve
from onze_agents.loading.onnx_policy import runtime, with_header
from onze_agents.policies.checks import row_dependence
from onze_agents.storage.checkpoint import Checkpoint, write_checkpoint

onnx = pytest.importorskip("onnx")
helper, FLOAT = onnx.helper, onnx.TensorProto.FLOAT

SAMPLE = DATA / "network_v1.onnx"
ROUND = {"episode": "round"}


def weights(kind="features"):
    width = some_decisions(kind)[0].shape[1]
    return np.random.default_rng(0).normal(0, 0.3, (width, 63)).astype(np.float32)


def expected(observations, masks, kind="features"):
    scores = np.exp(observations @ weights(kind)) * masks
    return scores / scores.sum(axis=1, keepdims=True)


def linear(kind="features", rows="n", output="probabilities", masks_first=False, critic=False):
    matrix = weights(kind)
    tensors = [onnx.numpy_helper.from_array(matrix, "w")]
    inputs = [helper.make_tensor_value_info("x", FLOAT, [rows, len(matrix)])]
    nodes = [helper.make_node("MatMul", ["x", "w"], ["logits"])]
    if masks_first:
        inputs.insert(0, helper.make_tensor_value_info("legal", FLOAT, [rows, 63]))
        nodes.append(helper.make_node("Log", ["legal"], ["penalty"]))
        nodes.append(helper.make_node("Add", ["logits", "penalty"], ["masked"]))
    nodes.append(helper.make_node("Softmax", nodes[-1].output, ["probabilities"]))
    outputs = [helper.make_tensor_value_info(output, FLOAT, [rows, 63])]
    if critic:
        nodes.append(helper.make_node("ReduceMax", ["logits"], ["value"], axes=[1]))
        outputs.insert(0, helper.make_tensor_value_info("value", FLOAT, [rows, 1]))
    graph = helper.make_graph(nodes, "linear", inputs, outputs, tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


@pytest.fixture
def written(tmp_path):
    def write(model):
        path = tmp_path / "model"
        path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        return path

    return write


def test_the_sample_of_version_1_plays_as_it_did():
    """Each action's logit is minus half the card that it plays, if that card is in the hand."""
    policy = load(SAMPLE)
    assert (policy.observation, policy.options) == ("features", Options.parse(ROUND).as_dict())
    [probabilities] = policy(*(part[None] for part in holding_4_and_10()))
    assert probabilities[[10, 28]] == pytest.approx(np.array([np.e**3, 1]) / (np.e**3 + 1))


def test_what_a_network_with_a_mask_leaves_on_illegal_actions_is_dropped(written):
    model, rows = linear(masks_first=True), some_decisions(**ROUND)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(1e-10), "little"))
    model.graph.node[1].input[0] = "positive"
    model.graph.node.insert(0, helper.make_node("Add", ["legal", "little"], ["positive"]))
    answer = load(written(model), **ROUND)(*rows)
    assert np.allclose(answer, expected(*rows), atol=1e-5)
    assert not answer[~rows[1]].any()


def holding_4_and_10():
    game = position(1, 2, 4, 5, 10, **ROUND)
    return game.observe(0), mask_of(game)


@pytest.mark.parametrize(
    ("keywords", "query"),
    [
        ({}, ""),
        ({"kind": "history"}, ""),
        ({"kind": "match_history"}, ""),
        ({"rows": 1}, ""),
        ({"rows": 48}, ""),
        ({"masks_first": True}, ""),
        ({"critic": True, "output": "logits"}, "?Output=Logits&observation=features"),
    ],
    ids=str,
)
def test_a_foreign_file_gives_its_probabilities_over_the_legal_actions(written, keywords, query):
    kind = keywords.get("kind", "features")
    policy = load(f"{written(linear(**keywords))}{query}", **ROUND)
    observations, masks = (np.tile(part, (9, 1)) for part in some_decisions(kind, **ROUND))
    assert (policy.observation, warnings_of(policy)) == (kind, ())
    assert np.allclose(policy(observations, masks), expected(observations, masks, kind), atol=1e-5)
    assert policy(observations[:0], masks[:0]).shape == (0, 63)


def test_action_values_play_the_best_legal_action(written):
    observations, masks = some_decisions(**ROUND)
    policy = load(f"{written(linear(output='logits'))}?output=values", **ROUND)
    best = expected(observations, masks).argmax(axis=1)
    assert np.array_equal(policy(observations, masks), np.eye(63)[best])


@pytest.mark.parametrize("output", ["logits", "values"])
def test_a_runs_copy_of_a_file_keeps_its_output_and_its_game(written, tmp_path, output):
    spec, rows = f"{written(linear(output='logits'))}?output={output}", some_decisions(**ROUND)
    run = Run.create(tmp_path / "run", eval_games=0, **ROUND)
    run.add(spec, 1)
    moved = load(run.checkpoints[1].rename(tmp_path / "moved"))
    assert moved.options == run.options
    assert np.array_equal(moved(*rows), load(spec, **ROUND)(*rows))


def test_only_the_users_options_tell_the_game_of_a_foreign_file(written):
    path, small = written(linear()), network(deck=[1] * 8 + [0] * 3, **ROUND)
    for others, options, implied in [
        ([], {"episode": None}, {}),
        ([small], {}, {}),
        ([], {}, {"num_players": 3}),
    ]:
        with pytest.raises(OnzeError, match="does not say which game"):
            resolve([*others, path], options, implied=implied)
    with pytest.raises(OnzeError, match="deck="):
        resolve([small, path], ROUND)
    assert resolve([small, f"{path}?transfer=true"], {})[1].episode == "round"
    assert load(path, variant="match").options == Options.parse({}).as_dict()


def test_the_number_of_opponents_does_not_tell_the_game_of_a_foreign_file(written):
    with pytest.raises(OnzeError, match="does not say which game"):
        play([written(linear()), "random"])


def test_a_foreign_files_options_may_be_its_runs_or_in_its_metadata(written, tmp_path):
    model = linear()
    run = saved_run(tmp_path / "run", steps=(1,), num_players=3)
    step = written(model).rename(run.checkpoint_folder / "step_00000000002.onnx")
    assert load(step).options["num_players"] == 3

    helper.set_model_props(model, {"onze": json.dumps({"version": 1, "options": ROUND})})
    assert load(written(model)).options["episode"] == "round"
    with pytest.raises(OnzeError, match="made for episode='round'"):
        load(written(model), episode="match")
    assert evaluate(f"{written(model)}?transfer=true", "random", 8, num_players=4).games == 8


def test_warnings_that_a_file_has_stored_are_given(written):
    path = written(with_metadata({"version": 1, "options": {}, "warnings": ["mind this"]}))
    with pytest.warns(OnzeWarning, match="mind this"):
        assert warnings_of(load(path)) == ("mind this",)


def test_it_pickles_without_its_file(written):
    path, rows = written(linear()), some_decisions()
    policy = load(path, **ROUND)
    path.unlink()
    assert np.array_equal(policy(*rows), pickle.loads(pickle.dumps(policy))(*rows))


@pytest.mark.slow
def test_it_plays_on_workers_and_without_torch_or_telemetry():
    code = f"""
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
sys.modules["torch"] = None

class Watch:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"

sys.meta_path.insert(0, Watch())
from onze_agents import evaluate
one, two = (evaluate({str(SAMPLE)!r}, "random", 4000, workers=n) for n in (1, 2))
assert one.win_rate == two.win_rate
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_damage_anywhere_in_a_saved_file_is_refused(written):
    content = with_header(linear(), options=ROUND)
    assert load(written(content)).options["episode"] == "round"
    for place in (1, 30, len(content) // 2, content.index(b"round"), len(content) - 5):
        flipped = bytearray(content)
        flipped[place] ^= 1
        with pytest.raises(OnzeError, match="damaged"):
            load(written(bytes(flipped)))
    for length in (2, 100, len(content) // 2, len(content) - 1):
        with pytest.raises(OnzeError, match="damaged"):
            load(written(content[:length]))


def test_a_network_inside_a_checkpoint_reads_no_other_file(tmp_path):
    (tmp_path / "weights.bin").write_bytes(b"skip" + weights().tobytes())
    content = np.frombuffer(with_weights_in("weights.bin", False), np.uint8)
    checkpoint = Checkpoint({"kind": "onnx", "options": {}}, {"file": content})
    write_checkpoint(tmp_path / "checkpoint", checkpoint)
    with pytest.raises(OnzeError, match="must hold all its weights"):
        load(tmp_path / "checkpoint")


@pytest.mark.parametrize("in_subgraph", [False, True])
def test_weights_are_read_from_the_files_own_folder_alone(tmp_path, in_subgraph):
    folder, rows = tmp_path / "own", some_decisions(**ROUND)
    folder.mkdir()
    path, outside = folder / "a.onnx", tmp_path / "outside.bin"
    for file in (folder / "weights.bin", outside):
        file.write_bytes(b"skip" + weights().tobytes())
    (folder / "link.bin").symlink_to(outside)
    (folder / "short.bin").write_bytes(b"skip")
    for location, message in [
        ("../outside.bin", "outside its own folder"),
        (str(outside), "outside its own folder"),
        ("link.bin", "outside its own folder"),
        ("missing.bin", "missing.bin does not exist"),
        ("short.bin", "cut off"),
    ]:
        path.write_bytes(with_weights_in(location, in_subgraph))
        with pytest.raises(OnzeError, match=message):
            load(path, **ROUND)
    (folder / "below").mkdir()
    (folder / "below" / "weights.bin").write_bytes(outside.read_bytes())
    path.write_bytes(with_weights_in("below/weights.bin", in_subgraph))
    assert np.allclose(load(path, **ROUND)(*rows), expected(*rows), atol=1e-5)
    path.write_bytes(with_weights_in("weights.bin", in_subgraph))
    run = Run.create(tmp_path / "run", eval_games=0, **ROUND)
    run.add(path, 1)
    for file in (path, run):
        assert np.allclose(load(file, **ROUND)(*rows), expected(*rows), atol=1e-5)


def test_a_quantised_file_answers_from_each_row_alone(written, tmp_path):
    runtime()  # first, so that its telemetry is off
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(written(with_header(linear(), options=ROUND)), tmp_path / "q")
    policy, (observations, masks) = load(tmp_path / "q"), some_decisions(**ROUND)
    answers = policy(observations, masks)
    assert np.allclose(answers, expected(observations, masks), atol=0.03)
    observations[0] *= 9  # which would change the whole batch's scale
    assert np.array_equal(policy(observations, masks)[1:], answers[1:])
    assert row_dependence(policy, Options.parse(policy.options)) is None


def with_weights_in(location, in_subgraph):
    model = linear()
    tensor = model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(tensor, location, 4, weights().nbytes)
    tensor.ClearField("raw_data")
    if in_subgraph:
        constant = helper.make_node("Constant", [], ["inner"], value=tensor)
        inner = helper.make_tensor_value_info("inner", FLOAT, None)
        branch = helper.make_graph([constant], "branch", [], [inner])
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.array(True), "yes"))
        choice = helper.make_node("If", ["yes"], ["w"], then_branch=branch, else_branch=branch)
        model.graph.node.insert(0, choice)
    return model.SerializeToString()


def with_metadata(header):
    model = linear()
    helper.set_model_props(model, {"onze": json.dumps(header)})
    return model


def with_node(**fields):
    model = linear()
    for name, value in fields.items():
        setattr(model.graph.node[0], name, value)
    return model


def with_state():
    model = linear(masks_first=True)
    model.graph.input.append(helper.make_tensor_value_info("hidden", FLOAT, ["n", 8]))
    return model


@pytest.mark.parametrize(
    ("make", "query", "message"),
    [
        (lambda: linear(output="logits"), "", r"\?output=logits .* \?output=values"),
        (linear, "?output=logits", "gives probabilities, and not logits"),
        (lambda: with_metadata({"version": 1, "output": "logits"}), "", "and not logits"),
        (linear, "?output=scores", "output must be 'probabilities' or 'logits'"),
        (linear, "?observation=history", r"takes \d+ inputs, but in this game 'history' has"),
        (linear, "?observaton=history", "did you mean 'observation'"),
        (with_state, "", "its inputs must be"),
        (lambda: with_node(domain="com.example"), "", "only the standard ones"),
        (lambda: with_node(op_type="Unheard"), "", "onnxruntime cannot load it"),
        (lambda: with_metadata({"version": 2}), "", "upgrade Onze"),
        (lambda: with_metadata({"version": 1, "options": 3}), "", "options must be a JSON"),
        (
            lambda: with_metadata({"version": 1, "observation": "features"}),
            "?observation=history",
            "its observation is 'features', not 'history'",
        ),
    ],
)
def test_what_cannot_play_is_named(written, make, query, message):
    with pytest.raises(OnzeError, match=message):
        load(f"{written(make())}{query}", **ROUND)
