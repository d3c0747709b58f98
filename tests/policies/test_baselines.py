"""`random`, `greedy` and `counter`, and what all the named baselines promise."""

import hashlib
import pickle

import numpy as np
import pytest
from numba.extending import is_jitted

import onze
from bot_helpers import OPTION_SETS, answer, position, random_steps
from onze.core.policy import ask
from onze.engine.actions import TABLE, WAIT
from onze_agents import evaluate, load
from onze_agents.policies import counter

SCRIPTS = ["random", "greedy", "counter"]
BASELINES = [*SCRIPTS, "ismcts?simulations=40"]

# A named policy keeps its play. If one of these changes, the change needs a new name.
GOLDEN = {
    "random": "75ee07578bdbfeaf",
    "greedy": "e269e8f17e63090b",
    "counter": "659a461a2746f655",
    "ismcts": "9a16bba1c96b0d8b",
}


def action(card, target=-1, value=0):
    return TABLE.index((card, target, value))


def choice(name, game):
    return answer(load(name, **game.options), game).argmax()


@pytest.mark.parametrize("name", GOLDEN)
def test_play_is_pinned(name):
    digest = hashlib.sha256()
    for options in OPTION_SETS:
        policy = load(name, **options)
        games = 2 if name == "ismcts" else 200
        for _, step in random_steps(12, games, 0, policy.observation, **options):
            digest.update(ask(policy, step.observations, step.masks).astype("<f4").tobytes())
    assert digest.hexdigest()[:16] == GOLDEN[name]


@pytest.mark.parametrize("options", OPTION_SETS)
@pytest.mark.parametrize("name", BASELINES)
def test_a_rows_answer_is_legal_and_depends_on_that_row_alone(name, options):
    policy = load(name, **options)
    twin = pickle.loads(pickle.dumps(policy))
    steps, games = (10, 200) if name in SCRIPTS else (3, 3)
    for _, step in random_steps(steps, games, 1, policy.observation, **options):
        answers = ask(policy, step.observations, step.masks)
        backwards = twin(step.observations[:0:-1], step.masks[:0:-1])
        assert np.array_equal(backwards, answers[:0:-1])
        assert name == "random" or (answers.max(axis=1) == 1).all()


@pytest.mark.parametrize("name", BASELINES)
def test_waiting_no_rows_and_wrong_shapes(name):
    policy = load(name)
    row = onze.Game().observe(0, policy.observation)[None]
    wait = np.arange(63)[None] == WAIT
    assert np.array_equal(policy(row, wait.astype(np.int8)), wait)
    assert policy(row[:0], wait[:0]).shape == (0, 63)
    for observations, masks in [(row[:, :-1], wait), (row[0], wait[0]), (row, wait[:, :-1])]:
        with pytest.raises(onze.OnzeError, match="must have shapes"):
            policy(observations, masks)


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_stays_legal_on_rows_that_no_game_gives(name):
    generator = np.random.default_rng(0)
    size = len(onze.Game().observe(0))
    rows = generator.choice([0, 0, 1, 1, -7, 1e30, np.nan], (2000, size)).astype(np.float32)
    masks = generator.random((2000, 63)) < 0.3
    assert not ask(load(name), rows, masks)[~masks].any()


def test_read_only_arrays_compile_nothing_again():
    *_, (_, step) = random_steps(2)
    expected = ask(load("counter"), step.observations, step.masks)
    step.observations.flags.writeable = step.masks.flags.writeable = False
    assert np.array_equal(load("counter")(step.observations, step.masks), expected)
    assert max(len(code.signatures) for code in vars(counter).values() if is_jitted(code)) == 1


def test_random_is_uniform():
    for _, step in random_steps(5):
        expected = step.masks / step.masks.sum(axis=1, keepdims=True)
        assert np.allclose(load("random")(step.observations, step.masks), expected)


@pytest.mark.parametrize("options", OPTION_SETS)
@pytest.mark.parametrize("name", ["greedy", "counter"])
def test_england_is_played_only_when_forced(name, options):
    policy = load(name)
    for _, step in random_steps(10, 200, **options):
        plays_england = policy(step.observations, step.masks)[:, action(6)] > 0
        assert (step.masks[plays_england].sum(axis=1) == 1).all()


# The first five steps are the two cards aside, seat 0's card, seat 1's, and seat 0's draw.
@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ((1, 2, 10, 5, 4), action(4)),
        ((1, 2, 10, 5, 6), action(10)),
        ((1, 2, 10, 5, 3), action(10)),  # a 3 would give the 10 away
        ((3, 2, 10, 5, 1), action(1, 1)),
        ((1, 2, 10, 5, 6, action(10), 4, action(4), 9), action(9, value=10)),
    ],
)
def test_greedy_keeps_the_best_safe_card(steps, expected):
    assert choice("greedy", position(*steps)) == expected


def test_greedy_remembers_nothing():
    memory = ("unseen", "piles", "may_hold", "last_played", "kept_over", "shown_card", "shown_to")
    for _, step in random_steps(10, 200, num_players=3):
        blank = step.observations.copy()
        for block in memory:
            blank[:, onze.observation_layout()[block]] = 0
        greedy = load("greedy")
        assert np.array_equal(greedy(blank, step.masks), greedy(step.observations, step.masks))


@pytest.mark.parametrize("seen", [5, 7, 9, 10])
def test_counter_names_the_card_that_it_saw(seen):
    game = position(1, 3, 6, seen, 2, action(2, 1), 4, action(4), 11)
    assert choice("counter", game) == action(11, 1, seen)


def test_counter_takes_a_high_card_that_it_saw_and_beats_a_low_one():
    def after_seeing(card, drawn):
        return choice("counter", position(1, 8, 9, card, 2, action(2, 1), 4, action(4), drawn))

    assert after_seeing(11, drawn=3) == action(3, 1) != after_seeing(7, drawn=3)
    assert after_seeing(7, drawn=5) == action(5, 1)


def test_counter_plays_the_score():
    needed = onze.observation_layout()["points_needed"].start
    *_, (_, step) = random_steps(3, 500)
    far, near = step.observations.copy(), step.observations.copy()
    far[:, needed], near[:, needed] = 11 / 11, 1 / 11
    policy = load("counter")
    assert not np.array_equal(policy(far, step.masks), policy(near, step.masks))


@pytest.mark.parametrize(
    ("policy", "opponent", "players", "least"),
    [
        ("counter", "random", 2, 0.78),
        ("counter", "random", 4, 0.42),
        ("counter", "greedy", 2, 1 / 2),
        ("counter", "greedy", 3, 1 / 3),
        ("greedy", "random", 2, 1 / 2),
    ],
)
def test_strength(policy, opponent, players, least):
    assert evaluate(policy, opponent, 10_000, seed=1, num_players=players).interval[0] > least
