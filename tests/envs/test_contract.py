"""What every environment promises.

Each environment has a driver that shows it as one seat in one game, so that a promise is written
once. A new environment needs only a driver in `DRIVERS`.
"""

import collections
import copy
import json
import pickle
import random
import warnings
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

import onze
import onze.tianshou
from env_helpers import EXTREMES, GAMES, WAIT, ForThree, Lowest, choose
from onze import IllegalActionError, OnzeError, OnzeWarning, onze_v0
from onze.core.options import VARIANTS


class Turn(NamedTuple):
    observation: np.ndarray
    mask: np.ndarray
    reward: float
    done: bool
    info: dict
    everything: Any  # as the environment handed it out


class Aec:
    """The driver moves for the other seats, as `Lowest` does."""

    default = "raise"

    def __init__(self, seat=0, **arguments):
        self.env, self.agent = onze_v0.env(**arguments), f"player_{seat}"
        self.space = self.env.observation_space(self.agent)["observation"]

    def reset(self, seed=None):
        self.env.reset(seed=seed)
        return self.next_turn()

    def step(self, action):
        self.env.step(action)
        return self.next_turn()

    def next_turn(self):
        while self.env.agent_selection != self.agent:
            seen, _, terminated, _, _ = self.env.last()
            self.env.step(None if terminated else seen["action_mask"].argmax())
        seen, reward, terminated, truncated, info = last = self.env.last()
        assert set(self.env.terminations.values()) == {terminated}
        assert not truncated
        return Turn(seen["observation"], seen["action_mask"], reward, terminated, info, last)

    def text(self):
        return self.env.render()


class Single:
    default = "forfeit"

    def __init__(self, **arguments):
        self.env = self.make(**{"seat": 0, "opponent": Lowest()} | arguments)

    def make(self, **arguments):
        return gymnasium.make("onze:Onze-v0", **arguments)

    @property
    def space(self):
        return self.env.observation_space

    def reset(self, seed=None):
        seen, info = self.env.reset(seed=seed)
        return self.turn(seen, 0.0, False, False, info)

    def step(self, action):
        return self.turn(*self.env.step(action))

    def turn(self, seen, reward, terminated, truncated, info):
        assert not truncated
        assert np.array_equal(self.env.action_masks(), info["action_mask"])
        return Turn(seen, info["action_mask"], reward, terminated, info, (seen, info))

    def text(self):
        return self.env.render()


class Tianshou(Single):
    default = "raise"

    def make(self, **arguments):
        return onze.tianshou.Env(**arguments)

    @property
    def space(self):
        return self.env.observation_space["obs"]

    def turn(self, seen, reward, terminated, truncated, info):
        assert seen in self.env.observation_space
        info = info | {"action_mask": seen["mask"]}
        return super().turn(seen["obs"], reward, terminated, truncated, info)


class Vector(Single):
    """The first of two games. The other takes its lowest legal action."""

    mode = None

    def make(self, **arguments):
        return gymnasium.make_vec("onze:Onze-v0", 2, vectorization_mode=self.mode, **arguments)

    @property
    def space(self):
        return self.env.single_observation_space

    def reset(self, seed=None):
        observations, infos = self.env.reset(seed=seed)
        return self.turn(observations, *np.zeros((3, 2)), infos)

    def step(self, action):
        return self.turn(*self.env.step([action, self.env.call("action_masks")[1].argmax()]))

    def turn(self, *step):
        observations, rewards, terminated, truncated, infos = step
        assert not truncated.any()
        info = {key: infos[key][0] for key in infos if infos.get(f"_{key}", [False])[0]}
        return Turn(observations[0], info["action_mask"], rewards[0], terminated[0], info, step)

    def text(self):
        return self.env.render()[0]


class SyncVector(Vector):
    mode = "sync"


class Sb3(Single):
    """The first of two games, which restarts in the step that ends it."""

    default = "raise"

    def make(self, **arguments):
        pytest.importorskip("stable_baselines3")
        return onze.sb3.VecEnv(2, **arguments)

    def reset(self, seed=None):
        if seed is not None:
            self.env.seed(seed)
        return self.turn(self.env.reset(), [0.0], [False], [{}])

    def step(self, action):
        return self.turn(*self.env.step([action, self.env.action_masks()[1].argmax()]))

    def turn(self, *step):
        observations, rewards, done, infos = step
        masks = self.env.env_method("action_masks")
        seen = infos[0]["terminal_observation"] if done[0] else observations[0]
        return Turn(seen, masks[0], rewards[0], done[0], infos[0], (step, masks))

    def text(self):
        return self.env.env_method("render", indices=0)[0]


WITH_OPPONENTS = [Single, Tianshou, Vector, Sb3]
DRIVERS = [Aec, *WITH_OPPONENTS]
every_env = pytest.mark.parametrize("driver", DRIVERS)
every_env_with_opponents = pytest.mark.parametrize("driver", WITH_OPPONENTS)


def episode(game, seed):
    """Yield each turn of a learner that plays at random."""
    generator, turn = np.random.default_rng(seed), game.reset(seed)
    yield turn
    while not turn.done:
        turn = game.step(choose(turn.mask, generator))
        yield turn


def is_decision(turn):
    return not turn.done and not turn.mask[WAIT]


def same(ours, theirs):
    return data_equivalence(ours, theirs, exact=True)


def replay(seed, seat, observation="features", **options):
    """That episode in `onze.Game`: what the seat sees and may do at each decision, and the end."""
    aec = Aec(seat, **options)
    list(episode(aec, seed))
    record, game, decisions = aec.env.record(), onze.Game(**options), []
    cards, actions = iter(record["cards"]), iter(record["actions"])
    while game.actor != onze.OVER:
        if game.actor == seat:
            decisions.append((game.observe(seat, observation), game.legal_actions()))
        game.apply(next(cards if game.actor == onze.CHANCE else actions))
    return decisions, game


@every_env
@pytest.mark.parametrize("arguments", GAMES)
def test_a_seat_gets_its_own_observations_masks_rewards_and_result(driver, arguments):
    for seat in range(arguments.get("num_players", 2)):
        game = driver(seat=seat, **arguments)
        *earlier, last = turns = list(episode(game, seat))
        decisions, ended = replay(seat, seat, **arguments)
        seen = [(t.observation, np.flatnonzero(t.mask).tolist()) for t in turns if is_decision(t)]
        assert same(seen, decisions)
        assert same(last.observation, ended.observe(seat, arguments.get("observation", "features")))
        assert sum(turn.reward for turn in turns) == pytest.approx(ended.returns[seat], abs=1e-5)
        assert np.flatnonzero(last.info["winners"]).tolist() == ended.winners
        assert driver is Aec or last.info["is_success"] == (seat in ended.winners)
        assert not any("winners" in turn.info for turn in earlier)


@every_env
def test_a_seat_that_never_moves_is_paid(driver):
    game, never_moved = driver(seat=1, episode="round"), 0
    for seed in range(20):
        turns = list(episode(game, seed))
        if not any(map(is_decision, turns)):
            never_moved += 1
            _, ended = replay(seed, 1, episode="round")
            assert sum(turn.reward for turn in turns) == ended.returns[1] != 0
    assert never_moved


@every_env
def test_unseen_cards_change_nothing_that_a_seat_gets(driver):
    game = driver(seat=1, variant="tiny", render_mode="ansi", render_view=1)
    views, deals = {}, collections.defaultdict(set)
    for seed in range(30):
        decisions, ended = replay(seed, 1, "history", variant="tiny")
        turns = filter(is_decision, episode(game, seed))
        for (history, _), turn in zip(decisions, turns, strict=True):
            view = turn.observation, turn.mask, turn.info, game.text()
            assert same(views.setdefault(history.tobytes(), view), view)
            deals[history.tobytes()].add(tuple(ended.record()["cards"][:4]))
    assert max(map(len, deals.values())) > 1


@every_env
@pytest.mark.parametrize("kind", ["features", "history", "match_history"])
def test_every_observation_lies_in_its_space(driver, kind):
    for options in EXTREMES:
        game = driver(observation=kind, **options)
        for turn in episode(game, 0):
            assert turn.observation.dtype == np.float32
            assert turn.observation in game.space


@every_env
def test_the_space_names_its_game(driver):
    games = [{"variant": "small"}, {"num_players": 3, "target_score": 5}]
    spaces = [driver(observation="history", **options).space for options in games]
    for options, space in zip(games, spaces, strict=True):
        expected = {"observation": "history", "options": onze.Game(**options).options}
        assert json.loads(json.dumps(space.onze)) == expected


@every_env_with_opponents
def test_a_learners_mask_is_never_empty(driver):
    game = driver(seat=1, episode="round")
    assert all(turn.mask.any() for seed in range(20) for turn in episode(game, seed))


@every_env
@pytest.mark.parametrize("rule", ["raise", "forfeit"])
def test_a_refused_action_changes_nothing(driver, rule):
    game, untouched = driver(illegal_action=rule), driver()
    legal = np.flatnonzero(game.reset(0).mask).tolist()
    untouched.reset(0)
    for action in (-1, 63, 2**70, None, float(legal[0]), str(legal[0]), [legal[0]]):
        with pytest.raises(OnzeError, match="action"):
            game.step(action)
    if rule == "raise":
        with pytest.raises(IllegalActionError) as refusal:
            game.step(WAIT)
        for part in (f"legal actions are {legal}", "action_masks=", "MaskableEvalCallback"):
            assert part in str(refusal.value)
    assert same(game.step(legal[0]), untouched.step(legal[0]))


@every_env
def test_a_forfeit_ends_the_episode_and_warns_once(driver):
    game = driver(num_players=3, illegal_action="forfeit")
    game.reset(0)
    with pytest.warns(OnzeWarning, match="legal actions are.*MaskableEvalCallback.*forfeits"):
        turn = game.step(WAIT)
    assert (turn.reward, turn.done, turn.info["illegal_action"]) == (-1, True, True)
    assert turn.info["winners"].tolist() == [False, True, True]
    assert not any("illegal_action" in turn.info for turn in episode(game, 0))
    game.reset(0)
    with warnings.catch_warnings(action="error"):
        assert game.step(WAIT).info["illegal_action"]


@pytest.mark.parametrize("driver", [*DRIVERS, SyncVector])
def test_an_illegal_action_never_passes_silently(driver):
    game = driver()
    game.reset(0)
    expected = {"raise": pytest.raises(IllegalActionError), "forfeit": pytest.warns(OnzeWarning)}
    with expected[driver.default]:
        game.step(WAIT)


@every_env
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda game: pickle.loads(pickle.dumps(game))])
def test_a_copy_goes_on_as_the_original_does(driver, clone):
    opponent = {} if driver is Aec else {"opponent": ["random", "greedy"]}
    game = driver(num_players=3, reward="points", observation="match_history", **opponent)
    turn = game.reset(0)
    while not turn.done:
        twin, action = clone(game), turn.mask.argmax()
        turn = game.step(action)
        assert same(twin.step(action), turn)
    assert same(clone(game).reset(), game.reset())


@every_env
def test_one_seed_gives_one_game_whatever_else_goes_on(driver):
    arguments = {} if driver is Aec else {"opponent": "random", "seat": None}
    expected = list(episode(driver(**arguments), 5))
    game, other = driver(**arguments), driver(**arguments)
    game.reset(1)
    for ours, theirs in zip(episode(game, 5), expected, strict=True):
        assert same(ours, theirs)
        np.random.random(), random.random(), other.reset()
    assert not same(list(episode(game, 6)), expected)


def arrays_in(value):
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, dict | tuple | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(part)


@every_env
def test_arrays_handed_out_are_the_callers_own(driver):
    game = driver()
    handed = [(turn, copy.deepcopy(turn)) for turn in episode(game, 0)]
    game.reset()
    assert all(same(now, then) for now, then in handed)
    turn, generator = game.reset(0), np.random.default_rng(0)
    for _, expected in handed[1:]:
        action = choose(turn.mask, generator)
        for array in arrays_in(turn.everything):
            array[...] = 1
        turn = game.step(action)
        assert same(turn, expected)


@every_env_with_opponents
def test_an_opponent_is_swapped_only_between_episodes(driver):
    game, unchanged, changed = driver(), driver(), driver(opponent="greedy")
    for ours, theirs in zip(episode(game, 0), episode(unchanged, 0), strict=True):
        assert same(ours.observation, theirs.observation)
        game.env.set_opponent("greedy")
    expected = list(episode(changed, 1))
    assert same(list(episode(game, 1)), expected)
    assert not same(list(episode(unchanged, 1)), expected)


class Interrupted(Lowest):
    calls_left = -1

    def __call__(self, observations, masks):
        self.calls_left -= 1
        if self.calls_left == 0:
            raise KeyboardInterrupt
        return super().__call__(observations, masks)


@every_env_with_opponents
def test_a_call_that_stops_halfway_changes_nothing(driver):
    opponent, arguments = Interrupted(), {"num_players": 3, "observation": "match_history"}
    game, steady = driver(opponent=opponent, seat=2, **arguments), driver(seat=2, **arguments)

    def after_each_interruption(call, argument):
        for calls in range(1, 100):
            opponent.calls_left = calls
            try:
                return call(argument)
            except KeyboardInterrupt:
                interruptions.append(calls)

    interruptions = []
    turn = after_each_interruption(game.reset, 0)
    assert same(turn, steady.reset(0))
    while not turn.done:
        action = turn.mask.argmax()
        turn = after_each_interruption(game.step, action)
        assert same(turn, steady.step(action))
    assert max(interruptions) >= 2
    assert game.env.decisions == steady.env.decisions > 0


@every_env_with_opponents
def test_any_sequence_lists_the_opponents(driver):
    names = ["greedy", "random"]
    expected = list(episode(driver(opponent=names, num_players=3), 0))
    listed = collections.UserList(names)
    for opponent in (listed, onze.Pool({"both": listed}, collections.UserList([1]))):
        turns = episode(driver(opponent=opponent, num_players=3), 0)
        assert same([turn.observation for turn in turns], [turn.observation for turn in expected])


@every_env
def test_every_variant_is_played(driver):
    for variant, options in VARIANTS.items():
        named, spelt_out = driver(variant=variant), driver(**options)
        assert named.space.onze == spelt_out.space.onze
        assert same(named.reset(0), spelt_out.reset(0))


@every_env
def test_a_bad_argument_is_named(driver):
    mistakes = [
        ({"num_player": 3}, "did you mean 'num_players'"),
        ({"num_players": 5}, "num_players"),
        ({"variant": "small", "episode": "match"}, "'small' has episode='round'"),
        ({"variant": "smal"}, "'small'"),
        ({"varient": "small"}, "did you mean 'variant'"),
        ({"observation": "state"}, "observation"),
        ({"illegal_action": "ignore"}, "illegal_action"),
        ({"render_mode": "text"}, "render_mode"),
        ({"render_view": 2}, "render_view"),
        ({"render_view": "everything"}, "render_view"),
    ]
    about_opponents = [
        ({"opponent": "nobody"}, "no policy is named 'nobody'.*counter"),
        ({"opponent": None}, "not a Policy"),
        ({"opponent": Lowest}, "not a Policy"),
        ({"opponent": ["random", "random"]}, "list of 1"),
        ({"opponent": ForThree()}, "made for num_players=3, but this game has num_players=2"),
        ({"opponent": "runs/a"}, "path does not exist"),
        ({"oponent": "random"}, "unknown option 'oponent'; did you mean 'opponent'"),
        ({"seat": 2}, "seat must be from 0 to 1"),
    ]
    for arguments, message in mistakes + ([] if driver is Aec else about_opponents):
        with warnings.catch_warnings(action="ignore"), pytest.raises(OnzeError, match=message):
            driver(**arguments)


@every_env
def test_an_argument_cannot_change_later(driver):
    env = driver().env
    changes = {"render_mode": "ansi"}
    if driver is not Aec:
        changes |= {"seat": 1, "num_players": 3, "variant": "tiny", "illegal_action": "raise"}
    for name, value in changes.items():
        with pytest.raises(OnzeError, match=f"make a new one with {name}={value!r}"):
            setattr(env, name, value)
    assert env.render_mode is None


@every_env
def test_a_step_before_reset_is_refused(driver):
    with pytest.raises(OnzeError, match=r"call reset\(\) first"):
        driver().step(0)
