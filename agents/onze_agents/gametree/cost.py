"""What a job would cost, projected from a thin random slice of it."""

import functools
import itertools
import math

import numpy as np
from numpy.typing import NDArray

from onze.core.options import Options
from onze.core.policy import Policy, ask
from onze.engine.rules import cards_aside
from onze.engine.sight import SPECTATOR
from onze.engine.state import VALUES, Floats, Masks
from onze_agents.gametree.expansion import Positions
from onze_agents.gametree.rounds import round_starts
from onze_agents.gametree.tree import (
    PIECE_SIZE,
    Part,
    Tree,
    keys_for,
    parts_by_aside,
    round_parts,
)
from onze_agents.policies.samples import is_deterministic, time_policy, timed

_SLOW_SECONDS_A_ROW = 1e-5
_MOST_STARTS = 500  # are counted one by one
_OVERLAP = 2  # how many openings share a position; measured on the default round


class _Trial:
    """Times a policy and counts the questions put to it. A slow one gets a quick stand-in."""

    def __init__(self, policy: Policy, options: Options) -> None:
        self.observation = policy.observation
        self.rows = 0
        self._policy = policy
        answers, self.seconds_a_row = time_policy(policy, options)
        self._is_deterministic = is_deterministic(answers)

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        self.rows += len(masks)
        if self.seconds_a_row < _SLOW_SECONDS_A_ROW:
            return ask(self._policy, observations, masks)
        if self._is_deterministic:
            masks = masks & (masks.cumsum(axis=1) == 1)
        return np.asarray(masks / masks.sum(axis=1, keepdims=True))


def round_cost(policy: Policy | None, options: Options) -> tuple[float, float]:
    """The seconds on one core that it takes to walk a round, and the number of its positions."""
    generator = np.random.default_rng(0)
    trial = None if policy is None else _Trial(policy, options)
    tree = Tree(options, trial)
    parts, scale = _some_parts(options, generator)
    positions = tree.roots([part.aside for part in parts])
    width = PIECE_SIZE if sum(options.deck) <= VALUES else PIECE_SIZE // 16  # more children each
    seconds = count = 0.0
    while len(positions.rows):
        # The second run finds every answer in the cache, so it times the tree alone.
        layer, taken = timed(functools.partial(tree.expand, positions))
        if trial is not None:
            taken += trial.rows * trial.seconds_a_row
            trial.rows = 0
        seconds += scale * taken
        count += scale * len(positions.rows)
        positions, share = _thinned(layer.children, width, generator)
        scale /= share
    return seconds, count


def exact_walks(options: Options) -> int:
    """How many times an exact job walks the round."""
    starts = sum(1 for _ in itertools.islice(round_starts(options), _MOST_STARTS))
    return starts if starts < _MOST_STARTS else int(options.target_score**options.num_players)


def estimate_walks(options: Options, deals: int) -> float:
    """Seat 0's openings cost the most, and an opening that comes up twice is solved once."""
    openings = len(round_parts(options)) * math.comb(np.count_nonzero(options.deck) - 1, 2)
    return _OVERLAP * min(deals / max(openings, 1), 1)


def in_words(seconds: float) -> str:
    for unit, length in (("years", 31_557_600), ("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{float(f'{seconds / length:.2g}'):,.6g} {unit}"
    return f"{seconds:.2g} seconds" if seconds < 10 else f"{seconds:.0f} seconds"


def _some_parts(options: Options, generator: np.random.Generator) -> tuple[list[Part], float]:
    """Parts whose deals fill about two pieces, and how many parts each stands for."""
    dealt = options.num_players + 1
    deals = min(
        math.perm(sum(options.deck) - cards_aside(options.num_players), dealt),
        int(np.count_nonzero(options.deck)) ** dealt,
    )
    parts = parts_by_aside(options)  # even if face down, when all the deals would be too many
    if len(parts) * deals <= 16 * PIECE_SIZE:
        parts = round_parts(options)
    chosen = generator.permutation(len(parts))[: math.ceil(2 * PIECE_SIZE / deals)]
    return [parts[index] for index in chosen], len(parts) / len(chosen)


def _thinned(
    positions: Positions, width: int, generator: np.random.Generator
) -> tuple[Positions, float]:
    """About `width` positions, in whole public states if they fit, and the share that is kept."""
    rows = positions.rows
    if len(rows) <= width:
        return positions, 1.0
    _, public = np.unique(keys_for(SPECTATOR, positions), return_inverse=True)
    states = public.max() + 1
    chosen = generator.permutation(states)[: math.ceil(states * width / len(rows))]
    kept = generator.permutation(rows[np.isin(public, chosen)])[: 2 * width]
    return positions._replace(rows=np.sort(kept)), len(kept) / len(rows)
