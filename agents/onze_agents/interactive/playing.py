"""A game between a person and policies, in the terminal."""

import contextlib
import json
import os
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np

from onze.core.errors import OnzeError
from onze.core.files import check_outputs
from onze.core.game import Game
from onze.core.game_array import MAX_SEED
from onze.core.options import GameOptions, Options, without_variant
from onze.core.policy import Policy, sample_actions, warnings_of
from onze.core.user_input import read_file_path, read_integer
from onze.core.words import printable
from onze.engine.state import OVER
from onze.records.record import Record, read_records, record_from_seed, write_records
from onze.rendering.scene import moments
from onze_agents.evaluation.players import name_of, unwrapped
from onze_agents.interactive.advisers import (
    Adviser,
    default_policy,
    mask_at,
    probabilities_at,
    warning_lines,
)
from onze_agents.interactive.person import Person
from onze_agents.interactive.reviews import review
from onze_agents.loading.load import Spec, resolve
from onze_agents.solver.perfect import PerfectPolicy

_RANDOM_SEEDS = 10**9  # short enough to type again
_NOTICEABLE_SECONDS = 1


def play(
    against: Spec | Sequence[Spec] | None = None,
    *,
    seat: int | None = None,
    seed: int | None = None,
    save: str | os.PathLike[str] | None = None,
    hints_from: Spec | None = None,
    **options: Unpack[GameOptions],
) -> Record:
    """Take a seat at the table, through `input` and `print`, as `onze play` does.

    Args:
        against: One policy for all other seats, or a list with one for each, which sets the number
            of players. Each is anything that `load` takes. By default, the shipped agent.
        seat: Your seat, from 0. By default it is drawn by lot.
        seed: Fixes the cards, the lot and the opponents' dice. By default it is random.
        save: A file of records, new or not, to which the game is added even if you leave early.
        hints_from: A policy whose choices a hint shows, below the values of the best moves.
        **options: The game's options. A checkpoint's own fill in those that are left out.

    Returns:
        The record of the game, as far as it got.

    Raises:
        OnzeError: Before the game starts, if an argument is wrong or `save` cannot be added to.
    """
    names, policies, game = _opponents(against, options)
    seed = secrets.randbelow(_RANDOM_SEEDS) if seed is None else seed
    seed = read_integer(seed, "seed", 0, MAX_SEED)
    dice = np.random.default_rng(seed)
    lot = dice.integers(game.num_players)  # drawn in any case, so the later dice stay the same
    seat = read_integer(lot if seat is None else seat, "seat", 0, game.num_players - 1)
    file = None if save is None else read_file_path(save, "save")
    if file:  # find out now, not after the game, that it cannot be kept
        check_outputs({"save": file})
        _games_in(file)
    person = Person(seat, game, None if hints_from is None else Adviser(hints_from, game))
    notices = _notices(dict(zip(names, policies, strict=True)))

    others = [other for other in range(game.num_players) if other != seat]
    person.welcome(dict(zip(others, names, strict=True)), notices)
    table = _Table(person, dict(zip(others, policies, strict=True)), seed, dice)
    try:
        with contextlib.suppress(EOFError):
            table.play_to_the_end()
    finally:
        record = table.record()
        record["players"] = [*names[:seat], "a person", *names[seat:]]
        _keep(record, file, seed)
    if table.is_over and person.wants_review():
        print(f"\n{review(record).text(seat)}")
    return record


class _Table:
    """A game in progress, whose record can be kept however it is broken off."""

    def __init__(
        self, person: Person, opponents: Mapping[int, Policy], seed: int, dice: np.random.Generator
    ) -> None:
        self.is_over = False
        self._person = person
        self._opponents = opponents
        self._seed = seed
        self._dice = dice
        self._actions: list[int] = []
        self._invalid_replies: list[int] = []

    def record(self) -> Record:
        record = record_from_seed(self._person.options, self._seed, self._actions)
        if self._invalid_replies:
            record["invalid_replies"] = list(self._invalid_replies)
        return record

    def play_to_the_end(self) -> None:
        while True:
            moment = moments(self.record())[-1]
            self._person.catch_up(moment)
            if moment.game.actor == OVER:
                break
            if moment.game.actor == self._person.seat:
                self._actions.append(self._person.choose(moment))
            else:
                self._let_opponent_move(moment.game)
        self.is_over = True
        self._person.show_table(moment)

    def _let_opponent_move(self, game: Game) -> None:
        policy = self._opponents[game.actor]
        if _pauses_to_solve(policy):
            self._person.ask_for_patience(game, f"Player {game.actor} is solving this round")
            _solve_even_if_forced(unwrapped(policy), game)
        invalid_before = getattr(unwrapped(policy), "invalid_replies", 0)
        [action] = sample_actions(probabilities_at(policy, game), self._dice)
        self._actions.append(int(action))
        if getattr(unwrapped(policy), "invalid_replies", 0) > invalid_before:
            self._invalid_replies.append(len(self._actions))


def _pauses_to_solve(policy: Policy) -> bool:
    solving_seconds = getattr(unwrapped(policy), "solving_seconds", None)
    return solving_seconds is not None and solving_seconds(1) > _NOTICEABLE_SECONDS


def _solve_even_if_forced(policy: Policy, game: Game) -> None:
    """A 10 that came without the usual pause would show that the card behind it is the 7."""
    if isinstance(policy, PerfectPolicy) and len(game.legal_actions()) == 1:
        policy.action_values(game.observe(game.actor, "history")[None], mask_at(game)[None])


def _opponents(
    against: Spec | Sequence[Spec] | None, given: Mapping[str, Any]
) -> tuple[list[str], list[Policy], Options]:
    """A name and a policy for each other seat, and the options that they agree on."""
    if against is None:
        against = default_policy(given)
    is_one = isinstance(against, str) or not isinstance(against, Sequence)
    specs = cast(Sequence[Spec], [against] if is_one else against)
    if len(specs) != 1:
        given = {"num_players": len(specs) + 1, **without_variant(given)}
        if not specs or given["num_players"] != len(specs) + 1:
            raise OnzeError(f"give one opponent, or one for each other seat, not {len(specs)}")
    policies, options = resolve(specs, given)
    copies = (options.num_players - 1) // len(specs)
    return [name_of(spec) for spec in specs] * copies, policies * copies, options


def _notices(opponents: Mapping[str, Policy]) -> list[str]:
    """What a person should know about the opponents before the game, such as a long solve."""
    notices = []
    for name, policy in opponents.items():
        notices += warning_lines(name, warnings_of(policy))
        announce = getattr(unwrapped(policy), "announce", None)
        if announce and (announcement := announce(1)):
            notices.append(f"Note about {name}: {announcement}.")
    return notices


def _keep(record: Record, file: Path | None, seed: int) -> None:
    """Save before printing, which may fail. A game that cannot be saved is printed instead."""
    farewell = f"\nThe seed was {seed}."
    try:
        if file:
            records = [*_games_in(file), record]
            write_records(file, records)
            farewell += f"\nSaved as game {len(records)} of {printable(str(file))}."
    except (OnzeError, OSError):
        farewell += f"\nThe game could not be saved. This is its record:\n{json.dumps(record)}"
        raise
    finally:
        print(farewell)


def _games_in(file: Path) -> list[Record]:
    if not file.exists() or file.stat().st_size == 0:
        return []
    try:
        return read_records(file)
    except OnzeError as error:
        raise OnzeError(f"a game is added only to a file of records: {error}") from None
