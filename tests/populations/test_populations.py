"""`Mixture` and `BySeat` as policies: how they play, and what they refuse."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest

import onze
import onze_agents
from bot_helpers import OPTION_SETS, answer, random_steps
from exploitability_helpers import RandomTable, Slow, round_of
from onze import OnzeError
from onze_agents import BySeat, Mixture
from onze_agents.cli import main

SMALL = {"variant": "small"}
KINDS = ["features", "history", "match_history"]


def decisions(options, count=1, seed=0):
    """The game at each decision of some random episodes, and the move that follows."""
    generator = np.random.default_rng(seed)
    for _ in range(count):
        game = onze.Game(**options)
        while game.actor != onze.OVER and len(game.record()["actions"]) < 25:
            if game.actor == onze.CHANCE:
                game.apply(generator.choice([card for card, _ in game.chance_outcomes()]))
                continue
            move = int(generator.choice(game.legal_actions()))
            yield game, move
            game.apply(move)


@pytest.mark.parametrize("options", OPTION_SETS[:5])
def test_a_mixture_weighs_each_member_by_the_seats_moves_in_this_round(options):
    members, prior = [RandomTable(kind, seed) for seed, kind in enumerate(KINDS)], [0.5, 0.3, 0.2]
    mixture, posteriors = Mixture(members, prior, per_round=True, **options), {}
    for game, move in decisions(options):
        posterior = posteriors.setdefault((game.actor, *game.scores), np.array(prior))
        answers = np.array([answer(member, game) for member in members])
        assert answer(mixture, game) == pytest.approx(posterior @ answers / posterior.sum())
        posterior *= answers[:, move]


@pytest.mark.parametrize("options", OPTION_SETS[:4])
def test_each_seat_is_played_by_its_own_policy(options):
    members = [RandomTable(KINDS[seat % 3], seat) for seat in range(options.get("num_players", 2))]
    profile = BySeat(members, **options)
    for game, _ in decisions(options, 2):
        assert answer(profile, game) == pytest.approx(answer(members[game.actor], game))


def test_a_mixture_of_mixtures_plays_as_the_flat_one_and_asks_no_more():
    """Fictitious play nests each mixture in the next."""
    counted = Slow(0)
    members = [counted, *(RandomTable(KINDS[seed % 3], seed) for seed in range(3))]
    nested, flat = counted, Mixture(members, **SMALL)
    for older, member in enumerate(members[1:], 1):
        nested = Mixture([nested, member], [older, 1], **SMALL)
    for game, _ in decisions(SMALL, 5):
        counted.calls = 0
        expected, calls = answer(flat, game), counted.calls
        assert answer(nested, game) == pytest.approx(expected)
        assert counted.calls == 2 * calls


def test_a_mixture_of_by_seats_is_a_by_seat_of_mixtures():
    game = round_of(1, 3, 5, 5, 5, 11)
    pairs = [["counter", "random"], [RandomTable("history"), "greedy"]]
    outer = Mixture([BySeat(pair, **game) for pair in pairs], [1, 3])
    inner = BySeat([Mixture(list(own), [1, 3], **game) for own in zip(*pairs, strict=True)])
    gains = [onze_agents.exploitability(policy).by_seat for policy in (outer, inner)]
    assert gains[0] == pytest.approx(gains[1])


def test_a_move_that_no_member_makes_leaves_the_weights_as_they_were():
    mixture, greedy = Mixture(["greedy", "greedy"], **SMALL), onze_agents.load("greedy")
    for game, _ in decisions(SMALL, 10):
        assert answer(mixture, game) == pytest.approx(answer(greedy, game))


def test_a_member_without_weight_is_never_asked():
    class Broken:
        observation, rows_are_independent = "features", True

        def __call__(self, observations, masks):
            raise AssertionError

    mixed = onze_agents.exploitability(Mixture(["counter", Broken()], [1, 0], **SMALL))
    assert mixed.value == pytest.approx(onze_agents.exploitability("counter", **SMALL).value)


def test_a_pool_gives_its_members_and_weights_as_they_are_now():
    pool = onze.Pool({"weak": "random", "own": RandomTable("history")}, weights=[3, 1])
    mixture = Mixture(pool, **SMALL)
    pool.weights["weak"] = 0
    assert mixture.weights == (0.75, 0.25)
    assert mixture.members[1] is pool.members["own"]
    assert Mixture(pool, [1, 1], **SMALL).weights == (0.5, 0.5)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        *(
            (lambda weights=weights: Mixture(["random", "greedy"], weights, **SMALL), cause)
            for weights, cause in [
                ([1], "each of the 2 members"),
                ({0, 1}, "each of the 2 members"),
                (np.ones((2, 2)), "weight 0 must be a number"),
                ([1, -1e-9], "weight 1 must be a number at least 0"),
                ([1, np.nan], "weight 1 must be a number"),
                ([1, np.inf], "finite"),
                ([0, 0], "at least one above 0"),
            ]
        ),
        (lambda: Mixture([], **SMALL), "one or more policies"),
        (lambda: Mixture("counter", **SMALL), "a Pool or a list"),
        (lambda: Mixture(["random", "greedy"]), "per_round=True"),
        (
            lambda: Mixture(onze.Pool({"pair": ["random"] * 2}), variant="small-3"),
            "'pair' is a list",
        ),
        (
            lambda: Mixture([Mixture(["random"], variant=name) for name in ("small", "round")]),
            "was made for deck=",
        ),
        (lambda: Mixture([onze_agents.TextPolicy(list, **SMALL)]), "cost money"),
        (lambda: Mixture([DrawsItsMove()], **SMALL), "member 0 of the Mixture must answer from"),
        (lambda: BySeat(["random"]), "each of 2 to 4 seats"),
        (lambda: BySeat("random"), "each of 2 to 4 seats"),
        (lambda: BySeat(["random"] * 3, **SMALL), "game's 2 seats, but got 3"),
        (lambda: BySeat([Mixture(["random"], **SMALL)] * 3), "made for num_players=2"),
        (lambda: onze_agents.load("by-seat:random"), "a policy for each seat"),
        (lambda: onze_agents.load("by-seat:random,random", num_players=3), "num_players=2"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(make, cause):
    with pytest.raises(OnzeError, match=cause):
        make()


class DrawsItsMove:
    observation = "features"

    def __init__(self):
        self.generator = np.random.default_rng(0)

    def __call__(self, observations, masks):
        return np.eye(63)[onze.sample_actions(masks, self.generator)]


def test_the_members_warnings_are_the_populations():
    member = RandomTable("features")
    member.figure_warnings = ["it was cut short"]
    profile = BySeat([Mixture([member, member], **SMALL), "random"])
    assert profile.figure_warnings == ("it was cut short",)


def test_a_command_names_a_policy_for_each_seat(capsys):
    main(
        [
            "evaluate",
            "by-seat:counter,greedy?deterministic=true",
            "--exploitability",
            "--variant=small",
        ]
    )
    value = onze_agents.exploitability(BySeat(["counter", "greedy"], **SMALL)).value
    assert f"{value:.4f}" in capsys.readouterr().out


@pytest.fixture(params=["mixture", "by seat", "mixture in a match", "by seat in a match"])
def population(request):
    options = {"target_score": 12} if "match" in request.param else round_of(1, 2, 3, 5, 7, 9, 11)
    mixture = Mixture(["counter", RandomTable("history")], per_round=True, **options)
    return mixture if "mixture" in request.param else BySeat([mixture, "greedy"])


def test_it_answers_from_each_row_alone_and_so_do_its_copies(population):
    options = population.options
    for _, step in random_steps(4, 16, observation=population.observation, **options):
        before = step.observations.copy()
        together = population(step.observations, step.masks)
        assert np.array_equal(step.observations, before)
        assert np.allclose(population(step.observations[:1], step.masks[:1]), together[:1])
        for twin in copy.deepcopy(population), pickle.loads(pickle.dumps(population)):
            assert np.array_equal(twin(step.observations, step.masks), together)


def test_one_seed_gives_one_game_against_it_in_the_single_and_the_vector_env(population):
    options = population.options
    single = gymnasium.make("onze:Onze-v0", opponent=population, **options)
    vector = gymnasium.make_vec("onze:Onze-v0", 1, opponent=population, **options)
    for seed in range(3):
        (seen, info), (rows, _) = single.reset(seed=seed), vector.reset(seed=[seed])
        is_over = False
        while not is_over:
            assert np.array_equal(seen, rows[0])
            move = np.flatnonzero(info["action_mask"])[-1]
            seen, reward, is_over, _, info = single.step(move)
            rows, rewards, *_ = vector.step(np.array([move]))
            assert rewards[0] == pytest.approx(reward)


def test_it_scores_even_against_itself(population):
    assert onze_agents.evaluate(population, population, 40, progress=False).win_rate == 0.5


def test_its_leaks_and_its_advice_agree():
    game = round_of(1, 2, 3, 5, 7, 9, 11)
    mixture = Mixture(["counter", "greedy"], **game)
    for policy in BySeat([mixture, "counter"]), BySeat(["greedy", "counter"], **game):
        result = onze_agents.exploitability(policy)
        assert sum(part.share for part in result.card_shares) == pytest.approx(result.value)
        for leak in result.leaks[:3]:
            advice = onze_agents.advise(leak.record, policy=policy, progress=False)
            assert advice.probabilities[leak.move] == pytest.approx(leak.probability, abs=1e-6)
