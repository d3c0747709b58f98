"""`onze train`."""

import argparse
import sys
import warnings
from typing import Any

from onze.core.errors import OnzeError, OnzeWarning, require
from onze.core.words import printable
from onze_agents.cli import flags
from onze_agents.comparison import compare
from onze_agents.comparison.findings import Findings, NotSavedError
from onze_agents.comparison.modes import BASELINES
from onze_agents.storage.run_folder import Progress, RunFolder
from onze_agents.training.run import Run
from onze_agents.training.settings import ALGORITHMS, FIELDS
from onze_agents.training.trainer import train

# The values stay text here, because `train` reads flags, TOML keys and keywords alike.
_FLAG_FORMS: dict[Any, dict[str, Any]] = {
    int: {"metavar": "N"},
    float: {"metavar": "X"},
    str: {"metavar": "NAME"},
    bool: {"action": argparse.BooleanOptionalAction},
    tuple[int, ...]: {"metavar": "N,N"},
}


def add_train(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_train)
    add = parser.add_argument
    add("--out", type=flags.path, metavar="FOLDER", help="default: a new one in runs/")
    add("--config", type=flags.file_path, metavar="FILE.toml", help="flags override it")
    existing = parser.add_mutually_exclusive_group().add_argument
    going_on = "go on with the run in --out; with 'auto', start it if there is none"
    existing("--resume", nargs="?", const=True, default=False, metavar="auto", help=going_on)
    existing("--overwrite", action="store_true", help="replace the run in --out")
    add("--report", action="store_true", help="end with a rough exploitability and report.html")
    group = parser.add_argument_group("settings")
    for name, field in FIELDS.items():
        meaning = f"{field.metadata['help']} ({_defaults_in_words(name)})"
        group.add_argument("--" + name.replace("_", "-"), help=meaning, **_FLAG_FORMS[field.type])
    flags.add_game_options(parser)


def _defaults_in_words(name: str) -> str:
    parts = [f"default: {FIELDS[name].default}"]
    for algorithm, entry in ALGORITHMS.items():
        if name in entry.defaults:
            parts.append(f"for {algorithm}: {entry.defaults[name]}")
        if name in entry.own_settings:
            parts.append(f"only for {algorithm}")
    return "; ".join(parts)


def _train(arguments: argparse.Namespace) -> None:
    if arguments.report:  # before the training, not after it
        require("matplotlib", "plot")
        require("jinja2", "plot")
    given = {name: value for name in FIELDS if (value := getattr(arguments, name)) is not None}
    command = ["onze", *arguments.words]
    new_rows: list[Progress] = []
    trained = train(
        arguments.out,
        new_rows.append,
        arguments.resume,
        overwrite=arguments.overwrite,
        config=arguments.config,
        command=command,
        **(given | flags.game_options(arguments)),
    )
    took = "Training was complete already"
    if new_rows:
        took = f"Trained for {new_rows[-1]['seconds']:.0f} s"
    print(printable(f"{took}. The run is in {trained.folder}"), file=sys.stderr)
    if trained.settings["eval_games"] or arguments.report:
        _print_results(trained, arguments.report, command)


def _print_results(trained: Run, report: bool, command: list[str]) -> None:
    report_file = RunFolder(trained.folder).report_file

    def measure(exploitability: bool) -> Findings:
        return compare(
            {str(trained.folder): trained.folder},
            against=BASELINES,
            exploitability=exploitability,
            rough=exploitability,
            styles=False,
            save=[report_file] if report else [],
            command=command,
        )

    try:
        findings = measure(exploitability=report)
    except NotSavedError as error:
        print(error.findings)
        raise
    except OnzeError as refusal:  # a policy that cannot be measured still gets its report
        if not report:
            raise
        findings = measure(exploitability=False)
        warnings.warn(f"the report leaves exploitability out: {refusal}", OnzeWarning, stacklevel=2)
    print(findings, flush=True)
    if report:
        print(printable(f"wrote {report_file}"), file=sys.stderr)
