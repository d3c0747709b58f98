import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import onze_agents
from evaluation_helpers import Blend, network, saved_network, saved_run, some_decisions
from onze import OnzeError
from onze_agents import evaluate, load
from onze_agents.policies.loading import resolve, split_spec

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


def test_a_policy_passes_through():
    policy = Blend()
    assert load(policy) is policy


def test_parameters_are_read_as_json_or_as_text():
    assert split_spec("a:b?n=3&x=0.5&on=True&word=Hello&file=runs/a") == (
        "a:b",
        {"n": 3, "x": 0.5, "on": True, "word": "Hello", "file": "runs/a"},
    )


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
        ("ismcts?simulation=3", "no parameter 'simulation'; use simulations, seed, "),
        ("builtins:dict", "must be a factory"),
        ("random?num_players=3", "an option of the game"),
        ("random?deterministic=maybe", "true or false"),
        ("ismcts?simulations", "name=value"),
        ("ismcts?simulations=1&simulations=2", "each parameter once"),
        ("ismcts?simulations=many", "simulations must be an integer"),
        (".", "not a run folder"),
        ("my_own_bot.py", "not a safetensors file"),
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
    with pytest.raises(OnzeError, match=r"p2 was made for num_players=2, but .* num_players=4$"):
        load(two, num_players=4)
    with pytest.raises(OnzeError, match=r"p3 was made for num_players=3, target_score=11, but"):
        evaluate(two, three)
    with pytest.raises(OnzeError, match=r"deck=\[1, .* deck=\[2, "):
        evaluate(network(), "random", deck=(2,) * 11)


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
