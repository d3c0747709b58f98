"""Settings as people type them: flags, TOML keys and keywords."""

import collections
import re
import typing
from pathlib import Path

import pytest

import onze
import onze_agents
from onze.core.options import Options
from onze_agents.cli import main
from onze_agents.training.plan import plan_new
from onze_agents.training.settings import (
    ALGORITHMS,
    FIELDS,
    OPTION_NAMES,
    AlgorithmName,
    Settings,
    TrainingSettings,
    read_choices,
)
from training_helpers import complaint, onze_train, resume, tiny_run, tiny_words

ROOT = Path(__file__).parents[2]


def test_the_types_and_the_manual_name_every_setting():
    assert set(TrainingSettings.__annotations__) == {*FIELDS, *OPTION_NAMES}
    assert set(typing.get_args(AlgorithmName)) == set(ALGORITHMS)
    page = (ROOT / "docs" / "training.md").read_text()
    assert set(FIELDS) <= set(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE))


@pytest.mark.parametrize("recipe", sorted(ROOT.glob("recipes/*.toml")), ids=lambda path: path.name)
def test_each_recipe_is_a_valid_run(recipe):
    assert plan_new(*read_choices(recipe, {})).settings != Settings()


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        ("steps", "2e7", 20_000_000),
        ("steps", 5e6, 5_000_000),
        ("eval_games", "1_000", 1000),
        ("learning_rate", "1E-3", 0.001),
        ("observation", "History", "history"),
        ("algorithm", "Maskable_PPO", "maskable-ppo"),
        ("opponent", "Self", "self"),
        ("device", "CPU", "cpu"),
        ("hidden", "[128, 128]", (128, 128)),
        ("hidden", "1024", (1024,)),
        ("hidden", 64.0, (64,)),
        ("hidden", collections.UserList([64.0, 32]), (64, 32)),
        ("bfloat16", "False", False),
    ],
)
def test_a_value_reads_as_it_was_meant(name, typed, meant):
    assert getattr(Settings.parse({name: typed}), name) == meant


def test_the_default_batch_shrinks_to_a_small_rollout():
    assert Settings.parse({"num_envs": 16}).batch_size == 256


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--steps 0", "steps must be from 1"),
        ("--steps 1.5", "steps must be an integer"),
        ("--steps 5,000,000", "may mark thousands"),
        ("--steps 1e30", "steps must be from 1"),
        ("--learning-rate 0,001", "may mark thousands or decimals"),
        ("--learning-rate nan", "learning_rate must be a finite number"),
        ("--clip-range 1e39", "clip_range must be a number"),
        ("--gamma 2", "gamma must be a number from 0 to 1"),
        ("--batch-size 999", "a batch is part of a rollout, which has 32 (num_envs) times 8"),
        ("--num-envs 1e9", "num_envs times rollout_steps"),
        ("--hidden 0", "a width in hidden"),
        ("--hidden 1,024", "may mark thousands"),
        ("--hidden 4096,4096,4096,4096", "too large"),
        ("--observation pixels", "observation must be"),
        ("--algorithm dqn", "algorithm must be"),
        ("--algorithm maskable-ppo --bfloat16", "not a setting of the algorithm"),
        ("--opponent=", "opponent must be a name"),
        ("--device abacus", "device 'abacus' cannot be used"),
        ("--device cuda:77", "device 'cuda:77' cannot be used"),
        ("--device meta", "device 'meta' cannot be used"),
        ("--num-players 5", "num_players must be from 2 to 4"),
        ("--deck 0,0,0,0,0,0,0,4,0,4,0", "nothing to learn"),
        ("--resume", "holds no run to resume"),
        ("--config missing.toml", "does not exist"),
    ],
)
def test_bad_settings_get_one_line_and_no_folder(tmp_path, capsys, flags, cause):
    assert onze_train(tmp_path / "run", flags) == 1
    assert cause in complaint(capsys)
    assert not (tmp_path / "run").exists()


def test_a_variant_is_taken_wherever_options_are(tmp_path):
    (tmp_path / "a.toml").write_text('[game]\nVariant = "Small"\nepisode = "round"')
    assert onze_train(tmp_path / "flag", "--variant small --steps 1") == 0
    runs = [
        onze_agents.Run(tmp_path / "flag"),
        tiny_run(tmp_path / "keyword", variant="small", opponent="greedy", steps=1),
        tiny_run(tmp_path / "file", config=tmp_path / "a.toml", steps=1),
        resume(tmp_path / "file", variant="small", steps=512),
        resume(tmp_path / "flag", config=tmp_path / "a.toml", steps=512),
        onze_agents.Run.create(tmp_path / "own", variant="small"),
    ]
    assert {Options.parse(run.options).variant for run in runs} == {"small"}
    with pytest.raises(onze.OnzeError, match=r"has deck=.*a resumed run may change only"):
        resume(tmp_path / "file", variant="round")
    with pytest.raises(onze.OnzeError, match="the variant 'small' has num_players=2, not 3"):
        tiny_run(tmp_path / "other", variant="small", num_players=3)


def test_keywords_override_a_files_variant_and_a_variant_its_options(tmp_path):
    (tmp_path / "a.toml").write_text('variant = "small"')
    (tmp_path / "b.toml").write_text('reward = "points"')
    changed = tiny_run(tmp_path / "a", config=tmp_path / "a.toml", episode="match", steps=1)
    assert changed.options == onze.Game(variant="small").options | {"episode": "match"}
    named = tiny_run(tmp_path / "b", config=tmp_path / "b.toml", variant="small", steps=1)
    assert named.options == onze.Game(variant="small").options


def test_an_empty_out_is_not_the_working_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        main(tiny_words(""))
    assert "must be a path" in complaint(capsys)
    with pytest.raises(onze.OnzeError, match="out must be a path"):
        onze_agents.train("")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_settings_file_reads_as_people_save_it_and_flags_win(tmp_path, encoding):
    text = (
        'Learning-Rate = 1e-3\r\nseed = 4\r\nobservation = "Features"\r\n\r\n'
        '[game]\r\nepisode = "Round"\r\nnum_players = 2.0\r\n'
    )
    (tmp_path / "a.toml").write_bytes(text.encode(encoding))
    assert onze_train(tmp_path / "run", f"--config {tmp_path / 'a.toml'} --seed 9 --steps 1") == 0
    run = onze_agents.Run(tmp_path / "run")
    assert (run.settings["learning_rate"], run.settings["seed"]) == (1e-3, 9)
    assert run.options["episode"] == "round"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("learning_rat = 1", "did you mean 'learning_rate'"),
        ("num_player = 3", "did you mean 'num_players'"),
        ('variant = "smal"', "variant must be"),
        ("seed = ", "is not TOML"),
        ("seed = 1\n[run]\nSEED = 2", "sets seed twice"),
        ('seed = "one"', "seed must be an integer"),
        ("seed = true", "seed must be an integer"),
        ("opponent = 3", "not a Policy"),
        ('opponent = ["random", "greedy"]', "must be one policy"),
        ("", "sets nothing"),
        ("# steps = 100\n[game]\n", "sets nothing"),
    ],
)
def test_a_wrong_settings_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(onze.OnzeError, match=cause):
        onze_agents.train(tmp_path / "run", config=tmp_path / "a.toml")
