"""`onze_agents.save`. An export takes seconds, so most of these are slow."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import onze
import onze.sb3
from evaluation_helpers import some_decisions
from onze import OnzeError
from onze.core.options import Options
from onze.core.torch_modules import ModulePolicy
from onze.engine import history
from onze_agents import load, save
from onze_agents.policies.checks import check_row_independence, row_dependence
from onze_agents.policies.samples import sample_decisions

torch = pytest.importorskip("torch")
onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxscript")

nn = torch.nn
ROOT = Path(__file__).parents[2]
GAME = Options.parse({})
FEATURES = some_decisions()[0].shape[1]


def softmax(logits, masks):
    return logits.masked_fill(~masks, -torch.inf).softmax(-1)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(FEATURES, 32), nn.Linear(32, 63)
        self.block = nn.Sequential(
            nn.Linear(32, 32), nn.BatchNorm1d(32), nn.GELU(), nn.Dropout(0.1), nn.LayerNorm(32)
        )

    def forward(self, observations, masks, temperature=1.0):
        hidden = self.first(observations)
        return softmax(self.last(hidden + self.block(hidden)) / temperature, masks)


def draws_of(observations):
    return observations[:, history.HEADER_SIZE :].unflatten(1, (-1, history.DRAW_SIZE))


class Recurrent(nn.Module):
    def __init__(self, batch_first=True):
        super().__init__()
        self.gru = nn.GRU(history.DRAW_SIZE, 16, batch_first=batch_first)
        self.last = nn.Linear(16, 63)

    def forward(self, observations, masks):
        states, _ = self.gru(draws_of(observations))
        return softmax(self.last(states.sum(dim=1)), masks)


class Transformer(nn.Module):
    def __init__(self, batch_first=True):
        super().__init__()
        self.first, self.last = nn.Linear(history.DRAW_SIZE, 16), nn.Linear(16, 63)
        layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=batch_first)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, observations, masks):
        draws = draws_of(observations)
        padding = draws.sum(dim=-1) == 0 if self.encoder.layers[0].self_attn.batch_first else None
        encoded = self.encoder(self.first(draws), src_key_padding_mask=padding)
        return softmax(self.last(encoded[:, 0]), masks)


class Headed(nn.Module):
    """A linear layer, and then any function of its logits and the masks."""

    def __init__(self, head):
        super().__init__()
        self.layer, self.head = nn.Linear(FEATURES, 63), head

    def forward(self, observations, masks):
        return self.head(self.layer(observations), masks)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "observation"),
    [(Residual, "features"), (Recurrent, "history"), (Transformer, "history")],
)
def test_a_saved_module_answers_as_it_does_in_eval_mode(tmp_path, capfd, build, observation):
    module, path = build(), tmp_path / "new" / "a.onnx"
    module.last.eval()
    modes = [part.training for part in module.modules()]
    save(module, path, observation, num_players=3)
    assert [part.training for part in module.modules()] == modes
    assert capfd.readouterr() == ("", "")
    assert list(path.parent.iterdir()) == [path]
    assert __file__.encode() not in path.read_bytes()

    policy = load(path)
    assert (policy.observation, policy.options["num_players"]) == (observation, 3)
    assert onnx.load(path).graph.input[0].type.tensor_type.shape.dim[0].dim_param
    rows = sample_decisions(Options.parse(policy.options), observation, 2048)
    expected = ModulePolicy(module.eval(), observation)(*rows)
    assert np.allclose(policy(*rows), expected, atol=1e-5)


@pytest.mark.slow
def test_a_saved_sb3_model_brings_its_game_its_extractor_and_its_normaliser(tmp_path):
    from sb3_contrib import MaskablePPO
    from stable_baselines3.common.torch_layers import FlattenExtractor
    from stable_baselines3.common.vec_env import VecNormalize

    class Halving(FlattenExtractor):
        def forward(self, observations):
            return observations / 2

    env = VecNormalize(onze.sb3.VecEnv(4, observation="match_history", target_score=5))
    keywords = {"features_extractor_class": Halving, "net_arch": [8]}
    model = MaskablePPO("MlpPolicy", env, n_steps=8, batch_size=32, policy_kwargs=keywords)
    nn.init.normal_(model.learn(32).policy.action_net.weight)
    save(model, tmp_path / "a.onnx")

    policy = load(tmp_path / "a.onnx")
    assert (policy.observation, policy.options["target_score"]) == ("match_history", 5)
    observations, masks = sample_decisions(Options.parse(policy.options), "match_history", 256)
    with torch.no_grad():
        seen = torch.tensor(env.normalize_obs(observations))
        expected = model.policy.get_distribution(seen, masks).distribution.probs
    assert np.allclose(policy(observations, masks), expected, atol=1e-4)
    model.learn(32)  # the export has left it fit to train
    with pytest.raises(OnzeError, match="reads 'match_history', not 'features'"):
        save(model, tmp_path / "a.onnx", "features")

    model.save(tmp_path / "a.zip")
    loaded = MaskablePPO.load(tmp_path / "a.zip")
    with pytest.raises(OnzeError, match="normalizer="):
        save(loaded, tmp_path / "b.onnx")
    save(onze.sb3.as_policy(loaded, normalizer=env, target_score=5), tmp_path / "b.onnx")
    answers = load(tmp_path / "b.onnx")(observations, masks)
    assert np.allclose(answers, onze.sb3.as_policy(model)(observations, masks), atol=1e-4)


@pytest.mark.slow
def test_no_path_stays_in_a_subgraph_and_the_file_can_be_quantised(tmp_path):
    def head(logits, masks):
        is_legal = masks.any()
        return softmax(torch.cond(is_legal, torch.tanh, torch.sin, (logits,)), masks)

    save(Headed(head), tmp_path / "a.onnx", episode="round")
    content = (tmp_path / "a.onnx").read_bytes()
    assert b"then_branch" in content
    assert str(ROOT).encode() not in content
    assert b".py" not in content

    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(tmp_path / "a.onnx", tmp_path / "q.onnx")
    rows = some_decisions(episode="round")
    exact, quantised = (load(tmp_path / name)(*rows) for name in ("a.onnx", "q.onnx"))
    assert np.allclose(exact, quantised, atol=0.02)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_torchs_default_export_of_a_q_network_and_of_sb3s_policy_play(tmp_path):
    from sb3_contrib import MaskablePPO
    from stable_baselines3 import DQN

    observations, masks = some_decisions()
    example = torch.tensor(observations[:1]), torch.tensor(masks[:1])
    q_network = DQN("MlpPolicy", onze.sb3.VecEnv(1), buffer_size=1).q_net.eval()
    torch.onnx.export(q_network, example[:1], tmp_path / "q.onnx")
    assert (tmp_path / "q.onnx.data").exists()
    best = (
        q_network(torch.tensor(observations)).masked_fill(~torch.tensor(masks), -np.inf).argmax(1)
    )
    policy = load(f"{tmp_path}/q.onnx?output=values", variant="match")
    assert np.array_equal(policy(observations, masks), np.eye(63)[best])

    class Acting(nn.Module):
        def __init__(self):
            super().__init__()
            self.policy = MaskablePPO("MlpPolicy", onze.sb3.VecEnv(1), n_steps=64).policy

        def forward(self, observations, masks):
            return self.policy(observations, deterministic=True, action_masks=masks)

    acting = Acting().eval()
    torch.onnx.export(acting, example, tmp_path / "ppo.onnx", dynamo=False)
    actions, _, _ = acting(torch.tensor(observations), masks)
    policy = load(tmp_path / "ppo.onnx", variant="match")
    assert np.array_equal(policy(observations, masks), np.eye(63)[actions])


class TinyConstant(nn.Module):
    def forward(self, observations, masks):
        weights = (observations[:, :63].relu() * observations[:, 1:2] + 1e-8) * masks
        return weights / weights.sum(1, keepdim=True)


@pytest.mark.slow
def test_a_tiny_constant_survives_the_export(tmp_path):
    module, rows = TinyConstant(), some_decisions(episode="round")
    module.options = {"episode": "round"}
    save(module, tmp_path / "a.onnx")
    policy = load(tmp_path / "a.onnx")
    assert policy.options["episode"] == "round"
    assert np.allclose(policy(*rows), module(*map(torch.tensor, rows)), atol=1e-6)


def nan_head(logits, masks):
    return softmax(logits / 0 if torch.compiler.is_exporting() else logits, masks)


def tuple_head(logits, masks):
    return softmax(logits, masks), logits.sum()


def sampling_head(logits, masks):
    return nn.functional.one_hot(softmax(logits, masks).multinomial(1)[:, 0], 63).float()


def branching_head(logits, masks):
    return softmax(logits if logits.abs().sum() > 0 else -logits, masks)


def two_faced_head(logits, masks):
    return softmax(-logits if torch.compiler.is_exporting() else logits, masks)


@pytest.mark.parametrize(
    ("network", "keywords", "message"),
    [
        (Headed(lambda logits, _: logits), {}, "negative probabilities"),
        (Headed(lambda logits, _: logits.softmax(-1)), {}, "for the masked actions"),
        (Headed(tuple_head), {}, "one tensor of probabilities, not tuple"),
        (Headed(sampling_head), {}, "return probabilities"),
        (Headed(softmax), {"observation": "History"}, "fails on 'history' observations"),
        (Headed(softmax), {"observation": "state"}, "observation must be"),
        (Headed(softmax), {"players": 3}, "unknown option"),
        (Headed(softmax), {"path": "out/"}, "names a folder"),
        (Headed(softmax), {"path": None}, "path must be a path"),
        (nn.Linear(FEATURES, 63), {}, r"network\(observations, masks\) fails"),
        (Headed(softmax).state_dict(), {}, "must be a torch module"),
        pytest.param(Headed(branching_head), {}, "cannot export", marks=pytest.mark.slow),
        pytest.param(Headed(nan_head), {}, "export differs.*NaN", marks=pytest.mark.slow),
        pytest.param(Headed(two_faced_head), {}, "differs from", marks=pytest.mark.slow),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_would_not_play_is_not_written(tmp_path, network, keywords, message):
    path = tmp_path / "a.onnx"
    path.write_text("the last good file")
    with pytest.raises(OnzeError, match=message):
        save(network, **{"path": path} | keywords)
    assert path.read_text() == "the last good file"


class InItsOwnMode:
    observation = "features"

    def __init__(self, module):
        self.module = module

    def __call__(self, *rows):
        return self.module(*map(torch.tensor, rows)).detach().numpy()


def test_the_row_check_finds_torchs_usual_slips():
    dropout, batch_norm = Residual().eval(), Residual().eval()
    dropout.block[3].train()
    batch_norm.block[1].train()
    assert "eval() mode" in row_dependence(InItsOwnMode(dropout), GAME)
    with pytest.raises(OnzeError, match=r"eval\(\) mode"):
        check_row_independence(InItsOwnMode(batch_norm), GAME)
    for build in (Recurrent, Transformer):
        policy = ModulePolicy(build(batch_first=False).eval(), "history")
        assert "along the batch's axis" in row_dependence(policy, GAME)


@pytest.mark.parametrize("greedy", [False, True])
@pytest.mark.parametrize(
    ("build", "observation"),
    [(Residual, "features"), (Recurrent, "history"), (Transformer, "history")],
)
def test_the_row_check_passes_honest_networks_in_bfloat16(build, observation, greedy):
    class Coarse(nn.Module):
        def __init__(self):
            super().__init__()
            self.network = build().bfloat16()

        def forward(self, observations, masks):
            answer = self.network(observations.bfloat16(), masks).float()
            if greedy:
                return nn.functional.one_hot(answer.argmax(-1), 63)
            return answer / answer.sum(-1, keepdim=True)

    assert row_dependence(ModulePolicy(Coarse().eval(), observation), GAME) is None


@pytest.mark.slow
def test_the_example_learns_and_its_file_plays(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["any_network.py", "--updates", "100"])
    runpy.run_path(str(ROOT / "examples" / "any_network.py"), run_name="__main__")
    lowest = re.search(r"\(([\d.]+)% to", capsys.readouterr().out)[1]
    assert float(lowest) > 65
    assert load("gru.onnx").observation == "history"
