import copy

import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import data_equivalence
from pettingzoo.test import api_test, render_test, seed_test

import onze
from env_helpers import COMPARE, EXTREMES, GAMES, SEAT_1_NEVER_MOVES, WAIT, play_aec
from onze import OnzeError, onze_v0
from onze.core.observations import KINDS


def dealt(cards, **arguments):
    env = onze_v0.env(**arguments)
    env.reset(seed=0, options={"cards": cards})
    return env


def everything(env):
    return [env.observe(agent) for agent in env.possible_agents], env.last(), env.record()


@pytest.mark.filterwarnings("ignore:::pettingzoo")
@pytest.mark.parametrize("arguments", GAMES)
def test_pettingzoo_accepts_it(arguments):
    api_test(onze_v0.env(**arguments), num_cycles=100)
    seed_test(lambda: onze_v0.env(**arguments))


def test_pettingzoo_accepts_its_rendering(monkeypatch):
    pytest.importorskip("pygame")
    monkeypatch.setattr("onze.rendering.FPS", 1000)
    render_test(onze_v0.env)


@pytest.mark.skipif(not hasattr(pettingzoo, "make"), reason="the registry came with 1.27")
def test_it_is_registered():
    assert pettingzoo.make("aec", "onze/onze_v0", num_players=3).max_num_agents == 3


@pytest.mark.parametrize("options", EXTREMES)
def test_the_state_and_the_seats_that_are_not_to_move_lie_in_their_spaces(options):
    env = dealt([], **options)
    for mover, _, _, terminated, _, _ in play_aec(env, np.random.default_rng(0)):
        assert env.state() in env.state_space
        for agent in env.possible_agents:
            seen = env.observe(agent)
            assert seen in env.observation_space(agent)
            assert seen["action_mask"].dtype == np.int8
            assert seen["action_mask"].any() == (agent == mover and not terminated)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seat", [0, 2], ids=["out", "waiting"])
def test_unseen_cards_change_only_the_state(kind, seat):
    """Seat 0 plays England. The card aside and seat 1's two cards differ."""
    arguments = {"num_players": 3, "aside_face_up": False, "observation": kind}
    envs = [
        dealt([aside, 6, held, 7, 2, drawn], render_mode="ansi", render_view=seat, **arguments)
        for aside, held, drawn in [(1, 11, 3), (10, 4, 9)]
    ]
    for env in envs:
        env.step(14)
    agent = f"player_{seat}"
    views = [(env.observe(agent), env.infos[agent], env.render()) for env in envs]
    assert data_equivalence(*views, exact=True)
    assert not np.array_equal(*(env.state() for env in envs))


def test_the_default_view_is_the_movers():
    texts = [
        dealt(SEAT_1_NEVER_MOVES, render_mode="ansi", **view).render()
        for view in [{}, {"render_view": 0}, {"render_view": 1}, {"render_view": "all"}]
    ]
    assert texts[0] == texts[1]
    assert len(set(texts)) == 3


def test_the_state_does_not_give_the_generator_away():
    env, other = dealt(SEAT_1_NEVER_MOVES), onze_v0.env()
    other.reset(seed=1, options={"cards": SEAT_1_NEVER_MOVES})
    assert np.array_equal(env.state(), other.state())


def test_seeds_deal_what_they_deal_in_a_batch():
    env, batch = onze_v0.env(), onze.GameBatch(1)
    for seed in [0, None, None, 2**64 - 1, None]:
        env.reset(seed=seed)
        step = batch.reset(None if seed is None else [seed])
        assert np.array_equal(env.last()[0]["observation"], step.observations[0])
        assert np.array_equal(env.state(), batch.state()[0])


def test_copies_of_an_unseeded_env_deal_different_games():
    env, deals = onze_v0.env(), set()
    for twin in (copy.deepcopy(env) for _ in range(4)):
        twin.reset()
        deals.add(tuple(twin.record()["cards"]))
    assert len(deals) > 1


def test_given_cards_last_over_rounds():
    source = dealt([], num_players=3)
    list(play_aec(source, np.random.default_rng(0)))
    record, env = source.record(), onze_v0.env(num_players=3)
    env.reset(seed=99, options={"cards": np.array(record["cards"])})
    for action in record["actions"]:
        env = copy.deepcopy(env)  # which keeps the cards that are still to come
        env.step(np.int32(action))
    assert env.record() == record


def test_a_given_card_that_is_gone_by_its_turn_changes_nothing():
    env = dealt([1, 3, 11, 2, 7, 11])
    before = everything(env)
    with pytest.raises(OnzeError, match="card 11 is not in the deck"):
        env.step(15)
    assert data_equivalence(everything(env), before, exact=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seed": -1}, "seed must be at least 0"),
        ({"seed": 1.5}, "seed must be an integer"),
        ({"options": [1]}, "must be a dict"),
        ({"options": {"num_players": 3}}, "when the environment is made"),
        ({"options": {"variant": "tiny"}}, "when the environment is made"),
        ({"options": {"card": [1, 2]}}, "did you mean 'cards'"),
        ({"options": {"cards": "123"}}, "list of integers"),
        ({"options": {"cards": [1.5]}}, "must be an integer"),
        ({"options": {"cards": [1] * 100_000}}, "the limit is"),
        ({"options": {"cards": [*range(1, 8), 12]}}, "card 12 is not in the deck"),
        ({"seed": 5, "options": {"cards": [1, 2, 1]}}, "card 1 is not in the deck"),
    ],
)
def test_a_bad_reset_changes_nothing(arguments, message):
    env, untouched = dealt([]), dealt([])
    with pytest.raises(OnzeError, match=message):
        env.reset(**arguments)
    assert data_equivalence(everything(env), everything(untouched), exact=True)
    env.reset()
    untouched.reset()
    assert env.record() == untouched.record()


def test_the_other_seats_share_a_forfeit():
    env = dealt([], num_players=3, illegal_action="forfeit")
    with pytest.warns(onze.OnzeWarning, match="illegal for player_0"):
        env.step(WAIT)
    assert env.record()["forfeit"] == WAIT
    steps = list(play_aec(env, None))
    assert [step[2] for step in steps] == onze.Game.from_record(env.record()).returns
    assert [step[2] for step in steps] == [-1, 0.5, 0.5]
    assert not any(step[1]["action_mask"].any() for step in steps)
    env.reset()
    assert "forfeit" not in env.record()


@pytest.mark.parametrize(
    "call",
    [
        lambda env: env.observe("player_0"),
        *(
            getattr(onze_v0.env, name)
            for name in ("last", "agent_iter", "state", "record", "render")
        ),
    ],
)
def test_use_before_reset_is_refused(call):
    with pytest.raises(OnzeError, match="reset"):
        call(onze_v0.env(render_mode="ansi"))


def test_use_after_the_end_is_refused():
    env = dealt(SEAT_1_NEVER_MOVES, episode="round")
    env.step(COMPARE)
    with pytest.raises(OnzeError, match="only action is None"):
        env.step(COMPARE)
    list(play_aec(env, None))
    with pytest.raises(OnzeError, match="reset"):
        env.step(None)
    with pytest.raises(OnzeError, match="no agent is named 'player_2'"):
        env.observe("player_2")
