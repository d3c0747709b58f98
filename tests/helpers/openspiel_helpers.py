"""Onze's games and policies in OpenSpiel's forms. Importing this skips without OpenSpiel."""

import numpy as np
import pytest

pyspiel = pytest.importorskip("pyspiel")

import onze.openspiel  # noqa: E402, F401


def load(**options):
    if "deck" in options:
        options["deck"] = "_".join(map(str, options["deck"]))
    return pyspiel.load_game("onze", options)


def load_for_walking(**options):
    """OpenSpiel walks the tree many times, and a Python game is slow to walk."""
    return pyspiel.convert_to_cached_tree(load(**options))


def outcomes(state):
    if state.is_chance_node():
        return state.chance_outcomes()
    return [(action, 1.0) for action in state.legal_actions()]


def every_state(state, chance=1.0):
    yield state, chance
    for step, probability in outcomes(state):
        yield from every_state(state.child(step), chance * probability)


def tabulated(game, policies):
    """Each policy as OpenSpiel's table, through the game's strings and tensors alone."""
    views = {}
    for state, _ in every_state(game.new_initial_state()):
        if state.is_player_node() and (name := state.information_state_string()) not in views:
            tensors = state.information_state_tensor(), state.observation_tensor()
            views[name] = (*tensors, state.legal_actions_mask())
    histories, features, masks = (np.array(part) for part in zip(*views.values(), strict=True))
    for policy in policies:
        rows = histories if policy.observation == "history" else features
        answers = policy(rows.astype(np.float32), masks.astype(bool)).astype(np.float64)
        answers /= answers.sum(axis=1, keepdims=True)
        yield {
            name: [(int(action), answer[action]) for action in np.flatnonzero(mask)]
            for name, answer, mask in zip(views, answers, masks, strict=True)
        }
