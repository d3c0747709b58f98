"""What a policy may offer, how its answers are checked, and the loop that plays games out."""

import numpy as np
import pytest

import onze
from onze.core import policy
from onze.core.game_array import GameArray
from onze.core.options import VARIANTS, Options

MASKS = np.eye(63, dtype=bool)[[4, 10]] | np.eye(63, dtype=bool)[[14, 15]]
OFFERS = {
    policy.MadeForOptions: {"options": {}},
    policy.HasFigureWarnings: {"figure_warnings": ()},
    policy.Costly: {"calls_are_costly": True},
    policy.KeepsBooks: {"bookkeeping": ()},
    policy.CountsInvalidReplies: {"invalid_replies": 0, "last_invalid": MASKS[0]},
    policy.SolvesOnDemand: {"solving_seconds": float, "announce": str},
}


class Uniform:
    observation = "features"

    def __init__(self, **offers):
        vars(self).update(offers)

    def __call__(self, observations, masks):
        return masks / masks.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("protocol", OFFERS)
def test_a_policy_makes_an_offer_by_having_all_of_its_attributes(protocol):
    offers = OFFERS[protocol]
    assert [each for each in OFFERS if isinstance(Uniform(**offers), each)] == [protocol]
    assert not isinstance(Uniform(**dict(list(offers.items())[1:])), protocol)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"num_players": 3, "deck": None, "temperature": 1}, {"num_players": 3}),
        ({"variant": "small"}, Options(**VARIANTS["small"]).as_dict()),
        (["--verbose"], {}),
    ],
)
def test_only_game_options_count_as_a_policys_own(options, expected):
    assert policy.own_options(Uniform(options=options)) == expected


def test_a_deterministic_policy_takes_the_lowest_likeliest_action_and_keeps_the_offers():
    inner = Uniform(options={"num_players": 3}, figure_warnings="a remark", calls_are_costly=True)
    outer = policy.Deterministic(policy.Deterministic(inner))
    assert np.array_equal(outer(None, MASKS), np.eye(63)[[4, 10]])
    assert policy.unwrapped(outer) is inner
    assert policy.own_options(outer) == {"num_players": 3}
    assert (policy.warnings_of(outer), policy.is_costly(outer)) == (("a remark",), True)
    assert (policy.warnings_of(Uniform()), policy.is_costly(Uniform())) == ((), False)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        *((bad, "must return probabilities") for bad in (None, "a", [[1.0], [0.5, 0.5]], [4, 10])),
        (MASKS * np.nan, "NaN"),
        (MASKS * -0.5, "negative"),
        (MASKS[::-1] / 2, r"masked actions \[10, 15\]; the legal actions are \[4, 14\]"),
        (MASKS, "sum to 2, not 1"),
    ],
)
def test_an_answer_that_is_no_distribution_over_the_legal_actions_is_named(answer, message):
    with pytest.raises(onze.OnzeError, match=message):
        policy.ask(lambda rows, masks: answer, None, MASKS)


def dealt_games():
    games = GameArray(Options.parse({}), 20)
    games.start(games.all_rows, np.arange(20, dtype=np.uint64))
    return games, lambda rows: games.choose(Uniform(), rows, np.zeros(len(rows)))


def test_playing_out_ends_every_game_and_then_asks_for_no_move():
    games, choose = dealt_games()
    games.play_out(choose)
    assert games.winners(games.all_rows).any(axis=1).all()
    games.play_out(lambda rows: pytest.fail("a finished game was asked for a move"))


def test_games_that_were_stopped_go_on_as_if_they_never_were():
    (games, choose), (twins, choose_for_twins) = dealt_games(), dealt_games()
    opening = games.state()
    games.play_out(choose, lambda rows: (rows == 0) | (games.actors(rows) == 1))
    assert np.array_equal(games.state()[0], opening[0])
    assert set(games.actors(games.all_rows)[1:]) - {onze.OVER} == {1}
    games.play_out(choose)
    twins.play_out(choose_for_twins)
    assert np.array_equal(games.state(), twins.state())
