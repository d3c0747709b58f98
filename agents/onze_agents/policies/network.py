"""A multi-layer perceptron that plays with NumPy alone."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.observations import KINDS, observation_size
from onze.core.options import Options
from onze.core.policy import checked_rows
from onze.core.user_input import one_of
from onze.engine.actions import NUM_ACTIONS, first_of, without_first
from onze.engine.compiler.intrinsics import larger, read_actions
from onze.engine.compiler.jit import in_place_kernel, kernel
from onze.engine.state import Floats, Ints, Masks
from onze_agents.storage.checkpoint import Checkpoint

Layer: TypeAlias = tuple[Floats, Floats]  # weight (outputs, inputs), as in torch, and bias

KIND = "network"
ACTIVATIONS = ("relu", "tanh")
_ROWS_AT_ONCE = 1024  # keeps the activations in the processor's cache


class NetworkPolicy:
    """`inputs` lists the entries of the observation that the first layer reads; None is all."""

    rows_are_independent = True

    def __init__(
        self,
        layers: Sequence[Layer],
        activation: str,
        observation: str,
        options: Options,
        inputs: Ints | None = None,
    ) -> None:
        self.observation = one_of(observation, "observation", tuple(KINDS))
        self.options = options.as_dict()
        self.trained_on: Mapping[str, Any] = {}  # its options, once `transfer` sets them aside
        self._activation = one_of(activation, "activation", ACTIVATIONS)
        self._size = observation_size(observation, options)
        self.inputs = np.arange(self._size) if inputs is None else inputs
        _check_shapes(layers, self.inputs, self._size)
        self._layers = [
            (np.array(weight.T, np.float32, order="C"), np.array(bias, np.float32))
            for weight, bias in layers
        ]

    @property
    def layers(self) -> list[Layer]:
        return [(weight.T, bias) for weight, bias in self._layers]

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        observations, masks = checked_rows(observations, masks, self._size)
        probabilities = np.zeros(masks.shape, np.float32)
        if len(masks) <= _ROWS_AT_ONCE:  # slicing would be felt on a single row
            masked_softmax(self._logits(observations), masks, probabilities)
            return probabilities
        for start in range(0, len(masks), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            logits = self._logits(observations[rows])
            masked_softmax(logits, masks[rows], probabilities[rows])
        return probabilities

    def _logits(self, observations: Floats) -> Floats:
        values = observations
        for depth, (weight, bias) in enumerate(self._layers):
            is_hidden = depth < len(self._layers) - 1
            rectify = is_hidden and self._activation == "relu"
            if depth > 0:
                values = _dense_layer(values, weight, bias, rectify)
            elif self.observation == "features":
                values = np.empty((len(observations), len(self.inputs)), np.float32)
                _take_columns(observations, self.inputs, values)
                values = _dense_layer(values, weight, bias, rectify)
            else:
                values = _sparse_layer(observations, self.inputs, weight, bias, rectify)
            if is_hidden and self._activation == "tanh":
                np.tanh(values, out=values)
        return values

    def to_checkpoint(self, **notes: Any) -> Checkpoint:
        tensors: dict[str, NDArray[Any]] = {"inputs": self.inputs}
        for depth, (weight, bias) in enumerate(self.layers):
            tensors |= {f"layers.{depth}.weight": weight, f"layers.{depth}.bias": bias}
        header = {
            "kind": KIND,
            "options": self.options,
            "observation": self.observation,
            "activation": self._activation,
        }
        return Checkpoint(header | notes, tensors)

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> "NetworkPolicy":
        """Raises KeyError for a part that is missing."""
        header, tensors = checkpoint
        layers = [
            (tensors[f"layers.{depth}.weight"], tensors[f"layers.{depth}.bias"])
            for depth in range(sum(name.endswith(".weight") for name in tensors))
        ]
        options = Options.parse(header["options"])
        return cls(layers, header["activation"], header["observation"], options, tensors["inputs"])


def _check_shapes(layers: Sequence[Layer], inputs: Ints, size: int) -> None:
    if inputs.ndim != 1 or inputs.dtype.kind != "i" or ((inputs < 0) | (inputs >= size)).any():
        raise OnzeError(f"the network reads entries outside an observation of {size}")
    width = len(inputs)
    for depth, (weight, bias) in enumerate(layers):
        if bias.ndim != 1 or weight.shape != (len(bias), width):
            raise OnzeError(
                f"the network's layer {depth} has shape {weight.shape}, but gets {width} inputs"
            )
        if not (np.isfinite(weight).all() and np.isfinite(bias).all()):
            raise OnzeError(f"the network's layer {depth} holds NaN or infinite weights")
        width = len(bias)
    if not layers or width != NUM_ACTIONS:
        raise OnzeError(f"the network has {width} outputs, not {NUM_ACTIONS}")


@in_place_kernel
def _take_columns(rows: Floats, columns: Ints, taken: Floats) -> None:
    for row in range(len(rows)):
        for index in range(len(columns)):
            taken[row, index] = rows[row, np.uint64(columns[index])]


def _dense_layer(rows: Floats, weight: Floats, bias: Floats, rectify: bool) -> Floats:
    sums: Floats = rows.dot(weight)  # the same product as `@`, and quicker to call
    _add_bias(sums, bias, rectify)
    return sums


@in_place_kernel
def _add_bias(sums: Floats, bias: Floats, rectify: bool) -> None:
    floor: Any = np.float32(0 if rectify else -np.inf)
    for row in range(len(sums)):
        for unit in range(len(bias)):
            sums[row, unit] = larger(sums[row, unit] + bias[unit], floor)


@kernel
def _sparse_layer(
    rows: Floats, columns: Ints, weight: Floats, bias: Floats, rectify: bool
) -> Floats:
    """`rows[:, columns] @ weight + bias`, for rows that are nearly all zeros, as histories are."""
    sums = np.empty((len(rows), len(bias)), np.float32)
    nonzero = np.empty(len(columns) + 1, np.uint64)
    for row in range(len(rows)):
        count = np.uint64(0)
        for place in range(len(columns)):
            nonzero[count] = place
            count += np.uint64(rows[row, np.uint64(columns[place])] != 0)
        for unit in range(len(bias)):
            sums[row, unit] = bias[unit]
        for index in range(count):
            used = nonzero[index]
            entry = rows[row, np.uint64(columns[used])]
            for unit in range(len(bias)):
                sums[row, unit] += entry * weight[used, unit]
        if rectify:
            zero: Any = np.float32(0)
            for unit in range(len(bias)):
                sums[row, unit] = larger(sums[row, unit], zero)
    return sums


@in_place_kernel
def masked_softmax(logits: Floats, masks: Masks, probabilities: Floats) -> None:
    """Fill in the legal entries of `probabilities`. Few are legal, so this beats array code."""
    for row in range(len(masks)):
        legal = read_actions(masks[row])
        highest: Any = np.float32(-np.inf)
        rest = legal
        while rest:
            highest = larger(highest, logits[row, first_of(rest)])
            rest = without_first(rest)
        total = np.float32(0)
        rest = legal
        while rest:
            action = first_of(rest)
            probabilities[row, action] = np.exp(logits[row, action] - highest)
            total += probabilities[row, action]
            rest = without_first(rest)
        rest = legal
        while rest:
            probabilities[row, first_of(rest)] /= total
            rest = without_first(rest)
