"""`compare`: a whole evaluation. It reads its arguments, loads, plans, measures and reports."""

import dataclasses
import os
import shlex
from collections.abc import Sequence
from typing import NamedTuple, Unpack

from onze.core.errors import OnzeError
from onze.core.files import check_outputs
from onze.core.options import GameOptions
from onze.core.words import printable
from onze_agents.comparison import seeds
from onze_agents.comparison.benchmark import Benchmark
from onze_agents.comparison.entrants import Entrants, Specs
from onze_agents.comparison.findings import FILE_FLAGS, Files, Findings, report_module, save_all
from onze_agents.comparison.gains import Gains
from onze_agents.comparison.matchups import Matchups
from onze_agents.comparison.modes import Schedule, load_schedule
from onze_agents.comparison.request import MODE_SWITCHES, Request
from onze_agents.evaluation.exploitability import Method
from onze_agents.evaluation.games import named_warning, warn_about
from onze_agents.reporting.history import History, read_history
from onze_agents.reporting.measurements import Measurements, with_warnings


def compare(
    policies: Specs,
    against: Specs | None = None,
    tournament: bool = False,
    over_seeds: bool = False,
    exploitability: bool = False,
    games: int | None = None,
    seed: int = 0,
    *,
    table: bool = False,
    exact: bool = False,
    reference: bool = False,
    deterministic: bool = False,
    method: Method = "auto",
    samples: int | None = None,
    rough: bool = False,
    state_file: str | os.PathLike[str] | None = None,
    max_hours: float | None = None,
    styles: bool = True,
    keep_games: bool = False,
    save: Files = (),
    command: Sequence[str] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = True,
    **options: Unpack[GameOptions],
) -> Findings:
    """Measure several policies on the same deals. This is `onze evaluate`.

    Args:
        policies: One policy, a list of them, or a dict of them by name. Each is a Policy, or
            anything that `load` takes.
        against: The opponents, in the same forms. Each fills all the other seats in its turn. The
            default is random, greedy and counter, or none if `tournament`, `table` or
            `exploitability` is on. In a tournament they are further entrants.
        tournament: Play every policy against every other. One folder alone, of a run or of SB3's
            `CheckpointCallback`, enters all its checkpoints.
        over_seeds: Summarise the runs that differ only in their seed, and test whether such
            groups really differ. Each of `policies` must belong to such a group.
        exploitability: Measure what a best response gains against each of `policies`.
        games: How many games each matchup has. The default is 10,000, and the number is rounded up
            to whole deals.
        seed: Chooses the deals.
        table: Seat the policies at one table, in every order.
        exact: Work out the win rates and returns of one round without sampling, as `evaluate` does.
        reference: Set each run folder beside the benchmark's reference curves. The runs must be
            on "small", "round", "small-3" or "small-4". Every checkpoint gets its exact
            exploitability, which is then kept in the cache. On "round" that takes minutes each.
        deterministic: Let each of `policies`, but no opponent, take its likeliest action.
        method: How to measure exploitability, as in `onze_agents.exploitability`.
        samples: The deals of an estimate of exploitability, or the games of a lower bound.
        rough: Settle for a rougher exploitability, in about a minute.
        state_file: Where the method "exact" keeps its progress. By default that is the cache.
        max_hours: Refuse a job of `exploitability`, `reference` or `exact` that would take longer
            on one core. The default is 8.
        styles: Count how each policy plays, for the report. Fast policies play about
            twice as fast without it. `exact` plays no games, and so counts none.
        keep_games: Keep a record of each game in `Findings.records`, for at most 200,000 games.
        save: Files to write, as `Findings.save` does: a path, a list of paths, or a dict of paths
            by kind. They are checked before any work, and written after it.
        command: The words of the command that makes this call, if one does. The findings record
            them, and errors then name flags.
        workers: How many local processes work. The default is one for games, and every core for
            a long exploitability job. No figure depends on it.
        ray: The address of a Ray cluster to work on instead, as "HOST:PORT" or "auto".
        progress: Whether long work shows a progress bar.
        **options: The game's options. Those that you leave out come from the checkpoints.

    Raises:
        OnzeError: Before any work, if an argument or a path is bad, a policy cannot be loaded or
            measured, or the job is too large. If a policy fails, the error has the position as its
            attribute `record`. If a file of `save` fails after the work, it has the `findings`.

    Example:
        >>> from onze_agents import compare
        >>> findings = compare({"weak": "random", "strong": "counter"}, tournament=True, games=200)
        >>> findings.standings[0].policy, findings.differences[0].real
        ('strong', True)
        >>> findings.save("tournament.json")
    """
    request = Request(**locals())
    schedule = load_schedule(request)
    jobs = _plan(request, schedule)
    measured = _measure(request, schedule.entrants, jobs)
    return _report(request, schedule.entrants, jobs, measured)


class _Jobs(NamedTuple):
    """All the work of a comparison, once nothing about it is left to refuse."""

    matchups: Matchups
    gains: Gains
    benchmark: Benchmark | None
    groups: list[seeds.SeedGroup]
    histories: tuple[History, ...]
    notes: tuple[str, ...]  # on the runs whose history cannot be read


def _plan(request: Request, schedule: Schedule) -> _Jobs:
    """Whatever will be refused is refused here, the quickest checks first."""
    entrants = schedule.entrants
    limits_nothing = not (request.exploitability or request.reference or request.exact)
    request.refuse_if(
        request.max_hours is not None and limits_nothing,
        "`max_hours` needs `exploitability`, `reference` or `exact`",
    )
    gains = Gains(request, entrants)
    matchups = Matchups(request, schedule)
    outputs = {
        f"`save[{place}]`" if request.command is None else FILE_FLAGS[kind]: path
        for place, (kind, path) in enumerate(request.files)
    }
    if request.state_file:
        outputs["the state file"] = request.state_file
    check_outputs(outputs, entrants.input_files())
    histories, notes = _read_histories(entrants, for_a_report="report" in request.saves)
    groups = _seed_groups(request, entrants) if request.over_seeds else []
    matchups.plan()
    gains.plan()
    benchmark = Benchmark(entrants, request.hours) if request.reference else None
    if request.command is None:  # a command prints them with its findings
        warn_about(matchups.players.values(), stacklevel=4)
    return _Jobs(matchups, gains, benchmark, groups, histories, notes)


def _read_histories(
    entrants: Entrants, for_a_report: bool
) -> tuple[tuple[History, ...], tuple[str, ...]]:
    """Read now, as a run may train on. A damaged log stops only a report that is already due."""
    if for_a_report:
        report_module()  # says if its extra is missing
    histories, warnings = [], []
    for name, run in entrants.logged.items():
        release = run.description()["versions"].get("onze")
        text = f"its last policy was not stored, so it has only what Onze {release} logged"
        warnings.append(named_warning(name, text))
    for name, run in entrants.source_runs().items():
        try:
            histories.append(read_history(name, run))
        except OnzeError as error:
            if for_a_report:
                raise
            warnings.append(named_warning(name, f"its curves cannot be drawn, since {error}"))
    return tuple(histories), tuple(warnings)


def _seed_groups(request: Request, entrants: Entrants) -> list[seeds.SeedGroup]:
    groups = seeds.whole_groups(entrants.names, entrants.measured_runs(), entrants.parameters())
    request.refuse_if(
        len(groups[0].seeds) == len(entrants.policies) and not request.exploitability,
        "`over_seeds` needs an opponent from outside the runs; add `against`",
    )
    return groups


def _measure(request: Request, entrants: Entrants, jobs: _Jobs) -> Measurements:
    measured = jobs.matchups.play()
    foreign = entrants.foreign_game_labels()
    gains = {
        name: dataclasses.replace(gain, warnings=(*gain.warnings, *foreign[name]))
        for name, gain in jobs.gains.measure().items()
    }
    measured = dataclasses.replace(measured, exploitability=gains, warnings=jobs.notes)
    if jobs.benchmark:
        measured = dataclasses.replace(
            measured,
            curves=jobs.benchmark.curves(request.execution, any_cores=request.any_cores),
            solution_exploitability=jobs.benchmark.solution_exploitability,
        )
    measured = dataclasses.replace(
        measured,
        over_seeds=seeds.summaries(jobs.groups, measured),
        group_differences=seeds.group_differences(jobs.groups, measured),
    )
    warnings = {
        name: (*texts, *(named_warning(name, label) for label in foreign[name]))
        for name, texts in jobs.matchups.warnings().items()
    }
    return with_warnings(measured, warnings)


def _report(request: Request, entrants: Entrants, jobs: _Jobs, measured: Measurements) -> Findings:
    words = request.command
    command = _outline(request, entrants, jobs) if words is None else shlex.join(words)
    findings = Findings(
        **vars(dataclasses.replace(measured, command=printable(command))),
        records=jobs.matchups.records(),
        _histories=jobs.histories,
        _inputs=tuple(entrants.input_files()),
        _progress=request.progress,
        _policies={name: entrants.policies[name] for name in measured.exploitability},
    )
    save_all(findings, request.files)
    return findings


def _outline(request: Request, entrants: Entrants, jobs: _Jobs) -> str:
    """The call, with names in place of the policies."""
    arguments = [repr([*entrants.logged, *entrants.names])]
    if entrants.opponents:
        arguments.append(f"against={entrants.opponents!r}")
    arguments += [f"{switch}=True" for switch in MODE_SWITCHES if getattr(request, switch)]
    if jobs.matchups.are_sampled:
        arguments.append(f"games={jobs.matchups.experiment.games}")
    return f"onze_agents.compare({', '.join(arguments)}, seed={request.seed})"
