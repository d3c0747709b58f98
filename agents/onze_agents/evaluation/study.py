"""Several named policies on one set of deals: against opponents, in a tournament, at one table."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from onze.core.errors import OnzeError
from onze.core.options import GameOptions
from onze.engine.state import Floats
from onze_agents.evaluation.differences import cycles, paired_difference
from onze_agents.evaluation.intervals import mean_interval
from onze_agents.evaluation.matches import result_of
from onze_agents.evaluation.measurements import (
    Difference,
    MatchupResult,
    Measurements,
    Mode,
    Standing,
    Style,
    WinRate,
)
from onze_agents.evaluation.players import Player, invalid_replies_warning
from onze_agents.evaluation.playing import (
    Experiment,
    Matchup,
    Outcome,
    PlayedGame,
    play_matchups,
    rotations,
)
from onze_agents.evaluation.ratings import bradley_terry
from onze_agents.evaluation.style import ENDINGS, StyleCounts

MAX_TOTAL_GAMES = 100_000_000  # each deal's result is kept for the paired comparisons
MAX_RECORDS = 200_000  # their moves are held in memory


@dataclasses.dataclass
class _Totals:
    """One player's counts over all its matchups."""

    matchups: int = 0
    moves: int = 0
    invalid_replies: int = 0
    style: StyleCounts = dataclasses.field(default_factory=StyleCounts)
    wins_by_seat: Floats = dataclasses.field(default_factory=lambda: np.zeros(1))  # (deals, seats)


class Study:
    """Call one of `against`, `tournament` and `mixed_table`, once."""

    def __init__(self, experiment: Experiment, players: Iterable[Player]) -> None:
        self.games: list[PlayedGame] = []
        self._experiment = experiment
        self._players = {player.name: player for player in players}
        self._seats = experiment.options.num_players
        self._totals: dict[str, _Totals] = collections.defaultdict(_Totals)

    def against(self, names: Sequence[str], opponents: Sequence[str]) -> Measurements:
        """Each policy against a table of each opponent."""
        results = self._play_pairs(itertools.product(names, opponents), sides=1)
        differences: list[Difference] = []
        for opponent in opponents:
            by_deal = {row.policy: row.by_deal for row in results if row.opponents == (opponent,)}
            differences += self._differences(by_deal, (opponent,), families=len(opponents))
        return self._measurements("against", names, results, differences)

    def mixed_table(self, names: Sequence[str]) -> Measurements:
        """One policy for each seat, seated in every order."""
        seatings = np.array(list(itertools.permutations(range(self._seats))))
        results = self._play([Matchup(self._named(names), seatings)], sides=self._seats)
        differences = self._differences({row.policy: row.by_deal for row in results})
        return self._measurements("table", names, results, differences)

    def tournament(self, names: Sequence[str]) -> Measurements:
        """Each policy against a table of each other. With two players, one matchup serves both."""
        duels = list(itertools.combinations(names, 2))
        pairs = list(itertools.permutations(names, 2))
        if self._seats == 2:
            played = self._play_pairs(duels, sides=2)
        else:
            played = self._play_pairs(pairs, sides=1)
        cells = {(row.policy, row.opponents[0]): row for row in played}
        overall = {
            name: np.mean([cells[name, other].by_deal for other in names if other != name], axis=0)
            for name in names
        }
        head_to_head = tuple(
            self._difference({a: cells[a, b].by_deal, b: cells[b, a].by_deal}, len(duels))
            for a, b in duels
        )
        real_wins = [(duel.policy, duel.other) for duel in head_to_head if duel.real]
        results = [cells[pair] for pair in pairs]
        return dataclasses.replace(
            self._measurements("tournament", names, results, self._differences(overall)),
            standings=self._standings(overall, cells),
            head_to_head=head_to_head,
            cycles=tuple(map(tuple, cycles(real_wins))),
        )

    def _standings(
        self, overall: Mapping[str, Floats], cells: Mapping[tuple[str, str], MatchupResult]
    ) -> tuple[Standing, ...]:
        ratings: dict[str, dict[str, Any]] = collections.defaultdict(dict)
        if self._seats == 2:
            no_games = np.zeros_like(next(iter(overall.values())))
            grid = [[no_games if a == b else cells[a, b].by_deal for b in overall] for a in overall]
            fit = bradley_terry(np.array(grid), self._experiment.seed, self._experiment.execution)
            for name, rating, interval in zip(overall, *fit, strict=True):
                ratings[name] = {
                    "rating": float(rating),
                    "rating_interval": tuple(interval.tolist()),
                }
        standings = [
            Standing(
                policy=name,
                games=sum(cells[name, other].games for other in overall if other != name),
                win_rate=float(by_deal.mean()),
                interval=mean_interval(by_deal),
                warnings=self._warnings([name]),
                **ratings[name],
            )
            for name, by_deal in overall.items()
        ]
        return tuple(sorted(standings, key=lambda standing: -standing.win_rate))

    def _named(self, names: Iterable[str]) -> list[Player]:
        return [self._players[name] for name in names]

    def _play_pairs(self, pairs: Iterable[tuple[str, ...]], sides: int) -> list[MatchupResult]:
        seatings = rotations([0] + [1] * (self._seats - 1))
        return self._play([Matchup(self._named(pair), seatings) for pair in pairs], sides)

    def _play(self, matchups: Sequence[Matchup], sides: int) -> list[MatchupResult]:
        """The results of each matchup's first `sides` players."""
        experiment = self._experiment
        total = experiment.games * len(matchups)
        limit = MAX_RECORDS if experiment.keep_records else MAX_TOTAL_GAMES
        if total > limit:
            purpose = "saved games" if experiment.keep_records else "one evaluation"
            raise OnzeError(f"that is {total:,} games, and the limit for {purpose} is {limit:,}")
        results = []
        for matchup, outcome in zip(matchups, play_matchups(experiment, matchups), strict=True):
            self._add_to_totals(matchup, outcome)
            names = [player.name for player in matchup.players]
            for side in range(sides):
                result = result_of(outcome, matchup.seatings, side, experiment.options)
                opponents = (*names[:side], *names[side + 1 :])
                results.append(
                    MatchupResult(**vars(result), policy=names[side], opponents=opponents)
                )
        return [
            dataclasses.replace(row, warnings=self._warnings([row.policy, *row.opponents]))
            for row in results
        ]

    def _add_to_totals(self, matchup: Matchup, outcome: Outcome) -> None:
        players, seatings = matchup
        self.games += outcome.games
        for number, player in enumerate(players):
            totals = self._totals[player.name]
            totals.matchups += 1
            totals.moves += outcome.moves[number]
            totals.invalid_replies += outcome.invalid_replies[number]
            if outcome.styles:
                seated = seatings == number
                wins = (outcome.shares * seated).sum(axis=1) / seated.sum(axis=0)
                totals.style += outcome.styles[number]
                totals.wins_by_seat = totals.wins_by_seat + wins

    def _warnings(self, names: Iterable[str]) -> tuple[str, ...]:
        warnings: list[str] = []
        for name in dict.fromkeys(names):
            warnings += self._players[name].warnings
            totals = self._totals[name]
            if totals.invalid_replies:
                warnings.append(invalid_replies_warning(name, totals.invalid_replies, totals.moves))
        return tuple(warnings)

    def _differences(
        self, by_deal: Mapping[str, Floats], opponents: tuple[str, ...] = (), families: int = 1
    ) -> list[Difference]:
        pairs = list(itertools.combinations(by_deal.items(), 2))
        return [self._difference(dict(pair), families * len(pairs), opponents) for pair in pairs]

    def _difference(
        self, by_deal: Mapping[str, Floats], comparisons: int, opponents: tuple[str, ...] = ()
    ) -> Difference:
        warnings = self._warnings([*by_deal, *opponents])
        difference = paired_difference(by_deal, comparisons)
        return dataclasses.replace(difference, opponents=opponents, warnings=warnings)

    def _measurements(
        self,
        mode: Mode,
        names: Sequence[str],
        results: Sequence[MatchupResult],
        differences: Sequence[Difference],
    ) -> Measurements:
        has_styles = self._experiment.keep_styles and results
        return Measurements(
            mode=mode,
            policies=tuple(names),
            options=cast(GameOptions, self._experiment.options.as_dict()),
            seed=self._experiment.seed,
            results=tuple(results),
            differences=tuple(differences),
            styles=tuple(map(self._style, self._players)) if has_styles else (),
            warnings=self._warnings(self._players),
        )

    def _style(self, name: str) -> Style:
        totals = self._totals[name]
        by_seat = totals.wins_by_seat.T / totals.matchups
        return Style(
            policy=name,
            kept=totals.style.kept.tolist(),
            endings=dict(zip(ENDINGS, totals.style.endings.tolist(), strict=True)),
            by_seat=tuple(WinRate(float(wins.mean()), mean_interval(wins)) for wins in by_seat),
            warnings=self._warnings([name]),
        )
