import hashlib

import gymnasium
import pytest

import onze
import onze_agents
from onze_agents import distillation
from onze_agents.loading import shipped
from onze_agents.storage.checkpoint import read_checkpoint

ROUND, MATCH = (shipped.FOLDER / f"master-{game}-2.safetensors" for game in ("round", "match"))


def test_the_files_are_small_and_come_from_the_manuals_commands():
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
def test_it_beats_ppo(episode, games):
    result = onze_agents.evaluate("master", "ppo", games, seed=11, episode=episode)
    assert result.interval[0] > 0.5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"num_players": 3}, "only with 2 players, not with 3"),
        ({"target_score": 5}, "target_score=5.*onze distil"),
        ({"episode": "round", "aside_face_up": False}, "aside_face_up=False"),
    ],
)
def test_other_options_are_named(options, cause):
    with pytest.raises(onze.OnzeError, match=cause):
        onze_agents.load("master", **options)
    with pytest.raises(onze.OnzeError, match=cause):
        gymnasium.make("onze:Onze-v0", opponent="master", **options)


def test_with_transfer_it_plays_other_games_for_two():
    step = onze.GameBatch(8, target_score=5).reset()
    transferred = onze_agents.load("master?transfer=true", target_score=5)
    expected = onze_agents.load("master")(step.observations, step.masks)
    assert (transferred(step.observations, step.masks) == expected).all()
    with pytest.raises(onze.OnzeError, match="only with 2 players"):
        onze_agents.load("master?transfer=true", num_players=4)
