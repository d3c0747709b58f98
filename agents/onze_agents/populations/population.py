"""What a mixture and a policy for each seat share: their members, and how these are stored."""

import abc
import copy
import os
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeGuard

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.files import check_outputs
from onze.core.observations import ObservationKind, observation_size
from onze.core.options import Options
from onze.core.policy import (
    Deterministic,
    Policy,
    Promise,
    SolvesOnDemand,
    checked_rows,
    is_costly,
    promises,
    unwrapped,
    warnings_of,
)
from onze.core.user_input import is_list, read_file_path
from onze.engine.state import Floats, Masks
from onze_agents.loading.load import resolve
from onze_agents.loading.specs import Spec
from onze_agents.loading.stored import as_checkpoint, policy_in
from onze_agents.storage.checkpoint import Checkpoint, write_checkpoint


class Population(abc.ABC):
    """A policy that answers through its members."""

    members: tuple[Policy, ...]
    observation: ObservationKind

    def __init__(
        self, members: Sequence[Spec], options: Mapping[str, Any], implied: Mapping[str, Any]
    ) -> None:
        policies, self._game = resolve(members, options, implied=implied)
        for number, policy in enumerate(policies):
            if is_costly(policy):
                raise OnzeError(
                    f"member {number} of the {type(self).__name__} has calls that cost money, "
                    "which Onze could not count there; give that policy a seat of its own"
                )
        self.members, self.options = tuple(policies), self._game.as_dict()
        self.observation = _observation_for(policies)
        self.figure_warnings = tuple(dict.fromkeys(sum(map(warnings_of, policies), ())))
        self._history_size = observation_size("history", self._game)
        for policy in map(unwrapped, policies):
            if isinstance(policy, SolvesOnDemand):  # then so does the population
                self.solving_seconds, self.announce = policy.solving_seconds, policy.announce

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        """Answer a batch of decisions, as any `onze.Policy` does."""
        size = observation_size(self.observation, self._game)
        observations, masks = checked_rows(observations, masks, size)
        answers = masks.astype(np.float64)
        rows = np.flatnonzero(np.count_nonzero(masks, axis=1) > 1)
        if len(rows) == len(masks) > 0:  # as in a walk, which would feel the copies below
            return self._answers(observations, masks)
        if len(rows):
            answers[rows] = self._answers(observations[rows], masks[rows])
        return answers

    @abc.abstractmethod
    def _answers(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        """For rows that offer a choice."""

    def _remembering(self) -> Self:
        twin = copy.copy(self)
        twin.members = tuple(map(remembering, self.members))
        return twin

    def _in_round(self, first_seat: int) -> Self:
        twin = copy.copy(self)
        twin.members = tuple(in_round(member, first_seat) for member in self.members)
        twin.observation = _observation_for(twin.members)
        return twin

    def _all_promise(self, promise: Promise) -> bool:
        return all(promises(member, promise) for member in self.members)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one checkpoint that holds every member. It needs no torch, and runs no code.

        Args:
            path: The file, which is replaced if it exists.

        Raises:
            OnzeError: If a member is neither one of Onze's named policies, nor from a file, nor a
                network that `onze_agents.save` takes. Nothing is written then.
        """
        file = read_file_path(path, "path")
        check_outputs({"path": file})
        write_checkpoint(file, self.to_checkpoint())

    @abc.abstractmethod
    def to_checkpoint(self) -> Checkpoint:
        """What `save` writes."""

    def _checkpoint(self, **entries: Any) -> Checkpoint:
        headers = []
        tensors: dict[str, NDArray[Any]] = {}
        for number, member in enumerate(self.members):
            header, own = as_checkpoint(member, self._game)
            headers.append(header)
            tensors |= {f"members.{number}.{key}": tensor for key, tensor in own.items()}
        header = {"options": self.options, "observation": self.observation, "members": headers}
        return Checkpoint(entries | header, tensors)


def _observation_for(members: Sequence[Policy]) -> ObservationKind:
    reads_rounds = any(member.observation == "match_history" for member in members)
    return "match_history" if reads_rounds else "history"


def _is_own(policy: Policy) -> TypeGuard[Population]:
    """A Mixture or a BySeat. A subclass of one may play differently."""
    return Population in type(policy).__bases__


def in_round(policy: Policy, first_seat: int) -> Policy:
    """How a policy plays the rounds of a match that this seat starts.

    A BySeat reads "match_history" only to learn its seat. Once the first seat is known, "history"
    tells that too. Any other policy stays as it is.
    """
    if type(policy) is Deterministic:
        return Deterministic(in_round(policy.policy, first_seat))
    return policy._in_round(first_seat) if _is_own(policy) else policy


def remembers_rounds(policy: Policy, options: Options) -> bool:
    """Whether it may play by what happened in a match's earlier rounds."""
    return options.episode == "match" and in_round(policy, 0).observation == "match_history"


def first_seats(policy: Policy, options: Options) -> range:
    """Those whose rounds a policy may play differently, if it forgets earlier rounds."""
    knows_its_seat = policy.observation == "match_history" and options.episode == "match"
    return range(options.num_players if knows_its_seat else 1)


def remembering(policy: Policy) -> Policy:
    """The same policy, in which every mixture keeps its members' answers from call to call.

    A walk meets the same "features" in many histories. Anywhere else, a member may still be
    learning, and so nothing is kept.
    """
    return policy._remembering() if _is_own(policy) else policy


def members_in(checkpoint: Checkpoint) -> list[Policy]:
    """Raises KeyError for a part that is missing."""
    headers, members = checkpoint.header["members"], []
    if not is_list(headers) or not all(isinstance(header, dict) for header in headers):
        raise OnzeError("its members must be a list of JSON objects")
    for number, header in enumerate(headers):
        prefix = f"members.{number}."
        tensors = {
            name.removeprefix(prefix): tensor
            for name, tensor in checkpoint.tensors.items()
            if name.startswith(prefix)
        }
        members.append(policy_in(Checkpoint(header, tensors)))
    return members
