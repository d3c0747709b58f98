"""`compare`: a whole evaluation. It loads, plans, plays, measures and reports."""

import dataclasses
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from onze.core.errors import OnzeError
from onze.core.files import check_outputs
from onze.core.options import GameOptions
from onze.core.user_input import read_choice, read_file_path, read_switch
from onze.core.words import printable
from onze.engine.state import MAX_PLAYERS
from onze_agents.comparison import matchups, seeds
from onze_agents.comparison.benchmark import Benchmark
from onze_agents.comparison.entrants import Entrants, Specs, entries_of, every_checkpoint
from onze_agents.comparison.findings import (
    FILE_FLAGS,
    Files,
    Findings,
    files_of,
    report_module,
    save_all,
)
from onze_agents.evaluation.exploitability import (
    MAX_HOURS,
    METHODS,
    Exploitability,
    Method,
    Plan,
    default_state_file,
    no_leaks,
    plan_exploitability,
)
from onze_agents.evaluation.games import Experiment, checked_player, named_warning, warn_about
from onze_agents.reporting.history import History, read_history
from onze_agents.reporting.measurements import Mode, with_warnings
from onze_agents.workers.execution import Execution

BASELINES = ("random", "greedy", "counter")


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
            groups really differ. Each of `policies` must belong to such a group.
        exploitability: Measure what a best response gains against each of `policies`.
        games: How many games each matchup has. This is rounded up to whole deals.
        seed: Chooses the deals.
        table: Seat the policies at one table, in every order.
        reference: Set each run folder beside the benchmark's reference curves. The runs must be
            on "small", "round", "small-3" or "small-4". Every checkpoint gets its exact
            exploitability, which is then kept in the cache. On "round" that takes minutes each.
        deterministic: Let each of `policies`, but no opponent, take its likeliest action.
        method: How to measure exploitability, as in `onze_agents.exploitability`.
        samples: The deals of an estimate of exploitability, or the games of a lower bound.
        rough: Settle for a rougher exploitability, in about a minute.
        state_file: Where the method "exact" keeps its progress. The default is a file in the
            working folder, which is deleted when all is done. A long job under "auto" has one too.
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
    # Read the arguments.
    tournament, table = read_switch(tournament, "tournament"), read_switch(table, "table")
    over_seeds = read_switch(over_seeds, "over_seeds")
    exploitability = read_switch(exploitability, "exploitability")
    reference, rough = read_switch(reference, "reference"), read_switch(rough, "rough")
    method = read_choice(method, "method", METHODS)
    state_file = None if state_file is None else read_file_path(state_file, "state_file")
    hours = MAX_HOURS if max_hours is None else max_hours
    mode: Mode = "tournament" if tournament else "table" if table else "against"
    files = files_of(save)
    saves = {kind for kind, _ in files}
    keep_games = read_switch(keep_games, "keep_games") or "games" in saves
    styles = read_switch(styles, "styles") or "report" in saves
    execution = Execution(1 if workers is None else workers, ray, progress)
    measured, opponents = entries_of(policies), [] if against is None else entries_of(against)

    def refuse_if(is_wrong: object, message: str) -> None:
        if is_wrong:
            raise OnzeError(message if command is None else _with_flags(message))

    refuse_if(not measured, "give at least one policy to compare")
    if table:
        refuse_if(opponents, "`table` seats the policies together, so it takes no `against`")
        refuse_if(tournament, "choose `table` or `tournament`, not both")
        refuse_if(over_seeds, "`over_seeds` needs opponents, and at a `table` runs have none")
        fits = 2 <= len(measured) <= MAX_PLAYERS
        refuse_if(not fits, f"`table` seats 2 to {MAX_PLAYERS} policies, not {len(measured)}")
    if not exploitability:
        refuse_if(method != "auto", "`method` needs `exploitability`")
        refuse_if(samples is not None, "`samples` needs `exploitability`")
        refuse_if(rough, "`rough` needs `exploitability`")
        refuse_if(state_file, "`state_file` needs `exploitability`")
        refuse_if(max_hours is not None and not reference, "`max_hours` needs `exploitability`")
        refuse_if("leaks" in saves, "saving leaks needs `exploitability`")
    refuse_if(state_file and method != "exact", "`state_file` needs `method` exact")

    # Load.
    if against is None and mode == "against" and (keep_games or not exploitability):
        opponents = entries_of(BASELINES)
    if tournament and len(measured) == 1:
        measured = every_checkpoint(measured[0].spec) or measured
    implied = {"num_players": len(measured)} if table else {}
    deterministic = read_switch(deterministic, "deterministic")
    entrants = Entrants(measured, opponents, deterministic, options, implied)
    names, seats = entrants.names, entrants.options.num_players
    refuse_if(table and len(names) != seats, f"`table` needs {seats} policies for {seats} players")
    is_alone = len(entrants.policies) == 1
    refuse_if(tournament and is_alone, "`tournament` needs two policies, or two checkpoints")
    is_idle = mode == "against" and not (opponents or exploitability)
    refuse_if(is_idle, "`against` is empty, so there is nothing to measure")
    refuse_if(state_file and len(names) > 1, "`state_file` holds one policy's progress; omit it")

    # Plan. Whatever will be refused is refused here, the quickest checks first.
    experiment = Experiment(entrants.options, games, seed, execution, keep_games, styles)
    tables = matchups.pairings(mode, entrants, experiment)
    state_files = {
        name: state_file or default_state_file(name, entrants.options)
        for name in names
        if method == "exact"
    }
    outputs = {
        f"`save[{place}]`" if command is None else FILE_FLAGS[kind]: path
        for place, (kind, path) in enumerate(files)
    }
    outputs |= {f"the state file of {name}": path for name, path in state_files.items()}
    inputs = entrants.input_files()
    check_outputs(outputs, inputs)
    histories, notes = _read_histories(entrants, for_a_report="report" in saves)
    groups = []
    if over_seeds:
        groups = seeds.whole_groups(names, entrants.measured_runs(), entrants.parameters())
        is_closed = len(groups[0].seeds) == len(entrants.policies) and not exploitability
        refuse_if(is_closed, "`over_seeds` needs an opponent from outside the runs; add `against`")
    players = {
        name: checked_player(name, policy, experiment) for name, policy in entrants.policies.items()
    }
    plans = {}
    if exploitability:
        plans = _plans(entrants, method=method, samples=samples, max_hours=hours, rough=rough)
    methods = sorted({plan.method for plan in plans.values()})
    if "leaks" in saves and methods == ["lower_bound"]:
        raise OnzeError(f"there would be no leaks to save: {no_leaks(entrants.options)}")
    refuse_if(
        over_seeds and len(methods) > 1,
        f"the runs would be measured by the methods {' and '.join(methods)}, whose figures "
        "cannot be averaged or compared; choose one with `method`",
    )
    benchmark = Benchmark(entrants, hours) if reference else None
    if command is None:  # a command prints them with its findings
        warn_about(players.values())
    if execution.progress and "lower_bound" in methods:
        print(f"onze: {no_leaks(entrants.options)}", file=sys.stderr)
    if method == "auto":
        own_files = {name: plan.own_state_file() for name, plan in plans.items()}
        state_files = {name: path for name, path in own_files.items() if path}

    # Play.
    found, records, warnings = matchups.play(mode, tables, players, experiment, names)

    # Measure.
    any_cores = workers is None
    gains = _run_plans(plans, experiment, state_files, any_cores)
    found = dataclasses.replace(found, exploitability=gains, warnings=notes)
    if benchmark:
        found = dataclasses.replace(
            found,
            curves=benchmark.curves(execution, any_cores=any_cores),
            solution_exploitability=benchmark.solution_exploitability,
        )
    summaries, gaps = seeds.summaries(groups, found), seeds.group_differences(groups, found)
    found = dataclasses.replace(found, over_seeds=summaries, group_differences=gaps)

    # Report.
    switches = {"tournament": tournament, "table": table, "over_seeds": over_seeds}
    switches |= {"exploitability": exploitability, "reference": reference}
    call = _outline(entrants, switches, experiment) if command is None else shlex.join(command)
    found = dataclasses.replace(with_warnings(found, warnings), command=printable(call))
    findings = Findings(
        **vars(found),
        records=records,
        _histories=histories,
        _inputs=tuple(inputs),
        _progress=execution.progress,
        _policies={name: entrants.policies[name] for name in found.exploitability},
    )
    save_all(findings, files)
    if state_file is None:
        for file in state_files.values():
            file.unlink(missing_ok=True)
    return findings


def _with_flags(message: str) -> str:
    return re.sub(r"`(\w+)`", lambda argument: "--" + argument[1].replace("_", "-"), message)


def _read_histories(
    entrants: Entrants, for_a_report: bool
) -> tuple[tuple[History, ...], tuple[str, ...]]:
    """Read now, as a run may train on. A damaged log stops only a report that is already due."""
    if for_a_report:
        report_module()  # says if its extra is missing
    histories, warnings = [], []
    for name, run in entrants.source_runs().items():
        try:
            histories.append(read_history(name, run))
        except OnzeError as error:
            if for_a_report:
                raise
            warnings.append(named_warning(name, f"its curves cannot be drawn, since {error}"))
    return tuple(histories), tuple(warnings)


def _plans(entrants: Entrants, **settings: Any) -> dict[str, Plan]:
    plans = {}
    for name in entrants.names:
        try:
            plans[name] = plan_exploitability(entrants.policies[name], entrants.options, **settings)
        except OnzeError as error:
            raise OnzeError(f"for {name}, {error}") from None
    return plans


def _run_plans(
    plans: Mapping[str, Plan],
    experiment: Experiment,
    state_files: Mapping[str, Path],
    any_cores: bool,
) -> dict[str, Exploitability]:
    """With `any_cores`, a long job takes every core."""
    results, execution = {}, experiment.execution
    for name, plan in plans.items():
        place = dataclasses.replace(execution, workers=plan.workers) if any_cores else execution
        results[name] = plan.run(experiment.seed, place, state_files.get(name))
        if execution.progress and len(results) < len(plans):  # so that a stop does not lose it
            print(f"Exploitability of {name}: {results[name]}", file=sys.stderr)
    return results


def _outline(entrants: Entrants, switches: Mapping[str, bool], experiment: Experiment) -> str:
    """The call, with names in place of the policies."""
    arguments = [repr(entrants.names)]
    if entrants.opponents:
        arguments.append(f"against={entrants.opponents!r}")
    arguments += [f"{switch}=True" for switch, is_on in switches.items() if is_on]
    arguments += [f"games={experiment.games}", f"seed={experiment.seed}"]
    return f"onze_agents.compare({', '.join(arguments)})"
