"""One game, with chance as a player."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onze.core.errors import OnzeError, illegal_action
from onze.core.game_array import GameArray
from onze.core.observations import ObservationKind, View, kind_number, observation_size
from onze.core.options import GameOptions, Options, joined_games, take_games
from onze.core.record import (
    MatchState,
    Record,
    next_deck,
    not_in_deck,
    parse_record,
    record_of,
    replayed,
)
from onze.core.user_input import read_action, read_integer
from onze.core.words import as_printed
from onze.engine import kernels
from onze.engine.actions import NUM_ACTIONS, listed
from onze.engine.state import (
    BETWEEN_ROUNDS,
    CHANCE,
    OVER,
    REWARD_UNIT,
    STATE,
    VALUES,
    Masks,
    States,
)

_NO_ROUNDS = np.empty(0, STATE)


class ForfeitOutcome(NamedTuple):
    """What follows if an illegal action forfeits the game. Each last axis runs over the seats."""

    rewards: NDArray[np.float64]  # on top of what was earned before
    winners: Masks


def forfeit_outcome(players: int, seats: ArrayLike) -> ForfeitOutcome:
    """The seat that forfeits gets -1. All the others win, and share a gain of 1."""
    winners = np.arange(players) != np.expand_dims(seats, -1)
    return ForfeitOutcome(np.where(winners, 1 / (players - 1), -1.0), winners)


class Game:
    """One game, in which you choose every seat's actions and also the cards.

    A game has no random generator. Whenever a card is to leave the deck, `actor` is `onze.CHANCE`
    and the game waits to be told which. This suits searches, solvers and scripted positions.
    A game prints as its table, and shows as a picture in a notebook if the `render` extra is
    installed.

    Args:
        **options: The game's options; see `onze.GameOptions`.

    Example:
        >>> import onze
        >>> game = onze.Game(episode="round")
        >>> for card in [1, 3, 9, 4, 5]:  # two aside, one for each seat, and seat 0's draw
        ...     game.apply(card)
        >>> [onze.ACTIONS[action].words for action in game.legal_actions()]
        ['5 on the next player', '9 (Argentina), taking nothing back']
        >>> game.apply(11)
        >>> game.actor == onze.OVER, game.winners, game.returns
        (True, [0], [1.0, -1.0])
    """

    _options: Options
    _games: States  # an array of one
    _earlier_rounds: States  # replaced and never changed, so that clones can share it
    _forfeit: int | None  # the illegal action that ended the game

    def __init__(self, **options: Unpack[GameOptions]) -> None:
        self._options = Options.parse(options)
        self._games = self._options.new_games(1)
        self._earlier_rounds = _NO_ROUNDS
        self._forfeit = None

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Game":
        """Replay a record. One that is cut short gives the position where it stops.

        Args:
            record: An `onze.Record`. Every key but "cards" may be left out.

        Raises:
            OnzeError: If the record cannot be played. The message gives the move and the reason.

        Example:
            >>> import onze
            >>> onze.Game.from_record({"cards": [1, 3, 9, 4, 5], "actions": [11]}).scores
            [9, 0]
        """
        normal, options = parse_record(record)
        return _game(options, *replayed(normal, options), normal.get("forfeit"))

    @property
    def options(self) -> GameOptions:
        """Every option of this game, with the defaults filled in."""
        return cast(GameOptions, self._options.as_dict())

    @property
    def actor(self) -> int:
        """The seat to move, `onze.CHANCE` when a card is to leave the deck, or `onze.OVER`."""
        return OVER if self._forfeit is not None else kernels.status(self._games)[0]

    @property
    def returns(self) -> list[float]:
        """Each seat's summed rewards so far."""
        returns = [units / REWARD_UNIT for units in self._by_seat("returns")]
        if self._forfeit is None:
            return returns
        return cast(list[float], (self._forfeit_outcome().rewards + returns).tolist())

    @property
    def scores(self) -> list[int]:
        """Each seat's points so far."""
        return self._by_seat("scores")

    @property
    def winners(self) -> list[int]:
        """The numbers of the seats that won the episode, such as `[1]`; empty until it is over.

        Everywhere else in Onze, "winners" is a flag for each seat. `winner_flags` has that form.
        """
        return [seat for seat, has_won in enumerate(self.winner_flags.tolist()) if has_won]

    @property
    def winner_flags(self) -> NDArray[np.bool_]:
        """For each seat, whether it won the episode, as in an environment's `info["winners"]`."""
        if self._forfeit is not None:
            return self._forfeit_outcome().winners
        return np.array(self._by_seat("winners"), np.bool_)

    def legal_actions(self) -> list[int]:
        """The actions that the seat to move may take, in ascending order; empty if none is."""
        return listed(kernels.status(self._games)[1]) if self._forfeit is None else []

    def chance_outcomes(self) -> list[tuple[int, float]]:
        """Each card that may come next, with its probability; empty unless chance is to act."""
        if self.actor != CHANCE:
            return []
        deck = next_deck(self._games)
        size = sum(deck)
        return [(card, copies / size) for card, copies in enumerate(deck) if copies]

    def apply(self, action_or_card: int) -> None:
        """Take the mover's action or, when chance is to act, take that card off the deck.

        Args:
            action_or_card: One of `legal_actions()`, or a card of `chance_outcomes()`.

        Raises:
            IllegalActionError: If the action is not legal. The game is unchanged.
            OnzeError: If the card is not in the deck, or the game is over.
        """
        actor = self.actor
        if actor == OVER:
            raise OnzeError("the game is over")
        if actor == CHANCE:
            self._deal(read_action(action_or_card, "a card"))
            return
        action = read_action(action_or_card)
        in_range = 0 <= action < NUM_ACTIONS
        if not in_range or kernels.play(self._games, action, False) == kernels.ILLEGAL:
            raise illegal_action(action, self.legal_actions(), f" for seat {actor}")

    def observe(self, seat: int, kind: ObservationKind = "features") -> NDArray[np.float32]:
        """What any seat has seen, at any time: a new vector, as the environments give it.

        Args:
            seat: The seat that observes, from 0.
            kind: The kind of observation. `onze.observation_layout` names its blocks.
        """
        seat = read_integer(seat, "seat", 0, self._options.num_players - 1)
        number = kind_number(kind)
        if number == kernels.MATCH_HISTORY:
            game_array = GameArray.of(self._options, self._games, self._earlier_rounds[None])
            return game_array.observe_one(kind, 0, seat)[0]
        row = np.empty(observation_size(kind, self._options), np.float32)
        kernels.observe(self._games, number, seat, row, np.empty(NUM_ACTIONS, np.int8))
        return row

    def record(self) -> Record:
        """The game so far, hidden cards included, as `from_record` and `write_records` take it.

        Example:
            >>> import onze
            >>> game = onze.Game()
            >>> game.apply(7)
            >>> game.record()["cards"]
            [7]
        """
        return record_of(
            MatchState(self._games, self._earlier_rounds), self._options, self._forfeit
        )

    def table(self, view: View = "mover") -> str:
        """The table as text, as the render mode "ansi" shows it. `print(game)` prints this.

        Args:
            view: Whose cards are shown: those of a seat, of the "mover", or "all". While no seat
                is to move, "mover" shows what everyone sees.

        Example:
            >>> import onze
            >>> print(onze.Game.from_record({"cards": [1, 3, 9, 4, 5]}).table("all"))
            Round 1, playing to 15, all cards shown
            Deck: 6 cards (2 6 7 8 10 11)   Aside: 1 3
                       Score   Hand   Pile
            Player 0   0       9 5    -      to move
            Player 1   0       4      -
        """
        from onze.rendering import game_text

        return game_text(self, view)

    def clone(self) -> "Game":
        """A copy that goes on independently. It is cheap enough for a search to make many."""
        games = take_games(self._games, slice(None))
        return _game(self._options, games, self._earlier_rounds, self._forfeit)

    def __str__(self) -> str:
        return self.table()

    def __repr__(self) -> str:
        phases = {CHANCE: "waiting for a card", OVER: "over"}
        phase = phases.get(self.actor, f"seat {self.actor} to move")
        return f"<onze.Game: scores {self.scores}, {phase}>"

    _repr_pretty_ = as_printed

    def _repr_png_(self) -> bytes | None:
        from onze.rendering import game_png

        return game_png(self)

    def __copy__(self) -> "Game":
        return self.clone()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Game":
        return self.clone()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # Unpickled arrays may be read-only, and numba is slow to recognise a copy of the dtype.
        self._games = take_games(self._games, slice(None))
        self._earlier_rounds = take_games(self._earlier_rounds, slice(None))

    def _deal(self, card: int) -> None:
        deck = next_deck(self._games)
        if not (1 <= card <= VALUES and deck[card]):
            raise not_in_deck(card, deck)
        if self._games["phase"][0] == BETWEEN_ROUNDS:
            self._earlier_rounds = all_rounds(self)
            kernels.gather(self._games)
        kernels.deal(self._games, card)

    def _by_seat(self, field: str) -> list[int]:
        return list(self._games[field][0, : self._options.num_players].tolist())

    def _forfeit_outcome(self) -> ForfeitOutcome:
        return forfeit_outcome(self._options.num_players, self._games["mover"][0])


def _game(options: Options, games: States, earlier_rounds: States, forfeit: int | None) -> Game:
    game = Game.__new__(Game)
    game._options, game._games = options, games
    game._earlier_rounds, game._forfeit = earlier_rounds, forfeit
    return game


def game_at(options: Options, games: States, row: int) -> Game:
    """Copy one engine state into a `Game`, without its generator.

    The game knows no earlier rounds: its record starts from the scores before the present one.
    """
    own = take_games(games, slice(row, row + 1))
    own["seed"] = own["round"] = 0
    return _game(options, own, _NO_ROUNDS, None)


def engine_state(game: Game) -> States:
    """A game's own array of one `state.STATE`, for the parts of Onze that read or search it."""
    return game._games


def all_rounds(game: Game) -> States:
    """A copy of each earlier round as it ended, and then of the present one."""
    return joined_games(game._earlier_rounds, game._games)


def checked_options(game: Game) -> Options:
    return game._options
