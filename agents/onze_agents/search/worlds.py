"""Every way that a round can have gone, given a "history" observation.

A world is an engine state. The worlds grow one card at a time, and those that show the viewer
something other than what it saw are dropped. No rule is written here: the engine decides.
"""

from typing import NamedTuple

import numpy as np

from onze.core.errors import OnzeError
from onze.core.game import Game, checked_options, engine_state
from onze.core.observations import SeenRound, round_in_history, round_in_state
from onze.core.options import Options, take_games
from onze.engine import history, kernels
from onze.engine.actions import NUM_ACTIONS, contains
from onze.engine.compiler.jit import compiled, kernel
from onze.engine.rules import deal, legal_actions, play, round_is_over
from onze.engine.sight import HIDDEN, SPECTATOR, SeenDraw, seen_draw
from onze.engine.state import (
    DEALING,
    DECIDING,
    DRAWING,
    NO_CARD,
    REDRAWING,
    SETTING_ASIDE,
    VALUES,
    Floats,
    Ints,
    State,
    States,
)

_CARD, _SHUFFLED, _REDRAWN, _ACTION, _EXPOSED, _PUT_OUT, _ACTOR_CARD, _TARGET_CARD = map(
    SeenDraw._fields.index,
    ("card", "shuffled", "redrawn", "action", "exposed", "put_out", "actor_card", "target_card"),
)


class Worlds(NamedTuple):
    games: States
    weights: Floats  # in proportion to their probabilities


class _Seen(NamedTuple):
    """What the viewer saw. A card that it did not see is NO_CARD."""

    dealt: int
    aside: Ints  # ascending
    draws: Ints  # a row of SeenDraw's fields for each


def possible_worlds(
    row: Floats, options: Options, viewer: int, most: int, generator: np.random.Generator | None
) -> Worlds:
    """The worlds with their chance weights. Two aside cards always lie in ascending order.

    Whenever there are more than `most`, those that differ only in their past are merged at random.
    A caller that needs every past gives no generator, and is refused instead.
    """
    if not (row.min() >= 0 and row.max() <= history.HEADER_BLOCKS["scores"][1]):
        raise _impossible()
    if not row[history.HEADER_LAYOUT["to_move"]].any():
        raise OnzeError("worlds need an observation from a moment when some seat is to move")
    seen = _as_arrays(round_in_history(row, options.num_players))
    worlds, _ = _grown(_before_the_deal(row, options, viewer), viewer, seen, most, generator)
    if not len(worlds.games) or not np.array_equal(_history_of(worlds.games, viewer, row), row):
        raise _impossible()
    return worlds


def public_worlds(game: Game, most: int, generator: np.random.Generator) -> tuple[Worlds, bool]:
    """The worlds of an onlooker at a decision, and whether none of their pasts were merged."""
    state, start = engine_state(game).view(np.recarray)[0], checked_options(game).new_games(1)
    start["scores"], start["round"] = state.scores, state["round"]
    start["first"] = start["turn"] = start["mover"] = state.first
    return _grown(start, SPECTATOR, _as_arrays(round_in_state(state, SPECTATOR)), most, generator)


def _grown(
    start: States, viewer: int, seen: _Seen, most: int, generator: np.random.Generator | None
) -> tuple[Worlds, bool]:
    worlds, has_every_past = Worlds(start, np.ones(1)), True
    while len(worlds.games) and worlds.games["phase"][0] != DECIDING:
        if len(worlds.games) > most:
            if generator is None:
                raise OnzeError(
                    f"this round can have gone in more than {most:,} ways, which are too many to "
                    "weigh by a policy; leave `policy` out to draw worlds by chance alone"
                )
            worlds, has_every_past = _merged(worlds, generator), False
        worlds = Worlds(*_with_next_card(worlds.games, worlds.weights, viewer, *seen))
    return worlds, has_every_past


def _impossible() -> OnzeError:
    return OnzeError("no game with these options gives this 'history' observation")


def _history_of(games: States, viewer: int, like: Floats) -> Floats:
    row = np.empty_like(like)
    kernels.observe(games, kernels.HISTORY, viewer, row, np.empty(NUM_ACTIONS, np.int8))
    return row


def _before_the_deal(row: Floats, options: Options, viewer: int) -> States:
    players = options.num_players
    scores = np.rint(row[history.SCORES : history.SCORES + players] * VALUES)
    if scores.max() >= (options.target_score if options.episode == "match" else 1):
        raise _impossible()
    game = options.new_games(1)
    game["scores"][0, (np.arange(players) + viewer) % players] = scores
    game["first"] = game["turn"] = game["mover"] = (first_player(row) + viewer) % players
    return game


def first_player(row: Floats) -> int:
    """Who started the round, in seats after the viewer."""
    return int(row[history.HEADER_LAYOUT["first_player"]].argmax())


def _as_arrays(seen: SeenRound) -> _Seen:
    aside = np.array([*seen.aside, NO_CARD, NO_CARD], np.int64)
    draws = np.array(seen.draws, np.int64).reshape(-1, len(SeenDraw._fields))
    cards = [_CARD, _REDRAWN, _ACTOR_CARD, _TARGET_CARD]
    draws[:, cards] = np.where(draws[:, cards] == HIDDEN, NO_CARD, draws[:, cards])
    return _Seen(seen.dealt[0], aside, draws)


def _merged(worlds: Worlds, generator: np.random.Generator) -> Worlds:
    """Of the worlds with the same hidden cards keep one, drawn by weight, with all their weight."""
    games, weights = worlds
    keys = kernels.hidden_cards(games)
    order = np.argsort(generator.exponential(size=len(weights)) / weights)  # a race: first wins
    _, first, group = np.unique(keys[order], return_index=True, return_inverse=True)
    totals = np.bincount(group, weights[order]).astype(np.float64)
    return Worlds(take_games(games, order[first]), totals)


@compiled
def _card_seen(game: State, viewer: int, dealt: int, aside: Ints, draws: Ints) -> int:
    """The next card off the deck, if the viewer saw it."""
    if game.phase == SETTING_ASIDE:
        return int(aside[game.cards_taken])
    if game.phase == DEALING:
        return dealt if game.mover == viewer else NO_CARD
    if game.phase == REDRAWING:
        return int(draws[game.draw_count - 1, _REDRAWN])
    return int(draws[game.draw_count, _CARD])


@compiled
def _same_face(card: int, seen: int) -> bool:
    return seen == (NO_CARD if card == HIDDEN else card)


@compiled
def _agrees(game: State, viewer: int, seen: Ints) -> bool:
    """Whether the latest draw, as far as it has got, looks to the viewer as the real one did."""
    if game.phase == REDRAWING:
        return bool(seen[_SHUFFLED])
    draw = seen_draw(game, viewer, game.draw_count - 1)
    return (
        not round_is_over(game)
        and draw.action == seen[_ACTION]
        and draw.shuffled == seen[_SHUFFLED]
        and draw.put_out == seen[_PUT_OUT]
        and draw.exposed == seen[_EXPOSED]
        and _same_face(draw.actor_card, seen[_ACTOR_CARD])
        and _same_face(draw.target_card, seen[_TARGET_CARD])
    )


@compiled
def _follows(game: State, card: int, viewer: int, draws: Ints) -> bool:
    """Deal a card, make the move that was seen to follow it, and tell whether all still fits."""
    deal(game, card)
    if game.draw_count == 0:
        return True
    seen = draws[game.draw_count - 1]
    if game.phase == DECIDING and contains(legal_actions(game), seen[_ACTION]):
        play(game, seen[_ACTION])
    return _agrees(game, viewer, seen)


@kernel
def _with_next_card(
    games: States, weights: Floats, viewer: int, dealt: int, aside: Ints, draws: Ints
) -> tuple[States, Floats]:
    children = np.empty(len(games) * VALUES, games.dtype)
    child_weights = np.empty(len(children))
    count = 0
    for index in range(len(games)):
        game = games[index]
        if game.phase == DECIDING or (game.phase == DRAWING and game.draw_count == len(draws)):
            continue  # only a made-up observation leads here
        seen = _card_seen(game, viewer, dealt, aside, draws)
        other_aside = game.aside[0] if game.phase == SETTING_ASIDE else NO_CARD
        for card in range(max(other_aside, 1), VALUES + 1):
            if game.deck[card] and (seen == NO_CARD or seen == card):
                orders = 2 if NO_CARD < other_aside < card else 1
                children[count] = game
                child_weights[count] = weights[index] * orders * game.deck[card] / game.deck_size
                count += _follows(children[count], card, viewer, draws)
    return children[:count], child_weights[:count]
