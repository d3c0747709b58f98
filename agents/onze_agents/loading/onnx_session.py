"""A checked ONNX graph in onnxruntime, on one thread."""

import contextlib
import functools
import os
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError, require
from onze.engine.actions import NUM_ACTIONS
from onze.engine.state import Masks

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


def runtime() -> ModuleType:
    """Import onnxruntime, which would otherwise report its use over the network."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return require("onnxruntime", "onnx")


class Session:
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
open_session = functools.lru_cache(maxsize=4)(Session)


def _has_one_entry_for_each_action(argument: Any) -> bool:
    return bool(argument.shape[1:] == [NUM_ACTIONS])


@contextlib.contextmanager
def _runtime_errors(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the runtime's exceptions share no narrower base
        raise OnzeError(f"{what}: {' '.join(str(error).split()):.300}") from None
