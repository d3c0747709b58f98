"""The ways that a round can have gone, given what one viewer saw, and the way back through them.

A world is an engine state. Worlds grow one card at a time, and those that show the viewer something
other than what it saw are dropped. No rule is written here: the engine decides.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from onze.core.errors import OnzeError
from onze.core.game_array import GameArray
from onze.core.observations import (
    SEEN_DRAW,
    SeenRound,
    marked,
    read_draws,
    round_in_history,
    round_in_state,
)
from onze.core.options import Options, put_games, take_games
from onze.core.user_input import kernel_array
from onze.engine import history, kernels
from onze.engine.actions import CARD_OF, OFFSET_OF, contains, first_of
from onze.engine.compiler.intrinsics import read_values
from onze.engine.compiler.jit import compiled, kernel
from onze.engine.knowledge import only
from onze.engine.rules import (
    cards_aside,
    deal,
    legal_actions,
    play,
    seat_after,
    start_round,
)
from onze.engine.sight import HIDDEN, SPECTATOR, seen_draw
from onze.engine.state import (
    DEALING,
    DECIDING,
    DRAWING,
    MAX_DRAWS,
    MAX_PLAYERS,
    NO_ACTION,
    NO_CARD,
    REDRAWING,
    SETTING_ASIDE,
    VALUES,
    Card,
    Floats,
    Ints,
    Masks,
    State,
    States,
    ValueSet,
)

_MOST_CARDS = 2 + MAX_PLAYERS + 2 * MAX_DRAWS  # that leave the deck in a round
_MOST_TRIES = 5000  # of a depth-first search; by then, listing all the worlds is quicker


class Worlds(NamedTuple):
    games: States
    weights: Floats  # in proportion to their probabilities


class _Seen(NamedTuple):
    """What the viewer saw. A card that it did not see is NO_CARD."""

    viewer: int
    dealt: Card
    aside: Ints  # two, ascending
    draws: States  # of SEEN_DRAW


# Every world


def possible_worlds(
    row: Floats, options: Options, viewer: int, most: int, generator: np.random.Generator | None
) -> Worlds:
    """The worlds of a "history" at a decision, with their chance weights.

    Two aside cards always lie in ascending order. Whenever there are more than `most` worlds, those
    that differ only in their past are merged at random. A caller that needs every past gives no
    generator, and is refused instead.
    """
    if not (row.min() >= 0 and row.max() <= history.HEADER_BLOCKS["scores"][1]):
        raise _impossible()
    if not row[history.HEADER_LAYOUT["to_move"]].any():
        raise OnzeError("worlds need an observation from a moment when some seat is to move")
    seen = round_in_history(row, options.num_players)
    cards = cards_aside(options.num_players) + options.num_players
    cards += sum(1 + draw.shuffled for draw in seen.draws)
    start = _before_the_deal(row[None], options, viewer)
    worlds, _ = _grown(start, _as_arrays(seen, viewer, seen.dealt[0]), cards, most, generator)
    if not len(worlds.games) or not _give(worlds.games[:1], options, viewer, row)[0]:
        raise _impossible()
    return worlds


def worlds_like(
    game: States, options: Options, viewer: int, most: int, generator: np.random.Generator
) -> tuple[Worlds, bool]:
    """The worlds that a seat or the SPECTATOR cannot tell from one game's round, at any moment.

    Also whether none of their pasts were merged.
    """
    state, start = game.view(np.recarray)[0], options.new_games(1)
    seen = round_in_state(state, viewer)
    start["scores"][0, : options.num_players], start["round"] = seen.scores_before, state["round"]
    start["first"] = start["turn"] = start["mover"] = state.first
    dealt = NO_CARD if viewer == SPECTATOR else seen.dealt[viewer]
    (games, weights), has_every_past = _grown(
        start, _as_arrays(seen, viewer, dealt), state.cards_taken, most, generator
    )
    if viewer != SPECTATOR:  # it may also have seen a showdown, or the first of two aside cards
        row = GameArray.of(options, game).observe_one("history", 0, viewer)[0]
        fits = _give(games, options, viewer, row)
        games, weights = take_games(games, fits), weights[fits]
    return Worlds(games, weights), has_every_past


def first_player(rows: Floats) -> Ints:
    """Who started the round of each "history", in seats after the viewer."""
    return np.asarray(rows[..., history.HEADER_LAYOUT["first_player"]].argmax(axis=-1))


def _grown(
    start: States, seen: _Seen, cards: int, most: int, generator: np.random.Generator | None
) -> tuple[Worlds, bool]:
    worlds, has_every_past = Worlds(start, np.ones(1)), True
    for _ in range(cards):
        if len(worlds.games) > most:
            if generator is None:
                raise OnzeError(
                    f"this round can have gone in more than {most:,} ways, which are too many to "
                    "weigh by a policy; leave `policy` out to draw worlds by chance alone"
                )
            worlds, has_every_past = _merged(worlds, generator), False
        worlds = Worlds(*_with_next_card(worlds.games, worlds.weights, seen))
    return worlds, has_every_past


def _impossible() -> OnzeError:
    return OnzeError("no game with these options gives this 'history' observation")


def _give(games: States, options: Options, viewer: int, row: Floats) -> Masks:
    """Which games give the viewer this "history"."""
    array = GameArray.of(options, games)
    rows, _ = array.observe("history", array.all_rows, np.full(len(games), viewer))
    return np.asarray((rows == row).all(axis=1))


def _before_the_deal(rows: Floats, options: Options, viewer: int) -> States:
    players, games = options.num_players, options.new_games(len(rows))
    scores = np.rint(rows[:, history.SCORES : history.SCORES + players] * VALUES)
    highest = options.target_score - 1 if options.episode == "match" else 0
    if not ((scores >= 0) & (scores <= highest)).all():
        raise _impossible()
    games["scores"][:, (np.arange(players) + viewer) % players] = scores
    games["first"] = games["turn"] = games["mover"] = (first_player(rows) + viewer) % players
    return games


def _as_arrays(seen: SeenRound, viewer: int, dealt: Card) -> _Seen:
    draws = np.array(seen.draws, SEEN_DRAW)
    for name in ("card", "redrawn", "actor_card", "target_card"):
        draws[name][draws[name] == HIDDEN] = NO_CARD
    return _Seen(viewer, dealt, np.array([*seen.aside, NO_CARD, NO_CARD][:2], np.int64), draws)


def _merged(worlds: Worlds, generator: np.random.Generator) -> Worlds:
    """Of the worlds with the same hidden cards keep one, drawn by weight, with all their weight."""
    games, weights = worlds
    keys = kernels.hidden_cards(games)
    order = np.argsort(generator.exponential(size=len(weights)) / weights)  # a race: first wins
    _, first, group = np.unique(keys[order], return_index=True, return_inverse=True)
    totals = np.bincount(group, weights[order]).astype(np.float64)
    return Worlds(take_games(games, order[first]), totals)


@compiled
def _next_cards(game: State, seen: _Seen) -> ValueSet:
    """What may come off the deck: the card that the viewer saw, or else any."""
    if game.phase == SETTING_ASIDE:
        card = seen.aside[game.cards_taken]
    elif game.phase == DEALING:
        card = seen.dealt if game.mover == seen.viewer else NO_CARD
    elif game.phase == REDRAWING:
        card = seen.draws[game.draw_count - 1].redrawn
    elif game.phase == DRAWING and game.draw_count < len(seen.draws):
        card = seen.draws[game.draw_count].card
    else:
        return 0
    cards = read_values(game.deck) if card == NO_CARD else read_values(game.deck) & only(card)
    return int(cards & -only(game.aside[0]) if game.phase == SETTING_ASIDE else cards)


@compiled
def _same_face(card: Card, seen: Card) -> bool:
    return seen == (NO_CARD if card == HIDDEN else card)


@compiled
def _agrees(game: State, viewer: int, seen: State) -> bool:
    """Whether the latest draw, as far as it has got, looks to the viewer as the real one did."""
    if game.phase == REDRAWING:
        return bool(seen.shuffled)
    draw = seen_draw(game, viewer, game.draw_count - 1)
    return (
        draw.action == seen.action
        and draw.shuffled == seen.shuffled
        and draw.put_out == seen.put_out
        and draw.exposed == seen.exposed
        and _same_face(draw.actor_card, seen.actor_card)
        and _same_face(draw.target_card, seen.target_card)
    )


@compiled
def _follows(game: State, card: Card, seen: _Seen) -> bool:
    """Deal a card, make the move that was seen to follow it, and tell whether all still fits."""
    deal(game, card)
    if game.draw_count == 0:
        return True
    draw = seen.draws[game.draw_count - 1]
    if contains(legal_actions(game), draw.action):
        play(game, draw.action)
    return _agrees(game, seen.viewer, draw)


@kernel
def _with_next_card(games: States, weights: Floats, seen: _Seen) -> tuple[States, Floats]:
    children = np.empty(len(games) * VALUES, games.dtype)
    child_weights = np.empty(len(children))
    count = 0
    for index in range(len(games)):
        game = games[index]
        cards = _next_cards(game, seen)
        other_aside = game.aside[0] if game.phase == SETTING_ASIDE else NO_CARD
        for card in range(1, VALUES + 1):
            if cards & only(card):
                orders = 2 if NO_CARD < other_aside < card else 1
                children[count] = game
                child_weights[count] = weights[index] * orders * game.deck[card] / game.deck_size
                count += _follows(children[count], card, seen)
    return children[:count], child_weights[:count]


# One world


def any_worlds(rows: Floats, options: Options) -> GameArray:
    """A world for each "history" at a decision, with the viewer in seat 0.

    An observation depends only on what its seat has seen. So any world will do to find the
    viewer's "features", or what it saw at its earlier decisions.
    """
    rows = kernel_array(rows, np.float32)
    games = _before_the_deal(rows, options, 0)
    for row in np.flatnonzero(~_search(games, rows)):
        listed = possible_worlds(rows[row], options, 0, 1, np.random.default_rng(0))
        put_games(games, [row], listed.games[:1])
    return GameArray.of(options, games)


@compiled
def _likeliest(game: State, cards: ValueSet, seen: _Seen) -> Card:
    """The card that its receiver is next seen with, or else one that nobody is.

    A good guess makes the search quick, and any guess is right.
    """
    wanted = 0 if game.phase == SETTING_ASIDE else cards & ~only(game.hand[game.mover])
    needed = only(seen.dealt) if game.draw_count == 0 else 0
    for index in range(game.draw_count, len(seen.draws)):
        draw = seen.draws[index]
        actors = only(draw.card) | only(draw.redrawn) | only(draw.actor_card)
        targets, target = only(draw.exposed) | only(draw.target_card), draw.seat
        if draw.action != NO_ACTION:
            actors |= only(CARD_OF[draw.action])
            target = seat_after(game, draw.seat, max(OFFSET_OF[draw.action], 0))
        own = wanted & (actors * (draw.seat == game.mover) | targets * (target == game.mover))
        if own:
            return first_of(own)
        needed |= actors | targets
    return first_of(cards & ~needed if cards & ~needed else cards)


@compiled
def _depth_first(path: States, untried: Ints, seen: _Seen) -> int:
    """Grow `path[0]` until a seat is to move. Return how many cards that took, or -1."""
    depth, untried[0] = 0, _next_cards(path[0], seen)
    for _ in range(_MOST_TRIES):
        while not untried[depth]:
            if depth == 0:
                return -1
            depth -= 1
        card = _likeliest(path[depth], untried[depth], seen)
        untried[depth] &= ~only(card)
        path[depth + 1] = path[depth]
        if _follows(path[depth + 1], card, seen):
            depth += 1
            if path[depth].phase == DECIDING:
                return depth
            untried[depth] = _next_cards(path[depth], seen)
    return -1


@kernel
def _search(games: States, rows: Floats) -> Masks:
    """Take each game from before the deal to its row, and return which of them got there."""
    path, untried = np.empty(_MOST_CARDS + 1, games.dtype), np.empty(_MOST_CARDS + 1, np.int64)
    aside, draws = np.empty(2, np.int64), np.empty(MAX_DRAWS, SEEN_DRAW)
    reached, is_found = np.empty(rows.shape[1], np.float32), np.zeros(len(rows), np.bool_)
    for index in range(len(rows)):
        row, path[0] = rows[index], games[index]
        aside[0] = marked(row, history.ASIDE, VALUES)
        higher = marked(row, history.ASIDE + aside[0], VALUES - aside[0])
        aside[1] = aside[0] + higher  # the same card again if there is no higher one
        count = read_draws(row, path[0].players, draws)
        seen = _Seen(0, marked(row, history.DEALT, VALUES), aside, draws[:count])
        depth = _depth_first(path, untried, seen)
        if depth >= 0:
            games[index] = path[depth]
            history.write_history(games[index], 0, reached)
            differences = 0
            for entry in range(len(row)):
                differences += reached[entry] != row[entry]
            is_found[index] = differences == 0
    return is_found


# The way back


def earlier_moves(worlds: GameArray, seats: list[int]) -> Iterator[tuple[GameArray, Ints, Ints]]:
    """Replay worlds from their deals, and stop before each move of these seats.

    Yields the replays, the rows of those that have such a move left, and the moves.
    """
    replays, movers = worlds.take(slice(None)), sum(1 << seat for seat in seats)
    rows, restart = replays.all_rows, True
    while True:
        actions = _to_next_move(replays.games, worlds.games, rows, movers, restart)
        rows, actions, restart = rows[actions != NO_ACTION], actions[actions != NO_ACTION], False
        if not len(rows):
            return
        yield replays, rows, actions


@compiled
def _card_in(world: State, replay: State) -> Card:
    if replay.phase == SETTING_ASIDE:
        return int(world.aside[replay.cards_taken])
    if replay.phase == DEALING:
        return int(world.dealt[replay.mover])
    if replay.phase == REDRAWING:
        return int(world.draws[replay.draw_count - 1].redrawn)
    return int(world.draws[replay.draw_count].card)


@kernel
def _to_next_move(replays: States, worlds: States, rows: Ints, movers: int, restart: bool) -> Ints:
    """Go on to the next move of a seat in the bits of `movers`. It is NO_ACTION at the present."""
    actions = np.empty(len(rows), np.int64)
    for index, row in enumerate(rows):
        replay, world = replays[row], worlds[row]
        if restart:
            start_round(replay, world.first)
        stopped_at = replay.draw_count
        while True:
            if replay.phase != DECIDING:
                deal(replay, _card_in(world, replay))
                continue
            actions[index] = world.draws[replay.draw_count - 1].action
            is_wanted = (movers >> replay.mover) & 1 and replay.draw_count > stopped_at
            if is_wanted or actions[index] == NO_ACTION:
                break
            play(replay, actions[index])
    return actions
