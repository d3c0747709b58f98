"""Keys for positions: two have one key if neither the rules nor the policy can tell them apart."""

import numpy as np

from onze.core.policy import Policy
from onze.engine.chance import Hash, mix
from onze.engine.compiler.jit import compiled
from onze.engine.counts import from_copies
from onze.engine.knowledge import ANY_VALUE
from onze.engine.rules import seats
from onze.engine.sight import packed, seen_aside, seen_draw
from onze.engine.state import NO_CARD, State
from onze_agents.best_response.belief_states import RESPONDER
from onze_agents.best_response.keys import memory_key

# What a policy recalls of the round.
SUMMARY = 0  # "features", which is made without the list of draws and the order of the piles
EVENTS = 1  # all that it saw, but for the order of its own cards
EVERYTHING = 2


def recall_of(policy: Policy) -> int:
    if policy.observation == "features":
        return SUMMARY
    return EVENTS if getattr(policy, "ignores_draw_order", False) is True else EVERYTHING


@compiled
def _hand(game: State, seat: int, in_order: bool) -> int:
    held, drawn = game.hand[seat], game.drawn if seat == game.mover else NO_CARD
    return int(held * 16 + drawn if in_order else min(held, drawn) * 16 + max(held, drawn))


@compiled
def _summary_key(game: State, seat: int, responds: bool) -> Hash:
    """A seat's part of the state. No policy reads what the responder knows, or who saw its card."""
    shown_to = 0 if responds and seat == RESPONDER else game.shown_to[seat]
    views = ~ANY_VALUE if responds else -1  # the responder's view is the lowest set
    marks = (shown_to * 16 + game.last_played[seat]) * 2 + game.protected[seat]
    marks = (marks * 256 + _hand(game, seat, shown_to != 0)) * 4 + seat
    key = mix(mix(marks, game.pile_cards[seat]), game.possible[seat] & views)
    return mix(key, game.kept_over[seat] & views)


@compiled
def position_key(game: State, recall: int, responds: bool) -> Hash:
    marks = ((game.first * 4 + game.turn) * 4 + game.mover) * 16 + game.discarded
    key = np.uint64(0)
    for seat in seats(game):
        marks = marks * 128 + game.scores[seat]
        if recall == SUMMARY:
            key += _summary_key(game, seat, responds)
        elif responds and seat == RESPONDER:
            key += mix(0, _hand(game, seat, False))
        else:
            key += mix(memory_key(game, seat, 1 << seat if recall == EVERYTHING else 0), seat)
    return mix(key + mix(0, marks), from_copies(game.deck))


@compiled
def news_key(game: State, known_draws: int) -> Hash:
    """What the responder has seen since a decision at which `known_draws` cards had been drawn."""
    key = np.uint64(0)
    if known_draws == 0:
        aside = seen_aside(game, RESPONDER, 0), seen_aside(game, RESPONDER, 1)
        key = mix(key, (min(aside) * 16 + max(aside)) * 16 + game.dealt[RESPONDER])
    for index in range(max(known_draws - 1, 0), game.draw_count):
        key = mix(key, packed(seen_draw(game, RESPONDER, index)))
    return key


@compiled
def history_key(game: State, viewer: int, recall: int) -> Hash:
    """A key for a seat's "history" observation, as far as the policy recalls it."""
    marks = game.first * 4 + viewer
    for seat in seats(game):
        marks = marks * 128 + game.scores[seat]
    return mix(memory_key(game, viewer, 1 << viewer if recall == EVERYTHING else 0), marks)
