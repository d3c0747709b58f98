"""`onze play`: what a person types, and what they are shown."""

import itertools
import re
import shlex
import shutil
import sys
from pathlib import Path

import pexpect
import pytest

import onze
from evaluation_helpers import saved_run
from onze.core.record import read_records, replay
from onze.core.words import move_words, player_names
from onze.rendering.scene import moments
from onze_agents.cli import main
from onze_agents.interactive.typed_moves import Choice
from reference_game import action
from scripted_games import Table, recorded_games

DOCS = Path(__file__).parents[2] / "docs"
AGAINST_COUNTER = ["--against", "counter", "--hints-from", "counter", "--seed", "1"]


def typed(table, *lines):
    choice = Choice.at(table.game)
    for line in lines:
        assert choice.action is None
        choice = choice.answered(line)
    return choice.action


@pytest.mark.parametrize(
    ("hands", "drawn", "lines", "move"),
    [
        ([7, 3], 5, ["5"], action(5, on=1)),
        ([7, 3], 5, [" Italia "], action(7)),
        ([7, 3], 10, [""], action(10)),
        ([7, 3], 11, ["11 1"], action(11, on=1, value=1)),
        ([7, 3], 11, ["11 1 france"], action(11, on=1, value=10)),
        ([7, 3], 11, ["11 on 1", "4"], action(11, on=1, value=4)),
        ([7, 3], 1, ["1", "me"], action(1, on=0)),
        ([7, 3, 4], 11, ["11 2", "5"], action(11, on=2, value=5)),
        ([7, 3, 4], 11, ["11", "2 5"], action(11, on=2, value=5)),
        ([7, 3, 4], 11, ["11 naming 2", "p1"], action(11, on=1, value=2)),
    ],
)
def test_a_move_is_typed_whole_or_part_by_part(hands, drawn, lines, move):
    assert typed(Table([8, 9][: 4 - len(hands)], hands).deal(drawn), *lines) == move


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "You can play 7 or 11"),
        ("5", "You can play 7 or 11"),
        ("take 3", "Start with the card"),
        ("11 on me", "Choose player 1"),
        ("11 12", "You can name 1, 2"),
        ("7 on 1", "no such choice"),
        ("11 1 2 3", "more than one move"),
        ("elevn", "'elevn' is no card"),
        ("\x1b[A", r"'\\x1b' is no card"),
        ("9" * 5000, "You can play"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_mistyped_move_says_what_is_wrong(line, message):
    with pytest.raises(onze.OnzeError, match=message):
        typed(Table([8, 9], [7, 3]).deal(11), line)


def test_any_move_can_be_typed_as_it_is_printed():
    for record in recorded_games()[:25]:
        for game, _ in moments(record):
            names = player_names(len(game.scores), you=game.actor)
            for legal in game.legal_actions():
                words = move_words(legal, game.actor, names)
                assert Choice.at(game).answered(words).action == legal, words


def answer_to(screen):
    """The first choice that the last question offers."""
    question = screen.rstrip("> \r\n").splitlines()[-1]
    return "" if "Press Enter" in question else re.search(r"\d+", question)[0]


@pytest.fixture
def play(monkeypatch, capsys):
    """Run the command with these lines typed first. Return all that it printed."""

    def run(*words, lines=()):
        screen, waiting = [], list(lines)

        def keyboard(prompt):
            screen.append("".join(capsys.readouterr()) + prompt)
            return waiting.pop(0) if waiting else answer_to(prompt)

        monkeypatch.setattr("builtins.input", keyboard)
        assert main(["play", *map(str, words)]) == 0
        return "".join(screen) + "".join(capsys.readouterr())

    return run


def test_a_whole_match_in_a_real_terminal(tmp_path):
    script = "from onze_agents.cli import main; raise SystemExit(main())"
    words = ["play", *AGAINST_COUNTER, "--save", str(tmp_path / "mine.jsonl")]
    child = pexpect.spawn(sys.executable, ["-c", script, *words], timeout=300, encoding="utf-8")
    child.delaybeforesend = None
    for line, reply in [("x", "is no card"), ("rules", "See a player's"), ("log", "You received")]:
        child.expect("\n.{0,12}> ")
        child.sendline(line)
        child.expect(reply)
    while child.expect([r"\n.{0,12}> ", pexpect.EOF]) == 0:
        child.sendline(answer_to(child.before))
    assert child.wait() == 0
    (record,) = read_records(tmp_path / "mine.jsonl")
    assert f"won the match with {max(replay(record).scores)} points" in child.before


@pytest.mark.parametrize(("players", "seat"), [(2, 1), (3, 0), (4, 2)])
def test_a_person_is_told_their_seats_story_and_no_other_card(play, tmp_path, players, seat):
    flags = ["--num-players", players, "--seat", seat, "--no-aside-face-up", "--target-score", 25]
    screen = play(*AGAINST_COUNTER, *flags, "--save", tmp_path / "game", lines=["hint", "table"])
    story = moments(read_records(tmp_path / "game")[0])[-1].story(seat, you=seat)
    rest = " ".join(screen.split())
    for _, text in story:
        _, found, rest = rest.partition(text)
        assert found, text
    assert "%" in screen
    assert not re.search(
        r"Player \d (drew|received)|Set aside|Aside: \d|Deck: \d+ cards? \(", screen
    )
    for table in screen.split("Score   Hand")[1:-1]:
        rows = itertools.takewhile(bool, table.splitlines()[1:])
        assert all(row.split()[3] in "?-" for row in rows if row.startswith("Player"))


def test_games_are_added_to_the_file_even_if_broken_off(play, tmp_path):
    for lines in ([], ["quit"]):
        play(*AGAINST_COUNTER, "--seat", 0, "--save", tmp_path / "new" / "games", lines=lines)
    whole, broken_off = read_records(tmp_path / "new" / "games")
    assert (replay(whole).actor, replay(broken_off).actor) == (onze.OVER, 0)
    assert broken_off["cards"] == whole["cards"][:5]


def test_the_seed_is_told_even_if_the_game_cannot_be_saved(monkeypatch, tmp_path, capsys):
    def spoil_the_file(prompt):
        (tmp_path / "games").write_text("no record")
        return "quit"

    monkeypatch.setattr("builtins.input", spoil_the_file)
    assert main(["play", *AGAINST_COUNTER, "--save", str(tmp_path / "games")]) == 1
    assert "The seed was 1." in capsys.readouterr().out


def test_a_hint_from_a_deterministic_adviser_has_second_choices(play):
    screen = play(*AGAINST_COUNTER, "--seat", 0, lines=["hint", "quit"])
    assert re.search(r"100.0%  .+\n    else  ", screen)


def test_the_manuals_commands_run_as_printed(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("builtins.input", lambda _: "quit")
    saved_run(Path("runs/a"))
    shutil.copytree(DOCS / "images", "docs/images")
    page = (DOCS / "playing.md").read_text(encoding="utf-8")
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines():
        program, *words = shlex.split(line)
        if program == "echo":
            Path(words[-1]).write_text(words[0])
        else:
            assert main(words) == 0, line
    printed_advice = re.search(r"```text\n(How often.*?) +\.\.\.", page, re.DOTALL)[1]
    assert printed_advice in capsys.readouterr().out


def test_several_opponents_set_the_number_of_players(play):
    screen = play("--against", "greedy", "random", "--seat", 1, lines=["quit"])
    assert "against Player 0 (greedy) and Player 2 (random)" in screen


def test_the_shipped_agent_plays_by_default(play):
    assert "(ppo)" in play("--seed", 1, lines=["hint", "quit"])


def test_counter_stands_in_where_no_agent_is_shipped(play):
    screen = play("--seed", 1, "--deck", "2,2,2,2,2,2,2,2,2,2,2", lines=["hint", "quit"])
    assert "(counter)" in screen
    assert "Using counter, because no 'ppo' agent" in screen


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--seat", "2"], "--seat must be from 0 to 1"),
        (["--seed", "-1"], "--seed must be from 0"),
        (["--against", "random", "random", "--num-players", "4"], "one for each other seat"),
        (["--save", "notes.txt"], "adds only to a file of records"),
        (["--save", "notes.txt/game"], "notes.txt"),
    ],
)
def test_bad_flags_stop_it_before_the_game(capsys, monkeypatch, tmp_path, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("keep me")
    assert main(["play", *AGAINST_COUNTER, *words]) == 1
    output, error = capsys.readouterr()
    assert (output, (tmp_path / "notes.txt").read_text()) == ("", "keep me")
    assert message in error
