"""`onze play`: what a person types, and what they are shown."""

import io
import itertools
import json
import re
import shlex
import sys
from pathlib import Path

import pexpect
import pytest

import onze
from evaluation_helpers import saved_run
from onze.core.options import Options
from onze.core.words import move_words, player_names
from onze.records.record_files import read_records
from onze.records.replaying import record_from_seed
from onze.rendering.scene import moments
from onze_agents.cli import main
from onze_agents.interactive.terminal import play as play_in_python
from onze_agents.language.moves import PartialMove
from onze_agents.language.policy import TextPolicy
from onze_agents.policies.scripted import RandomPolicy
from reference_game import action
from scripted_games import Table, recorded_games

DOCS = Path(__file__).parents[2] / "docs"
AGAINST_COUNTER = ["--against", "counter", "--hints-from", "counter", "--seed", "1"]
FIRST_MOVE = "4"  # in seat 0 of that game
SMALL_MATCH = ["--deck", "0,1,1,0,1,0,1,0,0,1,1", "--target-score", 12]


def any_move(game):
    return PartialMove.among(game.legal_actions(), game.actor, len(game.scores))


def typed(table, *lines):
    choice = any_move(table.game)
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
        for game in (moment.game for moment in moments(record)):
            names = player_names(len(game.scores), you=game.actor)
            for legal in game.legal_actions():
                words = move_words(legal, game.actor, names)
                assert any_move(game).answered(words).action == legal, words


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


@pytest.mark.slow
def test_a_whole_match_in_a_real_terminal(tmp_path):
    script = "from onze_agents.cli import main; raise SystemExit(main())"
    words = ["play", *AGAINST_COUNTER, "--save", str(tmp_path / "mine.jsonl")]
    child = pexpect.spawn(sys.executable, ["-c", script, *words], timeout=300, encoding="utf-8")
    child.delaybeforesend = None
    for line, reply in [("x", "is no card"), ("rules", "See a player's"), ("log", "You received")]:
        child.expect("\n.{0,12}> ")
        child.sendline(line)
        child.expect(reply)
    screen = ""
    while child.expect([r"\n.{0,12}> ", pexpect.EOF]) == 0:
        screen += child.before
        child.sendline(answer_to(child.before))
    assert child.wait() == 0
    (record,) = read_records(tmp_path / "mine.jsonl")
    assert f"won the match with {max(onze.Game.from_record(record).scores)} points" in screen


@pytest.mark.parametrize(("players", "seat"), [(2, 1), (3, 0), (4, 2)])
def test_a_person_is_told_their_seats_story_and_no_other_card(play, tmp_path, players, seat):
    flags = ["--num-players", players, "--seat", seat, "--no-aside-face-up", "--target-score", 12]
    lines = ["hint", "table", "moves"]
    screen = play(*AGAINST_COUNTER, *flags, "--save", tmp_path / "game", lines=lines)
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
    words = [*AGAINST_COUNTER, "--seat", 0, "--save", tmp_path / "new" / "games"]
    assert "Saved as game 1 " in play(*words)
    assert "You made no move, so the game was not saved." in play(*words, lines=["quit"])
    assert "Saved as game 2 " in play(*words, lines=[FIRST_MOVE, "quit"])
    whole, broken_off = read_records(tmp_path / "new" / "games")
    assert onze.Game.from_record(whole).actor == onze.OVER
    assert onze.Game.from_record(broken_off).actor == 0
    assert broken_off["cards"][:5] == whole["cards"][:5]


def test_a_game_that_cannot_be_saved_is_printed(monkeypatch, tmp_path, capsys):
    def spoil_the_file(prompt):
        (tmp_path / "games").write_text("no record")
        return answer_to(prompt)

    monkeypatch.setattr("builtins.input", spoil_the_file)
    assert main(["play", *AGAINST_COUNTER, "--save", str(tmp_path / "games")]) == 1
    *_, seed, _, record = capsys.readouterr().out.splitlines()
    assert seed == "The seed was 1."
    assert onze.Game.from_record(json.loads(record)).actor == onze.OVER


def test_the_game_is_saved_even_if_nothing_more_can_be_printed(monkeypatch, tmp_path):
    def close_the_output_after_a_move(prompt):
        if "You played" in sys.stdout.getvalue():
            sys.stdout.close()
        return answer_to(prompt)

    monkeypatch.setattr("sys.stdout", io.StringIO())
    monkeypatch.setattr("builtins.input", close_the_output_after_a_move)
    with pytest.raises(ValueError, match="closed file"):
        play_in_python("counter", seat=0, seed=1, save=tmp_path / "games")
    assert len(read_records(tmp_path / "games")) == 1


def test_flags_are_read_as_people_type_them(play, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    screen = play("--against", "random", "--seed", "1e3", "--save=~/games")
    assert "The seed was 1000." in screen
    assert len(read_records(tmp_path / "games")) == 1


@pytest.mark.parametrize(("seat", "is_wasted"), [(0, False), (1, True)])
def test_a_card_whose_only_target_is_protected_says_so(play, seat, is_wasted):
    game = ["--episode", "round", "--deck", "0,0,4,0,0,0,4,0,0,0,0", "--seed", 6, "--seat", seat]
    screen = " ".join(play("--against", "counter", *game, lines=["quit"]).split())
    assert ("Exchange cards with a player. It would do nothing now" in screen) == is_wasted


def test_a_hint_has_the_chances_of_winning_and_the_advisers_choice(play):
    screen = play(*AGAINST_COUNTER, *SMALL_MATCH, "--seat", 0, lines=["hint", "quit"])
    assert re.search(r"Chance of winning, against perfect play.*:\n +[\d.]+%  \d", screen)
    assert "How often counter would make each move:\n  100.0%" in screen
    assert "For a review" not in screen


def test_a_match_against_perfect_ends_with_the_offer_of_a_review(monkeypatch, capsys):
    monkeypatch.setattr("builtins.input", lambda ask: "Yes" if "review" in ask else answer_to(ask))
    words = ["play", "--against", "perfect", *SMALL_MATCH, "--seat", 1, "--seed", 2]
    assert main([str(word) for word in words]) == 0
    graded = capsys.readouterr().out.split("The seed was 2.")[1]
    assert "Player 1 (a person)" in graded
    assert "Result without luck" in graded
    assert "Player 0 (perfect)" not in graded


class Solving(RandomPolicy):
    def solving_seconds(self, games):
        return 7200

    def announce(self, games):
        return "it takes two hours"


def test_an_opponent_that_solves_says_so_first_and_once_in_each_round(monkeypatch, capsys):
    monkeypatch.setattr("builtins.input", answer_to)
    play_in_python(Solving(), seat=1, seed=1)
    welcome, *rounds = re.split(r"Round \d+: ", capsys.readouterr().out)
    assert "Note about Solving: it takes two hours." in welcome
    assert max(told.count("Player 0 is solving this round") for told in rounds) == 1


FIVE_CARDS = {"episode": "round", "deck": [0, 1, 0, 0, 1, 0, 1, 0, 0, 1, 1]}


def play_after_a_forced_10(opponent, monkeypatch):
    deals = (record_from_seed(Options.parse(FIVE_CARDS), seed, []) for seed in itertools.count())
    seed = next(
        seed
        for seed, deal in enumerate(deals)
        if onze.Game.from_record(deal).legal_actions() == [action(10)]
    )
    monkeypatch.setattr("builtins.input", lambda _: "quit")
    play_in_python(opponent, seat=1, seed=seed, **FIVE_CARDS)


def test_the_notice_of_a_pause_does_not_show_whether_a_move_was_forced(monkeypatch, capsys):
    play_after_a_forced_10(Solving(), monkeypatch)
    assert "(Player 0 is solving this round ...)\n  Player 0 played 10" in capsys.readouterr().out


def test_even_an_opponents_first_move_takes_its_time_if_it_is_forced(monkeypatch):
    choices, pauses, prompts = [], [], []

    def search(observations, masks):
        choices.append(masks.sum())
        return masks / masks.sum(axis=1, keepdims=True)

    search.observation = "features"
    play_after_a_forced_10(search, monkeypatch)
    assert choices[-2] > choices[-1] == 1
    monkeypatch.setattr("time.sleep", pauses.append)
    play_after_a_forced_10(TextPolicy(prompts.append, **FIVE_CARDS), monkeypatch)
    assert (pauses, prompts) == ([2], [])


def test_python_plays_the_commands_game_and_returns_its_record(play, tmp_path):
    play(*AGAINST_COUNTER, "--save", tmp_path / "game")
    assert [play_in_python("counter", seed=1)] == read_records(tmp_path / "game")


def test_an_opponents_warnings_are_shown(monkeypatch, capsys):
    doubtful = RandomPolicy()
    doubtful.figure_warnings = ["it was trained on other rules"]
    monkeypatch.setattr("builtins.input", lambda _: "quit")
    play_in_python(doubtful)
    assert "Warning: RandomPolicy: it was trained on other rules" in capsys.readouterr().out


def test_the_record_says_which_moves_a_language_model_left_to_chance(monkeypatch):
    monkeypatch.setattr("builtins.input", answer_to)
    mute = TextPolicy(lambda prompt: "")
    record = play_in_python(mute, seat=0, seed=1)
    games = [moment.game for moment in moments(record) if moment.game.legal_actions()]
    asked = [n for n, game in enumerate(games, 1) if game.actor == 1 and game.legal_actions()[1:]]
    assert record["invalid_replies"] == asked
    assert mute.invalid_replies == len(asked) > 0


def test_the_manuals_commands_run_as_printed(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("builtins.input", lambda _: "quit")
    saved_run(Path("runs/a"))
    page = (DOCS / "playing.md").read_text(encoding="utf-8")
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines():
        program, *words = shlex.split(line)
        if program == "echo":
            Path(words[-1]).write_text(words[0])
        elif "--web" not in words:
            assert main(words) == 0, line
    printed = capsys.readouterr().out
    shown = re.findall(r"```text\n(Chance of winning.*?)```", page, re.DOTALL)
    assert len(shown) == 1
    for piece in shown:
        assert without_figures(piece) in without_figures(printed)


def without_figures(text):
    """The solver keeps its tolerance from one release to the next, and not its probabilities."""
    return re.sub(r" +-?[\d.]+%", " %", text)


def test_several_opponents_set_the_number_of_players(play):
    screen = play("--against", "greedy", "random", "--seat", 1, lines=["quit"])
    assert "against Player 0 (greedy) and Player 2 (random)" in screen


@pytest.mark.parametrize("variant", ["match", "round", "match-3", "round-4"])
def test_master_plays_by_default_wherever_it_comes(play, variant):
    assert "(master)" in play("--seed", 1, "--variant", variant, "--seat", 0, lines=["quit"])


def test_counter_stands_in_where_no_agent_is_shipped(play):
    screen = play("--seed", 1, "--deck", "2,2,2,2,2,2,2,2,2,2,2", lines=["hint", "quit"])
    assert "(counter)" in screen
    assert "Using counter, because no trained agent" in screen


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--seat", "2"], "seat must be from 0 to 1"),
        (["--seed", "-1"], "seed must be from 0"),
        (["--against", "random", "random", "--num-players", "4"], "one for each other seat"),
        (["--save", "notes.txt"], "added only to a file of records"),
        (["--save", "notes.txt/game"], "notes.txt"),
        (["--save", "."], "not a plain file"),
        (["--against", "perfect", "--num-players", "3"], "2 players|two players|two-player"),
        (["--against", "perfect", "--deck", "3,3,3,3,3,3,3,3,3,3,2"], "too large"),
    ],
)
def test_bad_flags_stop_it_before_the_game(capsys, monkeypatch, tmp_path, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("keep me")
    assert main(["play", *AGAINST_COUNTER, *words]) == 1
    output, error = capsys.readouterr()
    assert (output, (tmp_path / "notes.txt").read_text()) == ("", "keep me")
    assert re.search(message, error)
    assert error.count("\n") == 1
