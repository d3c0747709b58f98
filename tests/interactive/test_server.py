"""The server of `onze play --web`."""

import concurrent.futures
import itertools
import json
import os
import socket
import stat
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np
import pytest

import onze
import onze_agents
from bot_helpers import deck_of
from onze import onze_v0
from reference_game import action
from web_table import actions_in, web_table


def play_on(table):
    """Make the first move on offer to the end of the game, and list the states on the way."""
    states = [table.state()]
    while "farewell" not in states[-1]:
        status, state = table.play_a_move()
        assert status == 200
        states.append(state)
    return states


@pytest.mark.parametrize("players", [2, 3, 4])
def test_exactly_the_legal_moves_are_offered_and_only_the_persons_view_is_sent(players):
    with web_table("random", num_players=players, seat=1, seed=3, aside_face_up=False) as table:
        states = play_on(table)
    record = table.record
    assert onze.Game.from_record(record).actor == onze.OVER
    for made, state in enumerate(states[:-1]):
        game = onze.Game.from_record(record | {"actions": record["actions"][:made]})
        offered = sorted(actions_in(state["choices"])) if "choices" in state else None
        assert offered == (game.legal_actions() if game.actor == 1 else None)
        assert list(state["game"]["views"]) == ["1"]


def test_nothing_that_is_sent_depends_on_a_hidden_card():
    """In two deals the other seat plays its 10, once because a 7 forces it to."""

    def tens(observations, masks):
        weights = masks * (1e-9 + np.eye(63)[action(10)])
        return weights / weights.sum(axis=1, keepdims=True)

    tens.observation = "features"
    options = {"episode": "round", "deck": deck_of(2, 3, 5, 7, 9, 10, 11)}
    env, deals = onze_v0.env(**options), {}
    for seed in itertools.count():
        env.reset(seed=seed)
        if env.last()[0]["action_mask"][action(10)]:
            env.step(action(10))
        cards = env.record()["cards"]
        if len(cards) == 6:
            seeds = deals.setdefault((*sorted(cards[:2]), cards[3], cards[5]), {})
            seeds[7 in (cards[2], cards[4])] = seed
            if len(seeds) == 2:
                break
    told = []
    for seed in seeds.values():
        with web_table(tens, seat=1, seed=seed, **options) as table:
            states = [table.state(), table.send("advance")[1], table.send("hint")[1]]
        told.append([state | {"id": None, "position": None} for state in states])
    assert told[0] == told[1]
    assert told[0][2]["game"]["steps"][-1]["decision"]["moves"][0]["value"]


def test_a_move_that_is_sent_twice_at_once_is_played_once():
    with web_table("random", seat=0, seed=1) as table:
        state = table.state()
        move = {"position": state["position"], "action": actions_in(state["choices"])[0]}
        with concurrent.futures.ThreadPoolExecutor() as pool:
            answers = list(
                pool.map(lambda _: table.ask("POST", "move", json.dumps(move)), range(4))
            )
    assert sorted(status for status, _ in answers) == [200, 409, 409, 409]
    assert table.record["actions"] == [move["action"]]


def test_a_bad_request_gets_a_clear_error_and_changes_nothing():
    with web_table("random", seat=0, seed=1) as table:
        before = table.state()
        legal = actions_in(before["choices"])[0]
        move = json.dumps({"position": before["position"], "action": legal})
        for (status, answer), expected, words in [
            (table.send("move", action=62), 400, "the legal ones are"),
            (table.send("move", action=float(legal)), 400, "illegal"),
            (table.send("move", action=legal, position="old"), 409, "moved on"),
            (table.send("advance"), 400, "No other seat"),
            (table.send("review"), 400, "only when it is over"),
            (table.send("undo"), 404, "The commands are"),
            (table.ask("GET", "../etc/passwd"), 404, "no such page"),
            (table.ask("POST", "move", "[1"), 400, "JSON object"),
            (table.ask("POST", "move", move + " " * 2000), 413, "at most 1024 bytes"),
            (table.send("new", position="old"), 409, "moved on"),
        ]:
            assert (status, words in str(answer)) == (expected, True), answer
        assert table.state() == before


def test_only_the_secret_opens_the_table_under_any_name_and_path():
    with web_table("random", seat=1, seed=1) as table, web_table("random", seed=1) as other:
        before, secret = table.state(), table.secret
        request = json.dumps({"position": before["position"]})
        for start in ("", f"/{other.secret}", f"/{secret[:-1]}", f"/{secret}0", "/%E9"):
            for method, name in (("GET", ""), ("GET", "state"), ("POST", "advance")):
                status, answer = table.ask(method, f"{start}/{name}", request)
                assert (status, secret in answer) == (403, False)
        assert table.ask("POST", "/leave", request)[0] == 403
        assert table.state() == before
        hub = {"Host": "hub.example.org", "Origin": "https://hub.example.org"}
        assert table.ask("GET", f"/{secret}", **hub)[0] == 200
        assert table.ask("POST", f"/node/7/{secret}/advance", request, **hub)[0] == 200


def test_the_secret_reaches_the_browser_through_a_private_file():
    with web_table("random") as table:
        assert table.secret not in table.opened
        folder = Path(url2pathname(urlsplit(table.opened).path)).parent
        assert os.name != "posix" or stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert not folder.exists()


def test_each_game_is_saved_once_and_a_finished_one_is_reviewed(tmp_path, capsys):
    options = {"episode": "round", "deck": deck_of(2, 5, 6, 7, 10, 11)}
    with web_table("counter", seat=0, seed=4, save=tmp_path / "games", **options) as table:
        play_on(table)
        assert len(onze.read_records(tmp_path / "games")) == 1
        reviewed = table.send("review")[1]["game"]
        assert set(reviewed["views"]) == {"all", "0", "1"}
        assert table.send("new")[1]["game"]["is_live"]
        table.play_a_move()
    finished, broken_off = onze.read_records(tmp_path / "games")
    assert reviewed["summaries"][0]["rows"] == onze_agents.review(finished).summary(0)
    assert (broken_off, len(broken_off["actions"])) == (table.record, 1)
    printed = capsys.readouterr().out
    assert table.address in printed
    assert "The seed was 5." in printed


def test_an_opponents_failure_is_told_to_the_terminal_alone(capsys):
    def broken(observations, masks):
        raise RuntimeError("I hold the 7")

    broken.observation = "features"
    with web_table(broken, seat=1, seed=1) as table:
        before = table.state()
        status, answer = table.send("advance")
        assert (status, "7" in answer, table.state()) == (500, False, before)
    assert "I hold the 7" in capsys.readouterr().err


def test_a_port_that_cannot_be_used_is_refused():
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(onze.OnzeError, match="listen"),
    ):
        onze_agents.play("random", web=True, port=taken.getsockname()[1])
    with pytest.raises(onze.OnzeError, match="--web"):
        onze_agents.play("random", port=8000)
