"""A network in an ONNX file, played through onnxruntime on one thread.

The runtime gets the graph as bytes, and only after a check that it holds standard operators alone
and names no other file.
"""

import contextlib
import functools
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError, require
from onze.core.files import check_version, parse_json_object
from onze.core.observations import KINDS, ObservationKind, observation_size
from onze.core.options import Options
from onze.core.policy import ask, checked_rows
from onze.core.user_input import Choice, read_choice
from onze.engine.actions import NUM_ACTIONS
from onze.engine.state import Floats, Masks
from onze_agents.policies.network import masked_softmax
from onze_agents.policies.samples import sample_decisions

VERSION = 1
OUTPUTS = ("probabilities", "logits")
_HEADER_KEY = "onze"
_BLANK_DIGEST = b"0" * 64
_STANDARD_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_ROWS_AT_ONCE = 512  # bounds the memory that a wide network takes
_SUM_TOLERANCE = 0.02  # above the rounding of half precision
_INPUT_TYPES = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(float16)": np.float16,
    "tensor(bool)": np.bool_,
    "tensor(int8)": np.int8,
    "tensor(uint8)": np.uint8,
    "tensor(int32)": np.int32,
    "tensor(int64)": np.int64,
}


def runtime() -> ModuleType:
    """Import onnxruntime, which would otherwise report its use over the network."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return require("onnxruntime", "onnx")


def with_header(
    model: Any, observation: str, options: Options, warnings: Sequence[str] = ()
) -> bytes:
    """The bytes of an ONNX model, with Onze's header and a digest of them all inside."""
    header = {
        "version": VERSION,
        "observation": observation,
        "options": options.as_dict(),
        "warnings": list(warnings),
        "sha256": _BLANK_DIGEST.decode(),
    }
    blank = json.dumps(header).encode()
    model.metadata_props.add(key=_HEADER_KEY, value=blank)
    content: bytes = model.SerializeToString()
    digest = hashlib.sha256(content).hexdigest().encode()
    return content.replace(blank, blank.replace(_BLANK_DIGEST, digest))


class OnnxPolicy:
    """Plays a checked graph. It pickles as the graph's bytes, so a worker needs no file."""

    def __init__(self, graph: bytes, observation: str, output: str, options: Options) -> None:
        self.observation = observation
        self.options = options.as_dict()
        self.figure_warnings: tuple[str, ...] = ()
        self._graph = graph
        self._gives_logits = output == "logits"
        self._size = observation_size(observation, options)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_session"}

    @functools.cached_property
    def _session(self) -> "_Session":
        return _open_session(self._graph)

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        observations, masks = checked_rows(observations, masks, self._size)
        outputs = self._session.run(observations, masks)
        if self._gives_logits:
            probabilities = np.zeros_like(outputs)
            masked_softmax(outputs, masks, probabilities)
            return probabilities
        if (outputs < 0).any() or (np.abs(outputs.sum(axis=1) - 1) > _SUM_TOLERANCE).any():
            raise OnzeError(
                "the ONNX network's outputs are not probabilities; if they are logits, add "
                "?output=logits to the file's name"
            )
        if not self._session.takes_masks:
            outputs *= masks
        with np.errstate(invalid="ignore"):  # `ask` reports a row with nothing left
            return np.asarray(outputs / outputs.sum(axis=1, keepdims=True))


class OnnxFile:
    """A checked file. `observation` and `output` tell what a file without a header leaves open."""

    def __init__(
        self,
        path: Path,
        observation: str | None = None,
        output: str | None = None,
        content: bytes | None = None,
    ) -> None:
        self._path = path
        with self._named_errors():
            self._graph, header = _checked_graph(path.read_bytes() if content is None else content)
            self._observation = _setting(header, "observation", observation, tuple(KINDS))
            self._output = _setting(header, "output", output, OUTPUTS) or OUTPUTS[0]
            options = header.get("options")
            if options is not None and not isinstance(options, dict):
                raise OnzeError("its options must be a JSON object")
            self.options = {} if options is None else Options.read(options).as_dict()
            self._warnings = header.get("warnings", [])
            if not isinstance(self._warnings, list):
                raise OnzeError("its warnings must be a list")

    def policy(self, game: Options) -> OnnxPolicy:
        """The file as a policy for this game, after a trial on a few of its decisions."""
        with self._named_errors():
            kind = self._observation_in(game)
            policy = OnnxPolicy(self._graph, kind, self._output, game)
            ask(policy, *sample_decisions(game, kind, 32))
        policy.figure_warnings = tuple(map(str, self._warnings))
        return policy

    def _observation_in(self, game: Options) -> ObservationKind:
        width = _open_session(self._graph).width
        if width is None and self._observation is None:
            raise OnzeError("its input has no fixed width; add ?observation=KIND to its name")
        kinds = list(KINDS) if self._observation is None else [self._observation]
        sizes = {kind: observation_size(kind, game) for kind in kinds}
        for kind, size in sizes.items():
            if width in (size, None):
                return kind
        offered = " and ".join(f"{kind!r} has {size}" for kind, size in sizes.items())
        raise OnzeError(
            f"its network takes {width} inputs, but in this game {offered}; give the game options "
            "that it was trained on, and export any wrapper's work as part of the network"
        )

    @contextlib.contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except OnzeError as error:
            raise OnzeError(f"cannot use ONNX file {self._path}: {error}") from None


def _setting(
    header: dict[str, Any], name: str, typed: str | None, choices: tuple[Choice, ...]
) -> Choice | None:
    given = None if typed is None else read_choice(typed, name, choices)
    if name not in header:
        return given
    stored = read_choice(header[name], f"its {name}", choices)
    if given not in (None, stored):
        raise OnzeError(f"its {name} is {stored!r}, not {given!r}")
    return stored


def _checked_graph(content: bytes) -> tuple[bytes, dict[str, Any]]:
    """The model without its metadata, and Onze's header, which is empty if there is none."""
    onnx = require("onnx", "onnx")
    from google.protobuf.message import DecodeError  # comes with onnx

    try:
        model = onnx.ModelProto.FromString(content)
    except DecodeError:
        raise OnzeError("it is cut off or damaged") from None
    header: dict[str, Any] = {}
    for entry in model.metadata_props:
        if entry.key == _HEADER_KEY:
            header = parse_json_object(entry.value, "it is damaged: its header")
            _check_digest(content, header)
            check_version(header, "it", VERSION)

    own_functions = {(function.domain, function.name) for function in model.functions}
    for part in _messages_in(model):
        if isinstance(part, onnx.TensorProto) and (part.data_location or part.external_data):
            raise OnzeError(
                "it keeps weights in other files, which Onze does not read; export it as one "
                "file (in torch, with external_data=False)"
            )
        is_custom = isinstance(part, onnx.NodeProto) and part.domain not in _STANDARD_DOMAINS
        if is_custom and (part.domain, part.op_type) not in own_functions:
            raise OnzeError(
                f"it uses the operator {part.domain}.{part.op_type}, and Onze runs only the "
                "standard ones"
            )
    del model.metadata_props[:]  # the runtime can take settings from there
    return model.SerializeToString(), header


def _check_digest(content: bytes, header: dict[str, Any]) -> None:
    if "sha256" in header:
        digest = str(header["sha256"]).encode(errors="replace")
        blanked = content.replace(digest, _BLANK_DIGEST, 1)
        if hashlib.sha256(blanked).hexdigest().encode() != digest:
            raise OnzeError(
                "it is damaged: its content does not match its digest. If you changed it on "
                "purpose, take 'sha256' out of its metadata"
            )


def _messages_in(message: Any) -> Iterator[Any]:
    """Every protobuf message at any depth, so also those in subgraphs and functions."""
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _messages_in(part)


class _Session:
    """The runtime's form of a graph, with the roles of its inputs and outputs."""

    def __init__(self, graph: bytes) -> None:
        onnxruntime = runtime()
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = settings.inter_op_num_threads = 1
        settings.log_severity_level = 4  # its errors also arrive as exceptions
        settings.add_session_config_entry("session.load_model_format", "ONNX")
        with _runtime_errors("it is damaged, or onnxruntime cannot load it"):
            self._session = onnxruntime.InferenceSession(
                graph, settings, ["CPUExecutionProvider"], enable_fallback=0
            )
        self._inputs = sorted(self._session.get_inputs(), key=_has_one_entry_for_each_action)
        self._output = self._output_name()
        fits = all(len(i.shape) == 2 and i.type in _INPUT_TYPES for i in self._inputs)
        if not fits or len(self._inputs) not in (1, 2) or "int" in self._inputs[0].type:
            given = ", ".join(f"{i.name} {i.type} {i.shape}" for i in self._inputs)
            raise OnzeError(
                "its inputs must be float observations of shape (n, size) and, if it likes, masks "
                f"of shape (n, {NUM_ACTIONS}), not {given or 'none':.300}"
            )
        self.takes_masks = len(self._inputs) == 2
        self._fixed_rows, self.width = (
            length if isinstance(length, int) and length > 0 else None
            for length in self._inputs[0].shape
        )

    def _output_name(self) -> str:
        outputs = self._session.get_outputs()
        if len(outputs) > 1:  # a critic's value may come along
            outputs = [output for output in outputs if _has_one_entry_for_each_action(output)]
        if len(outputs) != 1:
            raise OnzeError(f"exactly one of its outputs must have shape (n, {NUM_ACTIONS})")
        return str(outputs[0].name)

    def run(self, observations: NDArray[np.float32], masks: Masks) -> NDArray[np.float32]:
        outputs = np.empty(masks.shape, np.float32)
        at_once = self._fixed_rows or _ROWS_AT_ONCE
        for start in range(0, len(masks), at_once):
            rows = np.arange(start, min(start + at_once, len(masks)))
            fed_rows = np.resize(rows, self._fixed_rows or len(rows))  # repeats fill a fixed batch
            feed: dict[str, NDArray[Any]] = {
                given.name: array[fed_rows].astype(_INPUT_TYPES[given.type], copy=False)
                for given, array in zip(self._inputs, (observations, masks), strict=False)
            }
            with _runtime_errors(f"the ONNX network fails on a batch of {len(fed_rows)}"):
                [output] = self._session.run([self._output], feed)
            output = np.asarray(output)
            if output.shape != (len(fed_rows), NUM_ACTIONS) or output.dtype.kind not in "fiub":
                raise OnzeError(
                    f"the ONNX network must give numbers of shape ({len(fed_rows)}, "
                    f"{NUM_ACTIONS}), not {output.dtype} of shape {output.shape}"
                )
            outputs[rows] = output[: len(rows)]
        return outputs


# A worker gets the same policy with every task.
_open_session = functools.lru_cache(maxsize=4)(_Session)


def _has_one_entry_for_each_action(argument: Any) -> bool:
    return bool(argument.shape[1:] == [NUM_ACTIONS])


@contextlib.contextmanager
def _runtime_errors(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the runtime's exceptions share no narrower base
        raise OnzeError(f"{what}: {' '.join(str(error).split()):.300}") from None
