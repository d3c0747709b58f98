"""A round in sentences, as one viewer saw it. Later play only ever adds sentences."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from onze.core.words import card_words, joined, move_words
from onze.engine.actions import CARD_OF, ENGLAND, ITALIA
from onze.engine.rules import cards_aside, round_is_over, target_of
from onze.engine.sight import HIDDEN, SeenDraw, seen_aside, seen_dealt, seen_draw, seen_hand
from onze.engine.state import NO_ACTION, NO_CARD, SETTING_ASIDE, State

_INSTEAD = " in its place"
_UNEVENTFUL = {
    1: "nothing happened: the deck was empty",
    5: "nobody went out",
    11: "the guess was wrong",
}


class Sentence(NamedTuple):
    kind: Literal["round", "card", "move", "effect", "result"]
    text: str


def round_number(state: State) -> int:
    return int(state["round"]) + 1  # `state.round` is a method of NumPy records


def tell_round(state: State, viewer: int, names: Sequence[str]) -> Iterator[Sentence]:
    yield Sentence("round", f"round {round_number(state)}: {names[state.first]} to start")
    if state.phase == SETTING_ASIDE:
        return
    aside = [seen_aside(state, viewer, place) for place in range(cards_aside(len(names)))]
    if HIDDEN not in aside:
        yield Sentence("card", f"set aside: {joined([card_words(card) for card in sorted(aside)])}")
    for seat in [*range(state.first, len(names)), *range(state.first)]:
        if _is_seen(card := seen_dealt(state, viewer, seat)):
            yield Sentence("card", f"{names[seat]} received {card_words(card)}")
    discarded = NO_CARD
    for index in range(state.draw_count):
        draw = seen_draw(state, viewer, index)
        yield from _tell_draw(state, draw, discarded, names)
        discarded = draw.exposed
    if round_is_over(state):
        yield from _tell_result(state, viewer, names)


def _is_seen(card: int) -> bool:
    return card not in (NO_CARD, HIDDEN)


def _tell_draw(
    state: State, draw: SeenDraw, discarded: int, names: Sequence[str]
) -> Iterator[Sentence]:
    name = names[draw.seat]
    if _is_seen(draw.card):
        yield Sentence("card", f"{name} drew {card_words(draw.card)}{_INSTEAD * bool(draw.forced)}")
    if state.four_when_held:
        yield from _tell_shuffle(draw, name)
    if draw.action != NO_ACTION:
        verb = "applied the discarded" if draw.forced else "played"
        yield Sentence("move", f"{name} {verb} {move_words(draw.action, draw.seat, names)}")
        for effect in _effects(state, draw, names):
            yield Sentence("effect", effect)
    elif draw.forced and discarded == ITALIA and not state.inert_discards:
        yield Sentence("effect", f"the discarded 7 protected {name}")
    if not state.four_when_held:
        yield from _tell_shuffle(draw, name)


def _tell_shuffle(draw: SeenDraw, name: str) -> Iterator[Sentence]:
    if draw.shuffled:
        yield Sentence("effect", f"{name} shuffled {card_words(ENGLAND)} into the deck")
    if _is_seen(draw.redrawn):
        yield Sentence("card", f"{name} drew {card_words(draw.redrawn)}{_INSTEAD}")


def _effects(state: State, draw: SeenDraw, names: Sequence[str]) -> Iterator[str]:
    card, name = CARD_OF[draw.action], names[draw.seat]
    target = target_of(state, draw.seat, draw.action)
    other = names[target] if target >= 0 else name
    own_card, other_card = card_words(draw.actor_card), card_words(draw.target_card)
    exposed = card_words(draw.exposed)
    if draw.blocked:
        yield f"nothing happened: {other} had protection"
        return
    if _is_seen(draw.target_card):
        if card == 2:
            yield f"{name} saw that {other} held {other_card}"
        elif card == 3:
            yield f"{name} gave {own_card} and received {other_card}"
        else:
            yield f"{name} showed {own_card} and {other} showed {other_card}"
    if draw.put_out:
        cause = {1: " and no card left to draw", 8: ": the two cards summed to more than 13"}
        reason = "" if card == 1 and draw.exposed == ENGLAND else cause.get(card, "")
        yield f"{other} went out with {exposed}{reason}"
    elif draw.exposed != NO_CARD:
        yield f"{other} discarded {exposed}" if card == 1 else f"{name} left {exposed} in the pile"
    elif card in _UNEVENTFUL:
        yield _UNEVENTFUL[card]


def _tell_result(state: State, viewer: int, names: Sequence[str]) -> Iterator[Sentence]:
    hands = {seat: seen_hand(state, viewer, seat)[0] for seat in range(len(names))}
    shown = [f"{names[seat]} showed {card}" for seat, card in hands.items() if card != NO_CARD]
    if len(shown) > 1:
        yield Sentence("effect", f"the deck ran out: {joined(shown)}")
    winners = [seat for seat in hands if state.round_winners[seat]]
    who, card = joined([names[seat] for seat in winners]), hands[winners[0]]
    yield Sentence("result", f"{who} won round {round_number(state)} with {card_words(card)}")
    champions = [seat for seat in hands if state.winners[seat]]
    if champions and not state.single_round:
        who, points = joined([names[seat] for seat in champions]), state.scores[champions[0]]
        yield Sentence("result", f"{who} won the match with {points} point{'s' * int(points > 1)}")
