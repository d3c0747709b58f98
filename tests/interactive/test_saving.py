"""Both tables keep each game exactly once, whatever comes between."""

import concurrent.futures
import os
import re
import signal
import subprocess
import sys
import threading

import pytest

import onze
from onze.records import appending
from onze_agents.cli import main
from onze_agents.interactive.table import Table
from onze_agents.interactive.web_table import RefusalError, WebTable
from web_table import Client, web_table

# The first move empties the deck, and so ends the round.
ONE_MOVE = {"episode": "round", "deck": [0, 0, 0, 1, 0, 0, 4, 0, 0, 0, 0]}
ONE_MOVE_FLAGS = ["--episode", "round", "--deck", "0,0,0,1,0,0,4,0,0,0,0", "--seat", "0"]


def test_tables_that_share_a_file_and_finish_together_each_add_their_game(tmp_path, capsys):
    file = tmp_path / "games"
    onze.write_records(file, [{"cards": []}] * 200)
    tables = [Table("random", 0, seed, file, None, ONE_MOVE) for seed in range(4)]
    together = threading.Barrier(len(tables))

    def finish(table):
        table.play(table.game().legal_actions()[0])
        together.wait()
        table.keep()

    with concurrent.futures.ThreadPoolExecutor(len(tables)) as pool:
        list(pool.map(finish, tables))
    numbers = re.findall(r"seed was (\d)\.\nSaved as game (\d+)", capsys.readouterr().out)
    records = onze.read_records(file)
    assert len(records) == 204
    assert sorted(number for _, number in numbers) == ["201", "202", "203", "204"]
    assert all(records[int(number) - 1] == tables[int(seed)].record() for seed, number in numbers)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGTERM")
def test_a_kill_during_the_terminals_save_waits_for_it(tmp_path, monkeypatch, capsys):
    def killed_first(*arguments, append=appending._append):
        signal.raise_signal(signal.SIGTERM)
        append(*arguments)

    monkeypatch.setattr(appending, "_append", killed_first)
    monkeypatch.setattr("builtins.input", lambda _: "7")
    words = ["play", "--against", "random", *ONE_MOVE_FLAGS, "--save", str(tmp_path / "games")]
    assert main(words) == 128 + signal.SIGTERM
    assert len(onze.read_records(tmp_path / "games")) == 1
    assert "Saved as game 1" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs SIGTERM")
def test_a_kill_and_ctrl_c_during_the_web_tables_save_wait_for_it(tmp_path):
    script = """if True:
        import os, signal, time
        from onze.records import appending
        from onze_agents.cli import main

        def killed_first(*arguments, append=appending._append):
            for number in (signal.SIGTERM, signal.SIGINT):
                os.kill(os.getpid(), number)
                time.sleep(1)
            append(*arguments)

        appending._append = killed_first
        main()
    """
    words = ["play", "--web", "--against", "random", *ONE_MOVE_FLAGS, "--save", tmp_path / "games"]
    command = [sys.executable, "-c", script, *words]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"BROWSER": "true"}
    ) as table:
        client = Client(re.search(r"http\S+", table.stdout.readline())[0])
        with concurrent.futures.ThreadPoolExecutor() as pool:
            pool.submit(client.play_a_move)  # the process may end before it answers
        assert table.stdout.read().count("Saved as game") == 1
    assert len(onze.read_records(tmp_path / "games")) == 1
    assert list(tmp_path.iterdir()) == [tmp_path / "games"]


@pytest.mark.parametrize("command", ["leave", "new"])
def test_a_failed_save_is_told_again_until_it_works(tmp_path, command):
    file = tmp_path / "games"
    with web_table("random", seat=0, seed=1, save=file, **ONE_MOVE) as table:
        file.write_text("no record")
        for status, answer in (table.play_a_move(), table.send(command)):
            assert (status, "could not be saved" in answer) == (500, True)
        file.unlink()
        assert table.send(command)[0] == 200
    [record] = onze.read_records(file)
    assert onze.Game.from_record(record).actor == onze.OVER


def test_a_game_that_goes_on_after_a_failed_save_is_saved_as_far_as_it_got(tmp_path):
    file = tmp_path / "games"
    with web_table("random", seat=0, seed=1, save=file) as table:
        table.play_a_move()
        file.write_text("no record")
        assert table.send("new")[0] == 500
        file.unlink()
        table.play_a_move()
    assert onze.read_records(file) == [table.record]
    assert len(table.record["actions"]) == 2


def test_another_tab_cannot_move_once_the_person_has_left(tmp_path):
    table = Table("random", 0, 1, tmp_path / "games", None, {})
    table.play(table.game().legal_actions()[0])
    page = WebTable(table)
    page.obey("leave", {})
    with pytest.raises(RefusalError, match="left"):
        page.obey("advance", {"position": page._position()})
    table.keep()  # as the server does when it stops
    assert onze.read_records(tmp_path / "games") == [table.record()]


@pytest.mark.parametrize("seat", [0, 1])
def test_a_deal_in_which_the_person_made_no_move_is_not_saved(tmp_path, seat):
    with web_table("counter", seat=seat, seed=1, save=tmp_path / "games") as table:
        for command in ["advance"] * seat + ["new"]:
            assert table.send(command)[0] == 200
    assert not (tmp_path / "games").exists()
