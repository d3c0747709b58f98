"""Fit a network to the samples: the network, the loop, the loss and the optimiser."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from onze.core.options import Options
from onze.core.progress import Timer
from onze.engine import features
from onze.engine.actions import NUM_ACTIONS
from onze.engine.state import VALUES, Floats
from onze_agents.distillation.samples import ACTIONS, COLUMNS, Samples
from onze_agents.policies.network import Layer, NetworkPolicy
from onze_agents.solver.public_tree import SEATS
from onze_agents.storage import cache
from onze_agents.storage.checkpoint import Checkpoint
from onze_agents.workers.execution import Execution

_BATCH_SIZE = 2048
_LEARNING_RATE = 8e-3
_WARM_UP_STEPS = 50
_WEIGHT_DECAY = 0.03
_VISITS_POWER = 0.8  # below 1, since a position that is met very often is soon learned
_PRICE_OF_LOSS = 12.0  # of the whole stake, in nats of cross-entropy
_TIE = 1e-6  # a smaller loss is none
_ILLEGAL = -1e4  # a logit
_SECONDS_BETWEEN_SAVES = 30.0

_MOMENTUM = 0.95  # this and the next three are SOAP's
_MEMORY = 0.99  # of the squares and the covariances
_STEPS_BETWEEN_BASES = 20
_TINY = 1e-9

_POINTS_NEEDED = COLUMNS.searchsorted(features.POINTS_NEEDED + np.arange(SEATS))


class Network:
    """A perceptron over COLUMNS and ACTIONS.

    In a match, play changes sharply with the cards that are high enough to win it. So the network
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
        """Take over the layers of a network of a round. The scores start with no effect."""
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


def fit(
    network: Network,
    samples: Samples,
    steps: int,
    generator: np.random.Generator,
    entry: str,
    execution: Execution,
) -> None:
    """Progress is kept in the cache under `entry`, so a job that was killed goes on from there."""
    parameters = [*network.weights, *network.biases]
    optimiser = Soap(parameters, _WEIGHT_DECAY)
    batches = _batches(samples, steps, generator)
    done, saving = 0, Timer(_SECONDS_BETWEEN_SAVES)
    if saved := cache.read_entry(entry):
        done = saved.header["steps"]
        for name, tensor in optimiser.state().items():
            tensor.copy_(torch.from_numpy(saved.tensors[name]))
    with _steady_and_quick(), execution.progress_bar("fit", steps, "step", initial=done) as bar:
        for step in range(done + 1, steps + 1):
            batch = Samples._make(array.take(batches[step - 1], axis=0) for array in samples)
            gradients = torch.autograd.grad(_loss(network, batch), parameters)
            share = min(step / _WARM_UP_STEPS, 1 - (step - 1) / steps)
            optimiser.step(step, gradients, share * _LEARNING_RATE)
            bar.update()
            if saving.is_due():
                state = {name: tensor.numpy() for name, tensor in optimiser.state().items()}
                cache.write_entry(entry, Checkpoint({"steps": step}, state))


@contextlib.contextmanager
def _steady_and_quick() -> Iterator[None]:
    """Rounding depends on the threads, and the gradients of unlikely moves are slow denormals."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def _batches(samples: Samples, steps: int, generator: np.random.Generator) -> NDArray[np.int32]:
    """The rows for each step. Each row comes up as nearly as often as it is due as can be."""
    due = (samples.stakes * samples.visits.astype(np.float64) ** _VISITS_POWER).cumsum()
    counts = np.diff(np.round(due / due[-1] * steps * _BATCH_SIZE), prepend=0).astype(np.int64)
    rows = np.arange(len(counts), dtype=np.int32).repeat(counts)
    generator.shuffle(rows)
    return rows.reshape(steps, _BATCH_SIZE)


def _loss(network: Network, batch: Samples) -> Tensor:
    """Cross-entropy teaches how to mix, and the expected loss which mistakes matter."""
    targets, losses = (torch.from_numpy(array).float() for array in (batch.targets, batch.losses))
    logits = network.logits(batch.observations).masked_fill(losses.isnan(), _ILLEGAL)
    losses = losses.nan_to_num(1.0)
    probabilities = logits.softmax(dim=1)
    cross_entropy = -(targets * logits.log_softmax(dim=1)).sum(dim=1)
    # Where the solver does not mix, its choice among equal moves is arbitrary, and any will do.
    is_as_good = (losses < _TIE) | (targets > 0)
    any_as_good = -((probabilities * is_as_good).sum(dim=1) + 1e-12).log()
    surprise = torch.where(targets.amax(dim=1) == 1, any_as_good, cross_entropy)
    return (surprise + _PRICE_OF_LOSS * (probabilities * losses).sum(dim=1)).mean()


class Soap:
    """SOAP (Vyas and others, 2024): Adam, in the eigenbasis of the gradients' covariance.

    On a small network and exact targets, it needs a fraction of Adam's steps. Torch has no such
    optimiser, and its Muon works in bfloat16, which many processors only emulate.

    It updates matrices in place. One with a single row, such as a bias, gets plain Adam.
    """

    def __init__(self, matrices: Sequence[Tensor], weight_decay: float) -> None:
        self._weight_decay = weight_decay
        self._states = [
            {
                "matrix": matrix.detach(),
                "mean": torch.zeros(matrix.shape),
                "square": torch.zeros(matrix.shape),  # in the eigenbasis
                "left": torch.zeros(len(matrix), len(matrix)),
                "right": torch.zeros(len(matrix.T), len(matrix.T)),
                "left_basis": torch.eye(len(matrix)),
                "right_basis": torch.eye(len(matrix.T)),
            }
            for matrix in matrices
        ]

    def state(self) -> dict[str, Tensor]:
        """All that a later step depends on, the matrices included. These are not copies."""
        return {
            f"{place}.{name}": tensor
            for place, state in enumerate(self._states)
            for name, tensor in state.items()
        }

    def step(self, number: int, gradients: Sequence[Tensor], learning_rate: float) -> None:
        """Steps are numbered from 1."""
        unbiased = (1 - _MEMORY**number) ** 0.5 / (1 - _MOMENTUM**number)
        for state, gradient in zip(self._states, gradients, strict=True):
            state["left"].addmm_(gradient, gradient.T, beta=_MEMORY, alpha=1 - _MEMORY)
            state["right"].addmm_(gradient.T, gradient, beta=_MEMORY, alpha=1 - _MEMORY)
            if number % _STEPS_BETWEEN_BASES == 1 and len(gradient) > 1:
                for side in ("left", "right"):
                    state[f"{side}_basis"].copy_(_eigenbasis(state[side]))
            left, right = state["left_basis"], state["right_basis"]
            state["mean"].lerp_(gradient, 1 - _MOMENTUM)
            state["square"].lerp_((left.T @ gradient @ right).square_(), 1 - _MEMORY)
            direction = (left.T @ state["mean"] @ right).div_(state["square"].sqrt().add_(_TINY))
            kept = 1 - learning_rate * self._weight_decay
            state["matrix"].addmm_(
                left @ direction, right.T, beta=kept, alpha=-learning_rate * unbiased
            )


def _eigenbasis(covariance: Tensor) -> Tensor:
    """Sorted by eigenvalue, so that each direction keeps about the square that it had."""
    ridge = torch.eye(len(covariance)) * (1e-6 * covariance.diagonal().mean() + _TINY)
    basis: Tensor = torch.linalg.eigh(covariance + ridge).eigenvectors
    return basis
