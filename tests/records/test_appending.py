"""Adding games to a file of records."""

import errno
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from onze import OnzeError, read_records, write_records
from onze.records import record_files
from onze.records.appending import RecordFile

RECORD = {"cards": [1, 2, 3, 4, 6], "actions": [14], "note": "a }, ] é"}
LINE = json.dumps(RECORD, ensure_ascii=False)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "games"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize(
    ("text", "games"),
    [
        ("\ufeff", 0),
        ("\n", 0),
        (LINE, 1),
        (f"{LINE}\r\n\r\n{LINE}\r\n", 2),
        (json.dumps(RECORD, indent=2), 1),
        (f"[\n{LINE},\n{LINE},\n]\n", 2),
    ],
    ids=["only a BOM", "blank", "unended", "crlf", "indented", "list"],
)
def test_a_game_is_added_to_a_file_as_people_save_it(path, text, games, encoding):
    path.write_bytes(text.encode(encoding))
    file = RecordFile(path, "save")
    assert [file.add(RECORD), file.add(RECORD)] == [games + 1, games + 2]
    assert [record["note"] for record in read_records(path)] == [RECORD["note"]] * (games + 2)
    after = path.read_bytes().decode(encoding)
    assert after.startswith(text)
    assert json.loads(after.splitlines()[-1])["actions"] == [14]
    assert after.splitlines()[-2].lstrip("\ufeff") == after.splitlines()[-1]
    assert after.endswith("\r\n") == ("\r\n" in text)


def test_writers_at_the_same_moment_each_get_the_number_of_their_game(path):
    write_records(path, [RECORD] * 200)
    files = [RecordFile(path, "save") for _ in range(4)]

    def add_some(writer):
        return {files[writer].add(RECORD | {"by": [writer, n]}): [writer, n] for n in range(5)}

    with ThreadPoolExecutor(4) as pool:
        told = {number: by for some in pool.map(add_some, range(4)) for number, by in some.items()}
    assert told == {n: game["by"] for n, game in enumerate(read_records(path)[200:], start=201)}
    assert len(told) == 20
    assert list(path.parent.iterdir()) == [path]


def test_adding_reads_only_the_games_that_others_have_added(path, monkeypatch):
    write_records(path, [RECORD] * 200)
    mine, other = RecordFile(path, "save"), RecordFile(path, "save")
    other.add(RECORD)
    parsed, parse = [], record_files._DECODER.raw_decode
    monkeypatch.setattr(
        record_files._DECODER, "raw_decode", lambda *at: parsed.append(at) or parse(*at)
    )
    assert (mine.add(RECORD), len(parsed)) == (202, 1)


@pytest.mark.parametrize("games", [0, 1, 9])
def test_a_file_that_was_deleted_or_replaced_is_counted_again(path, games):
    write_records(path, [RECORD] * 3)
    file = RecordFile(path, "save")
    path.unlink()
    if games:
        write_records(path, [RECORD | {"note": ""}] * games)
    assert file.add(RECORD) == games + 1 == len(read_records(path))


@pytest.mark.parametrize("content", [b"my notes", b'{"name": 1}', b"GIF89a\xff\xfe"])
def test_a_file_of_something_else_is_left_alone(path, content):
    path.write_bytes(content)
    with pytest.raises(OnzeError, match="only to a file of records"):
        RecordFile(path, "save")
    assert path.read_bytes() == content


def test_a_line_that_was_cut_off_meanwhile_is_named(path):
    file = RecordFile(path, "save")
    file.add(RECORD)
    path.write_text(path.read_text() + LINE[:9])
    with pytest.raises(OnzeError, match=r"line 2: the record is cut off.*delete that record"):
        file.add(RECORD)


def test_a_disk_without_locks_still_takes_games(path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    assert [RecordFile(path, "save").add(RECORD) for _ in range(2)] == [1, 2]


def test_a_game_is_added_through_a_link(path):
    write_records(path, [RECORD])
    (link := path.with_name("link")).symlink_to(path)
    assert RecordFile(link, "save").add(RECORD) == 2 == len(read_records(path))


def test_a_disk_that_fills_leaves_no_half_line(path):
    resource = pytest.importorskip("resource")
    file = RecordFile(path, "save")
    file.add(RECORD)
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 10, limits[1]))
    try:
        with pytest.raises(OSError, match=r"cannot write .*games"):
            file.add(RECORD)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before
    assert file.add(RECORD) == 2


def test_a_stop_waits_until_the_game_is_saved(path):
    class Interrupting(dict):
        def items(self):
            signal.raise_signal(signal.SIGINT)
            return super().items()

    with pytest.raises(KeyboardInterrupt):
        RecordFile(path, "save").add(RECORD | {"note": Interrupting(a=1)})
    assert read_records(path)[0]["note"] == {"a": 1}
