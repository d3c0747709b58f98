"""How rare a line of play must be for a walk to leave it out."""

import numpy as np

from onze.core.game_array import GameArray
from onze.core.options import Options
from onze.core.policy import Policy
from onze.core.sampling import sample_actions
from onze.core.streams import spread_seeds

_GAMES = 10_000  # at once
_BATCHES = 8
_HIGHEST = 0.002


def rarest_for(policy: Policy, options: Options, left_out: float) -> float:
    """The reach probability below which about `left_out` of the policy's play in a round lies.

    It is found in self-play, which tells well enough what a best response will meet.
    """
    generator = np.random.default_rng(0)
    games = GameArray(options, _GAMES)
    reaches = np.ones((_BATCHES, _GAMES, options.num_players))
    for batch in range(_BATCHES):
        rows = games.all_rows
        games.start(rows, spread_seeds(batch, _GAMES))
        while len(rows):
            answers = games.probabilities(policy, rows)
            actions = sample_actions(answers, generator)
            reaches[batch, rows, games.actors(rows)] *= answers[np.arange(len(rows)), actions]
            _, done = games.play(rows, actions.astype(np.int64))
            rows = rows[~done & (games.games["round"][rows] == 0)]
    # A responder meets the reach of all the other seats together.
    met = reaches.prod(axis=2, keepdims=True) / reaches
    return min(float(np.quantile(met, left_out)), _HIGHEST)
