"""Adding games to a file of records, which other processes may be adding to as well."""

import codecs
import contextlib
import io
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from onze.core.errors import OnzeError
from onze.core.files import check_outputs, writing
from onze.engine.signals import uninterrupted
from onze.records.record_files import as_line, checked, entries_in, with_progress

_ENDING_BYTES = 4096


class RecordFile:
    """A file of records that grows at its end. What it holds already is never rewritten.

    Its games are counted once, here. After that, `add` reads only what others have added.
    `name` is the flag or argument that gave the path.
    """

    def __init__(self, path: Path, name: str) -> None:
        check_outputs({name: path})
        self.path = path
        self._target = path.absolute()
        # The games, the length and the last bytes of the file, as it was last seen.
        self._games, self._size, self._ending = 0, 0, b""
        if path.exists():
            with self._locked() as file:
                self._count(file)

    def add(self, record: Mapping[str, Any]) -> int:
        """Add a game as one line, and return its number in the file, counted from 1.

        After an error the file is as it was. Ctrl-C and SIGTERM wait until the game is on disk.
        """
        with uninterrupted():
            line = as_line(record, "the game")
            with self._locked() as file:
                self._count(file)
                _append(file, self._in_style(line, _encoding(file)))
                self._note(file, self._games + 1)
                return self._games

    @contextlib.contextmanager
    def _locked(self) -> Iterator[io.FileIO]:
        import filelock  # slow to import

        with writing(self._target), io.FileIO(self._target, "a+") as file:
            # Some clusters' disks have no locks. Writers may then give two games one number.
            with contextlib.suppress(OSError):
                filelock.lock_descriptor(file.fileno())  # until it is closed
            yield file

    def _count(self, file: io.FileIO) -> None:
        if _ending_at(file, self._size) != self._ending:  # it was edited or replaced
            self._games, self._size, self._ending = 0, 0, b""
        encoding, games = _encoding(file), self._games
        file.seek(self._size)
        try:
            with open(file.fileno(), encoding=encoding, closefd=False) as text:
                for entry in with_progress(entries_in(text, self.path, self._size), True):
                    if games == 0:  # one replay tells records from other JSON
                        checked(*entry)
                    games += 1
        except (OnzeError, UnicodeError) as error:
            if self._size:  # read it all, to name the right line
                self._games, self._size, self._ending = 0, 0, b""
                return self._count(file)
            cause = error if isinstance(error, OnzeError) else f"{self.path} is not UTF-8 text"
            cure = "mend or delete that record, or name" if games else "name"
            raise OnzeError(
                f"a game is added only to a file of records: {cause}; {cure} another file"
            ) from None
        self._note(file, games)

    def _note(self, file: io.FileIO, games: int) -> None:
        size = file.seek(0, os.SEEK_END)
        self._games, self._size, self._ending = games, size, _ending_at(file, size)

    def _in_style(self, line: str, encoding: str) -> bytes:
        """On a line of its own, with the file's encoding and line ending."""
        newline = "\r\n" if "\r\n".encode(encoding) in self._ending else "\n"
        if self._games and not self._ending.endswith("\n".encode(encoding)):
            line = newline + line
        return (line + newline).encode(encoding)


def _encoding(file: io.FileIO) -> str:
    """With its byte order, so that it neither expects a BOM nor writes one."""
    file.seek(0)
    start = file.read(4)
    encoding = json.detect_encoding(start).removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        encoding += "-le" if start.startswith(codecs.BOM_LE) else "-be"
    return encoding


def _ending_at(file: io.FileIO, size: int) -> bytes:
    start = file.seek(max(size - _ENDING_BYTES, 0))
    return file.read(size - start)


def _append(file: io.FileIO, content: bytes) -> None:
    size = file.seek(0, os.SEEK_END)
    try:
        while content:  # a disk that is nearly full takes only a part
            content = content[file.write(content) :]
        os.fsync(file.fileno())
    except OSError:
        file.truncate(size)
        raise
