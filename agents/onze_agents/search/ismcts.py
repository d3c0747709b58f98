"""`ismcts`: information-set Monte Carlo tree search, to the end of the round.

The searcher is seat 0 of its worlds, and the tree is over its own information states. The other
seats play as `counter` does, each on its own observation, so none can learn the searcher's card.
"""

import math
from typing import Any, TypeAlias, Unpack

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.game_array import GameArray
from onze.core.observations import observation_size
from onze.core.options import MAX_TARGET, GameOptions, Options
from onze.core.policy import Policy, checked_rows
from onze.core.user_input import read_integer
from onze.core.worlds import Worlds
from onze.engine import features
from onze.engine.actions import (
    CARD_OF,
    ENGLAND,
    GUESS,
    NUM_ACTIONS,
    OFFSET_OF,
    VALUE_OF,
    count_of,
    first_of,
    without_first,
)
from onze.engine.chance import Hash, mix, random_card, uniform
from onze.engine.compiler.jit import compiled, kernel
from onze.engine.rules import deal, legal_actions, play, round_is_over
from onze.engine.sight import sight_key
from onze.engine.state import (
    DECIDING,
    FINISHED,
    MAX_DRAWS,
    REWARD_UNIT,
    ActionSet,
    Floats,
    Ints,
    Masks,
    State,
    States,
)
from onze_agents.policies.counter import NOTES, CounterPolicy, Notes, counter_action
from onze_agents.policies.scripted import RandomPolicy
from onze_agents.search.beliefs import believed_worlds, generator_for, spread_picks

DEFAULT_SIMULATIONS = 1000
MAX_SIMULATIONS = 10_000_000
BELIEF_EPSILON = 0.2  # how often another seat's past move is taken to have been random
HEAD_START = 3  # the simulations that `counter`'s move has won before the search begins
ROLLOUT_EPSILON = 0.05  # how often another seat moves at random in a simulation
SCRIPT_PRIOR = 0.8  # the share of a node's exploration that goes to `counter`'s move
C_PUCT = 2.0  # the weight of exploration against the mean value

_SIMULATIONS_PER_WORLD = 5
_FEWEST_WORLDS = 32
_MOST_WORLDS = 5000
_MAX_SLOTS = 2**16  # 35 MB
_PROBES = 8
_NO_NODE = -1
_DICE = -2  # apart from the numbers that a game's seed is mixed with for its cards

Node: TypeAlias = Any  # one record of _NODE
Tree: TypeAlias = NDArray[Any]  # a hash table of them
_NODE = np.dtype(
    [
        ("key", "u8"),
        ("visits", "i8"),  # 0 in a free slot
        ("total", "f8"),
        ("most_visited", "i8"),  # an action
        ("action_visits", "i4", NUM_ACTIONS),
        ("action_totals", "f4", NUM_ACTIONS),
    ],
    align=True,
)

# Roughly how often each card, from 1 to 11, is the one that wins a round.
_WINNING_CARD = (0.02, 0.03, 0.03, 0.04, 0.04, 0.05, 0.10, 0.05, 0.18, 0.22, 0.24)
# Fits a race of even rounds: who needs one win against two has 3/4, one against three 7/8.
_STEEPNESS = 2.6


class IsmctsPolicy:
    """Searches the worlds that agree with its history, and takes the move that did best.

    Its answer depends on the observation, `simulations` and `seed` alone.
    """

    observation = "history"
    rows_are_independent = True

    def __init__(
        self, simulations: int = DEFAULT_SIMULATIONS, seed: int = 0, **options: Unpack[GameOptions]
    ) -> None:
        self._simulations = read_integer(simulations, "simulations", 1, MAX_SIMULATIONS)
        self._seed = read_integer(seed, "seed", 0)
        self._game = Options.parse(options)
        self._model = EpsilonPolicy(CounterPolicy(), BELIEF_EPSILON)
        self.options = self._game.as_dict()
        self.parameters = f"?simulations={self._simulations}&seed={self._seed}"  # for a checkpoint

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        size = observation_size("history", self._game)
        observations, masks = checked_rows(observations, masks, size)
        answers = masks.astype(np.float32)
        for index in np.flatnonzero(masks.sum(axis=1) > 1):
            answers[index] = 0
            answers[index, self._choose(observations[index], masks[index])] = 1
        return answers

    def _choose(self, row: Floats, mask: Masks) -> int:
        generator = generator_for(row, self._seed)
        most = min(max(self._simulations // _SIMULATIONS_PER_WORLD, _FEWEST_WORLDS), _MOST_WORLDS)
        [worlds] = believed_worlds(row[None], self._game, self._model, most, [generator])
        searcher = np.zeros(1, np.int64)
        own_view, legal = GameArray.of(self._game, worlds.games).observe(
            "features", searcher, searcher
        )
        if (mask & ~legal[0]).any():
            raise OnzeError("the mask allows an action that is illegal in this observation")
        scripted = int(self._model(own_view, mask[None]).argmax())
        actions = np.union1d(worth_trying(mask, worlds.games), scripted)
        return self._best_by_halving(worlds, actions, scripted, generator)

    def _best_by_halving(
        self, worlds: Worlds, actions: Ints, scripted: int, generator: np.random.Generator
    ) -> int:
        """Sequential halving: the actions still in the race meet the same worlds and luck."""
        tree = np.zeros(min(self._simulations, _MAX_SLOTS), _NODE)
        notes = np.zeros(1, NOTES)
        halvings = math.ceil(math.log2(len(actions)))
        totals = np.zeros(len(actions))
        stake = 0.0  # between a won round and a lost one
        while len(actions) > 1:
            count = max(self._simulations // (halvings * len(actions)), 1)
            picks = spread_picks(worlds.weights, count, generator)
            seed = int(generator.integers(2**63))
            values = _simulate(tree, worlds.games, picks, seed, actions, notes)
            totals += values.sum(axis=0)
            stake = max(stake, float(np.ptp(values)), 1e-9)
            order = np.argsort(-totals - HEAD_START * stake * (actions == scripted), kind="stable")
            better_half = order[: math.ceil(len(actions) / 2)]
            actions, totals = actions[better_half], totals[better_half]
        return int(actions[0])


class EpsilonPolicy:
    """An opponent model: a policy, with enough random play that no legal move surprises it."""

    observation = "features"

    def __init__(self, policy: Policy, epsilon: float) -> None:
        self._policy, self._epsilon, self._random = policy, epsilon, RandomPolicy()

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        intended = self._policy(observations, masks)
        return (1 - self._epsilon) * intended + self._epsilon * self._random(observations, masks)


def worth_trying(mask: Masks, worlds: States) -> Ints:
    """The legal actions, without England and with only one of the guesses that cannot hit."""
    tried, has_sure_miss = [], False
    hands, protected = worlds["hand"], worlds["protected"][0]
    for action in np.flatnonzero(mask).tolist():
        card, target = CARD_OF[action], OFFSET_OF[action]
        is_sure_miss = card == GUESS and (
            protected[target] or VALUE_OF[action] not in hands[:, target]
        )
        if card == ENGLAND or (is_sure_miss and has_sure_miss):
            continue
        has_sure_miss = has_sure_miss or is_sure_miss
        tried.append(action)
    return np.array(tried, np.int64) if tried else np.flatnonzero(mask)


# The value of a round's end


def _race_weights() -> Floats:
    """By points needed, a weight in proportion to the chance of winning the match."""
    wins_needed = np.zeros(MAX_TARGET + 1)
    for points in range(1, MAX_TARGET + 1):
        wins_needed[points] = 1 + sum(
            chance * wins_needed[max(points - card, 0)]
            for card, chance in enumerate(_WINNING_CARD, start=1)
        )
    return np.array([math.exp(-_STEEPNESS * math.sqrt(wins)) for wins in wins_needed])


_RACE_WEIGHT = _race_weights()


@compiled
def _value_after_round(game: State) -> float:
    """Seat 0's return: the real one, or an estimate if the match is still to be won."""
    if game.phase == FINISHED or game.points_reward:
        return float(game.returns[0] / REWARD_UNIT)
    total = 0.0
    for seat in range(game.players):
        total += _RACE_WEIGHT[game.target_score - game.scores[seat]]
    share = _RACE_WEIGHT[game.target_score - game.scores[0]] / total
    return float((game.players * share - 1) / (game.players - 1))


@kernel
def values_after_round(games: States) -> Floats:
    values = np.empty(len(games))
    for index in range(len(games)):
        values[index] = _value_after_round(games[index])
    return values


# The simulations and their tree


@compiled
def _slot_for(tree: Tree, key: Hash) -> int:
    """The key's node or a free slot; nothing if the table is too full."""
    for probe in range(_PROBES):
        slot = (np.int64(key >> np.uint64(2)) + probe) % len(tree)
        if tree[slot].visits == 0 or tree[slot].key == key:
            tree[slot].key = key
            return int(slot)
    return _NO_NODE


@compiled
def _select(node: Node, legal: ActionSet, scripted: int) -> int:
    """PUCT. An untried action counts as average, so a young node plays as the script does."""
    mean_value = node.total / node.visits
    exploration = C_PUCT * np.sqrt(node.visits)
    other_prior = (1 - SCRIPT_PRIOR) / (count_of(legal) - 1)
    best, best_score = scripted, -np.inf
    while legal:
        action = first_of(legal)
        prior = SCRIPT_PRIOR if action == scripted else other_prior
        # Q + U, over their common denominator. Q counts one imagined visit of average value.
        total_value = node.action_totals[action] + mean_value
        score = (total_value + exploration * prior) / (node.action_visits[action] + 1)
        if score > best_score:
            best, best_score = action, score
        legal = without_first(legal)
    return best


@compiled
def _back_up(node: Node, action: int, value: float) -> float:
    """Record a result, and return the value for the move that led here.

    After an exploring move that is the mean of the most visited action. Else the search would pay
    for its own exploration, and shun the moves that leave it more decisions.
    """
    node.visits += 1
    node.total += value
    node.action_visits[action] += 1
    node.action_totals[action] += value
    if (
        action == node.most_visited
        or node.action_visits[action] > node.action_visits[node.most_visited]
    ):
        node.most_visited = action
        return value
    return float(node.action_totals[node.most_visited] / node.action_visits[node.most_visited])


@compiled
def _modelled_move(game: State, legal: ActionSet, row: Floats, notes: Notes) -> int:
    die = uniform(mix(game.seed, _DICE - game.draw_count))
    if game.mover != 0 and die < ROLLOUT_EPSILON:
        for _ in range(int(die / ROLLOUT_EPSILON * count_of(legal))):
            legal = without_first(legal)
        return first_of(legal)
    features.write_features(game, game.mover, row)
    return counter_action(row, legal, notes)


@compiled
def _roll_out(game: State, action: int, tree: Tree, path: Ints, row: Floats, notes: Notes) -> float:
    """One simulation to the round's end. It adds at most one node to the tree."""
    depth, in_tree = 0, True
    while True:
        play(game, action)
        while game.phase != DECIDING and not round_is_over(game):
            deal(game, random_card(game))
        if round_is_over(game):
            break
        legal = legal_actions(game)
        action = first_of(legal)
        if without_first(legal) == 0:
            continue
        action = _modelled_move(game, legal, row, notes)
        if game.mover == 0 and in_tree:
            slot = _slot_for(tree, sight_key(game, 0))
            in_tree = slot != _NO_NODE and tree[slot].visits > 0
            if in_tree:
                action = _select(tree[slot], legal, action)
            if slot != _NO_NODE:
                path[depth, 0], path[depth, 1] = slot, action
                depth += 1

    value = _value_after_round(game)
    for step in range(depth - 1, -1, -1):
        value = _back_up(tree[path[step, 0]], path[step, 1], value)
    return value


@kernel
def _simulate(
    tree: Tree, worlds: States, picks: Ints, seed: int, actions: Ints, notes: NDArray[Any]
) -> Floats:
    """Play each action out in each picked world, with the same luck: (picks, actions) values."""
    values = np.empty((len(picks), len(actions)))
    games = np.empty(1, worlds.dtype)
    path = np.empty((MAX_DRAWS, 2), np.int64)
    row = np.empty(features.SIZE, np.float32)
    for index, pick in enumerate(picks):
        for column, action in enumerate(actions):
            games[0] = worlds[pick]
            games[0].seed = mix(seed, index)
            values[index, column] = _roll_out(games[0], action, tree, path, row, notes[0])
    return values
