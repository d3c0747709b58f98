import copy

import numpy as np
import pytest
import torch
from torch import nn

from onze_agents.training.algorithm import DivergedError
from onze_agents.training.onze_ppo.soap import WIDEST_TURNED, Soap


def correlated_problem(width=12):
    """A linear map to be learned from inputs that are nearly all alike."""
    generator = torch.Generator().manual_seed(0)
    inputs = torch.randn(256, 1, generator=generator)
    inputs = inputs + 0.02 * torch.randn(256, width, generator=generator)
    layer = nn.Linear(width, 3)
    nn.init.zeros_(layer.weight), nn.init.zeros_(layer.bias)
    return layer, inputs, inputs @ torch.randn(width, 3, generator=generator)


def descend(layer, optimizer, inputs, targets, steps):
    for step in range(steps):
        layer.zero_grad()
        loss = (layer(inputs) - targets).square().mean()
        loss.backward()
        rate = 0.2 * (1 - step / steps)
        if isinstance(optimizer, Soap):
            optimizer.step({each: each.grad for each in layer.parameters()}, rate)
        else:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()


def test_in_its_bases_the_gradient_is_uncorrelated_and_the_step_is_adams():
    layer, *problem = correlated_problem()
    optimizer = Soap(layer, 1e-8, 1e9)
    descend(layer, optimizer, *problem, steps=64)
    bases = []
    for basis, covariance in map(torch.tensor, optimizer.bases().values()):
        turned = basis.T @ covariance @ basis
        assert (turned - turned.diag().diag()).abs().max() < 1e-5 * turned.max()
        bases.append(basis)
    left, right = bases

    turned = nn.Parameter(left.T @ layer.weight.detach() @ right)
    adam = torch.optim.Adam([turned], lr=0.2)
    adam.state[turned] = copy.deepcopy(optimizer.adam_state[layer.weight])
    descend(layer, optimizer, *problem, steps=1)
    turned.grad = left.T @ layer.weight.grad @ right
    adam.step()
    torch.testing.assert_close(layer.weight, left @ turned @ right.T, atol=1e-4, rtol=0)


def test_without_stored_bases_it_goes_on_as_adam():
    layer, *problem = correlated_problem()
    twin, optimizer = copy.deepcopy(layer), Soap(layer, 1e-8, 1e9)
    optimizer.restore(list(optimizer.adam_state.values()), {})
    descend(layer, optimizer, *problem, steps=80)
    descend(twin, torch.optim.Adam(twin.parameters()), *problem, steps=80)
    torch.testing.assert_close(layer.state_dict(), twin.state_dict(), atol=1e-4, rtol=0)
    assert optimizer.bases() == {}


def test_a_restored_optimiser_goes_on_bit_for_bit():
    layer, *problem = correlated_problem()
    optimizer = Soap(layer, 1e-8, 0.5)
    descend(layer, optimizer, *problem, steps=45)
    twin = copy.deepcopy(layer)
    restored = Soap(twin, 1e-8, 0.5)
    restored.restore(list(optimizer.adam_state.values()), optimizer.bases())
    descend(layer, optimizer, *problem, steps=45)
    descend(twin, restored, *problem, steps=45)
    assert torch.equal(layer.weight, twin.weight)


def test_a_wide_side_gets_no_basis():
    layer, *_ = correlated_problem(WIDEST_TURNED + 1)
    assert [array.shape for array in Soap(layer, 1e-8, 1).bases().values()] == [(2, 3, 3)]


def test_a_gradient_that_is_not_finite_is_a_divergence():
    layer, inputs, targets = correlated_problem()
    with pytest.raises(DivergedError):
        descend(layer, Soap(layer, 1e-8, 1), inputs, targets * np.inf, steps=1)
