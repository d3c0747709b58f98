"""The table as one viewer sees it. Text and pictures are made from this, so neither can leak."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from onze.core.errors import OnzeError, whole_number
from onze.core.game import Game, engine_state
from onze.core.record import positions
from onze.core.words import capitalised, player_names
from onze.engine.rules import cards_aside, round_is_over
from onze.engine.sight import REFEREE, SPECTATOR, seen_aside, seen_hand
from onze.engine.state import BETWEEN_ROUNDS, CHANCE, FINISHED, NO_CARD, OVER, State
from onze.rendering.story import Sentence, round_number, tell_round

View: TypeAlias = int | str  # a seat, "mover" or "all"


class Seat(NamedTuple):
    name: str
    score: int
    hand: list[int]  # `sight.HIDDEN` for a card that is face down
    pile: list[int]
    status: list[str]  # of "to move", "protected", "out" and "winner"


class Scene(NamedTuple):
    title: str
    viewpoint: str
    seats: list[Seat]
    aside: list[int]
    deck_size: int
    deck: list[int]  # sorted; empty unless all cards are shown
    target_score: int | None  # None when the episode is one round
    last_move: str


class Moment(NamedTuple):
    """A position, and the rounds before it as each of them ended."""

    game: Game
    earlier_rounds: Sequence[Game]

    def viewer(self, view: View) -> int:
        """The viewer's number in `engine.sight`."""
        if not isinstance(view, str):
            return whole_number(view, "the view's seat", 0, len(self.game.scores) - 1)
        if view == "mover":
            return SPECTATOR if self.game.actor in (CHANCE, OVER) else self.game.actor
        if view != "all":
            raise OnzeError(f"the view must be a seat, 'mover' or 'all', not {view!r}")
        return REFEREE

    def story(self, view: View, you: int | None = None) -> list[Sentence]:
        """All that the viewer has seen happen. The seat `you` is spoken to."""
        viewer, names = self.viewer(view), player_names(len(self.game.scores), you)
        story = [
            sentence
            for game in (*self.earlier_rounds, self.game)
            for sentence in tell_round(_state_of(game), viewer, names)
        ]
        if _is_forfeited(self.game):
            name = names[_state_of(self.game).mover]
            story.append(Sentence("move", f"{name} forfeited with an illegal action"))
        return [Sentence(kind, capitalised(text) + ".") for kind, text in story]

    def scene(self, view: View, you: int | None = None) -> Scene:
        state, viewer = _state_of(self.game), self.viewer(view)
        names = player_names(state.players, you)
        viewpoints = {REFEREE: "all cards shown", SPECTATOR: "as everyone sees it"}
        aside = [seen_aside(state, viewer, place) for place in range(cards_aside(state.players))]
        deck = np.repeat(np.arange(len(state.deck)), state.deck).tolist()
        return Scene(
            title="One round" if state.single_round else f"Round {round_number(state)}",
            viewpoint=viewpoints.get(viewer) or f"as seen by {names[viewer]}",
            seats=[_seat(self.game, viewer, seat, name) for seat, name in enumerate(names)],
            aside=_cards(sorted(aside)),
            deck_size=len(deck),
            deck=deck if viewer == REFEREE else [],
            target_score=None if state.single_round else int(state.target_score),
            last_move=_last_move(Moment(self.game, self.earlier_rounds[-1:]).story(view, you)),
        )


def moments(record: Mapping[str, Any]) -> list[Moment]:
    """Every decision and every round's end, then where the record stops if that is neither."""
    found: list[Moment] = []
    rounds: tuple[Game, ...] = ()
    for game in positions(record):
        round_ended = engine_state(game)["phase"][0] == BETWEEN_ROUNDS
        at_rest = round_ended or game.actor != CHANCE
        if at_rest:
            found.append(Moment(game.clone(), rounds))
        if round_ended:
            rounds += (found[-1].game,)
    return found if at_rest else [*found, Moment(game, rounds)]


def _state_of(game: Game) -> State:
    """A game's record with fields as attributes, so the engine's helpers run on it uncompiled."""
    return engine_state(game).view(np.recarray)[0]


def _is_forfeited(game: Game) -> bool:
    return game.actor == OVER and engine_state(game)["phase"][0] != FINISHED


def _cards(cards: Sequence[int]) -> list[int]:
    return [int(card) for card in cards if card != NO_CARD]


def _seat(game: Game, viewer: int, seat: int, name: str) -> Seat:
    state = _state_of(game)
    status = {
        "to move": game.actor == seat,
        "protected": state.protected[seat] and not state.out[seat] and not round_is_over(state),
        "out": state.out[seat],
        "winner": seat in game.winners if game.actor == OVER else state.round_winners[seat],
    }
    return Seat(
        name=capitalised(name),
        score=game.scores[seat],
        hand=_cards(seen_hand(state, viewer, seat)),
        pile=_cards(state.piles[seat, : state.pile_size[seat]]),
        status=[word for word, holds in status.items() if holds],
    )


def _last_move(story: Sequence[Sentence]) -> str:
    """The latest move and what came of it, also if a new round has been dealt since."""
    start = max((place for place, (kind, _) in enumerate(story) if kind == "move"), default=0)
    return " ".join(text for kind, text in story[start:] if kind not in ("round", "card"))
