"""A network in an ONNX file, as a policy. This needs onnxruntime, and no torch.

The runtime sees only a graph that has been checked: it holds standard operators alone, and all of
its weights.
"""

import contextlib
import functools
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError, require
from onze.core.files import check_size, check_version, parse_json_object
from onze.core.observations import KINDS, ObservationKind, observation_size
from onze.core.options import Options
from onze.core.policy import HALF_PRECISION_TOLERANCE, ask, checked_rows
from onze.core.user_input import Choice, read_choice, read_integer
from onze.engine.actions import NUM_ACTIONS
from onze.engine.state import Floats, Masks
from onze_agents.policies.network import masked_softmax
from onze_agents.policies.samples import sample_decisions
from onze_agents.storage.checkpoint import MAX_BYTES

VERSION = 1
OUTPUTS = ("probabilities", "logits", "values")

_HEADER_KEY = "onze"
_BLANK_DIGEST = b"0" * 64
_QUANTIZER = "onnx.quantize"  # the producer that onnxruntime's quantiser writes into a file
_STANDARD_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_QUANTIZED_LSTM = ("com.microsoft", "DynamicQuantizeLSTM")  # the quantiser has no standard one
_ROWS_AT_ONCE = 512  # bounds the memory that a wide network takes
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


def read_onnx(
    path: Path, game: Options | None, observation: str | None = None, output: str | None = None
) -> "OnnxPolicy":
    """`game`, `observation` and `output` tell what the file's header leaves open."""
    try:
        return onnx_policy_in(path.read_bytes(), game, observation, output, path)
    except OnzeError as error:
        raise OnzeError(f"cannot use ONNX file {path}: {error}") from None


def onnx_policy_in(
    content: bytes,
    game: Options | None = None,
    observation: str | None = None,
    output: str | None = None,
    path: Path | None = None,
) -> "OnnxPolicy":
    """The policy, after a trial on a few decisions. Without a `path`, it may read no other file."""
    model, header = _checked_model(content, path)
    del model.metadata_props[:]  # the runtime can take settings from there
    graph = model.SerializeToString()
    session = _open_session(graph)
    stored_options, warnings = header.get("options"), header.get("warnings", [])
    if not isinstance(stored_options, dict | None) or not isinstance(warnings, list):
        raise OnzeError("its options must be a JSON object, and its warnings a list")
    if stored_options is not None:
        game = Options.read(stored_options)
    if game is None:
        raise OnzeError(
            "it does not say which game it was trained on; give that game's options, such as "
            "variant='match' (--variant match) for the standard match"
        )
    named_kind = _setting(header, "observation", observation, tuple(KINDS))
    kind = _observation_kind(session.width, named_kind, game)
    output = _setting(header, "output", output, OUTPUTS) or OUTPUTS[0]
    trial = sample_decisions(game, kind, 32)
    if output == "logits" and _are_shares(session.run(*trial)):
        raise OnzeError("it gives probabilities, and not logits; leave out output=logits")
    policy = OnnxPolicy(graph, kind, output, game, tuple(map(str, warnings)))
    ask(policy, *trial)
    return policy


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


def _observation_kind(
    width: int | None, named: ObservationKind | None, game: Options
) -> ObservationKind:
    if width is None and named is None:
        raise OnzeError("its input has no fixed width; add ?observation=KIND to its name")
    sizes = {kind: observation_size(kind, game) for kind in KINDS if named in (None, kind)}
    for kind, size in sizes.items():
        if width in (size, None):
            return kind
    offered = " and ".join(f"{kind!r} has {size}" for kind, size in sizes.items())
    raise OnzeError(
        f"its network takes {width} inputs, but in this game {offered}; give the game options "
        "that it was trained on, and export any wrapper's work as part of the network"
    )


def _are_shares(outputs: Floats) -> bool:
    """Whether these rows have been through a softmax, and perhaps through the mask after it."""
    return bool(
        outputs.any()
        and (outputs >= 0).all()
        and (outputs.sum(axis=1) < 1 + HALF_PRECISION_TOLERANCE).all()
    )


class OnnxPolicy:
    """Plays a checked graph. It pickles as the graph's bytes, so a worker needs no file."""

    def __init__(
        self,
        graph: bytes,
        observation: ObservationKind,
        output: str,
        options: Options,
        figure_warnings: tuple[str, ...],
    ) -> None:
        self.observation = observation
        self.options = options.as_dict()
        self.figure_warnings = figure_warnings
        self._graph = graph
        self._output = output
        self._size = observation_size(observation, options)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_session"}

    def to_bytes(self) -> bytes:
        """A file that plays the same, and says all that its user had to."""
        return with_header(
            require("onnx", "onnx").ModelProto.FromString(self._graph),
            observation=self.observation,
            options=self.options,
            output=self._output,
            warnings=self.figure_warnings,
        )

    @functools.cached_property
    def _session(self) -> "_Session":
        return _open_session(self._graph)

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        observations, masks = checked_rows(observations, masks, self._size)
        outputs = self._session.run(observations, masks)
        if self._output == "logits":
            probabilities = np.zeros_like(outputs)
            masked_softmax(outputs, masks, probabilities)
            return probabilities
        if self._output == "values":
            if np.isnan(outputs[masks]).any():
                raise OnzeError("the ONNX network gives NaN for the value of a legal action")
            return _one_hot(np.where(masks, outputs, -np.inf).argmax(axis=1))
        if (outputs < 0).any() or (
            np.abs(outputs.sum(axis=1) - 1) > HALF_PRECISION_TOLERANCE
        ).any():
            raise OnzeError(
                "the ONNX network's outputs are not probabilities; add ?output=logits to the "
                "file's name if they are a policy's logits, or ?output=values if they are action "
                "values, as a Q-network's are"
            )
        legal = outputs * masks
        # A row with nothing on its legal actions stays as it is, for `ask` to report.
        outputs = np.where(legal.any(axis=1, keepdims=True), legal, outputs)
        return np.asarray(outputs / outputs.sum(axis=1, keepdims=True))


def _one_hot(actions: NDArray[Any]) -> NDArray[np.float32]:
    return np.asarray(actions.reshape(-1, 1) == np.arange(NUM_ACTIONS), np.float32)


# The file


def with_header(model: Any, **entries: Any) -> bytes:
    """The bytes of an ONNX model, with Onze's header and a digest of them all inside."""
    header = {"version": VERSION, **entries, "sha256": _BLANK_DIGEST.decode()}
    blank = json.dumps(header).encode()
    model.metadata_props.add(key=_HEADER_KEY, value=blank)
    content: bytes = model.SerializeToString()
    digest = hashlib.sha256(content).hexdigest().encode()
    return content.replace(blank, blank.replace(_BLANK_DIGEST, digest))


def _checked_model(content: bytes, path: Path | None) -> tuple[Any, dict[str, Any]]:
    """The model with all its weights, and Onze's header, which may be empty."""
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
            if "sha256" in header and model.producer_name != _QUANTIZER:
                _check_digest(content, str(header["sha256"]).encode(errors="replace"))
            check_version(header, "it", VERSION)

    allowed = {_QUANTIZED_LSTM, *((function.domain, function.name) for function in model.functions)}
    size = len(content)
    for part in list(messages_in(model)):
        if isinstance(part, onnx.TensorProto) and (part.data_location or part.external_data):
            if path is None:
                raise OnzeError("its network must hold all its weights, but names another file")
            size += _take_in_weights(part, path)
            if size > MAX_BYTES:
                raise OnzeError("it is too large, with the weights in its other files")
        is_custom = isinstance(part, onnx.NodeProto) and part.domain not in _STANDARD_DOMAINS
        if is_custom and (part.domain, part.op_type) not in allowed:
            raise OnzeError(
                f"the network uses the operator {part.domain}.{part.op_type}, and Onze runs only "
                "the standard ones"
            )
    return model, header


def _check_digest(content: bytes, digest: bytes) -> None:
    if hashlib.sha256(content.replace(digest, _BLANK_DIGEST, 1)).hexdigest().encode() != digest:
        raise OnzeError(
            "it is damaged: its content does not match its digest. If you changed it on "
            "purpose, take 'sha256' out of its metadata"
        )


def _take_in_weights(tensor: Any, path: Path) -> int:
    """Move a tensor's bytes into it from a file in or below its folder, and count them."""
    place = {entry.key: entry.value for entry in tensor.external_data}
    name = str(place.get("location", ""))
    file = path.parent / name
    if "\0" in name or path.resolve().parent not in Path(os.path.realpath(file)).parents:
        raise OnzeError(f"it keeps weights in {name!r:.200}, which is outside its own folder")
    check_size(file, "its file of weights", MAX_BYTES)
    size = file.stat().st_size
    offset = read_integer(place.get("offset", 0), f"an offset into {name}", 0)
    length = read_integer(place.get("length", max(size - offset, 0)), f"a length in {name}", 0)
    if offset + length > size:
        raise OnzeError(f"its file of weights {file} is cut off")
    with file.open("rb") as weights:
        weights.seek(offset)
        tensor.raw_data = weights.read(length)
    tensor.ClearField("data_location")
    tensor.ClearField("external_data")
    return length


def messages_in(message: Any) -> Iterator[Any]:
    """Every protobuf message at any depth, so also those in subgraphs and functions."""
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from messages_in(part)


# The runtime


def runtime() -> ModuleType:
    """Import onnxruntime, which would otherwise report its use over the network."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return require("onnxruntime", "onnx")


class _Session:
    """A graph in onnxruntime, on one thread, with the roles of its inputs and outputs."""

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
        self._inputs = sorted(self._session.get_inputs(), key=_has_an_entry_for_each_action)
        fits = all(len(i.shape) == 2 and i.type in _INPUT_TYPES for i in self._inputs)
        if not fits or len(self._inputs) not in (1, 2) or "int" in self._inputs[0].type:
            given = ", ".join(f"{i.name} {i.type} {i.shape}" for i in self._inputs)
            raise OnzeError(
                "its inputs must be float observations of shape (n, size) and, if it likes, masks "
                f"of shape (n, {NUM_ACTIONS}), not {given or 'none':.300}"
            )
        takes_masks = len(self._inputs) == 2
        self._fixed_rows, self.width = (
            length if isinstance(length, int) and length > 0 else None
            for length in self._inputs[0].shape
        )
        # Dynamic quantisation scales a whole batch at once, which would tie its rows together.
        self._rows_at_once = (
            1 if b"DynamicQuantizeL" in graph else self._fixed_rows or _ROWS_AT_ONCE
        )

        outputs = self._session.get_outputs()  # a critic's value may come along
        scores = [output for output in outputs if _has_an_entry_for_each_action(output)]
        actions = [output for output in outputs if takes_masks and "int" in output.type]
        played = scores or actions or outputs
        if len(played) != 1:
            raise OnzeError(
                f"exactly one of its outputs must have shape (n, {NUM_ACTIONS}) or, if it takes "
                "the masks, be an integer action for each row"
            )
        self._output_name = played[0].name
        self._gives_actions = played is actions

    def run(self, observations: NDArray[np.float32], masks: Masks) -> NDArray[np.float32]:
        outputs = np.empty(masks.shape, np.float32)
        for start in range(0, len(masks), self._rows_at_once):
            rows = np.arange(start, min(start + self._rows_at_once, len(masks)))
            fed_rows = np.resize(rows, self._fixed_rows or len(rows))  # repeats fill a fixed batch
            feed: dict[str, NDArray[Any]] = {
                given.name: array[fed_rows].astype(_INPUT_TYPES[given.type], copy=False)
                for given, array in zip(self._inputs, (observations, masks), strict=False)
            }
            with _runtime_errors(f"the ONNX network fails on a batch of {len(fed_rows)}"):
                output = np.asarray(self._session.run([self._output_name], feed)[0])
            if self._gives_actions and output.size == len(fed_rows):
                output = _one_hot(output)
            if output.shape != (len(fed_rows), NUM_ACTIONS) or output.dtype.kind not in "fiub":
                raise OnzeError(
                    f"the ONNX network must give numbers of shape ({len(fed_rows)}, "
                    f"{NUM_ACTIONS}), not {output.dtype} of shape {output.shape}"
                )
            outputs[rows] = output[: len(rows)]
        return outputs


_open_session = functools.lru_cache(maxsize=4)(_Session)  # a worker gets one policy with every task


def _has_an_entry_for_each_action(argument: Any) -> bool:
    return bool(argument.shape[1:] == [NUM_ACTIONS])


@contextlib.contextmanager
def _runtime_errors(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the runtime's exceptions share no narrower base
        raise OnzeError(f"{what}: {' '.join(str(error).split()):.300}") from None
