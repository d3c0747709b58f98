"""The kinds of observation: their names, layouts and bounds, and how one is read back."""

import functools
from typing import Literal, NamedTuple, TypeAlias, Unpack

import numpy as np
from numpy.typing import NDArray

from onze.core.options import GameOptions, Options
from onze.core.user_input import one_of
from onze.engine import features, history, kernels
from onze.engine.actions import NO_TARGET, TABLE, WAIT
from onze.engine.features import Blocks, lay_out
from onze.engine.rules import cards_aside, round_is_over
from onze.engine.sight import HIDDEN, SeenDraw, seen_aside, seen_dealt, seen_draw, seen_hand
from onze.engine.state import NO_ACTION, NO_CARD, VALUES, Card, Floats, State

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


_ACTION_OF = {parts: action for action, parts in enumerate(TABLE[:WAIT])}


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
    draws = row[history.HEADER_SIZE :].reshape(-1, history.DRAW_SIZE)
    return SeenRound(
        first=int(header["first_player"].argmax()),
        aside=aside if len(aside) == cards_aside(players) else [],
        dealt=[_marked(header["dealt"])] + [HIDDEN] * (players - 1),
        draws=[_draw_in(entry, players) for entry in draws if entry.any()],
        shown=[_marked(hand) for hand in header["showdown"].reshape(-1, VALUES)[:players]],
        scores=[round(score * VALUES) for score in header["scores"][:players].tolist()],
    )


def cards_in(copies: Floats) -> list[Card]:
    """The cards that a block by value counts, in ascending order."""
    return [int(card) for card in np.repeat(np.arange(1, VALUES + 1), copies.astype(np.int64))]


def _marked(block: Floats) -> int:
    """The place of a block's 1, counted from 1; or 0 if it has none."""
    return int(block.argmax()) + 1 if block.any() else 0


def _draw_in(entry: Floats, players: int) -> SeenDraw:
    marked = {name: _marked(entry[block]) for name, block in history.DRAW_LAYOUT.items()}
    offset = (marked["target"] - marked["seat"]) % players if marked["target"] else NO_TARGET
    return SeenDraw(
        seat=marked["seat"] - 1,
        forced=bool(marked["forced"]),
        card=marked["card"],
        shuffled=bool(marked["shuffled"]),
        redrawn=marked["redrawn"],
        action=_ACTION_OF.get((marked["played"], offset, marked["value"]), NO_ACTION),
        blocked=bool(marked["blocked"]),
        exposed=marked["exposed"],
        put_out=bool(marked["put_out"]),
        actor_card=marked["actor_card"],
        target_card=marked["target_card"],
    )
