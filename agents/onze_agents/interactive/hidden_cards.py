"""What a policy would do with every hand that the mover could hold, and what the others hold."""

from typing import Any

import numpy as np

from onze.core.game import Game, all_rounds, checked_options, engine_state
from onze.core.game_array import GameArray
from onze.core.options import take_games
from onze.core.words import capitalised, move_words
from onze.core.worlds import possible_worlds, worlds_like
from onze.engine.actions import CARD_OF
from onze.engine.sight import SPECTATOR
from onze.engine.state import NO_CARD, Floats
from onze_agents.best_response.keys import memory_keys
from onze_agents.interactive.decisions import Adviser

_MOST_WORLDS = 20_000
_ROWS_AT_ONCE = 1024
_LISTED_MOVES = 5


def card_odds(game: Game, names: list[str]) -> dict[str, Any]:
    """For each other seat that is still in, the chance of each card, as the mover can count it."""
    history, generator = game.observe(game.actor, "history"), np.random.default_rng(0)
    games, weights = possible_worlds(
        history, checked_options(game), game.actor, _MOST_WORLDS, generator
    )
    seats = []
    for seat, name in enumerate(names):
        if seat != game.actor and not games["out"][0, seat]:
            shares = np.bincount(games["hand"][:, seat], weights) / weights.sum()
            by_card = {card: round(share, 4) for card, share in enumerate(shares.tolist()) if share}
            seats.append({"name": capitalised(name), "shares": by_card})
    note = (
        f"Counted from all that {names[game.actor]} saw. "
        "The others' choices count only in that they were legal."
    )
    return {"seats": seats, "note": note}


def hand_grid(game: Game, adviser: Adviser, names: list[str]) -> dict[str, Any]:
    """A cell for each hand that an onlooker cannot rule out, with the policy's mix of moves."""
    mixes, is_exact = _mix_by_hand(game, adviser)
    overall = np.sum(list(mixes.values()), axis=0)
    words = {int(action): move_words(action, game.actor, names) for action in overall.nonzero()[0]}
    state = all_rounds(game)[-1]
    real_hand = _hand(int(state["hand"][game.actor]), int(state["drawn"]))
    # A card that was discarded through a 1 is given, so only its target or its value is chosen.
    commonest = sorted(words, key=lambda action: -overall[action])[:2]
    has_two_cards = len(real_hand) == 2
    kinds = (
        ["plays the lower card", "plays the higher card"]
        if has_two_cards
        else [words[action] for action in commonest] + ["another move"] * (len(words) > 2)
    )
    cells = []
    for hand, mix in sorted(mixes.items()):
        if has_two_cards:
            lower = float(mix[hand[0] == CARD_OF].sum())
            shares, label = [lower, 1 - lower], hand[lower < 0.5]
        else:
            shares, label = [*mix[commonest].tolist(), 1 - float(mix[commonest].sum())], hand[0]
        likeliest = np.argsort(-mix, kind="stable")[:_LISTED_MOVES].tolist()
        moves = [(action, float(mix[action])) for action in likeliest]
        moves.append((None, 1 - float(mix[likeliest].sum())))
        cells.append(
            {
                "cards": hand,
                "is_held": hand == real_hand,
                "label": label,
                "mix": [round(max(share, 0), 2) for share in shares],
                "moves": [(action, round(share, 3)) for action, share in moves if share >= 0.005],
            }
        )
    note = "A cell shows the card that is played more often. " if has_two_cards else ""
    note += "Each is the mean over " + ("all" if is_exact else "a sample of")
    note += " the ways of coming by that hand, and of what was seen on the way."
    title = f"What {adviser.name} would play with each hand"
    return {"title": title, "kinds": kinds, "words": words, "cells": cells, "note": note}


def _hand(held: int, drawn: int) -> tuple[int, ...]:
    return tuple(sorted(card for card in (held, drawn) if card != NO_CARD))


def _mix_by_hand(game: Game, adviser: Adviser) -> tuple[dict[tuple[int, ...], Floats], bool]:
    """The policy is asked once for each thing that the mover may have seen."""
    options, generator = checked_options(game), np.random.default_rng(0)
    (games, weights), is_exact = worlds_like(
        engine_state(game), options, SPECTATOR, _MOST_WORLDS, generator
    )
    rows = np.arange(len(games))
    keys = memory_keys(games, rows, np.full(len(rows), game.actor), True)
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    chances = np.bincount(groups, weights)
    totals: dict[tuple[int, ...], Floats] = {}
    for start in range(0, len(firsts), _ROWS_AT_ONCE):
        some = take_games(games, firsts[start : start + _ROWS_AT_ONCE])
        earlier_rounds = np.tile(all_rounds(game)[:-1], (len(some), 1))
        worlds = GameArray.of(options, some, earlier_rounds)
        answers = worlds.probabilities(adviser.policy, worlds.all_rows)
        hands = map(_hand, some["hand"][:, game.actor].tolist(), some["drawn"].tolist())
        for hand, answer, chance in zip(hands, answers, chances[start:], strict=False):
            totals[hand] = totals.get(hand, 0) + chance * answer
    return {hand: total / total.sum() for hand, total in totals.items()}, is_exact
