import json

import pytest

import onze
import onze_agents
from linear_program import SequenceForm
from onze.core.options import VARIANTS, Options
from onze_agents.cli import main
from scripted_games import DATA

MEANINGS = {
    "tiny": {"episode": "round", "deck": [2, 0, 0, 0, 1, 0, 0, 0, 2, 0, 2], "aside_face_up": False},
    "small": {"episode": "round", "deck": [1, 1, 1, 0, 1, 1, 1, 0, 1, 0, 1]},
    "round": {"episode": "round"},
    "match": {},
    "small-3": {"num_players": 3, "episode": "round", "deck": [1, 1, 1, 0, 1, 0, 1, 0, 1, 0, 2]},
    "round-3": {"num_players": 3, "episode": "round"},
    "match-3": {"num_players": 3},
    "small-4": {"num_players": 4, "episode": "round", "deck": [0, 1, 1, 0, 2, 0, 2, 0, 1, 0, 2]},
    "round-4": {"num_players": 4, "episode": "round"},
    "match-4": {"num_players": 4},
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_never_changes(name):
    game = onze.Game(variant=name)
    assert game.options == onze.Game(**MEANINGS[name]).options
    assert Options.parse(MEANINGS[name]).variant == name
    assert onze.Game(variant=name, **game.options).options == game.options


def test_another_game_has_no_name():
    assert Options.parse({"reward": "points"}).variant is None
    assert onze.Game(variant=None, num_players=3).options == onze.Game(num_players=3).options


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variant": "small", "episode": "match"}, "'small' has episode='round', not 'match'"),
        ({"variant": "match", "num_players": 3}, "'match' has num_players=2, not 3"),
        ({"variant": "tiny", "deck": [1] * 11}, "'tiny' has deck="),
        ({"variant": "smal"}, "variant must be"),
        ({"variant": ["small"]}, "variant must be"),
        ({"varient": "small"}, "did you mean 'variant'"),
        ({"variant": "small", "players": None}, "unknown option 'players'"),
    ],
)
def test_a_wrong_variant_is_refused(options, message):
    with pytest.raises(onze.OnzeError, match=message):
        onze.GameBatch(2, **options)


def test_a_record_may_name_its_variant():
    game = onze.Game.from_record({"options": {"Variant": " Small"}, "cards": [1, 2]})
    assert game.record()["options"] == onze.Game(variant="small").options


def test_a_variant_leaves_nothing_for_a_checkpoint_to_fill_in():
    checkpoint = DATA / "table_v1.safetensors"
    assert onze_agents.load(checkpoint).options["episode"] == "round"
    with pytest.raises(onze.OnzeError, match="was made for"):
        onze_agents.load(checkpoint, variant="round")


def test_a_policy_may_name_the_variant_that_it_was_made_for():
    policy = onze_agents.load("random")
    policy.options = {"variant": "small"}
    findings = onze_agents.compare([policy], against="random", games=2)
    assert findings.options == onze.Game(variant="small").options
    with pytest.raises(onze.OnzeError, match="was made for"):
        onze_agents.load(policy, variant="round")
    policy.options = {"variant": "a name of the user's own"}
    assert onze_agents.load(policy, variant="round") is policy


def test_a_variant_overrides_no_table_and_no_default_of_the_solver():
    with pytest.raises(onze.OnzeError, match="needs 2 policies"):
        onze_agents.compare(["random"] * 3, table=True, variant="match")
    with pytest.raises(onze.OnzeError, match="one for each other seat"):
        onze_agents.play(against=["random"] * 2, variant="match")
    with pytest.raises(onze.OnzeError, match="only a round is solved"):
        onze_agents.solve(variant="match-3")


def test_commands_take_a_variant(tmp_path):
    words = ["evaluate", "random", "--games", "6", "--json", str(tmp_path / "a.json")]
    assert main([*words, "--variant", "Match-3"]) == 0
    options = json.loads((tmp_path / "a.json").read_text())["options"]
    assert options == onze.Game(num_players=3).options


@pytest.mark.slow
def test_tiny_is_of_leducs_size_and_both_seats_must_mix():
    game = SequenceForm(variant="tiny")
    assert sum(map(len, game.states)) == 1164  # Leduc has 936
    value = game.guarantee(0)
    assert value == pytest.approx(-5 / 126)
    assert game.guarantee(1) == pytest.approx(-value)
    assert game.guarantee(0, pure=True) == pytest.approx(value - 1 / 126)
    assert game.guarantee(1, pure=True) == pytest.approx(-value - 1 / 126)
    solution = onze_agents.solve(variant="tiny")
    assert solution.value == pytest.approx(value, abs=solution.exploitability + 1e-6)


@pytest.mark.parametrize(
    ("variant", "change", "advice"),
    [
        (
            "small",
            {"forced_discard": "inert"},
            "deck=[1, 1, 1, 0, 1, 1, 1, 0, 1, 0, 1], episode='round', forced_discard='inert' "
            "(--deck 1,1,1,0,1,1,1,0,1,0,1 --episode round --forced-discard inert)",
        ),
        (
            "match-3",
            {"aside_face_up": False},
            "num_players=3, aside_face_up=False (--num-players 3 --no-aside-face-up)",
        ),
        ("round", {"episode": "match"}, "no options"),
    ],
)
def test_a_changed_variant_is_refused_with_the_options_to_give(variant, change, advice):
    with pytest.raises(onze.OnzeError) as refusal:
        onze.Game(variant=variant, **change)
    assert str(refusal.value).endswith(f"leave the variant out and give {advice}")
