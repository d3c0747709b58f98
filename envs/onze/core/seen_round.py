"""A round as one viewer saw it, read from the engine's state or from a "history" observation."""

from typing import NamedTuple

import numpy as np

from onze.engine import history
from onze.engine.actions import NO_TARGET, TABLE, WAIT
from onze.engine.rules import cards_aside, round_is_over
from onze.engine.sight import HIDDEN, SeenDraw, seen_aside, seen_dealt, seen_draw, seen_hand
from onze.engine.state import NO_ACTION, NO_CARD, VALUES, Card, Floats, State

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
