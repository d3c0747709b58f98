import copy
import pickle
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

import onze
import onze.tianshou
import onze_agents
from env_helpers import (
    EXTREMES,
    SEAT_1_NEVER_MOVES,
    VARIANTS,
    WAIT,
    ForThree,
    Lowest,
    choose,
    play_single,
)
from onze import OnzeError, onze_v0
from onze.core.errors import OnzeWarning


def make(**arguments):
    return gymnasium.make("onze:Onze-v0", **arguments)


@pytest.mark.filterwarnings("ignore:.*forfeits")
@pytest.mark.parametrize("arguments", VARIANTS)
def test_gymnasium_accepts_it(arguments):
    check_env(make(**arguments), skip_render_check=True)


def test_gymnasium_accepts_its_rendering(monkeypatch):
    pytest.importorskip("pygame")
    monkeypatch.setattr("onze.rendering.FPS", 1000)
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", ".*forfeits")
        check_env(make(render_mode="rgb_array"))


@pytest.mark.parametrize("arguments", VARIANTS)
def test_the_learner_gets_what_its_seat_gets_in_the_aec_env(arguments):
    env, aec, generator = make(**arguments), onze_v0.env(**arguments), np.random.default_rng(0)
    for seed in [0, *[None] * 15]:
        observation, info = env.reset(seed=seed)
        steps = [(observation, 0.0, False, False, info), *play_single(env, generator)]
        agent, record = f"player_{info['seat']}", env.record()
        aec.reset(seed=seed)
        views = []
        for action in record["actions"]:
            views += [aec.observe(agent)] if aec.agent_selection == agent else []
            aec.step(action)
        last = aec.observe(agent) | {"action_mask": np.eye(63, dtype=np.int8)[WAIT]}
        seen = [{"observation": step[0], "action_mask": step[4]["action_mask"]} for step in steps]
        assert data_equivalence(seen, [*(views or [last]), last], exact=True)
        assert aec.record() == record
        game, ending = onze.Game.from_record(record), steps[-1][4]
        assert sum(step[1] for step in steps) == pytest.approx(game.returns[info["seat"]])
        assert np.flatnonzero(ending["winners"]).tolist() == game.winners
        assert ending["is_success"] == (info["seat"] in game.winners)
        assert not any(step[3] for step in steps)


def test_waiting_collects_a_result_from_before_the_first_move():
    env = make(opponent=Lowest(), seat=1, episode="round", illegal_action="raise")
    _, info = env.reset(seed=0, options={"cards": SEAT_1_NEVER_MOVES})
    assert np.flatnonzero(info["action_mask"]).tolist() == [WAIT]
    with pytest.raises(onze.IllegalActionError, match=r"legal actions are \[62\]"):
        env.step(4)
    assert env.step(WAIT)[1:3] == (-1, True)
    assert env.step(WAIT)[1:3] == (0, True)


def test_points_from_before_the_first_move_come_with_it():
    env = make(opponent=Lowest(), seat=1, reward="points")
    env.reset(seed=0, options={"cards": [*SEAT_1_NEVER_MOVES, 1, 3, 10, 2, 7, 4, 9]})
    assert env.step(10)[1] == -1


@pytest.mark.parametrize("options", EXTREMES)
def test_observations_lie_in_the_space(options):
    env = make(**options)
    first, _ = env.reset(seed=0)
    for observation in [first, *(step[0] for step in play_single(env, np.random.default_rng(0)))]:
        assert observation.dtype == np.float32
        assert observation in env.observation_space


def test_unseen_cards_change_nothing_that_the_learner_gets():
    env, views = make(seat=0, aside_face_up=False, render_mode="ansi"), []
    for aside, held in [([1, 3], 2), ([9, 10], 6)]:
        views.append((env.reset(seed=0, options={"cards": [*aside, 11, held, 5]}), env.render()))
    assert data_equivalence(*views, exact=True)


def test_the_default_view_stays_the_learners():
    texts = []
    for view in [None, 1, 0]:
        env = make(seat=1, render_mode="ansi", render_view=view)
        env.reset(seed=0)
        list(play_single(env, np.random.default_rng(0)))
        texts.append(env.render())
    assert texts[0] == texts[1] != texts[2]


def test_opponents_sit_in_playing_order_after_the_learner():
    first, second = Lowest(), Lowest()
    env = make(opponent=[first, second], seat=1, num_players=3)
    env.reset(seed=0, options={"cards": [1, 7, 2, 3, 9, 4]})  # only seat 0 has moved
    assert (first.batches, second.batches) == ([], [1])


def test_a_new_opponent_waits_for_the_next_episode():
    old, new, generator = Lowest(), Lowest(), np.random.default_rng(0)
    env = make(opponent=old, target_score=50)
    env.reset(seed=0)
    env.set_opponent(new)
    list(play_single(env, generator))
    assert len(old.batches) > 5
    assert not new.batches
    old.batches.clear()
    env.reset()
    list(play_single(env, generator))
    assert new.batches
    assert not old.batches


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_as_the_original_does(clone):
    env, generator = make(opponent=["random", "greedy"], num_players=3), np.random.default_rng(0)
    env.reset(seed=0)
    for _ in range(30):
        twin, action = clone(env), choose(env.action_masks(), generator)
        step = env.step(action)
        assert data_equivalence(twin.step(action), step, exact=True)
        assert twin.record() == env.record()
        assert not step[2] or data_equivalence(twin.reset(), env.reset(), exact=True)


def test_tianshous_form_holds_the_same_observation_and_mask():
    env, plain = onze.tianshou.Env(opponent="greedy"), make(opponent="greedy")
    steps = [(env.reset(seed=0), plain.reset(seed=0))]
    action = env.action_masks().argmax()
    steps.append((env.step(action), plain.step(action)))
    for (seen, *_), (observation, *_, info) in steps:
        assert seen in env.observation_space
        assert data_equivalence(seen, {"obs": observation, "mask": info["action_mask"]}, exact=True)


def test_an_illegal_action_forfeits_by_default():
    env = make(seat=0)
    env.reset(seed=0)
    with pytest.warns(UserWarning, match="MaskableEvalCallback"):
        _, reward, terminated, truncated, info = env.step(WAIT)
    assert (reward, terminated, truncated) == (-1, True, False)
    assert info["illegal_action"]
    assert info["winners"].tolist() == [False, True]
    assert np.flatnonzero(env.action_masks()).tolist() == [WAIT]
    assert onze.Game.from_record(env.record()).returns == [-1, 1]
    with warnings.catch_warnings(action="error"):
        assert env.step(0)[1] == 0  # a game is forfeited once
    assert env.record()["forfeit"] == WAIT


@pytest.mark.parametrize("action", [None, 11.0, True, [11], -1, 63, 2**63, 2**70])
def test_what_is_no_action_is_refused_and_forfeits_nothing(action):
    env = make(seat=0)
    env.reset(seed=0)
    before = env.record()
    with pytest.raises(OnzeError, match="action"):
        env.step(action)
    assert env.record() == before


def test_an_opponent_that_fails_changes_nothing():
    class Flaky(Lowest):
        broken = False

        def __call__(self, observations, masks):
            return super().__call__(observations, masks) * (np.nan if self.broken else 1)

    opponent, cards = Flaky(), {"cards": [1, 3, 7, 9, 4, 2]}
    env, steady = make(opponent=opponent, seat=0), make(opponent=Lowest(), seat=0)
    env.reset(seed=0, options=cards)
    steady.reset(seed=0, options=cards)
    opponent.broken = True
    with pytest.raises(OnzeError, match="policy Flaky returned NaN"):
        env.step(10)
    opponent.broken = False
    assert data_equivalence(env.step(10), steady.step(10), exact=True)
    assert env.record() == steady.record()
    assert env.decisions == len(env.record()["actions"])

    late = make(opponent=opponent, seat=1)
    late.reset(seed=0)
    before = late.record(), late.action_masks().tolist(), late.decisions
    opponent.broken = True
    with pytest.raises(OnzeError, match="policy Flaky returned NaN"):
        late.reset(seed=1)
    assert (late.record(), late.action_masks().tolist(), late.decisions) == before
    assert late.decisions == len(late.record()["actions"]) > 0


@pytest.mark.parametrize("method", ["step", "action_masks", "record"])
def test_use_before_reset_is_refused(method):
    with pytest.raises(OnzeError, match="reset"):
        getattr(make(), method)(*[0][: method == "step"])


def test_an_opponent_may_be_any_spec_that_the_agents_package_loads():
    path = next(Path(onze_agents.__file__).parent.rglob("match-2.safetensors"))
    records = []
    for opponent in ("ppo", path, str(path), "ppo?deterministic=false"):
        env = make(opponent=opponent)
        env.reset(seed=0)
        list(play_single(env, np.random.default_rng(0)))
        records.append(env.record())
    assert records == [records[0]] * 4
    with pytest.raises(OnzeError, match="made for num_players=2"):
        make(opponent=path, num_players=3)


def test_assigning_the_opponent_changes_it_and_other_arguments_warn():
    env, first, second = make(seat=1), Lowest(), Lowest()
    assert env.opponent == "random"
    env.opponent = first
    env.reset(seed=0)
    gymnasium.Wrapper(env).set_wrapper_attr("opponent", second)
    env.reset(seed=0)
    assert first.batches == second.batches != []
    for name, value in [("seat", 0), ("num_players", 3), ("render_mode", "ansi")]:
        with pytest.warns(OnzeWarning, match=f"setting {name} does not change"):
            setattr(env, name, value)


@pytest.mark.parametrize("build", [make, lambda: gymnasium.make_vec("onze:Onze-v0", 3)])
def test_gymnasiums_own_seed_and_generator_deal_the_games(build):
    env, other = build(), build()
    first = env.reset()
    assert data_equivalence(env.reset(seed=env.np_random_seed), first, exact=True)
    env.np_random, other.np_random = np.random.default_rng(5), np.random.default_rng(5)
    assert data_equivalence(env.reset(), other.reset(), exact=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"opponent": "nobody"}, "no policy is named 'nobody'.*counter"),
        ({"opponent": None}, "not a Policy"),
        ({"opponent": Lowest}, "not a Policy"),
        ({"opponent": ["random", "random"]}, "list of 1"),
        ({"opponent": ForThree()}, "made for num_players=3, but this game has num_players=2"),
        ({"opponent": "runs/a"}, "path does not exist"),
        ({"seat": 2}, "seat must be from 0 to 1"),
        ({"oponent": "random"}, "unknown option 'oponent'; did you mean 'opponent'"),
        ({"num_player": 3}, "did you mean 'num_players'"),
        ({"seed": 0}, r"reset\(seed=...\)"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(OnzeError, match=message):
        make(**arguments)
