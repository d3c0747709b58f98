"""`distil` and `onze distil`, on games small enough to measure exactly."""

import numpy as np
import pytest

import onze
import onze_agents
from onze.core.options import Options
from onze.core.progress import Timer
from onze_agents.cli import main
from onze_agents.distillation.fitting import Network, Soap
from onze_agents.distillation.samples import ACTIONS, COLUMNS, plan_shards
from onze_agents.loading import shipped
from onze_agents.solver.match_values import ordered_starts

TINY = {"deck": [2, 0, 0, 0, 1, 0, 0, 0, 2, 0, 2], "aside_face_up": False}
QUICK = {"games": 3000, "hidden": [64], "progress": False, **TINY}


@pytest.fixture(scope="module")
def round_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("distilled") / "round.safetensors"
    onze_agents.distil(path, steps=400, **QUICK)
    return path


@pytest.mark.slow
def test_the_network_comes_close_to_perfect_play_where_that_must_mix(round_file):
    assert onze_agents.exploitability(round_file).value < 0.02  # `counter` has 0.2


@pytest.mark.slow
def test_a_match_starts_from_the_round_and_improves_on_it(round_file, tmp_path):
    game = {"episode": "match", "target_score": 6}
    network = onze_agents.distil(tmp_path / "match", steps=100, start=round_file, **QUICK, **game)
    before = onze_agents.exploitability(f"{round_file}?transfer=true", **TINY, **game)
    assert onze_agents.exploitability(network).value < before.value / 3


def test_the_command_after_a_kill_makes_the_same_file_as_python(tmp_path, monkeypatch, capsys):
    onze_agents.distil(tmp_path / "whole", variant="tiny", games=200, steps=25, hidden=[8], seed=3)
    monkeypatch.setenv("ONZE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(Timer, "is_due", lambda timer: True)
    step, calls = Soap.step, []

    def killed_once(*arguments):
        calls.append(None)
        if len(calls) == 10:
            raise KeyboardInterrupt
        step(*arguments)

    monkeypatch.setattr(Soap, "step", killed_once)
    flags = ["--variant", "tiny", "--games", "2e2", "--steps", "25", "--hidden", "8", "--seed", "3"]
    command = ["distil", "--out", str(tmp_path / "resumed"), *flags]
    assert main(command) != 0
    assert not (tmp_path / "resumed").exists()
    assert main(command) == 0
    assert "Saved as" in capsys.readouterr().out
    assert len(calls) == 26
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()


@pytest.mark.parametrize("episode", ["round", "match"])
def test_the_policy_plays_as_the_network_that_it_came_from(episode):
    network = Network(Options.parse({"episode": episode}), [16, 16], np.random.default_rng(0))
    policy, games = network.policy(), onze.GameBatch(64, seed=0, episode=episode)
    step = games.reset()
    for _ in range(15):
        logits = network.logits(step.observations[:, COLUMNS]).detach().numpy()
        odds = np.exp(logits) * step.masks[:, ACTIONS]
        probabilities = policy(step.observations, step.masks)
        expected = odds / odds.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(probabilities[:, ACTIONS], expected, atol=1e-4)
        assert not np.ptp(np.delete(step.observations, COLUMNS, axis=1), axis=0).any()
        assert not np.delete(step.masks, ACTIONS, axis=1).any()
        step = games.step(probabilities.argmax(axis=1))


def test_every_pair_of_cards_aside_is_solved_at_the_start_and_at_many_later_scores():
    options = Options.parse({})
    shards = plan_shards(options, 55_000, 10, seed=0)
    assert [sum(shard.games.values()) for shard in shards] == [1000] * 55
    assert all((0, 0) in shard.games for shard in shards)
    met = {scores for shard in shards for scores in shard.games}
    assert met <= set(ordered_starts(options))
    assert len(met) > 150


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"num_players": 3}, "2 players"),
        ({"steps": 0}, "steps must be from 1"),
        ({"games": 1e12}, "games must be from 1"),
        ({"hidden": []}, "hidden"),
        ({"hidden": [64, 10**6]}, "a hidden layer's size"),
        ({"start": shipped.FOLDER / "round-2.safetensors"}, "distilled for a round"),
        ({"start": "missing.safetensors"}, "missing.safetensors"),
        ({"deck": [0, 0, 0, 0, 0, 0, 4, 0, 0, 1, 0], "games": 20}, "nothing to learn"),
    ],
)
def test_bad_arguments_are_named(arguments, cause, tmp_path):
    with pytest.raises((onze.OnzeError, FileNotFoundError), match=cause):
        onze_agents.distil(tmp_path / "network", **arguments)
    assert not list(tmp_path.iterdir())


def test_no_file_is_lost_and_the_start_must_fit(tmp_path):
    round_file = tmp_path / "round.safetensors"
    onze_agents.distil(round_file, steps=1, **QUICK)
    with pytest.raises(onze.OnzeError, match="overwrite=True"):
        onze_agents.distil(round_file, **QUICK)
    with pytest.raises(onze.OnzeError, match="an input"):
        onze_agents.distil(round_file, start=round_file, overwrite=True, **QUICK)
    with pytest.raises(onze.OnzeError, match=r"hidden layers \[64\], but hidden is \[16\]"):
        onze_agents.distil(tmp_path / "network", start=round_file, hidden=[16])
