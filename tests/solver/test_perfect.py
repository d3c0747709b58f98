"""`perfect`, its values of actions, and its use of the cache."""

import pickle

import numpy as np
import pytest

import onze
import onze_agents
from exploitability_helpers import EIGHT_CARDS, deck_of, round_of
from onze.core.errors import OnzeWarning
from onze_agents.solver.perfect import PerfectPolicy

SEVEN_CARDS = round_of(1, 2, 3, 5, 7, 9, 11)
SMALL_MATCH = {"deck": deck_of(1, 2, 3, 5, 7, 11), "target_score": 3}


def decisions(options, policy=None, blunders=1.0, games=300, steps=6):
    """The decisions of games in which that share of the moves is made at random."""
    batch = onze.GameBatch(games, seed=1, observation="history", **options)
    step, generator, seen = batch.reset(), np.random.default_rng(0), []
    for _ in range(steps):
        seen.append((step.observations.copy(), step.masks.copy()))
        weights = step.masks / step.masks.sum(axis=1, keepdims=True)
        if policy is not None:
            weights = blunders * weights + (1 - blunders) * policy(step.observations, step.masks)
        step = batch.step(onze.sample_actions(weights, generator))
    return tuple(map(np.concatenate, zip(*seen, strict=True)))


@pytest.fixture
def every_part_is_cached(empty_cache, monkeypatch):
    monkeypatch.setattr("onze_agents.solver.on_demand.CACHED_FROM", 0)


@pytest.mark.parametrize(
    "options",
    [SEVEN_CARDS, round_of(1, 2, 4, 4, 6, 6, 11, aside_face_up=False, reward="points")],
)
def test_it_is_within_a_thousandth_in_a_round(options):
    assert onze_agents.exploitability("perfect", "exact", **options).value <= 0.001


def test_it_is_close_to_unexploitable_in_a_match():
    assert onze_agents.exploitability("perfect", "exact", **SMALL_MATCH).value <= 0.001


def test_it_still_plays_its_best_after_blunders():
    perfect = PerfectPolicy(**EIGHT_CARDS)
    rows, masks = decisions(EIGHT_CARDS, games=2000)
    values, after_slip = perfect.action_values(rows, masks)
    losses = np.nanmax(values, axis=1) - np.nansum(perfect(rows, masks) * values, axis=1)
    assert after_slip.sum() > 500
    assert losses[after_slip].mean() < 0.001
    assert losses[~after_slip].mean() < 0.001
    assert (losses > 0.1).mean() < 0.001


def test_no_position_of_its_own_games_rests_on_a_slip():
    perfect = PerfectPolicy(**EIGHT_CARDS)
    rows, masks = decisions(EIGHT_CARDS, perfect, blunders=0)
    values, after_slip = perfect.action_values(rows, masks)
    assert not after_slip.any()
    assert np.array_equal(np.isfinite(values), masks)


def test_the_first_moves_values_average_to_the_rounds_value():
    perfect = PerfectPolicy(**SEVEN_CARDS)
    rows, masks = decisions(SEVEN_CARDS, games=6000, steps=1)
    _, distinct = np.unique(rows, axis=0, return_index=True)
    assert len(distinct) == 21 * 5 * 4  # all of them, and all equally likely
    best = np.nanmax(perfect.action_values(rows[distinct], masks[distinct]).values, axis=1).mean()
    assert best == pytest.approx(perfect.round_value((0, 0)), abs=0.002)


@pytest.mark.parametrize("options", [SMALL_MATCH, SMALL_MATCH | {"reward": "points"}])
def test_a_moves_value_is_what_it_earns_with_best_play_afterwards(options):
    perfect, games = PerfectPolicy(**options), 6000
    batch = onze.GameBatch(games, seed=0, observation="history", **options)
    step, generator = batch.reset(), np.random.default_rng(0)
    actions = onze.sample_actions(step.masks, generator)
    promised = perfect.action_values(step.observations, step.masks).values[range(games), actions]
    returns, playing = np.zeros(games), np.ones(games, bool)
    while playing.any():
        step = batch.step(actions)
        returns += step.rewards[:, 0] * playing
        playing &= ~step.done
        actions = onze.sample_actions(perfect(step.observations, step.masks), generator)
    for some in (promised < 0, promised >= 0):
        errors = (returns - promised)[some]
        assert abs(errors.mean()) < 3.5 * errors.std() / len(errors) ** 0.5


def test_its_answer_depends_on_neither_the_batch_nor_the_cache(every_part_is_cached, empty_cache):
    rows, masks = decisions(SMALL_MATCH, games=6)
    fresh = PerfectPolicy(**SMALL_MATCH)(rows, masks)
    folder = empty_cache()
    assert np.array_equal(PerfectPolicy(**SMALL_MATCH)(rows[::-1], masks[::-1])[::-1], fresh)

    for number, path in enumerate(sorted(folder.glob("*.onze-cache"))):
        content = path.read_bytes()
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]) if number % 2 else content[:100])
    empty_cache()
    perfect = pickle.loads(pickle.dumps(PerfectPolicy(**SMALL_MATCH)))
    one_by_one = [perfect(row[None], mask[None])[0] for row, mask in zip(rows, masks, strict=True)]
    assert np.array_equal(one_by_one, fresh)

    empty_cache("a file").write_text("")
    with pytest.warns(OnzeWarning, match="cannot write to the cache"):
        assert np.array_equal(PerfectPolicy(**SMALL_MATCH)(rows, masks), fresh)


def test_what_is_in_the_cache_is_not_solved_again(every_part_is_cached, empty_cache, solves):
    rows, masks = decisions(SEVEN_CARDS, games=5)
    first = PerfectPolicy(**SEVEN_CARDS)(rows, masks)
    empty_cache()
    before = solves.count
    assert np.array_equal(PerfectPolicy(**SEVEN_CARDS)(rows, masks), first)
    assert solves.count == before > 0


@pytest.mark.slow
def test_its_results_do_not_depend_on_the_workers(empty_cache):
    shared = onze_agents.evaluate("perfect", "counter", 20_000, workers=2, **SMALL_MATCH)
    empty_cache("another")
    assert onze_agents.evaluate("perfect", "counter", 20_000, **SMALL_MATCH) == shared


def test_a_finished_game_has_a_wait_and_no_values():
    perfect = PerfectPolicy(**SEVEN_CARDS)
    rows, masks = decisions(SEVEN_CARDS, games=1, steps=1)
    masks[:] = np.arange(63) == 62
    assert perfect(rows, masks)[0, 62] == 1
    assert perfect(rows[:0], masks[:0]).shape == (0, 63)
    with pytest.raises(onze.OnzeError, match="no move to value"):
        perfect.action_values(rows, masks)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"num_players": 3}, "2 players"), ({"deck": [2] * 11}, "too large")],
)
def test_an_unsolved_game_is_refused(options, cause):
    with pytest.raises(onze.OnzeError, match=cause):
        onze_agents.load("perfect", **options)
