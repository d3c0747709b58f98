"""Expected returns and win rates in one round, without sampling.

A seating is one policy, a `BySeat`. The walk of `best_response` values it for one seat at a time,
with that seat following its policy like the others. On a deck of more than ten cards it prunes the
lines that the policies reach least, and counts them as lost and as won, which proves bounds.
"""

import functools
import itertools
import random
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from onze.core.errors import OnzeError
from onze.core.options import Options
from onze.core.policy import Policy, is_costly
from onze.core.words import duration_words
from onze.engine.state import ActionSet, Floats
from onze_agents.best_response.belief_states import before_the_deal, payoffs_for
from onze_agents.best_response.policy_answers import FirstRoundPolicy, PolicyAnswers
from onze_agents.best_response.walk import EVERY_ACTION, Walk, is_small
from onze_agents.evaluation.exploitability import seconds_allowed
from onze_agents.evaluation.exploitability.exact import pruning_threshold
from onze_agents.evaluation.exploitability.parts import round_pieces
from onze_agents.evaluation.exploitability.projection import Projection
from onze_agents.evaluation.games import Experiment, Matchup, Player, check_in_worker
from onze_agents.evaluation.matches import Result, Score
from onze_agents.policies.checks import check_row_independence
from onze_agents.populations.by_seat import BySeat
from onze_agents.rounds import Part, round_parts


class _Task(NamedTuple):
    """The lines of one part of the round that begin with some actions, valued for one seat."""

    players: Sequence[Player]
    profile: Policy
    threshold: float  # the reach probability below which lines are pruned
    seat: int
    part: Part
    first_actions: ActionSet


def check_exact(matchups: Sequence[Matchup], options: Options, max_hours: float) -> None:
    """Refuse a game or a policy that has no exact figures, and a job that would take too long."""
    limit = seconds_allowed(max_hours)
    if options.episode != "round":
        raise OnzeError(
            "exact figures are for one round; use episode 'round', or leave out exact and sample "
            "the match"
        )
    players = {id(player): player for matchup in matchups for player in matchup.players}
    for name, policy, *_ in players.values():
        if is_costly(policy):
            raise OnzeError(
                f"exact figures would ask {name} about millions of positions, and its calls cost "
                "money; leave out exact"
            )
        check_row_independence(policy, options, name)

    some = _some_of_each_player(matchups)
    profiles = [_profile(matchup.players, matchup.seatings[0], options) for matchup in some]
    every_seat = statistics.fmean(Projection(p, options).returns_seconds() for p in profiles)
    walks = sum(len(seats) for matchup in matchups for seats in _walked_seats(matchup))
    seconds = every_seat / options.num_players * walks * len(_payoff_kinds(options))
    if seconds > limit:
        raise OnzeError(
            f"exact figures would take about {duration_words(seconds)} on one core, and the limit "
            f"is {duration_words(limit)}; leave out exact, or raise max_hours (--max-hours)"
        )


def _some_of_each_player(matchups: Sequence[Matchup]) -> Iterator[Matchup]:
    """A sample that stands for a whole tournament, and misses no slow policy."""
    seen: set[int] = set()
    for matchup in random.Random(0).sample(matchups, len(matchups)):
        if not seen.issuperset(map(id, matchup.players)):
            seen.update(map(id, matchup.players))
            yield matchup


def exact_results(experiment: Experiment, matchups: Sequence[Matchup]) -> Iterator[list[Result]]:
    """Yield the results of each matchup's sides."""
    options, execution = experiment.options, experiment.execution
    cuts = list(itertools.product(round_parts(options), _first_actions(options)))
    total = len(cuts) * sum(len(seats) for m in matchups for seats in _walked_seats(m))
    with execution.progress_bar("exact returns", total, "part", leave=False) as bar:
        for matchup in matchups:
            rows, tasks = zip(*_tasks(matchup, cuts, options), strict=True)
            walk = functools.partial(_walk, options)
            found = execution.map(walk, tasks, are_slow=not is_small(options))
            # By seating and seat: the return, and that under reward="win", each between bounds.
            values, moves = np.zeros((*matchup.seatings.shape, 2, 3)), 0
            for row, task, (value, made) in zip(rows, tasks, found, strict=True):
                values[row, task.seat] += task.part.probability * value
                moves += made
                bar.update()
            if matchup.sides == len(matchup.players):  # returns sum to zero
                values[:, -1] = -values[:, :-1, :, ::-1].sum(axis=1)
            yield [_result(matchup, side, values, moves) for side in range(matchup.sides)]


def _walked_seats(matchup: Matchup) -> list[list[int]]:
    """For each seating. If every seat is wanted, the last one follows from the others."""
    seatings = matchup.seatings
    if matchup.sides == len(matchup.players):
        seatings = seatings[:, :-1]
    return [np.flatnonzero(seating < matchup.sides).tolist() for seating in seatings]


def _first_actions(options: Options) -> list[ActionSet]:
    """A large round is cut by its first move too, which shows progress and suits many workers."""
    return list(dict.fromkeys(piece.actions for piece in round_pieces(options))) or [EVERY_ACTION]


def _tasks(
    matchup: Matchup, cuts: Sequence[tuple[Part, ActionSet]], options: Options
) -> Iterator[tuple[int, _Task]]:
    """Each with the number of its seating."""
    for row, seats in enumerate(_walked_seats(matchup)):
        profile = _profile(matchup.players, matchup.seatings[row], options)
        threshold = pruning_threshold(profile, options, responds=False)
        for seat, cut in itertools.product(seats, cuts):
            yield row, _Task(matchup.players, profile, threshold, seat, *cut)


def _profile(players: Sequence[Player], seating: Iterable[int], options: Options) -> Policy:
    seated = [players[player].policy for player in seating]
    # A BySeat reads "history", and its members may read "features", which are quicker to walk.
    members = [p.members[seat] if type(p) is BySeat else p for seat, p in enumerate(seated)]
    profile = BySeat(members, **options.as_dict())
    return FirstRoundPolicy(profile, options) if profile.observation == "match_history" else profile


def _payoff_kinds(options: Options) -> list[bool]:
    """The `only_wins` of each walk. Under the default reward, the return tells the win rate."""
    return [False] if options.reward == "win" else [False, True]


def _walk(options: Options, task: _Task) -> tuple[Floats, int]:
    """The task's values, and how many moves the engine made for them."""
    check_in_worker(task.players)
    answers = PolicyAnswers(task.profile, options)
    root = before_the_deal(options, (0,) * options.num_players, task.part.aside, [task.seat])
    values, moves = [], 0
    for only_wins in _payoff_kinds(options):
        walk = Walk(
            options,
            answers,
            payoffs_for(options, {})._replace(only_wins=only_wins),
            responds=False,
            threshold=task.threshold,
            first_actions=task.first_actions,
        )
        values.append(walk.values(root)[0])
        moves += walk.outcomes_made
    return np.array([values[0], values[-1]]), moves


def _result(matchup: Matchup, side: int, values: Floats, moves: int) -> Result:
    is_seated, seats = matchup.seatings == side, matchup.seatings.shape[1]
    warnings = (text for player in matchup.players for text in player.warnings)
    by_seat = np.array([values[is_seated[:, seat], seat].mean(axis=0) for seat in range(seats)])
    overall = _score(by_seat.mean(axis=0), seats)
    return Result(
        **vars(overall),
        by_seat=tuple(_score(value, seats) for value in by_seat),
        by_deal=np.array([overall.win_rate]),
        warnings=tuple(dict.fromkeys(warnings)),
        decisions=moves,
    )


def _score(values: Floats, seats: int) -> Score:
    low, mean_return, high = values[0].tolist()
    fewest, win_rate, most = ((1 + (seats - 1) * values[1]) / seats).tolist()
    return Score(
        games=0,
        win_rate=win_rate,
        interval=(fewest, most),
        mean_return=mean_return,
        return_interval=(low, high),
        kind="exact" if (low, fewest) == (high, most) else "bounded",
    )
