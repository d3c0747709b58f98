"""Onze's header in an ONNX file, and the checks that a file passes before the runtime sees it.

A graph may hold standard operators alone, and may name no other file.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from onze.core.errors import OnzeError, require
from onze.core.files import check_version, parse_json_object
from onze.core.options import Options

VERSION = 1
_HEADER_KEY = "onze"
_BLANK_DIGEST = b"0" * 64
_STANDARD_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")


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


def checked_graph(content: bytes) -> tuple[bytes, dict[str, Any]]:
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
