import numpy as np
import pytest
import torch
from stable_baselines3.common.logger import Logger

import onze
import onze_agents
from onze.core.game_array import GameArray
from onze.core.options import Options, take_games
from onze_agents.training.learner import Learner
from onze_agents.training.rollout import Collector, Step, add_hindsight, rotated
from onze_agents.training.settings import Settings
from onze_agents.training.view import View

SMALL = {"num_envs": 64, "rollout_steps": 8, "batch_size": 512, "epochs": 1, "device": "cpu"}


def new_learner(bfloat16=False, **options):
    settings = Settings.parse(SMALL | {"bfloat16": bfloat16})
    learner = Learner(View(Options.parse(options), "features"), settings, None)
    learner.set_logger(Logger(None, []))
    return learner


def uniform_actor(rows, masks):
    return (masks / masks.sum(axis=1, keepdims=True)).astype(np.float32)


def played_on(options, games, row, action):
    """One game after an action, and the rewards."""
    trial = GameArray.of(options, take_games(games, [row]))
    rewards, done = trial.play(trial.all_rows, np.array([action]))
    return trial, rewards[0], done[0]


@pytest.mark.parametrize(
    "given", [{"episode": "round"}, {"num_players": 3, "reward": "points", "target_score": 12}]
)
def test_each_action_is_valued_for_the_seat_that_takes_it(given):
    options, generator = Options.parse(given), np.random.default_rng(0)
    view = View(options, "features")
    collector = Collector(view, Settings.parse(SMALL), None)
    matrix = generator.random((view.size, options.num_players), np.float32) / 10
    for _ in range(6):
        before = collector.game_array.games
        step = collector.step(uniform_actor, lambda rows: rows @ matrix, generator)
        for row in range(0, 64, 4):
            outcomes = []
            for action in view.actions[step.masks[row]]:
                trial, outcome, done = played_on(options, before, row, action)
                if not done:
                    mover = trial.actors(trial.all_rows)
                    values = view.of_movers(trial, trial.all_rows, mover)[0][0] @ matrix
                    outcome = outcome + np.roll(values, mover[0])
                outcomes.append(outcome)
            mean = np.mean(outcomes, axis=0)
            gains = (outcomes - mean)[:, step.movers[row]] / len(outcomes)
            np.testing.assert_allclose(step.values[row], mean, atol=1e-5)
            np.testing.assert_allclose(step.advantages[row, step.masks[row]], gains, atol=1e-5)
            trial, _, done = played_on(options, before, row, view.actions[step.taken[row]])
            assert done == step.done[row]
            assert done or trial.games[0] == collector.game_array.games[row]


def test_rewards_on_the_opponents_moves_reach_the_learner():
    options, generator = Options.parse({"episode": "round"}), np.random.default_rng(0)
    settings = Settings.parse({"num_envs": 8000})
    collector = Collector(View(options, "features"), settings, onze_agents.load("counter"))
    steps = [
        collector.step(uniform_actor, lambda rows: np.zeros((len(rows), 2), "f4"), generator)
        for _ in range(7)
    ]
    add_hindsight(steps, 1.0)
    returns = steps[0].values[steps[0].movers == 0, 0]
    expected = onze_agents.evaluate("random", "counter", 16000, progress=False, episode="round")
    assert len(returns) > 3000
    assert returns.mean() == pytest.approx(expected.by_seat[0].mean_return, abs=0.05)


def test_unlikely_actions_are_tried_as_often_as_they_weigh():
    view, generator = View(Options.parse({}), "features"), np.random.default_rng(0)
    collector = Collector(view, Settings.parse({"num_envs": 40_000}), None)

    def favour_the_first(rows, masks):
        probabilities = masks * np.float32(0.002)
        probabilities[np.arange(len(masks)), masks.argmax(axis=1)] += 1 - probabilities.sum(axis=1)
        return probabilities

    step = collector.step(favour_the_first, lambda rows: rows[:, :2].copy(), generator)
    strayed = step.taken != step.masks.argmax(axis=1)
    assert strayed.mean() == pytest.approx(0.002 * (step.masks.sum(axis=1) - 1).mean(), rel=0.2)


def test_hindsight_stops_at_the_end_of_an_episode():
    def step(mover, value, next_value, done):
        by_seat = [np.array([[number, -number]]) for number in (value, next_value)]
        mover, taken, done = np.array([mover]), np.array([1]), np.array([done])
        return Step(None, None, mover, None, np.zeros((1, 2)), by_seat[0], taken, by_seat[1], done)

    steps = [step(1, 0.1, 0.2, False), step(0, 1.0, 0.0, True), step(0, -0.6, 0.3, False)]
    add_hindsight(steps, 0.5)
    assert [each.values[0, 0] for each in steps] == pytest.approx([0.5, 1.0, -0.6])
    assert [each.advantages[0, 1] for each in steps] == pytest.approx([-0.4, 0, 0])
    assert rotated(np.array([[7, 8, 9]]), np.array([2])).tolist() == [[9, 7, 8]]


def test_rescoring_an_unchanged_policy_gives_a_probability_ratio_of_one():
    learner = new_learner()
    learner.improve()
    batch = learner.rollout_buffer.samples
    moved = learner.policy.evaluate_actions(batch.observations, batch.actions, batch.action_masks)
    assert (moved[1] - batch.old_log_prob).abs().max() > 1e-3
    assert learner.logger.name_to_value["train/approx_kl"] > 1e-7

    learner.lr_schedule = lambda _: 0.0
    learner.improve()
    batch = learner.rollout_buffer.samples
    same = learner.policy.evaluate_actions(batch.observations, batch.actions, batch.action_masks)
    assert (same[1] - batch.old_log_prob).abs().max() < 1e-5


def test_bfloat16_rounds_the_same_networks_and_still_learns():
    exact, rounded = new_learner(), new_learner(bfloat16=True)
    rounded.improve()
    assert rounded.logger.name_to_value["train/approx_kl"] > 1e-7
    exact.policy.load_state_dict(rounded.policy.state_dict())
    batch = rounded.rollout_buffer.samples
    scored = [
        learner.policy.evaluate_actions(batch.observations, batch.actions, batch.action_masks)
        for learner in (exact, rounded)
    ]
    for wanted, given in zip(*scored, strict=True):
        assert given.dtype == torch.float32
        assert 0 < (wanted - given).abs().max() < 0.02


@pytest.mark.parametrize("options", [{}, {"num_players": 3, "deck": [2, 0] * 5 + [1]}])
def test_the_exported_actor_plays_as_in_training_without_the_hidden_cards(options):
    learner = new_learner(**options)
    for _ in range(3):
        learner.improve()
    game_array, view = learner.collector.game_array, learner.policy.view
    movers = game_array.actors(game_array.all_rows)
    rows, masks = map(torch.as_tensor, view.of_movers(game_array, game_array.all_rows, movers))
    in_training = learner.policy.log_probabilities(rows, masks).exp().detach().numpy()
    exported = learner.policy.export()(*game_array.observe("features", game_array.all_rows, movers))
    np.testing.assert_allclose(exported[:, view.actions], in_training, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"num_players": 4, "deck": [0, 2] * 4 + [2, 0, 2]}])
def test_the_view_keeps_every_action_that_is_ever_legal(options):
    batch, generator = onze.GameBatch(2000, **options), np.random.default_rng(0)
    step, ever_legal = batch.reset(), np.zeros(63, bool)
    for _ in range(40):
        ever_legal |= step.masks.any(axis=0)
        step = batch.step(onze.sample_actions(step.masks, generator))
    assert set(np.flatnonzero(ever_legal)) <= set(View(Options.parse(options), "features").actions)
