"""`save`: any torch module as an ONNX file. Importing this module does not import torch."""

import contextlib
import logging
import os
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from onze.core.errors import OnzeError, first_line, require
from onze.core.files import check_outputs, write_atomically
from onze.core.observations import KINDS, ObservationKind
from onze.core.options import GameOptions, Options, check_options
from onze.core.policy import Policy, ask, own_options, warnings_of
from onze.core.torch_modules import ModulePolicy, evaluating, tensors_for
from onze.core.user_input import read_choice, read_file_path
from onze.envs.opponents import Model
from onze.integrations.sb3_policy import ModelPolicy, as_policy, is_sb3_model, stated_options
from onze_agents.loading.onnx_policy import (
    OnnxPolicy,
    messages_in,
    onnx_policy_in,
    runtime,
    with_header,
)
from onze_agents.policies.checks import check_row_independence
from onze_agents.policies.samples import Decisions, is_deterministic, sample_decisions
from onze_agents.storage.checkpoint import check_fits

if TYPE_CHECKING:
    import torch

_EXAMPLE_ROWS = 5  # torch would take a size of 0 or 1 to be fixed
_BATCH_SIZES = (1, 2, 13, 200)
_TOLERANCE = 1e-3  # in a probability
_NEAR_TIES = 2  # rows of a large batch in which rounding may tip a network's own argmax


def save(
    network: "torch.nn.Module | Model | Policy",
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
            A MaskablePPO model is taken too, with its normaliser, and so is what
            `onze.sb3.as_policy` makes of one.
        path: The file to write, usually ending in ".onnx". An existing file is replaced.
        observation: The kind that the network reads. By default a module reads its own
            `observation` or else "features", and a model what its environment gives.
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
    torch = require("torch", "train")
    require("onnxscript", "train")
    runtime()
    stated = stated_options(options)
    original: Any = network
    if is_sb3_model(original):
        original = as_policy(original, **stated)
    elif isinstance(original, torch.nn.Module):
        own_kind = getattr(original, "observation", None)
        is_policy = isinstance(own_kind, str) and own_kind in KINDS
        original = ModulePolicy(original, str(own_kind if is_policy else kind or "features"))
    if isinstance(original, ModelPolicy):
        module, forward = original.network, _sb3_forward(original)
    elif isinstance(original, ModulePolicy):
        module = forward = original.module
    else:
        raise OnzeError(
            f"network must be a torch module or a MaskablePPO model, not {network!r:.80}"
        )
    if kind not in (None, original.observation):
        raise OnzeError(f"the model reads {original.observation!r}, not {kind!r}")
    game = Options.parse({**own_options(original), **stated})
    check_options("the model", own_options(original), game)

    decisions = sample_decisions(game, original.observation, 1024)
    with evaluating(module):
        check_row_independence(original, game, "the network")
        check_fits(file, sum(parameter.nbytes for parameter in module.parameters()))
        model = _export(module, forward, decisions)
        content = with_header(
            model,
            observation=original.observation,
            options=game.as_dict(),
            warnings=warnings_of(original),
        )
        check_fits(file, len(content))
        exported = OnnxPolicy(content, original.observation, "probabilities", game, ())
        _check_same_answers(exported, original, decisions)
        onnx_policy_in(content)  # it has only operators that Onze will run
    write_atomically(file, content)


def _sb3_forward(policy: ModelPolicy) -> Callable[..., Any]:
    """A model's normaliser and actor, in torch's operations alone."""
    normalizer = policy.normalizer
    if normalizer is None or not normalizer.norm_obs:
        return policy.probabilities
    statistics, clip = normalizer.obs_rms, float(normalizer.clip_obs)
    mean, deviation = tensors_for(
        policy.network, statistics.mean, np.sqrt(statistics.var + normalizer.epsilon)
    )

    def forward(observations: Any, masks: Any) -> Any:
        scaled = (observations.double() - mean) / deviation  # in float64, as SB3 does it
        return policy.probabilities(scaled.float().clamp(-clip, clip), masks)

    return forward


def _export(module: "torch.nn.Module", forward: Callable[..., Any], decisions: Decisions) -> Any:
    """An ONNX model of `forward`, whose weights are in `module`, for any number of rows."""
    import torch

    class TwoArguments(torch.nn.Module):
        """Hides whatever else `forward` may take, which the exporter would ask about."""

        def __init__(self) -> None:
            super().__init__()
            self.network = module

        def forward(self, observations: torch.Tensor, masks: torch.Tensor) -> Any:
            return forward(observations, masks)

    observations, masks = decisions
    rows = np.resize(np.arange(len(masks)), _EXAMPLE_ROWS)
    any_number_of_rows = {0: torch.export.Dim.AUTO}
    try:
        with _quiet():
            program = torch.onnx.export(
                TwoArguments().eval(),
                tensors_for(module, observations[rows], masks[rows]),
                input_names=["observations", "masks"],
                output_names=["probabilities"],
                dynamic_shapes=(any_number_of_rows, any_number_of_rows),
                dynamo=True,
                optimize=False,  # it takes a constant as small as 1e-8 for 0
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise OnzeError(
            f"torch cannot export the network: {first_line(error.__cause__ or error)}. Use "
            "torch's operations alone, and let no Python `if` or loop depend on the inputs"
        ) from error
    assert program is not None
    model = program.model_proto
    for part in list(messages_in(model)):
        for notes in {"metadata_props", "doc_string"}.intersection(part.DESCRIPTOR.fields_by_name):
            part.ClearField(notes)  # stack traces, with the paths of the user's files
    return model


def _check_same_answers(exported: Policy, original: Policy, decisions: Decisions) -> None:
    observations, masks = decisions
    generator = np.random.default_rng(0)
    for size in _BATCH_SIZES:
        rows = generator.permutation(len(masks))[:size]
        expected = ask(original, observations[rows], masks[rows])
        try:
            answers = ask(exported, observations[rows], masks[rows])
        except OnzeError as error:
            raise OnzeError(f"the export differs from the module, which plays: {error}") from None
        errors = np.abs(answers - expected).max(axis=1)
        allowed = min(_NEAR_TIES, len(rows) // 10) if is_deterministic(expected) else 0
        if np.count_nonzero(errors > _TOLERANCE) > allowed:
            raise OnzeError(
                f"the exported network differs from the module by {errors.max():.2g} in a "
                f"probability, on a batch of {len(rows)}; use float32, and let no Python `if` or "
                "loop depend on the inputs or on their number"
            )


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
