"""The checkpoint format: one safetensors file, with a JSON header in its metadata."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.files import MEGABYTE, check_size, check_version, parse_json_object, write_atomically

VERSION = 1
SUFFIX = ".safetensors"
MAX_BYTES = 1024 * MEGABYTE
_MAX_HEADER_BYTES = 32 * MEGABYTE  # escaped once more, this stays within the limit of safetensors
_HEADER_KEY = "onze"
_DIGEST_KEY = "sha256"


class Checkpoint(NamedTuple):
    header: dict[str, Any]  # "kind", "options", "observation", and what the kind needs
    tensors: dict[str, NDArray[Any]]


def write_checkpoint(path: Path, checkpoint: Checkpoint, overwrite: bool = True) -> None:
    """Write the file whole or not at all, with a digest. Refuse one too large to read back."""
    header = {"version": VERSION} | checkpoint.header
    # safetensors writes an array's buffer as it lies, whatever its strides.
    tensors = {name: np.asarray(tensor, order="C") for name, tensor in checkpoint.tensors.items()}
    check_fits(path, sum(tensor.nbytes for tensor in tensors.values()))
    text = json.dumps(header | {_DIGEST_KEY: _digest(header, tensors)})
    check_fits(f"the header of {path}", len(text), _MAX_HEADER_BYTES)
    content = safetensors.numpy.save(tensors, {_HEADER_KEY: text})
    check_fits(path, len(content))
    write_atomically(path, content, overwrite=overwrite)


def check_fits(what: Path | str, size: int, limit: int | None = None) -> None:
    """Refuse to write so many bytes if Onze would then refuse to read them."""
    limit = limit or MAX_BYTES
    if size > limit:
        raise OnzeError(
            f"{what} would be too large for Onze to read back: {size / MEGABYTE:,.1f} MB, "
            f"and the limit is {limit / MEGABYTE:,.0f} MB"
        )


def read_checkpoint(path: Path, newest_version: int = VERSION) -> Checkpoint:
    """Read a file, and check it against its digest if it has one."""
    check_size(path, "checkpoint", MAX_BYTES)
    where = f"checkpoint {path}"
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(_HEADER_KEY)
            if text is None:
                raise OnzeError(
                    f"{path} is a safetensors file, but is damaged or not an Onze checkpoint; "
                    "write a network of your own with `onze_agents.save`"
                )
            header = parse_json_object(text, f"{where} is damaged: its header")
            names = file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise OnzeError(
            f"{where} is cut off or damaged, or is not a safetensors file: {error}"
        ) from None
    if _DIGEST_KEY in header and header.pop(_DIGEST_KEY) != _digest(header, tensors):
        raise OnzeError(f"{where} is damaged: its content does not match its digest")
    check_version(header, where, newest_version)
    return Checkpoint(header, tensors)


def _digest(header: dict[str, Any], tensors: dict[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256(json.dumps(header).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, tensor.dtype.name, tensor.shape]).encode())
        digest.update(tensor.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
