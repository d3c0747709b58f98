"""Records: replaying them, reading them as people save them, and saying what is wrong."""

import functools
import itertools
import json
import time
from pathlib import Path
from random import Random

import numpy as np
import pytest

import onze
from onze.core.options import Options
from onze.core.record import MAX_ENTRIES
from onze.records.record_files import MAX_FILE_SIZE, read_record, read_records, write_records
from onze.records.replaying import positions, record_from_seed
from scripted_games import DATA, random_course, random_options, record_of, recorded_games

RECORD = json.loads((DATA / "record_v1.json").read_text())
STARTED = json.loads((DATA / "record_v2.json").read_text())
LINE = json.dumps(RECORD)
FINISHED = {"options": {"episode": "round"}, "cards": [1, 2, 3, 4, 6], "actions": [14]}


def test_a_version_1_record_cut_short_is_a_position():
    (record,) = read_records(DATA / "record_v1.json")
    game = onze.Game.from_record(record)
    assert (game.actor, game.legal_actions()[0], game.winners) == (0, 17, [])


def test_a_version_2_record_starts_within_a_match():
    (record,) = read_records(DATA / "record_v2.json")
    first, *_, last = (game.clone() for game in positions(record))
    assert (first.scores, last.scores, last.winners) == ([3, 9], [3, 18], [1])
    assert last.record() == record
    assert onze.Game.from_record(record | {"version": 1}).record() == record


def test_in_version_1_a_start_without_scores_is_the_users_own(tmp_path):
    own = [RECORD | {"start": {"hour": 12}}, {"cards": [], "start": "12:00"}]
    write_records(tmp_path / "games", own)
    for given, record in zip(own, read_records(tmp_path / "games"), strict=True):
        assert (record["start"], any(onze.Game.from_record(record).scores)) == (
            given["start"],
            False,
        )


@pytest.mark.parametrize("seed", range(12))
def test_a_game_gives_the_record_of_every_step_so_far(seed):
    options = random_options(Random(seed))
    game, course = onze.Game(**options), random_course(options, Random(seed))
    for steps, (_, choice) in enumerate(course, start=1):
        game.apply(choice)
        assert game.record() == {"version": 1} | record_of(game.options, course[:steps])
    assert onze.Game.from_record(game.record()).record() == game.record()


def test_finished_games_survive_a_round_trip_through_a_file(tmp_path):
    games = recorded_games()[:40]
    write_records(tmp_path / "games.jsonl", games)
    for game, record in zip(games, read_records(tmp_path / "games.jsonl"), strict=True):
        assert onze.Game.from_record(record).returns == pytest.approx(game["returns"], abs=1e-6)
        assert record["actors"] == game["actors"]  # keys of the user's own are kept


def test_the_users_own_keys_keep_their_spelling(tmp_path):
    onze.write_records(tmp_path / "a", [{"Cards": [], "Players": ["a", "b"], "modelElo": 1500}])
    [record] = read_records(tmp_path / "a")
    assert record.keys() == {"version", "options", "cards", "actions", "players", "modelElo"}


def test_beside_the_options_a_variant_is_the_users_own():
    assert onze.Game.from_record(RECORD | {"variant": "my third"}).actor == 0


def test_a_record_may_stop_anywhere():
    assert onze.Game.from_record({"cards": []}).actor == onze.CHANCE
    assert onze.Game.from_record(RECORD | {"cards": RECORD["cards"][:-1]}).actor == onze.CHANCE
    assert onze.Game.from_record(RECORD | {"actions": RECORD["actions"][:1]}).actor == 1
    assert onze.Game.from_record(RECORD | {"cards": np.array(RECORD["cards"])}).actor == 0


def test_given_cards_come_first_and_the_seed_deals_the_rest():
    record = record_from_seed(Options.parse({}), 7, [], first_cards=[1, 2, 3])
    assert record["cards"][:3] == [1, 2, 3]
    assert (len(record["cards"]), onze.Game.from_record(record).actor) == (5, 0)


def test_a_forfeit_is_marked_and_ends_the_replay():
    record = record_from_seed(Options.parse({"num_players": 3}), 0, [], forfeit=62)
    game = onze.Game.from_record(json.loads(json.dumps(record)))
    assert (record["forfeit"], game.actor, game.legal_actions()) == (62, onze.OVER, [])
    assert (game.returns, game.winners) == ([-1, 0.5, 0.5], [1, 2])
    assert game.clone().record() == record


@pytest.mark.parametrize(
    "content",
    [
        f"{LINE}\r\n{LINE}\r\n".encode("utf-8-sig"),
        f"{LINE}\r\n{LINE}".encode("utf-16"),
        f"{LINE}\n".encode("utf-8-sig") * 2,
        f"\n \n{LINE}\r\r\t{LINE}  \n\n".encode(),
        (json.dumps(RECORD, indent=2) * 2).encode(),
        json.dumps([RECORD, RECORD], indent=4).encode(),
        json.dumps([RECORD, RECORD]).encode("utf-16-be"),
        f"[{LINE}]\n[[{LINE}], []]".encode(),
        f"{LINE},\n{LINE},\n".encode(),
        f"[\n{LINE},\n{LINE},\n]\n".encode(),
        (LINE.replace('"version": 1, ', "") * 2).encode(),
        (json.dumps(json.loads(LINE, parse_int=float) | {"forfeit": None}) * 2).encode(),
        (json.dumps(RECORD | {"forfeit": float("nan")}) * 2).encode(),
        (LINE.title().replace(": 3", ': 3, "EPISODE": "Match"') * 2).encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    (tmp_path / "typed").write_bytes(content)
    assert read_records(tmp_path / "typed") == read_records(DATA / "record_v1.json") * 2


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (RECORD | {"actions": [5, 28]}, r"move 2: .* Player 1 holds 4 and 7; .* \[10, 15\]"),
        (RECORD | {"actions": [6]}, "move 1: .*2 on an empty seat and Player 0 has no such"),
        (RECORD | {"actions": [99]}, "move 1: .*numbered 0 to 61"),
        (RECORD | {"actions": [5, 15.5]}, "move 2 must be an integer"),
        (RECORD | {"actions": "5 15"}, '"actions" must be a list'),
        (RECORD | {"actions": [5, 15, 12, 17, 0]}, 'move 5: "cards" has run out'),
        (RECORD | {"cards": [8, 9, 4, 10, 2, 9]}, 'before move 2, entry 6 of "cards": card 9 is'),
        (RECORD | {"cards": [1] * (MAX_ENTRIES + 1)}, "the limit is 50,000"),
        (RECORD | {"forfeit": 17}, "move 4: action 17 is legal"),
        (RECORD | {"version": 3}, "version 3.*upgrade"),
        (RECORD | {"options": {"num_players": 7}}, "num_players must be from 2 to 4"),
        (RECORD | {"options": [3]}, '"options" must be an object'),
        ({"cards": [1, 2, 7, 3, 10], "actions": [15]}, "move 1: .* must play the 10"),
        ({"cards": [4, 5, 1, 3, 7, 9], "actions": [1, 17]}, "move 2: .*apply the discarded 3"),
        (FINISHED | {"actions": [14, 14]}, "move 2: the game is already over"),
        (FINISHED | {"forfeit": 62}, "move 2: the game is already over"),
        (FINISHED | {"cards": [1, 2, 3, 4, 6, 5]}, "ends at move 1, before entry 6"),
        ({"cards": [], "num_players": 3}, "belongs inside"),
        ({"cards": [], "variant": "small"}, "belongs inside"),
        ({"cards": [], "option": {}}, "did you mean 'options'"),
        ({"cards": [], "moves": []}, "did you mean 'actions'"),
        ({"actions": []}, 'no "cards"'),
        ('{"cards": [], "cards": [1]}', "given twice"),
        (LINE[:40], "cut off"),
        ('{"cards": ' + "[" * 100_000, "cut off"),
        ("7", "must be a JSON object"),
        (f"]],,{LINE}[[[", "is not JSON"),
        (f"[{LINE}, {LINE}", "cut off"),
        (RECORD | {"actions": [2**70]}, "move 1: .*numbered 0 to 61"),
        (RECORD | {"actions": [True]}, "move 1 must be an integer"),
        (RECORD | {"cards": [8, -1]}, "entry 2 .* card -1 is not in the deck"),
        (RECORD | {"options": {"num_players": 3.5}}, "num_players must be an integer"),
        (RECORD | {"options": {"deck": [[1]] * 11}}, "an entry of deck must be an integer"),
        (STARTED | {"start": {"scores": [3, 15], "first_player": 0}}, "2 numbers from 0 to 14"),
        (STARTED | {"start": {"scores": [3, 9], "first_player": 2}}, "from 0 to 1, not 2"),
        (STARTED | {"start": {"scores": [3, 9]}}, 'must have "scores" and "first_player"'),
        (STARTED | {"start": 7}, 'must have "scores" and "first_player"'),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_wrong_record_names_the_line_the_move_and_the_reason(tmp_path, record, message):
    text = record if isinstance(record, str) else json.dumps(record)
    (tmp_path / "games.jsonl").write_text(f"{LINE}\n\n{text}\n")
    with pytest.raises(onze.OnzeError, match=f"games.jsonl, line 3: .*{message}"):
        read_records(tmp_path / "games.jsonl")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "does not exist"),
        (lambda path: path.mkdir(), "is not a file"),
        (lambda path: path.write_text("\n"), "holds no game"),
        (lambda path: path.write_bytes(b"GIF89a\xff\xfe"), "not UTF-8"),
        (lambda path: path.write_text(LINE), "no game 2: its games are numbered 1 to 1"),
    ],
)
def test_a_file_without_that_game_is_named(tmp_path, make, message):
    make(tmp_path / "games")
    with pytest.raises(onze.OnzeError, match=message):
        read_record(tmp_path / "games", 2)


def test_an_oversized_file_that_is_not_json_lines_is_refused(tmp_path):
    with (tmp_path / "games").open("wb") as file:
        file.truncate(MAX_FILE_SIZE + 1)
    with pytest.raises(onze.OnzeError, match="the limit is 256 MB"):
        read_records(tmp_path / "games")


def test_a_fault_in_a_list_is_named_by_its_place(tmp_path):
    (tmp_path / "games").write_text(json.dumps([RECORD, RECORD | {"actions": [99]}]))
    with pytest.raises(onze.OnzeError, match="line 1, item 2: move 1"):
        read_records(tmp_path / "games")


def test_whatever_is_written_is_read_however_large_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr("onze.records.record_files.MAX_FILE_SIZE", 1000)
    write_records(tmp_path / "games", (RECORD | {"deal": deal} for deal in np.arange(50)))
    assert (tmp_path / "games").stat().st_size > 5000
    assert [record["deal"] for record in read_records(tmp_path / "games")] == list(range(50))
    assert read_record(tmp_path / "games", 50)[0]["deal"] == 49


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([RECORD, RECORD | {"actions": [99]}], "record 2: move 1"),
        ([RECORD | {"note": {1, 2}}], "record 1 must hold only what JSON can"),
        ([RECORD | {"note": "x" * 2**24}], "record 1 is too large"),
        ([onze.Game()], "record 1: a record must be a JSON object"),
        ([], "at least one"),
        (RECORD, "put a single one in a list"),
        (None, "must be a list of records"),
    ],
)
def test_what_could_not_be_read_is_not_written_and_the_old_file_stays(tmp_path, records, message):
    (tmp_path / "games").write_text(LINE)
    with pytest.raises(onze.OnzeError, match=message):
        write_records(tmp_path / "games", records)
    assert [file.read_text() for file in tmp_path.iterdir()] == [LINE]


def test_a_path_may_start_at_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_records("~/new/games.jsonl", [RECORD])
    assert read_records("~/new/games.jsonl") == read_records(tmp_path / "new" / "games.jsonl")


@pytest.mark.parametrize("path", [None, 3, "", "-", ".", "out/"])
def test_what_is_no_files_path_is_refused(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(onze.OnzeError, match=r"path|file"):
        write_records(path, [RECORD])
    with pytest.raises(onze.OnzeError, match=r"path|file"):
        read_records(path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("shown", [True, False])
def test_long_work_shows_progress_unless_the_caller_says_no(tmp_path, monkeypatch, capsys, shown):
    clock = itertools.count(time.time(), 60)
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    monkeypatch.setattr("tqdm.std.time", lambda: next(clock))
    for work in (functools.partial(write_records, records=[RECORD]), read_records, onze.dataset):
        work(tmp_path / "games", progress=shown)
        assert ("records: " in capsys.readouterr().err) == shown


def test_a_file_that_is_open_elsewhere_is_waited_for_and_then_named(tmp_path, monkeypatch):
    """Windows refuses to replace such a file."""
    refusals, replace = [PermissionError(13, "Access is denied")] * 8, Path.replace

    def replace_once_closed(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_once_closed)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    (tmp_path / "games").write_text(LINE)
    with pytest.raises(OSError, match=r"cannot write .*games: .*close any program"):
        write_records(tmp_path / "games", [FINISHED])
    assert [file.read_text() for file in tmp_path.iterdir()] == [LINE]
    assert refusals
    write_records(tmp_path / "games", [FINISHED])
    assert read_records(tmp_path / "games")[0]["cards"] == FINISHED["cards"]
