"""Where Python enters the engine. Each kernel takes an array of games, and checks no bounds."""

from typing import Any

from numpy.typing import NDArray

from onze.engine import rules
from onze.engine.actions import contains
from onze.engine.chance import deal_until_decision, random_card, start_next_game
from onze.engine.compiler.jit import compiled, in_place_kernel
from onze.engine.compiler.lanes import write_actions
from onze.engine.features import write_features
from onze.engine.history import write_history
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
def _write_mask(game: State, seat: int, mask: NDArray[Any]) -> None:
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
    write_observation(games[0], kind, seat, row)
    _write_mask(games[0], seat, mask)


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
def _returns(game: State) -> tuple[int, int, int, int]:
    return game.returns[0], game.returns[1], game.returns[2], game.returns[3]


@compiled
def _pay(game: State, before: tuple[int, int, int, int], rewards: Floats) -> bool:
    """Write what each seat has earned since `before`, and say whether the game has ended."""
    done = bool(game.phase == FINISHED)
    if done or game.points_reward:
        for seat in rules.seats(game):
            rewards[seat] = (game.returns[seat] - before[seat]) / REWARD_UNIT
    else:
        for seat in rules.seats(game):
            rewards[seat] = 0
    return done


@compiled
def move(game: State, action: int, rewards: Floats) -> bool:
    """Play to the next decision, and say whether the game has ended."""
    before = _returns(game)
    rules.play(game, action)
    deal_until_decision(game)  # a card drawn through a 1 or a 4 can end the round too
    return _pay(game, before, rewards)


@in_place_kernel
def play_rows(games: States, rows: Ints, actions: Ints, rewards: Floats, done: Masks) -> None:
    for index, row in enumerate(rows):
        done[index] = move(games[row], actions[index], rewards[index])


@in_place_kernel
def observe_features(
    games: States, rows: Ints, seats: Ints, observations: Floats, masks: Masks
) -> None:
    for index, row in enumerate(rows):
        write_features(games[row], seats[index], observations[index])
        _write_mask(games[row], seats[index], masks[index])


@in_place_kernel
def observe_histories(
    games: States, rows: Ints, seats: Ints, observations: Floats, masks: Masks
) -> None:
    """Apart from `observe_features`, so that only the kind in use is compiled."""
    for index, row in enumerate(rows):
        write_history(games[row], seats[index], observations[index])
        _write_mask(games[row], seats[index], masks[index])


@in_place_kernel
def overview_rows(games: States, overviews: Floats) -> None:
    for row in range(len(games)):
        write_overview(games[row], overviews[row])


# Games that keep their earlier rounds: `earlier` has a row for each game. See `match_history`.


@in_place_kernel
def keep_round(games: States, earlier: States, row: int) -> None:
    keep_ended_round(games[row], earlier[row])


@compiled
def move_keeping(game: State, earlier: States, action: int, rewards: Floats) -> bool:
    before = _returns(game)
    rules.play(game, action)
    while rules.actor(game) == CHANCE:
        keep_ended_round(game, earlier)
        rules.gather_cards(game)
        rules.deal(game, random_card(game))
    return _pay(game, before, rewards)


@in_place_kernel
def play_rows_keeping(
    games: States, earlier: States, rows: Ints, actions: Ints, rewards: Floats, done: Masks
) -> None:
    for index, row in enumerate(rows):
        done[index] = move_keeping(games[row], earlier[row], actions[index], rewards[index])


@in_place_kernel
def observe_matches(
    games: States, earlier: States, rows: Ints, seats: Ints, observations: Floats, masks: Masks
) -> bool:
    """Return False if a round that is needed was not kept."""
    for index, row in enumerate(rows):
        game, seat = games[row], seats[index]
        if not write_match_history(game, earlier[row], seat, observations[index]):
            return False
        _write_mask(game, seat, masks[index])
    return True
