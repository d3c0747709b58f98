"""The little that an environment notes during a game, from which it can rebuild the record."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from onze.core.errors import OnzeError, closest
from onze.core.game_array import GameArray
from onze.core.options import KEYWORDS, Options
from onze.core.record import Record, next_deck, not_in_deck, read_entries
from onze.engine import kernels
from onze.engine.state import CHANCE, VALUES
from onze.records.replaying import record_from_seed

_FIRST_ROW = np.zeros(1, np.int64)


def first_cards(reset_options: Any, options: Options) -> tuple[int, ...]:
    """The "cards" among `reset`'s options."""
    if reset_options is None:
        return ()
    if not isinstance(reset_options, Mapping):
        raise OnzeError(f"reset's options must be a dict, not {reset_options!r:.40}")
    # Unknown keys pass, as PettingZoo's checker demands, unless they were clearly meant to act.
    for key in reset_options:
        if key in KEYWORDS:
            raise OnzeError(f"{key} is chosen when the environment is made, not at reset")
        if key != "cards" and closest(key, ["cards"], cutoff=0.8):
            raise OnzeError(f"unknown key {key!r} in reset's options; did you mean 'cards'?")
    given = reset_options.get("cards")
    if given is None:
        return ()
    cards = tuple(read_entries(given, "cards", "a card"))
    for card in cards:
        if not (1 <= card <= VALUES and options.deck[card - 1]):
            raise not_in_deck(card, (0, *options.deck))
    return cards


def refuse_cards(reset_options: Any, options: Options) -> None:
    if first_cards(reset_options, options):
        raise OnzeError('a vector environment deals its own cards; "cards" needs a single one')


class GameLog:
    """Plays one game of an array. A call that fails leaves that game as it was."""

    def __init__(self, game_array: GameArray, row: int, cards: tuple[int, ...] = ()) -> None:
        self.actions: list[int] = []
        self.forfeit: int | None = None
        self._game_array = game_array
        self._row = row
        self._first_cards = cards
        self._cards_to_come = cards

    def start(self, seed: int | None) -> None:
        """Deal from this seed, or from the one that follows the last game's."""
        if not self._cards_to_come:
            games = self._game_array.games
            if seed is not None:
                games["seed"][self._row] = seed
            kernels.start_rows(games[self._row :], _FIRST_ROW, seed is None)
            return
        trial = self._game_array.take([self._row])
        if seed is not None:
            trial.games["seed"] = seed
        kernels.restart(trial.games, seed is None)
        self._deal_and_keep(trial)

    def play(self, action: int) -> int:
        """Return the next actor, or `kernels.ILLEGAL`."""
        if self._cards_to_come:
            trial = self._game_array.take([self._row])
            actor = trial.play_one(0, action, then_deal=False)
            if actor != kernels.ILLEGAL:
                actor = self._deal_and_keep(trial)
        else:
            actor = self._game_array.play_one(self._row, action)
        if actor != kernels.ILLEGAL:
            self.actions.append(action)
        return actor

    def record(self) -> Record:
        options, seed = self._game_array.options, int(self._game_array.games["seed"][self._row])
        return record_from_seed(options, seed, self.actions, self._first_cards, self.forfeit)

    def copy(self) -> "GameLog":
        twin = GameLog(self._game_array, self._row, self._first_cards)
        twin.actions, twin.forfeit = self.actions.copy(), self.forfeit
        twin._cards_to_come = self._cards_to_come
        return twin

    def _deal_and_keep(self, trial: GameArray) -> int:
        """A given card may have left the deck by its turn, so it is dealt on a copy first."""
        to_come = self._cards_to_come
        while (actor := kernels.status(trial.games)[0]) == CHANCE:
            card = trial.gather_one(0)
            if to_come:
                card, to_come = to_come[0], to_come[1:]
                deck = next_deck(trial.games)
                if not deck[card]:
                    raise not_in_deck(card, deck)
            kernels.deal(trial.games, card)
        self._game_array.put([self._row], trial)
        self._cards_to_come = to_come
        return actor
