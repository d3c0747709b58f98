"""The `onze` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import onze
from onze.core.errors import MissingExtraError, OnzeError
from onze.core.words import printable

COMMANDS = {
    "train": "learn a policy with MaskablePPO",
    "evaluate": "measure policies: win rates, tournaments, exploitability, reports",
    "solve": "solve a two-player round on a small deck",
    "play": "take a seat at the table",
    "replay": "step through a recorded game, or write it as a GIF",
    "advise": "rank the moves at the end of a record",
}
_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)}\n")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that it cannot encode must not end a job
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _Parser(prog="onze", description=onze.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=onze.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    try:
        for name, summary in COMMANDS.items():
            flags = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
            if words[:1] == [name]:  # import only what this command needs
                command = importlib.import_module(f"{__name__}.{name}")
                command.add_arguments(flags)
        arguments = parser.parse_args(words or ["--help"])
        arguments.words = words
        command.run(arguments)
    except BrokenPipeError:  # as under `| head`; Python would complain again when it flushes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (OnzeError, MissingExtraError, OSError) as error:
        print(f"onze {words[0]}: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print(f"\nonze {words[0]}: {printable(str(interrupt)) or 'stopped'}", file=sys.stderr)
        return _INTERRUPTED
    return 0
