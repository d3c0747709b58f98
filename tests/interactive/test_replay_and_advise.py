"""`onze replay` and `onze advise`."""

import json
import sys

import numpy as np
import pexpect
import pytest
from PIL import Image

from onze import Game
from onze.rendering import Renderer
from onze_agents.cli import main
from onze_agents.interactive.advice import ranked_moves
from scripted_games import DATA

POSITION, GAMES = DATA / "record_v1.json", DATA / "games.jsonl"
RECORD = json.loads(POSITION.read_text())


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


def test_advise_ranks_every_legal_move_with_the_sure_hit_first(onze):
    ranking = onze("advise", POSITION, "--policy", "counter").split("each move:\n")[1].splitlines()
    assert len(ranking) == 24
    assert ranking[0].endswith("11 on Player 2, naming 10 (France)")
    assert {line.split()[0] for line in ranking[1:]} == {"else"}


class Highest:
    observation = "features"

    def __call__(self, observations, masks):
        return np.eye(63)[62 - masks[:, ::-1].argmax(axis=1)]


def test_the_moves_that_a_deterministic_policy_never_makes_are_ranked_too():
    game = Game.from_record(RECORD)
    first, *others = moves = list(ranked_moves(Highest(), game))
    assert [move.action for move in moves] == game.legal_actions()[::-1]
    assert (first.probability, first.is_next_choice) == (1, False)
    assert all(move.is_next_choice and move.probability == 0 for move in others)


def test_a_policy_that_ignores_the_mask_leaves_the_rest_unranked():
    game = Game.from_record(RECORD)
    *rest, favourite = game.legal_actions()

    def stubborn(observations, masks):
        return np.eye(63)[[favourite]]

    stubborn.observation = "features"
    moves = list(ranked_moves(stubborn, game))
    assert [move.action for move in moves] == [favourite, *rest]
    assert not any(move.is_next_choice for move in moves)


@pytest.mark.parametrize("policy", ["counter", "greedy"])
def test_advice_does_not_depend_on_cards_that_the_mover_has_not_seen(onze, tmp_path, policy):
    other_hand = RECORD | {"cards": [8, 9, 6, 10, 2, 7, 5, 11]}
    advice = onze("advise", saved(tmp_path, other_hand), "--policy", policy)
    assert advice == onze("advise", POSITION, "--policy", policy)


def test_advise_can_go_back_to_any_move_of_a_finished_game(onze):
    assert "as seen by Player 1" in onze("advise", GAMES, "--move", 2, "--policy", "random")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["advise", GAMES], "the game is over; choose one of its 6 moves"),
        (["advise", GAMES, "--move", 7], "--move must be from 1 to 6"),
        (["advise", {"cards": [1, 2, 3, 4]}], "stops before a card is taken"),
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
