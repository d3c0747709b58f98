"""`onze play`: a person against policies, in the terminal."""

import argparse
import contextlib
import secrets
from pathlib import Path

import numpy as np

from onze.core.errors import OnzeError, whole_number
from onze.core.game_array import MAX_SEED
from onze.core.options import Options
from onze.core.policy import Policy, sample_actions
from onze.core.record import Record, read_records, record_from_seed, write_records
from onze.core.words import printable
from onze.engine.state import OVER
from onze.rendering.scene import moments
from onze_agents.cli.game_flags import add_game_flags, game_options
from onze_agents.interactive.advice import default_policy, probabilities_at
from onze_agents.interactive.person import Person
from onze_agents.policies.loading import load, resolve


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--against",
        nargs="+",
        metavar="POLICY",
        help="one for all other seats, or one for each; default: the shipped agent",
    )
    parser.add_argument("--seat", type=int, metavar="N", help="yours, from 0; default: by lot")
    parser.add_argument("--seed", type=int, metavar="S", help="the same seed deals the same cards")
    parser.add_argument("--save", type=Path, metavar="FILE", help="add the game to this file")
    parser.add_argument("--hints-from", metavar="POLICY", help="default: the shipped agent")
    add_game_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    names, policies, options = _opponents(arguments)
    seed = secrets.randbelow(10**9) if arguments.seed is None else arguments.seed
    generator = np.random.default_rng(whole_number(seed, "--seed", 0, MAX_SEED))
    lot = generator.integers(options.num_players)
    seat = lot if arguments.seat is None else arguments.seat
    seat = whole_number(seat, "--seat", 0, options.num_players - 1)
    adviser = load(arguments.hints_from, **options.as_dict()) if arguments.hints_from else None
    if arguments.save:  # find out now, not after the game, that it cannot be kept
        _games_in(arguments.save)
        arguments.save.parent.mkdir(parents=True, exist_ok=True)
        arguments.save.open("a").close()

    others = [other for other in range(options.num_players) if other != seat]
    person = Person(seat, options, adviser)
    person.welcome(dict(zip(others, map(printable, names), strict=True)))
    actions: list[int] = []
    try:
        with contextlib.suppress(EOFError):
            _play(person, dict(zip(others, policies, strict=True)), seed, generator, actions)
    finally:
        print(f"\nThe seed was {seed}.")
        if arguments.save:
            players = [*names[:seat], "a person", *names[seat:]]
            _save(arguments.save, record_from_seed(options, seed, actions) | {"players": players})


def _opponents(arguments: argparse.Namespace) -> tuple[list[str], list[Policy], Options]:
    """A name and a policy for each other seat."""
    given = game_options(arguments)
    names = arguments.against or [default_policy(given)]
    if len(names) > 1 and given.setdefault("num_players", len(names) + 1) != len(names) + 1:
        raise OnzeError(f"--against needs one policy, or one for each other seat, not {len(names)}")
    policies, options = resolve(names, given)
    copies = (options.num_players - 1) // len(names)
    return names * copies, policies * copies, options


def _play(
    person: Person,
    policies: dict[int, Policy],
    seed: int,
    generator: np.random.Generator,
    actions: list[int],
) -> None:
    """Play to the end. `actions` grows as it goes, so a game that is broken off can be kept."""
    while True:
        moment = moments(record_from_seed(person.options, seed, actions))[-1]
        person.catch_up(moment)
        game = moment.game
        if game.actor == OVER:
            person.show_table(moment)
            return
        if game.actor == person.seat:
            actions.append(person.choose(moment))
        else:
            probabilities = probabilities_at(policies[game.actor], game)
            actions.append(int(sample_actions(probabilities, generator)[0]))


def _games_in(path: Path) -> list[Record]:
    is_new = not path.exists() or (path.is_file() and path.stat().st_size == 0)
    try:
        return [] if is_new else read_records(path)
    except OnzeError as error:
        raise OnzeError(f"--save adds only to a file of records: {error}") from None


def _save(path: Path, record: Record) -> None:
    records = [*_games_in(path), record]
    write_records(path, records)
    print(f"Saved as game {len(records)} of {printable(str(path))}.")
