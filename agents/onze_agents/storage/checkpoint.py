"""The checkpoint format: one safetensors file, with a JSON header in its metadata."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.files import MEGABYTE, check_size, check_version, parse_json_object, write_atomically

VERSION = 1
SUFFIX = ".safetensors"
MAX_BYTES = 1024 * MEGABYTE
_HEADER_KEY = "onze"


class Checkpoint(NamedTuple):
    header: dict[str, Any]  # "kind", "options", "observation", and what the kind needs
    tensors: dict[str, NDArray[Any]]


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    metadata = {_HEADER_KEY: json.dumps({"version": VERSION} | checkpoint.header)}
    # safetensors writes an array's buffer as it lies, whatever its strides.
    tensors = {name: tensor.copy(order="C") for name, tensor in checkpoint.tensors.items()}
    write_atomically(path, safetensors.numpy.save(tensors, metadata))


def read_checkpoint(path: Path, newest_version: int = VERSION) -> Checkpoint:
    check_size(path, "checkpoint", MAX_BYTES)
    where = f"checkpoint {path}"
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(_HEADER_KEY)
            if text is None:
                raise OnzeError(f"{path} is a safetensors file, but not an Onze checkpoint")
            header = parse_json_object(text, f"the header of {where}")
            check_version(header, where, newest_version)
            names = file.keys()
            return Checkpoint(header, {name: file.get_tensor(name) for name in names})
    except (safetensors.SafetensorError, TypeError) as error:
        raise OnzeError(f"{where} is cut off or is not a safetensors file: {error}") from None
