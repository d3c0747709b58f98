"""Every random stream that Onze derives from a seed, in one place so that no two collide.

A seed keeps its deals in every release, so these numbers never change.
"""

import numpy as np
from numpy.typing import NDArray

from onze.core.user_input import read_integer

MAX_SEED = 2**64 - 1

# Places in a game's own stream. Its cards take those from 0 up, and `engine.chance` takes -1 for
# the seed of the game that follows.
LEARNER_SEAT = -3
OPPONENT_MOVES = -4
POOL_MEMBER = -5

# Spawn keys of a user's seed. The environments deal from the seed itself.
# Evaluation and training share a key, and still never share a deal: evaluation takes the places
# from 0 up in the streams that the key gives, and training takes place -1.
EVALUATION_DEALS = 1
TRAINING_DEALS = 1

# Second words of a generator's seed, after the user's.
ESTIMATE_MOVES = 1

# The seed of the evaluations during training, far from the seeds that people report on.
MONITORING_SEED = 2**40


def spread_seeds(seed: int | None, count: int) -> NDArray[np.uint64]:
    """One seed for each game. The first ones do not depend on `count`."""
    entropy = None if seed is None else read_integer(seed, "seed", 0)
    return np.asarray(np.random.SeedSequence(entropy).generate_state(count, np.uint64), np.uint64)
