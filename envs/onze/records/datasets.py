"""Records as arrays, for imitation learning and offline reinforcement learning."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.game import Game
from onze.core.observations import ObservationKind, kind_number, observation_size
from onze.core.options import Options, joined_games, take_games
from onze.core.record import (
    Record,
    is_normalised_like,
    parse_record,
    set_start,
    start_of,
    step_array,
)
from onze.engine.actions import NUM_ACTIONS
from onze.engine.history import EARLIER_ROUNDS
from onze.engine.replay import observe_decisions
from onze.engine.state import FINISHED, REWARD_UNIT, STATE, States
from onze.records.record_files import checked, entries, numbered, with_progress


class Dataset(NamedTuple):
    """One row for each decision, game after game and in the order of play.

    Attributes:
        observations: What the seat to move saw, of shape (decisions, size).
        masks: Its legal actions, of shape (decisions, 63).
        actions: The action that it took.
        returns: Its summed rewards over the whole episode. This is NaN if the record stops before
            the game ends.
        actors: Which seat it was.
        games: The record's place among the records, from 0.
        deals: A number that games share if they start with the same cards, as the seatings of one
            deal do. Split a data set by this, as in `deals % 10 == 0`. It is a hash of the cards
            before the first decision, so it is the same in every data set.
    """

    observations: NDArray[np.float32]
    masks: NDArray[np.bool_]
    actions: NDArray[np.int64]
    returns: NDArray[np.float32]
    actors: NDArray[np.int64]
    games: NDArray[np.int64]
    deals: NDArray[np.int64]


def dataset(
    records: Iterable[Mapping[str, Any]] | str | os.PathLike[str],
    observation: ObservationKind = "features",
    *,
    progress: bool = True,
) -> Dataset:
    """Turn records into arrays of observations, masks, actions and returns.

    Every card and action is checked. The illegal action of a forfeit gets no row, but counts in
    the returns.

    Args:
        records: Records, or the path of a file of them. They may have different options, as long
            as their observations have the same size.
        observation: The kind of observation to make.
        progress: Whether to show progress, if the work takes more than a few seconds.

    Returns:
        The arrays, with a row for each decision. `np.savez(path, **data._asdict())` saves them.

    Example:
        >>> import onze
        >>> record = {"options": {"episode": "round"}, "cards": [1, 2, 3, 4, 6], "actions": [14]}
        >>> data = onze.dataset([record], observation="history")
        >>> data.observations.shape, data.actions.tolist(), data.returns.tolist()
        ((1, 712), [14], [-1.0])
    """
    kind = kind_number(observation)
    found = entries(records) if isinstance(records, str | os.PathLike) else numbered(records)
    columns = _RecordColumns()
    for content, where in with_progress(found, progress):
        columns.add(content, where)
    cards, card_starts = step_array(columns.cards), np.array(columns.card_starts, np.int64)
    actions, action_starts = step_array(columns.actions), np.array(columns.action_starts, np.int64)
    observations = _empty_rows(len(actions), observation, set(columns.options))
    masks = np.empty((len(actions), NUM_ACTIONS), np.bool_)
    actors = np.empty(len(actions), np.int64)

    games = columns.new_games()
    steps = cards, card_starts, actions, action_starts
    earlier, is_used_up = np.empty(EARLIER_ROUNDS, STATE), np.empty(len(games), np.bool_)
    deals = np.empty(len(games), np.int64)
    observe_decisions(games, earlier, *steps, kind, actors, observations, masks, deals, is_used_up)

    returns = np.where(games["phase"][:, None] == FINISHED, games["returns"] / REWARD_UNIT, np.nan)
    is_forfeited = columns.forfeits()
    for number in np.flatnonzero(is_forfeited | ~is_used_up).tolist():
        # Spare cards pass, and a fault is named.
        record = checked(columns.record(number), columns.places[number])
        if is_forfeited[number]:
            by_seat = Game.from_record(record).returns
            returns[number, : len(by_seat)] = by_seat
    game_of_row = np.repeat(np.arange(len(games)), np.diff(action_starts))
    row_returns = returns[game_of_row, actors].astype(np.float32)
    actions = np.asarray(actions, np.int64)
    return Dataset(
        observations, masks, actions, row_returns, actors, game_of_row, deals[game_of_row]
    )


class _RecordColumns:
    """Many records, with their cards and their actions laid end to end.

    A "head" is a normalised record that stands for itself and for those like it that follow it.
    Most files have a single head, and so their options are read only once.
    """

    def __init__(self) -> None:
        self.heads: list[Record] = []
        self.options: list[Options] = []  # of each head
        self.head_of_record: list[int] = []
        self.places: list[str] = []
        self.cards: list[int] = []
        self.actions: list[int] = []
        self.card_starts = [0]  # of each record, and then the end
        self.action_starts = [0]

    def add(self, record: Any, where: str) -> None:
        if not (self.heads and is_normalised_like(record, self.heads[-1])):
            try:
                record, options = parse_record(record)
            except OnzeError as error:
                raise OnzeError(f"{where}: {error}") from None
            self.heads.append(record)
            self.options.append(options)
        self.head_of_record.append(len(self.heads) - 1)
        self.places.append(where)
        self.cards += record["cards"]
        self.actions += record["actions"]
        self.card_starts.append(len(self.cards))
        self.action_starts.append(len(self.actions))

    def record(self, number: int) -> dict[str, Any]:
        return {
            **self.heads[self.head_of_record[number]],
            "cards": self.cards[self.card_starts[number] : self.card_starts[number + 1]],
            "actions": self.actions[self.action_starts[number] : self.action_starts[number + 1]],
        }

    def forfeits(self) -> NDArray[np.bool_]:
        """For each record, whether it ends in a forfeit."""
        return np.array(["forfeit" in head for head in self.heads])[self.head_of_record]

    def new_games(self) -> States:
        """For each record, its game before the first card."""
        numbers: dict[Options, int] = {}
        rows = [numbers.setdefault(options, len(numbers)) for options in self.options]
        games = take_games(joined_games(*(options.new_games(1) for options in numbers)), rows)
        for row, head in enumerate(self.heads):
            if start := start_of(head):
                set_start(games, row, start)
        return take_games(games, self.head_of_record)


def _empty_rows(count: int, kind: str, options: Iterable[Options]) -> NDArray[np.float32]:
    sizes = sorted({observation_size(kind, each) for each in options})
    if len(sizes) > 1:
        raise OnzeError(
            f"the records' options give {kind!r} observations of different sizes, {sizes}; "
            "make a data set for each size, or use 'features'"
        )
    try:
        return np.empty((count, sizes[0]), np.float32)
    except MemoryError:
        raise OnzeError(
            f"{count:,} observations would take {count * sizes[0] * 4 / 2**30:,.1f} GB, which does "
            "not fit in memory; pass fewer records at a time"
        ) from None
