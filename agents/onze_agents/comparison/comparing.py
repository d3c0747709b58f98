"""`compare`: a whole evaluation, from the checks before any work to the files after it."""

import dataclasses
import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

from onze.core.errors import OnzeError
from onze.core.files import check_outputs
from onze.core.options import GameOptions
from onze.core.user_input import read_choice, read_file_path, read_switch
from onze.core.words import printable
from onze_agents.comparison.benchmarking import Benchmarking
from onze_agents.comparison.entrants import Entrants, Specs, entries_of, every_checkpoint
from onze_agents.comparison.findings import Findings, report_module
from onze_agents.comparison.request import Files, Request, files_of
from onze_agents.evaluation import seeds
from onze_agents.evaluation.exploitability import (
    METHODS,
    Exploitability,
    Method,
    Plan,
    default_state_file,
    plan_exploitability,
)
from onze_agents.evaluation.measurements import Measurements
from onze_agents.evaluation.players import examined, named_warning, warn_about
from onze_agents.evaluation.playing import Experiment
from onze_agents.evaluation.saved_games import SavedGames, repeat_warnings
from onze_agents.evaluation.seed_groups import SeedGroup, left_out_warnings, seed_groups
from onze_agents.evaluation.study import Study
from onze_agents.reporting.history import History, read_history
from onze_agents.workers.execution import Execution

BASELINES = ("random", "greedy", "counter")


class NotSavedError(OnzeError):
    """The work was done, but a file could not be written.

    Attributes:
        findings: All that was found, so that it can be printed or saved elsewhere.
    """

    findings: Findings


def compare(
    policies: Specs,
    against: Specs | None = None,
    tournament: bool = False,
    over_seeds: bool = False,
    exploitability: bool = False,
    games: int = 10_000,
    seed: int = 0,
    *,
    table: bool = False,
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
            groups really differ.
        exploitability: Measure what a best response gains against each of `policies`.
        games: How many games each matchup has. This is rounded up to whole deals.
        seed: Chooses the deals.
        table: Seat the policies at one table, in every order.
        reference: Set each run folder beside the benchmark's reference curves. The runs must be
            on the variant "small" or "round". Every checkpoint gets its exact exploitability,
            which is then kept in the cache. That takes a second on "small", and minutes on "round".
        deterministic: Let each of `policies`, but no opponent, take its likeliest action.
        method: How to measure exploitability, as in `onze_agents.exploitability`.
        samples: The deals of an estimate of exploitability, or the games of a lower bound.
        rough: Settle for a rougher exploitability, in about a minute.
        state_file: Where the method "exact" keeps its progress. The default is a file in the
            working folder, which is deleted when all is done.
        max_hours: Refuse an exploitability job that would take longer on one core. The default
            is 8.
        styles: Count how each policy plays, for the report. Fast policies play about
            twice as fast without it.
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

    Returns:
        The findings, which print as tables and save as JSON, CSV or a report.

    Raises:
        OnzeError: Before any work, if an argument or a path is bad, a policy cannot be loaded, or
            the job is too large. If a file of `save` fails after the work, the error has the
            findings as its attribute `findings`.

    Example:
        >>> from onze_agents import compare
        >>> findings = compare({"weak": "random", "strong": "counter"}, tournament=True, games=200)
        >>> findings.standings[0].policy, findings.differences[0].real
        ('strong', True)
        >>> findings.save("tournament.json")
    """
    measured = entries_of(policies)
    opponents = [] if against is None else entries_of(against)
    request = Request(
        policy_count=len(measured),
        has_opponents=bool(opponents),
        tournament=read_switch(tournament, "tournament"),
        table=read_switch(table, "table"),
        over_seeds=read_switch(over_seeds, "over_seeds"),
        exploitability=read_switch(exploitability, "exploitability"),
        reference=read_switch(reference, "reference"),
        method=read_choice(method, "method", METHODS),
        samples=samples,
        rough=read_switch(rough, "rough"),
        max_hours=max_hours,
        state_file=None if state_file is None else read_file_path(state_file, "state_file"),
        files=files_of(save),
        from_command=command is not None,
    )
    request.check()
    execution = Execution(1 if workers is None else workers, ray, progress)
    keep_games = read_switch(keep_games, "keep_games") or request.saves("games")

    meet_each_other = request.table or request.tournament
    needs_games = keep_games or not request.exploitability
    if against is None and needs_games and not meet_each_other:
        opponents = entries_of(BASELINES)
    if request.tournament and len(measured) == 1:
        measured = every_checkpoint(measured[0].spec) or measured
    implied = {"num_players": len(measured)} if request.table else {}
    deterministic = read_switch(deterministic, "deterministic")
    entrants = Entrants(measured, opponents, deterministic, options, implied)
    request.check_entrants(entrants)
    keep_styles = read_switch(styles, "styles") or request.saves("report")
    experiment = Experiment(entrants.options, games, seed, execution, keep_games, keep_styles)

    inputs = entrants.input_files()
    check_outputs(request.outputs(), inputs)
    groups = _seed_groups(request, entrants)
    histories, notes = _histories(request, entrants)
    plans = _exploitability_plans(request, entrants)
    benchmarking = Benchmarking(request, entrants) if request.reference else None
    state_files = _state_files(request, entrants)
    players = [
        examined(name, policy, entrants.options, execution)
        for name, policy in entrants.policies.items()
    ]
    if command is None:  # a command prints them with its findings
        warn_about(players)

    # Nothing is refused from here on, but for the limits that a study checks before it plays.
    study = Study(experiment, players)
    found = _play(study, request, entrants)
    results = {}
    for name, plan in plans.items():
        place = execution if workers else dataclasses.replace(execution, workers=plan.workers)
        results[name] = plan.run(experiment.seed, place, state_files.get(name))
        if progress and len(results) < len(plans):  # so that a stop does not lose it
            print(f"Exploitability of {name}: {results[name]}", file=sys.stderr)
    found = _with_exploitability(found, results)
    if benchmarking:
        curves = benchmarking.curves(execution, any_cores=workers is None)
        notes += [warning for curve in curves for warning in curve.warnings]
        found = dataclasses.replace(found, curves=curves)
    if groups:
        found = _with_seed_summaries(found, groups, entrants)

    call = _outline(request, entrants, experiment) if command is None else shlex.join(command)
    found = dataclasses.replace(
        found,
        command=printable(call),
        warnings=(*found.warnings, *notes, *repeat_warnings(study.games)),
    )
    findings = Findings(
        **vars(found),
        records=SavedGames(entrants.options, study.games),
        _histories=histories,
        _inputs=tuple(inputs),
    )
    _save(findings, request)
    if request.state_file is None:
        for file in state_files.values():
            file.unlink(missing_ok=True)
    return findings


def _seed_groups(request: Request, entrants: Entrants) -> list[SeedGroup]:
    if not request.over_seeds:
        return []
    groups = seed_groups(entrants.measured_runs())
    if len(groups[0].seeds) == len(entrants.policies) and not request.exploitability:
        raise OnzeError(
            f"{request.spelled('over_seeds')} needs an opponent from outside the runs; "
            f"add {request.spelled('against')}"
        )
    return groups


def _histories(request: Request, entrants: Entrants) -> tuple[tuple[History, ...], list[str]]:
    """Read now, as a run may train on. A damaged log stops only a report that is already due."""
    if request.saves("report"):
        report_module()
    histories, warnings = [], []
    for name, run in entrants.source_runs().items():
        try:
            histories.append(read_history(name, run))
        except OnzeError as error:
            if request.saves("report"):
                raise
            warnings.append(named_warning(name, f"its curves cannot be drawn, since {error}"))
    return tuple(histories), warnings


def _exploitability_plans(request: Request, entrants: Entrants) -> dict[str, Plan]:
    if not request.exploitability:
        return {}
    plans = {
        name: plan_exploitability(
            entrants.policies[name],
            entrants.options,
            request.method,
            samples=request.samples,
            max_hours=request.hours,
            rough=request.rough,
        )
        for name in entrants.names
    }
    request.check_methods(plan.method for plan in plans.values())
    return plans


def _state_files(request: Request, entrants: Entrants) -> dict[str, Path]:
    if request.method != "exact":
        return {}
    return {
        name: request.state_file or default_state_file(name, entrants.options)
        for name in entrants.names
    }


def _play(study: Study, request: Request, entrants: Entrants) -> Measurements:
    if request.tournament:
        return study.tournament(list(entrants.policies))
    if request.table:
        return study.mixed_table(entrants.names)
    return study.against(entrants.names, entrants.opponents)


def _with_exploitability(
    found: Measurements, results: Mapping[str, Exploitability]
) -> Measurements:
    warnings = list(found.warnings)
    for name, result in results.items():
        warnings += [named_warning(name, text) for text in result.warnings]
    distinct = tuple(dict.fromkeys(warnings))
    return dataclasses.replace(found, exploitability=results, warnings=distinct)


def _with_seed_summaries(
    found: Measurements, groups: Sequence[SeedGroup], entrants: Entrants
) -> Measurements:
    left_out = left_out_warnings(entrants.names, entrants.measured_runs(), groups)
    warnings = [text for group in groups for text in group.warnings]
    warnings += left_out + seeds.mixed_method_warnings(groups, found)
    return dataclasses.replace(
        found,
        over_seeds=seeds.summaries(groups, found, left_out),
        group_differences=seeds.group_differences(groups, found),
        warnings=(*found.warnings, *warnings),
    )


def _outline(request: Request, entrants: Entrants, experiment: Experiment) -> str:
    """The call, with names in place of the policies."""
    arguments = [repr(entrants.names)]
    if entrants.opponents:
        arguments.append(f"against={entrants.opponents!r}")
    switches = ("tournament", "table", "over_seeds", "exploitability", "reference")
    arguments += [f"{switch}=True" for switch in switches if getattr(request, switch)]
    arguments += [f"games={experiment.games}", f"seed={experiment.seed}"]
    return f"onze_agents.compare({', '.join(arguments)})"


def _save(findings: Findings, request: Request) -> None:
    """One file that fails costs neither the others nor the findings."""
    failures = []
    for kind, path in request.files:
        try:
            findings.save(path, kind)
        except (OnzeError, OSError) as error:
            failures.append(str(error))
    if failures:
        not_saved = NotSavedError("; ".join(failures))
        not_saved.findings = findings
        raise not_saved
