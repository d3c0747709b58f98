"""All that a "match_history" observation holds, in sentences."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from numpy.typing import ArrayLike

from onze.core.errors import OnzeError
from onze.core.observations import (
    SeenRound,
    cards_in,
    observation_bounds,
    observation_size,
    round_in_history,
)
from onze.core.options import Options
from onze.core.user_input import number_array
from onze.core.words import YOU, card_words, counted, joined, player_names
from onze.engine.actions import ARGENTINA, ITALIA, TABLE
from onze.engine.history import HEADER_LAYOUT, LAST_SIZE
from onze.engine.state import NO_ACTION, NO_CARD, VALUES, Card, Floats
from onze.rendering.story import Sentence, affected_seat, discard_protects, punctuated, tell_round


class _FaceUp(NamedTuple):
    piles: list[list[Card]]
    out: set[int]
    protected: set[int]


def tell_observation(observation: ArrayLike, options: Options) -> list[Sentence]:
    """Tell each round of an observation, the oldest first, and then how things stand "now".

    An observation counts the seats from its viewer, so the names are `player_names(n, you=0)`.
    """
    row = _checked(observation, options)
    names = player_names(options.num_players, you=0)
    histories = row[:-LAST_SIZE].reshape(-1, observation_size("history", options))
    rounds = [round_in_history(part, len(names)) for part in histories[::-1] if part.any()]
    rounds_so_far = round(float(row[-1]) * VALUES) + 1
    story = []
    if any(rounds[0].scores_before):
        scores = _score_words(rounds[0].scores_before, names)
        story = punctuated([Sentence("round", f"earlier rounds left the scores at {scores}")])
    for number, seen in enumerate(rounds, start=rounds_so_far - len(rounds) + 1):
        story += tell_round(seen, number, options, names)
    present = _tell_present(row, rounds[-1], options, names)
    return story + punctuated(Sentence("now", clause) for clause in present)


def _checked(observation: ArrayLike, options: Options) -> Floats:
    row = number_array(observation, "the observation")
    highest = observation_bounds("match_history", options)
    is_in_space = row.shape == highest.shape and ((row >= 0) & (row <= highest)).all()
    if not (is_in_space and row[HEADER_LAYOUT["first_player"]].any()):
        raise OnzeError(
            f"this array of shape {row.shape} is no 'match_history' observation of a game with "
            f"these options, which has shape {highest.shape}"
        )
    return row


def _score_words(scores: Sequence[int], names: Sequence[str]) -> str:
    return joined([f"{score} for {name}" for score, name in zip(scores, names, strict=True)])


def _tell_present(
    row: Floats, seen: SeenRound, options: Options, names: Sequence[str]
) -> Iterator[str]:
    if options.episode == "match":
        yield f"the scores are {_score_words(seen.scores, names)}"
    movers = row[HEADER_LAYOUT["to_move"]].nonzero()[0]
    if not len(movers):
        return  # the story has told how the round ended, or the cards are still being drawn
    yield f"the deck has {counted(options.max_draws - len(seen.draws), 'card')} left"
    face_up = _face_up(seen, options)
    for seat, name in enumerate(names):
        owner = "your" if name == YOU else f"{name}'s"
        pile = face_up.piles[seat]
        yield f"{owner} pile holds {joined(pile)}" if pile else f"{owner} pile is empty"
        if seat in face_up.out:
            yield f"{_is(name)} out of this round"
        elif seat in face_up.protected:
            yield f"{_is(name)} protected"
    if hand := cards_in(row[HEADER_LAYOUT["hand"]]):
        yield f"you hold {joined([card_words(card) for card in hand])}"
    if len(seen.draws) > 1 and seen.draws[-1].forced:
        yield f"{_is(names[movers[0]])} to apply the discarded {card_words(seen.draws[-2].exposed)}"
    else:
        yield f"{_is(names[movers[0]])} to move"


def _is(name: str) -> str:
    return "you are" if name == YOU else f"{name} is"


def _face_up(seen: SeenRound, options: Options) -> _FaceUp:
    """What the draws so far have left on the table."""
    table = _FaceUp([[] for _ in seen.scores], set(), set())
    discarded = NO_CARD
    for draw in seen.draws:
        if not draw.forced:
            table.protected.discard(draw.seat)
        if discard_protects(draw, discarded, options):
            table.protected.add(draw.seat)
        discarded = draw.exposed
        if draw.action == NO_ACTION:
            continue
        card, _, value = TABLE[draw.action]
        affected = affected_seat(draw, len(seen.scores))
        if not draw.forced:
            table.piles[draw.seat].append(card)
        pile = table.piles[affected]
        if card == ARGENTINA and value in pile:
            pile[pile.index(value)] = draw.exposed
        elif draw.exposed != NO_CARD:
            pile.append(draw.exposed)
        if card == ITALIA:
            table.protected.add(draw.seat)
        if draw.put_out:
            table.out.add(affected)
    return table
