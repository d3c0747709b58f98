import numpy as np
import pytest

import onze
from bot_helpers import OPTION_SETS
from onze import OnzeError
from onze.core.options import Options
from onze_agents import evaluate, exploitability, load
from onze_agents.policies.checks import check_row_independence, row_dependence
from onze_agents.policies.scripted import RandomPolicy
from onze_agents.search.ismcts import IsmctsPolicy

GAME = Options.parse({})
SMALL = Options.parse({"episode": "round", "deck": [1, 1, 1, 0, 1, 1, 1, 0, 1, 0, 1]})
WIDTH = len(onze.Game().observe(0))
NEEDED = onze.observation_layout()["points_needed"]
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


def remembers_and_takes_the_best(bot, rows, masks):
    bot.memory = bot.memory / 4 + rows[len(rows) // 3] @ WEIGHTS * 3
    return argmax(rows @ WEIGHTS + bot.memory, masks)


def when_behind(misbehave):
    def answer(bot, rows, masks):
        own, other = rows[:, NEEDED][:, :2].T
        usual = softmax(rows @ WEIGHTS, masks)
        return np.where((own > other)[:, None], misbehave(bot, rows, masks), usual)

    return answer


def normalises_over_the_batch(bot, rows, masks):
    return softmax((rows - rows.mean(axis=0)) @ WEIGHTS / 10, masks)


def recurs_along_the_batch(bot, rows, masks):
    return softmax((rows + np.roll(rows, 1, axis=0) / 20) @ WEIGHTS, masks)


def plays_otherwise_when_alone(bot, rows, masks):
    return argmax(rows @ WEIGHTS * (-1 if len(rows) == 1 else 1), masks)


def fails_when_alone(bot, rows, masks):
    return softmax(rows @ WEIGHTS, masks).squeeze()


def raises_when_alone(bot, rows, masks):
    if len(rows) == 1:
        raise ValueError("Expected more than 1 value per channel when training")
    return normalises_over_the_batch(bot, rows, masks)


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
        (drops_out, "from one call to the next"),
        (remembers_the_last_call, "from one call to the next"),
        (remembers_and_takes_the_best, "from one call to the next|other rows"),
        (samples_from_a_fresh_seed, "other rows or their order"),
        (normalises_over_the_batch, "other rows or their order"),
        (recurs_along_the_batch, "other rows or their order"),
        (plays_otherwise_when_alone, "other rows or their order"),
        (fails_when_alone, r"must return probabilities of shape \(1, 63\)"),
        (raises_when_alone, r"eval\(\) mode"),
        (scales_in_place, "writes into the observations"),
    ],
)
def test_a_dependence_that_spoils_a_win_rate_is_refused_everywhere(answer, cause, game):
    with pytest.raises(OnzeError, match=cause):
        check_row_independence(load(Bot(answer), deterministic=True), game)
    with pytest.raises(OnzeError, match=f"Bot .*({cause})"):
        evaluate(Bot(answer), "random", **game.as_dict())


@pytest.mark.filterwarnings("ignore::onze.OnzeWarning")
@pytest.mark.parametrize(
    ("answer", "cause", "notes"),
    [
        (samples, "draws its own moves", 1),
        (when_behind(samples), "draws its own moves", 1),
        (reuses_a_buffer, "overwrites an answer", 0),
    ],
)
def test_other_dependence_spoils_only_the_use_of_probabilities(answer, cause, notes):
    with pytest.raises(OnzeError, match=f"{cause}.*return probabilities"):
        check_row_independence(Bot(answer), GAME)
    assert len(evaluate(Bot(answer), "random", games=2).warnings) == notes


@pytest.mark.parametrize("chance", [0.01, 0.1, 0.5])
def test_a_bot_that_draws_is_not_mistaken_for_a_worse_one_however_seldom_it_draws(chance):
    def explores(bot, rows, masks):
        at_random = bot.dice.random((len(rows), 1)) < chance
        return np.where(at_random, samples(bot, rows, masks), argmax(rows @ WEIGHTS, masks))

    bot = Bot(explores)
    found = {row_dependence(bot, GAME) for _ in range(10)}
    assert found - {None} == {row_dependence(Bot(samples), GAME)}


@pytest.mark.parametrize(
    "misbehave", [drops_out, samples_from_a_fresh_seed, recurs_along_the_batch]
)
def test_a_dependence_that_shows_only_in_later_rounds_is_found(misbehave):
    with pytest.raises(OnzeError, match="must answer from each row alone"):
        evaluate(Bot(when_behind(misbehave)), "random")


def test_a_bot_that_draws_only_when_it_is_behind_gets_no_exploitability():
    deck = [1, 1, 1, 0, 1, 0, 1, 0, 0, 0, 1]
    with pytest.raises(OnzeError, match="draws its own moves"):
        exploitability(Bot(when_behind(samples)), "exact", deck=deck)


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


def test_a_policy_that_solves_on_demand_is_shown_only_a_few_rounds():
    layout, seen = onze.observation_layout("history"), set()

    class Solver(RandomPolicy):
        observation = "history"
        solving_seconds = announce = staticmethod(lambda games: 0)

        def __call__(self, rows, masks):
            seen.update((*row[layout["scores"]], *row[layout["aside"]]) for row in rows)
            return masks / masks.sum(axis=1, keepdims=True)

    assert row_dependence(Solver(), GAME) is None
    assert 1 < len(seen) <= 8
