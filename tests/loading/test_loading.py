import json
import pickle
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import onze_agents
from evaluation_helpers import Blend, network, saved_network, saved_run, some_decisions
from onze import OnzeError
from onze.core.policy import warnings_of
from onze_agents import evaluate, load
from onze_agents.loading.load import path_of, resolve
from onze_agents.loading.stored import checkpoints_in, stored_file

BOT = """
class First:
    observation = "history"

    def __init__(self, **options):
        self.given = options

    def __call__(self, observations, masks):
        return masks & (masks.cumsum(axis=1) == 1)

ready = First()
no_options = lambda: ready
no_policy = lambda **options: 3

for_rounds = First()
for_rounds.options = {"episode": "round"}

def for_three(**options):
    bot = First(**options)
    bot.options = {"num_players": 3}
    return bot

def typed(depth: int = 1, bold: bool = False, **options):
    return First(depth=depth, bold=bold)

def scaled(scale: float = 1.0, **options):
    return First(scale=scale)
"""


@pytest.fixture
def bot(tmp_path, monkeypatch):
    """The name of a module that lies in the working directory."""
    (tmp_path / "my_own_bot.py").write_text(BOT)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    yield "my_own_bot"
    sys.modules.pop("my_own_bot", None)


def test_every_public_name_stays_what_it_is_after_its_module_is_imported():
    for name in onze_agents.__all__ * 2:
        assert callable(getattr(onze_agents, name))
    assert not hasattr(onze_agents, "nothing")


@pytest.mark.parametrize(("given", "expected"), [("It is new", ("It is new",)), (None, ())])
def test_a_policys_warnings_may_be_one_sentence_or_none(given, expected):
    policy = Blend()
    policy.figure_warnings = given
    assert warnings_of(policy) == expected


def test_a_policy_passes_through():
    policy = Blend()
    assert load(policy) is policy


def test_parameters_are_read_as_json_or_as_text(bot, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ana")
    given = load(f"{bot}:First?n=3&x=0.5&on=True&Word=Hello&file=runs/a&home=~/a").given
    expected = {"n": 3, "x": 0.5, "on": True, "Word": "Hello", "file": "runs/a"}
    assert given.items() >= (expected | {"home": "/home/ana/a"}).items()


@pytest.mark.parametrize("query", ["depth=1e3&bold=yes", "Depth = 1_000 & BOLD=True"])
def test_declared_parameters_are_read_as_people_type_them(bot, query):
    assert repr(load(f"{bot}:typed?{query}").given) == "{'depth': 1000, 'bold': True}"


def test_a_declared_float_never_arrives_as_text(bot):
    for text, scale in {".5": 0.5, "-.5": -0.5, "1_000": 1000, "inf": np.inf}.items():
        assert load(f"{bot}:scaled?scale={text}").given == {"scale": scale}
    with pytest.raises(OnzeError, match="the comma may mark thousands or decimals"):
        load(f"{bot}:scaled?scale=0,5")


def test_names_take_any_letter_case_and_paths_a_tilde(tmp_path, monkeypatch):
    assert type(load(" Counter ")) is type(load("counter"))
    assert type(load("ISMCTS?Simulations=1e1&Deterministic=YES").policy) is type(load("ismcts"))
    monkeypatch.setenv("HOME", str(tmp_path))
    path = saved_network(tmp_path / "a", episode="round")
    for spec in ("~/a", Path("~/a"), "~/a?deterministic=1"):
        assert load(spec).options["episode"] == "round"
        assert path_of(spec) == stored_file(spec) == path


def test_the_options_of_a_bot_in_a_module_fill_in(bot):
    assert resolve(["counter", f"{bot}:for_rounds"], {})[1].episode == "round"
    (searcher, made), game = resolve(["ismcts", f"{bot}:for_three"], {})
    assert (game.num_players, game.target_score) == (3, 11)
    assert searcher.options == made.given == game.as_dict()
    with pytest.raises(OnzeError, match="made for num_players=3, but this game has num_players=2"):
        load(f"{bot}:for_three", num_players=2)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pkl", pickle.dumps({"weight": [1.0]}), r"onze_agents\.save"),
        ("a.zip", b"<html>Not found</html>", "not a safetensors file, an ONNX file or a zip"),
    ],
    ids=["pickle", "page"],
)
def test_a_file_that_holds_no_policy_is_named_for_what_it_is(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(OnzeError, match=message):
        load(tmp_path / name)


def test_a_checkpoint_is_known_whatever_its_name(tmp_path):
    assert load(saved_network(tmp_path / "a.zip", num_players=3)).options["num_players"] == 3


def test_the_checkpoints_of_either_kind_of_folder_come_in_order_of_steps(tmp_path):
    run = saved_run(tmp_path / "run", steps=(900, 10_000))
    assert checkpoints_in(run.folder) == run.checkpoints()
    assert stored_file(run.folder) == run.checkpoint_file(10_000)
    assert checkpoints_in(tmp_path) == checkpoints_in(run.description_file) == {}
    assert stored_file("counter") is stored_file(Blend()) is None

    for name in ("m_1000_steps.zip", "m_900_steps.zip", "._m_5_steps.zip", "best_model.zip"):
        (tmp_path / name).touch()
    assert list(checkpoints_in(tmp_path)) == [900, 1000]
    assert stored_file(tmp_path).name == "m_1000_steps.zip"
    (tmp_path / "other_5_steps.zip").touch()
    with pytest.raises(OnzeError, match=r"several models \(m, other\)"):
        load(tmp_path)
    with pytest.raises(OnzeError, match="give the policy's own file"):
        load(run.checkpoint_folder)


def test_parameters_reach_a_named_policy():
    rows = some_decisions("history")
    few, again, more = (load(f"ismcts?simulations={n}")(*rows) for n in (2, 2, 500))
    assert np.array_equal(few, again)
    assert not np.array_equal(few, more)


def test_a_factory_in_the_working_directory_gets_every_option_and_its_parameters(bot):
    given = load(f"{bot}:First?mood=bold", num_players=3).given
    assert (given["num_players"], given["target_score"], given["mood"]) == (3, 11, "bold")
    assert load(f"{bot}.py:ready") is sys.modules[bot].ready


@pytest.mark.slow
def test_the_installed_script_finds_a_module_in_the_working_directory_and_so_do_workers(bot):
    script = Path(sysconfig.get_path("scripts")) / "onze"
    words = [f"{bot}:First", "--against", "random", "--games", "200", "--workers", "2"]
    subprocess.run([script, "evaluate", *words, "--json", "out.json"], check=True)
    [result] = json.loads(Path("out.json").read_text())["results"]
    assert result["win_rate"] == evaluate(f"{bot}:First", "random", games=200).win_rate


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("Countr", "did you mean 'counter'"),
        ("runs/none", "no policy is named 'runs/none', and that path does not exist"),
        ("", "no policy is named ''"),
        ("x" * 5000, "no policy is named"),
        ("no_such_module:make", "cannot import no_such_module"),
        ("my_own_bot:Second", "has no 'Second'"),
        ("my_own_bot:no_options", r"must be a factory, f\(\*\*options\)"),
        ("my_own_bot:no_policy", "returned is not a Policy"),
        ("random?speed=3", "no parameter 'speed'; use deterministic$"),
        ("ismcts?simulation=3", "no parameter 'simulation'; did you mean 'simulations'"),
        ("ismcts?simulations=1.000", "the dot may mark thousands"),
        ("ismcts?simulations=3?seed=1", "one question mark"),
        ("my_own_bot:ready?speed=3", "no parameter 'speed'"),
        ("my_own_bot:first", "did you mean 'First'"),
        ("bots/mybot.py:Bot", "module:name"),
        ("a\0b", "no policy is named"),
        (Path("counter"), "that path does not exist"),
        (["counter"], "is not a Policy"),
        ("builtins:dict", "must be a factory"),
        ("random?num_players=3", "an option of the game"),
        ("random?deterministic=maybe", "true or false"),
        ("ismcts?simulations", "name=value"),
        ("ismcts?simulations=1&simulations=2", "each parameter once"),
        ("ismcts?simulations=many", "simulations must be a"),
        (".", "not a run folder"),
        ("my_own_bot.py", "as in my_own_bot:NAME"),
        (Blend, "is not a Policy"),
        (None, "is not a Policy"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_spec_is_named(bot, spec, message):
    with pytest.raises(OnzeError, match=message):
        load(spec)


def test_a_run_folder_plays_its_last_checkpoint(tmp_path):
    run = saved_run(tmp_path / "what?", steps=(900, 10_000))
    rows = some_decisions()
    for spec in (run.folder, str(run.folder), run.checkpoint_file(10_000)):
        assert np.array_equal(load(spec)(*rows), network(10_000)(*rows))


def test_a_run_without_checkpoints_or_from_a_newer_onze_is_refused(tmp_path):
    run = saved_run(tmp_path, steps=())
    with pytest.raises(OnzeError, match="no checkpoint yet"):
        load(tmp_path)
    run.description_file.write_text('{"version": 99}')
    with pytest.raises(OnzeError, match="upgrade Onze"):
        load(tmp_path)


def test_a_solved_table_loads_with_its_own_game(tmp_path):
    solved = onze_agents.solve(episode="round", deck=[1, 1, 1, 0, 1, 0, 0, 0, 0, 0, 1])
    solved.save(tmp_path / "table")
    assert evaluate(tmp_path / "table", "random", 200) == evaluate(solved, "random", 200)


def test_a_checkpoint_brings_its_options_even_as_the_opponent(tmp_path):
    path = saved_network(tmp_path / "a", num_players=3, episode="round")
    _, options = resolve(["counter", path], {"episode": "round", "target_score": None})
    assert (options.num_players, options.episode, options.target_score) == (3, "round", 11)
    assert len(evaluate(load(path, deterministic=True), "random", games=9).by_seat) == 3


def test_a_mismatch_is_named(tmp_path):
    two, three = (saved_network(tmp_path / f"p{n}", num_players=n) for n in (2, 3))
    with pytest.raises(
        OnzeError, match=r"p2 was made for num_players=2, but .*=4; .*p2\?transfer=true'$"
    ):
        load(two, num_players=4)
    with pytest.raises(OnzeError, match=r"p2\?deterministic=1&transfer=true'$"):
        load(f"{two}?deterministic=1", num_players=4)
    with pytest.raises(OnzeError, match=r"num_players=4$"):  # where transfer would be refused
        load(saved_network(tmp_path / "h", observation="history"), num_players=4)
    with pytest.raises(OnzeError, match=r"p3 was made for num_players=3, target_score=11, but"):
        evaluate(two, three)
    with pytest.raises(OnzeError, match=r"deck=\[1, .* deck=\[2, "):
        evaluate(network(), "random", deck=(2,) * 11)


def test_an_option_that_is_left_out_hides_no_implied_one():
    _, game = resolve(["counter"], {"num_players": None}, implied={"num_players": 3})
    assert game.num_players == 3


def test_a_network_plays_another_game_only_when_asked_to(tmp_path):
    path = saved_network(tmp_path / "a")
    assert len(evaluate(f"{path}?transfer=true", "random", games=8, num_players=4).by_seat) == 4
    with pytest.raises(OnzeError, match="only a network that reads 'features'"):
        load(f"{saved_network(path, observation='history')}?transfer=true")
    with pytest.raises(OnzeError, match="takes no parameter 'speed'"):
        load(f"{path}?speed=1")


def test_deterministic_play_takes_the_likeliest_action(tmp_path):
    path, rows = saved_network(tmp_path / "a"), some_decisions()
    expected = np.eye(63)[load(path)(*rows).argmax(axis=1)]
    assert not np.array_equal(load(path)(*rows), expected)
    assert np.array_equal(load(path, deterministic=True)(*rows), expected)
    assert np.array_equal(load(f"{path}?deterministic=true")(*rows), expected)
