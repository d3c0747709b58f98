"""A round in sentences, as one viewer saw it. Later play only ever adds sentences."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from onze.core.observations import SeenRound, is_seen
from onze.core.options import Options
from onze.core.words import capitalised, card_words, counted, joined, move_words
from onze.engine.actions import (
    CARD_OF,
    COMPARE,
    DISCARD,
    ENGLAND,
    GUESS,
    ITALIA,
    LIMIT,
    LOOK,
    NO_TARGET,
    OFFSET_OF,
    SWAP,
)
from onze.engine.sight import SeenDraw
from onze.engine.state import NO_ACTION, NO_CARD, Card

_UNEVENTFUL = {
    DISCARD: "nothing happened: the deck was empty",
    COMPARE: "nobody went out",
    GUESS: "the guess was wrong",
}


class Sentence(NamedTuple):
    kind: Literal["round", "card", "move", "effect", "result", "now"]
    text: str


def punctuated(clauses: Iterable[Sentence]) -> list[Sentence]:
    return [Sentence(kind, capitalised(text) + ".") for kind, text in clauses]


def tell_round(
    seen: SeenRound, number: int | None, options: Options, names: Sequence[str]
) -> list[Sentence]:
    """`number` counts the rounds from 1, and is None if that count is not known."""
    return punctuated(_clauses(seen, round_words(number), options, names))


def round_words(number: int | None) -> str:
    return "a later round" if number is None else f"round {number}"


def _clauses(
    seen: SeenRound, title: str, options: Options, names: Sequence[str]
) -> Iterator[Sentence]:
    yield Sentence("round", f"{title}: {names[seen.first]} to start")
    if seen.aside:
        yield Sentence("card", f"set aside: {joined([card_words(card) for card in seen.aside])}")
    for seat in [*range(seen.first, len(names)), *range(seen.first)]:
        if is_seen(seen.dealt[seat]):
            yield Sentence("card", f"{names[seat]} received {card_words(seen.dealt[seat])}")
    discarded = NO_CARD
    for draw in seen.draws:
        yield from _tell_draw(draw, discarded, options, names)
        discarded = draw.exposed
    if seen.winners:
        yield from _tell_result(seen, title, options, names)


def _tell_draw(
    draw: SeenDraw, discarded: Card, options: Options, names: Sequence[str]
) -> Iterator[Sentence]:
    name = names[draw.seat]
    if is_seen(draw.card):
        yield _tell_card(name, draw.card, replaces_one=draw.forced)
    if options.four_trigger == "held":
        yield from _tell_shuffle(draw, name)
    if draw.action != NO_ACTION:
        verb = "applied the discarded" if draw.forced else "played"
        yield Sentence("move", f"{name} {verb} {move_words(draw.action, draw.seat, names)}")
        for effect in _effects(draw, names):
            yield Sentence("effect", effect)
    elif draw.forced and discarded == ITALIA and options.forced_discard == "applied":
        yield Sentence("effect", f"the discarded 7 protected {name}")
    if options.four_trigger == "played":
        yield from _tell_shuffle(draw, name)


def _tell_card(name: str, card: Card, replaces_one: bool) -> Sentence:
    clause = f"{name} drew {card_words(card)}"
    return Sentence("card", f"{clause} in its place" if replaces_one else clause)


def _tell_shuffle(draw: SeenDraw, name: str) -> Iterator[Sentence]:
    if draw.shuffled:
        yield Sentence("effect", f"{name} shuffled {card_words(ENGLAND)} into the deck")
    if is_seen(draw.redrawn):
        yield _tell_card(name, draw.redrawn, replaces_one=True)


def _effects(draw: SeenDraw, names: Sequence[str]) -> Iterator[str]:
    card, name = CARD_OF[draw.action], names[draw.seat]
    offset = OFFSET_OF[draw.action]
    other = name if offset == NO_TARGET else names[(draw.seat + offset) % len(names)]
    own_card, other_card = card_words(draw.actor_card), card_words(draw.target_card)
    exposed = card_words(draw.exposed)
    if draw.blocked:
        yield f"nothing happened: {other} had protection"
        return
    if is_seen(draw.target_card):
        if card == LOOK:
            yield f"{name} saw that {other} held {other_card}"
        elif card == SWAP:
            yield f"{name} gave {own_card} and received {other_card}"
        else:
            yield f"{name} showed {own_card} and {other} showed {other_card}"
    if draw.put_out:
        yield f"{other} went out {_why_out(card, draw.exposed)}"
    elif draw.exposed != NO_CARD and card == DISCARD:
        yield f"{other} discarded {exposed}"
    elif draw.exposed != NO_CARD:
        yield f"{name} left {exposed} in the pile"
    elif card in _UNEVENTFUL:
        yield _UNEVENTFUL[card]


def _why_out(played: Card, held: Card) -> str:
    card = card_words(held)
    if played == DISCARD and held == ENGLAND:
        return f"for discarding {card}"
    return {
        DISCARD: f"with {card} and no card left to draw",
        COMPARE: f"with {card}, the lower card",
        ENGLAND: f"for playing {card_words(ENGLAND)}, and laid down {card}",
        LIMIT: f"with {card}: the two cards summed to more than 13",
        GUESS: f"with {card}: the guess was right",
    }[int(played)]


def _tell_result(
    seen: SeenRound, title: str, options: Options, names: Sequence[str]
) -> Iterator[Sentence]:
    shown = [f"{names[seat]} showed {card}" for seat, card in enumerate(seen.shown) if card]
    if len(shown) > 1:
        yield Sentence("effect", f"the deck ran out: {joined(shown)}")
    who = joined([names[seat] for seat in seen.winners])
    how = "with the highest card," if len(shown) > 1 else "as the last one left, holding"
    yield Sentence("result", f"{who} won {title} {how} {card_words(max(seen.shown))}")
    top_score = max(seen.scores)
    if options.episode == "match" and top_score >= options.target_score:
        who = joined([names[seat] for seat, score in enumerate(seen.scores) if score == top_score])
        yield Sentence("result", f"{who} won the match with {counted(top_score, 'point')}")
