"""The little that an environment notes during a game, from which it can rebuild the record."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onze.core.errors import OnzeError, closest, whole_number
from onze.core.options import NAMES, Options, take_games
from onze.core.record import MAX_ENTRIES, Record, record_from_seed
from onze.engine import kernels
from onze.engine.state import CHANCE, VALUES, States

_ONLY_ROW = np.zeros(1, np.int64)


def first_cards(reset_options: Any, options: Options) -> tuple[int, ...]:
    """The "cards" among `reset`'s options."""
    if reset_options is None:
        return ()
    if not isinstance(reset_options, Mapping):
        raise OnzeError(f"reset's options must be a dict, not {reset_options!r:.40}")
    for key in reset_options:
        _refuse_mistaken_key(key)
    given = reset_options.get("cards")
    if given is None:
        return ()
    if isinstance(given, np.ndarray):
        given = given.tolist()
    if isinstance(given, str | bytes) or not isinstance(given, Sequence):
        raise OnzeError(f"cards must be a list of integers, not {given!r:.40}")
    if len(given) > MAX_ENTRIES:
        raise OnzeError(f"cards has {len(given):,} entries, and the limit is {MAX_ENTRIES:,}")
    cards = tuple(whole_number(card, "a card") for card in given)
    for card in cards:
        if not (1 <= card <= VALUES and options.deck[card - 1]):
            raise _not_in_deck(card, options.deck)
    return cards


def _refuse_mistaken_key(key: Any) -> None:
    """Unknown keys pass, as PettingZoo's checker demands, unless they were clearly meant to act."""
    if key in NAMES:
        raise OnzeError(f"{key} is chosen when the environment is made, not at reset")
    if key != "cards" and closest(key, ["cards"], cutoff=0.8):
        raise OnzeError(f"unknown key {key!r} in reset's options; did you mean 'cards'?")


def refuse_cards(reset_options: Any, options: Options) -> None:
    if first_cards(reset_options, options):
        raise OnzeError('a vector environment deals its own cards; "cards" needs a single one')


def _not_in_deck(card: int, copies: Sequence[int]) -> OnzeError:
    values = [value for value, count in enumerate(copies, start=1) if count]
    return OnzeError(f"card {card} is not in the deck, which holds {values}")


class GameLog:
    """Plays on `game`, an array of one game. A call that fails leaves that game as it was."""

    def __init__(self, cards: tuple[int, ...] = ()) -> None:
        self.actions: list[int] = []
        self.forfeit: int | None = None
        self._first_cards = cards
        self._cards_to_come = cards

    def start(self, game: States, seed: int | None) -> None:
        """Deal from this seed, or from the one that follows the last game's."""
        trial = take_games(game, _ONLY_ROW) if self._cards_to_come else game
        if seed is not None:
            trial["seed"] = seed
        if trial is game:
            kernels.start_rows(game, _ONLY_ROW, seed is None)
        else:
            kernels.restart(trial, seed is None)
            self._deal_and_keep(trial, game)

    def play(self, game: States, action: int) -> int:
        """Return the next actor, or `kernels.ILLEGAL`."""
        if self._cards_to_come:
            trial = take_games(game, _ONLY_ROW)
            actor = kernels.play(trial, action, False)
            if actor != kernels.ILLEGAL:
                actor = self._deal_and_keep(trial, game)
        else:
            actor = kernels.play(game, action, True)
        if actor != kernels.ILLEGAL:
            self.actions.append(action)
        return actor

    def record(self, game: States, options: Options) -> Record:
        seed = int(game["seed"][0])
        return record_from_seed(options, seed, self.actions, self._first_cards, self.forfeit)

    def copy(self) -> "GameLog":
        twin = GameLog()
        vars(twin).update(vars(self), actions=self.actions.copy())
        return twin

    def _deal_and_keep(self, trial: States, game: States) -> int:
        to_come = self._cards_to_come
        while (actor := kernels.status(trial)[0]) == CHANCE:
            card = kernels.gather(trial)
            if to_come:
                card, to_come = to_come[0], to_come[1:]
                if not trial["deck"][0, card]:
                    raise _not_in_deck(card, trial["deck"][0, 1:].tolist())
            kernels.deal(trial, card)
        game[:] = trial
        self._cards_to_come = to_come
        return actor
