"""What is particular to "match_history". The contract of every environment runs on it too."""

import gymnasium
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

import onze
import onze.tianshou
from env_helpers import COMPARE, SEAT_1_NEVER_MOVES, Lowest, Remembering, play_aec, play_single
from onze import onze_v0
from onze.records.replaying import positions

LONG = {"observation": "match_history", "target_score": 60}  # more rounds than a row holds
LAYOUT = onze.observation_layout("match_history")


def make(**arguments):
    return gymnasium.make("onze:Onze-v0", **arguments)


def last_round(observation):
    return observation[LAYOUT["earlier_rounds"]][: LAYOUT["draws"].stop]


def test_a_learner_sees_how_a_round_ended_in_which_it_never_moved():
    env = onze.tianshou.Env(opponent=Lowest(), seat=1, observation="match_history")
    seen, _ = env.reset(seed=0, options={"cards": [*SEAT_1_NEVER_MOVES, 1, 3, 10, 2, 7, 4]})
    ended = onze.Game.from_record({"cards": SEAT_1_NEVER_MOVES, "actions": [COMPARE]})
    assert seen in env.observation_space
    assert np.array_equal(last_round(seen["obs"]), ended.observe(1, "history"))
    assert last_round(seen["obs"])[LAYOUT["showdown"]].any()


def test_cards_that_stayed_unseen_in_an_earlier_round_change_nothing():
    views = []
    for aside in ([1, 3], [9, 10]):
        env = onze_v0.env(observation="match_history", aside_face_up=False, render_mode="ansi")
        env.reset(seed=0, options={"cards": [*aside, 11, 2, 5, 1, 3, 10, 2, 7]})
        env.step(COMPARE)
        views.append(([env.observe(agent) for agent in env.agents], env.infos, env.render()))
    assert last_round(views[0][0][1]["observation"]).any()
    assert data_equivalence(*views, exact=True)


def test_given_cards_leave_the_same_memory_as_dealt_ones():
    dealt, given = onze_v0.env(**LONG), onze_v0.env(**LONG)
    dealt.reset(seed=0)
    expected = list(play_aec(dealt, np.random.default_rng(0)))
    given.reset(seed=1, options={"cards": dealt.record()["cards"]})
    assert data_equivalence(list(play_aec(given, np.random.default_rng(0))), expected, exact=True)
    assert expected[-1][1]["observation"][LAYOUT["rounds_played"]] * 11 > 8


def test_a_new_episode_remembers_nothing_of_the_last():
    env = make(**LONG, seat=0)
    first, _ = env.reset(seed=0)
    list(play_single(env, np.random.default_rng(0)))
    assert np.array_equal(env.reset(seed=0)[0], first)
    assert not env.reset()[0][LAYOUT["earlier_rounds"]].any()


def test_an_opponent_that_arrives_late_gets_its_own_seats_match():
    env, opponent = make(target_score=60, seat=0), Remembering()
    env.reset(seed=0)
    env.opponent = opponent
    list(play_single(env, np.random.default_rng(0)))
    env.reset()
    list(play_single(env, np.random.default_rng(0)))
    record = env.record()
    decisions = (game for game in positions(record) if game.actor >= 0)
    for game, action in zip(decisions, record["actions"], strict=True):
        if game.actor == 1:
            mask = np.isin(np.arange(63), game.legal_actions())
            assert opponent(game.observe(1, "match_history")[None], mask[None])[0, action]


def test_a_step_that_fails_after_a_round_has_ended_forgets_nothing():
    class FailsOnce(Remembering):
        armed = False

        def __call__(self, observations, masks):
            self.calls = getattr(self, "calls", 0) + 1
            if self.armed and self.calls % 3 == 0:
                raise KeyboardInterrupt
            return super().__call__(observations, masks)

    opponent, failures = FailsOnce(), 0
    envs, steady = (
        gymnasium.make_vec("onze:Onze-v0", 8, opponent=each, **LONG)
        for each in (opponent, Remembering())
    )
    envs.reset(seed=0)
    steady.reset(seed=0)
    for _ in range(40):
        actions, opponent.armed = envs.action_masks().argmax(axis=1), True
        try:
            step = envs.step(actions)
        except KeyboardInterrupt:
            opponent.armed, failures = False, failures + 1
            step = envs.step(actions)
        assert np.array_equal(step[0], steady.step(actions)[0])
    assert failures > 10
