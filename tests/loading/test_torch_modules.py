"""A torch module that is given as a policy."""

import copy

import gymnasium
import numpy as np
import pytest

import onze
from evaluation_helpers import some_decisions
from onze.core.policy import ask
from onze_agents import evaluate, load

torch = pytest.importorskip("torch")

ROWS = some_decisions(episode="round")


class OnTensors(torch.nn.Module):
    observation = "features"

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.options = {"episode": "round"}
        self.layers = torch.nn.Sequential(torch.nn.Linear(ROWS[0].shape[1], 63), torch.nn.Dropout())

    def forward(self, observations, masks):
        return self.layers(observations).masked_fill(~masks, -torch.inf).softmax(1)


class OnArrays(OnTensors):
    def forward(self, observations, masks):
        return super().forward(torch.from_numpy(observations), torch.from_numpy(masks)).numpy()


class SoftlyMasked(OnTensors):
    def forward(self, observations, masks):
        return (self.layers(observations) + torch.log(masks + 1e-10)).softmax(1)


@pytest.mark.parametrize("build", [OnTensors, OnArrays, SoftlyMasked])
def test_a_module_that_names_its_observation_plays_as_in_eval_mode(build):
    module = build()
    expected = OnTensors().eval()(*map(torch.tensor, ROWS)).detach().numpy()
    policy = load(module)
    assert np.allclose(ask(policy, *ROWS), expected, atol=1e-6)
    assert policy.options == {"episode": "round"}
    assert evaluate(module, "random", games=4).games == 4
    assert all(part.training for part in module.modules())


def test_a_module_is_an_opponent_in_its_own_game():
    for opponent in (OnTensors(), onze.Pool({"module": OnTensors()})):
        env = gymnasium.make("onze:Onze-v0", opponent=opponent, seat=1, episode="round")
        env.reset(seed=0)
        assert copy.deepcopy(env).unwrapped.record()["actions"]
    with pytest.raises(onze.OnzeError, match="was made for episode='round'"):
        gymnasium.make("onze:Onze-v0", opponent=OnTensors())


@pytest.mark.parametrize("form", ["module", "float32", "bfloat16"])
def test_a_softmax_in_bfloat16_is_scaled(form):
    class Coarse(OnTensors):
        def forward(self, observations, masks):
            return self.layers(observations).bfloat16().masked_fill(~masks, -torch.inf).softmax(1)

    def function(observations, masks):
        dtype = pytest.importorskip("ml_dtypes").bfloat16 if form == "bfloat16" else np.float32
        return load(Coarse())(observations, masks).astype(dtype)

    assert np.abs(function(*ROWS).astype(float).sum(axis=1) - 1).max() > 1e-3
    answer = ask(load(Coarse()) if form == "module" else function, *ROWS)
    assert np.allclose(answer.sum(axis=1), 1, atol=1e-3)
    assert np.allclose(answer, load(OnTensors())(*ROWS), atol=0.02)
