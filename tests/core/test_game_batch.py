"""`onze.GameBatch`: it is many `Game`s, seeded and restarted as promised."""

import copy
import pickle
from random import Random

import numpy as np
import pytest
from scipy.stats import chisquare

import onze
from onze.core.game_array import GameArray
from onze.core.options import Options
from onze.records.replaying import record_from_seed
from scripted_games import random_options


def random_steps(batch, step, count):
    generator, steps = np.random.default_rng(0), []
    for _ in range(count):
        step = batch.step(onze.sample_actions(step.masks, generator))
        steps.append(step)
    return steps


@pytest.mark.parametrize("seed", range(12))
def test_each_row_is_the_game_of_its_seed(seed):
    options, kind = random_options(Random(seed)), ("features", "history")[seed % 2]
    seeds, generator = [seed, 2**64 - 1, 2**63], np.random.default_rng(seed)
    batch = onze.GameBatch(3, observation=kind, **options)
    step, played, paid = batch.reset(seeds), np.empty((3, 0), int), 0
    rows = {0, 1, 2}
    while rows:
        for row in list(rows):
            record = record_from_seed(Options.parse(options), seeds[row], played[row])
            game = onze.Game.from_record(record)
            assert (paid + step.rewards)[row] == pytest.approx(game.returns, abs=1e-5)
            assert step.done[row] == (game.actor == onze.OVER)
            assert np.flatnonzero(step.winners[row]).tolist() == game.winners
            if step.done[row]:
                rows.remove(row)
                continue
            assert step.actors[row] == game.actor
            assert np.flatnonzero(step.masks[row]).tolist() == game.legal_actions()
            assert np.array_equal(step.observations[row], game.observe(game.actor, kind))
            assert np.array_equal(batch.observe("history", 1)[row], game.observe(1, "history"))
        actions = onze.sample_actions(step.masks, generator)
        played, paid = np.c_[played, actions], paid + step.rewards
        step = batch.step(actions)


@pytest.mark.parametrize("players", [2, 3, 4])
def test_the_longest_match_pays_what_its_points_are_worth(players):
    """Returns are kept in 16 bits. With no two cards alike, no round is shared."""
    games = GameArray(
        Options.parse({"num_players": players, "reward": "points", "target_score": 100}), 200
    )
    rows, generator = games.all_rows, np.random.default_rng(0)
    games.start(rows, rows.astype(np.uint64))
    while len(rows):
        masks = games.observe("features", rows, games.actors(rows))[1]
        rows = rows[~games.play(rows, onze.sample_actions(masks, generator))[1]]
    scores = games.games["scores"][:, :players].astype(float)
    worth = (players * scores - scores.sum(axis=1, keepdims=True)) / (players - 1) / 11
    assert games.returns(games.all_rows) == pytest.approx(worth)


def test_a_finished_game_restarts_in_the_same_step_with_other_cards():
    batch = onze.GameBatch(1, episode="round", observation="history")
    openings = [step for step in random_steps(batch, batch.reset(), 200) if step.done[0]]
    assert all(step.actors[0] == 0 and step.masks.any() for step in openings)
    assert len({step.observations.tobytes() for step in openings}) > 0.9 * len(openings) > 20


def test_one_seed_gives_one_run_whatever_else_draws_random_numbers():
    def run(seed):
        batch = onze.GameBatch(8, seed=seed)
        np.random.random()
        onze.GameBatch(8, seed=None).reset()
        return random_steps(batch, batch.reset(), 30)

    np.testing.assert_equal(run(1), run(1))
    assert not np.array_equal(run(1)[0].observations, run(2)[0].observations)


def test_a_games_cards_do_not_depend_on_the_size_of_its_batch():
    small, large = (onze.GameBatch(size).reset().observations for size in (3, 50))
    assert np.array_equal(small, large[:3])


def test_every_deal_is_as_likely_as_any_other():
    batch = onze.GameBatch(20_000, num_players=3, observation="history")
    batch.reset()
    block = onze.observation_layout("history", num_players=3)["dealt"]
    first, second = (batch.observe("history", seat)[:, block].argmax(axis=1) for seat in (0, 1))
    pairs = np.bincount(11 * first + second, minlength=121).reshape(11, 11)
    assert pairs.trace() == 0
    assert chisquare(pairs[~np.eye(11, dtype=bool)]).pvalue > 0.001


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_goes_on_as_the_original_does(duplicate):
    batch = onze.GameBatch(8, num_players=3)
    step = random_steps(batch, batch.reset(), 5)[-1]
    twin = duplicate(batch)
    np.testing.assert_equal(random_steps(twin, step, 40), random_steps(batch, step, 40))


def test_arrays_handed_out_are_never_overwritten():
    batch = onze.GameBatch(8, episode="round")
    step = random_steps(batch, batch.reset(), 3)[-1]
    handed_out = [*step, batch.state(), batch.observe("features")]
    kept = copy.deepcopy(handed_out)
    for _ in range(3):
        step = random_steps(batch, step, 4)[-1]
        batch.state(), batch.observe("features")
    batch.reset()
    np.testing.assert_equal(handed_out, kept)


def test_a_caller_who_edits_a_mask_does_not_change_the_rules():
    batch = onze.GameBatch(2)
    batch.reset().masks[:] = True
    with pytest.raises(onze.IllegalActionError):
        batch.step([62, 62])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda legal: [*legal[:3], 62], r"62 is illegal in game 3.*legal actions.*action_masks="),
        (lambda legal: [*legal[:3], legal[3] + 64], "illegal in game 3"),
        (lambda legal: [*legal[:3], -1], "illegal in game 3"),
        (lambda legal: legal.astype(float), "must be integers"),
        (lambda legal: legal[:3], r"shape \(4,\)"),
        (lambda legal: legal[:, None], r"shape \(4,\)"),
        (lambda legal: None, "actions must be an array of numbers"),
    ],
)
def test_one_bad_action_changes_no_game(spoil, message):
    batch = onze.GameBatch(4)
    legal, before = batch.reset().masks.argmax(axis=1), batch.state()
    with pytest.raises(onze.OnzeError, match=message):
        batch.step(spoil(legal))
    assert np.array_equal(batch.state(), before)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: onze.GameBatch(0), "number of games must be from 1"),
        (lambda: onze.GameBatch(10**12), "number of games must be from 1"),
        (lambda: onze.GameBatch(2, seed=-1), "seed must be at least 0"),
        (lambda: onze.GameBatch(2, observation="pixels"), "observation must be"),
        (lambda: onze.GameBatch(2).step([0, 0]), "reset"),
        (lambda: onze.GameBatch(2).observe("features"), "reset"),
        (lambda: onze.GameBatch(2).state(), "reset"),
        (lambda: onze.GameBatch(2).reset([1]), r"seeds must have shape \(2,\)"),
        (lambda: onze.GameBatch(2).reset([1, 2.5]), "a seed must be an integer"),
        (lambda: onze.GameBatch(2).reset([1, [2, 3]]), "a seed must be an integer"),
        (lambda: onze.GameBatch(None), "number of games must be an integer"),
        (lambda: onze.GameBatch(2, observation=["history"]), "observation must be"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(onze.OnzeError, match=message):
        misuse()


@pytest.mark.parametrize("seats", [2, -1, [0, 2], [0], 0.5, [0, [1]], "all"])
def test_only_seats_at_the_table_can_observe(seats):
    batch = onze.GameBatch(2)
    batch.reset()
    with pytest.raises(onze.OnzeError, match="seat"):
        batch.observe("features", seats)
