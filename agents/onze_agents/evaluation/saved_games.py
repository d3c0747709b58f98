"""The games of an evaluation, kept small. Each becomes a record when it is read."""

import collections
from collections.abc import Sequence
from typing import cast, overload

from onze.core.options import Options
from onze.core.words import joined
from onze.records.replaying import record_from_seed
from onze_agents.evaluation.playing import PlayedGame, SavedGame


class SavedGames(Sequence[SavedGame]):
    def __init__(self, options: Options, games: Sequence[PlayedGame]) -> None:
        self._options, self._games = options, games

    def __len__(self) -> int:
        return len(self._games)

    @overload
    def __getitem__(self, index: int) -> SavedGame: ...

    @overload
    def __getitem__(self, index: slice) -> "SavedGames": ...

    def __getitem__(self, index: int | slice) -> "SavedGame | SavedGames":
        if isinstance(index, slice):
            return SavedGames(self._options, self._games[index])
        game = self._games[index]
        record = cast(SavedGame, record_from_seed(self._options, game.seed, game.actions))
        if game.invalid_replies:
            record["invalid_replies"] = list(game.invalid_replies)
        record["players"] = list(game.players)
        record["deal"] = game.deal
        return record

    def __repr__(self) -> str:
        return f"<the records of {len(self):,} games>"


def repeat_warnings(games: Sequence[PlayedGame]) -> list[str]:
    """Policies that choose alike play the same game in each seating of a deal."""
    by_matchup: dict[frozenset[str], collections.Counter[object]] = {}
    for game in games:
        copies = by_matchup.setdefault(frozenset(game.players), collections.Counter())
        copies[game.deal, game.actions] += 1
    warnings = []
    for names, copies in by_matchup.items():
        if (fewest := min(copies.values())) > 1:
            who = joined(sorted(names)) + (" against itself" if len(names) == 1 else "")
            times = "twice" if fewest == 2 else f"{fewest} times"
            at_least = "at least " if max(copies.values()) > fewest else ""
            warnings.append(
                f"every saved game of {who} is there {at_least}{times}; "
                'split a data set by "deal", or it will leak across the split'
            )
    return warnings
