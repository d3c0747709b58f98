"""`onze evaluate`: the flags of `onze_agents.compare`."""

import argparse
import functools
import sys

from onze.core.words import printable
from onze_agents.cli import flags
from onze_agents.comparison import compare
from onze_agents.comparison.findings import FILE_FLAGS, FileKind, NotSavedError
from onze_agents.comparison.modes import BASELINES
from onze_agents.evaluation.exploitability import MAX_HOURS, METHODS
from onze_agents.evaluation.games import DEFAULT_GAMES

# The flags that are arguments of the same name.
_SETTINGS = (
    *("policies", "against", "tournament", "table", "over_seeds", "games", "seed", "deterministic"),
    *("exploitability", "reference", "method", "samples", "rough", "state_file", "max_hours"),
    *("exact", "workers", "ray"),
)
_FILE_CONTENTS: dict[FileKind, str] = {
    "json": "every figure, with the settings",
    "csv": "one row for each figure",
    "report": "one self-contained HTML page",
    "games": "a record of each game, for `onze replay`",
    "leaks": "a record of each costly decision that --exploitability finds, for `onze replay`",
}


def add_evaluate(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_evaluate)
    _add_matchup_flags(parser)
    _add_exploitability_flags(parser)
    place = parser.add_argument_group("where to work").add_mutually_exclusive_group()
    place.add_argument(
        "--workers",
        type=flags.integer,
        metavar="N",
        help="local processes (default: 1 for matches, every core for a long exploitability job)",
    )
    place.add_argument(
        "--ray", metavar="ADDRESS", help="every core of the Ray cluster at HOST:PORT"
    )
    files = parser.add_argument_group("files to write")
    for kind, flag in FILE_FLAGS.items():
        content, name = _FILE_CONTENTS[kind], f"{kind}_file"
        files.add_argument(flag, dest=name, type=flags.file_path, metavar="FILE", help=content)
    flags.add_game_options(parser)


def _add_matchup_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "policies",
        nargs="+",
        metavar="POLICY",
        help="a name such as counter or 'ismcts?simulations=1000', a checkpoint, a run folder, "
        "a MaskablePPO zip, module:name, or by-seat:FIRST,SECOND for a policy in each seat",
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
        help="every policy against every other; a folder alone enters all its checkpoints",
    )
    mode("--table", action="store_true", help="the policies at one table, seated in every order")
    add("--over-seeds", action="store_true", help="summarise runs that differ only in seed")
    integer = functools.partial(add, type=flags.integer)
    integer("--games", metavar="N", help=f"for each matchup (default: {DEFAULT_GAMES})")
    integer("--seed", default=0, metavar="S", help="chooses the deals (default: 0)")
    add("--exact", action="store_true", help="win rates of one round without sampling any games")
    add("--deterministic", action="store_true", help="each POLICY takes its likeliest action")


def _add_exploitability_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("exploitability").add_argument
    add("--exploitability", action="store_true", help="what a best response gains against POLICY")
    add(
        "--reference",
        action="store_true",
        help="score every checkpoint of the runs, and set them beside the reference curves",
    )
    add(
        "--method",
        type=flags.choice(METHODS),
        choices=METHODS,
        default="auto",
        help="default: auto, the best within quick reach",
    )
    add(
        "--samples",
        type=flags.integer,
        metavar="N",
        help="deals of an estimate, or games of a lower bound",
    )
    add("--rough", action="store_true", help="settle for a rougher figure, in about a minute")
    add(
        "--state-file",
        type=flags.file_path,
        metavar="FILE",
        help="where --method exact keeps its progress (default: in the cache)",
    )
    add(
        "--max-hours",
        type=flags.number,
        metavar="H",
        help=f"refuse a job that would take longer on one core (default: {MAX_HOURS:g})",
    )


def _evaluate(arguments: argparse.Namespace) -> None:
    files = {kind: path for kind in FILE_FLAGS if (path := getattr(arguments, f"{kind}_file"))}
    settings = {name: getattr(arguments, name) for name in _SETTINGS}
    settings |= flags.game_options(arguments)
    try:
        findings = compare(styles=False, save=files, command=["onze", *arguments.words], **settings)
    except NotSavedError as error:
        print(error.findings)
        raise
    print(findings, flush=True)
    for path in files.values():
        print(f"wrote {printable(str(path))}", file=sys.stderr)
