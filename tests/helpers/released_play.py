"""Digests of seeded play through the Gymnasium environment and the OpenSpiel game.

`python released_play.py [TIMES]` prints the digests that tests/data/adapter_play.json holds, under
any release. TIMES multiplies the number of episodes.
"""

import hashlib
import json
import random
import sys
import warnings

import gymnasium
import numpy as np

import onze

LARGE_DECK = [4, 4, 2, 4, 2, 2, 2, 2, 4, 2, 4]
GYMNASIUM_GAMES = {
    "match": {},
    "round": {"episode": "round", "opponent": "greedy", "observation": "history"},
    "counter": {"opponent": "counter", "seat": 1, "reward": "points"},
    "three": {"num_players": 3, "opponent": ["counter", "random"], "aside_face_up": False},
    "four": {"num_players": 4, "deck": LARGE_DECK, "four_trigger": "held", "reward": "points"},
    "rulings": {"forced_discard": "inert", "empty_deck": "cancelled", "target_score": 30},
}
OPENSPIEL_GAMES = [
    "onze",
    "onze(deck=1_1_1_0_1_1_1_0_1_0_1,episode=round)",
    "onze(num_players=3,reward=points,aside_face_up=False,forced_discard=inert)",
    "onze(num_players=4,four_trigger=held,empty_deck=cancelled,deck=2_2_2_2_2_2_2_2_2_2_2)",
]


def pick(choices, generator):
    return choices[int(generator.random() * len(choices))]  # `random` alone is promised to last


def gymnasium_digest(arguments, episodes=20):
    """Every other episode is seeded, and about one action in a hundred ignores the mask."""
    env, generator = gymnasium.make("onze:Onze-v0", **arguments), random.Random(0)
    digest = hashlib.sha256()
    for episode in range(episodes):
        observation, info = env.reset(seed=None if episode % 2 else episode)
        digest.update(observation.tobytes())
        terminated = False
        while not terminated:
            allowed = info["action_mask"] | (generator.random() < 0.01)
            action = pick(np.flatnonzero(allowed).tolist(), generator)
            with warnings.catch_warnings(action="ignore"):
                observation, reward, terminated, _, info = env.step(action)
            facts = reward, terminated, info["seat"], info["action_mask"].tolist()
            digest.update(observation.tobytes() + repr(facts).encode())
        record = env.unwrapped.record()
        digest.update(repr((info["winners"].tolist(), record["cards"], record["actions"])).encode())
    return digest.hexdigest()[:16]


def openspiel_digest(name, episodes=3):
    game, generator = onze.openspiel.pyspiel.load_game(name), random.Random(0)
    digest = hashlib.sha256()
    for _ in range(episodes):
        state = game.new_initial_state()
        while not state.is_terminal():
            state.apply_action(pick(state.legal_actions(), generator))
            facts = [state.current_player(), state.chance_outcomes(), state.returns()]
            for seat in range(game.num_players()):
                facts += [state.information_state_string(seat), state.observation_string(seat)]
                tensors = state.information_state_tensor(seat) + state.observation_tensor(seat)
                digest.update(np.array(tensors).tobytes())
            digest.update(repr(facts).encode())
    return digest.hexdigest()[:16]


if __name__ == "__main__":
    import onze.openspiel

    times = int(sys.argv[1]) if sys.argv[1:] else 1
    digests = {name: gymnasium_digest(game, 20 * times) for name, game in GYMNASIUM_GAMES.items()}
    digests |= {name: openspiel_digest(name, 3 * times) for name in OPENSPIEL_GAMES}
    print(json.dumps(digests, indent=2))
