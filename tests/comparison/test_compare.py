import csv
import dataclasses
import html
import json
import pickle
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import onze
from evaluation_helpers import (
    Blend,
    Doubtful,
    DrawsItself,
    Fragile,
    Mumbler,
    onze_evaluate,
    saved_run,
)
from onze.records.record_files import read_records
from onze.records.replaying import positions
from onze_agents import Run, TextPolicy, compare, evaluate
from onze_agents.comparison import matchups

pytestmark = pytest.mark.filterwarnings("ignore::onze.OnzeWarning")

SMALL_ROUND = {"episode": "round", "deck": [1, 1, 1, 0, 1, 0, 0, 0, 0, 0, 1]}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_python_and_the_command_print_and_save_the_same(capsys):
    findings = compare(["greedy", "random"], "counter", games=50, styles=False, save="a.json")
    words = ["greedy", "random", "--against", "counter", "--games", 50, "--json", "b.json"]
    assert onze_evaluate(*words) == 0
    assert capsys.readouterr().out == f"{findings}\n"
    ours, theirs = (json.loads(Path(name).read_text()) for name in ("a.json", "b.json"))
    assert ours == findings.as_dict() == theirs | {"command": findings.command}
    assert findings.results[0].interval == evaluate("greedy", "counter", games=50).interval


def test_policies_are_named_by_key_by_what_was_typed_or_by_class():
    saved_run(Path("a"))
    listed = compare([Blend(), Blend(), Path("a"), "a"], "random", games=2)
    assert listed.policies == ("Blend", "Blend (2)", "a", "a (2)")
    assert compare(Path().glob("*"), "random", tournament="no", games="2").policies == ("a",)
    assert compare(Blend(), {"foe": "greedy"}, games=2).results[0].opponents == ("foe",)


def test_a_name_that_an_opponent_shares_does_not_replace_that_opponent():
    [result] = compare({"random": "counter"}, "random", games=100).results
    assert result.opponents == ("random (2)",)
    assert result.win_rate == evaluate("counter", "random", games=100).win_rate


def test_a_policy_is_the_same_as_an_opponent_by_identity_and_not_by_its_own_equality():
    @dataclasses.dataclass
    class Bot:
        weights: np.ndarray
        observation = "features"

        def __call__(self, observations, masks):
            return masks * self.weights / (masks * self.weights).sum(axis=1, keepdims=True)

    bot, other = Bot(np.ones(63)), Bot(np.arange(1.0, 64))
    results = compare(bot, [bot, other], games=2).results
    assert [row.opponents for row in results] == [("Bot",), ("Bot (2)",)]
    saved_run(Path("a"))
    assert compare(Run("a"), Run("a"), games=2).results[0].opponents == ("a",)


def test_kept_games_take_little_more_room_than_their_moves():
    findings = compare("greedy", "random", games=100, keep_games=True, target_score=100)
    stored = pickle.dumps(findings.records)
    assert len(stored) < sum(len(record["actions"]) + 50 for record in findings.records)
    assert list(pickle.loads(stored)[-2:]) == [findings.records[98], findings.records[99]]


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("is_probed", [False, True])
@pytest.mark.parametrize(
    ("how", "told"),
    [("raises", r"raised KeyError\('seven'\) at .*py, line"), ("cheats", "returned .* masked")],
)
def test_a_bot_that_fails_is_named_as_the_user_did_with_its_position(
    how, told, is_probed, deterministic
):
    bot = type("Fragile", (Fragile,), {"rows_are_independent": not is_probed})(how)
    policies = {"a": "random", "Ann's bot": bot, "b": "greedy"}
    with pytest.raises(onze.OnzeError, match=f"^policy Ann's bot .*{told}") as caught:
        compare(policies, tournament=True, games=100, deterministic=deterministic)
    message, record = str(caught.value), caught.value.record
    assert "Fragile" not in message
    assert json.loads(message.partition("The position, for `onze replay`: ")[2]) == record
    game = onze.Game.from_record(record)
    assert bot.fails_on(game.observe(game.actor)[None])


def test_a_costly_bot_that_raises_is_not_asked_again_to_find_the_position():
    with pytest.raises(onze.OnzeError, match=r"The first of the \d+ positions asked") as caught:
        compare(Fragile("raises", costly=True), "random", games=100)
    assert isinstance(caught.value.__cause__, KeyError)


def test_the_ending_says_what_to_save():
    findings = compare("greedy", "random", games=4, keep_games=True)
    for name in ("a.JSON", "a.csv", "a.jsonl"):
        findings.save(name)
    findings.save("a.txt", "csv")
    assert json.loads(Path("a.JSON").read_text())["version"] == 1
    assert Path("a.txt").read_text() == Path("a.csv").read_text()
    assert read_records("a.jsonl") == list(findings.records)
    with Path("a.csv").open(newline="") as file:
        values = [float(row["value"]) for row in csv.DictReader(file)]
    assert values == [row["value"] for row in findings.rows()]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.txt"], "must end in .json"),
        (["out/"], "names a folder"),
        (["games.jsonl"], "keep_games=True"),
        (["leaks.jsonl", "leaks"], "no leaks"),
        (["a.json", "jsno"], "did you mean 'json'"),
        (["a/run.json"], "which is an input"),
    ],
)
def test_what_cannot_be_saved_is_refused(tmp_path, arguments, message):
    saved_run(Path("a"))
    findings = compare("a", "random", games=2)
    with pytest.raises(onze.OnzeError, match=message):
        findings.save(*arguments)
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"policies": []}, "at least one policy"),
        ({"policies": onze.Pool({"counter": "random"})}, r"Mixture\(pool\)"),
        ({"against": onze.Pool({"counter": "random"})}, r"Mixture\(pool\)"),
        ({"against": []}, "`against` is empty"),
        ({"samples": 10}, "`samples` needs `exploitability`"),
        ({"table": True, "tournament": True}, "not both"),
        ({"save": ["a.json", "./a.json"]}, r"also the file of `save\[0\]`"),
        ({"save": "a.pdf"}, "must end in"),
        ({"tournamnet": True}, "unknown option 'tournamnet'"),
        ({"workers": 0}, "workers must be from 1"),
        ({"policies": Mumbler(), "exploitability": True, "against": "random"}, "cost"),
        ({"policies": {"mine": DrawsItself()}, "exploitability": True}, "for mine, .*draws its"),
    ],
)
def test_a_bad_call_is_refused_before_any_game(monkeypatch, arguments, message):
    monkeypatch.setattr(matchups, "play_matchups", lambda *_: pytest.fail("games were played"))
    with pytest.raises(onze.OnzeError, match=message):
        compare(**{"policies": "random"} | arguments)


def test_a_notebook_gets_tables_in_which_names_stay_text():
    findings = compare({"<b>mine</b>": "counter"}, "random", games=50)
    shown = findings._repr_html_()
    assert "<table>" in shown
    assert f"{100 * findings.results[0].win_rate:.1f}<small> [" in shown
    assert "<b>mine" not in shown
    assert "&lt;b&gt;mine" in shown


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        (Doubtful, {"against": "random"}),
        (DrawsItself, {"table": True}),
        (Mumbler, {"tournament": True}),
    ],
)
def test_a_warning_travels_with_every_figure_of_its_policy(kind, mode):
    findings = compare({"odd": kind(), "plain": "greedy"}, games=20, save="a.csv", **mode)
    [warning] = findings.warnings
    assert warning.startswith("odd: ")
    assert f"Warning: {warning}" in str(findings)
    assert html.escape(warning) in findings._repr_html_()
    assert "warning below" in findings.verdict
    content = findings.as_dict()
    for key in ("results", "differences", "standings", "head_to_head", "styles"):
        for row in content.get(key, []):
            is_about_it = "odd" in (row["policy"], row.get("other"), *row.get("opponents", []))
            assert row.get("warnings") == ([warning] if is_about_it else None)
    with Path("a.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            is_about_it = "odd" in (row["policy"], row["other"], row["against"])
            assert row["warnings"] == (warning if is_about_it else "")


def test_a_warning_travels_with_the_exploitability():
    with pytest.warns(onze.OnzeWarning, match="is missing"):
        findings = compare(Doubtful(**SMALL_ROUND), exploitability=True, **SMALL_ROUND)
    [text] = Doubtful.figure_warnings
    assert findings.as_dict()["exploitability"][0]["warnings"] == [text]
    assert findings.warnings == (findings.rows()[0]["warnings"],) == (f"Doubtful: {text}",)


def test_a_language_model_is_asked_only_for_its_moves():
    prompts = []
    model = TextPolicy(lambda prompt: prompts.append(prompt) or "")
    [result] = compare(model, "greedy", games=2, deterministic=True).results
    assert len(prompts) == 2 * result.invalid_replies == 2 * model.invalid_replies > 0


def test_invalid_replies_are_counted_and_marked_in_the_records():
    findings = compare({"model": Mumbler()}, "greedy", games=4, keep_games=True)
    count = findings.results[0].invalid_replies
    assert findings.as_dict()["results"][0]["invalid_replies"] == count > 0
    assert [row["value"] for row in findings.rows() if row["measure"] == "invalid_replies"] == [
        count
    ]
    assert "invalid replies\n" in str(findings)
    marked = 0
    for record in findings.records:
        seat = record["players"].index("model")
        decisions = [
            (game.actor, len(game.legal_actions())) for game in positions(record) if game.actor >= 0
        ]
        expected = [number for number, seen in enumerate(decisions, 1) if seen == (seat, 2)]
        assert record.get("invalid_replies", []) == expected
        marked += len(expected)
    assert marked == count


@pytest.mark.slow
def test_a_checkpoint_callbacks_zips_enter_in_order_of_steps():
    sb3_contrib = pytest.importorskip("sb3_contrib")
    from stable_baselines3.common.callbacks import CheckpointCallback

    env = gymnasium.make("onze:Onze-v0")
    model = sb3_contrib.MaskablePPO("MlpPolicy", env, n_steps=4, batch_size=4, n_epochs=1)
    model.learn(12, CheckpointCallback(4, "logs"))
    findings = compare("logs", tournament=True, games=4, num_players=2)
    assert findings.policies == ("step 4", "step 8", "step 12")
    with pytest.raises(onze.OnzeError, match="which is an input"):
        findings.save("logs/rl_model_8_steps.zip", "json")
