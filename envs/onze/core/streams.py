"""Every random stream that Onze derives from a seed, in one place so that no two collide.

A seed keeps its deals in every release, so these numbers never change.
"""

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
