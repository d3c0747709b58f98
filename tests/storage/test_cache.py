"""The cache of solutions, and `onze cache`."""

import os
import threading
from pathlib import Path

import numpy as np
import pytest

import onze
from onze_agents.cli import main
from onze_agents.storage import cache
from onze_agents.storage.checkpoint import Checkpoint

NAMES = [cache.entry_name("entry", number) for number in range(4)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ONZE_CACHE_DIR", str(tmp_path))
    return tmp_path


def entry(value, kilobytes=1):
    return Checkpoint({}, {"content": np.full(1024 * kilobytes, value, np.uint8)})


def test_the_least_recently_used_go_first(folder, monkeypatch):
    monkeypatch.setenv("ONZE_CACHE_MB", "1")
    for age, name in enumerate(NAMES[:3]):
        cache.write_entry(name, entry(age, 300))
        os.utime(next(folder.glob(f"{name}*")), (age, age))
    assert cache.read_entry(NAMES[0]).tensors["content"][0] == 0
    cache.write_entry(NAMES[3], entry(3, 300))
    assert [cache.read_entry(name) is not None for name in NAMES] == [True, False, True, True]
    cache.write_entry(NAMES[1], entry(1, 2000))  # would push all the others out, and then itself
    info = cache.cache_info()
    assert info.entries == 3
    assert info.size <= info.limit == 2**20


def test_an_entry_that_cannot_be_deleted_does_not_stop_the_others_going(folder, monkeypatch):
    for age, name in enumerate(NAMES[:2]):
        cache.write_entry(name, entry(age, 600))
        os.utime(next(folder.glob(f"{name}*")), (age, age))
    unlink = Path.unlink

    def as_on_windows(path, missing_ok=False):
        if path.stem == NAMES[1]:
            raise PermissionError("another process has the file open")
        unlink(path, missing_ok)

    monkeypatch.setattr(Path, "unlink", as_on_windows)
    monkeypatch.setenv("ONZE_CACHE_MB", "1")
    cache.write_entry(NAMES[2], entry(2, 600))
    assert [cache.read_entry(name) is not None for name in NAMES[:3]] == [False, True, True]


def test_an_entry_under_another_name_counts_as_missing(folder):
    cache.write_entry(NAMES[0], entry(0))
    path = next(folder.glob(f"{NAMES[0]}*"))
    path.rename(path.with_stem(NAMES[1]))
    assert cache.read_entry(NAMES[1]) is None


def test_what_a_kill_left_is_removed(folder):
    old, fresh = (folder / f".{NAMES[0]}.onze-cache.{pid}.partial" for pid in (1, 2))
    old.touch()
    os.utime(old, (0, 0))
    fresh.touch()
    cache.write_entry(NAMES[1], entry(1))
    assert (old.exists(), fresh.exists()) == (False, True)


def test_an_entry_that_many_want_is_worked_out_once():
    worked = []

    def want():
        with cache.working_on(NAMES[0]):
            if cache.read_entry(NAMES[0]) is None:
                worked.append(1)
                cache.write_entry(NAMES[0], entry(0, 2000))

    threads = [threading.Thread(target=want) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert worked == [1]


def test_the_command_shows_the_cache_and_clears_nothing_else(folder, capsys):
    (folder / "mine.safetensors").write_text("keep")
    cache.write_entry(NAMES[0], entry(0, 1024))
    assert main(["cache"]) == 0
    assert capsys.readouterr().out == (
        f"Folder: {folder}\nIt holds 1 result, 1.0 MB, and its limit is 2,048 MB\n"
    )
    assert main(["cache", "--clear"]) == 0
    assert "Deleted 1 result" in capsys.readouterr().out
    assert [path.name for path in folder.iterdir()] == ["mine.safetensors"]


def test_a_missing_folder_is_an_empty_cache_and_a_bad_limit_is_named(folder, monkeypatch):
    monkeypatch.setenv("ONZE_CACHE_DIR", str(folder / "missing"))
    assert cache.clear_cache().entries == 0
    monkeypatch.setenv("ONZE_CACHE_MB", "lots")
    with pytest.raises(onze.OnzeError, match="ONZE_CACHE_MB must be a number"):
        cache.cache_info()


def test_the_entry_of_a_running_job_is_not_evicted(folder, monkeypatch):
    monkeypatch.setenv("ONZE_CACHE_MB", "1")
    with cache.spared(NAMES[0]):
        cache.write_entry(NAMES[0], entry(0, 600))
        os.utime(next(folder.glob(f"{NAMES[0]}*")), (0, 0))
        cache.write_entry(NAMES[1], entry(1, 600))
        assert cache.cache_info().entries == 2
    cache.write_entry(NAMES[2], entry(2, 10))
    assert [cache.read_entry(name) is not None for name in NAMES[:3]] == [False, True, True]


def test_other_code_gives_other_names(monkeypatch):
    assert cache._code_digest() == cache._CODE
    read = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda file: read(file) + b"#" * (file.stem == "rules"))
    monkeypatch.setattr(cache, "_CODE", cache._code_digest())
    assert cache.entry_name("entry", 0) != NAMES[0]
