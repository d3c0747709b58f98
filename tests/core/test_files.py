"""Writing a file beside other writers."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from onze.core.files import write_atomically


def write_at_once(path, **keywords):
    """Two writers with one process id, each in the middle of its content at the same moment."""
    halfway = threading.Barrier(2, timeout=30)

    def content(letter):
        yield letter * 100_000
        halfway.wait()
        yield letter * 100_000

    with ThreadPoolExecutor(2) as pool:
        writers = {
            letter: pool.submit(write_atomically, path, content(letter), **keywords)
            for letter in (b"a", b"b")
        }
    return {letter * 200_000: writer.exception() for letter, writer in writers.items()}


def test_two_writers_leave_one_whole_file(tmp_path):
    errors = write_at_once(tmp_path / "file")
    assert list(errors.values()) == [None, None]
    assert (tmp_path / "file").read_bytes() in errors
    assert list(tmp_path.iterdir()) == [tmp_path / "file"]


def test_of_two_writers_that_may_not_overwrite_one_is_refused(tmp_path):
    errors = write_at_once(tmp_path / "file", overwrite=False)
    assert errors.pop((tmp_path / "file").read_bytes()) is None
    assert [type(error) for error in errors.values()] == [FileExistsError]
    assert list(tmp_path.iterdir()) == [tmp_path / "file"]


def test_a_file_where_a_folder_should_be_is_not_taken_for_the_target(tmp_path):
    (tmp_path / "folder").touch()
    with pytest.raises(NotADirectoryError, match="cannot write"):
        write_atomically(tmp_path / "folder" / "file", "new", overwrite=False)


def test_a_file_gets_ordinary_permissions_and_may_have_the_longest_name(tmp_path):
    (tmp_path / "plain").touch()
    write_atomically(tmp_path / ("n" * 255), "new")
    assert len({file.stat().st_mode for file in tmp_path.iterdir()}) == 1


def test_a_private_file_stays_private_even_while_it_is_replaced(tmp_path):
    path = tmp_path / "file"
    path.touch(0o600)
    private = path.stat().st_mode

    def content():
        assert [file.stat().st_mode for file in tmp_path.iterdir()] == [private, private]
        yield b"new"

    write_atomically(path, content())
    assert (path.read_text(), path.stat().st_mode) == ("new", private)


def test_what_a_link_points_to_is_left_alone(tmp_path):
    (tmp_path / "other").write_text("old")
    (tmp_path / "link").symlink_to(tmp_path / "other")
    write_atomically(tmp_path / "link", "new")
    assert [(tmp_path / name).read_text() for name in ("link", "other")] == ["new", "old"]
