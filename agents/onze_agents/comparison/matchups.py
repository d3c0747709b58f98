"""The matchups of a comparison, and what they show: differences, standings and styles."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, cast

import numpy as np

from onze.core.errors import OnzeError
from onze.core.options import GameOptions
from onze.engine.state import Floats, Ints
from onze_agents.comparison.modes import Schedule
from onze_agents.comparison.request import Request
from onze_agents.evaluation.exact_returns import check_exact, exact_results
from onze_agents.evaluation.games import (
    DEFAULT_GAMES,
    Experiment,
    Matchup,
    Outcome,
    PlayedGame,
    Player,
    SavedGames,
    checked_player,
    play_matchups,
    player_warnings,
)
from onze_agents.evaluation.intervals import LEVEL, ROUNDING, Interval, joint_level, mean_interval
from onze_agents.evaluation.matches import Result, result_of
from onze_agents.evaluation.style import ENDINGS, StyleCounts
from onze_agents.reporting.measurements import (
    Difference,
    MatchupResult,
    Measurements,
    Standing,
    Style,
    WinRate,
)
from onze_agents.workers.execution import Execution

MAX_TOTAL_GAMES = 100_000_000  # each deal's result is kept for the paired comparisons
MAX_RECORDS = 200_000  # their moves are held in memory
ELO_SCALE = 400 / math.log(10)
_RESAMPLES = 1000
# Each policy is also given this much of a win over each other, so a whitewash has a finite rating.
_IMAGINED_WINS = 0.5
_NEWTON_STEPS = 200


class Matchups:
    """Making one checks the arguments, `plan` checks the players, and `play` plays the schedule."""

    def __init__(self, request: Request, schedule: Schedule) -> None:
        self._request, self._schedule = request, schedule
        self.are_sampled = bool(schedule.tables) and not request.exact
        _refuse_unused_arguments(request, schedule)
        self.experiment = Experiment(
            schedule.entrants.options,
            DEFAULT_GAMES if request.games is None else request.games,
            request.seed,
            request.execution,
            request.keep_games,
            request.styles,
        )
        total = self.experiment.games * len(schedule.tables) if self.are_sampled else 0
        limit = MAX_RECORDS if request.keep_games else MAX_TOTAL_GAMES
        if total > limit:
            purpose = "saved games" if request.keep_games else "one evaluation"
            raise OnzeError(f"that is {total:,} games, and the limit for {purpose} is {limit:,}")
        self.players: dict[str, Player] = {}
        self._matchups: list[Matchup] = []
        self._totals = {name: _Totals() for name in schedule.entrants.policies}
        self._games: list[PlayedGame] = []

    def plan(self) -> None:
        _, entrants, tables, seatings, sides = self._schedule
        for name, policy in entrants.policies.items():
            self.players[name] = checked_player(name, policy, self.experiment)
        for table in tables:
            self._matchups.append(Matchup([self.players[name] for name in table], seatings, sides))
        if self._request.exact:
            check_exact(self._matchups, entrants.options, self._request.hours)

    def play(self) -> Measurements:
        schedule, experiment, exact = self._schedule, self.experiment, self._request.exact
        found = list(exact_results(experiment, self._matchups) if exact else self._sampled())
        results = tuple(
            MatchupResult(
                **vars(result), policy=table[side], opponents=(*table[:side], *table[side + 1 :])
            )
            for table, by_side in zip(schedule.tables, found, strict=True)
            for side, result in enumerate(by_side)
        )
        is_tournament = schedule.mode == "tournament"
        styled = self._totals if experiment.keep_styles and self.are_sampled else {}
        measured = Measurements(
            mode=schedule.mode,
            policies=tuple(self.players if is_tournament else schedule.entrants.names),
            options=cast(GameOptions, experiment.options.as_dict()),
            seed=experiment.seed,
            exact=exact,
            decisions=sum(by_side[0].decisions for by_side in found),
            results=results,
            styles=tuple(totals.style(name) for name, totals in styled.items()),
        )
        if is_tournament:
            return _with_standings(measured, experiment.execution)
        return _with_differences(measured)

    def _sampled(self) -> Iterator[list[Result]]:
        _, entrants, tables, seatings, sides = self._schedule
        outcomes = play_matchups(self.experiment, self._matchups)
        for table, outcome in zip(tables, outcomes, strict=True):
            self._games += outcome.games
            for side, name in enumerate(table):
                self._totals[name].add(outcome, seatings, side)
            yield [result_of(outcome, seatings, side, entrants.options) for side in range(sides)]

    def warnings(self) -> dict[str, tuple[str, ...]]:
        """Each player's, once it has played."""
        return {
            name: player_warnings(self.players[name], totals.moves, totals.invalid_replies)
            for name, totals in self._totals.items()
        }

    def records(self) -> SavedGames:
        return SavedGames(self.experiment.options, self._games)


def _refuse_unused_arguments(request: Request, schedule: Schedule) -> None:
    refuse_if = request.refuse_if
    if not schedule.tables:
        unused = "is for games against opponents, and there are none; add `against`"
        refuse_if(request.exact, f"`exact` {unused}, or for `exploitability` give `method` exact")
        is_given = request.games is not None
        refuse_if(is_given, f"`games` {unused}, or for `exploitability` give `samples`")
    if request.exact:
        refuse_if(request.games is not None, "`exact` samples no games, so leave out `games`")
        refuse_if(request.keep_games, "`exact` samples no games, so there are none to keep")
        is_unused = request.seed and not request.exploitability
        refuse_if(is_unused, "`exact` samples no games, so leave out `seed`")


class _Totals:
    """One player's counts over all its matchups."""

    def __init__(self) -> None:
        self.matchups = self.moves = self.invalid_replies = 0
        self._counts = StyleCounts()
        self._wins: Floats = np.zeros(1)  # (deals, seats)

    def add(self, outcome: Outcome, seatings: Ints, side: int) -> None:
        self.matchups += 1
        self.moves += outcome.moves[side]
        self.invalid_replies += outcome.invalid_replies[side]
        if outcome.styles:
            seated = seatings == side
            self._counts += outcome.styles[side]
            self._wins = self._wins + (outcome.shares * seated).sum(axis=1) / seated.sum(axis=0)

    def style(self, name: str) -> Style:
        by_seat = self._wins.T / self.matchups
        return Style(
            policy=name,
            kept=self._counts.kept.tolist(),
            endings=dict(zip(ENDINGS, self._counts.endings.tolist(), strict=True)),
            by_seat=tuple(WinRate(float(wins.mean()), mean_interval(wins)) for wins in by_seat),
        )


class Wins(NamedTuple):
    """A win rate in a form that can be compared with another."""

    by_deal: Floats
    bounds: Interval | None = None  # proven, unless the deals were sampled

    @property
    def rate(self) -> float:
        return float(self.by_deal.mean())


def _mean_wins(*results: Result) -> Wins:
    by_deal = np.mean([result.by_deal for result in results], axis=0)
    if results[0].kind == "sampled":
        return Wins(by_deal)
    low, high = np.mean([result.interval for result in results], axis=0).tolist()
    return Wins(by_deal, (low, high))


def paired_difference(
    wins: Mapping[str, Wins], comparisons: int, opponents: tuple[str, ...] = ()
) -> Difference:
    """Compare two policies' win rates, deal by deal, as one of several `comparisons`."""
    (policy, ahead), (other, behind) = sorted(wins.items(), key=lambda entry: -entry[1].rate)
    gaps = ahead.by_deal - behind.by_deal
    if ahead.bounds and behind.bounds:
        low, high = ahead.bounds[0] - behind.bounds[1], ahead.bounds[1] - behind.bounds[0]
    else:
        low, high = mean_interval(gaps, -1, 1, joint_level(comparisons))
    is_real = low > (ROUNDING if ahead.bounds else 0)
    return Difference(policy, other, max(float(gaps.mean()), 0.0), (low, high), is_real, opponents)


def _every_pair(wins: Mapping[str, Wins]) -> list[dict[str, Wins]]:
    return [dict(pair) for pair in itertools.combinations(wins.items(), 2)]


def _with_differences(measured: Measurements) -> Measurements:
    """Between the policies that met the same opponent, or that sat at one table."""
    families: dict[tuple[str, ...], dict[str, Wins]] = collections.defaultdict(dict)
    for row in measured.results:
        families[() if measured.mode == "table" else row.opponents][row.policy] = _mean_wins(row)
    pairs = [(pair, key) for key, wins in families.items() for pair in _every_pair(wins)]
    differences = tuple(paired_difference(pair, len(pairs), key) for pair, key in pairs)
    return dataclasses.replace(measured, differences=differences)


def _with_standings(measured: Measurements, execution: Execution) -> Measurements:
    names = measured.policies
    cells = {(row.policy, row.opponents[0]): row for row in measured.results}
    overall = {a: _mean_wins(*(cells[a, b] for b in names if b != a)) for a in names}
    games = measured.results[0].games * (len(names) - 1)
    standings = [
        Standing(name, games, wins.rate, wins.bounds or mean_interval(wins.by_deal))
        for name, wins in overall.items()
    ]
    if measured.options["num_players"] == 2:
        no_games = np.zeros_like(overall[names[0]].by_deal)
        rows = [[no_games if a == b else cells[a, b].by_deal for b in names] for a in names]
        grid = np.array(rows)
        intervals: list[Interval | None] = [None] * len(names)
        if measured.exact:
            ratings = _fit(grid[:, :, 0] + ROUNDING * (1 - np.eye(len(names))))
        else:
            ratings, ends = bradley_terry(grid, measured.seed, execution)
            intervals = [(low, high) for low, high in ends.tolist()]
        standings = [
            dataclasses.replace(row, rating=float(rating), rating_interval=interval)
            for row, rating, interval in zip(standings, ratings, intervals, strict=True)
        ]
    duels = [
        {a: _mean_wins(cells[a, b]), b: _mean_wins(cells[b, a])}
        for a, b in itertools.combinations(names, 2)
    ]
    head_to_head = tuple(paired_difference(duel, len(duels)) for duel in duels)
    real_wins = [(duel.policy, duel.other) for duel in head_to_head if duel.real]
    return dataclasses.replace(
        measured,
        results=tuple(cells[a, b] for a, b in itertools.permutations(names, 2)),
        differences=tuple(paired_difference(pair, len(duels)) for pair in _every_pair(overall)),
        standings=tuple(sorted(standings, key=lambda standing: -standing.win_rate)),
        head_to_head=head_to_head,
        cycles=tuple(map(tuple, cycles(real_wins))),
    )


def cycles(wins: Iterable[tuple[str, str]]) -> list[list[str]]:
    """Among (winner, loser) pairs, a shortest cycle through each policy that lies on one."""
    beaten = collections.defaultdict(list)
    for winner, loser in wins:
        beaten[winner].append(loser)
    found: list[list[str]] = []
    for start in list(beaten):
        if any(start in cycle for cycle in found):
            continue
        paths, reached = collections.deque([[start]]), {start}
        while paths and start not in beaten[paths[0][-1]]:
            path = paths.popleft()
            paths.extend([*path, name] for name in beaten[path[-1]] if name not in reached)
            reached.update(beaten[path[-1]])
        if paths:
            found.append(paths[0])
    return found


def bradley_terry(by_deal: Floats, seed: int, execution: Execution) -> tuple[Floats, Floats]:
    """Ratings on the Elo scale that average 0, and their intervals from a bootstrap over deals.

    `by_deal[a, b]` is a's win rate against b on each deal, and 0 where a is b.
    """
    count, _, deals = by_deal.shape
    generator = np.random.default_rng(seed)
    flat = by_deal.reshape(-1, deals)
    others = 1 - np.eye(count)
    ratings = _fit(by_deal.sum(axis=2) + _IMAGINED_WINS * others)
    resampled = []
    with execution.progress_bar("ratings", _RESAMPLES, " resamples", leave=False) as bar:
        for _ in range(_RESAMPLES):
            # One draw of deals serves every pair, because every pair played the same deals.
            times = np.bincount(generator.integers(deals, size=deals), minlength=deals)
            wins = (flat @ times.astype(flat.dtype)).reshape(count, count)
            imagined = generator.gamma(_IMAGINED_WINS, size=wins.shape) * others
            resampled.append(_fit(wins + imagined))
            bar.update()
    tail = (1 - LEVEL) / 2
    return ratings, np.quantile(resampled, [tail, 1 - tail], axis=0).T


def _fit(wins: Floats) -> Floats:
    """Maximise the likelihood by Newton's method."""
    played = wins + wins.T
    strengths = np.zeros(len(wins))
    for _ in range(_NEWTON_STEPS):
        expected = 1 / (1 + np.exp(strengths[None, :] - strengths[:, None]))
        slope = (wins - played * expected).sum(axis=1)
        weights = played * expected * expected.T
        # Only differences are determined. The added ones hold the mean at 0.
        step = np.linalg.solve(np.diag(weights.sum(axis=1)) - weights + 1, slope)
        size = np.abs(step).max()
        strengths += step / max(size, 1)
        if size < 1e-6:
            break
    return strengths * ELO_SCALE
