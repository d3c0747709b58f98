import collections
import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from env_helpers import ForThree, Lowest, play_single
from onze import OnzeError, Pool


def make(count, pool, **arguments):
    return gymnasium.make_vec("onze:Onze-v0", count, opponent=pool, **arguments)


def first_opponents(envs, seed=0):
    """Whom each game's first episode was against."""
    _, infos = envs.reset(seed=seed)
    names = np.full(envs.num_envs, None)
    while None in names:
        _, _, done, _, infos = envs.step(infos["action_mask"].argmax(axis=1))
        assert np.array_equal(infos.get("_opponent", done & False), done)
        names = np.where(np.equal(names, None), infos.get("opponent"), names)
    return names


def test_members_are_drawn_by_weight_and_apart_from_the_seat():
    pool = Pool({"a": "random", "never": "random", "b": "greedy"}, weights=[3, 0, 1])
    envs = make(4000, pool, episode="round")
    seats = envs.reset(seed=0)[1]["seat"]
    names = first_opponents(envs)
    assert set(names) == {"a", "b"}
    for seat in (0, 1):
        assert np.mean(names[seats == seat] == "a") == pytest.approx(0.75, abs=0.04)


@pytest.mark.parametrize("players", [2, 3])
def test_an_episode_is_the_one_that_the_named_member_plays_alone(players):
    members = {"random": "random", "mixed": ["greedy", Lowest()][: players - 1], "low": Lowest()}
    env = gymnasium.make("onze:Onze-v0", opponent=Pool(members), num_players=players)
    alone, met = gymnasium.make("onze:Onze-v0", num_players=players), set()
    for seed in range(12):
        env.reset(seed=seed)
        *earlier, last = play_single(env, np.random.default_rng(seed))
        assert not any("opponent" in step[4] for step in earlier)
        met.add(last[4]["opponent"])
        alone.opponent = members[last[4]["opponent"]]
        alone.reset(seed=seed)
        list(play_single(alone, np.random.default_rng(seed)))
        assert alone.record() == env.record()
    assert met == set(members)


@pytest.mark.parametrize("mode", ["native", "sync"])
def test_a_change_waits_for_each_games_next_episode(mode):
    pool = Pool({"old": "greedy"})
    envs = make(6, pool, vectorization_mode=None if mode == "native" else mode)
    _, infos = envs.reset(seed=0)
    pool.add("new", "random")
    pool.remove("old")
    met = collections.defaultdict(list)
    while min(len(met[row]) for row in range(6)) < 2:
        _, _, done, _, infos = envs.step(infos["action_mask"].argmax(axis=1))
        for row in np.flatnonzero(done):
            met[row].append(infos["opponent"][row])
    assert all(names[:2] == ["old", "new"] for names in met.values())


@pytest.mark.slow
def test_another_process_follows_a_pool_only_when_it_is_sent_again():
    pool = Pool({"old": "greedy"})
    arguments = {"vectorization_mode": "async", "vector_kwargs": {"context": "spawn"}}
    envs = make(1, pool, episode="round", **arguments)
    pool.add("new", "random")
    pool.weights["old"] = 0
    assert first_opponents(envs).tolist() == ["old"]
    envs.call("set_opponent", pool)
    assert first_opponents(envs).tolist() == ["new"]
    envs.close()


def test_weights_change_one_by_one_or_all_at_once():
    pool = Pool(["random", "greedy"])
    envs = make(40, pool, episode="round")
    pool.weights["random"] = 0
    assert set(first_opponents(envs)) == {"greedy"}
    pool.weights = np.array([0.2, 0])
    assert set(first_opponents(envs)) == {"random"}
    pool.weights = {"greedy": 2, "random": 0}
    pool.add("greedy", Lowest())
    assert pool.weights == {"random": 0, "greedy": 2}
    pool.weights["greedy"] = 0
    with pytest.raises(OnzeError, match="no member with a weight above 0"):
        envs.reset()


def test_a_policy_in_several_members_is_asked_once():
    shared = Lowest()
    make(50, Pool({"a": shared, "b": shared}), seat=1).reset(seed=0)
    assert shared.batches[0] == 50


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_as_the_original_does(clone):
    pool = Pool(["random", "greedy"])
    env = gymnasium.make("onze:Onze-v0", opponent=pool, episode="round")
    env.reset(seed=0)
    for turn in range(20):
        pool.add(f"new {turn}", Lowest())
        twin, action = clone(env), env.action_masks().argmax()
        step = env.step(action)
        assert data_equivalence(twin.step(action), step, exact=True)
        assert not step[2] or data_equivalence(twin.reset(), env.reset(), exact=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda pool: pool.add("x", "nobody"), "no policy is named 'nobody'"),
        (lambda pool: pool.add("x", ForThree()), "opponent 'x' was made for num_players=3"),
        (lambda pool: pool.add("x", Pool()), "not a Policy"),
        (lambda pool: pool.add(7, "random"), "must be a string"),
        (lambda pool: pool.add("x", "random", -1), "weight of 'x'"),
        (lambda pool: pool.remove("gredy"), "did you mean 'greedy'"),
        (lambda pool: pool.weights.update(gredy=1), "did you mean 'greedy'"),
        (lambda pool: pool.weights.update(greedy=np.nan), "weight of 'greedy'"),
        (lambda pool: setattr(pool, "weights", [2, np.inf]), "finite"),
        (lambda pool: setattr(pool, "weights", [0, 0]), "above 0"),
        (lambda pool: setattr(pool, "weights", [1]), "one number for each"),
        (lambda pool: setattr(pool, "weights", {"random": 5}), "one number for each"),
        (lambda pool: Pool(pool), r"Pool\(pool.members, pool.weights\)"),
        (lambda pool: Pool(pool.members, pool), "weights must be a list or a dict"),
        (lambda _: Pool("random"), "members must be a dict"),
        (lambda _: Pool({"random", "greedy"}), "members must be a dict"),
        (lambda pool: setattr(pool, "weights", {1, 2}), "a list or a dict"),
        (lambda _: Pool([Lowest()]), "members must be a dict"),
        (lambda _: Pool(["random", "random"]), "different names"),
        (lambda pool: make(2, [pool, "random"], num_players=3), "make the list a member"),
    ],
)
def test_a_bad_change_is_refused_and_changes_nothing(change, message):
    pool = Pool(["random", "greedy"])
    envs = make(8, pool, episode="round")
    before = first_opponents(envs)
    with pytest.raises(OnzeError, match=message):
        change(pool)
    assert pool.weights == {"random": 1, "greedy": 1}
    assert np.array_equal(first_opponents(envs), before)
