"""Confidence intervals for a mean."""

import math
from statistics import NormalDist
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

Interval: TypeAlias = tuple[float, float]

LEVEL = 0.95


def mean_interval(
    samples: ArrayLike, lowest: float = 0.0, highest: float = 1.0, level: float = LEVEL
) -> Interval:
    """For the mean of independent samples that cannot lie outside `lowest` to `highest`.

    The plain normal interval shrinks to nothing when nearly all samples agree. So about two
    imagined samples are added at each bound. On zeros and ones that is Agresti-Coull.
    """
    values = np.asarray(samples, np.float64)
    z = NormalDist().inv_cdf((1 + level) / 2)
    imagined = z * z / 2
    count = len(values) + 2 * imagined
    centre = (values.sum() + imagined * (lowest + highest)) / count
    squares = np.square(values - centre).sum()
    squares += imagined * ((centre - lowest) ** 2 + (highest - centre) ** 2)
    margin = z * math.sqrt(squares) / count
    return float(max(centre - margin, lowest)), float(min(centre + margin, highest))


def student_interval(samples: ArrayLike) -> Interval:
    """For the mean of a few roughly normal samples, at least two: one for each training seed."""
    values = np.asarray(samples, np.float64)
    margin = _student_quantile(len(values) - 1) * values.std(ddof=1) / math.sqrt(len(values))
    return float(values.mean() - margin), float(values.mean() + margin)


def _student_quantile(freedom: int) -> float:
    """With t = sqrt(freedom) tan(angle), the angle's density is a power of its cosine."""
    edges = np.linspace(0, math.pi / 2, 20_001)
    density = np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1)
    mass = np.concatenate([[0], density.cumsum()]) / density.sum()
    return math.sqrt(freedom) * math.tan(np.interp(LEVEL, mass, edges))
