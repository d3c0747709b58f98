import numpy as np
import pytest

import onze
from bot_helpers import OPTION_SETS
from onze import OnzeError
from onze.core.options import Options
from onze_agents import load
from onze_agents.policies.row_independence import check_row_independence, row_dependence
from onze_agents.policies.scripted import RandomPolicy
from onze_agents.search.ismcts import IsmctsPolicy

GAME = Options.parse({})
SMALL = Options.parse({"episode": "round", "deck": [1, 1, 1, 0, 1, 1, 1, 0, 1, 0, 1]})
WIDTH = len(onze.Game().observe(0))
WEIGHTS = np.random.default_rng(0).normal(0, 0.1, (WIDTH, 63)).astype(np.float32)


def softmax(logits, masks):
    weights = np.exp(logits - logits.max(axis=1, keepdims=True)) * masks
    return weights / weights.sum(axis=1, keepdims=True)


def argmax(logits, masks):
    return np.eye(63)[np.where(masks, logits, -np.inf).argmax(axis=1)]


class Bot:
    observation = "features"

    def __init__(self, answer):
        self.answer = answer
        self.dice = np.random.default_rng(0)
        self.memory = np.zeros(63)
        self.buffer = np.zeros((1024, 63))

    def __call__(self, rows, masks):
        return self.answer(self, rows, masks)


def samples(bot, rows, masks):
    return np.eye(63)[onze.sample_actions(masks, bot.dice)]


def samples_from_a_fresh_seed(bot, rows, masks):
    return np.eye(63)[onze.sample_actions(masks, np.random.default_rng(0))]


def drops_out(bot, rows, masks):
    return softmax(rows * (bot.dice.random(rows.shape) > 0.1) @ WEIGHTS / 10, masks)


def remembers_the_last_call(bot, rows, masks):
    logits = rows @ WEIGHTS + bot.memory
    bot.memory = rows[0] @ WEIGHTS
    return softmax(logits, masks)


def normalises_over_the_batch(bot, rows, masks):
    return softmax((rows - rows.mean(axis=0)) @ WEIGHTS / 10, masks)


def recurs_along_the_batch(bot, rows, masks):
    return softmax((rows + np.roll(rows, 1, axis=0) / 20) @ WEIGHTS, masks)


def plays_otherwise_when_alone(bot, rows, masks):
    return argmax(rows @ WEIGHTS * (-1 if len(rows) == 1 else 1), masks)


def fails_when_alone(bot, rows, masks):
    return softmax(rows @ WEIGHTS, masks).squeeze()


def scales_in_place(bot, rows, masks):
    rows /= 2
    return softmax(rows @ WEIGHTS, masks)


def reuses_a_buffer(bot, rows, masks):
    bot.buffer[: len(rows)] = softmax(rows @ WEIGHTS, masks)
    return bot.buffer[: len(rows)]


@pytest.mark.parametrize("game", [GAME, SMALL], ids=["match", "small"])
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (samples, "from one call to the next"),
        (drops_out, "from one call to the next"),
        (remembers_the_last_call, "from one call to the next"),
        (samples_from_a_fresh_seed, "other rows or their order"),
        (normalises_over_the_batch, "other rows or their order"),
        (recurs_along_the_batch, "other rows or their order"),
        (plays_otherwise_when_alone, "other rows or their order"),
        (fails_when_alone, "in a batch of 1 it fails"),
        (scales_in_place, "writes into the observations"),
        (reuses_a_buffer, "overwrites an answer"),
    ],
)
def test_each_form_of_dependence_is_refused(answer, cause, game):
    for policy in (Bot(answer), load(Bot(answer), deterministic=True)):
        with pytest.raises(OnzeError, match=f"{cause}.*return probabilities"):
            check_row_independence(policy, game)


@pytest.mark.parametrize("head", [softmax, argmax])
@pytest.mark.parametrize("scale", [0.01, 1, 10])
def test_rounding_as_coarse_as_bfloat16_between_batch_sizes_passes(head, scale):
    def rounds_by_size(bot, rows, masks):
        error = np.random.default_rng(len(rows)).uniform(-1, 1, masks.shape) * 2**-7
        return head(rows @ WEIGHTS * scale * (1 + error), masks)

    assert row_dependence(Bot(rounds_by_size), GAME) is None


def test_ties_that_rounding_breaks_pass_under_deterministic():
    def nearly_uniform(bot, rows, masks):
        return softmax(np.random.default_rng(len(rows)).normal(0, 1e-7, masks.shape), masks)

    assert row_dependence(load(Bot(nearly_uniform), deterministic=True), GAME) is None


@pytest.mark.parametrize("options", OPTION_SETS)
def test_the_scripts_pass_in_every_game(options):
    for name in ("random", "greedy"):
        assert row_dependence(load(name, **options), Options.parse(options)) is None


def test_a_policy_may_write_into_its_masks():
    def spares_england(bot, rows, masks):
        masks[masks.sum(axis=1) > 1, 14] = False
        return masks / masks.sum(axis=1, keepdims=True)

    assert row_dependence(Bot(spares_england), GAME) is None


def test_a_costly_policy_is_never_called():
    bot = Bot(lambda *_: pytest.fail("called"))
    bot.calls_are_costly = True
    assert row_dependence(bot, GAME) is None
    assert row_dependence(load(bot, deterministic=True), GAME) is None


def test_a_subclass_of_a_trusted_policy_is_probed():
    class Sampling(IsmctsPolicy):
        dice = np.random.default_rng(0)

        def __call__(self, rows, masks):
            return samples(self, rows, masks)

    assert row_dependence(Sampling(), GAME)


def test_the_probe_shows_one_score_and_one_pair_of_cards_aside():
    layout, seen = onze.observation_layout("history"), set()

    class Watcher(RandomPolicy):
        observation = "history"

        def __call__(self, rows, masks):
            seen.update((*row[layout["scores"]], *row[layout["aside"]]) for row in rows)
            return masks / masks.sum(axis=1, keepdims=True)

    assert row_dependence(Watcher(), GAME) is None
    assert len(seen) == 1
