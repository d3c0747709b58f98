"""The table as one viewer sees it. Text and pictures are made from this, so neither can leak."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from onze.core.errors import OnzeError
from onze.core.game import Game, all_rounds, checked_options, engine_state
from onze.core.observations import View, round_in_state
from onze.core.record import start_of_round
from onze.core.user_input import read_integer
from onze.core.words import capitalised, counted, player_names
from onze.engine.knowledge import only, set_of
from onze.engine.rules import cards_aside, round_is_over
from onze.engine.sight import HIDDEN, REFEREE, SPECTATOR, seen_aside, seen_hand
from onze.engine.state import (
    BETWEEN_ROUNDS,
    CHANCE,
    FINISHED,
    NO_ACTION,
    NO_CARD,
    OVER,
    VALUES,
    State,
    States,
)
from onze.records.replaying import positions
from onze.rendering.story import Sentence, punctuated, round_words, tell_round

TEXT_WIDTH = 79


class Seat(NamedTuple):
    name: str
    score: int
    hand: list[int]  # `sight.HIDDEN` for a card that is face down
    known: int | None  # the first of those, if it is face down but the viewer can tell it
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
    """A position, and the ways to show it."""

    game: Game

    def viewer(self, view: View) -> int:
        """The viewer's number in `engine.sight`."""
        if not isinstance(view, str):
            return read_integer(view, "the view's seat", 0, len(self.game.scores) - 1)
        if view == "mover":
            return SPECTATOR if self.game.actor in (CHANCE, OVER) else self.game.actor
        if view != "all":
            raise OnzeError(f"the view must be a seat, 'mover' or 'all', not {view!r}")
        return REFEREE

    def story(self, view: View, you: int | None = None) -> list[Sentence]:
        """All that the viewer has seen happen. The seat `you` is spoken to."""
        return self._story_from(0, view, you)

    def round_story(self, view: View, you: int | None = None) -> list[Sentence]:
        """The part of the story that is about the present round."""
        return self._story_from(-1, view, you)

    def ends_round(self) -> bool:
        return bool(round_is_over(_state_of(self.game)))

    def news(self, view: View, you: int | None = None) -> str:
        """All that a seat has seen from its last move on. Other viewers get the latest move."""
        viewer = self.viewer(view)
        if viewer in (SPECTATOR, REFEREE):
            return self._last_move(view, you)
        movers_by_round = [_movers(state) for state in all_rounds(self.game)]
        own_rounds = [number for number, movers in enumerate(movers_by_round) if viewer in movers]
        story = self._story_from(max(own_rounds, default=0), view, you)
        if own_rounds:
            moves = [place for place, sentence in enumerate(story) if sentence.kind == "move"]
            place_of_last_move = dict(zip(movers_by_round[own_rounds[-1]], moves, strict=False))
            story = story[place_of_last_move[viewer] :]
        return " ".join(sentence.text for sentence in story)

    def scene(self, view: View, you: int | None = None) -> Scene:
        return self.bare_scene(view, you)._replace(last_move=self._last_move(view, you))

    def bare_scene(self, view: View, you: int | None = None) -> Scene:
        """The table, without a word on how it came about."""
        state, viewer = _state_of(self.game), self.viewer(view)
        names = player_names(state.players, you)
        viewpoints = {REFEREE: "all cards shown", SPECTATOR: "as everyone sees it"}
        aside = [seen_aside(state, viewer, place) for place in range(cards_aside(state.players))]
        deck = np.repeat(np.arange(len(state.deck)), state.deck).tolist()
        title = "one round" if state.single_round else round_words(self._round_number(state))
        return Scene(
            title=capitalised(title),
            viewpoint=viewpoints.get(viewer) or f"as seen by {names[viewer]}",
            seats=[_seat(self.game, viewer, seat, name) for seat, name in enumerate(names)],
            aside=_cards(sorted(aside)),
            deck_size=len(deck),
            deck=deck if viewer == REFEREE else [],
            target_score=None if state.single_round else int(state.target_score),
            last_move="",
        )

    def text(self, view: View) -> str:
        """The table, and under it all that a seat has seen from its last move on."""
        return table_text(self.bare_scene(view)._replace(last_move=self.news(view)))

    def _round_number(self, state: State) -> int | None:
        """None in a game that began with points, since nothing tells how many rounds gave them."""
        first_round = all_rounds(self.game)[0]
        has_earlier_points = any(start_of_round(first_round)["scores"])
        return None if has_earlier_points else int(state["round"]) + 1

    def _story_from(self, first_round: int, view: View, you: int | None) -> list[Sentence]:
        options = checked_options(self.game)
        viewer, names = self.viewer(view), player_names(options.num_players, you)
        story = []
        for state in _with_attributes(all_rounds(self.game)[first_round:]):
            seen = round_in_state(state, viewer)
            story += tell_round(seen, self._round_number(state), options, names)
        if _is_forfeited(self.game):
            name = names[_state_of(self.game).mover]
            story += punctuated([Sentence("move", f"{name} forfeited with an illegal action")])
        return story

    def _last_move(self, view: View, you: int | None) -> str:
        """The latest move and what came of it, also if a new round has been dealt since."""
        story = self._story_from(-2, view, you)
        start = max((place for place, (kind, _) in enumerate(story) if kind == "move"), default=0)
        return " ".join(text for kind, text in story[start:] if kind not in ("round", "card"))


def moments(record: Mapping[str, Any]) -> list[Moment]:
    """Every decision and every round's end, then where the record stops if that is neither."""
    found: list[Moment] = []
    for game in positions(record):
        at_rest = engine_state(game)["phase"][0] == BETWEEN_ROUNDS or game.actor != CHANCE
        if at_rest:
            found.append(Moment(game.clone()))
    return found if at_rest else [*found, Moment(game)]


def _with_attributes(games: States) -> States:
    """With their fields as attributes, the engine's helpers run on games uncompiled."""
    return games.view(np.recarray)


def _state_of(game: Game) -> State:
    return _with_attributes(engine_state(game))[0]


def _movers(state: State) -> list[int]:
    """Who made each move of a round."""
    draws = state["draws"][: state["draw_count"]]
    return list(draws["seat"][draws["action"] != NO_ACTION].tolist())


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
        known=_known_card(state, viewer, seat),
        pile=_cards(state.piles[seat, : state.pile_size[seat]]),
        status=[word for word, holds in status.items() if holds],
    )


def _known_card(state: State, viewer: int, seat: int) -> int | None:
    """As after a 2, a 3 or a 5, for as long as that seat is sure to hold the card."""
    if viewer in (SPECTATOR, REFEREE) or seen_hand(state, viewer, seat)[0] != HIDDEN:
        return None
    possible = set_of(state.possible[seat], viewer)
    return next((card for card in range(1, VALUES + 1) if possible == only(card)), None)


def table_text(scene: Scene) -> str:
    deck = counted(scene.deck_size, "card")
    if scene.deck:
        deck += f" ({' '.join(map(str, scene.deck))})"
    goal = f", playing to {scene.target_score}" if scene.target_score else ""
    rows = [("", "Score", "Hand", "Pile", "")] + [
        (
            seat.name,
            str(seat.score),
            _card_row(seat.hand),
            _card_row(seat.pile),
            ", ".join(seat.status),
        )
        for seat in scene.seats
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        f"{scene.title}{goal}, {scene.viewpoint}",
        f"Deck: {deck}   Aside: {_card_row(scene.aside)}",
        *("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows),
        *textwrap.wrap(scene.last_move, TEXT_WIDTH),
    ]
    return "\n".join(lines)


def _card_row(cards: Sequence[int]) -> str:
    return " ".join("?" if card == HIDDEN else str(card) for card in cards) or "-"
