"""Reading files within a limit, and writing them whole or not at all."""

import contextlib
import io
import json
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

from onze.core.errors import OnzeError
from onze.engine.signals import uninterrupted

MEGABYTE = 2**20
PARTIAL_SUFFIX = ".partial"
_SECONDS_BEFORE_RETRIES = (0.01, 0.1, 0.5, 1, 2)


def _check_is_file(path: Path, what: str) -> None:
    if not path.is_file():
        raise OnzeError(f"{what} {path} {'is not a file' if path.exists() else 'does not exist'}")


def check_size(path: Path, what: str, limit: int) -> None:
    """Refuse a file that is missing, not a plain file, or larger than `limit` bytes."""
    _check_is_file(path, what)
    size = path.stat().st_size
    if size > limit:
        raise OnzeError(
            f"{what} {path} is too large: {size / MEGABYTE:,.1f} MB, "
            f"and the limit is {limit / MEGABYTE:,.0f} MB"
        )


@contextlib.contextmanager
def open_text(path: Path, what: str) -> Iterator[TextIO]:
    """Open UTF-8, or the UTF-16 that Windows shells write, with any BOM and line ending."""
    _check_is_file(path, what)
    with path.open("rb") as file:
        try:
            yield io.TextIOWrapper(file, json.detect_encoding(file.peek(4)))
        except UnicodeError:
            raise OnzeError(f"{what} {path} is not UTF-8 text") from None


def read_text(path: Path, what: str, limit: int) -> str:
    check_size(path, what, limit)
    with open_text(path, what) as text:
        return text.read()


def parse_json_object(text: str, where: str) -> dict[str, Any]:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise OnzeError(f"{where} is cut off or is not JSON: {error}") from None
    if not isinstance(content, dict):
        raise OnzeError(f"{where} must hold a JSON object")
    return content


def check_version(content: Mapping[str, Any], where: str, newest: int) -> None:
    version = content.get("version")
    if type(version) is not int or version < 1:
        raise OnzeError(f"{where} has no valid format version: {version!r:.40}")
    if version > newest:
        raise OnzeError(
            f"{where} has format version {version}, and this Onze reads up to {newest}; "
            "upgrade Onze"
        )


def write_atomically(
    path: Path, content: bytes | str | Iterable[bytes], *, overwrite: bool = True
) -> None:
    """After a kill, a full disk or another writer, `path` holds one whole content, old or new.

    Without `overwrite`, a file that exists raises `FileExistsError`. Of several such writers at
    the same moment, exactly one succeeds. The new file gets the permissions of the old. A link is
    replaced, since what it points to may be another run's file.
    """
    if isinstance(content, str):
        content = content.encode()
    # `tempfile` would make a file that only its owner may read.
    partial = path.with_name(f".{path.name[-50:]}.{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    with writing(path):
        try:
            with partial.open("xb") as file:
                with contextlib.suppress(OSError):  # no old file, or a disk without permissions
                    shutil.copymode(path, partial)
                file.writelines([content] if isinstance(content, bytes) else content)
                file.flush()
                os.fsync(file.fileno())
            with uninterrupted():
                if not overwrite:
                    path.touch(exist_ok=False)  # a hard link would not work on every disk
                _replace(partial, path)
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the file's folder, and name the file in any error of the system."""
    try:
        with contextlib.suppress(FileExistsError):  # opening the file will say "Not a directory"
            path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror}") from None


def _replace(partial: Path, path: Path) -> None:
    """Windows refuses to replace a file that is open, as it briefly is in a reader or a scanner."""
    for seconds in _SECONDS_BEFORE_RETRIES:
        try:
            partial.replace(path)
            return
        except PermissionError:
            time.sleep(seconds)
    try:
        partial.replace(path)
    except PermissionError as error:
        raise OSError(
            error.errno, f"{error.strerror}; close any program that has it open"
        ) from None


def check_outputs(outputs: Mapping[str, Path], inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work, a path that cannot be written or that would destroy something.

    `outputs` has each path under the name of its flag or argument.
    """
    taken = {os.path.realpath(path): "an input" for path in inputs}
    for name, path in outputs.items():
        target = Path(os.path.realpath(path))
        if path.is_dir() or (path.exists() and not path.is_file()):
            raise OnzeError(f"{name} needs a file's name, and {path} is not a plain file")
        if str(target) in taken:
            raise OnzeError(f"{name} would overwrite {path}, which is {taken[str(target)]}")
        taken[str(target)] = f"also the file of {name}"
        try:
            tempfile.TemporaryFile(dir=next(filter(Path.exists, target.parents))).close()
        except OSError as error:
            raise OnzeError(f"{name} cannot write {path}: {error.strerror}") from None
