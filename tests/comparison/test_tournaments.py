import itertools

import numpy as np
import pytest

from evaluation_helpers import Blend
from onze_agents import compare, evaluate
from onze_agents.comparison import matchups
from onze_agents.comparison.matchups import Wins, bradley_terry, cycles, paired_difference
from onze_agents.evaluation.games import Outcome
from onze_agents.workers.execution import Execution


def ratings_of(by_deal, seed):
    return bradley_terry(by_deal, seed, Execution())


def deals_under(ratings, deals, generator):
    """Two games a deal for each pair, decided by a luck that all the pairs share."""
    chances = 1 / (1 + 10 ** ((ratings[None, :] - ratings[:, None]) / 400))
    wins = (generator.random((2, deals)) < chances[..., None, None]).mean(axis=2)
    upper = np.triu(np.ones(chances.shape), 1)[..., None]
    return wins * upper + ((1 - wins) * upper).transpose(1, 0, 2)


def test_ratings_recover_known_strengths():
    truth = np.array([-300.0, -20, 0, 70, 250])
    ratings, intervals = ratings_of(deals_under(truth, 5000, np.random.default_rng(0)), seed=0)
    assert ratings == pytest.approx(truth, abs=8)
    assert ((intervals[:, 0] < ratings) & (ratings < intervals[:, 1])).all()
    assert np.ptp(intervals, axis=1).max() < 20


@pytest.mark.slow
def test_rating_intervals_cover_at_their_stated_rate():
    truth, generator = np.array([-100.0, 0, 100]), np.random.default_rng(0)
    low, high = np.array(
        [ratings_of(deals_under(truth, 150, generator), seed)[1].T for seed in range(100)]
    ).transpose(1, 0, 2)
    assert 0.90 <= np.mean((low <= truth) & (truth <= high)) <= 0.99


def test_a_whitewash_has_a_finite_rating_with_a_wide_interval():
    by_deal = np.zeros((2, 2, 50))
    by_deal[0, 1] = 1
    ratings, intervals = ratings_of(by_deal, seed=0)
    assert 200 < intervals[0, 0] < ratings[0] < intervals[0, 1] - 300 < 5000


@pytest.mark.parametrize("players", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_a_tournament_finds_a_known_order_and_does_not_part_twins(players):
    skills = {"half": 0.5, "none": 0, "full": 1, "twin": 0.5}
    policies = {name: Blend(skill, num_players=players) for name, skill in skills.items()}
    findings = compare(policies, tournament=True, games=1200, styles=False, num_players=players)
    assert [row.policy for row in findings.standings] == ["full", "half", "twin", "none"]
    assert all((row.rating is not None) == (players == 2) for row in findings.standings)
    for differences in (findings.differences, findings.head_to_head):
        unclear = [{row.policy, row.other} for row in differences if not row.real]
        assert unclear == [{"half", "twin"}]
    assert findings.cycles == ()
    cells = {(row.policy, *row.opponents): row for row in findings.results}
    assert len(cells) == 12
    for pair in (("half", "none"), ("full", "half")):
        alone = evaluate(*map(policies.get, pair), games=1200, num_players=players)
        assert cells[pair].win_rate == pytest.approx(alone.win_rate)
        assert cells[pair].interval == pytest.approx(alone.interval)


def test_pairing_deals_shows_a_difference_that_overlapping_intervals_hide():
    findings = compare({"a": Blend(0.5), "b": Blend(0.53)}, "random", games=6000, styles=False)
    worse, better = findings.results
    assert worse.interval[1] > better.interval[0]
    [difference] = findings.differences
    assert (difference.policy, difference.real) == ("b", True)


def test_among_many_equal_policies_a_false_difference_stays_rare():
    generator, pairs = np.random.default_rng(0), list(itertools.combinations(range(6), 2))
    alarms = [
        any(paired_difference({n: Wins(scores[n]) for n in two}, len(pairs)).real for two in pairs)
        for scores in generator.binomial(2, 0.5, (200, 6, 300)) / 2
    ]
    assert np.mean(alarms) <= 0.07


def test_a_tournament_flags_a_cycle(monkeypatch):
    """No three simple policies are known to go round, so the outcomes here are made up."""
    beats = {("rock", "scissors"), ("scissors", "paper"), ("paper", "rock")}

    def made_up(experiment, planned):
        for players, seatings, _ in planned:
            first, second = (player.name for player in players)
            winner = int(not ((first, second) in beats or second == "loser"))
            shares = np.tile(seatings == winner, (50, 1, 1)).astype(float)
            yield Outcome(shares, 2 * shares - 1, [0, 0], [0, 0], [], [])

    monkeypatch.setattr(matchups, "play_matchups", made_up)
    policies = dict.fromkeys(["rock", "paper", "scissors", "loser"], "random")
    findings = compare(policies, tournament=True, games=100, styles=False)
    assert "go round in a circle" in findings.verdict
    assert "No single ranking" in str(findings)
    [cycle] = findings.cycles
    assert set(zip(cycle, [*cycle[1:], cycle[0]], strict=True)) == beats


def test_long_and_separate_cycles_are_found_and_a_plain_order_has_none():
    assert cycles(itertools.combinations("abcde", 2)) == []
    assert cycles(["ab", "bc", "cd", "da", "dx", "xy", "yz", "zx"]) == [list("abcd"), list("xyz")]


def test_a_mixed_table_sits_in_every_order():
    names = ["greedy", "counter", "random"]
    findings = compare(names, table=True, games=595, keep_games=True)
    orders = [tuple(record["players"]) for record in findings.records]
    assert orders == list(itertools.permutations(names)) * 100
    greedy, counter, random = (result.win_rate for result in findings.results)
    assert counter > greedy > random
    assert counter + greedy + random == pytest.approx(1)
