"""What follows when an illegal action is allowed to forfeit the game."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onze.engine.state import Masks


class ForfeitOutcome(NamedTuple):
    """The last axis of each field runs over the seats."""

    rewards: NDArray[np.float64]  # on top of what was earned before
    winners: Masks


def forfeit_outcome(players: int, seats: ArrayLike) -> ForfeitOutcome:
    """The seat that forfeits gets -1. All the others win, and share a gain of 1."""
    winners = np.arange(players) != np.expand_dims(seats, -1)
    return ForfeitOutcome(np.where(winners, 1 / (players - 1), -1.0), winners)
