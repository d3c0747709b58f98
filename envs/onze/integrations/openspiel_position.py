"""The game inside an OpenSpiel state: one call of the engine a step, and the answers kept.

OpenSpiel asks who is to act a dozen times for each decision, which `onze.Game` would work out anew.
"""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onze.core.game import game_at
from onze.core.observations import KINDS, ObservationKind, observation_size
from onze.core.options import Options
from onze.core.user_input import read_integer
from onze.engine import kernels, rules
from onze.engine.actions import NUM_ACTIONS, contains, listed
from onze.engine.compiler.intrinsics import COUNT_BITS
from onze.engine.compiler.jit import compiled, in_place_kernel
from onze.engine.counts import among, from_copies
from onze.engine.kernels import ILLEGAL
from onze.engine.knowledge import only
from onze.engine.state import (
    BETWEEN_ROUNDS,
    CHANCE,
    REWARD_UNIT,
    STATE,
    VALUES,
    ActionSet,
    CardCounts,
    State,
    States,
)
from onze.integrations.openspiel_strings import in_words

_UNREAD_MASK = np.empty(NUM_ACTIONS, np.int8)


class Position:
    """It starts before the first card. `actor` is a seat, `CHANCE` or `OVER`."""

    __slots__ = ("_choices", "_ended_rounds", "_games", "_sizes", "_steps", "actor", "options")

    def __init__(self, options: Options) -> None:
        self.options = options
        self.actor = CHANCE
        self._sizes = {kind: observation_size(kind, options) for kind in KINDS}
        self._games = options.new_games(1)
        # The cards in the deck while chance is to act, and otherwise the legal actions.
        self._choices = sum(n << COUNT_BITS * card for card, n in enumerate(options.deck, start=1))
        self._steps: tuple[int, ...] = ()
        self._ended_rounds: tuple[tuple[int, bytes], ...] = ()  # when, and the engine's state

    def apply(self, step: int) -> None:
        """Deal a card or take an action. One that is not possible changes nothing."""
        actor, choices, round_ended = _advance(self._games, step)
        if actor == ILLEGAL:
            game_at(self.options, self._games, 0).apply(step)  # raises, and says why
        self.actor, self._choices = actor, choices
        self._steps += (step,)
        if round_ended:
            self._ended_rounds += ((len(self._steps), self._games.tobytes()),)

    def legal_actions(self) -> list[int]:
        return [] if self.actor < 0 else list(_listed(self._choices))

    def chance_outcomes(self) -> list[tuple[int, float]]:
        return list(_outcomes(self._choices)) if self.actor == CHANCE else []

    def returns(self) -> list[float]:
        earned = self._games["returns"][0].tolist()[: self.options.num_players]
        return [units / REWARD_UNIT for units in earned]

    def observe(self, seat: int, kind: ObservationKind) -> NDArray[np.float32]:
        if type(seat) is not int or not 0 <= seat < self.options.num_players:
            seat = read_integer(seat, "seat", 0, self.options.num_players - 1)
        row = np.empty(self._sizes[kind], np.float32)
        kernels.observe(self._games, KINDS[kind], seat, row, _UNREAD_MASK)
        return row

    def recollection(self, seat: int) -> str:
        """All that a seat has seen, with a line for each round."""
        present = in_words(self.observe(seat, "history"), "history")
        earlier = [
            _round_in_words(self.options, ended, seat)
            for steps, ended in self._ended_rounds
            if steps < len(self._steps)
        ]
        return "\n".join([*earlier, present])

    def clone(self) -> "Position":
        twin = Position.__new__(Position)
        twin.options, twin._sizes = self.options, self._sizes
        twin.actor, twin._choices = self.actor, self._choices
        twin._steps, twin._ended_rounds = self._steps, self._ended_rounds
        twin._games = np.frombuffer(bytearray(self._games.tobytes()), STATE)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> "Position":
        return self.clone()

    def __reduce__(self) -> tuple[Any, ...]:
        return replayed_position, (self.options.as_dict(), self._steps)


def replayed_position(options: dict[str, Any], steps: Iterable[int]) -> Position:
    """Users' serialised states name this function, so it must stay here under this name."""
    position = Position(Options.parse(options))
    for step in steps:
        position.apply(step)
    return position


_listed = functools.lru_cache(maxsize=4096)(listed)


@functools.lru_cache(maxsize=4096)
def _outcomes(deck: CardCounts) -> list[tuple[int, float]]:
    copies = [(deck >> COUNT_BITS * card) % 2**COUNT_BITS for card in range(VALUES + 1)]
    size = sum(copies)
    return [(card, count / size) for card, count in enumerate(copies) if count]


@functools.lru_cache(maxsize=2048)  # every later string of a match repeats the round
def _round_in_words(options: Options, engine_state: bytes, seat: int) -> str:
    game = game_at(options, np.frombuffer(engine_state, STATE), 0)
    return in_words(game.observe(seat, "history"), "history")


@compiled
def _next_deck(game: State) -> CardCounts:
    return from_copies(game.full_deck) if game.phase == BETWEEN_ROUNDS else from_copies(game.deck)


@in_place_kernel
def _advance(games: States, step: int) -> tuple[int, CardCounts | ActionSet, bool]:
    """The next actor or ILLEGAL, its choices, and whether a round ended that is not the last."""
    game = games[0]
    is_card = rules.actor(game) == CHANCE and 1 <= step <= VALUES
    if is_card and among(_next_deck(game), only(step)):
        rules.gather_cards(game)
        rules.deal(game, step)
    elif contains(rules.legal_actions(game), step):
        rules.play(game, step)
    else:
        return ILLEGAL, 0, False
    actor = rules.actor(game)
    choices = _next_deck(game) if actor == CHANCE else rules.legal_actions(game)
    return actor, choices, game.phase == BETWEEN_ROUNDS
