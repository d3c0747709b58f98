"""Bradley-Terry ratings of a two-player round robin, on the Elo scale."""

import math

import numpy as np

from onze.engine.state import Floats
from onze_agents.evaluation.intervals import LEVEL
from onze_agents.workers.execution import Execution

ELO_SCALE = 400 / math.log(10)
_RESAMPLES = 1000
# Each policy is also given this much of a win over each other, so a whitewash has a finite rating.
_IMAGINED_WINS = 0.5
_NEWTON_STEPS = 200


def bradley_terry(by_deal: Floats, seed: int, execution: Execution) -> tuple[Floats, Floats]:
    """Return ratings that average 0, and their intervals from a bootstrap over deals.

    `by_deal[a, b]` is a's win rate against b on each deal, and 0 where a is b.
    """
    count, _, deals = by_deal.shape
    generator = np.random.default_rng(seed)
    flat = by_deal.reshape(-1, deals)
    others = 1 - np.eye(count)
    ratings = _fit(by_deal.sum(axis=2) + _IMAGINED_WINS * others)
    resampled = []
    with execution.progress_bar("ratings", _RESAMPLES, " resamples", leave=False) as bar:
        for _ in range(_RESAMPLES):
            # One draw of deals serves every pair, because every pair played the same deals.
            times = np.bincount(generator.integers(deals, size=deals), minlength=deals)
            wins = (flat @ times.astype(flat.dtype)).reshape(count, count)
            imagined = generator.gamma(_IMAGINED_WINS, size=wins.shape) * others
            resampled.append(_fit(wins + imagined))
            bar.update()
    tail = (1 - LEVEL) / 2
    return ratings, np.quantile(resampled, [tail, 1 - tail], axis=0).T


def _fit(wins: Floats) -> Floats:
    """Maximise the likelihood by Newton's method."""
    played = wins + wins.T
    strengths = np.zeros(len(wins))
    for _ in range(_NEWTON_STEPS):
        expected = 1 / (1 + np.exp(strengths[None, :] - strengths[:, None]))
        slope = (wins - played * expected).sum(axis=1)
        weights = played * expected * expected.T
        # Only differences are determined. The added ones hold the mean at 0.
        step = np.linalg.solve(np.diag(weights.sum(axis=1)) - weights + 1, slope)
        size = np.abs(step).max()
        strengths += step / max(size, 1)
        if size < 1e-6:
            break
    return strengths * ELO_SCALE
