"""`onze evaluate`: win rates, tournaments, exploitability and reports."""

import argparse
import importlib
import json
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onze
from onze.core.errors import OnzeError
from onze.core.files import check_outputs, write_atomically
from onze.core.record import write_records
from onze.core.words import printable
from onze.engine.state import MAX_PLAYERS
from onze_agents.cli import exploitability
from onze_agents.cli.entrants import Entrants
from onze_agents.cli.game_flags import add_game_flags
from onze_agents.cli.outputs import print_findings
from onze_agents.evaluation.playing import Experiment
from onze_agents.evaluation.seeds import over_seeds, seed_groups
from onze_agents.evaluation.study import Findings, Study
from onze_agents.reporting.spreadsheet import as_csv
from onze_agents.reporting.tables import game_in_words

JSON_VERSION = 1
BASELINES = ["random", "greedy", "counter"]
_OUTPUTS = {
    "--json": "every figure, with the settings",
    "--csv": "one row for each figure",
    "--report": "one self-contained HTML page",
    "--save-games": "a record of each game, for `onze replay`",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "policies",
        nargs="+",
        metavar="POLICY",
        help="a name such as counter or 'ismcts?simulations=1000', a checkpoint, a run folder, "
        "a MaskablePPO zip, or module:name",
    )
    add(
        "--against",
        nargs="+",
        action="extend",
        metavar="POLICY",
        help=f"opponents, each filling all other seats (default: {' '.join(BASELINES)})",
    )
    mode = parser.add_mutually_exclusive_group().add_argument
    mode(
        "--tournament",
        action="store_true",
        help="every policy against every other; a run folder alone enters all its checkpoints",
    )
    mode("--table", action="store_true", help="the policies at one table, seated in every order")
    add("--over-seeds", action="store_true", help="summarise runs that differ only in seed")
    add("--games", type=int, default=10_000, metavar="N", help="for each matchup (default: 10000)")
    add("--seed", type=int, default=0, metavar="S", help="chooses the deals (default: 0)")
    add("--deterministic", action="store_true", help="each POLICY takes its likeliest action")
    place = parser.add_mutually_exclusive_group().add_argument
    place(
        "--workers",
        type=int,
        metavar="N",
        help="local processes (default: 1 for matches, every core for a long exploitability job)",
    )
    place("--ray", metavar="ADDRESS", help="use every core of the Ray cluster at HOST:PORT")
    files = parser.add_argument_group("files to write")
    for flag, content in _OUTPUTS.items():
        files.add_argument(flag, type=Path, metavar="FILE", help=content)
    exploitability.add_flags(parser)
    add_game_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    # Bad flags, bad paths and jobs that are too large are refused before any work.
    _check_flags(arguments)
    entrants = Entrants(arguments, _opponents(arguments))
    _check_entrants(arguments, entrants)
    outputs = _given(arguments, _OUTPUTS)
    check_outputs(outputs | _given(arguments, ["--state-file"]), entrants.files)
    groups = seed_groups(entrants.runs) if arguments.over_seeds else []
    if groups and len(groups[0]) == len(entrants.policies) and not arguments.exploitability:
        raise OnzeError("--over-seeds needs an opponent from outside the runs; add --against")
    if arguments.report:
        report = importlib.import_module("onze_agents.reporting.page")  # an extra
        histories = [report.read_history(run) for run in entrants.histories]
    experiment = Experiment(
        entrants.options,
        arguments.games,
        arguments.seed,
        1 if arguments.workers is None else arguments.workers,
        arguments.ray,
        progress=True,
        keep_records=bool(arguments.save_games),
        keep_styles=bool(arguments.report),
    )
    measurements = [
        exploitability.Measurement(name, entrants.policies[name], entrants.options, arguments)
        for name in entrants.names
        if arguments.exploitability
    ]

    study = Study(experiment, entrants.policies)
    findings = {
        "version": JSON_VERSION,
        "onze": onze.__version__,
        "command": printable(shlex.join(["onze", *arguments.words])),
        "options": entrants.options.as_dict(),
        "seed": arguments.seed,
    }
    findings |= _play(study, entrants, arguments)
    print(game_in_words(findings), flush=True)
    if measurements:
        findings["exploitability"] = [measurement.run() for measurement in measurements]
    if groups:
        findings["over_seeds"] = over_seeds(groups, findings)
    print_findings(findings)

    writers = {
        "--json": lambda path: write_atomically(path, json.dumps(findings, indent=2) + "\n"),
        "--csv": lambda path: write_atomically(path, as_csv(findings)),
        "--report": lambda path: write_atomically(path, report.page(findings, histories)),
        "--save-games": lambda path: write_records(path, study.records),
    }
    for flag, path in outputs.items():
        writers[flag](path.resolve())  # through a link, not over it
        print(f"wrote {printable(str(path))}", file=sys.stderr)
    for measurement in measurements:
        measurement.forget_progress()


def _check_flags(arguments: argparse.Namespace) -> None:
    if arguments.table and arguments.against:
        raise OnzeError("--table seats the policies against each other, so it takes no --against")
    if arguments.table and not 2 <= len(arguments.policies) <= MAX_PLAYERS:
        raise OnzeError(f"--table seats 2 to {MAX_PLAYERS} policies, not {len(arguments.policies)}")
    if arguments.table and arguments.over_seeds:
        raise OnzeError("--over-seeds cannot be used with --table, where runs meet only each other")
    for flag in _given(arguments, exploitability.COMPANIONS):
        if not arguments.exploitability:
            raise OnzeError(f"{flag} needs --exploitability")
    if arguments.state_file and arguments.method != "exact":
        raise OnzeError("--state-file needs --method exact")


def _given(arguments: argparse.Namespace, flags: Iterable[str]) -> dict[str, Any]:
    values = {flag: getattr(arguments, flag[2:].replace("-", "_")) for flag in flags}
    return {flag: value for flag, value in values.items() if value is not None}


def _opponents(arguments: argparse.Namespace) -> list[str]:
    only_exploitability = arguments.exploitability and not arguments.save_games
    needs_none = arguments.table or arguments.tournament or only_exploitability
    return list(arguments.against or ([] if needs_none else BASELINES))


def _check_entrants(arguments: argparse.Namespace, entrants: Entrants) -> None:
    players = entrants.options.num_players
    if arguments.table and len(entrants.names) != players:
        raise OnzeError(f"--table needs {players} policies for {players} players")
    if arguments.tournament and len(entrants.policies) < 2:
        raise OnzeError("--tournament needs two policies, or a run folder with two checkpoints")
    if arguments.state_file and len(entrants.names) > 1:
        raise OnzeError("--state-file holds one policy's progress; without it each gets a file")


def _play(study: Study, entrants: Entrants, arguments: argparse.Namespace) -> Findings:
    if arguments.tournament:
        return study.tournament(list(entrants.policies))
    if arguments.table:
        return study.mixed_table(entrants.names)
    return study.against(entrants.names, entrants.opponents)
