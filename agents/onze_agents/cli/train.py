"""`onze train`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from onze.core.errors import OnzeError, require
from onze.core.words import printable
from onze_agents.cli import evaluate
from onze_agents.cli.game_flags import add_game_flags, game_options, integer_list
from onze_agents.storage.run_folder import RunFolder
from onze_agents.training.settings import FIELDS, read_toml


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="default: a new one in runs/")
    parser.add_argument("--config", type=Path, metavar="FILE.toml", help="flags override it")
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--resume", action="store_true", help="go on with the run in --out")
    existing.add_argument("--overwrite", action="store_true", help="replace the run in --out")
    parser.add_argument("--report", action="store_true", help="end by writing FOLDER/report.html")
    group = parser.add_argument_group("settings")
    kinds: dict[Any, dict[str, Any]] = {
        int: {"type": _number, "metavar": "N"},
        float: {"type": _number, "metavar": "X"},
        str: {"metavar": "NAME"},
        bool: {"action": argparse.BooleanOptionalAction},
        tuple[int, ...]: {"type": integer_list, "metavar": "N,N"},
    }
    for name, field in FIELDS.items():
        meaning = f"{field.metadata['help']} (default: {field.default})"
        group.add_argument("--" + name.replace("_", "-"), help=meaning, **kinds[field.type])
    add_game_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    choices = read_toml(arguments.config) if arguments.config else {}
    choices |= {name: value for name in FIELDS if (value := getattr(arguments, name)) is not None}
    choices |= game_options(arguments)
    if arguments.resume and arguments.out is None:
        raise OnzeError("--resume needs --out, the run to go on with")
    for module in ("torch", "sb3_contrib", "tensorboard"):
        require(module, "train")
    for module in ("matplotlib", "jinja2") if arguments.report else ():
        require(module, "plot")
    from onze_agents.training import folder, trainer

    target = RunFolder(arguments.out or folder.fresh_folder())
    command = ["onze", *arguments.words]
    spent = trainer.train(target, choices, command, arguments.resume, arguments.overwrite)
    total = sum(spent.values())
    shares = ", ".join(f"{part} {seconds / total:.0%}" for part, seconds in spent.items())
    took = f"Trained for {total:.0f} s ({shares})" if spent else "Training was complete already"
    print(printable(f"{took}. The run is in {target.folder}"), file=sys.stderr)

    if target.description()["settings"]["eval_games"] or arguments.report:
        _print_results(target, arguments.report)


def _print_results(target: RunFolder, report: bool) -> None:
    # A bare folder name could be taken for a flag, or for a policy's name.
    spec = str(target.folder) if len(target.folder.parts) > 1 else f"./{target.folder}"
    words = ["evaluate", spec, *(["--report", str(target.report_file)] if report else [])]
    parser = argparse.ArgumentParser()
    evaluate.add_arguments(parser)
    evaluate.run(parser.parse_args(words[1:], argparse.Namespace(words=words)))


def _number(text: str) -> float:
    """Takes 5000000, 5_000_000 and 5e6 alike."""
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    raise argparse.ArgumentTypeError(f"{text!r} is not a number")
