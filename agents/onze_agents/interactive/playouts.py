"""What each move is worth in a game that is not solved, by Monte Carlo search.

Worlds are drawn that agree with all that the mover has seen. Every move is then played out in the
same worlds, with the same later cards, so the differences between moves carry little luck.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from onze.core.game_array import GameArray
from onze.core.options import Options, take_games
from onze.engine.state import Floats, States
from onze_agents.policies.counter import CounterPolicy
from onze_agents.search.beliefs import believed_worlds, generator_for
from onze_agents.search.ismcts import DoubtedCounter

PLAYOUTS = 2000  # for each move
_MOST_WORLDS = 5000


def playout_returns(history: Floats, actions: Sequence[int], options: Options) -> Floats:
    """The mover's returns still to come: a row for each action, and a column for each playout.

    They depend on the mover's "history" observation alone.
    """
    generator = generator_for(history, seed=0)
    [worlds] = believed_worlds(history[None], options, DoubtedCounter(), _MOST_WORLDS, [generator])
    picks = generator.choice(len(worlds.games), PLAYOUTS, p=worlds.weights / worlds.weights.sum())
    starts = take_games(worlds.games, picks)
    starts["seed"] = generator.integers(2**64, size=PLAYOUTS, dtype=np.uint64)
    return np.array([_played_out(starts, action, options) for action in actions])


def _played_out(starts: States, action: int, options: Options) -> NDArray[np.float64]:
    """Seat 0's returns if it takes this action, and every seat then plays as `counter` does."""
    games = GameArray.of(options, take_games(starts, slice(None)))
    script, rows = CounterPolicy(), games.all_rows
    actions = np.full(len(rows), action)
    while True:
        _, done = games.play(rows, actions)
        rows = rows[~done]
        if not len(rows):
            return games.returns(games.all_rows)[:, 0]
        actions = games.choose(script, rows, np.zeros(len(rows)))  # the script never mixes
