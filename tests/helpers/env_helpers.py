"""What the tests of the environments share."""

import numpy as np

import onze

WAIT = 62
# Two cards aside, the deal, and seat 0's draw. Seat 0 can beat the 2 with its 5 and win at once.
SEAT_1_NEVER_MOVES = [1, 3, 11, 2, 5]
COMPARE = 11
GAMES = [
    {},
    {"episode": "round"},
    {"num_players": 3, "reward": "points", "aside_face_up": False, "observation": "history"},
    {"num_players": 4, "deck": [4, 4, 2, 4, 2, 2, 2, 2, 4, 2, 4], "four_trigger": "held"},
    {"observation": "match_history", "reward": "points"},
]
EXTREMES = [
    {"deck": [4, 4, 4, 4, 0, 0, 4, 0, 4, 4, 4], "target_score": 100},
    {"deck": [4, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0], "target_score": 1, "empty_deck": "cancelled"},
    {"num_players": 4, "deck": [0] * 9 + [2, 4], "target_score": 100, "reward": "points"},
    {"num_players": 3, "deck": [3] * 10 + [2], "episode": "round", "forced_discard": "inert"},
]


class Lowest:
    """Always takes the lowest legal action, and notes the size of each batch."""

    observation = "history"

    def __init__(self):
        self.batches = []

    def __call__(self, observations, masks):
        self.batches.append(len(masks))
        return np.eye(masks.shape[1])[masks.argmax(axis=1)]


class ForThree(Lowest):
    options = {"num_players": 3}  # noqa: RUF012


class Remembering:
    """Its move depends on all that it has seen in the match."""

    observation = "match_history"

    def __call__(self, observations, masks):
        keys = (observations != 0) @ np.arange(observations.shape[1])
        places = keys % masks.sum(axis=1)
        return masks & (masks.cumsum(axis=1) == places[:, None] + 1)


# The single-agent environments take an opponent too.
LEARNER_GAMES = [*GAMES, {"opponent": onze.Pool({"random": "random", "memory": Remembering()})}]


def choose(mask, generator):
    return int(generator.choice(np.flatnonzero(mask)))


def play_aec(env, generator):
    """Yield `last()` with its agent, and then move, until the game is over."""
    for agent in env.agent_iter():
        observation, reward, terminated, truncated, info = env.last()
        yield agent, observation, reward, terminated, truncated, info
        env.step(None if terminated else choose(observation["action_mask"], generator))


def play_single(env, generator):
    """Yield each step's result until the episode ends."""
    terminated = False
    while not terminated:
        step = env.step(choose(env.get_wrapper_attr("action_masks")(), generator))
        terminated = step[2]
        yield step
