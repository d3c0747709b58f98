"""What the run loop asks of an algorithm. `settings.ALGORITHMS` lists those that there are."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.options import Options
from onze.core.policy import Policy
from onze_agents.policies.network import NetworkPolicy
from onze_agents.training.settings import Settings

Arrays: TypeAlias = Mapping[str, NDArray[Any]]


class DivergedError(OnzeError):
    """The loss or the weights are no longer finite."""


class Algorithm(Protocol):
    """A way to improve a policy. It writes no file, and leaves the global generators alone."""

    def __init__(self, settings: Settings, options: Options, opponent: Policy | None) -> None:
        """Start from the seed. Without an opponent, the policy plays against itself."""

    @property
    def decisions(self) -> int:
        """The moves that the engine has played for it, since it was built or restored."""

    def improve(self, steps: int) -> dict[str, float]:
        """Play one rollout and learn from it, after `steps` earlier steps. Return metrics."""

    def policy(self) -> NetworkPolicy:
        """A copy of the policy as it is now."""

    def state(self) -> Arrays:
        """All that `restore` needs in order to go on."""

    def restore(self, state: Arrays) -> None:
        """Raises KeyError for an array that is missing, and ValueError for one that misfits."""
