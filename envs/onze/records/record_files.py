"""Files of records: reading them as people save them, and writing them whole."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from onze.core.errors import OnzeError
from onze.core.files import MEGABYTE, check_outputs, open_text, write_atomically
from onze.core.progress import progress_bar
from onze.core.record import Record, parse_record, replayed, without_repeats
from onze.core.user_input import read_file_path, read_integer, read_path

# A larger file is read line by line, so JSON Lines may have any size.
MAX_FILE_SIZE = 256 * MEGABYTE
MAX_LINE_SIZE = 16 * MEGABYTE

_DECODER = json.JSONDecoder(object_pairs_hook=without_repeats)
_NEXT_VALUE = re.compile(r"[^\s,\ufeff]")  # files that were joined keep their BOMs
# It is left when a list's last record is deleted. No string matches, as none holds a line's end.
_TRAILING_COMMA = re.compile(r"(\}\s*),(?=\s*\]\s*$)", re.MULTILINE)


def write_records(
    path: str | os.PathLike[str], records: Iterable[Mapping[str, Any]], *, progress: bool = True
) -> None:
    """Write games to a file, one on each line (JSON Lines).

    Each record is checked by replaying it, so `read_records` can read whatever is written. The
    file is replaced whole or not at all.

    Args:
        path: The file to write. Missing folders are made.
        records: At least one record, such as `game.record()` or `env.record()` gives. Keys of
            your own are kept, and NumPy values are written as plain ones.
        progress: Whether to show progress, if the work takes more than a few seconds.

    Raises:
        OnzeError: If a record cannot be played, if there is none, or if the path is unusable.
        OSError: If the disk is full.

    Example:
        >>> import onze
        >>> onze.write_records("games.jsonl", [{"cards": [1, 2, 3, 4, 6], "actions": [14]}])
        >>> [record["actions"] for record in onze.read_records("games.jsonl")]
        [[14]]
    """
    file = read_file_path(path, "path")
    check_outputs({"write_records": file})
    found = with_progress(numbered(records), progress)
    write_atomically(file, (f"{as_line(*entry)}\n".encode() for entry in found))


def read_records(path: str | os.PathLike[str], *, progress: bool = True) -> list[Record]:
    """Read every game in a file, and check each one by replaying it.

    Args:
        path: A file of JSON Lines, of any size. Up to 256 MB, it may also hold a JSON list of
            records, or one or more indented records. It may be UTF-8 or UTF-16.
        progress: Whether to show progress, if the work takes more than a few seconds.

    Returns:
        The records in the file's order, with their defaults filled in.

    Raises:
        OnzeError: If the file is missing or holds no game, or if a record cannot be played. The
            message gives the line, the move and the reason.
    """
    return [checked(content, where) for content, where in with_progress(entries(path), progress)]


def read_record(
    path: str | os.PathLike[str], number: int = 1, *, progress: bool = True
) -> tuple[Record, int]:
    """One record, counted from 1, and how many the file has. Only that one is replayed."""
    number = read_integer(number, "the game's number")
    for count, entry in enumerate(with_progress(entries(path), progress), start=1):
        if count == number:
            wanted = entry
    if not 1 <= number <= count:
        raise OnzeError(f"{path} has no game {number}: its games are numbered 1 to {count}")
    return checked(*wanted), count


# An entry is what may be a record, with the words that say where it is.


def checked(content: Any, where: str) -> Record:
    try:
        record, options = parse_record(content)
        replayed(record, options)
    except OnzeError as error:
        raise OnzeError(f"{where}: {error}") from None
    return record


def numbered(records: Any) -> Iterator[tuple[Any, str]]:
    """The entries of a caller's records. There is at least one."""
    if isinstance(records, Mapping):
        raise OnzeError("records must be a list of records; put a single one in a list")
    if isinstance(records, str | bytes) or not isinstance(records, Iterable):
        raise OnzeError(f"records must be a list of records, not {records!r:.40}")
    number = 0
    for number, record in enumerate(records, start=1):
        yield record, f"record {number}"
    if number == 0:
        raise OnzeError("records must hold at least one record")


def entries(path: str | os.PathLike[str]) -> Iterator[tuple[Any, str]]:
    """The entries of a file. There is at least one."""
    file, is_empty = read_path(path, "path"), True
    with open_text(file, "the record file") as text:
        for entry in entries_in(text, file):
            is_empty = False
            yield entry
    if is_empty:
        raise OnzeError(f"the record file {file} holds no game")


def entries_in(text: TextIO, file: Path, start: int = 0) -> Iterator[tuple[Any, str]]:
    """The entries of an open file, which stands `start` bytes from its beginning."""
    if os.fstat(text.fileno()).st_size - start <= MAX_FILE_SIZE:
        return _entries_in_text(_TRAILING_COMMA.sub(r"\1", text.read()), file, 1)
    return _entries_in_lines(iter(lambda: text.readline(MAX_LINE_SIZE), ""), file)


def with_progress(found: Iterable[tuple[Any, str]], shown: bool) -> Iterable[tuple[Any, str]]:
    return progress_bar("records", None, " games", shown, iterable=found, leave=False)


def as_line(content: Any, where: str) -> str:
    record = checked(content, where)
    try:
        line = json.dumps(record, separators=(",", ":"), default=_plain_value)
    except (TypeError, ValueError, RecursionError) as error:
        raise OnzeError(f"{where} must hold only what JSON can: {error}") from None
    if len(line) >= MAX_LINE_SIZE:
        raise OnzeError(f"{where} is too large: the limit is {MAX_LINE_SIZE // MEGABYTE} MB")
    return line


def _plain_value(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"{value!r:.40} has no form in it")
    return value.tolist()


def _entries_in_lines(lines: Iterable[str], file: Path) -> Iterator[tuple[Any, str]]:
    for number, line in enumerate(lines, start=1):
        try:
            yield from _entries_in_text(line, file, number)
        except OnzeError as error:
            raise OnzeError(
                f"{error}. Unless a file has one record on each line, the limit is "
                f"{MAX_FILE_SIZE // MEGABYTE} MB"
            ) from None


def _entries_in_text(text: str, file: Path, line: int) -> Iterator[tuple[Any, str]]:
    """The text is JSON values in a row, each a record or a list of records."""
    start = end = 0
    while found := _NEXT_VALUE.search(text, end):
        line += text.count("\n", start, found.start())
        start, where = found.start(), f"{file}, line {line}"
        try:
            content, end = _DECODER.raw_decode(text, start)
            in_value = list(_entries_in_value(content, where))
        except OnzeError as error:
            raise OnzeError(f"{where}: {error}") from None
        except (ValueError, RecursionError) as error:
            raise OnzeError(f"{where}: the record is cut off or is not JSON: {error}") from None
        yield from in_value


def _entries_in_value(content: Any, where: str) -> Iterator[tuple[Any, str]]:
    if isinstance(content, list):
        for number, item in enumerate(content, start=1):
            yield from _entries_in_value(item, f"{where}, item {number}")
    else:
        yield content, where
