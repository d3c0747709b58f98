"""`onze.dataset`: the arrays are what stepping through each record gives."""

import itertools
import json

import numpy as np
import pytest

import onze
from onze.core.options import Options
from onze.core.record import normalised_record
from onze.records.replaying import positions, record_from_seed
from scripted_games import DATA, recorded_games

STARTED = json.loads((DATA / "record_v2.json").read_text())
FINISHED = {"options": {"episode": "round"}, "cards": [1, 2, 3, 4, 6], "actions": [14]}
LONG = {"target_score": 60, "reward": "points"}


def played(seed, options=LONG, place=-1):
    actions = []
    while True:
        record = record_from_seed(Options.parse(options), seed, actions)
        if not (legal := onze.Game.from_record(record).legal_actions()):
            return record
        actions.append(legal[place])


def test_the_recorded_games_give_their_actors_masks_actions_and_returns():
    games = recorded_games()
    data = onze.dataset(DATA / "games.jsonl")
    for name, key in [("actors", "actors"), ("actions", "actions")]:
        assert getattr(data, name).tolist() == [entry for game in games for entry in game[key]]
    legal = [np.flatnonzero(mask).tolist() for mask in data.masks]
    assert legal == [actions for game in games for actions in game["legal"]]
    returns = [game["returns"][actor] for game in games for actor in game["actors"]]
    assert data.returns == pytest.approx(returns, abs=1e-5)
    assert np.bincount(data.games).tolist() == [len(game["actions"]) for game in games]


@pytest.mark.parametrize("kind", ["features", "history", "match_history"])
def test_each_row_is_the_movers_observation(kind):
    records = [played(0), FINISHED, STARTED, played(1)]
    expected = [
        game.observe(game.actor, kind)
        for record in records
        for game in positions(record)
        if game.actor >= 0
    ]
    observations = onze.dataset(iter(records), kind).observations
    assert observations.dtype == np.float32
    assert np.array_equal(observations, expected)


def deal_of_each(records):
    data = onze.dataset(records)
    return [deal for _, deal in sorted(set(zip(data.games, data.deals, strict=True)))]


@pytest.mark.parametrize("players", [2, 4])
def test_the_games_of_one_deal_share_a_number_however_they_were_played_or_labelled(players):
    options = {"num_players": players, "target_score": 5}
    first = [played(seed, options, 0) | {"deal": 0} for seed in range(12)]
    second = [played(seed, options, -1) for seed in range(12)]
    assert sum(one["cards"] != other["cards"] for one, other in zip(first, second, strict=True)) > 3
    deals = deal_of_each(first)
    assert len(set(deals)) == 12
    assert deal_of_each(second[::-1] + first) == deals[::-1] + deals


def test_a_tenth_of_the_deals_is_a_fair_sample():
    openings = np.array(list(itertools.permutations(range(1, 12), 3)))
    hands = [[card for card in range(1, 12) if card not in cards][:2] for cards in openings]
    records = [{"cards": cards.tolist()} for cards in np.c_[hands, openings]]
    for record in records:
        record["actions"] = onze.Game.from_record(record).legal_actions()[:1]
    is_held_out = onze.dataset(records).deals % 10 == 0
    assert 0.07 < is_held_out.mean() < 0.13
    assert all(set(cards) == set(range(1, 12)) for cards in openings[is_held_out].T)


def test_a_game_cut_short_has_no_return_and_a_forfeit_has_its_own():
    cut_short = {"cards": [1, 2, 3, 4, 7, 10, 11], "actions": [15]}
    data = onze.dataset([cut_short, {"cards": []}, cut_short | {"forfeit": 62}])
    np.testing.assert_equal(data.returns, [np.nan, 1])
    assert data.games.tolist() == [0, 2]
    assert onze.dataset([{"cards": []}]).observations.shape == (0, 274)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"actions": [15]}, "move 1: action 15 is illegal"),
        ({"actions": [2**70]}, "move 1: .* numbered 0 to 61"),
        ({"actions": [14, 14]}, "move 2: the game is already over"),
        ({"cards": [1, 2, 3, 4]}, 'move 1: "cards" has run out'),
        ({"cards": [1, 2, 3, 4, 4]}, "card 4 is not in the deck"),
        ({"cards": [1, 2, 3, 4, 12]}, "card 12 is not in the deck"),
        ({"cards": [1, 2, 3, 4, 6, 5]}, "the game ends at move 1"),
        ({"actions": [], "forfeit": 14}, "action 14 is legal"),
        ({"num_players": 3}, "belongs inside"),
        ({"actions": [14.5]}, "move 1 must be an integer"),
        ({"actions": [14 + 64]}, "move 1: .* numbered 0 to 61"),
        ({"version": 3}, "upgrade"),
    ],
)
@pytest.mark.parametrize("record", [FINISHED, normalised_record(FINISHED)], ids=["typed", "tidy"])
def test_every_card_and_action_is_checked(record, change, message):
    with pytest.raises(onze.OnzeError, match=f"record 2: .*{message}"):
        onze.dataset([record, record | change, record])


def test_a_record_takes_nothing_from_the_one_before_it():
    base = normalised_record({"cards": [1, 2, 3, 4, 7, 10, 11], "actions": [15]})
    changes = [
        {},
        {"options": base["options"] | {"target_score": 9}},
        {"options": base["options"] | {"deck": np.full(11, 2)}},
        {"version": 2, "start": {"scores": [3, 9], "first_player": 0}},
        {"version": 2, "start": {"scores": [3, 9], "first_player": 1}},
        {"forfeit": 62},
        {"forfeit": None},
        {"cards": np.array(base["cards"]), "actions": [15.0]},
        {"cards": [1, 2, 5, 4, 7, 10, 11]},
    ]

    def one_dict_used_again():
        record = {}
        for change in changes:
            record.clear()
            record.update(base | change)
            yield record

    together = onze.dataset(one_dict_used_again())
    alone = [onze.dataset([base | change]) for change in changes]
    for name in ("observations", "masks", "actions", "returns", "actors", "deals"):
        expected = np.concatenate([getattr(data, name) for data in alone])
        np.testing.assert_equal(getattr(together, name), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([FINISHED, {"cards": [], "options": {"num_players": 4}}], "history"), "different sizes"),
        (([FINISHED], "state"), "observation must be"),
        (([],), "at least one"),
        ((FINISHED,), "put a single one in a list"),
        (("no such file",), "does not exist"),
    ],
)
def test_misuse_is_named(arguments, message):
    with pytest.raises(onze.OnzeError, match=message):
        onze.dataset(*arguments)
