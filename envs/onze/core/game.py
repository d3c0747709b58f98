"""One game, with chance as a player."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError, illegal_action, whole_number
from onze.core.observations import kind_number, observation_size
from onze.core.options import Options, take_games
from onze.engine import kernels
from onze.engine.actions import NUM_ACTIONS, listed
from onze.engine.state import BETWEEN_ROUNDS, CHANCE, OVER, REWARD_UNIT, STATE, States


class Game:
    """A game that pauses at every chance event and is told the card. It has no generator."""

    def __init__(self, **options: Any) -> None:
        self._options = Options.parse(options)
        self._games = self._options.new_games(1)
        self._forfeited_by: int | None = None

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Game":
        """Replay a record. One that is cut short gives the position where it stops."""
        from onze.core.record import replay  # records are replayed on this class

        return replay(record)

    @property
    def options(self) -> dict[str, Any]:
        return self._options.as_dict()

    @property
    def actor(self) -> int:
        """The seat to move, `onze.CHANCE` or `onze.OVER`."""
        return OVER if self._forfeited_by is not None else kernels.status(self._games)[0]

    @property
    def returns(self) -> list[float]:
        """Each seat's summed rewards so far."""
        returns = [units / REWARD_UNIT for units in self._by_seat("returns")]
        if self._forfeited_by is not None:
            penalty = forfeit_rewards(len(returns), self._forfeited_by)
            returns = [earned + share for earned, share in zip(returns, penalty, strict=True)]
        return returns

    @property
    def scores(self) -> list[int]:
        return self._by_seat("scores")

    @property
    def winners(self) -> list[int]:
        """The seats that won the episode; empty until it is over."""
        seats = range(self._options.num_players)
        if self._forfeited_by is not None:
            return [seat for seat in seats if seat != self._forfeited_by]
        return [seat for seat in seats if self._games["winners"][0, seat]]

    def legal_actions(self) -> list[int]:
        """Ascending action numbers; empty unless a seat is to move."""
        return listed(kernels.status(self._games)[1]) if self._forfeited_by is None else []

    def chance_outcomes(self) -> list[tuple[int, float]]:
        """Each card that may come next, with its probability; empty unless chance is to act."""
        if self.actor != CHANCE:
            return []
        gathered = self._games["phase"][0] == BETWEEN_ROUNDS
        deck = self._games["full_deck" if gathered else "deck"][0].tolist()
        size = sum(deck)
        return [(card, copies / size) for card, copies in enumerate(deck) if copies]

    def apply(self, action_or_card: int) -> None:
        """Take the mover's action or, when chance is to act, take that card off the deck."""
        actor = self.actor
        if actor == OVER:
            raise OnzeError("the game is over")
        if actor == CHANCE:
            card = whole_number(action_or_card, "a card")
            in_deck = [value for value, _ in self.chance_outcomes()]
            if card not in in_deck:
                raise OnzeError(f"card {card} is not in the deck, which holds {in_deck}")
            kernels.gather(self._games)
            kernels.deal(self._games, card)
            return
        action = whole_number(action_or_card, "an action")
        in_range = 0 <= action < NUM_ACTIONS
        if not in_range or kernels.play(self._games, action, False) == kernels.ILLEGAL:
            raise illegal_action(action, self.legal_actions(), f" for seat {actor}")

    def observe(self, seat: int, kind: str = "features") -> NDArray[np.float32]:
        """What a seat has seen, as "features" or "history"."""
        seat = whole_number(seat, "seat", 0, self._options.num_players - 1)
        number = kind_number(kind)
        row = np.empty(observation_size(kind, self._options), np.float32)
        kernels.observe(self._games, number, seat, row, np.empty(NUM_ACTIONS, np.int8))
        return row

    def clone(self) -> "Game":
        twin = game_at(self._options, self._games, 0)
        twin._forfeited_by = self._forfeited_by
        return twin

    def __copy__(self) -> "Game":
        return self.clone()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Game":
        return self.clone()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._games = self._games.view(STATE)  # numba is slow to recognise a copy of the dtype

    def _by_seat(self, field: str) -> list[int]:
        return list(self._games[field][0, : self._options.num_players].tolist())


def game_at(options: Options, games: States, row: int) -> Game:
    """Copy one engine state into a `Game`, without its generator."""
    game = Game.__new__(Game)
    game._options = options
    game._games = take_games(games, slice(row, row + 1))
    game._games["seed"] = 0
    game._forfeited_by = None
    return game


def engine_state(game: Game) -> States:
    """A game's own array of one `state.STATE`, for the parts of Onze that read or search it."""
    return game._games


def forfeit(game: Game) -> None:
    """End the game against the seat to move."""
    game._forfeited_by = game.actor


def forfeit_rewards(players: int, seat: int) -> list[float]:
    return [-1.0 if other == seat else 1 / (players - 1) for other in range(players)]
