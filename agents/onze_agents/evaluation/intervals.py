"""Confidence intervals for a mean."""

import math
from statistics import NormalDist
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

Interval: TypeAlias = tuple[float, float]

LEVEL = 0.95
ROUNDING = 1e-6  # in an exact win rate, since a policy's probabilities may be float32
# Below this size, Welch's degrees of freedom are too many for the smaller of two unequal groups.
_FEWEST_FOR_WELCH = 5


def mean_interval(
    samples: ArrayLike, lowest: float = 0.0, highest: float = 1.0, level: float = LEVEL
) -> Interval:
    """For the mean of independent samples that cannot lie outside `lowest` to `highest`.

    The plain normal interval shrinks to nothing when nearly all samples agree. So about two
    imagined samples are added at each bound. On zeros and ones that is Agresti-Coull.
    """
    values = np.asarray(samples, np.float64)
    z = normal_quantile(level)
    imagined = z * z / 2
    count = len(values) + 2 * imagined
    centre = (values.sum() + imagined * (lowest + highest)) / count
    squares = np.square(values - centre).sum()
    squares += imagined * ((centre - lowest) ** 2 + (highest - centre) ** 2)
    margin = z * math.sqrt(squares) / count
    return float(max(centre - margin, lowest)), float(min(centre + margin, highest))


def student_margin(samples: ArrayLike) -> float:
    """Half the interval for the mean of a few roughly normal samples, at least two."""
    values = np.asarray(samples, np.float64)
    standard_error = float(values.std(ddof=1)) / math.sqrt(len(values))
    return _student_quantile(len(values) - 1, LEVEL) * standard_error


def welch_margin(first: ArrayLike, second: ArrayLike, level: float = LEVEL) -> float:
    """Half the interval for the difference between the means of two such sets of samples."""
    groups = [np.asarray(samples, np.float64) for samples in (first, second)]
    sizes = np.array([len(group) for group in groups])
    variances = np.array([group.var(ddof=1) for group in groups]) / sizes
    if not variances.any():
        return 0.0
    freedom = variances.sum() ** 2 / np.sum(variances**2 / (sizes - 1))
    if sizes.min() < min(sizes.max(), _FEWEST_FOR_WELCH):
        freedom = sizes.min() - 1
    return _student_quantile(float(freedom), level) * math.sqrt(variances.sum())


def rounded_outwards(bounds: Interval, places: int) -> Interval:
    """Proven bounds that are rounded to the nearest may claim too much."""
    scale = 10**places
    low, high = (round(bound * scale, 6) for bound in bounds)
    return math.floor(low) / scale, math.ceil(high) / scale


def normal_quantile(level: float) -> float:
    """How many standard errors an interval at this level reaches to each side."""
    return NormalDist().inv_cdf((1 + level) / 2)


def joint_level(comparisons: int) -> float:
    """The level of each of several intervals, for all to hold together at LEVEL (Bonferroni)."""
    return 1 - (1 - LEVEL) / comparisons


def _student_quantile(freedom: float, level: float) -> float:
    """With t = sqrt(freedom) tan(angle), the angle's density is a power of its cosine."""
    edges = np.linspace(0, math.pi / 2, 20_001)
    density = np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1)
    mass = np.concatenate([[0], density.cumsum()]) / density.sum()
    return math.sqrt(freedom) * math.tan(np.interp(level, mass, edges))
