"""A torch module as a policy. Importing this module does not import torch."""

import contextlib
import itertools
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError, first_line
from onze.core.policy import Policy, checked_policy, is_costly, own_options, warnings_of
from onze.engine.state import Floats, Masks

if TYPE_CHECKING:
    import torch

_MOST_ON_MASKED = 1e-3  # a row's probability that is dropped, as `log(mask + 1e-10)` leaves some


def is_torch_module(candidate: object) -> bool:
    module = sys.modules.get("torch.nn")  # or no module can exist
    return module is not None and isinstance(candidate, module.Module)


def playable(candidate: Any, name: str) -> Policy:
    """A checked policy that takes and gives NumPy arrays."""
    policy = checked_policy(candidate, name)
    return ModulePolicy(candidate, policy.observation) if is_torch_module(candidate) else policy


class ModulePolicy:
    """Calls a module in eval() mode and without gradients. It shares the module's weights."""

    def __init__(self, module: Any, observation: str) -> None:
        self.module = module
        self.observation = observation
        self.options = own_options(module)
        self.figure_warnings = warnings_of(module)
        self.calls_are_costly = is_costly(module)
        self.__name__ = type(module).__name__

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        import torch

        with evaluating(self.module), torch.no_grad():
            answer = self._forward(observations, masks)
        if isinstance(answer, torch.Tensor):
            answer = answer.float().numpy(force=True)
        if not isinstance(answer, np.ndarray):
            raise OnzeError(
                f"the network must return one tensor of probabilities, not {type(answer).__name__}"
            )
        if answer.shape != masks.shape:  # `ask` reports it
            return answer
        on_masked = np.abs(np.where(masks, 0, answer)).sum(axis=1, keepdims=True)
        return np.where(np.logical_not(masks) & (on_masked <= _MOST_ON_MASKED), 0, answer)

    def _forward(self, observations: NDArray[np.float32], masks: Masks) -> Any:
        try:
            return self.module(*tensors_for(self.module, observations, masks))
        except Exception as error:
            with contextlib.suppress(Exception):  # it may take arrays, as any other policy does
                return self.module(observations, masks)
            raise OnzeError(
                f"network(observations, masks) fails on {self.observation!r} observations of "
                f"shape {observations.shape}: {first_line(error)}"
            ) from error


@contextlib.contextmanager
def evaluating(module: "torch.nn.Module") -> Iterator[None]:
    """Put a module in eval() mode, and each of its parts back in its own mode afterwards."""
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, training in modes.items():
            part.training = training


def tensors_for(module: "torch.nn.Module", *arrays: NDArray[Any]) -> tuple[Any, ...]:
    import torch

    tensor = next(itertools.chain(module.parameters(), module.buffers()), torch.empty(0))
    return tuple(torch.tensor(array, device=tensor.device) for array in arrays)
