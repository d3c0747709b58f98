"""A game between a person and policies, whichever way the person sees it."""

import collections
import functools
import json
import os
import secrets
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from onze.core.errors import OnzeError
from onze.core.game import Game
from onze.core.options import Options, without_variant
from onze.core.policy import (
    CountsInvalidReplies,
    Policy,
    SolvesOnDemand,
    is_costly,
    unwrapped,
    warnings_of,
)
from onze.core.record import Record
from onze.core.sampling import sample_actions
from onze.core.streams import MAX_SEED
from onze.core.user_input import is_list, read_file_path, read_integer
from onze.core.words import printable
from onze.engine.signals import uninterrupted
from onze.engine.state import OVER, Floats
from onze.records.appending import RecordFile
from onze.records.replaying import record_from_seed
from onze_agents.evaluation.games import name_of
from onze_agents.interactive.advice import Valuer
from onze_agents.interactive.decisions import (
    Adviser,
    default_policy,
    probabilities_at,
    warning_lines,
)
from onze_agents.loading.load import resolve
from onze_agents.loading.specs import Spec

_RANDOM_SEEDS = 10**9  # short enough to type again
_NOTICEABLE_SECONDS = 1
_USUAL_REPLY_SECONDS = 2.0
_DEALS_TO_TRY = 20


class Table:
    """A game in progress, whose record can be kept however it is broken off.

    The arguments are those of `play`, and all are checked before the game starts.
    """

    def __init__(
        self,
        against: Spec | Sequence[Spec] | None,
        seat: int | None,
        seed: int | None,
        save: str | os.PathLike[str] | None,
        hints_from: Spec | None,
        options: Mapping[str, Any],
    ) -> None:
        self._names, self._policies, self.options = _opponents(against, options)
        self._is_seeded = seed is not None
        seed = secrets.randbelow(_RANDOM_SEEDS) if seed is None else seed
        last_seat = self.options.num_players - 1
        self._own_seat = None if seat is None else read_integer(seat, "seat", 0, last_seat)
        self._deal(read_integer(seed, "seed", 0, MAX_SEED))
        self._file = None if save is None else RecordFile(read_file_path(save, "save"), "save")
        self._keeping = threading.Lock()
        self.adviser = None if hints_from is None else Adviser(hints_from, self.options)
        self.notices = _notices(dict(zip(self._names, self._policies, strict=True)))
        self._thinking_seconds: dict[int, list[float]] = collections.defaultdict(list)  # by `id`

    def deal_again(self) -> None:
        """Start another game, from the next seed if the person chose the first."""
        following = (self.seed + 1) % (MAX_SEED + 1)
        self._deal(following if self._is_seeded else secrets.randbelow(_RANDOM_SEEDS))

    def _deal(self, seed: int) -> None:
        self.seed, self._dice = seed, np.random.default_rng(seed)
        players = self.options.num_players
        lot = int(self._dice.integers(players))  # drawn in any case, so later dice stay the same
        self.seat = lot if self._own_seat is None else self._own_seat
        self.players = [*self._names[: self.seat], "a person", *self._names[self.seat :]]
        others = [other for other in range(players) if other != self.seat]
        self._opponents = dict(zip(others, self._policies, strict=True))
        self._actions: list[int] = []
        self._invalid_replies: list[int] = []
        self._person_has_moved = self._is_kept = False

    @functools.cached_property
    def valuer(self) -> Valuer:
        """Made for the first hint."""
        return Valuer(self.options)

    def record(self) -> Record:
        record = record_from_seed(self.options, self.seed, self._actions)
        if self._invalid_replies:
            record["invalid_replies"] = list(self._invalid_replies)
        record["players"] = list(self.players)
        return record

    def game(self) -> Game:
        return Game.from_record(self.record())

    def play(self, action: int) -> None:
        """Make the person's move, which is known to be legal."""
        self._actions.append(action)
        self._person_has_moved = True

    def pauses_to_solve(self, seat: int) -> bool:
        """Whether this opponent may keep the person waiting. It does not depend on any card."""
        policy = unwrapped(self._opponents[seat])
        return (
            isinstance(policy, SolvesOnDemand) and policy.solving_seconds(1) > _NOTICEABLE_SECONDS
        )

    def let_opponent_move(self) -> None:
        game = self.game()
        policy = self._opponents[game.actor]
        [action] = sample_actions(self._answer(policy, game), self._dice)
        self._actions.append(int(action))
        policy = unwrapped(policy)
        if isinstance(policy, CountsInvalidReplies) and policy.last_invalid[0]:
            self._invalid_replies.append(len(self._actions))

    def _answer(self, policy: Policy, game: Game) -> Floats:
        if _has_a_choice(game):
            start = time.perf_counter()
            answer = probabilities_at(policy, game)
            self._thinking_seconds[id(policy)].append(time.perf_counter() - start)
            return answer
        if not isinstance(unwrapped(policy), SolvesOnDemand):  # which solves for any move
            self._seem_to_think(policy)
        return probabilities_at(policy, game)

    def _seem_to_think(self, policy: Policy) -> None:
        """A search or a language model answers a forced move at once, and a quick 10 would tell
        that the card behind it is the 7. So such a move takes as long as the policy's others."""
        taken = self._thinking_seconds[id(policy)]
        if is_costly(policy):
            time.sleep(secrets.choice(taken or [_USUAL_REPLY_SECONDS]))
        elif taken[1:]:  # the first may have compiled
            time.sleep(secrets.choice(taken[1:]))
        else:  # its pace is not known yet, so it thinks about some other deal
            deals = (record_from_seed(self.options, seed, []) for seed in range(_DEALS_TO_TRY))
            if other := next(filter(_has_a_choice, map(Game.from_record, deals)), None):
                self._answer(policy, other)

    def keep(self) -> None:
        """Save the game, which ends here, and say so. Only after a failure does a second call act.

        A call waits for one in another thread, so the process does not end during a save.
        """
        with uninterrupted(), self._keeping:
            if self._is_kept:
                return
            record, farewell = self.record(), f"\nThe seed was {self.seed}."
            try:
                if self._file and (self._person_has_moved or self.game().actor == OVER):
                    number = self._file.add(record)
                    farewell += f"\nSaved as game {number} of {printable(str(self._file.path))}."
                elif self._file:
                    farewell += "\nYou made no move, so the game was not saved."
                self._is_kept = True
            except (OnzeError, OSError):
                farewell += "\nThe game could not be saved. This is its record:\n"
                farewell += json.dumps(record)
                raise
            finally:
                print(farewell, flush=True)  # only now, since printing may fail too


def _has_a_choice(game: Game) -> bool:
    return len(game.legal_actions()) > 1


def _opponents(
    against: Spec | Sequence[Spec] | None, given: Mapping[str, Any]
) -> tuple[list[str], list[Policy], Options]:
    """A name and a policy for each other seat, and the options that they agree on."""
    if against is None:
        against = default_policy(given)
    specs = cast(Sequence[Spec], against if is_list(against) else [against])
    implied = {} if len(specs) == 1 else {"num_players": len(specs) + 1}
    stated = without_variant(given).get("num_players", len(specs) + 1)
    if not specs or (implied and stated != len(specs) + 1):
        raise OnzeError(f"give one opponent, or one for each other seat, not {len(specs)}")
    policies, options = resolve(specs, given, implied=implied)
    copies = (options.num_players - 1) // len(specs)
    return [name_of(spec) for spec in specs] * copies, policies * copies, options


def _notices(opponents: Mapping[str, Policy]) -> list[str]:
    """What a person should know about the opponents before the game, such as a long solve."""
    notices = []
    for name, policy in opponents.items():
        notices += warning_lines(name, warnings_of(policy))
        policy = unwrapped(policy)
        if isinstance(policy, SolvesOnDemand) and (announcement := policy.announce(1)):
            notices.append(f"Note about {name}: {announcement}.")
    return notices
