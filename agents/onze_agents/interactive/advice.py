"""What a policy would do in one position, given only what the mover has seen."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from onze.core.errors import OnzeError
from onze.core.game import Game
from onze.core.options import Options
from onze.core.policy import Policy, ask
from onze.core.words import move_words, player_names
from onze.engine.actions import NUM_ACTIONS
from onze.engine.state import Floats
from onze_agents.policies.loading import load

SHIPPED, FALLBACK = "ppo", "counter"


class RankedMove(NamedTuple):
    action: int
    words: str
    probability: float
    is_next_choice: bool = False  # never made, but preferred once the moves above it are barred


def probabilities_at(policy: Policy, game: Game, among: Sequence[int] = ()) -> Floats:
    """The policy's answer for the seat to move, as a batch of one. By default, among all moves."""
    masks = np.zeros((1, NUM_ACTIONS), np.bool_)
    masks[0, list(among) or game.legal_actions()] = True
    return ask(policy, game.observe(game.actor, policy.observation)[None], masks)


def likeliest_moves(
    policy: Policy, game: Game, you: int | None = None, among: Sequence[int] = ()
) -> list[RankedMove]:
    """The moves with their probabilities, the likeliest first."""
    names = player_names(len(game.scores), you)
    probabilities = probabilities_at(policy, game, among)[0]
    moves = [
        RankedMove(action, move_words(action, game.actor, names), float(probabilities[action]))
        for action in among or game.legal_actions()
    ]
    return sorted(moves, key=lambda move: -move.probability)


def ranked_moves(policy: Policy, game: Game, you: int | None = None) -> Iterator[RankedMove]:
    """Every legal move, best first. Those that the policy never makes are offered to it again."""
    moves = likeliest_moves(policy, game, you)
    yield from (move for move in moves if move.probability > 0)
    while rest := [move for move in moves if move.probability == 0]:
        try:
            moves = likeliest_moves(policy, game, you, among=[move.action for move in rest])
        except Exception:  # no policy promises to cope with a mask that the game would not give
            yield from rest
            return
        for move in moves:
            if move.probability > 0:
                yield move._replace(probability=0.0, is_next_choice=True)


def ranking_text(moves: Iterable[RankedMove], played: int | None = None) -> str:
    return "\n".join(
        f"  {'else' if is_next_choice else format(probability, '.1%'):>6}  {words}"
        + "   <- played" * (action == played)
        for action, words, probability, is_next_choice in moves
    )


def default_policy(options: Mapping[str, Any]) -> str:
    """The shipped agent if there is one for this game, and otherwise the best script."""
    Options.parse(options)  # a wrong option is no reason to fall back
    try:
        load(SHIPPED, **options)
    except OnzeError as reason:
        print(f"Using {FALLBACK}, because {reason}.", file=sys.stderr)
        return FALLBACK
    return SHIPPED
