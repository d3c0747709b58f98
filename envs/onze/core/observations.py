"""The kinds of observation: their names, layouts and bounds, and how one is read back."""

import functools
from typing import Literal, NamedTuple, TypeAlias, Unpack

import numpy as np
from numpy.typing import NDArray

from onze.core.options import GameOptions, Options
from onze.core.user_input import kernel_array, one_of
from onze.engine import features, history, kernels
from onze.engine.actions import CARD_OF, NO_TARGET, OFFSET_OF, VALUE_OF, WAIT
from onze.engine.compiler.jit import compiled, kernel
from onze.engine.features import Blocks, lay_out
from onze.engine.rules import cards_aside, round_is_over
from onze.engine.sight import HIDDEN, SeenDraw, seen_aside, seen_dealt, seen_draw, seen_hand
from onze.engine.state import MAX_PLAYERS, NO_ACTION, NO_CARD, VALUES, Card, Floats, State, States

ObservationKind: TypeAlias = Literal["features", "history", "match_history"]
View: TypeAlias = int | Literal["mover", "all"]  # whose cards a text or a picture shows

KINDS: dict[ObservationKind, int] = {
    "features": kernels.FEATURES,
    "history": kernels.HISTORY,
    "match_history": kernels.MATCH_HISTORY,
}
_NAMES = tuple(KINDS)


def kind_number(kind: str) -> int:
    """The engine's number for a kind of observation."""
    return KINDS[one_of(kind, "observation", _NAMES)]


def _blocks(kind: str, draws: int) -> Blocks:
    match one_of(kind, "observation", (*KINDS, "state")):
        case "features":
            return features.BLOCKS
        case "history":
            return history.blocks(draws)
        case "match_history":
            return history.match_blocks(draws)
        case _:
            return features.STATE_BLOCKS


@functools.cache
def _size(kind: str, draws: int) -> int:
    return sum(length for length, _ in _blocks(kind, draws).values())


def observation_size(kind: str, options: Options) -> int:
    return _size(kind, options.max_draws)


def observation_bounds(kind: str, options: Options) -> NDArray[np.float32]:
    """The highest value of each entry. The lowest is 0."""
    if kind == "match_history":
        rounds = np.tile(observation_bounds("history", options), history.ROUNDS)
        return np.concatenate([rounds, _upper_bounds(history.LAST_BLOCKS)])
    return _upper_bounds(_blocks(kind, options.max_draws))


def _upper_bounds(blocks: Blocks) -> NDArray[np.float32]:
    lengths, highest = zip(*blocks.values(), strict=True)
    return np.repeat(np.array(highest, np.float32), lengths)


def observation_layout(
    kind: ObservationKind | Literal["state"] = "features", **options: Unpack[GameOptions]
) -> dict[str, slice]:
    """Name the blocks of an observation.

    Args:
        kind: A kind of observation, or "state" for the vector that centralised critics get.
        **options: The game's options. The size of a history follows the deck and the players.

    Returns:
        The slice of each block, by name and in order. The last one ends at the vector's size.

    Example:
        >>> import onze
        >>> game = onze.Game.from_record({"cards": [1, 3, 9, 4, 5]})
        >>> hand = game.observe(0)[onze.observation_layout("features")["hand"]]
        >>> (hand.nonzero()[0] + 1).tolist()
        [5, 9]
    """
    return lay_out(_blocks(kind, Options.parse(options).max_draws))


# A round as one viewer saw it, read from the engine's state or from a "history" observation


SEEN_DRAW = np.dtype(
    [(name, "?" if kind is bool else "i1") for name, kind in SeenDraw.__annotations__.items()]
)
# By the card, the target's offset and the value. NO_TARGET, which is -1, has the last place.
_ACTION_OF = np.full((VALUES + 1, MAX_PLAYERS + 1, VALUES + 1), NO_ACTION)
_ACTION_OF[CARD_OF[:WAIT], OFFSET_OF[:WAIT], VALUE_OF[:WAIT]] = range(WAIT)


class SeenRound(NamedTuple):
    """Lists run by seat. A card that the viewer did not see is `HIDDEN` or `NO_CARD`."""

    first: int
    aside: list[Card]  # sorted; empty unless all of them are seen
    dealt: list[Card]
    draws: list[SeenDraw]
    shown: list[Card]  # the hands at the end; all NO_CARD until then
    scores: list[int]

    @property
    def winners(self) -> list[int]:
        """Empty until the round is over."""
        return [seat for seat, card in enumerate(self.shown) if NO_CARD < card == max(self.shown)]

    @property
    def scores_before(self) -> list[int]:
        scores = self.scores.copy()
        for seat in self.winners:
            scores[seat] -= self.shown[seat]
        return scores


def is_seen(card: Card) -> bool:
    return card not in (NO_CARD, HIDDEN)


def round_in_state(state: State, viewer: int) -> SeenRound:
    """`state` has its fields as attributes, so that the engine's helpers run on it uncompiled."""
    seats = range(state.players)
    aside = [int(seen_aside(state, viewer, place)) for place in range(cards_aside(len(seats)))]
    is_over = round_is_over(state)
    return SeenRound(
        first=int(state.first),
        aside=sorted(aside) if all(map(is_seen, aside)) else [],
        dealt=[int(seen_dealt(state, viewer, seat)) for seat in seats],
        draws=[seen_draw(state, viewer, index) for index in range(state.draw_count)],
        shown=[int(seen_hand(state, viewer, seat)[0]) if is_over else NO_CARD for seat in seats],
        scores=state.scores[: len(seats)].tolist(),
    )


def round_in_history(row: Floats, players: int) -> SeenRound:
    """The viewer is seat 0, since an observation counts the seats from its viewer."""
    header = {name: row[block] for name, block in history.HEADER_LAYOUT.items()}
    aside = cards_in(header["aside"])
    draws = _draws_in(kernel_array(row, np.float32), players)
    return SeenRound(
        first=int(header["first_player"].argmax()),
        aside=aside if len(aside) == cards_aside(players) else [],
        dealt=[marked(row, history.DEALT, VALUES)] + [HIDDEN] * (players - 1),
        draws=[SeenDraw(*draw) for draw in draws.tolist()],
        shown=[marked(row, history.SHOWDOWN + seat * VALUES, VALUES) for seat in range(players)],
        scores=[round(score * VALUES) for score in header["scores"][:players].tolist()],
    )


def cards_in(copies: Floats) -> list[Card]:
    """The cards that a block by value counts, in ascending order."""
    return [int(card) for card in np.repeat(np.arange(1, VALUES + 1), copies.astype(np.int64))]


@compiled
def marked(row: Floats, start: int, length: int) -> int:
    """The place of a block's 1, counted from 1; or 0 if it has none."""
    for place in range(length):
        if row[start + place]:
            return place + 1
    return 0


@compiled
def read_draws(row: Floats, players: int, draws: States) -> int:
    """Fill an array of SEEN_DRAW from a "history", and return the number of draws so far."""
    count = 0
    for start in range(history.HEADER_SIZE, len(row), history.DRAW_SIZE):
        seat = marked(row, start + history.SEAT, players)
        if not seat:
            break
        target = marked(row, start + history.TARGET, players)
        draw, count = draws[count], count + 1
        draw.seat = seat - 1
        draw.forced = row[start + history.FORCED] != 0
        draw.card = marked(row, start + history.CARD, VALUES)
        draw.shuffled = row[start + history.SHUFFLED] != 0
        draw.redrawn = marked(row, start + history.REDRAWN, VALUES)
        draw.action = _ACTION_OF[
            marked(row, start + history.PLAYED, VALUES),
            (target - seat) % players if target else NO_TARGET,
            marked(row, start + history.VALUE, VALUES),
        ]
        draw.blocked = row[start + history.BLOCKED] != 0
        draw.exposed = marked(row, start + history.EXPOSED, VALUES)
        draw.put_out = row[start + history.PUT_OUT] != 0
        draw.actor_card = marked(row, start + history.ACTOR_CARD, VALUES)
        draw.target_card = marked(row, start + history.TARGET_CARD, VALUES)
    return count


@kernel
def _draws_in(row: Floats, players: int) -> States:
    draws = np.empty(len(row) // history.DRAW_SIZE, SEEN_DRAW)
    return draws[: read_draws(row, players, draws)]
