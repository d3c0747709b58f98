"""The side of `save` that needs torch: calling a module as a policy, and exporting it."""

import contextlib
import itertools
import logging
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.policy import Policy
from onze.engine.state import Floats, Masks
from onze.integrations.sb3_policy import as_policy, is_sb3_model

_EXAMPLE_ROWS = 5  # torch would take a size of 0 or 1 to be fixed


class ModulePolicy:
    """A module, called with NumPy arrays."""

    def __init__(self, module: torch.nn.Module, observation: str) -> None:
        self.observation = observation
        self.__name__ = type(module).__name__
        self._module = module

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        try:
            with torch.no_grad():
                answer = self._module(*_tensors_for(self._module, observations, masks))
        except (RuntimeError, TypeError) as error:
            raise OnzeError(
                f"network(observations, masks) fails on {self.observation!r} observations of "
                f"shape {observations.shape}: {_first_line(error)}"
            ) from error
        if not isinstance(answer, torch.Tensor):
            raise OnzeError(
                f"the network must return one tensor of probabilities, not {type(answer).__name__}"
            )
        return answer.float().numpy(force=True)


class _Sb3Actor(torch.nn.Module):
    """A MaskablePPO model's normaliser and actor, without the parts that cannot be exported."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.network = model.policy
        normalizer = model.get_vec_normalize_env()
        self.clip = None
        if normalizer is not None and normalizer.norm_obs:
            self.clip = normalizer.clip_obs
            deviation = np.sqrt(normalizer.obs_rms.var + normalizer.epsilon)
            self.mean = torch.nn.Buffer(torch.tensor(normalizer.obs_rms.mean, device=model.device))
            self.deviation = torch.nn.Buffer(torch.tensor(deviation, device=model.device))

    def forward(self, observations: torch.Tensor, masks: torch.Tensor) -> Any:
        if self.clip is not None:  # in float64, as SB3 does it
            scaled = (observations.double() - self.mean) / self.deviation
            observations = scaled.float().clamp(-self.clip, self.clip)
        features = self.network.pi_features_extractor(observations)
        logits = self.network.action_net(self.network.mlp_extractor.forward_actor(features))
        return logits.masked_fill(~masks, -torch.inf).softmax(dim=1)


def module_and_policy(
    network: Any, observation: str | None, options: Mapping[str, Any]
) -> tuple[torch.nn.Module, Policy]:
    """The module to export, and the policy whose answers the export must give."""
    if is_sb3_model(network):
        policy = as_policy(network, **options)
        if observation not in (None, policy.observation):
            raise OnzeError(f"the model reads {policy.observation!r}, not {observation!r}")
        return _Sb3Actor(network), policy
    if not isinstance(network, torch.nn.Module):
        raise OnzeError(
            f"network must be a torch module or a MaskablePPO model, not {network!r:.80}"
        )
    return network, ModulePolicy(network, observation or "features")


@contextlib.contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Put a module in eval() mode, and each of its parts back in its own mode afterwards."""
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, training in modes.items():
            part.training = training


def export(module: torch.nn.Module, observations: NDArray[np.float32], masks: Masks) -> Any:
    """The module as an ONNX model that takes any number of rows."""
    rows = np.resize(np.arange(len(masks)), _EXAMPLE_ROWS)
    example = _tensors_for(module, observations[rows], masks[rows])
    any_number_of_rows = {0: torch.export.Dim.AUTO}
    try:
        with _quiet():
            program = torch.onnx.export(
                _TwoArguments(module).eval(),
                example,
                input_names=["observations", "masks"],
                output_names=["probabilities"],
                dynamic_shapes=(any_number_of_rows, any_number_of_rows),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise OnzeError(
            f"torch cannot export the network: {_first_line(error.__cause__ or error)}. Use "
            "torch's operations alone, and let no Python `if` or loop depend on the inputs"
        ) from error
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the user's files
    return model


class _TwoArguments(torch.nn.Module):
    """Hides whatever else a module's `forward` may take, which the exporter would ask about."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, observations: torch.Tensor, masks: torch.Tensor) -> Any:
        return self.network(observations, masks)


def _tensors_for(module: torch.nn.Module, *arrays: NDArray[Any]) -> tuple[torch.Tensor, ...]:
    tensor = next(itertools.chain(module.parameters(), module.buffers()), torch.empty(0))
    return tuple(torch.tensor(array, device=tensor.device) for array in arrays)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter's remarks concern torch's internals, and its result is checked anyway."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:300]
