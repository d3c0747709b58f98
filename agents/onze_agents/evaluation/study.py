"""Several named policies on one set of deals: against opponents, in a tournament, at one table."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from onze.core.errors import OnzeError
from onze.core.policy import Policy
from onze.engine.state import Floats, Ints
from onze_agents.evaluation.comparisons import cycles, paired_difference
from onze_agents.evaluation.intervals import mean_interval
from onze_agents.evaluation.matches import Result, result_of
from onze_agents.evaluation.playing import Experiment, Matchup, Outcome, play_matchups, rotations
from onze_agents.evaluation.ratings import bradley_terry
from onze_agents.evaluation.style import ENDINGS, Style

Findings: TypeAlias = dict[str, Any]  # as `onze evaluate --json` writes them
Lineup: TypeAlias = tuple[Sequence[str], Ints]  # names, and seatings that count along them

MAX_TOTAL_GAMES = 100_000_000  # each deal's result is kept for the paired comparisons
MAX_RECORDS = 200_000  # about 100 MB, which `onze replay` still opens


class Study:
    """Run one of `against`, `tournament` and `mixed_table`, once."""

    def __init__(self, experiment: Experiment, policies: Mapping[str, Policy]) -> None:
        self.records: list[dict[str, Any]] = []
        self._experiment = experiment
        self._policies = policies
        self._players = experiment.options.num_players
        self._styles: dict[str, Style] = collections.defaultdict(Style)
        self._seat_sums: dict[str, Any] = collections.defaultdict(float)  # (deals, players)
        self._appearances: collections.Counter[str] = collections.Counter()

    def against(self, names: Sequence[str], opponents: Sequence[str]) -> Findings:
        """Each policy against a table of each opponent."""
        pairs = list(itertools.product(names, opponents))
        results, by_deal = [], {}
        for name, opponent, result in self._cells(pairs, both_sides=False):
            results.append(_entry(name, [opponent], result))
            by_deal[name, opponent] = result.by_deal
        differences = [
            {"opponents": [opponent]} | difference
            for opponent in opponents
            for difference in _differences(
                {name: by_deal[name, opponent] for name in names}, families=len(opponents)
            )
        ]
        return {"results": results, "differences": differences} | self._how_they_play()

    def mixed_table(self, names: Sequence[str]) -> Findings:
        """One policy for each seat, seated in every order."""
        seatings = np.array(list(itertools.permutations(range(self._players))))
        [outcome] = self._play([(names, seatings)])
        results, by_deal = [], {}
        for number, name in enumerate(names):
            result = result_of(outcome, seatings, number, self._experiment.options)
            results.append(_entry(name, [other for other in names if other != name], result))
            by_deal[name] = result.by_deal
        return {"results": results, "differences": _differences(by_deal)} | self._how_they_play()

    def tournament(self, names: Sequence[str]) -> Findings:
        """Each policy against a table of each other. With two players, one matchup serves both."""
        two_players = self._players == 2
        pairs = (itertools.combinations if two_players else itertools.permutations)(names, 2)
        entries, cells = {}, {}
        for name, opponent, result in self._cells(list(pairs), both_sides=two_players):
            entries[name, opponent] = _entry(name, [opponent], result)
            cells[name, opponent] = result.by_deal
        field = {a: np.mean([cells[a, b] for b in names if b != a], axis=0) for a in names}
        standings: list[Findings] = [
            {
                "policy": name,
                "games": sum(entries[name, other]["games"] for other in names if other != name),
                "win_rate": float(by_deal.mean()),
                "interval": mean_interval(by_deal),
            }
            for name, by_deal in field.items()
        ]
        if two_players:
            nothing = np.zeros_like(field[names[0]])
            grid = np.array([[cells.get((a, b), nothing) for b in names] for a in names])
            ratings, intervals = bradley_terry(
                grid, self._experiment.seed, self._experiment.progress
            )
            for row, rating, interval in zip(standings, ratings, intervals, strict=True):
                row |= {"rating": float(rating), "rating_interval": tuple(interval.tolist())}
        duels = list(itertools.combinations(names, 2))
        head_to_head = [
            paired_difference({a: cells[a, b], b: cells[b, a]}, len(duels)) for a, b in duels
        ]
        return {
            "results": [entries[pair] for pair in itertools.permutations(names, 2)],
            "differences": _differences(field),
            "standings": sorted(standings, key=lambda row: -row["win_rate"]),
            "head_to_head": [duel._asdict() for duel in head_to_head],
            "cycles": cycles((duel.policy, duel.other) for duel in head_to_head if duel.real),
        } | self._how_they_play()

    def _cells(
        self, pairs: Sequence[tuple[str, ...]], both_sides: bool
    ) -> Iterator[tuple[str, str, Result]]:
        seatings = rotations([0] + [1] * (self._players - 1))
        outcomes = self._play([(pair, seatings) for pair in pairs])
        for pair, outcome in zip(pairs, outcomes, strict=True):
            for side in range(1 + both_sides):
                result = result_of(outcome, seatings, side, self._experiment.options)
                yield pair[side], pair[1 - side], result

    def _play(self, lineups: Sequence[Lineup]) -> Iterator[Outcome]:
        experiment = self._experiment
        total = experiment.games * len(lineups)
        limit = MAX_RECORDS if experiment.keep_records else MAX_TOTAL_GAMES
        if total > limit:
            purpose = "saved games" if experiment.keep_records else "one evaluation"
            raise OnzeError(f"that is {total:,} games, and the limit for {purpose} is {limit:,}")
        matchups = [
            Matchup([self._policies[name] for name in names], seatings)
            for names, seatings in lineups
        ]
        for lineup, outcome in zip(lineups, play_matchups(experiment, matchups), strict=True):
            self._keep(lineup, outcome)
            yield outcome

    def _keep(self, lineup: Lineup, outcome: Outcome) -> None:
        names, seatings = lineup
        for index, record in enumerate(outcome.records):
            deal, seating = divmod(index, len(seatings))
            players = [names[number] for number in seatings[seating]]
            self.records.append(record | {"players": players, "deal": deal})
        for number, style in enumerate(outcome.styles):
            seated = seatings == number
            self._styles[names[number]] += style
            self._seat_sums[names[number]] += (outcome.shares * seated).sum(1) / seated.sum(0)
            self._appearances[names[number]] += 1

    def _how_they_play(self) -> Findings:
        styles = []
        for name in filter(self._styles.__contains__, self._policies):
            by_seat = self._seat_sums[name].T / self._appearances[name]
            styles.append(
                {
                    "policy": name,
                    "kept": self._styles[name].kept.tolist(),
                    "endings": dict(zip(ENDINGS, self._styles[name].endings.tolist(), strict=True)),
                    "by_seat": [
                        {"win_rate": float(by_deal.mean()), "interval": mean_interval(by_deal)}
                        for by_deal in by_seat
                    ],
                }
            )
        return {"styles": styles} if styles else {}


def _entry(name: str, opponents: list[str], result: Result) -> Findings:
    by_seat = [dataclasses.asdict(score) for score in result.by_seat]
    scores = {key: value for key, value in vars(result).items() if key != "by_deal"}
    return {"policy": name, "opponents": opponents} | scores | {"by_seat": by_seat}


def _differences(by_deal: Mapping[str, Floats], families: int = 1) -> list[Findings]:
    pairs = list(itertools.combinations(by_deal.items(), 2))
    return [paired_difference(dict(pair), families * len(pairs))._asdict() for pair in pairs]
