"""Named variants, through each environment."""

import pickle

import gymnasium
import pytest

import onze
import onze.sb3
import onze.tianshou
from onze import onze_v0
from onze.core.options import VARIANTS, Options


def played(env):
    """The options of the game that an environment really deals."""
    env.reset()
    return onze.Game.from_record(env.record()).options


def played_in_vector(env):
    env.reset()
    return env.game_options


DOORS = {
    "env": lambda **given: played(onze_v0.env(**given)),
    "raw_env": lambda **given: played(onze_v0.raw_env(**given)),
    "make": lambda **given: played(gymnasium.make("onze:Onze-v0", **given)),
    "make_vec": lambda **given: played_in_vector(gymnasium.make_vec("onze:Onze-v0", 2, **given)),
    "sb3": lambda **given: played_in_vector(onze.sb3.VecEnv(2, **given)),
    "tianshou": lambda **given: played(onze.tianshou.Env(**given)),
}


def load(*arguments):
    pyspiel = pytest.importorskip("pyspiel")
    import onze.openspiel  # noqa: F401

    return pyspiel.load_game(*arguments)


@pytest.mark.parametrize("door", DOORS)
def test_every_door_takes_every_variant(door):
    for variant, options in VARIANTS.items():
        assert DOORS[door](variant=variant) == Options(**options).as_dict()
    assert DOORS[door](variant="match-3", num_players=3)["target_score"] == 11


@pytest.mark.parametrize("door", DOORS)
def test_every_door_names_a_mistake(door):
    for given, cause in [
        ({"variant": "small", "episode": "match"}, "'small' has episode='round'"),
        ({"variant": "smal"}, "'small'"),
        ({"varient": "small"}, "did you mean 'variant'"),
    ]:
        with pytest.raises(onze.OnzeError, match=cause):
            DOORS[door](**given)


def test_the_variant_cannot_change_later():
    env = gymnasium.make("onze:Onze-v0", variant="small")
    with pytest.raises(onze.OnzeError, match="chosen when the environment is made"):
        env.reset(options={"variant": "tiny"})
    with pytest.warns(onze.OnzeWarning, match="does not change the game"):
        env.variant = "tiny"


@pytest.mark.parametrize("variant", VARIANTS)
def test_openspiel_takes_every_variant(variant):
    game = load("onze", {"variant": variant})
    twins = load(f"onze(variant={variant})"), load(str(game)), pickle.loads(pickle.dumps(game))
    for twin in (game, *twins):
        assert twin.options == Options(**VARIANTS[variant])
    spelt_out = game.get_parameters()
    assert spelt_out.pop("variant") == variant
    assert load("onze", spelt_out).options == game.options


@pytest.mark.parametrize(
    "name",
    [
        "onze(variant=small,reward=points)",
        "onze(variant=small,deck=2_1_1_0_1_1_1_0_1_0_1)",
        "onze(variant=match,target_score=5)",
        "onze(variant=match-3,players=2)",
        "onze(variant=match-3,num_players=4)",
    ],
)
def test_openspiel_refuses_what_contradicts_a_variant(name):
    with pytest.raises(onze.OnzeError, match="the variant"):
        load(name)


def test_a_game_without_a_variant_keeps_its_string():
    assert str(load("onze")) == (
        "onze(aside_face_up=True,deck=1_1_1_1_1_1_1_1_1_1_1,empty_deck=out,episode=match,"
        "forced_discard=applied,four_trigger=played,num_players=2,players=0,reward=win,"
        "target_score=0)"
    )


def test_an_openspiel_policy_keeps_its_variant():
    game = load("onze(variant=tiny)")
    from open_spiel.python.policy import UniformRandomPolicy

    policy = onze.openspiel.as_policy(UniformRandomPolicy(game))
    assert Options.parse(policy.options).variant == "tiny"
