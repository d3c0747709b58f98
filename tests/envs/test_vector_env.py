import gc
import weakref

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import NormalizeReward, RecordEpisodeStatistics

import onze
from env_helpers import LEARNER_GAMES, WAIT, Lowest
from onze import OnzeError


def make(count, **arguments):
    return gymnasium.make_vec("onze:Onze-v0", num_envs=count, **arguments)


def random_step(env, generator):
    return env.step(onze.sample_actions(env.action_masks(), generator))


def as_lists(value):
    if isinstance(value, dict):
        return {key: as_lists(entry) for key, entry in value.items()}
    if isinstance(value, tuple) or getattr(value, "dtype", None) == np.dtype(object):
        return [as_lists(entry) for entry in value]
    return value if isinstance(value, str | None) else (value.dtype, value.tolist())


@pytest.mark.filterwarnings("ignore:.*forfeits")
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("arguments", LEARNER_GAMES)
def test_it_gives_what_a_loop_over_single_envs_gives(arguments, mode):
    native = make(4, autoreset_mode=mode, **arguments)
    loop = make(4, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **arguments)
    assert not isinstance(native, SyncVectorEnv)
    assert native.metadata["autoreset_mode"] == mode
    assert native.observation_space == loop.observation_space
    assert native.action_space == loop.action_space
    assert as_lists(native.reset(seed=7)) == as_lists(loop.reset(seed=7))
    generator, endings = np.random.default_rng(0), 0
    for _ in range(40):
        actions = onze.sample_actions(native.action_masks(), generator)
        actions[generator.random(4) < 0.03] = 61  # seldom legal
        step = native.step(actions)
        assert as_lists(step) == as_lists(loop.step(actions))
        endings += step[2].sum()
        if mode == AutoresetMode.DISABLED and step[2].any():
            observations, _ = native.reset(options={"reset_mask": step[2]})
            assert np.array_equal(observations, loop.reset(options={"reset_mask": step[2]})[0])
    assert endings >= 4


def test_the_step_after_an_ending_ignores_its_action():
    env, generator = make(16, episode="round"), np.random.default_rng(0)
    env.reset(seed=0)
    done = random_step(env, generator)[2]
    assert 0 < done.sum() < 16
    actions = np.where(done, -5, onze.sample_actions(env.action_masks(), generator))
    _, rewards, terminated, _, _ = env.step(actions)
    assert not rewards[done].any()
    assert not terminated[done].any()


def test_seats_are_drawn_evenly_and_apart_from_the_cards():
    drawn, fixed = make(3000, num_players=3), make(3000, num_players=3, seat=0)
    seats = drawn.reset(seed=0)[1]["seat"]
    hands = fixed.reset(seed=0)[0][:, onze.observation_layout()["hand"]]
    assert np.bincount(seats) == pytest.approx([1000] * 3, abs=100)
    assert np.abs(np.corrcoef(seats, hands.T)[0, 1:]).max() < 0.07
    assert np.mean(drawn.reset()[1]["seat"] == seats) == pytest.approx(1 / 3, abs=0.035)


def test_a_random_learner_breaks_even_and_often_never_moves_from_seat_1():
    env, generator = make(10_000, episode="round"), np.random.default_rng(0)
    _, infos = env.reset(seed=0)
    assert infos["action_mask"][infos["seat"] == 1, WAIT].mean() == pytest.approx(0.23, abs=0.025)
    returns, playing = np.zeros(10_000), np.ones(10_000, bool)
    while playing.any():
        _, rewards, done, _, infos = random_step(env, generator)
        assert infos["action_mask"].any(axis=1).all()
        returns += rewards * playing
        playing &= ~done
    assert set(returns) == {-1, 1}
    assert returns.mean() == pytest.approx(0, abs=0.04)


def test_the_batched_space_names_the_game_too():
    env = make(2.0, variant="small")
    assert env.observation_space.onze == env.single_observation_space.onze
    assert env.observation_space.shape[0] == env.num_envs == 2


def test_opponents_move_in_batches():
    opponent = Lowest()
    make(500, opponent=opponent, seat=2, num_players=3).reset(seed=0)
    assert opponent.batches[0] == 500
    assert len(opponent.batches) < 30


def test_each_game_changes_opponent_at_its_own_next_episode():
    old, generator = Lowest(), np.random.default_rng(0)
    env, kept = make(8, opponent=old), make(8, opponent=Lowest())
    changed = make(8, opponent="greedy")
    for each in (env, kept):
        each.reset(seed=0)
    env.set_opponent("greedy")
    first_episode = np.ones(8, bool)
    while first_episode.any():
        step = env.step(env.action_masks().argmax(axis=1))
        expected = kept.step(kept.action_masks().argmax(axis=1))
        assert np.array_equal(step[0][first_episode], expected[0][first_episode])
        first_episode &= ~step[2]
    assert np.array_equal(env.reset(seed=50)[0], changed.reset(seed=50)[0])
    random_step(env, generator)
    env.set_opponent("random")
    env.spec, gone = None, weakref.ref(old)
    del old
    gc.collect()
    assert gone() is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda env, legal: env.step([*legal[:2], WAIT]), "62 is illegal in game 2; the legal"),
        (lambda env, legal: env.step([legal[0], -1, legal[2]]), "-1 is illegal in game 1"),
        (lambda env, legal: env.step(legal[:2]), r"shape \(3,\)"),
        (lambda env, legal: env.step(legal.astype(float)), "must be integers"),
        (lambda env, _: env.reset(seed=[1, 2]), "one integer or 3"),
        (lambda env, _: env.reset(seed=[1, 2, -3]), "seed must be at least 0"),
        (lambda env, _: env.reset(seed="one"), "seed must be an integer"),
        (lambda env, _: env.reset(options={"cards": [1]}), "needs a single one"),
        (lambda env, _: env.reset(options={"reset_mask": [1, 0, 1]}), "3 booleans"),
        (lambda env, _: env.set_opponent("nobody"), "no policy is named"),
        (lambda env, _: env.set_attr("opponent", ["greedy"] * 2), "one value or 3"),
        (lambda env, _: env.call("record"), "only if it has a render_mode"),
    ],
)
def test_bad_input_changes_no_game(call, message):
    env, untouched = make(3, seat=0, illegal_action="raise"), make(3, seat=0)
    env.reset(seed=0)
    untouched.reset(seed=0)
    legal = env.action_masks().argmax(axis=1)
    with pytest.raises(OnzeError, match=message):
        call(env, legal)
    assert as_lists(env.step(legal)) == as_lists(untouched.step(legal))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make(0), "number of games"),
        (lambda: make(10**9), "number of games"),
        (lambda: make(2, autoreset_mode="never"), "autoreset_mode"),
        (lambda: make(2, autoreset="Disabled"), "did you mean 'autoreset_mode'"),
        (lambda: make(2).reset(options={"reset_mask": np.array([True, False])}), "reset"),
    ],
)
def test_a_bad_start_is_refused(call, message):
    with pytest.raises(OnzeError, match=message):
        call()


@pytest.mark.parametrize("mode", [None, "sync"], ids=["native", "sync"])
def test_single_games_are_reached_alike_under_wrappers(mode):
    bare = make(3, vectorization_mode=mode, render_mode="ansi", seat=1)
    env, first, others = RecordEpisodeStatistics(NormalizeReward(bare)), Lowest(), Lowest()
    env.unwrapped.set_attr("opponent", [first, others, others])
    _, infos = env.reset(seed=0)
    assert (first.batches[0], sum(others.batches) > 1) == (1, True)
    assert np.array_equal(env.unwrapped.call("action_masks"), infos["action_mask"])
    assert env.unwrapped.call("render") == env.render()
    assert len({str(record) for record in env.unwrapped.call("record")}) == 3
    assert env.unwrapped.get_attr("action_space") == (env.single_action_space,) * 3
    assert env.unwrapped.call("set_opponent", "greedy") == (None,) * 3
    assert env.unwrapped.get_attr("opponent") == ("greedy",) * 3
    env.step(onze.sample_actions(infos["action_mask"], np.random.default_rng(0)))
    with pytest.raises(AttributeError):
        env.unwrapped.call("nothing")


def test_rendering_shows_each_game_and_changes_none():
    env, plain = make(3, render_mode="ansi"), make(3)
    loop = make(3, render_mode="ansi", vectorization_mode="sync")
    for each in (env, plain, loop):
        each.reset(seed=[4, 2**64 - 1, 0])
    for _ in range(12):
        actions = plain.action_masks().argmax(axis=1)
        assert as_lists(env.step(actions)) == as_lists(plain.step(actions))
        loop.step(actions)
    assert env.render() == loop.render()


def test_gymnasium_can_mix_games_whose_spaces_differ():
    makers = [lambda n=n: gymnasium.make("onze:Onze-v0", target_score=n) for n in (5, 15)]
    envs = gymnasium.vector.SyncVectorEnv(makers, observation_mode="different")
    needed = envs.reset(seed=0)[0][:, onze.observation_layout("features")["points_needed"]]
    assert (needed.max(axis=1) * 11).round().tolist() == [5, 15]
