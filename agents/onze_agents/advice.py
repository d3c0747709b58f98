"""What a policy would do in one position, given only what the mover has seen."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from onze.engine.actions import NUM_ACTIONS
from onze.engine.state import Floats
from onze.errors import OnzeError
from onze.game import Game
from onze.options import Options
from onze.policy import Policy, ask
from onze.words import move_words, player_names
from onze_agents.policies.loading import load

SHIPPED, FALLBACK = "ppo", "counter"


class RankedMove(NamedTuple):
    action: int
    words: str
    probability: float


def probabilities_at(policy: Policy, game: Game) -> Floats:
    """The policy's answer for the seat to move, as a batch of one."""
    masks = np.zeros((1, NUM_ACTIONS), np.bool_)
    masks[0, game.legal_actions()] = True
    return ask(policy, game.observe(game.actor, policy.observation)[None], masks)


def ranked_moves(policy: Policy, game: Game, you: int | None = None) -> list[RankedMove]:
    """Every legal move, the likeliest first."""
    names = player_names(len(game.scores), you)
    probabilities = probabilities_at(policy, game)[0]
    moves = [
        RankedMove(action, move_words(action, game.actor, names), float(probabilities[action]))
        for action in game.legal_actions()
    ]
    return sorted(moves, key=lambda move: -move.probability)


def ranking_text(moves: list[RankedMove], played: int | None = None) -> str:
    return "\n".join(
        f"  {probability:6.1%}  {words}{'   <- played' if action == played else ''}"
        for action, words, probability in moves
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
