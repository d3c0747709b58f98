"""What is inside an OpenSpiel state: the game, its strings, and new cards for those unseen."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onze.core.game import game_at
from onze.core.observations import KINDS, ObservationKind, observation_layout, observation_size
from onze.core.options import Options
from onze.core.user_input import read_integer
from onze.core.worlds import worlds_like
from onze.engine import history, kernels, rules
from onze.engine.actions import NUM_ACTIONS, contains, listed
from onze.engine.compiler.intrinsics import COUNT_BITS
from onze.engine.compiler.jit import compiled, in_place_kernel
from onze.engine.counts import among, from_copies
from onze.engine.kernels import ILLEGAL
from onze.engine.knowledge import only
from onze.engine.replay import cards_and_actions
from onze.engine.state import (
    BETWEEN_ROUNDS,
    CHANCE,
    MAX_DRAWS,
    MAX_PLAYERS,
    NO_CARD,
    REWARD_UNIT,
    STATE,
    VALUES,
    ActionSet,
    Card,
    CardCounts,
    Floats,
    Ints,
    State,
    States,
)

_MOST_WORLDS = 20_000
_UNREAD_MASK = np.empty(NUM_ACTIONS, np.int8)


class EngineGame:
    """One call of the engine a step, and the answers kept. `actor` is a seat, `CHANCE` or `OVER`.

    OpenSpiel asks who is to act a dozen times for each decision, which `onze.Game` would work out
    anew.
    """

    __slots__ = ("_choices", "_ended_rounds", "_games", "_sizes", "_steps", "actor", "options")

    def __init__(self, options: Options) -> None:
        self.options = options
        self.actor = CHANCE
        self._sizes = {kind: observation_size(kind, options) for kind in KINDS}
        self._games = options.new_games(1)
        # The cards in the deck while chance is to act, and otherwise the legal actions.
        self._choices = sum(n << COUNT_BITS * card for card, n in enumerate(options.deck, start=1))
        self._steps = 0
        self._ended_rounds: tuple[tuple[int, bytes], ...] = ()  # when, and the engine's state

    def apply(self, step: int) -> None:
        """Deal a card or take an action. One that is not possible changes nothing."""
        actor, choices, round_ended = _advance(self._games, step)
        if actor == ILLEGAL:
            game_at(self.options, self._games, 0).apply(step)  # raises, and says why
        self.actor, self._choices = actor, choices
        self._steps += 1
        if round_ended:
            self._ended_rounds += ((self._steps, self._games.tobytes()),)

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
        earlier = [_round_in_words(self.options, ended, seat) for ended in self._earlier_rounds()]
        return "\n".join([*earlier, present])

    def resampled_cards(self, seat: int, uniform: Callable[[], float]) -> list[Card]:
        """The cards of an episode that looks the same to the seat, drawn by their chance."""
        seat = read_integer(seat, "seat", 0, self.options.num_players - 1)
        return [
            card
            for engine_state in (*self._earlier_rounds(), self._games.tobytes())
            for card in _resampled_round(self.options, engine_state, seat, uniform)
        ]

    def _earlier_rounds(self) -> list[bytes]:
        return [ended for steps, ended in self._ended_rounds if steps < self._steps]

    def clone(self) -> "EngineGame":
        twin = EngineGame.__new__(EngineGame)
        twin.options, twin._sizes = self.options, self._sizes
        twin.actor, twin._choices = self.actor, self._choices
        twin._steps, twin._ended_rounds = self._steps, self._ended_rounds
        twin._games = _as_game(self._games.tobytes())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> "EngineGame":
        return self.clone()

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()  # a serialised state is replayed from its history, so it needs no class


_listed = functools.lru_cache(maxsize=4096)(listed)


@functools.lru_cache(maxsize=4096)
def _outcomes(deck: CardCounts) -> list[tuple[int, float]]:
    copies = [(deck >> COUNT_BITS * card) % 2**COUNT_BITS for card in range(VALUES + 1)]
    size = sum(copies)
    return [(card, count / size) for card, count in enumerate(copies) if count]


@functools.lru_cache(maxsize=2048)  # every later string of a match repeats the round
def _round_in_words(options: Options, engine_state: bytes, seat: int) -> str:
    game = game_at(options, _as_game(engine_state), 0)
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


def in_words(observation: Floats, kind: str) -> str:
    """The entries of a "features" or "history" observation that are not 0, by name.

    A string is made from a row alone, and so leaks no more than the row.
    """
    names = _entry_names(kind)
    places = np.flatnonzero(observation)
    return " ".join(
        names[place] if value == 1 else f"{names[place]}={value:.4g}"
        for place, value in zip(places.tolist(), observation[places].tolist(), strict=True)
    )


@functools.cache
def _entry_names(kind: str) -> list[str]:
    if kind == "features":
        blocks = observation_layout("features")
    else:
        blocks = history.HEADER_LAYOUT | {
            f"draw{draw + 1}.{name}": block
            for draw in range(MAX_DRAWS)
            for name, block in history.DRAW_LAYOUT.items()
        }
    return [
        name + suffix
        for name, block in blocks.items()
        for suffix in _suffixes(block.stop - block.start)
    ]


def _suffixes(length: int) -> list[str]:
    """Values are numbered from 1, and anything else from 0."""
    values = range(1, VALUES + 1)
    if length == 1:
        return [""]
    if length == VALUES:
        return [f"[{value}]" for value in values]
    if length == MAX_PLAYERS * VALUES:
        return [f"[{seat},{value}]" for seat in range(MAX_PLAYERS) for value in values]
    return [f"[{place}]" for place in range(length)]


def _resampled_round(
    options: Options, engine_state: bytes, seat: int, uniform: Callable[[], float]
) -> list[Card]:
    deals, running_weights, has_every_past = _deals(options, engine_state, seat, _MOST_WORLDS, 0)
    if not has_every_past:  # then each draw needs a sample of its own
        seed = int(uniform() * 2**53)
        deals, running_weights, _ = _deals.__wrapped__(options, engine_state, seat, 1, seed)
    pick = np.searchsorted(running_weights[:-1], uniform() * running_weights[-1], side="right")
    cards = deals[pick].tolist()
    if cards[1] != NO_CARD and uniform() < 0.5:  # a world stands for both orders of those aside
        cards[:2] = cards[1], cards[0]
    return [card for card in cards if card != NO_CARD]


@functools.lru_cache(maxsize=32)  # a search asks about one position, and its rounds, many times
def _deals(
    options: Options, engine_state: bytes, seat: int, most: int, seed: int
) -> tuple[Ints, Floats, bool]:
    """Each world's cards, the running sum of their weights, and whether these are all of them."""
    game, generator = _as_game(engine_state), np.random.default_rng(seed)
    (games, weights), has_every_past = worlds_like(game, options, seat, most, generator)
    return cards_and_actions(games)[0].astype(np.int8), np.cumsum(weights), has_every_past


def _as_game(engine_state: bytes) -> States:
    return np.frombuffer(bytearray(engine_state), STATE)
