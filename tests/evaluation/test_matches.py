import collections

import numpy as np
import pytest

import onze
from evaluation_helpers import Blend, Doubtful, DrawsItself, Mumbler, network
from onze.core.errors import OnzeWarning
from onze.core.options import Options
from onze.engine.actions import CARD_OF
from onze.records.replaying import positions
from onze_agents import compare, evaluate, load
from onze_agents.evaluation.intervals import mean_interval
from onze_agents.evaluation.matches import return_bounds


def played(policy, opponent, games, **options):
    return compare({"it": policy}, opponent, games=games, seed=3, keep_games=True, **options)


@pytest.mark.parametrize("players", [2, 3, 4])
def test_a_policy_against_itself_scores_even(players):
    policy = network(num_players=players)
    result = evaluate(policy, policy, games=600)
    assert result.win_rate == pytest.approx(1 / players)
    assert result.mean_return == pytest.approx(0, abs=1e-12)
    assert result.interval[0] < 1 / players < result.interval[1]


def test_games_round_up_to_whole_deals_and_each_seat_gets_every_deal():
    result = evaluate("greedy", "random", games=100, num_players=3)
    assert (result.games, result.by_deal.shape) == (102, (34,))
    assert [seat.games for seat in result.by_seat] == [34, 34, 34]
    assert np.mean([seat.win_rate for seat in result.by_seat]) == pytest.approx(result.win_rate)
    assert result.by_deal.mean() == pytest.approx(result.win_rate)


@pytest.mark.parametrize(
    "options", [{}, {"num_players": 3, "reward": "points", "deck": [2] * 11, "target_score": 5}]
)
def test_results_are_those_of_the_recorded_games(options):
    players = options.get("num_players", 2)
    findings = played("greedy", "random", 240, **options)
    [result] = findings.results
    ends = [onze.Game.from_record(record) for record in findings.records]
    assert {end.actor for end in ends} == {onze.OVER}
    assert any(len(end.winners) > 1 for end in ends) == ("deck" in options)
    for seat, score in enumerate(result.by_seat):
        own = ends[seat::players]
        shares = [(seat in end.winners) / len(end.winners) for end in own]
        assert score.win_rate == pytest.approx(np.mean(shares))
        assert score.mean_return == pytest.approx(np.mean([end.returns[seat] for end in own]))
    lowest, highest = return_bounds(Options.parse(options))
    returns = np.array([end.returns for end in ends])
    assert lowest <= returns.min() < returns.max() <= highest


def test_every_round_of_a_deal_starts_with_the_same_cards_whoever_plays_and_however():
    def openings(record):
        rounds, taken = [record["cards"][:5]], 0
        scores, waited = [0, 0], True
        for game in list(map(onze.Game.clone, positions(record)))[1:]:
            taken += waited
            waited = game.actor == onze.CHANCE
            if game.scores != scores and waited:
                rounds.append(record["cards"][taken : taken + 5])
            scores = game.scores
        return rounds

    one = played("greedy", "random", 20).records
    other = played("random", "counter", 20).records
    for deal in range(10):
        games = [*one[2 * deal : 2 * deal + 2], *other[2 * deal : 2 * deal + 2]]
        rounds = list(zip(*map(openings, games), strict=False))
        assert len(rounds) >= 2
        assert all(cards == versions[0] for versions in rounds for cards in versions)
    assert len({tuple(record["cards"][:5]) for record in one}) == 10


def test_each_game_has_its_place_in_advance_so_short_games_are_not_favoured():
    few = evaluate("greedy", "random", games=60, seed=5)
    many = evaluate("greedy", "random", games=2000, seed=5)
    assert np.array_equal(few.by_deal, many.by_deal[:30])
    assert evaluate("greedy", "random", games=2, seed=5).by_deal == many.by_deal[0]


def test_seeds_choose_the_deals_and_none_is_a_training_deal():
    first, second = (evaluate("greedy", "random", games=200, seed=seed) for seed in (0, 1))
    assert not np.array_equal(first.by_deal, second.by_deal)

    class Spy(Blend):
        rows_are_independent = True  # so that every call is one of the games

        def __call__(self, observations, masks):
            seen.append(observations)
            return super().__call__(observations, masks)

    seen, spy = [], Spy()
    evaluate(spy, "random", games=100, seed=0)
    trained_on = onze.GameBatch(len(seen[0]), seed=0, observation=spy.observation).reset()
    assert np.mean((seen[0] == trained_on.observations).all(axis=1)) < 0.2


def test_policies_sample_at_their_stated_probabilities():
    records = played("random", "random", 3000, episode="round").records[::2]
    places = []
    for record in records:
        legal = onze.Game.from_record(record | {"cards": record["cards"][:5], "actions": []})
        legal = legal.legal_actions()
        places.append((legal.index(record["actions"][0]) + 0.5) / len(legal))
    assert np.mean(places) == pytest.approx(0.5, abs=0.025)
    assert np.std(places) > 0.2


def test_the_interval_of_real_evaluations_covers_the_true_win_rate():
    by_deal = evaluate("greedy", "random", games=120_000, episode="round").by_deal
    greedy, random = load("greedy"), load("random")
    results = [evaluate(greedy, random, 4, seed, episode="round") for seed in range(1, 4)]
    assert all(r.interval == mean_interval(r.by_deal) for r in results)
    low, high = np.array([mean_interval(deals) for deals in by_deal.reshape(600, -1)]).T
    assert 0.93 <= np.mean((low <= by_deal.mean()) & (by_deal.mean() <= high)) <= 0.985


def test_each_other_seat_may_have_its_own_opponent():
    options = {"num_players": 3, "games": 3000}
    weak, mixed, strong = (
        evaluate("greedy", opponents, **options)
        for opponents in (["random", "random"], ("random", "counter"), "counter")
    )
    assert weak == evaluate("greedy", "random", **options)
    assert weak.win_rate > mixed.win_rate > strong.win_rate
    with pytest.raises(onze.OnzeError, match="a list of 2, not of 1"):
        evaluate("greedy", ["random"], **options)


@pytest.mark.parametrize(
    "options", [{}, {"num_players": 4, "deck": [2] * 11, "four_trigger": "held"}]
)
def test_styles_count_what_the_recorded_games_show(options):
    players = options.get("num_players", 2)
    findings = played("greedy", "random", 60, **options)
    layout = onze.observation_layout(**options)
    kept, endings = np.zeros((11, 11), int), collections.Counter()
    for index, record in enumerate(findings.records):
        seat, actions, scores = index % players, iter(record["actions"]), [0] * players
        for game in positions(record):
            view = game.observe(seat)
            if game.actor >= 0:
                card = int(CARD_OF[next(actions)])
                if game.actor == seat and not view[layout["forced_discard"]].any():
                    kept[int(view[layout["hand"]] @ np.arange(1, 12)) - card - 1, card - 1] += 1
            if game.scores != scores:
                out = view[layout["out"]][:players]
                won = "last" if out.sum() == players - 1 else "highest"
                lost = "out" if out[0] else "lower"
                endings[won if game.scores[seat] > scores[seat] else lost] += 1
                scores = game.scores
    style = findings.styles[0]
    assert np.array_equal(style.kept, kept)
    counts = list(style.endings.values())
    counted = [*counts[:3], sum(counts[3:])]
    assert counted == [endings[key] for key in ("highest", "last", "lower", "out")]


@pytest.mark.parametrize("card", [1, 5, 8, 11])
def test_styles_name_the_card_that_put_a_policy_out(card):
    deck = [4 * (value in (2, 10, card)) for value in range(1, 12)]
    style = played("random", "random", 200, deck=deck).styles[0]
    causes = {name for name, count in style.endings.items() if count}
    by_others = [cause.split()[-1] for cause in causes if cause.startswith("put out by")]
    assert by_others == [str(card)] * (card != 8)
    assert ("out on its own 6 or 1" in causes) == (card == 1)
    assert ("out on its own 8" in causes) == (card == 8)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda masks: np.full(masks.shape, np.nan), "NaN"),
        (lambda masks: np.full(masks.shape, 1 / 63), "masked actions"),
        (lambda masks: masks.argmax(axis=1), "shape"),
    ],
)
def test_a_faulty_policy_is_named(answer, message):
    class Faulty:
        observation = "features"

        def __call__(self, observations, masks):
            return answer(masks)

    with pytest.raises(onze.OnzeError, match=f"policy Faulty .*{message}") as caught:
        evaluate("random", Faulty(), games=10)
    assert onze.Game.from_record(caught.value.record).legal_actions()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"games": 0}, "games must be from 1"),
        ({"games": 10**12}, "games must be from 1"),
        ({"games": 1.5}, "games must be an integer"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"workers": 0}, "workers must be from 1"),
        ({"ray": True}, "ray must be an address"),
        ({"num_player": 3}, "did you mean 'num_players'"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(onze.OnzeError, match=message):
        evaluate("random", "random", **arguments)


def test_numbers_may_be_written_as_people_type_them():
    assert evaluate("greedy", "random", 1e2, 3.0) == evaluate("greedy", "random", 100, 3)


def test_a_policy_that_draws_its_own_moves_gets_a_win_rate_with_a_note():
    with pytest.warns(OnzeWarning, match="depend on the workers"):
        result = evaluate(DrawsItself(), "random", games=100)
    [note] = result.warnings
    assert note.startswith("DrawsItself: its figures depend on the workers")
    assert "return probabilities" in note
    assert note in repr(result)
    assert evaluate(Blend(), "random", games=2).warnings == ()


def test_a_result_carries_the_warnings_about_its_opponent_too():
    with pytest.warns(OnzeWarning, match="is missing"):
        result = evaluate("random", load(Doubtful(), deterministic=True), games=2)
    assert [note.partition(": ")[2] for note in result.warnings] == [Doubtful.figure_warnings[0]]


def test_a_costly_policy_is_asked_about_its_own_moves_and_nothing_else():
    costly = Mumbler()
    result = evaluate(costly, "greedy", games=20)
    assert 0 < result.invalid_replies == costly.invalid_replies < costly.rows_asked
    assert result.warnings == (
        f"Mumbler: {costly.invalid_replies} of its {costly.rows_asked} moves were random ones, "
        "after invalid replies",
    )
    against_it = evaluate("greedy", costly, games=20)
    assert (against_it.invalid_replies, against_it.warnings) == (0, result.warnings)


def test_a_policy_may_announce_a_long_job_before_it_is_asked_anything(capsys):
    class Slow(Mumbler):
        def solving_seconds(self, games):
            return 3600

        def announce(self, games):
            return f"{games} games to come, {self.rows_asked} rows so far"

    evaluate(Slow(), "random", games=9)
    assert capsys.readouterr().err.startswith("Slow: 10 games to come, 0 rows so far")


@pytest.mark.parametrize("players", [2, 3])
def test_a_policy_that_reads_the_match_history_gets_what_a_game_shows_its_seat(players):
    class Rememberer:
        observation = "match_history"
        rows_are_independent = True  # so that every call is one of the games

        def __call__(self, observations, masks):
            seen.update(row.tobytes() for row in observations)
            return masks / masks.sum(axis=1, keepdims=True)

    seen, shown = set(), set()
    policies = {"it": Rememberer(), "greedy": "greedy"}
    findings = compare(policies, tournament=True, games=6, keep_games=True, num_players=players)
    for record in findings.records:
        for game in positions(record):
            if game.actor >= 0 and record["players"][game.actor] == "it":
                shown.add(game.observe(game.actor, "match_history").tobytes())
    assert seen == shown
    earlier = onze.observation_layout("match_history", num_players=players)["earlier_rounds"]
    assert any(np.frombuffer(row, np.float32)[earlier].any() for row in seen)
