"""How much work it is to walk a round, counted on a thin random slice of it."""

import math
from typing import NamedTuple

import numpy as np

from onze.core.options import Options, take_games
from onze.core.policy import Policy
from onze.engine.state import VALUES
from onze_agents.best_response.belief_states import (
    BeliefStates,
    before_the_deal,
    belief_states,
    joined_states,
)
from onze_agents.best_response.endings import payoffs_for
from onze_agents.best_response.parts import parts_by_aside
from onze_agents.best_response.policy_answers import PolicyAnswers
from onze_agents.best_response.rounds import next_starts
from onze_agents.best_response.walk import Walk, rarest_followed

_PARTS = 3
_WIDTH = 1000  # positions kept after each step


class WalkSize(NamedTuple):
    outcomes: float  # positions that the engine makes
    questions: float  # rows that the policy is asked about


# A slice misses the transpositions between its belief states and the others. These factors were
# measured on the default round and on decks of nine cards.
_OVERCOUNT = {"features": WalkSize(2.5, 5), "history": WalkSize(1.5, 1.7)}


def walk_size(policy: Policy, options: Options) -> WalkSize:
    """For every part and every seat. It is good to a factor of two or three."""
    generator = np.random.default_rng(0)
    parts = parts_by_aside(options)  # even if face down, when all the deals would be too many
    count, width = (_PARTS, _WIDTH) if sum(options.deck) <= VALUES else (1, _WIDTH // 16)
    chosen = parts[len(parts) // (2 * count) :: math.ceil(len(parts) / count)]
    seats = range(options.num_players) if count > 1 else [0]
    no_points = (0,) * options.num_players
    states = joined_states([before_the_deal(options, no_points, p.aside, seats) for p in chosen])
    unthinned = scale = len(parts) * options.num_players / states.size

    answers = PolicyAnswers(policy, options)
    # Any values do that tell the endings apart, as real ones would.
    leads = {
        scores: np.outer(np.array(scores) - np.mean(scores), np.ones(3)) / options.target_score
        for scores in next_starts(options, no_points)
    }
    walk = Walk(options, answers, payoffs_for(options, leads), rarest=rarest_followed(options))
    outcomes = questions = 0.0
    while True:
        walk.outcomes_made = answers.rows_asked = 0
        steps = walk.steps(states, walk.list_moves(states), values_every_move=False)
        batches = [step.children.take(np.arange(step.children.size)) for step in steps]
        outcomes += scale * walk.outcomes_made
        questions += scale * answers.rows_asked
        if not batches:
            factors = _OVERCOUNT[policy.observation]
            overcount = WalkSize(*(min(factor, scale / unthinned) for factor in factors))
            return WalkSize(outcomes / overcount.outcomes, questions / overcount.questions)
        children = joined_states(batches)
        states = _thinned(children, width, generator)
        scale *= len(children.games) / len(states.games)


def _thinned(states: BeliefStates, width: int, generator: np.random.Generator) -> BeliefStates:
    """About `width` positions, in whole belief states if they fit."""
    count = math.ceil(states.size * width / len(states.games))
    kept = states.take(generator.permutation(states.size)[:count])
    if len(kept.games) <= 2 * width:
        return kept
    rows = generator.permutation(kept.starts[1])[:width]
    return belief_states([(take_games(kept.games, rows), kept.weights[rows])])
