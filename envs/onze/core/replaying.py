"""From a record to the engine's state and back, with the reason when a record cannot be played."""

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn, cast

import numpy as np

from onze.core.errors import OnzeError
from onze.core.options import GameOptions, Options, joined_games, take_games
from onze.core.record_format import Record, Start, start_of
from onze.core.words import joined, move_words, player_names
from onze.engine import kernels
from onze.engine.actions import CARD_OF, WAIT, listed
from onze.engine.replay import cards_and_actions, replay_game
from onze.engine.state import BETWEEN_ROUNDS, CHANCE, NO_ACTION, NO_CARD, OVER, STATE, Ints, States


class Position(NamedTuple):
    games: States  # one game
    earlier_rounds: States  # all of them, in order, as they ended


def next_deck(games: States) -> list[int]:
    """The copies of each value that the next card is drawn from."""
    gathered = games["phase"][0] == BETWEEN_ROUNDS
    return cast(list[int], games["full_deck" if gathered else "deck"][0].tolist())


def not_in_deck(card: int, deck: Sequence[int]) -> OnzeError:
    values = [value for value, copies in enumerate(deck) if copies]
    return OnzeError(f"card {card} is not in the deck, which holds {values}")


def step_array(steps: Sequence[int]) -> Ints:
    """Cards or actions for a kernel. A number too large for it becomes another impossible one."""
    try:
        return np.fromiter(steps, np.int64, len(steps))
    except OverflowError:
        return np.array([step if 0 <= step < WAIT else -1 for step in steps], np.int64)


def set_start(games: States, row: int, start: Start) -> None:
    """Make a game that waits for its first card begin within a match."""
    games["scores"][row, : len(start["scores"])] = start["scores"]
    games["first"][row] = games["turn"][row] = games["mover"][row] = start["first_player"]


def replayed(record: Record, options: Options) -> Position:
    """Where a tidied record stops."""
    games = options.new_games(1)
    if start := start_of(record):
        set_start(games, 0, start)
    cards, actions = record["cards"], record["actions"]
    position, dealt, played = _played(games, cards, actions, then_random=False)
    actor, legal = kernels.status(games)
    move = f"move {played + 1}"
    if actor == CHANCE and dealt < len(cards):
        reason = not_in_deck(cards[dealt], next_deck(games))
        raise OnzeError(f'before {move}, entry {dealt + 1} of "cards": {reason}')
    if actor in (CHANCE, OVER) and (played < len(actions) or "forfeit" in record):
        cause = "the game is already over" if actor == OVER else '"cards" has run out'
        raise OnzeError(f"{move}: {cause}")
    if played < len(actions):
        _refuse_action(games, actions[played], move)
    if actor == OVER and dealt < len(cards):
        raise OnzeError(f'the game ends at move {played}, before entry {dealt + 1} of "cards"')
    if "forfeit" in record and record["forfeit"] in listed(legal):
        raise OnzeError(f"{move}: action {record['forfeit']} is legal, no forfeit")
    return position


def replayed_from_seed(
    options: Options, seed: int, first_cards: Sequence[int], actions: Sequence[int]
) -> Position:
    """Where a game that deals its own cards stands after these actions."""
    games = options.new_games(1)
    games["seed"] = seed
    position, dealt, played = _played(games, first_cards, actions, then_random=True)
    if kernels.status(games)[0] == CHANCE:
        raise not_in_deck(first_cards[dealt], next_deck(games))
    if played < len(actions):
        raise OnzeError(f"move {played + 1}: action {actions[played]} is illegal under seed {seed}")
    return position


def record_of(position: Position, options: Options, forfeit: int | None) -> Record:
    """The record that leads to a position. The rounds themselves hold all that it needs."""
    rounds = joined_games(position.earlier_rounds, position.games)
    cards, actions = cards_and_actions(rounds)
    record: Record = {
        "version": 1,
        "options": cast(GameOptions, options.as_dict()),
        "cards": cards[cards != NO_CARD].tolist(),
        "actions": actions[actions != NO_ACTION].tolist(),
    }
    start = start_of_round(rounds[0])
    if start["first_player"] or any(start["scores"]):
        record["version"], record["start"] = 2, start
    if forfeit is not None:
        record["forfeit"] = forfeit
    return record


def start_of_round(state: Any) -> Start:
    scores = state["scores"] - state["round_winners"] * state["hand"]
    return {"scores": scores[: state["players"]].tolist(), "first_player": int(state["first"])}


def _played(
    games: States, cards: Sequence[int], actions: Sequence[int], then_random: bool
) -> tuple[Position, int, int]:
    # A round has at least one action, and gives at least one point.
    most_rounds = min(len(actions), int(games["players"][0]) * int(games["target_score"][0]))
    earlier = np.empty(most_rounds, STATE)
    used = replay_game(games, earlier, step_array(cards), step_array(actions), then_random)
    return Position(games, take_games(earlier, slice(games["round"][0]))), *used


def _refuse_action(games: States, action: int, move: str) -> NoReturn:
    legal = listed(kernels.status(games)[1])
    raise OnzeError(
        f"{move}: action {action} is illegal, because {_objection(games[0], action, legal)}; "
        f"the legal actions are {legal}"
    )


def _objection(state: Any, action: int, legal: Sequence[int]) -> str:
    if not 0 <= action < WAIT:
        return f"moves are numbered 0 to {WAIT - 1}"
    seat, names = int(state["mover"]), player_names(state["players"])
    hand = sorted((int(state["hand"][seat]), int(state["drawn"])))
    playable = sorted({int(CARD_OF[other]) for other in legal})
    if CARD_OF[action] in playable:
        reason = "has no such choice"
    elif state["discarded"] != NO_CARD:
        reason = f"must apply the discarded {playable[0]}"
    elif CARD_OF[action] in hand:
        reason = f"holds {joined(hand)} and must play the {playable[0]}"
    else:
        reason = f"holds {joined(hand)}"
    return f"it plays {move_words(action, seat, names)} and {names[seat]} {reason}"
