"""The stored runs of every version open and go on.

The runs from version 2 on were made by the commands in their run.json.
"""

import json
import shutil

import numpy as np
import pytest

import onze
import onze_agents
from onze.core.game_array import GameArray
from onze.core.options import Options
from onze.core.streams import spread_seeds
from onze.engine.state import STATE
from onze_agents.storage.checkpoint import read_checkpoint
from onze_agents.storage.run_folder import RunFolder
from onze_agents.training.loop import RESUME_VERSION
from onze_agents.training.onze_ppo import version_1
from onze_agents.training.onze_ppo.ppo import games_by_name
from scripted_games import DATA
from training_helpers import resume, tiny_run


def copy_of(name, tmp_path):
    return RunFolder(shutil.copytree(DATA / name, tmp_path / name))


def edit(run, part, **changes):
    description = json.loads(run.description_file.read_text())
    description[part] |= changes
    run.description_file.write_text(json.dumps(description))


@pytest.mark.parametrize("name", ["run_v1", "run_v2", "run_v2_maskable_ppo"])
def test_a_stored_run_opens_and_goes_on(tmp_path, name):
    run = copy_of(name, tmp_path)
    assert onze_agents.evaluate(run.folder, "random", 10, progress=False).games == 10
    assert [row["steps"] for row in resume(run.folder, steps=128).progress][-2:] == [64, 128]
    rows = resume(run.folder, steps=192, eval_games=0).progress
    assert rows[-1]["steps"] == 192
    # These runs began without the counts, and so never claim them.
    assert {row[total] for row in rows for total in ("decisions", "cpu_seconds")} == {None}

    run.description_file.write_text(json.dumps(run.description() | {"version": 4}))
    with pytest.raises(onze.OnzeError, match="upgrade Onze"):
        resume(run.folder)


@pytest.mark.parametrize(("name", "steps", "bases"), [("run_v2", 128, 0), ("run_v3", 2624, 8)])
def test_a_stored_run_keeps_its_settings_and_its_optimiser(tmp_path, name, steps, bases):
    run = copy_of(name, tmp_path)
    before = run.description()["settings"]
    assert max(resume(run.folder, steps=steps).checkpoints) == steps
    assert run.description()["settings"] == before | {"steps": steps}
    arrays = read_checkpoint(run.resume_file, RESUME_VERSION).tensors
    assert sum(name.startswith("soap.") for name in arrays) == bases


@pytest.mark.parametrize(
    ("name", "temperature"),
    [("run_v1", 1), ("run_v2", 1), ("run_v2_maskable_ppo", 1), ("run_v3", 0.5)],
)
def test_a_stored_run_has_the_temperature_that_made_its_checkpoints(name, temperature):
    assert onze_agents.Run(DATA / name).settings["temperature"] == temperature


def test_runs_of_versions_2_and_3_group_as_seeds(tmp_path):
    runs = [tiny_run(tmp_path / str(seed), seed=seed).folder for seed in (1, 2)]
    description = json.loads((runs[0] / "run.json").read_text()) | {"version": 2}
    del description["settings"]["temperature"]
    (runs[0] / "run.json").write_text(json.dumps(description))
    onze_agents.compare(runs, "random", games=10, over_seeds=True, progress=False)  # or it refuses
    assert onze_agents.Run(runs[0]).settings == onze_agents.Run(runs[1]).settings | {"seed": 1}


def test_a_run_of_version_1_goes_on_from_its_own_weights_and_games(tmp_path):
    """Adam moves no weight by much more than its learning rate in one step."""
    run = copy_of("run_v1", tmp_path)
    resume(run.folder, steps=128)
    old, new = stored_arrays(), read_checkpoint(run.resume_file, RESUME_VERSION).tensors
    rate = run.description()["settings"]["learning_rate"]
    for was, name in [
        ("mlp_extractor.policy_net.0", "actor.0"),
        ("mlp_extractor.value_net.0", "critic.0"),
        ("action_net", "action_head"),
        ("value_net", "value_head"),
    ]:
        change = new[f"weights.{name}.weight"] - old[f"policy.{was}.weight"]
        assert 0 < np.abs(change).max() < rate
        assert new[f"adam.{name}.weight.step"] == 2
    assert (new["games.seed"] == old["games"].view(version_1.GAME)["seed"]).any()  # still in play


@pytest.mark.parametrize(
    ("part", "changes"),
    [
        ("options", {"target_score": 14}),
        ("options", {"empty_deck": "cancelled"}),
        ("settings", {"epochs": 2}),
        ("settings", {"hidden": [3]}),
    ],
)
def test_an_edited_description_of_version_1_is_refused(tmp_path, part, changes):
    run = copy_of("run_v1", tmp_path)
    edit(run, part, **changes)
    with pytest.raises(onze.OnzeError, match=r"run\.json has been edited"):
        resume(run.folder, steps=128)


def test_a_run_of_version_1_must_be_told_its_opponent_once(tmp_path):
    run = copy_of("run_v1", tmp_path)
    edit(run, "settings", opponent="runs/that-trained-on")
    with pytest.raises(onze.OnzeError, match=r"kept only the name .* --opponent"):
        resume(run.folder, steps=128)
    resume(run.folder, steps=128, opponent=DATA / "run_v1")
    assert run.opponent_file.exists()
    assert max(resume(run.folder, steps=192).checkpoints) == 192


def fill_games(games, stored):
    for name, field in games_by_name(games).items():
        field[...] = stored[name]


def stored_arrays():
    return read_checkpoint(DATA / "run_v1" / "resume.safetensors").tensors


def test_a_weight_of_version_1_that_training_cannot_give_is_called_damage(tmp_path):
    run = copy_of("run_v1", tmp_path)
    content = bytearray(run.resume_file.read_bytes())
    content[content.index(stored_arrays()["policy.action_net.weight"].tobytes()) + 3] ^= 64
    run.resume_file.write_bytes(content)
    with pytest.raises(onze.OnzeError, match=r"damaged.*action_net\.weight"):
        resume(run.folder, steps=128)


@pytest.mark.slow
def test_no_flipped_bit_in_a_game_of_version_1_reaches_the_engine():
    """Each is refused, or lies in an unused byte, or gives another score that the rules allow."""
    options = Options.parse({})
    game = stored_arrays()["games"].view(version_1.GAME)[:1]
    original, refused = games_by_name(version_1.replayed(game, options)), 0
    for place in range(game.itemsize):
        for bit in (1, 128):
            damaged = np.frombuffer(bytearray(game.tobytes()), version_1.GAME)
            damaged.view(np.uint8)[place] ^= bit
            try:
                found = games_by_name(version_1.replayed(damaged, options))
            except ValueError:
                refused += 1
                continue
            changed = {name for name in found if (found[name] != original[name]).any()}
            assert changed <= {"games.scores"}
            assert 0 <= found["games.scores"].min() <= found["games.scores"].max() < 15
    assert refused > 400


@pytest.mark.parametrize(
    "given",
    [
        {"reward": "points", "num_players": 3},
        {"num_players": 4, "four_trigger": "held", "forced_discard": "inert", "deck": [2] * 11},
        {"episode": "round", "empty_deck": "cancelled", "target_score": 1},
    ],
)
def test_every_real_game_passes_the_check_of_version_1(given):
    options, generator = Options.parse(given), np.random.default_rng(0)
    game_array = GameArray(options, 300)
    rows = game_array.all_rows
    game_array.start(rows, spread_seeds(0, 300))
    for _ in range(40):
        masks = game_array.observe("features", rows, game_array.actors(rows))[1]
        game_array.start(rows[game_array.play(rows, onze.sample_actions(masks, generator))[1]])
    stored = np.zeros(300, version_1.GAME)
    fill_games(stored, games_by_name(game_array.games))
    replayed = GameArray.of(options, version_1.replayed(stored, options))
    np.testing.assert_array_equal(replayed.state(), game_array.state())


def test_the_names_of_stored_games_do_not_depend_on_the_order_of_the_record():
    reordered = np.zeros(8, [(name, STATE[name]) for name in reversed(STATE.names)])
    stored = read_checkpoint(DATA / "run_v2" / "resume.safetensors", RESUME_VERSION).tensors
    assert set(games_by_name(reordered)) == {name for name in stored if name.startswith("games.")}
