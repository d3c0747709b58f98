"""`save`: any torch module as an ONNX file that plays wherever a checkpoint does."""

import os
from typing import TYPE_CHECKING, Unpack

import numpy as np

from onze.core.errors import OnzeError, require
from onze.core.files import check_outputs, write_atomically
from onze.core.observations import KINDS, ObservationKind
from onze.core.options import GameOptions, Options
from onze.core.policy import Policy, ask, own_options, warnings_of
from onze.core.user_input import read_choice, read_file_path
from onze.integrations.sb3_policy import Model
from onze_agents.loading.onnx_format import with_header
from onze_agents.loading.onnx_policy import OnnxFile
from onze_agents.loading.onnx_session import runtime
from onze_agents.policies.row_independence import check_row_independence
from onze_agents.policies.samples import Decisions, is_deterministic, sample_decisions
from onze_agents.storage.checkpoint import check_fits

if TYPE_CHECKING:
    import torch

_BATCH_SIZES = (1, 2, 13, 200)
_TOLERANCE = 1e-3  # in a probability
_NEAR_TIES = 2  # rows of a large batch in which rounding may tip a network's own argmax


def save(
    network: "torch.nn.Module | Model",
    path: str | os.PathLike[str],
    observation: ObservationKind | None = None,
    **options: Unpack[GameOptions],
) -> None:
    """Write a torch network as one ONNX file, which then plays wherever a checkpoint does.

    The file holds the observation and the game's options, and plays without torch. It is written
    only if it answers as the network does, on batches of several sizes. Exporting takes a few
    seconds, and leaves the network's mode, device and weights as they were.

    Args:
        network: A module that maps float32 observations (n, size) and boolean masks (n, 63) to
            probabilities (n, 63), zero where masked. It is saved as it behaves in `eval()` mode.
            A live MaskablePPO model is taken too, with its normaliser.
        path: The file to write, usually ending in ".onnx". An existing file is replaced.
        observation: The kind that the network reads. By default a module reads "features", and
            a model what its environment gives.
        **options: The options of the game that it was trained for.

    Raises:
        OnzeError: The network does not give probabilities, depends on more than each row, cannot
            be exported, or is exported wrongly. Nothing is written then.
        MissingExtraError: The extra `train` is not installed.

    Example:
        >>> import onze, onze_agents, torch
        >>> class Linear(torch.nn.Module):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.layer = torch.nn.LazyLinear(63)
        ...     def forward(self, observations, masks):
        ...         return self.layer(observations).masked_fill(~masks, -torch.inf).softmax(-1)
        >>> onze_agents.save(Linear(), "linear.onnx", episode="round")
        >>> onze_agents.load("linear.onnx").options["episode"]
        'round'
    """
    file = read_file_path(path, "path")
    check_outputs({"path": file})
    kind = None if observation is None else read_choice(observation, "observation", tuple(KINDS))
    require("torch", "train")
    require("onnxscript", "train")
    runtime()
    from onze_agents.loading.torch_modules import evaluating, export, module_and_policy

    module, original = module_and_policy(network, kind, options)
    game = Options.parse({**options, **own_options(original)})
    decisions = sample_decisions(game, original.observation, 1024)
    with evaluating(module):
        check_row_independence(original, game, "the network")
        check_fits(file, sum(parameter.nbytes for parameter in module.parameters()))
        model = export(module, *decisions)
        content = with_header(model, original.observation, game, warnings_of(original))
        check_fits(file, len(content))
        _check_same_answers(OnnxFile(file, content=content).policy(game), original, decisions)
    write_atomically(file, content)


def _check_same_answers(exported: Policy, original: Policy, decisions: Decisions) -> None:
    observations, masks = decisions
    generator = np.random.default_rng(0)
    for size in _BATCH_SIZES:
        rows = generator.permutation(len(masks))[:size]
        expected = ask(original, observations[rows], masks[rows])
        errors = np.abs(ask(exported, observations[rows], masks[rows]) - expected).max(axis=1)
        allowed = min(_NEAR_TIES, len(rows) // 10) if is_deterministic(expected) else 0
        if np.count_nonzero(errors > _TOLERANCE) > allowed:
            raise OnzeError(
                f"the exported network differs from the module by {errors.max():.2g} in a "
                f"probability, on a batch of {len(rows)}; use float32, and let no Python `if` or "
                "loop depend on the inputs or on their number"
            )
