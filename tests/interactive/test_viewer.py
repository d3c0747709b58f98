"""What the viewer's page holds, and what `review` sums over a file."""

import json
import re

import numpy as np
import pytest

import onze
import onze_agents
from bot_helpers import answer, deck_of
from onze_agents.cli import main
from reference_game import action

ROUND = {"episode": "round", "deck": deck_of(2, 5, 6, 7, 10, 11)}
THROWN_AWAY = {
    "options": ROUND,
    "cards": [2, 7, 5, 6, 11, 10],
    "actions": [action(11, on=1, value=2), action(10)],
    "players": ["rash", "calm"],
}


def data_of(page, name="game-0"):
    return json.loads(re.search(rf'id="{name}">(.*?)</script>', page)[1])


def decisions(record, **arguments):
    game = data_of(onze_agents.replay(record, progress=False, **arguments).html())
    return [step["decision"] for step in game["steps"] if "decision" in step]


def test_a_decision_has_the_reviews_values_beside_the_policys_probabilities():
    first, _ = decisions(THROWN_AWAY, policy="counter")
    best = first["moves"][0]
    assert (best["words"], best["value"], best["probability"]) == ("5 on Player 1", "100.0%", 1)
    [played] = [move for move in first["moves"] if "played" in move["tags"]]
    assert (played["words"], played["value"]) == ("11 on Player 1, naming 2", "0.0%")
    assert (first["mark"], first["measure"]) == ("blunder", "Chance of winning")
    assert first["odds"]["seats"] == [{"name": "Player 1", "shares": {"6": 0.5, "10": 0.5}}]


def test_estimates_are_labelled_and_have_intervals():
    first, _ = decisions(THROWN_AWAY, method="search")
    assert first["measure"] == "Chance of winning, estimated"
    assert all(re.fullmatch(r"[\d.]+% to [\d.]+%", move["interval"]) for move in first["moves"])


def positions_like(record):
    """Every way to reach the record's position with the same public events, with its chance."""

    real = onze.Game.from_record(record)
    waiting = [(onze.Game.from_record({**record, "cards": record["cards"][:2], "actions": []}), 1)]
    while waiting:
        game, chance = waiting.pop()
        made = len(game.record()["actions"])
        if game.actor == onze.CHANCE:
            steps = game.chance_outcomes()
        elif made < len(record["actions"]):
            steps = [(move, 1) for move in game.legal_actions() if move == record["actions"][made]]
        else:
            piles = onze.observation_layout()["piles"]
            if (
                game.actor == real.actor
                and (game.observe(0)[piles] == real.observe(0)[piles]).all()
            ):
                yield game, chance
            continue
        for step, odds in steps:
            child = game.clone()
            child.apply(step)
            waiting.append((child, chance * odds))


@pytest.mark.parametrize("kind", ["features", "history", "match_history"])
def test_the_grid_is_the_policys_mean_over_all_games_that_look_the_same_to_an_onlooker(kind):
    def erratic(observations, masks):
        seeds = observations @ np.arange(observations.shape[1], dtype=np.float64)
        weights = masks * (1.1 + np.sin(seeds[:, None] * np.arange(63)))
        return weights / weights.sum(axis=1, keepdims=True)

    erratic.observation = kind
    options = {"episode": "round", "deck": deck_of(1, 2, 3, 4, 7, 8, 9, 10)}
    moves = [action(2, on=1), action(7)]
    record = {"options": options, "cards": [1, 4, 2, 7, 9, 3, 8], "actions": moves}
    sums = {}
    for game, chance in positions_like(record):
        hand = tuple(game.observe(0)[:11].nonzero()[0] + 1)
        sums[hand] = sums.get(hand, 0) + chance * answer(erratic, game)
    cells = decisions(record, policy=erratic, grades=False)[-1]["hands"]["cells"]
    assert {tuple(cell["cards"]) for cell in cells} == set(sums)
    assert [cell["cards"] for cell in cells if cell["is_held"]] == [[8, 9]]
    for cell in cells:
        mean = sums[tuple(cell["cards"])] / sums[tuple(cell["cards"])].sum()
        assert dict(cell["moves"]) == pytest.approx(
            {n: mean[n] for n in mean.nonzero()[0]}, abs=1e-3
        )


@pytest.mark.parametrize(
    ("options", "cards", "other_cards", "moves"),
    [
        # The other seat's 10 is forced by a 7 in one game only.
        ({}, [1, 2, 3, 7, 4, 10, 5], [1, 2, 3, 11, 4, 10, 5], [action(4), action(10)]),
        (
            {"num_players": 3, "aside_face_up": False},
            [1, 3, 2, 5, 4, 9, 7, 10],
            [8, 3, 11, 7, 4, 2, 6, 10],
            [action(4), action(2, on=1), action(7)],
        ),
    ],
)
def test_a_seats_page_is_the_same_whatever_that_seat_has_not_seen(
    options, cards, other_cards, moves
):
    def page(cards, view):
        record = {"options": options, "cards": cards, "actions": moves}
        return onze_agents.replay(record, view, "ppo?transfer=true", method="search").html()

    assert page(cards, 0) == page(other_cards, 0)
    assert page(cards, "all") != page(other_cards, "all")


def test_a_seats_page_does_not_sum_the_other_seats_losses():
    game = data_of(onze_agents.replay(THROWN_AWAY, view=1).html())
    [summary] = game["summaries"]
    assert "Result without luck" not in summary["rows"]
    assert [line["seat"] for line in game["graph"]["lines"]] == [1]
    assert [row["loss"] for row in game["by_player"]] == [0]


def test_a_seats_list_says_who_sat_there():
    games = [THROWN_AWAY, THROWN_AWAY | {"players": ["calm", "rash"]}]
    index = data_of(onze_agents.replay(games, view=0).html(), "index")
    assert index["players"] == ["rash, as Player 0", "calm, as Player 0"]


def test_games_under_two_kinds_of_reward_are_listed_in_returns():
    games = [THROWN_AWAY, THROWN_AWAY | {"options": ROUND | {"reward": "points"}}]
    page = onze_agents.replay(games).html()
    for_winning, for_points = (game["by_player"][0] for game in data_of(page, "index")["games"])
    assert for_winning["loss_text"] == "2.000"
    assert for_points["loss_text"] == f"{onze_agents.review(games[1]).seats[0].total_loss:.3f}"
    assert data_of(page)["graph"]["title"] == "Expected return"


def test_a_leaks_note_is_kept_from_the_other_seats_page():
    leak = {"options": ROUND, "cards": [2, 7, 5, 6, 11], "policy": "rash", "note": "It holds 11."}
    own, other = (onze_agents.replay(leak, view=seat).html() for seat in (0, 1))
    for words in ("It holds 11.", "holding 5 and 11"):
        assert (words in own, words in other) == (True, False)


def test_the_list_says_that_a_game_was_forfeited():
    page = onze_agents.replay(THROWN_AWAY | {"actions": [], "forfeit": 62}, grades=False).html()
    results = [row["result_text"] for row in data_of(page)["by_player"]]
    assert results == ["lost by forfeit", "won by forfeit"]


def test_a_costly_policy_is_asked_only_about_the_games_own_decisions():
    prompts = []
    model = onze_agents.TextPolicy(lambda text: prompts.append(text) or "10", **ROUND)
    assert [each["hands"] for each in decisions(THROWN_AWAY, policy=model)] == [None, None]
    assert len(prompts) == 3  # the first reply is illegal, so it is asked for again
    in_a_notebook = onze_agents.replay(THROWN_AWAY, policy=model)
    assert "would play" in in_a_notebook._repr_html_()  # as text, below the viewer
    assert len(prompts) == 6


def test_the_command_writes_all_games_or_the_one_asked_for(tmp_path, capsys):
    onze.write_records(tmp_path / "games", [THROWN_AWAY] * 3)
    words = ["replay", str(tmp_path / "games"), "--html", str(tmp_path / "out.html")]
    for flags, numbers in ([], [1, 2, 3]), (["--game", "2", "--no-grades"], [2]):
        assert main([*words, *flags]) == 0
        index = data_of((tmp_path / "out.html").read_text(encoding="utf-8"), "index")
        assert [game["number"] for game in index["games"]] == numbers
        assert index["has_losses"] == (not flags)
    assert capsys.readouterr().out.splitlines()[1].startswith("Drew game 2 of 3 in")


def test_a_page_of_a_long_four_player_match_is_under_500_kb():
    findings = onze_agents.compare(
        ["ppo"], against="random", games=40, keep_games=True, num_players=4
    )
    longest = max(findings.records, key=lambda record: len(record["actions"]))
    assert len(onze_agents.replay(longest, policy="random").html().encode()) < 500_000


def test_a_files_losses_are_summed_by_player_and_card(tmp_path, capsys):
    swapped = THROWN_AWAY | {"players": ["calm", "rash"]}
    records = [THROWN_AWAY, THROWN_AWAY, swapped, {"options": ROUND, "cards": []}]
    reviews = onze_agents.review(records)
    assert reviews.games[0] == onze_agents.review(THROWN_AWAY)
    assert reviews.by_card()["rash"] == {11: (2, 2, pytest.approx(2)), 10: (1, 0, 0)}
    assert reviews.by_card(seat=1)["calm"] == {10: (2, 0, 0)}
    onze.write_records(tmp_path / "games", records)
    assert main(["review", str(tmp_path / "games")]) == 0
    assert capsys.readouterr().out == f"{reviews}\n"
    assert re.search(r"rash\n.*\n  11 +2 +2 +200.0% +100.0%", str(reviews))


def test_a_review_reads_its_file_once_and_shows_progress_in_every_pass(
    tmp_path, capsys, monkeypatch
):
    onze.write_records(tmp_path / "games", [THROWN_AWAY] * 3)
    monkeypatch.setattr("onze.core.progress._QUIET_SECONDS", 0)
    monkeypatch.setattr("onze.core.progress._SECONDS_BETWEEN_LINES", 0)
    assert main(["review", str(tmp_path / "games")]) == 0
    beginnings = re.findall(r"^([a-z ]+): +0(?:%| games)", capsys.readouterr().err, re.MULTILINE)
    assert beginnings == ["records", "replaying", "grading", "summing up"]


def test_a_long_job_says_its_cost_before_it_starts(capsys, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    records = onze_agents.compare(["counter"], against="random", games=100, keep_games=True).records
    monkeypatch.setattr("onze_agents.solver.perfect.PerfectPolicy.action_values", stop)
    with pytest.raises(KeyboardInterrupt):
        onze_agents.replay(records).html()
    assert re.search(
        r"Grading [\d,]+ moves can take .*minutes.*--no-grades", capsys.readouterr().err
    )


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([], "at least one record"),
        ([THROWN_AWAY, {"cards": [12]}], "record 2"),
        ([THROWN_AWAY, THROWN_AWAY | {"options": ROUND | {"reward": "points"}}], "do not add up"),
    ],
)
def test_bad_lists_are_refused(records, message):
    with pytest.raises(onze.OnzeError, match=message):
        onze_agents.review(records)


def test_sums_say_what_each_kind_of_game_was_graded_against():
    three = {"options": ROUND | {"num_players": 3}, "cards": [2, 5, 6, 7, 11], "actions": [11]}
    alone, mixed = (
        " ".join(str(onze_agents.review(games)).split())
        for games in ([three], [THROWN_AWAY, three])
    )
    assert "another equilibrium" in alone
    assert "perfect play" not in alone
    assert re.search("perfect play.*in other games, .*equilibrium", mixed)
