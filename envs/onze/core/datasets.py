"""Records as arrays, for imitation learning and offline reinforcement learning."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.game import Game
from onze.core.observations import ObservationKind, kind_number, observation_size
from onze.core.options import Options, joined_games, take_games
from onze.core.record import checked, entries, numbered, with_progress
from onze.core.record_format import Record, start_of, tidied_with_options
from onze.core.replaying import set_start, step_array
from onze.engine.actions import NUM_ACTIONS
from onze.engine.match_history import EARLIER_ROUNDS
from onze.engine.replay import observe_decisions
from onze.engine.state import FINISHED, REWARD_UNIT, STATE, Ints, States


class Dataset(NamedTuple):
    """One row for each decision, game after game and in the order of play.

    Attributes:
        observations: What the seat to move saw, of shape (decisions, size).
        masks: Its legal actions, of shape (decisions, 63).
        actions: The action that it took.
        returns: Its summed rewards over the whole episode. This is NaN if the record stops before
            the game ends.
        actors: Which seat it was.
        games: The record's place among the records, from 0. Split a data set by this, because the
            rows of one game are not independent.
    """

    observations: NDArray[np.float32]
    masks: NDArray[np.bool_]
    actions: NDArray[np.int64]
    returns: NDArray[np.float32]
    actors: NDArray[np.int64]
    games: NDArray[np.int64]


def dataset(
    records: Iterable[Mapping[str, Any]] | str | os.PathLike[str],
    observation: ObservationKind = "features",
) -> Dataset:
    """Turn records into arrays of observations, masks, actions and returns.

    Every card and action is checked. The illegal action of a forfeit gets no row, but counts in
    the returns.

    Args:
        records: Records, or the path of a file of them. They may have different options, as long
            as their observations have the same size.
        observation: The kind of observation to make.

    Returns:
        The arrays, with a row for each decision. `np.savez(path, **data._asdict())` saves them.

    Raises:
        OnzeError: If a record cannot be played, or if the arrays would not fit in memory.

    Example:
        >>> import onze
        >>> record = {"options": {"episode": "round"}, "cards": [1, 2, 3, 4, 6], "actions": [14]}
        >>> data = onze.dataset([record], observation="history")
        >>> data.observations.shape, data.actions.tolist(), data.returns.tolist()
        ((1, 712), [14], [-1.0])
    """
    kind = kind_number(observation)
    found = entries(records) if isinstance(records, str | os.PathLike) else numbered(records)
    tidy, options, places = zip(*map(_tidied, with_progress(found)), strict=True)
    cards, card_starts = _end_to_end([record["cards"] for record in tidy])
    actions, action_starts = _end_to_end([record["actions"] for record in tidy])
    observations = _empty_rows(len(actions), observation, set(options))
    masks = np.empty((len(actions), NUM_ACTIONS), np.bool_)
    actors = np.empty(len(actions), np.int64)

    games, is_used_up = _new_games(tidy, options), np.empty(len(tidy), np.bool_)
    steps = cards, card_starts, actions, action_starts
    earlier = np.empty(EARLIER_ROUNDS, STATE)
    observe_decisions(games, earlier, *steps, kind, actors, observations, masks, is_used_up)

    returns = np.where(games["phase"][:, None] == FINISHED, games["returns"] / REWARD_UNIT, np.nan)
    is_forfeited = np.array(["forfeit" in record for record in tidy])
    for number in np.flatnonzero(is_forfeited | ~is_used_up):
        record = checked(tidy[number], places[number])  # spare cards pass, and a fault is named
        if is_forfeited[number]:
            returns[number, : options[number].num_players] = Game.from_record(record).returns
    game_of_row = np.repeat(np.arange(len(tidy)), np.diff(action_starts))
    row_returns = returns[game_of_row, actors].astype(np.float32)
    return Dataset(observations, masks, actions, row_returns, actors, game_of_row)


def _tidied(entry: tuple[Any, str]) -> tuple[Record, Options, str]:
    content, where = entry
    try:
        return *tidied_with_options(content), where
    except OnzeError as error:
        raise OnzeError(f"{where}: {error}") from None


def _end_to_end(lists: Sequence[list[int]]) -> tuple[NDArray[np.int64], Ints]:
    """The lists as one array, and where each starts. A last start marks the end."""
    starts = np.cumsum([0, *map(len, lists)], dtype=np.int64)
    return np.asarray(step_array(list(itertools.chain.from_iterable(lists))), np.int64), starts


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


def _new_games(records: Sequence[Record], options: Sequence[Options]) -> States:
    numbers: dict[Options, int] = {}
    rows = [numbers.setdefault(each, len(numbers)) for each in options]
    games = take_games(joined_games(*(each.new_games(1) for each in numbers)), rows)
    for row, record in enumerate(records):
        if start := start_of(record):
            set_start(games, row, start)
    return games
