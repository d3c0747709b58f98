import copy
import math

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBufferSamples
from stable_baselines3.common.logger import Logger

import onze
import onze_agents
from onze.core.options import Options
from onze_agents.storage.checkpoint import read_checkpoint
from onze_agents.storage.run_folder import RunFolder
from onze_agents.training.onze_ppo.learner import LEAST_PROBABILITY, OnzePpo, minibatches
from onze_agents.training.onze_ppo.rollout import Collector, Decisions, apply_gae, rotated
from onze_agents.training.onze_ppo.view import View
from onze_agents.training.settings import Settings
from scripted_games import DATA

SMALL = {"num_envs": 64, "rollout_steps": 8, "batch_size": 512, "epochs": 1, "device": "cpu"}


def new_learner(settings=None, **options):
    return OnzePpo(Settings.parse(SMALL | (settings or {})), Options.parse(options), None)


def uniform_actor(rows, masks):
    return (masks / masks.sum(axis=1, keepdims=True)).astype(np.float32)


def played_on(game_array, row, action):
    """One game after an action, and the rewards."""
    trial = game_array.take(np.array([row]))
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
        before = collector.game_array
        step = collector.step(uniform_actor, lambda rows: rows @ matrix, generator)
        for row in range(0, 64, 4):
            outcomes = []
            for action in view.actions[step.masks[row]]:
                trial, outcome, done = played_on(before, row, action)
                if not done:
                    mover = trial.actors(trial.all_rows)
                    values = view.of_movers(trial, trial.all_rows, mover)[0][0] @ matrix
                    outcome = outcome + np.roll(values, mover[0])
                outcomes.append(outcome)
            mean = np.mean(outcomes, axis=0)
            gains = (outcomes - mean)[:, step.movers[row]] / len(outcomes)
            np.testing.assert_allclose(step.returns[row], mean, atol=1e-5)
            np.testing.assert_allclose(step.advantages[row, step.masks[row]], gains, atol=1e-5)
            trial, _, done = played_on(before, row, view.actions[step.taken[row]])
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
    apply_gae(steps, 1.0)
    returns = steps[0].returns[steps[0].movers == 0, 0]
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


def test_gae_stops_at_the_end_of_an_episode():
    def step(mover, value, next_value, done):
        by_seat = [np.array([[number, -number]]) for number in (value, next_value)]
        mover, taken, done = np.array([mover]), np.array([1]), np.array([done])
        advantages = np.zeros((1, 2))
        return Decisions(None, None, mover, None, advantages, by_seat[0], taken, by_seat[1], done)

    steps = [step(1, 0.1, 0.2, False), step(0, 1.0, 0.0, True), step(0, -0.6, 0.3, False)]
    apply_gae(steps, 0.5)
    assert [each.returns[0, 0] for each in steps] == pytest.approx([0.5, 1.0, -0.6])
    assert [each.advantages[0, 1] for each in steps] == pytest.approx([-0.4, 0, 0])
    assert rotated(np.array([[7, 8, 9]]), np.array([2])).tolist() == [[9, 7, 8]]


def update_by_maskable_ppo(networks, rollout, settings, generator):
    """Run sb3-contrib's own update on the networks, scoring every action where it scores one."""

    def evaluate_actions(rows, _actions, action_masks):
        logs = networks.log_probabilities(rows, action_masks)
        entropy = -(logs.exp() * logs).sum(dim=1)
        return networks.values(rows), logs.clamp(min=math.log(LEAST_PROBABILITY)), entropy

    def get(batch_size):
        for batch in minibatches(rollout, batch_size, generator):
            yield MaskableRolloutBufferSamples(
                observations=batch.rows,
                actions=torch.zeros(len(batch.rows)),
                old_values=None,
                old_log_prob=batch.old_log_probabilities,
                advantages=batch.advantages * batch.masks.shape[1],  # it takes a mean, not a sum
                returns=batch.returns.flatten(),
                action_masks=batch.masks,
            )

    model = MaskablePPO(
        "MlpPolicy",
        gymnasium.make("Onze-v0"),
        learning_rate=settings.learning_rate,
        batch_size=settings.batch_size,
        n_epochs=settings.epochs,
        clip_range=settings.clip_range,
        normalize_advantage=False,
        ent_coef=settings.entropy,
        vf_coef=settings.vf_coef,
        max_grad_norm=settings.max_grad_norm,
        device="cpu",
    )
    model.set_logger(Logger(None, []))
    model.policy.evaluate_actions, model.policy.parameters = evaluate_actions, networks.parameters
    model.policy.optimizer = torch.optim.Adam(networks.parameters(), eps=settings.adam_epsilon)
    model.rollout_buffer.get = get
    model.train()
    return model.logger.name_to_value


@pytest.mark.parametrize(
    "changes", [{}, {"vf_coef": 2, "max_grad_norm": 0.05, "clip_range": 0.05, "adam_epsilon": 1e-4}]
)
def test_one_update_equals_that_of_maskable_ppo(changes):
    learner = new_learner({"epochs": 4, "batch_size": 128, "learning_rate": 0.02} | changes)
    rollout, _ = learner.collect(np.random.default_rng(0))
    twin = copy.deepcopy(learner.networks)
    theirs = update_by_maskable_ppo(twin, rollout, learner.settings, np.random.default_rng(1))
    ours = learner.update(rollout, 0, np.random.default_rng(1))
    assert theirs["train/clip_fraction"] > 0.001
    for part in ("policy_gradient_loss", "entropy_loss", "value_loss"):
        assert ours[part] == pytest.approx(theirs[f"train/{part}"], rel=1e-3)
    torch.testing.assert_close(learner.networks.state_dict(), twin.state_dict(), atol=1e-3, rtol=0)


def test_a_seed_gives_the_weights_that_it_gave_in_the_stored_run_of_version_1(tmp_path):
    stored = RunFolder(DATA / "run_v1")
    run = onze_agents.train(tmp_path, progress=False, **stored.description()["settings"])
    old, new = (
        read_checkpoint(files.checkpoints[64]) for files in (onze_agents.Run(stored.folder), run)
    )
    for name, tensor in old.tensors.items():
        np.testing.assert_allclose(new.tensors[name], tensor, atol=1e-5)


def test_rescoring_an_unchanged_policy_gives_a_probability_ratio_of_one():
    learner = new_learner()
    assert learner.improve(0)["train/approx_kl"] > 1e-7
    batch, _ = learner.collect(np.random.default_rng(0))
    rescored = learner.networks.log_probabilities(batch.rows, batch.masks)
    assert (rescored - batch.old_log_probabilities)[batch.masks].abs().max() < 1e-5


def test_bfloat16_rounds_the_same_networks_and_still_learns():
    exact, rounded = new_learner(), new_learner({"bfloat16": True})
    assert rounded.improve(0)["train/approx_kl"] > 1e-7
    exact.networks.load_state_dict(rounded.networks.state_dict())
    batch, _ = exact.collect(np.random.default_rng(0))
    scored = [
        (networks.values(batch.rows), networks.log_probabilities(batch.rows, batch.masks))
        for networks in (exact.networks, rounded.networks)
    ]
    for wanted, given in zip(*scored, strict=True):
        assert given.dtype == torch.float32
        assert 0 < (wanted - given).abs().max() < 0.02


@pytest.mark.parametrize("options", [{}, {"num_players": 3, "deck": [2, 0] * 5 + [1]}])
def test_the_exported_actor_plays_as_in_training_without_the_hidden_cards(options):
    learner = new_learner(**options)
    for steps in (0, 512, 1024):
        learner.improve(steps)
    game_array, view = learner.collector.game_array, learner.view
    movers = game_array.actors(game_array.all_rows)
    rows, masks = map(torch.as_tensor, view.of_movers(game_array, game_array.all_rows, movers))
    in_training = learner.networks.log_probabilities(rows, masks).exp().detach().numpy()
    exported = learner.policy()(*game_array.observe("features", game_array.all_rows, movers))
    np.testing.assert_allclose(exported[:, view.actions], in_training, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"num_players": 4, "deck": [0, 2] * 4 + [2, 0, 2]}])
def test_the_view_keeps_every_action_that_is_ever_legal(options):
    batch, generator = onze.GameBatch(2000, **options), np.random.default_rng(0)
    step, ever_legal = batch.reset(), np.zeros(63, bool)
    for _ in range(40):
        ever_legal |= step.masks.any(axis=0)
        step = batch.step(onze.sample_actions(step.masks, generator))
    assert set(np.flatnonzero(ever_legal)) <= set(View(Options.parse(options), "features").actions)
