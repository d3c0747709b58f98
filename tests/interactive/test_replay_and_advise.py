"""`onze replay` and `onze advise`."""

import json
import re
import sys

import numpy as np
import pexpect
import pytest
from PIL import Image

from onze import Game, OnzeError, sample_actions
from onze.rendering import Renderer
from onze_agents.cli import main
from onze_agents.interactive.advice import advise
from onze_agents.interactive.replays import replay
from scripted_games import DATA

POSITION, GAMES = DATA / "record_v1.json", DATA / "games.jsonl"
RECORD = json.loads(POSITION.read_text())
SMALL = {
    "options": {"episode": "round", "deck": [0, 1, 0, 0, 1, 1, 1, 0, 0, 1, 1]},
    "cards": [2, 7, 5, 6, 11],
}


@pytest.fixture
def onze(capsys):
    def run(*words):
        assert main([str(word) for word in words]) == 0
        return capsys.readouterr().out

    return run


def saved(tmp_path, record):
    (tmp_path / "game.json").write_text(json.dumps(record))
    return tmp_path / "game.json"


def test_replay_shows_every_move_and_the_result(onze):
    output = onze("replay", GAMES, "--game", 2)
    assert output.startswith("Game 2 of 460")
    assert output.count("--- Before move") == 24
    assert "Player 1 won the match" in " ".join(output.split())


def test_replay_shows_probabilities_only_where_the_view_may_see_the_hand(onze):
    assert onze("replay", POSITION, "--policy", "random").count("random would play") == 4
    output = onze("replay", POSITION, "--policy", "random", "--view", 1)
    assert output.count("random would play") == 1
    assert "50.0%  7 (Italia)   <- played" in output


def test_replay_prints_the_players_names_as_text(onze, tmp_path):
    output = onze("replay", saved(tmp_path, RECORD | {"players": ["a", "\x1b[2Jb", "c"]}))
    assert "Player 1: \\x1b[2Jb" in output


@pytest.mark.slow
def test_replay_waits_for_keys_in_a_terminal():
    script = "from onze_agents.cli import main; raise SystemExit(main())"
    child = pexpect.spawn(sys.executable, ["-c", script, "replay", str(POSITION)], timeout=300)
    pages = ["Before move 1", "Before move 2", "Before move 3", "After move 3", "Before move 3"]
    for page, key in zip(pages, ["", "", "", "b", "q"], strict=True):
        child.expect(f"(?s){page}.*quit > ")
        child.sendline(key)
    assert b"Before" not in child.read()
    assert child.wait() == 0


def test_a_gif_has_a_frame_for_each_step_in_true_colours(onze, tmp_path):
    onze("replay", POSITION, "--gif", tmp_path / "game.gif", "--view", 0, "--seconds", 0.5)
    with Image.open(tmp_path / "game.gif") as gif:
        assert (gif.n_frames, gif.info["duration"]) == (4, 500)
        gif.seek(3)
        last = np.asarray(gif.convert("RGB"), int)
    assert np.abs(last - Renderer("rgb_array").render(RECORD, 0)).mean() < 1


def test_a_png_shows_where_the_record_stops(onze, tmp_path):
    onze("replay", POSITION, "--png", tmp_path / "game.png")
    with Image.open(tmp_path / "game.png") as png:
        assert np.array_equal(png, Renderer("rgb_array").render(RECORD, "all"))


def test_a_gif_with_a_policy_has_a_panel_for_it(onze, tmp_path):
    onze("replay", POSITION, "--gif", tmp_path / "game.gif", "--policy", "greedy")
    with Image.open(tmp_path / "game.gif") as gif:
        assert gif.size == (1232, 576)


def test_python_replays_and_draws_as_the_command_does(onze, tmp_path):
    game = replay(RECORD, view=1, policy="greedy")
    assert (
        onze("replay", POSITION, "--view", "1.0", "--policy", "greedy") == f"Game 1 of 1\n{game}\n"
    )
    game.save(tmp_path / "game.PNG")
    with Image.open(tmp_path / "game.PNG") as png:
        assert np.array_equal(png, game.picture())
    with pytest.raises(OnzeError, match=r"must end in \.html, \.gif or \.png"):
        game.save(tmp_path / "game.jpg")


def test_no_picture_is_drawn_unless_all_can_be_and_the_record_is_kept(tmp_path, capsys):
    record = tmp_path / "record.png"
    record.write_text(POSITION.read_text())
    assert (
        main(["replay", str(record), "--gif", str(tmp_path / "a.gif"), "--png", str(record)]) == 1
    )
    assert "would overwrite" in capsys.readouterr().err
    assert (list(tmp_path.iterdir()), record.read_text()) == ([record], POSITION.read_text())


def test_advise_values_every_legal_move_and_shows_what_the_policy_makes(onze):
    _, values, habits = onze("advise", POSITION, "--policy", "counter").split("\n\n")
    assert "estimated by search" in values
    assert len(re.findall(r"% \([\d.]+% to [\d.]+%\)", values)) == 24
    assert habits.splitlines()[1:] == ["  100.0%  11 on Player 2, naming 10 (France)"]


class Listener:
    """Makes its first legal move, and notes the masks that come with one position."""

    observation = "features"
    figure_warnings = ("it was made for other rules",)

    def __init__(self):
        self.masks = []

    def __call__(self, observations, masks):
        position = Game.from_record(SMALL).observe(0)
        self.masks += [
            mask for row, mask in zip(observations, masks, strict=True) if (row == position).all()
        ]
        return np.eye(63)[masks.argmax(axis=1)]


def test_an_adviser_is_asked_only_under_the_games_own_mask():
    listener = Listener()
    advise(SMALL, policy=listener)
    assert listener.masks
    for mask in listener.masks:
        assert np.flatnonzero(mask).tolist() == Game.from_record(SMALL).legal_actions()


@pytest.mark.parametrize("show", [advise, replay])
def test_a_policys_warnings_come_with_its_probabilities(show):
    assert "Warning: Listener: it was made for other" in str(show(SMALL, policy=Listener()))


def test_a_policy_that_draws_its_own_move_is_refused_and_not_shown_as_certain():
    dice = np.random.default_rng(0)

    def sampler(observations, masks):
        return np.eye(63)[sample_actions(masks, dice)]

    sampler.observation = "features"
    with pytest.raises(OnzeError, match="return probabilities"):
        advise(SMALL, policy=sampler)


def test_advice_does_not_depend_on_cards_that_the_mover_has_not_seen(onze, tmp_path):
    other_hand = RECORD | {"cards": [8, 9, 6, 10, 2, 7, 5, 11]}
    advice = onze("advise", saved(tmp_path, other_hand), "--policy", "counter")
    assert advice == onze("advise", POSITION, "--policy", "counter")


def test_advise_can_go_back_to_any_move_of_a_finished_game(onze):
    output = onze("advise", GAMES, "--move", 2, "--policy", "random", "--method", "Search")
    assert "as seen by Player 1" in output


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["advise", GAMES], "the game is over; choose a move from 1 to 6"),
        (["advise", GAMES, "--move", 7], "move must be from 1 to 6"),
        (["advise", {"cards": [1, 2, 3, 4]}], "stops before a card is taken"),
        (["advise", SMALL | {"forfeit": 0}], "ended in a forfeit; choose a move from 1 to 1"),
        (["advise", POSITION, "--method", "solver"], "players"),
        (["review", SMALL], "has no move"),
        (["review", SMALL | {"forfeit": 0}], "forfeited before its first move"),
        (["review", POSITION, "--seat", 3], "--seat must be from 0 to 2"),
        (["review", RECORD | {"invalid_replies": [4]}], "must be from 1 to 3"),
        (["replay", RECORD | {"actions": [5, 28]}], "line 1: move 2: action 28 is illegal"),
        (["replay", DATA / "absent.jsonl"], "does not exist"),
        (["replay", GAMES, "--game", 0], "numbered 1 to 460"),
        (["replay", GAMES, "--view", 2], "seat must be from 0 to 1"),
        (["replay", GAMES, "--gif", "game.json"], "must end in .gif"),
        (["replay", GAMES, "--seconds", "nan"], "--seconds must be"),
        (["replay", GAMES, "--policy", "countr"], "did you mean 'counter'"),
    ],
)
def test_bad_input_gets_one_line(capsys, tmp_path, words, message):
    assert main([str(saved(tmp_path, w) if isinstance(w, dict) else w) for w in words]) == 1
    output, error = capsys.readouterr()
    assert (output, error.count("\n")) == ("", 1)
    assert message in error
