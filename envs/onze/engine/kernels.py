"""Where Python enters the engine. Each kernel takes an array of games, and checks no bounds."""

from typing import Any

from numpy.typing import NDArray

from onze.engine import rules
from onze.engine.actions import contains
from onze.engine.chance import deal_until_decision, random_card, start_next_game
from onze.engine.features import write_features
from onze.engine.history import write_history
from onze.engine.jit import compiled, in_place_kernel
from onze.engine.lanes import write_actions
from onze.engine.match_history import keep_ended_round, write_match_history
from onze.engine.overview import write_overview
from onze.engine.state import (
    CHANCE,
    FINISHED,
    REWARD_UNIT,
    ActionSet,
    Card,
    Floats,
    Ints,
    Masks,
    State,
    States,
)

FEATURES = 0
HISTORY = 1
MATCH_HISTORY = 2  # only for the kernels that take `earlier`
ALL_LEGAL = -1
ILLEGAL = -3  # in place of an actor


@compiled
def write_observation(game: State, kind: int, viewer: int, row: Floats) -> None:
    if kind == FEATURES:
        write_features(game, viewer, row)
    else:
        write_history(game, viewer, row)


@compiled
def _write_view(game: State, kind: int, seat: int, row: Floats, mask: NDArray[Any]) -> None:
    write_observation(game, kind, seat, row)
    write_actions(mask, rules.legal_actions(game) if seat == game.mover else 0)


# One game: the first of the array.


@in_place_kernel
def status(games: States) -> tuple[int, ActionSet]:
    """The actor, and the set of legal actions."""
    return rules.actor(games[0]), rules.legal_actions(games[0])


@in_place_kernel
def restart(games: States, next_seed: bool) -> None:
    """Go back to before the first card, under the same seed or the one that follows it."""
    if next_seed:
        start_next_game(games[0])
    else:
        rules.start_game(games[0])


@in_place_kernel
def gather(games: States) -> Card:
    """Get ready for a card, and return the one that the generator would give."""
    rules.gather_cards(games[0])
    return random_card(games[0])


@in_place_kernel
def deal(games: States, card: Card) -> None:
    rules.deal(games[0], card)


@in_place_kernel
def play(games: States, action: int, then_deal: bool) -> int:
    """Return the next actor, or ILLEGAL with the game unchanged."""
    game = games[0]
    if not contains(rules.legal_actions(game), action):
        return ILLEGAL
    rules.play(game, action)
    if then_deal:
        deal_until_decision(game)
    return rules.actor(game)


@in_place_kernel
def observe(games: States, kind: int, seat: int, row: Floats, mask: NDArray[Any]) -> None:
    _write_view(games[0], kind, seat, row, mask)


# Many games: those that `rows` lists.


@in_place_kernel
def start_rows(games: States, rows: Ints, next_seed: bool) -> None:
    for row in rows:
        if next_seed:
            start_next_game(games[row])
        else:
            rules.start_game(games[row])
        deal_until_decision(games[row])


@in_place_kernel
def first_illegal(games: States, rows: Ints, actions: Ints) -> int:
    for index, row in enumerate(rows):
        if not contains(rules.legal_actions(games[row]), actions[index]):
            return index
    return ALL_LEGAL


@compiled
def _move(game: State, action: int, rewards: Floats) -> bool:
    """Play to the next decision, and say whether the game has ended. `rewards` comes zeroed."""
    before = game.returns[0], game.returns[1], game.returns[2], game.returns[3]
    rules.play(game, action)
    deal_until_decision(game)  # a card drawn through a 1 or a 4 can end the round too
    done = bool(game.phase == FINISHED)
    if done or game.points_reward:
        for seat in rules.seats(game):
            rewards[seat] = (game.returns[seat] - before[seat]) / REWARD_UNIT
    return done


@in_place_kernel
def play_rows(games: States, rows: Ints, actions: Ints, rewards: Floats, done: Masks) -> None:
    for index, row in enumerate(rows):
        done[index] = _move(games[row], actions[index], rewards[index])


@in_place_kernel
def step_all(games: States, legal: Ints, actions: Ints, kind: int, step: Any) -> int:
    """Move, restart and observe in one pass, while a game is in the processor's cache.

    `legal` keeps each game's actions. The first row that is not among them is returned at once.
    """
    for row in range(len(games)):
        if not contains(legal[row], actions[row]):
            return row
    actors, observations, masks, rewards, winners, done = step
    for row in range(len(games)):
        game = games[row]
        done[row] = _move(game, actions[row], rewards[row])
        if done[row]:
            for seat in rules.seats(game):
                winners[row, seat] = game.winners[seat]
            start_next_game(game)
            deal_until_decision(game)
        actors[row] = game.mover
        write_observation(game, kind, actors[row], observations[row])
        legal[row] = rules.legal_actions(game)
        write_actions(masks[row], legal[row])
    return ALL_LEGAL


@in_place_kernel
def observe_rows(
    games: States, rows: Ints, kind: int, seats: Ints, observations: Floats, masks: Masks
) -> None:
    for index, row in enumerate(rows):
        _write_view(games[row], kind, seats[index], observations[index], masks[index])


@in_place_kernel
def overview_rows(games: States, overviews: Floats) -> None:
    for row in range(len(games)):
        write_overview(games[row], overviews[row])


# Games that keep their earlier rounds: `earlier` has a row for each game. See `match_history`.


@in_place_kernel
def keep_round(games: States, earlier: States, row: int) -> None:
    keep_ended_round(games[row], earlier[row])


@in_place_kernel
def play_rows_keeping(
    games: States, earlier: States, rows: Ints, actions: Ints, rewards: Floats, done: Masks
) -> None:
    for index, row in enumerate(rows):
        game = games[row]
        before = game.returns[0], game.returns[1], game.returns[2], game.returns[3]
        rules.play(game, actions[index])
        while rules.actor(game) == CHANCE:
            keep_ended_round(game, earlier[row])
            rules.gather_cards(game)
            rules.deal(game, random_card(game))
        done[index] = game.phase == FINISHED
        for seat in rules.seats(game):
            rewards[index, seat] = (game.returns[seat] - before[seat]) / REWARD_UNIT


@in_place_kernel
def observe_matches(
    games: States, earlier: States, rows: Ints, seats: Ints, observations: Floats, masks: Masks
) -> bool:
    """Return False if a round that is needed was not kept."""
    for index, row in enumerate(rows):
        game, seat = games[row], seats[index]
        if not write_match_history(game, earlier[row], seat, observations[index]):
            return False
        write_actions(masks[index], rules.legal_actions(game) if seat == game.mover else 0)
    return True
