import hashlib
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

import onze
import onze_agents
from onze_agents import distillation
from onze_agents.loading import shipped
from onze_agents.storage.checkpoint import read_checkpoint
from onze_agents.training.settings import read_toml

ROOT = Path(__file__).parents[2]
ROUND, MATCH = (shipped.FOLDER / f"master-{game}-2.safetensors" for game in ("round", "match"))
TRAINED = "round-3", "round-4", "match-3", "match-4"


@pytest.mark.parametrize(
    ("name", "game"),
    [*(("ppo", game) for game in shipped.GAMES), *(("master", game) for game in TRAINED)],
)
def test_each_trained_agent_is_small_says_how_it_was_made_and_beats_counter(name, game):
    file = shipped.FOLDER / f"{name}-{game}.safetensors".removeprefix("ppo-")
    options = {"episode": game[:-2], "num_players": int(game[-1])}
    assert file.stat().st_size < 2_000_000
    header = read_checkpoint(file).header
    assert header["command"][:2] == ["onze", "train"]
    assert read_toml(ROOT / header["command"][header["command"].index("--config") + 1])
    assert 0 < header["seconds"] < 2 * 3600
    result = onze_agents.evaluate(name, "counter", 12_000, seed=11, progress=False, **options)
    assert result.interval[0] > 1 / options["num_players"]


def test_the_round_agent_ignores_the_target_score():
    assert onze_agents.load("ppo", episode="round", target_score=3).options["target_score"] == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"num_players": 3, "episode": "round"}, "3 players with episode='round'"),
        ({"target_score": 5}, "target_score=5"),
        ({"aside_face_up": False}, "aside_face_up=False"),
    ],
)
def test_other_options_are_named(options, cause):
    with pytest.raises(onze.OnzeError, match=cause):
        onze_agents.load("ppo", **options)
    with pytest.raises(onze.OnzeError, match="onze train"):
        gymnasium.make("onze:Onze-v0", opponent="ppo", **options)


@pytest.mark.parametrize(
    ("options", "nearest"),
    [
        ({"target_score": 5}, {}),
        ({"episode": "round", "deck": [2] * 11}, {"episode": "round"}),
        ({"episode": "round", "num_players": 3}, {"num_players": 3}),
    ],
)
def test_with_transfer_the_nearest_agent_plays(options, nearest):
    step = onze.GameBatch(8, **options).reset()
    transferred = onze_agents.load("ppo?transfer=true", **options)
    expected = onze_agents.load("ppo", **nearest)(step.observations, step.masks)
    assert (transferred(step.observations, step.masks) == expected).all()


@pytest.mark.slow
def test_ppo_and_master_play_without_torch():
    code = """
import sys, gymnasium
for name, variant in (("ppo", "match"), ("master", "match"), ("master", "round-4")):
    env = gymnasium.make("onze:Onze-v0", opponent=name, seat=1, variant=variant)
    env.reset(seed=0)
    assert env.record()["actions"] and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_masters_files_are_small_and_come_from_the_manuals_commands():
    defaults = {
        "games": distillation.GAMES,
        "scores": distillation.SCORES,
        "steps": distillation.STEPS,
        "hidden": list(distillation.HIDDEN),
        "start": None,
        "seed": 0,
    }
    start = hashlib.sha256(ROUND.read_bytes()).hexdigest()
    assert read_checkpoint(ROUND).header["distillation"] == defaults | {"scores": 1}
    assert read_checkpoint(MATCH).header["distillation"] == defaults | {"start": start}
    assert max(file.stat().st_size for file in (ROUND, MATCH)) < 2_000_000


@pytest.mark.slow
@pytest.mark.parametrize(("episode", "games"), [("round", 200_000), ("match", 100_000)])
def test_master_beats_ppo(episode, games):
    result = onze_agents.evaluate("master", "ppo", games, seed=11, episode=episode)
    assert result.interval[0] > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("variant", TRAINED)
def test_master_beats_ppo_both_alone_and_in_numbers(variant):
    names, share = ("master", "ppo?transfer=true"), 1 / int(variant[-1])
    games = {"games": 600_000 if "match" in variant else 120_000, "seed": 11, "variant": variant}
    assert onze_agents.evaluate(*names, **games).interval[0] > share
    assert onze_agents.evaluate(*names[::-1], **games).interval[1] < share


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"num_players": 3, "target_score": 5}, "target_score=5.*onze train"),
        ({"variant": "small-3"}, "deck=.*onze train"),
        ({"target_score": 5}, "target_score=5.*onze distil"),
        ({"episode": "round", "aside_face_up": False}, "aside_face_up=False"),
    ],
)
def test_master_names_other_options(options, cause):
    with pytest.raises(onze.OnzeError, match=cause):
        onze_agents.load("master", **options)
    with pytest.raises(onze.OnzeError, match=cause):
        gymnasium.make("onze:Onze-v0", opponent="master", **options)


@pytest.mark.parametrize("players", [2, 4])
def test_with_transfer_master_plays_other_games(players):
    step = onze.GameBatch(8, target_score=5, num_players=players).reset()
    transferred = onze_agents.load("master?transfer=true", target_score=5, num_players=players)
    expected = onze_agents.load("master", num_players=players)(step.observations, step.masks)
    assert (transferred(step.observations, step.masks) == expected).all()


def test_a_transferred_agents_figures_name_both_games():
    findings = onze_agents.compare(["ppo?transfer=true"], "random", games=6, variant="round-3")
    [warning] = findings.warnings
    assert "episode='round', and say nothing of its own game, which has episode='match'" in warning
