import numpy as np
import pytest
import torch
from stable_baselines3.common.logger import Logger

import onze
import onze_agents
from onze.options import Options
from onze.tables import Tables
from onze_agents.training.learner import Learner
from onze_agents.training.rollout import END, Collector, advantages
from onze_agents.training.settings import Settings
from onze_agents.training.view import View

SMALL = {"num_envs": 64, "rollout_steps": 8, "batch_size": 512, "epochs": 1, "device": "cpu"}


def new_learner(**options):
    learner = Learner(View(Options.parse(options), "features"), Settings.parse(SMALL), None)
    learner.set_logger(Logger(None, []))
    return learner


def test_advantages_follow_each_seats_own_chain():
    # Rows 0, 2 and 4 are one seat's, and row 4 only ends the chain. Rows 1 and 3 are another's.
    rewards = np.array([0, 0.5, 0, -1], np.float32)
    following = np.array([2, 3, 4, END])
    values = np.array([0.1, 0.2, 0.3, 0.4, 0.7], np.float32)
    estimates = advantages(rewards, following, values, 1.0, 0.5)
    assert estimates == pytest.approx([0.2 + 0.5 * 0.4, 0.7 + 0.5 * -1.4, 0.4, -1.4], abs=1e-6)


@pytest.mark.parametrize("opponent", [None, "random"])
@pytest.mark.parametrize(
    "options",
    [{"episode": "round"}, {"num_players": 4, "episode": "round"}, {"reward": "points"}],
)
def test_a_decision_is_paid_what_its_seat_earns_before_its_next(monkeypatch, options, opponent):
    """The expected chains come from a plain log of every move at the tables."""
    moves, rewarded = [], Tables.play

    def logged_play(tables, rows, actions):
        movers = tables.actors(rows)
        rewards, done = rewarded(tables, rows, actions)
        chosen = [asked.pop()] * len(rows) if asked else [False] * len(rows)
        moves.extend(zip(rows, movers, chosen, rewards, done, strict=True))
        return rewards, done

    def actor(rows, masks):
        asked.append(True)
        return (generator.random(masks.shape) * masks).argmax(axis=1), np.zeros(len(rows))

    asked, generator = [], np.random.default_rng(0)
    view = View(Options.parse(options), "features")
    policy = opponent and onze_agents.load(opponent, **options)
    collector = Collector(view, Settings.parse(SMALL), policy)
    monkeypatch.setattr(Tables, "play", logged_play)
    rollout = collector.collect(actor, generator)

    decisions = [place for place, move in enumerate(moves) if move[2]]
    for row, place in enumerate(decisions[:512]):
        game, seat = moves[place][:2]
        earned, successor = 0.0, None
        for later, (other_game, mover, chosen, rewards, done) in enumerate(moves[place:], place):
            if other_game != game:
                continue
            if later > place and chosen and mover == seat:
                successor = decisions.index(later)
                break
            earned += rewards[seat]
            if done:
                successor = END
                break
        assert rollout.rewards[row] == pytest.approx(earned, abs=1e-5)
        assert successor is not None
        assert min(rollout.following[row], 512) == min(successor, 512)
    assert np.abs(rollout.rewards).sum() > 10


def test_the_first_minibatch_has_a_probability_ratio_of_one():
    learner = new_learner()
    for _ in range(3):
        learner.improve()  # one minibatch each
        assert learner.logger.name_to_value["train/approx_kl"] < 1e-7
        assert learner.logger.name_to_value["train/clip_fraction"] == 0


@pytest.mark.parametrize("options", [{}, {"num_players": 3, "deck": [2, 0] * 5 + [1]}])
def test_the_exported_actor_plays_as_in_training_without_the_hidden_cards(options):
    learner = new_learner(**options)
    for _ in range(3):
        learner.improve()
    tables, view = learner.collector.tables, learner.policy.view
    movers = tables.actors(tables.all_rows)
    rows, masks = map(torch.as_tensor, view.of_movers(tables, tables.all_rows, movers))
    in_training = learner.policy.log_probabilities(rows, masks).exp().detach().numpy()
    exported = learner.policy.export()(*tables.observe("features", tables.all_rows, movers))
    np.testing.assert_allclose(exported[:, view.actions], in_training, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"num_players": 4, "deck": [0, 2] * 4 + [2, 0, 2]}])
def test_the_view_keeps_every_action_that_is_ever_legal(options):
    batch, generator = onze.GameBatch(2000, **options), np.random.default_rng(0)
    step, ever_legal = batch.reset(), np.zeros(63, bool)
    for _ in range(40):
        ever_legal |= step.masks.any(axis=0)
        step = batch.step(onze.sample_actions(step.masks, generator))
    assert set(np.flatnonzero(ever_legal)) <= set(View(Options.parse(options), "features").actions)
