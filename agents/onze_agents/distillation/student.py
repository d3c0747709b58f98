"""The network that learns: what it reads, and how it becomes a policy that plays without torch."""

import itertools

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from onze.core.options import Options
from onze.engine import features
from onze.engine.actions import NUM_ACTIONS
from onze.engine.state import VALUES, Floats
from onze_agents.distillation.lessons import ACTIONS, COLUMNS
from onze_agents.policies.network import Layer, NetworkPolicy
from onze_agents.solver.steps import SEATS

_POINTS_NEEDED = COLUMNS.searchsorted(features.POINTS_NEEDED + np.arange(SEATS))


class Student:
    """A perceptron over COLUMNS and ACTIONS.

    In a match, play changes sharply with the cards that are high enough to win it. So the student
    also gets flags, for each seat and card, that say whether that card would leave points to score.
    """

    def __init__(self, options: Options, hidden: list[int], generator: np.random.Generator) -> None:
        self._options = options
        self._cards = np.arange(1, VALUES + 1 if options.episode == "match" else 1)
        sizes = [len(COLUMNS) + SEATS * len(self._cards), *hidden, len(ACTIONS)]
        self.weights = [
            _parameter(generator.normal(0, inputs**-0.5, (outputs, inputs)))
            for inputs, outputs in itertools.pairwise(sizes)
        ]
        self.biases = [_parameter(np.zeros((1, outputs))) for outputs in sizes[1:]]

    @torch.no_grad()
    def start_from(self, layers: list[Layer]) -> None:
        """Take over the layers of a student of a round. The scores start with no effect."""
        layers = [*layers[:-1], (layers[-1][0][ACTIONS], layers[-1][1][ACTIONS])]
        for weight, bias, layer in zip(self.weights, self.biases, layers, strict=True):
            weight.zero_()[:, : layer[0].shape[1]] = torch.tensor(layer[0])
            bias[0] = torch.tensor(layer[1])
        self.weights[0][:, _POINTS_NEEDED] = 0

    def logits(self, observations: NDArray[np.float16]) -> Tensor:
        values = torch.from_numpy(observations).float()
        if len(self._cards):
            needed = (values[:, _POINTS_NEEDED, None] * VALUES).round()
            values = torch.cat([values, (needed > torch.from_numpy(self._cards)).flatten(1)], 1)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = torch.addmm(bias, values.relu_() if depth else values, weight.T)
        return values

    def policy(self) -> NetworkPolicy:
        layers: list[Layer] = [
            (weight.detach().numpy(), bias.detach().numpy()[0])
            for weight, bias in zip(self.weights, self.biases, strict=True)
        ]
        to_all_actions = np.eye(NUM_ACTIONS)[:, ACTIONS]
        layers[-1] = to_all_actions @ layers[-1][0], to_all_actions @ layers[-1][1]
        if len(self._cards):
            layers[:1] = self._with_flags_worked_out(layers[0])
        return NetworkPolicy(layers, "relu", "features", self._options, COLUMNS)

    def _with_flags_worked_out(self, first: Layer) -> list[Layer]:
        """Two plain layers that do the same as the first, given only the observation.

        No entry is negative, so each passes a ReLU as it is. For whole numbers, the flag
        `needed > card` is `relu(needed - card) - relu(needed - card - 1)`.
        """
        weight, bias = first
        passed, knees = np.eye(len(COLUMNS)), np.arange(1, VALUES + 2)
        ramps = VALUES * passed[_POINTS_NEEDED].repeat(len(knees), axis=0)
        ramp_biases = np.concatenate([np.zeros(len(passed)), -np.tile(knees, SEATS)], dtype=float)
        flags_from_ramps = np.kron(np.eye(SEATS), -np.diff(np.eye(len(knees)), axis=0))
        plain, on_flags = np.hsplit(weight, [len(passed)])
        return [
            (np.vstack([passed, ramps]), ramp_biases),
            (np.hstack([plain, on_flags @ flags_from_ramps]), bias),
        ]


def _parameter(values: Floats) -> Tensor:
    return torch.tensor(values, dtype=torch.float32, requires_grad=True)
