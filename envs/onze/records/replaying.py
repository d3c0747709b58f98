"""The record of a game that was dealt from a seed, and the positions along a record."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from onze.core.errors import OnzeError
from onze.core.game import Game
from onze.core.options import Options
from onze.core.record import Record, next_deck, not_in_deck, play_lists, record_of
from onze.engine import kernels
from onze.engine.state import CHANCE


def record_from_seed(
    options: Options,
    seed: int,
    actions: Iterable[int],
    first_cards: Sequence[int] = (),
    forfeit: int | None = None,
) -> Record:
    """The record of a game that dealt its own cards, up to its next decision or its end."""
    games, moves = options.new_games(1), list(actions)
    games["seed"] = seed
    state, dealt, played = play_lists(games, first_cards, moves, then_random=True)
    if kernels.status(games)[0] == CHANCE:
        raise not_in_deck(first_cards[dealt], next_deck(games))
    if played < len(moves):
        raise OnzeError(f"move {played + 1}: action {moves[played]} is illegal under seed {seed}")
    return record_of(state, options, None if forfeit is None else int(forfeit))


def positions(record: Mapping[str, Any]) -> Iterator[Game]:
    """One game, yielded at its start and again after each card and action; then any forfeit."""
    last = Game.from_record(record)
    whole = last.record()  # without the cards that were not reached
    game = Game.from_record({**whole, "cards": [], "actions": [], "forfeit": None})
    cards, actions = iter(whole["cards"]), iter(whole["actions"])
    yield game
    for _ in range(len(whole["cards"]) + len(whole["actions"])):
        game.apply(next(cards if game.actor == CHANCE else actions))
        yield game
    if "forfeit" in whole:
        yield last
