"""Who meets whom, against opponents, in a tournament or at a table, and what each mode refuses."""

import itertools
from typing import NamedTuple

import numpy as np

from onze.engine.state import MAX_PLAYERS, Ints
from onze_agents.comparison.entrants import (
    Entrants,
    Entry,
    entries_of,
    every_checkpoint,
    logged_runs,
)
from onze_agents.comparison.request import Request
from onze_agents.evaluation.games import rotations
from onze_agents.reporting.measurements import Mode

BASELINES = ("random", "greedy", "counter")


class Schedule(NamedTuple):
    mode: Mode
    entrants: Entrants
    tables: list[tuple[str, ...]]  # the players of each matchup
    seatings: Ints  # (seatings, seats): which of a matchup's players has each seat
    sides: int  # how many of a matchup's players, from its first on, get a result


def load_schedule(request: Request) -> Schedule:
    measured = entries_of(request.policies)
    opponents = [] if request.against is None else entries_of(request.against)
    request.refuse_if(not measured, "give at least one policy to compare")
    mode = _table if request.table else _tournament if request.tournament else _against
    return mode(request, measured, opponents)


def _against(request: Request, measured: list[Entry], opponents: list[Entry]) -> Schedule:
    """Each policy meets each opponent, which fills all the other seats."""
    if request.against is None and (request.keep_games or not request.exploitability):
        opponents = entries_of(BASELINES)
    is_idle = not (opponents or request.exploitability)
    request.refuse_if(is_idle, "`against` is empty, so there is nothing to measure")
    needs_policies = request.against is not None or request.exploitability or request.over_seeds
    needs_policies = needs_policies or request.deterministic or request.keep_games
    logged = logged_runs(measured) if request.reference and not needs_policies else {}
    measured = [entry for entry in measured if entry.name not in logged]
    opponents = opponents if measured else []
    entrants = Entrants(measured, opponents, request.deterministic, request.options, logged)
    tables: list[tuple[str, ...]] = list(itertools.product(entrants.names, entrants.opponents))
    return Schedule("against", entrants, tables, _one_against_the_rest(entrants), sides=1)


def _tournament(request: Request, measured: list[Entry], opponents: list[Entry]) -> Schedule:
    """As `_against`, but every entrant is also an opponent."""
    if len(measured) == 1:
        measured = every_checkpoint(measured[0].spec) or measured
    entrants = Entrants(measured, opponents, request.deterministic, request.options)
    is_alone = len(entrants.policies) == 1
    request.refuse_if(is_alone, "`tournament` needs two policies, or two checkpoints")
    is_duel = entrants.options.num_players == 2  # then one matchup serves both sides
    pairs = itertools.combinations if is_duel else itertools.permutations
    tables: list[tuple[str, ...]] = list(pairs(entrants.policies, 2))
    sides = 2 if is_duel else 1
    return Schedule("tournament", entrants, tables, _one_against_the_rest(entrants), sides)


def _table(request: Request, measured: list[Entry], opponents: list[Entry]) -> Schedule:
    """One matchup of all the policies, which sit in every order."""
    refuse_if, count = request.refuse_if, len(measured)
    refuse_if(opponents, "`table` seats the policies together, so it takes no `against`")
    refuse_if(request.tournament, "choose `table` or `tournament`, not both")
    refuse_if(request.over_seeds, "`over_seeds` needs opponents, and at a `table` runs have none")
    fits = 2 <= count <= MAX_PLAYERS
    refuse_if(not fits, f"`table` seats 2 to {MAX_PLAYERS} policies, not {count}")
    entrants = Entrants(measured, [], request.deterministic, request.options, num_players=count)
    seats = entrants.options.num_players
    refuse_if(count != seats, f"`table` needs {seats} policies for {seats} players")
    seatings = np.array(list(itertools.permutations(range(seats))))
    return Schedule("table", entrants, [tuple(entrants.names)], seatings, sides=seats)


def _one_against_the_rest(entrants: Entrants) -> Ints:
    return rotations([0] + [1] * (entrants.options.num_players - 1))
