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
from onze_agents.training.onze_ppo.networks import View
from onze_agents.training.onze_ppo.ppo import (
    LEAST_PROBABILITY,
    Batch,
    Collector,
    Decisions,
    OnzePpo,
    _choose_trials,
    actor_loss,
    apply_gae,
    minibatches,
    rotated,
)
from onze_agents.training.settings import Settings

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
            is_next_round = trial.games["round"][0] > before.games["round"][row]
            assert step.ends_round[row] == (done or is_next_round)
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


@pytest.mark.parametrize("always_tried", [0.02, 0.1, 0.5])
def test_each_game_has_a_trial_and_each_action_its_chance_of_one(always_tried):
    row, games = np.array([0.3, 0, 0.01, 0.05, 0.24, 0.2, 0.2], "f4"), 20_000
    uniforms = np.random.default_rng(0).random((games, 2), "f4")
    parents, actions, _, taken = _choose_trials(np.tile(row, (games, 1)), uniforms, always_tried)
    assert (parents[taken] == np.arange(games)).all()
    chances = np.minimum(row / always_tried, 1)
    assert np.bincount(actions) / games == pytest.approx(chances, abs=0.01)
    assert 1 not in actions


def test_gae_stops_at_the_end_of_a_round():
    def step(mover, value, next_value, done):
        by_seat = [np.array([[number, -number]]) for number in (value, next_value)]
        mover, taken, done = np.array([mover]), np.array([1]), np.array([done])
        advantages = np.zeros((1, 2))
        return Decisions(None, None, mover, None, advantages, by_seat[0], taken, by_seat[1], done)

    steps = [step(1, 0.1, 0.2, False), step(0, 1.0, 0.0, True), step(0, -0.6, 0.3, False)]
    apply_gae(steps, 0.5)
    assert [each.returns[0, 0] for each in steps] == pytest.approx([0.5, 1.0, -0.6])
    assert [each.advantages[0, 1] for each in steps] == pytest.approx([-0.4, 0, 0])
    assert rotated(np.array([[7, 8, 9]], "f4"), np.array([2])).tolist() == [[9, 7, 8]]


def log_probabilities_by_torch(networks, rows, masks):
    """Through torch's own modules, which the learner never calls."""
    observations = torch.as_tensor(rows)[:, : networks.actor[0].in_features]
    logits = networks.action_head(networks.actor(observations))
    return torch.where(torch.as_tensor(masks), logits, -1e4).log_softmax(dim=1)


def update_by_maskable_ppo(networks, rollout, settings, generator):
    """Run sb3-contrib's own update on the networks, scoring every action where it scores one."""

    def evaluate_actions(rows, _actions, action_masks):
        logs = log_probabilities_by_torch(networks, rows, action_masks)
        entropy = -(logs.exp() * logs).sum(dim=1)
        values = networks.value_head(networks.critic(rows))
        return values, logs.clamp(min=math.log(LEAST_PROBABILITY)), entropy

    def get(batch_size):
        for arrays in minibatches(rollout, batch_size, generator):
            batch = Batch(*map(torch.as_tensor, arrays))
            yield MaskableRolloutBufferSamples(
                observations=batch.rows,
                actions=torch.zeros(len(batch.rows)),
                old_values=None,
                old_log_prob=batch.old_probabilities.clamp(min=LEAST_PROBABILITY).log(),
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
    """Until it first renews its bases, the optimiser is Adam."""
    learner = new_learner({"epochs": 4, "batch_size": 128, "learning_rate": 0.02} | changes)
    rollout, _ = learner.collect(np.random.default_rng(0))
    twin = copy.deepcopy(learner.networks).requires_grad_()
    theirs = update_by_maskable_ppo(twin, rollout, learner.settings, np.random.default_rng(1))
    ours = learner.update(rollout, 0, np.random.default_rng(1))
    assert theirs["train/clip_fraction"] > 0.001
    for part in ("policy_gradient_loss", "entropy_loss", "value_loss"):
        assert ours[part] == pytest.approx(theirs[f"train/{part}"], rel=1e-3)
    torch.testing.assert_close(learner.networks.state_dict(), twin.state_dict(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("spread", [1, 40])  # the second passes the least probability
def test_the_actors_gradient_is_that_of_autograd(spread):
    generator = torch.Generator().manual_seed(0)
    logits, change, advantages = torch.randn(3, 500, 32, generator=generator)
    logits = (spread * logits).requires_grad_()
    masks = torch.rand(500, 32, generator=generator) < 0.1
    masks[:, 7] = True
    advantages *= masks
    old = torch.where(masks, logits.detach() + change / 3, -1e4).softmax(dim=1)

    logs = torch.where(masks, logits, -1e4).log_softmax(dim=1)
    ratios = logs.exp().clamp(min=LEAST_PROBABILITY) / old.clamp(min=LEAST_PROBABILITY)
    policy_loss = -torch.min(advantages * ratios, advantages * ratios.clamp(0.8, 1.2)).sum() / 500
    entropy_loss = (logs.exp() * logs).sum() / 500
    (policy_loss + 0.3 * entropy_loss).backward()

    arrays = (tensor.numpy(force=True) for tensor in (logits, masks, old, advantages))
    *losses, gradient = actor_loss(*arrays, 0.2, 0.3)
    assert losses == pytest.approx([policy_loss.item(), entropy_loss.item()], abs=1e-5)
    np.testing.assert_allclose(gradient, logits.grad, atol=1e-7)


def test_rescoring_an_unchanged_policy_gives_a_probability_ratio_of_one():
    learner = new_learner()
    assert learner.improve(0)["train/approx_kl"] > 1e-7
    batch, _ = learner.collect(np.random.default_rng(0))
    rescored = log_probabilities_by_torch(learner.networks, batch.rows, batch.masks).exp().numpy()
    np.testing.assert_allclose(rescored, batch.old_probabilities, rtol=1e-5)


def test_the_passes_give_the_same_bits_wherever_an_array_lies():
    """NumPy's alignment differs from run to run, and a seed must still decide the weights."""
    learner = new_learner()
    rows = learner.collect(np.random.default_rng(0))[0].rows

    def moved(array, offset):
        copy = np.empty(array.size + offset, np.float32)[offset:].reshape(array.shape)
        copy[:] = array
        return copy

    inputs = rows[:, : len(learner.view.inputs)], rows
    for perceptron, given in zip(learner.networks.perceptrons(False), inputs, strict=True):
        results = set()
        for offset in range(0, 32, 4):
            outputs, kept = perceptron.forward(moved(given, offset))
            gradients = perceptron.backward(kept, moved(outputs, offset)).values()
            results.add(b"".join(np.asarray(part).tobytes() for part in (outputs, *gradients)))
        assert len(results) == 1


def test_bfloat16_rounds_the_same_networks_and_still_learns():
    exact, rounded = new_learner(), new_learner({"bfloat16": True})
    assert rounded.improve(0)["train/approx_kl"] > 1e-7
    exact.networks.load_state_dict(rounded.networks.state_dict())
    batch, _ = exact.collect(np.random.default_rng(0))
    inputs = batch.rows[:, : len(exact.view.inputs)], batch.rows
    passes = exact.networks.perceptrons(False), rounded.networks.perceptrons(True)
    for rows, *pair in zip(inputs, *passes, strict=True):
        (wanted, kept), (given, rounded_kept) = (each.forward(rows) for each in pair)
        assert given.dtype == np.float32
        assert 0 < np.abs(wanted - given).max() < 0.02
        gradients = pair[0].backward(kept, wanted), pair[1].backward(rounded_kept, wanted)
        for exact_part, rounded_part in zip(*(each.values() for each in gradients), strict=True):
            assert (exact_part - rounded_part).norm() < 0.1 * exact_part.norm()


@pytest.mark.parametrize("options", [{}, {"num_players": 3, "deck": [2, 0] * 5 + [1]}])
def test_the_exported_actor_plays_as_in_training_without_the_hidden_cards(options):
    learner = new_learner(**options)
    for steps in (0, 512, 1024):
        learner.improve(steps)
    game_array, view = learner.collector.game_array, learner.view
    movers = game_array.actors(game_array.all_rows)
    rows, masks = view.of_movers(game_array, game_array.all_rows, movers)
    in_training = log_probabilities_by_torch(learner.networks, rows, masks).exp().numpy()
    exported = learner.policy()(*game_array.observe("features", game_array.all_rows, movers))
    np.testing.assert_allclose(exported[:, view.actions], in_training, atol=1e-5)


@pytest.mark.parametrize("kind", ["features", "history"])
def test_a_row_of_the_view_is_the_movers_observation_and_the_other_hands(kind):
    learner = new_learner({"observation": kind}, num_players=3)
    learner.improve(0)
    game_array, view = learner.collector.game_array, learner.view
    games = game_array.all_rows[::-2].copy()
    movers = game_array.actors(games)
    rows, masks = view.of_movers(game_array, games, movers, np.full((32, view.size), 7, "f4"))
    observations, all_masks = game_array.observe(kind, games, movers)
    cards = game_array.games["hand"][games[:, None], (movers[:, None] + [1, 2]) % 3]
    hands = (cards[..., None] == np.arange(1, 12)).reshape(32, -1)
    np.testing.assert_array_equal(rows, np.hstack([observations[:, view.inputs], hands]))
    np.testing.assert_array_equal(masks, all_masks[:, view.actions])


@pytest.mark.parametrize("options", [{}, {"num_players": 4, "deck": [0, 2] * 4 + [2, 0, 2]}])
def test_the_view_keeps_every_action_that_is_ever_legal(options):
    batch, generator = onze.GameBatch(2000, **options), np.random.default_rng(0)
    step, ever_legal = batch.reset(), np.zeros(63, bool)
    for _ in range(40):
        ever_legal |= step.masks.any(axis=0)
        step = batch.step(onze.sample_actions(step.masks, generator))
    assert set(np.flatnonzero(ever_legal)) <= set(View(Options.parse(options), "features").actions)
